import type { Steps } from './steps.js';

/** Of starting or stopping a task, in the unit of `Steps`. It includes the promises that this sets off. */
const TASK_COST = 5000;
/** One reason for all, since the default is a new Error each time. Work finds it as the `cause` of its abort. */
const REVOKED = 'the shard is no longer assigned to this member';

/** One member's shards, with a task for each. */
export class Share {
  readonly #serve: (shard: string, revoked: AbortSignal) => Promise<void>;
  readonly #fail: (reason: unknown) => void;
  readonly #assigned = new Map<string, AbortController>();
  /** Those of revoked shards too. If such a shard comes back, its new task waits at the lock for the old one. */
  readonly #tasks = new Set<Promise<void>>();

  /** `fail` hears of a task that ends with anything but its own revocation. */
  constructor(serve: (shard: string, revoked: AbortSignal) => Promise<void>, fail: (reason: unknown) => void) {
    this.#serve = serve;
    this.#fail = fail;
  }

  /** Revokes the shards that are not among these, and starts the new ones. The rest are left alone. */
  *become(shards: readonly string[]): Steps<void> {
    const wanted = new Set(shards);
    for (const [shard, controller] of this.#assigned) {
      if (wanted.has(shard)) continue;
      this.#assigned.delete(shard);
      controller.abort(REVOKED);
      yield TASK_COST;
    }
    for (const shard of shards) {
      if (this.#assigned.has(shard)) continue;
      this.#start(shard);
      yield TASK_COST;
    }
  }

  /** Resolves once every task that has begun is over, and its lock released. */
  async ended(): Promise<void> {
    await Promise.all(this.#tasks);
  }

  #start(shard: string): void {
    const controller = new AbortController();
    this.#assigned.set(shard, controller);
    const task: Promise<void> = this.#serve(shard, controller.signal)
      .catch((reason: unknown) => {
        if (reason !== REVOKED) this.#fail(reason);
      })
      .finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
  }
}
