import { ignore } from '../../client/callbacks.js';
import type { Steps } from './steps.js';

/** Of starting or stopping a task, in the unit of `Steps`. It includes the promises that this sets off. */
const TASK_COST = 5000;
/** One reason for all, since the default is a new Error each time. Work finds it as the `cause` of its abort. */
const REVOKED = 'the shard is no longer assigned to this member';

/** A member's part in one shard's election. */
export interface Candidacy {
  readonly shard: string;
  readonly revoked: AbortSignal;
  /** Set by the task, for as long as it has a grant. */
  isOwner: boolean;
}

export interface Tasks {
  /** Stands for the shard until it is revoked, and then rejects with that reason. */
  serve(candidacy: Candidacy): Promise<void>;
  /** Calls `done` once another member waits for the shard, or that cannot be known. The signal cancels it. */
  awaitSuccessor(shard: string, signal: AbortSignal, done: () => void): void;
  /** A task has ended with anything but its own revocation. */
  failed(reason: unknown): void;
}

interface Entry {
  readonly candidacy: Candidacy;
  readonly revocation: AbortController;
  /** Set while the shard is another's by the assignment, and its work goes on only until that member waits for it. */
  handover: AbortController | undefined;
}

/** One member's shards, with a task for each. */
export class Share {
  readonly #tasks: Tasks;
  readonly #entries = new Map<string, Entry>();
  /** Those of revoked shards too. If such a shard comes back, its new task waits at the lock for the old one. */
  readonly #running = new Set<Promise<void>>();

  constructor(tasks: Tasks) {
    this.#tasks = tasks;
  }

  /**
   * Starts the shards that are new, and gives up those that are not among these. The rest are left alone. Work goes on
   * until an expected successor is in the queue, so a shard is idle only for a handoff, however slow the successor is.
   */
  *become(shards: readonly string[], expectsSuccessor: (shard: string) => boolean): Steps<void> {
    for (const shard of shards) {
      const entry = this.#entries.get(shard);
      if (entry && !entry.handover) continue;
      if (entry) this.#cancelHandover(entry);
      else this.#start(shard);
      yield TASK_COST;
    }
    const wanted = new Set(shards);
    for (const [shard, entry] of this.#entries) {
      if (wanted.has(shard)) continue;
      if (!entry.candidacy.isOwner || !expectsSuccessor(shard)) this.#revoke(entry);
      else if (!entry.handover) {
        entry.handover = new AbortController();
        const { signal } = entry.handover;
        this.#tasks.awaitSuccessor(shard, signal, () => signal.aborted || this.#revoke(entry));
      }
      yield TASK_COST;
    }
  }

  /** Resolves once every task that has begun is over, and its lock released. */
  ended(): Promise<void> {
    return Promise.all(this.#running).then(ignore);
  }

  #start(shard: string): void {
    const revocation = new AbortController();
    const candidacy = { shard, revoked: revocation.signal, isOwner: false };
    this.#entries.set(shard, { candidacy, revocation, handover: undefined });
    const task: Promise<void> = this.#tasks
      .serve(candidacy)
      .catch((reason: unknown) => {
        if (reason !== REVOKED) this.#tasks.failed(reason);
      })
      .finally(() => this.#running.delete(task));
    this.#running.add(task);
  }

  #revoke(entry: Entry): void {
    this.#entries.delete(entry.candidacy.shard);
    this.#cancelHandover(entry);
    entry.revocation.abort(REVOKED);
  }

  #cancelHandover(entry: Entry): void {
    entry.handover?.abort(REVOKED);
    entry.handover = undefined;
  }
}
