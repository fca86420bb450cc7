import { type CallOptions, checkTimeout } from '../client/api/arguments.js';
import { ignore, onAbort, soon } from '../client/callbacks.js';
import { CLOSED, type Failure, READ_ONLY, rejectionWith, toError, ZooKeeperError } from '../client/errors.js';
import type { Link, LinkObserver } from '../client/link.js';
import type { Timer } from '../client/session/host.js';
import type { GiveUp, Grant, Holder } from './grant.js';
import { Holding } from './holding.js';
import { LeasedGrant } from './leased-grant.js';
import { LockReport } from './lock-report.js';
import type { Terms } from './terms.js';

export interface AcquireOptions extends CallOptions {
  /** Bounds the whole acquire, which then fails with LOCK_TIMEOUT. Zero makes one attempt. By default there is no end. */
  timeoutMs?: number;
  /**
   * A grant that the caller holds. If it covers this lock, the call enters it and does not wait for itself. Calls within
   * one grant take turns, unless they are reads. Any other grant, or a released one, changes nothing.
   */
  within?: Grant;
}

export type Call = 'acquire' | 'tryAcquire' | 'withLock';

/** Stands in for a caller that left just as its turn came. */
const NOBODY: Holder = { isLost: false, lose: ignore };

const UNPROVEN: Failure = {
  code: 'CONNECTION_LOSS',
  reason: 'the lock was free, but the session could not be proven alive',
};

/** The caller's side of one acquire, for every recipe: its promise, time limits and signal. It settles once. */
export class Acquisition {
  readonly link: Link;
  readonly terms: Terms;
  readonly hasCallback: boolean;
  /** One attempt, which waits for nobody: a tryAcquire, or a timeout of zero. */
  readonly isTry: boolean;
  readonly timeoutMs: number;
  /** By the monotonic clock. */
  readonly deadline: number = Infinity;
  readonly promise: Promise<LeasedGrant | null>;
  readonly report: LockReport;
  /** Set by the recipe. Called on any rejection, to take back whatever was done on the server. */
  withdraw: (() => void) | undefined;
  /** The grants that the call is made within, the innermost last. */
  enclosing: readonly LeasedGrant[] | undefined;
  /** Called from a microtask once the call has failed, or the recipe has been given its nodes back. */
  whenOver: (() => void) | undefined;
  /** Set by the recipe: where the caller waits. It says whether only the lease keeps this client from a free lock. */
  standing: { readonly isUnproven: boolean } | undefined;
  isSettled = false;
  hasTimedOut = false;

  readonly #lock: string;
  readonly #declinesWithNull: boolean;
  readonly #signal: AbortSignal | undefined;
  #resolve!: (grant: LeasedGrant | null | Promise<never>) => void;
  #reject!: (reason: unknown) => void;
  #timer: Timer | undefined;
  #outageTimer: Timer | undefined;
  #observer: LinkObserver | undefined;
  #stopListening: (() => void) | undefined;

  /** Throws if the call is over before it starts. */
  constructor(terms: Terms, call: Call, options: AcquireOptions | undefined) {
    const { link, subject } = terms;
    const timeoutMs = options?.timeoutMs === undefined ? Infinity : checkTimeout('timeoutMs', options.timeoutMs);
    const signal = options?.signal;
    signal?.throwIfAborted();
    const refusal = link.closedBy ?? (link.isClosing ? CLOSED : link.isReadOnly && READ_ONLY);
    if (refusal) throw toError(refusal, 'acquire', subject.lock);

    this.link = link;
    this.terms = terms;
    this.hasCallback = call === 'withLock';
    this.isTry = call === 'tryAcquire' || timeoutMs === 0;
    this.timeoutMs = timeoutMs;
    this.#lock = subject.lock;
    this.#declinesWithNull = call === 'tryAcquire';
    this.#signal = signal;
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.report = new LockReport(link.host, subject);
    if (timeoutMs !== Infinity) {
      // One attempt takes as long as the server does, but no longer than a session could last without it.
      const limitMs = timeoutMs || link.timeoutMs;
      this.deadline = link.host.monotonic() + limitMs;
      this.#timer = link.host.setTimer(() => this.#timeOut(), limitMs);
    }
    if (signal) this.#stopListening = onAbort(signal, () => this.#abort(signal.reason));
    if (this.isTry) this.#observeLink();
    terms.roster.waiters.add(this);
  }

  /** `path` is the server's, and so are the `paths` of a lock with several nodes. */
  grant(path: string, token: bigint, giveUp: GiveUp, paths?: readonly string[]): Holder {
    this.withdraw = undefined;
    if (this.endIfUnwanted()) {
      // The recipe is in the middle of a step, and has yet to note its holder.
      soon(() => giveUp(ignore));
      return NOBODY;
    }
    const { whenOver } = this;
    const holding = new Holding(this.terms, paths ?? [path], token, whenOver ? followedBy(giveUp, whenOver) : giveUp);
    this.share(holding, holding.paths);
    return holding;
  }

  /** Gives the caller a grant on some nodes of a holding, by their server paths. Its release calls `vacate`. */
  share(holding: Holding, nodes: readonly string[], vacate?: () => void): LeasedGrant {
    const { link, report, enclosing } = this;
    const grant = new LeasedGrant(
      holding,
      report,
      link.chroot.strip(nodes[0] as string),
      enclosing && { enclosing, vacate },
    );
    if (this.terms.subject.locks) Object.assign(grant, { paths: nodes.map((node) => link.chroot.strip(node)) });
    this.#settle();
    this.#resolve(grant);
    report.granted(grant.path, grant.token);
    return grant;
  }

  /**
   * Whether the call is over. A signal's listeners run one by one, and so does a close's news, so whatever an earlier
   * one lets go can reach this call before it has heard. Then it ends here.
   */
  endIfUnwanted(): boolean {
    if (this.isSettled) return true;
    if (this.#signal?.aborted) this.#abort(this.#signal.reason);
    else if (this.link.isClosing) this.fail(CLOSED);
    return this.isSettled;
  }

  /** Tells a try that the lock is taken. Its node, if it had one, should be out of everyone's way by now. */
  decline(): void {
    this.withdraw = undefined;
    if (this.endIfUnwanted()) return;
    const error = this.#declinesWithNull ? undefined : this.#timeoutError();
    this.#end(error);
    // Never in the same turn, or a loop that tries until it succeeds would keep the holder from ever running.
    this.link.host.afterTurn(() => this.#resolve(error ? rejectionWith(error) : null));
  }

  /** `path` is the server's, and names the node at fault. */
  fail(failure: Failure, path?: string): void {
    if (this.isSettled) return;
    const at = path === undefined ? this.#lock : this.link.chroot.strip(path);
    this.#failWith(toError(failure, at === this.#lock ? 'acquire' : `acquire ${this.#lock}, at`, at));
  }

  /** The recipe has let go of a waiter that cannot be served in time. Its caller hears at the deadline, as promised. */
  abandon(): void {
    this.withdraw?.();
    this.withdraw = undefined;
    this.#observeLink();
  }

  #observeLink(): void {
    const { link } = this;
    this.#observer ??= {
      connected: () => this.#outageTimer?.cancel(),
      disconnected: () => this.#limitOutage(),
      expired: ignore,
      closed: (failure) => this.fail(failure),
    };
    link.observe(this.#observer);
    if (!link.isConnected) this.#limitOutage();
  }

  /** An acquire outwaits any outage. A tryAcquire waits for a server as long as any other call, and each time anew. */
  #limitOutage(): void {
    const { link } = this;
    if (this.timeoutMs === 0) this.#outageTimer = link.host.setTimer(() => this.#timeOut(), 0);
    else if (this.isTry && link.connectTimeoutMs !== Infinity) {
      this.#outageTimer = link.host.setTimer(() => this.fail(link.whyNotConnected()), link.connectTimeoutMs);
    }
  }

  #timeOut(): void {
    if (this.isSettled) return;
    this.hasTimedOut = true;
    this.#failWith(this.#timeoutError());
  }

  /** It has a cause only if something other than a rival was in the way, so that a program can tell busy from broken. */
  #timeoutError(): ZooKeeperError {
    const { link } = this;
    const fault = link.isConnected ? (this.standing?.isUnproven ? UNPROVEN : undefined) : link.whyNotConnected();
    const message = `acquire ${this.#lock}: not granted within ${this.timeoutMs} ms${fault ? ` (${fault.reason})` : ''}`;
    const cause = fault && toError(fault, 'connect');
    return new ZooKeeperError('LOCK_TIMEOUT', message, { path: this.#lock, cause });
  }

  #failWith(error: ZooKeeperError): void {
    this.#resolve(rejectionWith(error));
    this.#end(error);
  }

  #abort(reason: unknown): void {
    this.#reject(reason);
    this.#end(reason);
  }

  #end(error: unknown): void {
    this.#settle();
    this.report.failed(error);
    this.withdraw?.();
    if (this.whenOver) soon(this.whenOver);
  }

  #settle(): void {
    this.isSettled = true;
    this.terms.roster.waiters.delete(this);
    this.#timer?.cancel();
    this.#outageTimer?.cancel();
    this.#stopListening?.();
    if (this.#observer) this.link.unobserve(this.#observer);
  }
}

function followedBy(giveUp: GiveUp, action: () => void): GiveUp {
  return (released) => {
    giveUp(released);
    soon(action);
  };
}
