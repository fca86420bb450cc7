import { entry, multi } from '../../protocol/multi.js';
import { check, sync } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';
import type { LeaseUser } from '../link.js';
import type { Settings } from '../options.js';
import { Call } from './call.js';
import { CHECKS_PER_TIMEOUT, type Instant, now } from './clock.js';
import type { Host } from './host.js';
import { Lease } from './lease.js';

/** A proof's ticks are counted, and not timed, so that a stall of our own counts as one. */
const SLOW_TICKS = 4;
/** A slow link would be left for ever. Each handshake would renew the session, and its nodes would block their queues. */
const MAX_VAIN_MOVES = 2;

/** Keeps the lease running while anyone uses it. One probe serves all users, however many locks they hold. */
export class LeaseKeeper {
  readonly lease: Lease;
  readonly hasTwoHops = true;
  readonly #users = new Set<LeaseUser>();
  readonly #host: Host;
  /** Returns false if there is no connection to send on. */
  readonly #sendAhead: (call: Call) => boolean;
  #isProbing = false;
  #isSyncing = false;
  #ticksUnanswered = 0;
  /** Connections that began slowly or ended with a proof overdue, since a write last came back in good time. */
  #vainMoves = 0;
  #isProofAwaited = false;
  #isLapseTold = false;

  constructor({ host, tickTimeMs }: Settings, sendAhead: (call: Call) => boolean) {
    this.lease = new Lease(tickTimeMs);
    this.#host = host;
    this.#sendAhead = sendAhead;
  }

  get isInUse(): boolean {
    return this.#users.size > 0;
  }

  /** A user of the lease depends on a request that is in flight. */
  get isProving(): boolean {
    return (this.#isProbing || this.#isSyncing) && this.isInUse;
  }

  /** Whether a late proof is a reason to try another connection. */
  get mayMove(): boolean {
    return this.isProving && this.#vainMoves < MAX_VAIN_MOVES;
  }

  /** The proof is stuck behind other requests, and the lease cannot wait for it. */
  isStarved(at: Instant): boolean {
    if (this.#ticksUnanswered <= SLOW_TICKS || !this.mayMove) return false;
    return this.lease.isNearlyOver(at) || this.lease.isLagging(at);
  }

  tick(at: Instant): void {
    this.#ticksUnanswered = this.isProving ? this.#ticksUnanswered + 1 : 0;
    this.renew(at);
  }

  /** Reads the clock, so the answer is right even after the process has stalled. */
  isValid(at: Instant = now(this.#host)): boolean {
    const isValid = this.lease.remainingMs(at) > 0;
    if (isValid) this.#isLapseTold = false;
    else this.#isProofAwaited = true;
    return isValid;
  }

  /** A grant that is about to be lost is worse than a short wait. */
  allowsGrant(): boolean {
    const at = now(this.#host);
    if (this.isValid(at) && this.lease.isRenewable(at)) return true;
    this.#isProofAwaited = true;
    return false;
  }

  use(user: LeaseUser): void {
    this.#users.add(user);
    this.renew(now(this.#host));
  }

  stopUsing(user: LeaseUser): void {
    this.#users.delete(user);
  }

  /** Tells the users if the lease has lapsed. Once is enough: nobody becomes a holder until `isValid` is true again. */
  checkLapse(): void {
    if (!this.isInUse || this.isValid() || this.#isLapseTold) return;
    this.#isLapseTold = true;
    for (const user of [...this.#users]) user.leaseLapsed();
  }

  wrote(sentAt: Instant, at: Instant): void {
    // A lapse must be told even if this write mends it, and even if no timer has run since.
    if (this.lease.remainingMs(at) <= 0) this.checkLapse();
    this.lease.wrote(sentAt, at);
    if (this.#vainMoves > 0 && this.lease.isPrompt) this.#vainMoves = 0;
    if (!this.#isProofAwaited) return;
    if (this.lease.isRenewable(at)) {
      this.#isProofAwaited = false;
      for (const user of [...this.#users]) user.leaseProven();
    }
    this.renew(at);
  }

  connected(sentAt: Instant, timeoutMs: number): void {
    const at = now(this.#host);
    if (at.monotonic - sentAt.monotonic >= (timeoutMs / CHECKS_PER_TIMEOUT) * SLOW_TICKS) this.#vainMoves++;
    this.renew(at);
  }

  disconnected(): void {
    if (this.#ticksUnanswered >= SLOW_TICKS) this.#vainMoves++;
    this.#isProbing = false;
    this.#isSyncing = false;
    this.#ticksUnanswered = 0;
    this.lease.disconnected();
  }

  /** A probe serves the first hop too, so no sync goes beside it. */
  renew(at: Instant): void {
    if (this.#isProbing) return;
    if (this.isInUse && this.lease.wantsWrite(at)) this.#probe();
    else if (!this.#isSyncing && this.lease.wantsSync(at)) this.#sync();
  }

  #sync(): void {
    const call: Call = Call.onThisConnection(sync, { path: '/' }, (failure) => {
      this.#isSyncing = false;
      this.#ticksUnanswered = 0;
      if (failure) return;
      const at = now(this.#host);
      this.lease.synced(call.since as Instant, at);
      this.renew(at);
    });
    this.#isSyncing = this.#sendAhead(call);
  }

  /** A probe is a multi that only checks a node: a write to the quorum that changes nothing and fires no watch. */
  #probe(): void {
    const user = this.#users.values().next().value as LeaseUser;
    const ops = [entry(check, { path: user.probePath, version: ANY_VERSION })];
    const probe = Call.onThisConnection(multi, { ops }, (failure) => {
      this.#isProbing = false;
      this.#ticksUnanswered = 0;
      if (!failure) this.renew(now(this.#host));
      // That node is gone or unreadable, which its own watch reports. The next tick probes another.
      else if (this.#users.delete(user)) this.#users.add(user);
    });
    this.#isProbing = this.#sendAhead(probe);
  }
}
