// Every lock in a subtree, for one request a node: a contender is read, and any other node is listed.
import { hasCode } from '../../client/errors.js';
import { childOf, nameOf, parentOf } from '../../client/paths.js';
import { markedBy } from '../../recipes/owner/owner-node.js';
import { SEMAPHORE_LEASES, SEMAPHORE_LINE } from '../../recipes/queue/layouts.js';
import { MAX_IN_FLIGHT } from '../connection.js';
import type { LockReader } from './reader.js';
import { areLeases, groupByKey, isUniqueName, type Row, semaphoreRows } from './rows.js';

export interface Survey {
  /** By the path of the lock, then as for a single lock. */
  readonly rows: Row[];
  /** The nodes that an ACL hides, or whose names the client refuses. */
  readonly unreadable: string[];
}

/** Null if there is no node at `root`. */
export async function surveyTree(reader: LockReader, root: string): Promise<Survey | null> {
  const locks = new Map<string, Row[]>();
  const unreadable: string[] = [];
  const unvisited: string[] = [];

  const noteRefusal = (error: unknown): null => {
    if (!hasCode(error, 'NO_AUTH', 'INVALID_PATH')) throw error;
    unreadable.push(error.path ?? root);
    return null;
  };

  async function visitOwner(path: string): Promise<void> {
    const contender = await reader.node(path).catch(noteRefusal);
    if (contender?.sessionId === 0n) unvisited.push(path);
    else if (contender) locks.set(path, [{ lock: path, contender, state: 'holding' }]);
  }

  async function visitQueue(path: string, key: string | undefined, names: string[]): Promise<Row[]> {
    // A queue with an unreadable node is left out whole, since the others alone could name the wrong holder.
    const rows = (await reader.queue(path, key, names).catch(noteRefusal)) ?? [];
    // Many programs keep data in persistent nodes named like a keyed lock's.
    const isData = ({ contender }: Row): boolean => key !== undefined && contender.sessionId === 0n;
    for (const { contender } of rows.filter(isData)) unvisited.push(contender.path);
    return rows.filter((row) => !isData(row));
  }

  async function visitDirectory(path: string): Promise<void> {
    const children = (await reader.children(path).catch(noteRefusal)) ?? [];
    // Only its marker tells an OwnerLock from any other ephemeral node.
    const marked = new Set(children.map(markedBy));
    const groups = groupByKey(children.filter((name) => !marked.has(name) && markedBy(name) === undefined));
    for (const name of groups.get(undefined) ?? []) if (!isUniqueName(name)) unvisited.push(childOf(path, name));
    const [queues] = await Promise.all([
      Promise.all([...groups].map(([key, names]) => visitQueue(path, key, names))),
      Promise.all(children.filter((name) => marked.has(name)).map((name) => visitOwner(childOf(path, name)))),
    ]);
    if (queues.some((rows) => rows.length > 0)) locks.set(path, queues.flat());
  }

  await visitOwner(root);
  if (locks.size + unreadable.length + unvisited.length === 0) return null;
  while (unvisited.length > 0) await Promise.all(unvisited.splice(-MAX_IN_FLIGHT).map(visitDirectory));
  joinSemaphores(locks);
  return { rows: [...locks.keys()].sort().flatMap((path) => locks.get(path) ?? []), unreadable: unreadable.sort() };
}

/** A semaphore was read as two queues, `leases` and `locks`. Its users know it by their parent. */
function joinSemaphores(locks: Map<string, Row[]>): void {
  for (const [path, leases] of [...locks]) {
    if (nameOf(path) !== SEMAPHORE_LEASES || !areLeases(leases)) continue;
    const semaphore = parentOf(path);
    const line = childOf(semaphore, SEMAPHORE_LINE);
    const rows = semaphoreRows(semaphore, leases, locks.get(line) ?? []);
    locks.delete(path);
    locks.delete(line);
    locks.set(semaphore, (locks.get(semaphore) ?? []).concat(rows));
  }
}
