// Whether `queue --recursive` would show more. It is only for a hint, so it stops early on a large tree.
import { hasCode } from '../../client/errors.js';
import { childOf, nameOf } from '../../client/paths.js';
import { markedBy } from '../../recipes/owner/owner-node.js';
import { MAX_IN_FLIGHT } from '../connection.js';
import type { LockReader } from './reader.js';
import { isUniqueName, keyOf } from './rows.js';

const MAX_VISITS = 8 * MAX_IN_FLIGHT;

export async function hasLocksBelow(reader: LockReader, root: string): Promise<'yes' | 'no' | 'maybe'> {
  /** Nearest first. It stops growing once it is longer than the visits allowed. */
  const paths = [root];

  async function hasLock(path: string): Promise<boolean> {
    // Many programs keep data in persistent nodes named like a keyed lock's.
    if (keyOf(nameOf(path)) !== undefined && (await reader.node(path))?.sessionId) return true;
    const children = (await reader.children(path)) ?? [];
    for (const name of children) {
      if (paths.length <= MAX_VISITS) paths.push(childOf(path, name));
    }
    return children.some((name) => isUniqueName(name) || markedBy(name) !== undefined);
  }

  const skipUnreadable = (error: unknown): boolean => {
    if (hasCode(error, 'NO_AUTH', 'INVALID_PATH')) return false;
    throw error;
  };

  for (let visits = 0; visits < paths.length; ) {
    if (visits >= MAX_VISITS) return 'maybe';
    const batch = paths.slice(visits, Math.min(visits + MAX_IN_FLIGHT, MAX_VISITS));
    visits += batch.length;
    if ((await Promise.all(batch.map((path) => hasLock(path).catch(skipUnreadable)))).includes(true)) return 'yes';
  }
  return 'no';
}
