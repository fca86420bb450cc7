// Deletes one holder's node and never another's. ZooKeeper cannot make a delete depend on who made the node.
//
// Most names have a random part, so a plain delete will do. But a keyed lock's name comes round again once its
// directory is made anew, and an OwnerLock's node always has the same name. A new node starts at version 0, so such a
// node is first stamped: written back unchanged, which raises its version and, in the same step, tells its token. Only
// if that is the right one is the node deleted, at the raised version. Those who break one path take turns, so that
// none of them can raise a newer node to the version that another is about to delete. This assumes that no other
// program writes to a new holder's node in that same moment. zk-baton's locks never do.
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { hasCode, nullIf } from '../../client/errors.js';
import { nameOf } from '../../client/paths.js';
import type { Contender } from '../../recipes/contenders.js';
import { OwnerLock } from '../../recipes/owner/owner-lock.js';
import { markerPath } from '../../recipes/owner/owner-node.js';
import { isUniqueName } from '../queue/rows.js';

const BREAKER = 'zk-baton break';

/** False if the holder had gone. */
export async function removeHolder(zk: ZooKeeper, holder: Contender): Promise<boolean> {
  const marker = markerPath(holder.path, holder.sessionId, holder.identity);
  const isMarked = (await zk.exists(marker)) !== null;
  try {
    if (!isMarked && isUniqueName(nameOf(holder.path))) return await zk.delete(holder.path).then(() => true);
    const turn = `${holder.path}.break`;
    // A marker left behind would let the old owner's release delete the next owner's node.
    const remove = (): Promise<boolean> =>
      stampAndDelete(zk, holder, isMarked ? [marker] : [], markerPath(turn, zk.sessionId, BREAKER));
    return await new OwnerLock(zk, turn, { owner: BREAKER }).withLock(remove, { timeoutMs: 2 * zk.sessionTimeoutMs });
  } catch (error) {
    if (hasCode(error, 'NO_NODE', 'BAD_VERSION')) return false;
    throw error;
  }
}

/** Each write depends on `turn`, a node that exists only while it is this session's turn. */
async function stampAndDelete(zk: ZooKeeper, holder: Contender, markers: string[], turn: string): Promise<boolean> {
  const { path, token } = holder;
  const { data, stat } = await zk.getData(path);
  if (stat.czxid !== token) return false;

  const inTurn = { op: 'check', path: turn } as const;
  const [before, [{ stat: stamped }]] = await Promise.all([
    zk.getData(path),
    zk.multi([
      { op: 'setData', path, data, version: stat.version },
      inTurn,
      ...markers.map((marker) => ({ op: 'check', path: marker }) as const),
    ]),
  ]);
  const { version } = stamped;
  if (stamped.czxid !== token) {
    // A new holder came just now and got the stamp. The read that went with it has that holder's own identity.
    if (before.stat.czxid === stamped.czxid) await zk.setData(path, before.data, { version }).catch(nullIf('NO_NODE'));
    return false;
  }
  await zk.multi([
    { op: 'delete', path, version },
    inTurn,
    ...markers.map((marker) => ({ op: 'delete', path: marker }) as const),
  ]);
  return true;
}
