import { type CallOptions, checkFunction, checkOptions } from '../client/api/arguments.js';
import type { ReadOptions } from '../client/api/invoke.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { onAbort } from '../client/callbacks.js';
import { linkOf } from '../client/link.js';
import { childOf } from '../client/paths.js';
import { follow, readOrAwait } from '../client/watches/follow.js';
import { type Contender, inQueueOrder, QUEUE_OPTIONS, type QueueOptions, readContender } from './contenders.js';
import type { Grant } from './grant.js';
import { type LeasedGrant, stepDown } from './leased-grant.js';
import { Lock, type LockOptions } from './lock.js';
import { Roster } from './roster.js';

export type ElectionOptions = QueueOptions & Pick<LockOptions, 'layout'>;

/** Elects one leader among replicas: whoever holds the lock on the path. */
export class Election {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #lock: Lock;

  constructor(zk: ZooKeeper, path: string, options: ElectionOptions = {}) {
    checkOptions(options, [...QUEUE_OPTIONS, 'layout']);
    this.#lock = new Lock(zk, path, options);
    this.#zk = zk;
    this.#path = path;
  }

  /**
   * Stands for election, and calls `lead` on winning. `lead` must stop when `grant.signal` aborts; however it then
   * ends, this replica stands again. If `lead` ends while it is still the leader, the call settles the same way.
   * `signal` steps down: it aborts `grant.signal` too, and rejects the call once `lead` has stopped. Until then the
   * node stays, so `lead` can still make a last `grant.commit`.
   */
  async run<Result>(lead: (grant: Grant) => Result | PromiseLike<Result>, options?: CallOptions): Promise<Result> {
    checkFunction('the callback of run', lead);
    checkOptions(options, ['signal']);
    const signal = options?.signal;
    const roster = Roster.of(linkOf(this.#zk));
    for (;;) {
      const grant = (await this.#lock.acquire({ signal })) as LeasedGrant;
      const stopListening =
        signal && onAbort(signal, () => stepDown(grant, 'this replica is stepping down', signal.reason));
      const wasStopped = (): boolean => signal?.aborted === true || grant.loss !== undefined;
      roster.callbackBegan();
      try {
        if (wasStopped()) continue;
        const result = await lead(grant);
        if (!wasStopped()) return result;
      } catch (error) {
        if (!wasStopped()) throw error;
      } finally {
        stopListening?.();
        roster.callbackEnded();
        await grant.release();
      }
    }
  }

  /** The first contender, or null. It may have lost its lease a moment ago. */
  async leader(options?: CallOptions): Promise<Contender | null> {
    checkOptions(options, ['signal']);
    return this.#readLeader(options ?? {});
  }

  /** The leader, now and after each change. A slow consumer skips to the latest. */
  observe(options?: CallOptions): AsyncGenerator<Contender | null, void> {
    checkOptions(options, ['signal']);
    return follow(
      this.#zk,
      (readOptions) => this.#readLeader(readOptions),
      (before, after) => before?.path === after?.path,
      options?.signal,
    );
  }

  async #readLeader(options: ReadOptions): Promise<Contender | null> {
    const zk = this.#zk;
    for (;;) {
      const children = await readOrAwait(zk, this.#path, options, () => zk.getChildren(this.#path, options));
      const [first] = inQueueOrder(children ?? [], undefined);
      if (first === undefined) return null;
      const leader = await readContender(zk, childOf(this.#path, first), options.signal);
      if (leader) return leader;
    }
  }
}
