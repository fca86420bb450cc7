import { type CallOptions, checkTimeout } from '../client/api/arguments.js';
import { ignore, onAbort } from '../client/callbacks.js';
import { type Failure, rejectionWith, toError, ZooKeeperError } from '../client/errors.js';
import type { Link, LinkObserver } from '../client/link.js';
import type { Timer } from '../client/session/host.js';
import { type GiveUp, type Holder, LeasedGrant } from './grant.js';
import { LockReport, type Subject } from './lock-report.js';

export interface AcquireOptions extends CallOptions {
  /** Bounds the whole acquire, which then fails with LOCK_TIMEOUT. Zero makes one attempt. By default there is no end. */
  timeoutMs?: number;
}

const UNPROVEN: Failure = {
  code: 'CONNECTION_LOSS',
  reason: 'the lock was free, but the session could not be proven alive',
};

/** The caller's side of one acquire, for every recipe: its promise, time limits and signal. It settles once. */
export class Acquisition {
  readonly link: Link;
  /** One attempt, which waits for nobody: a tryAcquire, or a timeout of zero. */
  readonly isTry: boolean;
  readonly timeoutMs: number;
  /** By the monotonic clock. */
  readonly deadline: number = Infinity;
  readonly promise: Promise<LeasedGrant | null>;
  readonly report: LockReport;
  /** Set by the recipe. Called on any rejection, to take back whatever was done on the server. */
  withdraw: (() => void) | undefined;
  /** Set by a lock that stands between the recipe and the caller. It is handed the node, and calls `grant` itself. */
  middleman: ((path: string, token: bigint, giveUp: GiveUp) => Holder) | undefined;
  /** Kept by the recipe: true while only the lease keeps the caller from its grant. */
  isUnproven = false;
  isSettled = false;
  hasTimedOut = false;

  readonly #lock: string;
  readonly #declinesWithNull: boolean;
  #resolve!: (grant: LeasedGrant | null | Promise<never>) => void;
  #reject!: (reason: unknown) => void;
  #timer: Timer | undefined;
  #outageTimer: Timer | undefined;
  #observer: LinkObserver | undefined;
  #stopListening: (() => void) | undefined;

  /** Throws if the call is over before it starts. */
  constructor(link: Link, subject: Subject, isTryAcquire: boolean, options: AcquireOptions | undefined) {
    const timeoutMs = options?.timeoutMs === undefined ? Infinity : checkTimeout('timeoutMs', options.timeoutMs);
    const signal = options?.signal;
    signal?.throwIfAborted();
    if (link.closedBy) throw toError(link.closedBy, 'acquire', subject.lock);

    this.link = link;
    this.isTry = isTryAcquire || timeoutMs === 0;
    this.timeoutMs = timeoutMs;
    this.#lock = subject.lock;
    this.#declinesWithNull = isTryAcquire;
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
  }

  /** `path` is the server's, and so are the `paths` of a lock with several nodes. */
  grant(path: string, token: bigint, giveUp: GiveUp, paths?: readonly string[]): Holder {
    const { link, report, middleman } = this;
    this.middleman = undefined;
    if (middleman) return middleman(path, token, giveUp);
    const grant = new LeasedGrant(link, report, link.chroot.strip(path), token, giveUp);
    if (paths) Object.assign(grant, { paths: paths.map((each) => link.chroot.strip(each)) });
    this.#settle();
    this.#resolve(grant);
    report.granted(grant.path, token);
    return grant;
  }

  /** Tells a try that the lock is taken. Its node, if it had one, should be out of everyone's way by now. */
  decline(): void {
    if (this.isSettled) return;
    const error = this.#declinesWithNull ? undefined : this.#timeoutError();
    this.#settle();
    this.report.failed(error);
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
    const fault = link.isConnected ? (this.isUnproven ? UNPROVEN : undefined) : link.whyNotConnected();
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
  }

  #settle(): void {
    this.isSettled = true;
    this.#timer?.cancel();
    this.#outageTimer?.cancel();
    this.#stopListening?.();
    if (this.#observer) this.link.unobserve(this.#observer);
  }
}
