// A MultiLock joins all of its queues in one transaction. Any two such locks are then in the same order in every queue
// that they share, so none can wait in a circle, and the transaction's zxid is a rising token on each path.
import { checkArray, checkOptions } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { linkOf } from '../client/link.js';
import { QUEUE_OPTIONS, type QueueOptions, ruleOf } from './contenders.js';
import type { Grant } from './grant.js';
import { Lockable } from './lockable.js';
import { takeJointTurn } from './queue/joint-turn.js';
import { MUTEX } from './queue/layouts.js';

export interface MultiGrant extends Grant {
  /** One lock node for each path, in the sorted order of the paths. `path` is the first. */
  readonly paths: readonly string[];
}

/** All of several locks or none, with no deadlock in whatever order they are named. It excludes a `Lock` on any of them. */
export class MultiLock extends Lockable<MultiGrant> {
  constructor(zk: ZooKeeper, paths: readonly string[], options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    const link = linkOf(zk);
    const locks = Object.freeze([...new Set(checkArray('paths', paths))].sort());
    const directories = locks.map((path) => link.chroot.resolve(path));
    const [lock] = locks;
    if (lock === undefined) throw new RangeError('paths must name at least one lock');
    const rule = ruleOf(MUTEX, options);
    super(link, { lock, locks }, (acquisition) => takeJointTurn(directories, rule, acquisition), { family: 'mutex' });
  }
}
