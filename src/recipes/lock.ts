import { type CallOptions, checkFlag, checkOptions, checkString } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { linkOf } from '../client/link.js';
import { checkPath, childOf, quote } from '../client/paths.js';
import type { Acquisition } from './acquisition.js';
import { type Contender, QUEUE_OPTIONS, type QueueOptions, readContenders, ruleOf } from './contenders.js';
import { lingerFor } from './linger/lingerer.js';
import { type LingerOptions, lingerTimesOf } from './linger/options.js';
import { Lockable } from './lockable.js';
import { KAZOO, keyed, type Layout, MUTEX } from './queue/layouts.js';
import { takeTurn } from './queue/turn.js';

export interface LockOptions extends QueueOptions {
  /** Whose node names to write. Default `'curator'`. */
  layout?: 'curator' | 'kazoo';
  /**
   * Makes this one of many locks in the directory, with nodes named `<key>_<number>`. Excludes `layout`.
   * `key: undefined` is a TypeError, since it would take another lock.
   */
  key?: string;
  /**
   * Keeps the node between this client's turns, which is far faster and gives up strict order. Excludes `key`.
   * A client's lingering locks of one path and layout share a node, which has the `identity` and `acl` of the caller that
   * made it. An idle node goes without a release, so a refusal of that delete is reported on no channel.
   */
  linger?: boolean | LingerOptions;
  /**
   * Takes `within` from the async context, so that a call from inside a `withLock` callback enters. Unsafe where
   * unrelated work can inherit that context, as through a shared task queue. On Node 20, the first such `withLock` starts
   * an AsyncLocalStorage, which makes every promise in the process a little slower. So does an OwnerLock's.
   */
  reentrant?: boolean;
}

const LOCK_OPTIONS = [...QUEUE_OPTIONS, 'layout', 'key', 'linger', 'reentrant'];

/** A fair, exclusive lock. A holder that acquires again waits for itself, unless it passes its grant as `within`. */
export class Lock extends Lockable {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #key: string | undefined;

  constructor(zk: ZooKeeper, path: string, options: LockOptions = {}) {
    checkOptions(options, LOCK_OPTIONS);
    const link = linkOf(zk);
    const directory = link.chroot.resolve(path);
    const { key } = options;
    if (key === undefined && 'key' in options) {
      throw new TypeError('key is undefined, which would take another lock; for the lock without a key, leave it out');
    }
    const times = lingerTimesOf(options.linger);
    if (times && key !== undefined) throw new TypeError('a keyed lock cannot linger: give key or linger, not both');
    const rule = ruleOf(layoutOf(path, options), options, times ? 'lingering' : 'exclusive');
    const contend = (acquisition: Acquisition): void =>
      times ? lingerFor(directory, rule, times, acquisition) : takeTurn(directory, rule, acquisition);
    const isReentrant = checkFlag('reentrant', options.reentrant);
    const traits = { family: 'mutex', isReentrant, nameCanReturn: key !== undefined };
    super(link, key === undefined ? { lock: path } : { lock: path, key }, contend, traits);
    this.#zk = zk;
    this.#path = path;
    this.#key = options.key;
  }

  /** The holder, then the waiters in order. */
  async contenders(options?: CallOptions): Promise<Contender[]> {
    checkOptions(options, ['signal']);
    return readContenders(this.#zk, this.#path, this.#key, options?.signal);
  }
}

function layoutOf(path: string, { layout, key }: LockOptions): Layout {
  if (key === undefined) {
    if (layout === undefined || layout === 'curator') return MUTEX;
    if (layout === 'kazoo') return KAZOO;
    throw new TypeError('layout must be "curator" or "kazoo"');
  }
  if (layout !== undefined) throw new TypeError('a keyed lock has a layout of its own: give key or layout, not both');
  if (checkString('key', key) === '' || key.includes('/')) {
    throw new TypeError(`the key ${quote(key)} becomes part of a node's name, so it cannot be empty or contain "/"`);
  }
  checkPath(childOf(path, `${key}_`));
  return keyed(key);
}
