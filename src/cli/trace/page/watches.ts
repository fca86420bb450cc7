// Which request set the watch that an event fires. As on the server, watches belong to one connection.
import { posix } from 'node:path';
import { WatcherType, WatchMode } from '../../../protocol/events.js';
import type { DecodedFrame } from '../decoder.js';
import { fieldValue, stringsOf } from '../fields.js';
import { failureOf } from '../reading.js';

/** Named as the vectors of setWatches2 are. */
const KINDS = ['data', 'exist', 'child', 'persistent', 'persistentRecursive'] as const;
type Kind = (typeof KINDS)[number];

/** By an event's type: the watches that it uses up. */
const SPENT: Record<number, Kind[]> = {
  1: ['exist'],
  2: ['data', 'exist', 'child'],
  3: ['data', 'exist'],
  4: ['child'],
};
const CHILDREN_CHANGED = 4;
const REMOVED: Record<number, readonly Kind[]> = {
  [WatcherType.CHILDREN]: ['child'],
  [WatcherType.DATA]: ['data', 'exist'],
  [WatcherType.ANY]: KINDS,
  4: ['persistent'],
  5: ['persistentRecursive'],
};

export class Watches {
  /** From a kind and a path to the step that last set that watch. */
  readonly #setBy = new Map<string, number>();

  /** The events that setWatches replays come before its reply, so it counts from the request. */
  requested({ name, fields }: DecodedFrame, stepId: number): void {
    if (!name.startsWith('setWatches')) return;
    for (const kind of KINDS)
      for (const path of stringsOf(fields, `${kind}Watches`)) this.#setBy.set(kind + path, stepId);
  }

  answered(reply: DecodedFrame, { name, fields }: DecodedFrame, requestId: number): void {
    const [path] = stringsOf(fields, 'path');
    const failure = failureOf(reply);
    const set = (kind: Kind): unknown => this.#setBy.set(kind + path, requestId);
    if (fieldValue(fields, 'watch') === true && !name.startsWith('multi')) {
      if (!failure) set(name.startsWith('getChildren') ? 'child' : 'data');
      else if (name === 'exists' && failure === 'NO_NODE') set('exist');
    }
    if (failure) return;
    if (name === 'addWatch')
      set(fieldValue(fields, 'mode') === WatchMode.RECURSIVE ? 'persistentRecursive' : 'persistent');
    if (name === 'removeWatches')
      for (const kind of REMOVED[fields.at(-1)?.value as number] ?? []) this.#setBy.delete(kind + path);
  }

  /** The steps whose watches this event fires. */
  fire({ fields }: DecodedFrame): Set<number> {
    const type = fieldValue(fields, 'type') as number;
    const [path = ''] = stringsOf(fields, 'path');
    const spent = (SPENT[type] ?? []).map((kind) => kind + path);
    const keys = [...spent, `persistent${path}`];
    for (let at = path, below = ''; at !== below && type !== CHILDREN_CHANGED; below = at, at = posix.dirname(at))
      keys.push(`persistentRecursive${at}`);
    const stepIds = new Set(keys.flatMap((key) => this.#setBy.get(key) ?? []));
    for (const key of spent) this.#setBy.delete(key);
    return stepIds;
  }
}
