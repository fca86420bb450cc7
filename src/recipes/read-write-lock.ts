import { type CallOptions, checkOptions } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { linkOf } from '../client/link.js';
import { type Contender, QUEUE_OPTIONS, type QueueOptions, readContenders, ruleOf } from './contenders.js';
import { Lockable } from './lockable.js';
import { type Layout, READER, WRITER } from './queue/layouts.js';
import type { Mode } from './queue/rule.js';
import { takeTurn } from './queue/turn.js';

/** Many readers or one writer, in the order of arrival: only an earlier contender can block a later one. */
export class ReadWriteLock {
  /** Held together with other readers. It waits for the writers that came earlier. */
  readonly read: Lockable;
  /** Held alone. It waits for everyone who came earlier. */
  readonly write: Lockable;
  readonly #zk: ZooKeeper;
  readonly #path: string;

  constructor(zk: ZooKeeper, path: string, options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    const link = linkOf(zk);
    const directory = link.chroot.resolve(path);
    const side = (layout: Layout, mode: Mode): Lockable => {
      const rule = ruleOf(layout, options, mode);
      const traits = { family: 'read-write', isShared: mode === 'shared' };
      return new Lockable(link, { lock: path }, (acquisition) => takeTurn(directory, rule, acquisition), traits);
    };
    this.read = side(READER, 'shared');
    this.write = side(WRITER, 'exclusive');
    this.#zk = zk;
    this.#path = path;
  }

  /** Readers and writers, in the order of arrival. */
  async contenders(options?: CallOptions): Promise<Contender[]> {
    checkOptions(options, ['signal']);
    return readContenders(this.#zk, this.#path, undefined, options?.signal);
  }
}
