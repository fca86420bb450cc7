import type { SetWatches2Request } from '../../protocol/bodies.js';
import { WatchMode } from '../../protocol/events.js';
import { setWatches, setWatches2 } from '../../protocol/operations.js';
import { Call, type Done } from '../session/call.js';
import type { PathWatches } from './table.js';

const BATCH_BYTES = 128 * 1024;
const OVERHEAD_BYTES = 64;

type List = Exclude<keyof SetWatches2Request, 'relativeZxid'>;

/**
 * The requests that set a session's watches on a new connection. Every batch names the same zxid, the last one seen
 * before the reconnect, and the server fires at once each one-shot watch whose node has changed since.
 */
export function restoreWatches(
  paths: ReadonlyMap<string, PathWatches>,
  relativeZxid: bigint,
  maxRequestBytes: number,
  done: Done<null>,
): Call[] {
  const limit = Math.min(BATCH_BYTES, maxRequestBytes) - OVERHEAD_BYTES;
  const batches: SetWatches2Request[] = [];
  let bytes = Infinity;
  const add = (list: List, path: string): void => {
    const size = 4 + Buffer.byteLength(path);
    if (bytes + size > limit) {
      bytes = 0;
      batches.push({
        relativeZxid,
        dataWatches: [],
        existWatches: [],
        childWatches: [],
        persistentWatches: [],
        persistentRecursiveWatches: [],
      });
    }
    bytes += size;
    batches.at(-1)?.[list].push(path);
  };

  for (const [path, { data, children, isMissing, mode }] of paths) {
    if (data) add(isMissing ? 'existWatches' : 'dataWatches', path);
    if (children && mode !== WatchMode.RECURSIVE) add('childWatches', path);
    // Last, because on an older server the last mode set on a path is the one that stays.
    if (mode !== null) add(mode === WatchMode.RECURSIVE ? 'persistentRecursiveWatches' : 'persistentWatches', path);
  }
  // A child watch beside a recursive one must be set after it, which takes a later request.
  bytes = Infinity;
  for (const [path, { children, mode }] of paths)
    if (children && mode === WatchMode.RECURSIVE) add('childWatches', path);
  // A 3.5 server hangs up on setWatches2, so it is used only where it is needed.
  return batches.map((batch) => {
    const isPersistent = batch.persistentWatches.length + batch.persistentRecursiveWatches.length > 0;
    return isPersistent
      ? Call.onThisConnection(setWatches2, batch, done)
      : Call.onThisConnection(setWatches, batch, done);
  });
}
