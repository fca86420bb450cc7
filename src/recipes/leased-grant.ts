import type { CallOptions, Data } from '../client/api/arguments.js';
import type { MultiOperation } from '../client/api/transactions.js';
import { ignore, soon } from '../client/callbacks.js';
import type { Change, UpdateOptions } from '../client/commits/writes.js';
import { toError, ZooKeeperError } from '../client/errors.js';
import { type Grant, LOSS } from './grant.js';
import { GrantWrites } from './grant-writes.js';
import type { Holding, Sharer, Stop } from './holding.js';
import type { LockReport } from './lock-report.js';

/** Where a grant stands among others. */
export interface Nest {
  /** The grants that it was asked for within, the innermost last. */
  readonly enclosing: readonly LeasedGrant[];
  /** Ends the turn of a nested grant. */
  readonly vacate?: () => void;
}

/** One caller's grant. It is held for as long as the session's lease is valid and nothing has told it to stop. */
export class LeasedGrant implements Grant, Sharer {
  readonly path: string;
  readonly token: bigint;
  readonly #holding: Holding;
  readonly #report: LockReport;
  /** Dropped on release, or grants that are each taken within the last would keep one another alive. */
  #nest: Nest | undefined;
  #loss: ZooKeeperError | undefined;
  #released: Promise<void> | undefined;
  /** Made on demand: most holders never ask for it, and it costs more than the rest of a handoff. */
  #controller: AbortController | undefined;
  #writes: GrantWrites | undefined;

  /** `path` is the user's. */
  constructor(holding: Holding, report: LockReport, path: string, nest: Nest | undefined) {
    this.#holding = holding;
    this.#report = report;
    this.#nest = nest;
    this.path = path;
    this.token = holding.token;
    holding.join(this);
  }

  /** Not a property, so that printing a grant does not print its client. */
  static holdingOf(grant: LeasedGrant): Holding {
    return grant.#holding;
  }

  /** The grant and those that enclose it, the innermost last, without any that have been released. */
  static lineageOf(grant: LeasedGrant): LeasedGrant[] {
    if (grant.isReleased) return [];
    return [...(grant.#nest?.enclosing.filter(({ isReleased }) => !isReleased) ?? []), grant];
  }

  get held(): boolean {
    return this.loss === undefined && !this.isReleased;
  }

  get isReleased(): boolean {
    return this.#released !== undefined;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    const { loss } = this;
    if (loss) this.#controller.abort(loss);
    return this.#controller.signal;
  }

  /** Why its work must stop, if it must. Only for callers outside the client, since it may run abort listeners. */
  get loss(): ZooKeeperError | undefined {
    if (!this.#loss && !this.#released) {
      const { link } = this.#holding.terms;
      if (link.isClosing) this.#holding.lose(LOSS.closed);
      else if (!link.lease.isValid()) this.#holding.lose(LOSS.lapsed);
    }
    if (this.#loss) this.#controller?.abort(this.#loss);
    return this.#loss;
  }

  commit(operations: readonly MultiOperation[], options?: CallOptions): Promise<void> {
    return this.#fenced().commit(operations, options);
  }

  update<Result extends Data | undefined>(
    path: string,
    change: Change<Result>,
    options?: UpdateOptions,
  ): Promise<Result> {
    return this.#fenced().update(path, change, options);
  }

  release(): Promise<void> {
    this.#released ??= new Promise((resolve) => {
      if (this.#writes) this.#writes.close(() => this.#leave(resolve));
      else this.#leave(resolve);
    });
    return this.#released;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  /** Abort listeners run from a microtask, which is queued ahead of any grant that this loss allows. */
  stop({ reason, isStepDown, cause }: Stop): void {
    if (this.#released) return;
    const { path, token } = this;
    if (!this.#loss) {
      const message = `the lock ${path} is lost: ${reason}; stop its work`;
      const error = new ZooKeeperError('LOCK_LOST', message, { path, cause });
      this.#loss = error;
      soon(() => this.#controller?.abort(error));
      if (!isStepDown) this.#report.lost(path, token, error);
    }
    // A close takes the node with it, and few callers release afterwards.
    if (this.#holding.terms.link.closedBy) this.#report.released(path, token, this.#report.lapMs(), undefined);
  }

  #fenced(): GrantWrites {
    if (!this.#writes) {
      this.#writes = new GrantWrites(this.#holding);
      if (this.#released) this.#writes.close(ignore);
    }
    return this.#writes;
  }

  #leave(resolve: () => void): void {
    const heldMs = this.#report.lapMs();
    this.#holding.leave(this, (refusal) => {
      this.#report.released(this.path, this.token, heldMs, refusal && toError(refusal, 'release', this.path));
      resolve();
    });
    this.#nest?.vacate?.();
    this.#nest = undefined;
  }
}

/**
 * For a recipe that hands a healthy lock over. The work is told to stop as after a loss: `held` turns false, and the
 * signals of the grant and of all that is nested in it abort with LOCK_LOST, whose message ends with `reason`. But no
 * loss is reported, and the node stays until the release, so a last commit succeeds.
 */
export function stepDown(grant: LeasedGrant, reason: string, cause?: unknown): void {
  // Even if it is released, since a nested grant may have outlived it.
  if (!grant.loss) LeasedGrant.holdingOf(grant).stop({ reason, cause, isStepDown: true });
}

/** Runs `work`, and unless that throws, keeps the lock until it is stopped. A release of the grant does not free it. */
export async function keepUntilStopped(grant: LeasedGrant, work: () => unknown): Promise<void> {
  const holding = LeasedGrant.holdingOf(grant);
  const keeper: Sharer = { stop: ignore };
  holding.join(keeper);
  try {
    await work();
    if (grant.loss || holding.isLost) return;
    await new Promise((resolve) => {
      keeper.stop = resolve;
    });
  } finally {
    // While the grant stands, it is the caller's release that frees the lock.
    if (grant.isReleased) await new Promise((resolve) => holding.leave(keeper, resolve));
    else holding.leave(keeper, ignore);
  }
}
