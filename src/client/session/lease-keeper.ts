import { entry, multi } from '../../protocol/multi.js';
import { check, ping, sync } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';
import type { Failure } from '../errors.js';
import type { LeaseUser } from '../link.js';
import type { Settings } from '../options.js';
import { Call } from './call.js';
import { CHECKS_PER_TIMEOUT, elapsed, type Instant, now } from './clock.js';
import type { Host } from './host.js';
import { Lease } from './lease.js';
import { isRenewable, mustWait, patienceMs, TIME_TO_RENEW, wantsSync, wantsWrite } from './lease-policy.js';

/** A proof's ticks are counted, and not timed, so that a stall of our own counts as one. */
const SLOW_TICKS = 4;
/** A slow link would be left for ever. Each handshake would renew the session, and its nodes would block their queues. */
const MAX_VAIN_MOVES = 2;
/** As a fraction of T. A request through the leader at least every T/4, by a timer that may be late. */
const CONTACT_AFTER = 1 / 4 - 1 / CHECKS_PER_TIMEOUT;

export const SHAKING_HANDS: Failure = {
  code: 'CONNECTION_LOSS',
  reason: 'a handshake is the quickest proof that the session has survived a stall of this process',
};

/** Keeps the lease running while anyone uses it. One probe serves all users, however many locks they hold. */
export class LeaseKeeper {
  readonly lease: Lease;
  readonly #users = new Set<LeaseUser>();
  readonly #host: Host;
  readonly #isReadOnly: boolean;
  /** Returns false if there is no connection to send on. */
  readonly #sendAhead: (call: Call) => boolean;
  #isProbing = false;
  #isSyncing = false;
  #ticksUnanswered = 0;
  /** Since a reply last gave the lease a touch to prove. While pings flow it stays low, however long the round trip. */
  #ticksUntouched = 0;
  /** Connections that began slowly or ended with a proof overdue, since a write last came back in good time. */
  #vainMoves = 0;
  #isProofAwaited = false;
  /** A user was refused a grant on this connection, and has not been told of a proof since. */
  #isGrantWaiting = false;
  #isLapseTold = false;
  /** The send time of the latest request that went through the leader. */
  #contactAt = 0;
  /** When this process was last seen to run. Null between connections. */
  #awakeAt: Instant | null = null;
  /** When it was last found to have been stalled or suspended. */
  #stalledAt = -Infinity;
  /** Of the latest handshake for a grant's sake, until a proof follows. */
  #shookHandsAt = -Infinity;

  constructor({ host, tickTimeMs, readOnly }: Settings, sendAhead: (call: Call) => boolean) {
    this.lease = new Lease(tickTimeMs);
    this.#host = host;
    this.#isReadOnly = readOnly;
    this.#sendAhead = sendAhead;
  }

  get hasTwoHops(): boolean {
    return this.lease.hops === 2;
  }

  get patienceMs(): number {
    return patienceMs(this.lease);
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

  /** The proof is stuck behind other requests, and the lease cannot wait until the next tick, when it may seem to move again. */
  isStarved({ monotonic, wall }: Instant): boolean {
    const isStuck = (this.#ticksUnanswered > SLOW_TICKS && this.isProving) || this.#isTouchStuck;
    const tickMs = this.lease.timeoutMs / CHECKS_PER_TIMEOUT;
    const nextTick = { monotonic: monotonic + tickMs, wall: wall + tickMs };
    return isStuck && this.#vainMoves < MAX_VAIN_MOVES && !isRenewable(this.lease, nextTick);
  }

  tick(at: Instant): void {
    this.#noteAwake(at);
    this.#ticksUnanswered = this.isProving ? this.#ticksUnanswered + 1 : 0;
    this.#ticksUntouched = this.isInUse ? this.#ticksUntouched + 1 : 0;
    this.#tellIfProven(at);
    this.renew(at);
  }

  /** For a session with nodes to lose. A follower that is cut off answers pings, and only this shows it to be so. */
  keepInContact(at: Instant): void {
    if (this.#isProbing || this.#isSyncing) return;
    if (at.monotonic - this.#contactAt >= this.lease.timeoutMs * CONTACT_AFTER) this.#sync();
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
    if (this.isValid(at) && isRenewable(this.lease, at)) return true;
    this.#isProofAwaited = true;
    // Between connections a handshake is coming anyway, and must not be followed by another.
    if (this.#isGrantWaiting || !this.#awakeAt) return false;
    this.#isGrantWaiting = true;
    // The caller is in the middle of a step. The reply brings a moment at which the connection can be left.
    if (this.#wantsHandshake(at))
      this.#sendAhead(Call.onThisConnection(ping, null, () => this.#tellIfProven(now(this.#host))));
    return false;
  }

  /**
   * Called between replies. A resume proves the session in a round trip and a write, where waiting takes T/4 or more.
   * It must leave no write unanswered, whose outcome would then be unknown.
   */
  shakeHandsIfDue(connection: { readonly hasWrites: boolean; close(failure: Failure): void }): void {
    if (!this.#isGrantWaiting || connection.hasWrites) return;
    const at = now(this.#host);
    if (!this.isInUse || !this.#wantsHandshake(at)) return;
    this.#shookHandsAt = at.monotonic;
    connection.close(SHAKING_HANDS);
  }

  use(user: LeaseUser): void {
    this.#users.add(user);
    this.renew(now(this.#host));
  }

  stopUsing(user: LeaseUser): void {
    this.#users.delete(user);
    if (!this.isInUse) this.#isGrantWaiting = false;
  }

  /** Tells the users if the lease has lapsed. Once is enough: nobody becomes a holder until `isValid` is true again. */
  checkLapse(): void {
    if (!this.isInUse || this.isValid() || this.#isLapseTold) return;
    this.#isLapseTold = true;
    for (const user of [...this.#users]) user.leaseLapsed();
  }

  answered(sentAt: Instant, at: Instant): void {
    const before = this.lease.sampledAt;
    this.lease.answered(sentAt, at);
    if (this.lease.sampledAt !== before) this.#ticksUntouched = 0;
  }

  wrote(sentAt: Instant, at: Instant): void {
    // A lapse must be told even if this write mends it, and even if no timer has run since.
    if (this.lease.remainingMs(at) <= 0) this.checkLapse();
    this.lease.wrote(sentAt, at);
    this.#contactAt = sentAt.monotonic;
    if (this.lease.tripMs < this.lease.timeoutMs * TIME_TO_RENEW) this.#vainMoves = 0;
    if (!this.#isProofAwaited) return;
    this.#tellIfProven(at);
    this.renew(at);
  }

  connected(sentAt: Instant, timeoutMs: number): void {
    const at = now(this.#host);
    if (at.monotonic - sentAt.monotonic >= (timeoutMs / CHECKS_PER_TIMEOUT) * SLOW_TICKS) this.#vainMoves++;
    this.#contactAt = sentAt.monotonic;
    this.#awakeAt = at;
    this.renew(at);
  }

  /** The connection is about to be left for its silence. That counts against a proof even if it began before the proof. */
  fellSilent(): void {
    if (this.isProving) this.#ticksUnanswered = SLOW_TICKS;
  }

  disconnected(): void {
    if (this.#ticksUnanswered >= SLOW_TICKS || this.#isTouchStuck) this.#vainMoves++;
    this.#isProbing = false;
    this.#isSyncing = false;
    this.#isGrantWaiting = false;
    this.#ticksUnanswered = 0;
    this.#ticksUntouched = 0;
    this.#awakeAt = null;
    this.lease.disconnected();
  }

  /** A probe serves the first hop too, so no sync goes beside it. */
  renew(at: Instant): void {
    if (this.#isProbing || this.#isReadOnly) return;
    if (this.isInUse && wantsWrite(this.lease, at)) this.#probe();
    else if (!this.#isSyncing && wantsSync(this.lease, at)) this.#sync();
  }

  #tellIfProven(at: Instant): void {
    if (!this.#isProofAwaited || !isRenewable(this.lease, at)) return;
    this.#isProofAwaited = false;
    this.#isGrantWaiting = false;
    this.#shookHandsAt = -Infinity;
    for (const user of [...this.#users]) user.leaseProven();
  }

  /** A proof of two hops has so little slack that it can fail before it is sent, for want of an answered ping. */
  get #isTouchStuck(): boolean {
    return this.#ticksUntouched > SLOW_TICKS && this.hasTwoHops;
  }

  #noteAwake(at: Instant): void {
    const twoChecksMs = (2 * this.lease.timeoutMs) / CHECKS_PER_TIMEOUT;
    if (this.#awakeAt && elapsed(this.#awakeAt, at) > twoChecksMs) this.#stalledAt = at.monotonic;
    this.#awakeAt &&= at;
  }

  /** Only after a stall or suspend. A new connection would not mend a slow link, and would lose a flood's replies. */
  #wantsHandshake(at: Instant): boolean {
    const { lease } = this;
    this.#noteAwake(at);
    if (this.#stalledAt < (lease.renewedAt?.monotonic ?? Infinity)) return false;
    // A waiter steps aside when its patience ends, so no wait has two handshakes.
    return at.monotonic - this.#shookHandsAt >= this.patienceMs && mustWait(lease, at);
  }

  #sync(): void {
    const call: Call = Call.onThisConnection(sync, { path: '/' }, (failure) => {
      const sentAt = call.since as Instant;
      this.#isSyncing = false;
      this.#ticksUnanswered = 0;
      if (failure) return;
      const at = now(this.#host);
      this.#contactAt = sentAt.monotonic;
      this.lease.synced(sentAt, at);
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
