import { checkAcl, checkFlag, checkOptions, checkString } from '../../client/api/arguments.js';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { ZooKeeperError } from '../../client/errors.js';
import { linkOf } from '../../client/link.js';
import type { Acl } from '../../protocol/records.js';
import type { Acquisition } from '../acquisition.js';
import { CallbackLine } from '../callback-line.js';
import { Lockable } from '../lockable.js';
import { markerPath } from './owner-node.js';
import { OwnerSlot } from './owner-slot.js';

export interface OwnerLockOptions {
  /**
   * The node will hold `<local ip>:<taskId>`. That text is the caller's identity. The address is that of the client's
   * first connection. On a host with several, use `owner` for `reclaim`, since a restarted task may connect from another.
   */
  taskId?: string | number;
  /** The whole text of the node, in place of `taskId`. */
  owner?: string;
  /** Take the node over at once if another session holds it under the same identity, as a restarted task would. */
  reclaim?: boolean;
  /** For the node, its marker and any directory made for them. Every contender needs READ on the node. */
  acl?: readonly Acl[];
}

/**
 * One ephemeral node that names its owner. There is no queue: when it goes, any waiter may be next.
 * On one client, the `withLock` callbacks of an identity take turns, and nested ones enter. A bare acquire under the
 * identity that holds passes at once.
 */
export class OwnerLock extends Lockable {
  constructor(zk: ZooKeeper, path: string, options: OwnerLockOptions) {
    checkOptions(options, ['taskId', 'owner', 'reclaim', 'acl']);
    const link = linkOf(zk);
    const serverPath = link.chroot.resolve(path);
    if (path === '/')
      throw new ZooKeeperError('INVALID_PATH', 'an OwnerLock needs a node of its own, not "/"', { path });
    const { taskId, owner } = options ?? {};
    if ((taskId === undefined) === (owner === undefined))
      throw new TypeError('an OwnerLock takes either taskId or owner');
    const name = owner === undefined ? 'taskId' : 'owner';
    const text = checkString(name, typeof taskId === 'number' ? String(taskId) : ((taskId ?? owner) as string));
    // An unset variable would otherwise give every caller the same identity, and so the lock.
    if (text.trim() === '' || Number.isNaN(taskId))
      throw new TypeError(`${name} must name the owner, and is empty or NaN`);
    const reclaim = checkFlag('reclaim', options.reclaim);
    const acl = checkAcl(options.acl);
    const identity = owner ?? `${link.localAddress}:${text}`;
    const contend = (acquisition: Acquisition): void => {
      const enter = (): void => OwnerSlot.of(link, serverPath).enter({ acquisition, identity, reclaim, acl });
      // No path holds a line break, so no two lines share an id.
      if (acquisition.hasCallback) CallbackLine.join(`${serverPath}\n${identity}`, acquisition, enter);
      else enter();
    };
    super(link, { lock: path }, contend, {
      family: `owner ${identity}`,
      isReentrant: true,
      admitsBareCalls: true,
      nameCanReturn: true,
      markerIn: (sessionId) => markerPath(serverPath, sessionId, identity),
    });
  }
}
