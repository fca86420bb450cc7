// A write whose reply may be lost, for a user who may be allowed to write nothing but the one node.
//
// `zk.commit` would need a receipt, which is a further node. Here the write is conditional instead, and after a lost
// reply the node itself is the evidence. Where that proves nothing, the user is told so, and nothing is repeated.
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { type ErrorCode, hasCode, isTransientError } from '../../client/errors.js';
import type { Stat } from '../../protocol/records.js';
import { CommandError, Exit } from '../command.js';
import { retrying } from '../connection.js';

/** After `overtaken`, another client's write has come first, and ours can never be applied. */
export type Verdict = 'applied' | 'overtaken' | 'untouched' | 'unknown';

export interface Write {
  readonly path: string;
  send(): Promise<unknown>;
  /** The refusals which say that the node is no longer as it was read. */
  readonly conflicts: readonly ErrorCode[];
  /** Reads what became of a request that got no answer. */
  judge(): Promise<Verdict>;
}

const MAX_SENDS = 4;

/** False if another client's write came first. */
export async function writeOnce(zk: ZooKeeper, { path, send, conflicts, judge }: Write): Promise<boolean> {
  for (let sends = 1; sends <= MAX_SENDS; sends++) {
    try {
      await send();
      return true;
    } catch (error) {
      const isConflict = hasCode(error, ...conflicts);
      if (!isConflict && !isTransientError(error)) throw error;
      // A repeat may have met the first request, arriving late.
      if (isConflict && sends === 1) return false;
    }
    const verdict = await retrying(() => zk.sync(path).then(judge)).catch((): Verdict => 'unknown');
    if (verdict === 'unknown') throw unknownOutcome(path);
    if (verdict !== 'untouched') return verdict === 'applied';
  }
  const cause = 'a server does that to a request over its jute.maxbuffer';
  throw new CommandError(Exit.UNAVAILABLE, `the connection dropped at each try to change ${path}; ${cause}`);
}

export function unknownOutcome(path: string): CommandError {
  const doubt = `the change to ${path} may or may not have been made`;
  return new CommandError(Exit.UNAVAILABLE, `the connection was lost, and ${doubt}: look before you repeat it`);
}

/** The node's Stat, or null if there is none. Undefined if the server shows it only to those who may read the node. */
export async function peek(zk: ZooKeeper, path: string): Promise<Stat | null | undefined> {
  try {
    return await retrying(() => zk.exists(path));
  } catch (error) {
    if (hasCode(error, 'NO_AUTH')) return undefined;
    throw error;
  }
}
