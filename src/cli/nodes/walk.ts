// The nodes below a path, in the order in which they are printed, without ever holding the whole tree.
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { hasCode, nullIf } from '../../client/errors.js';
import { childOf } from '../../client/paths.js';
import type { Stat } from '../../protocol/records.js';
import { noSuchNode } from '../command.js';
import { MAX_IN_FLIGHT, retrying } from '../connection.js';

export interface Entry {
  readonly path: string;
  readonly stat?: Stat;
  /** The node, or what is below it, cannot be read. */
  readonly isUnreadable?: boolean;
  /** Nothing more has to be read before it is printed. */
  readonly isReady?: boolean;
}

/** A directory with more children is listed only when its turn has come, so that few long listings are held at once. */
const MAX_CHILDREN_READ_AHEAD = 256;

/** Yields batches. Siblings are sorted, and each is followed by its descendants. A node that goes meanwhile is left out. */
export async function* walk(
  zk: ZooKeeper,
  root: string,
  { recursive, needsStat }: { recursive: boolean; needsStat: boolean },
): AsyncGenerator<Entry[], void> {
  async function list(path: string): Promise<Entry[] | undefined> {
    const names = await retrying(() => zk.getChildren(path).catch(nullIf('NO_NODE')));
    return names?.sort().map((name) => ({ path: childOf(path, name), isReady: !recursive && !needsStat }));
  }

  /** Resolves to what takes the entry's place. */
  async function advance(entry: Entry, isNext: boolean): Promise<Entry[]> {
    if (entry.isReady) return [entry];
    const { path } = entry;
    let { stat } = entry;
    try {
      stat ??= (await retrying(() => zk.exists(path))) ?? undefined;
      if (!stat) return [];
      if (!recursive || stat.numChildren === 0) return [{ path, stat, isReady: true }];
      if (stat.numChildren > MAX_CHILDREN_READ_AHEAD && !isNext) return [{ path, stat }];
      return [{ path, stat, isReady: true }, ...((await list(path)) ?? [])];
    } catch (error) {
      if (!hasCode(error, 'NO_AUTH', 'INVALID_PATH')) throw error;
      return [{ path, stat, isUnreadable: true, isReady: true }];
    }
  }

  /** The next to be printed is last. */
  const stack = (await list(root))?.reverse();
  if (!stack) throw noSuchNode(root);
  while (stack.length > 0) {
    const window = stack.splice(-MAX_IN_FLIGHT).reverse();
    const entries = (await Promise.all(window.map((entry, place) => advance(entry, place === 0)))).flat();
    const firstUnready = entries.findIndex(({ isReady }) => !isReady);
    if (firstUnready !== -1) for (const entry of entries.splice(firstUnready).reverse()) stack.push(entry);
    if (entries.length > 0) yield entries;
  }
}
