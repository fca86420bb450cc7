// How long the session is *proven* to live. Pure: time is an input.
//
// A ping reply proves nothing. A server that is cut off from its quorum goes on answering for seconds, while the
// majority expires the session and gives its locks away. Only a write passes through the quorum. But a write does not
// itself renew the session: a request touches it on the client's server, and the touch reaches the leader later. From an
// observer behind a follower that takes two hops, and a client cannot tell where it is. So with T the session timeout, a
// request R that was answered renews the session until send(R) + T, and we know it once
//
//   R answered --- wait ---> a sync, then another --- wait ---> a write, then another
//
// have all succeeded on one connection. Each wait and its two round trips prove one hop, as hop.ts explains. A sync
// travels the same links as a write but is not logged, so even an idle client can keep the first hop proven, and its
// first acquire need not wait. A write does as well as a sync. A handshake is reported at once, so it needs less.
//
// A wait is half a tick and a margin. Unless the tick is given it is taken as T/4. If T is only two ticks, the two waits
// together still cover the one hop of a follower.

import type { Failure } from '../errors.js';
import { elapsed, type Instant } from './clock.js';
import { Hop } from './hop.js';

const MIN_SERVER_TICKS = 4;

/** All as fractions of T. */
const WAIT_MARGIN = 1 / 40;
/** For clock drift, and for the holder to stop its work. */
const MARGIN = 1 / 10;
const RENEW_BELOW = 1 / 2;
/** For the two round trips of a hop, and for the timer that starts them. */
const TIME_TO_RENEW = 1 / 10;
/** A sync is sent by a timer, which may be this late. */
const SYNC_LEAD = 1 / 32;
/** Over a link with a longer round trip, waiting may never bring a lease that is not nearly over. */
const SLOW_TRIP = 1 / 24;
/** The longest from one request to the next ping, while the lease is in use. */
const PING_DELAY = 1 / 16 + 1 / 32;
const SAMPLES_PER_TIMEOUT = 64;

/** The two waits of a proof would take too much of such a session. */
export function refuseShortSession(timeoutMs: number, tickMs: number | undefined): Failure | null {
  const leastMs = MIN_SERVER_TICKS * (tickMs ?? 0);
  if (timeoutMs >= leastMs) return null;
  const problem = `the server agreed to a session timeout of ${timeoutMs} ms, which is under four ticks of ${tickMs} ms (tickTimeMs)`;
  const cure = `set sessionTimeoutMs to ${leastMs} or more, and see that the server's maxSessionTimeout allows it`;
  return { code: 'CONNECT_FAILED', reason: `${problem}, and too short to prove a lock's lease; ${cure}` };
}

export class Lease {
  readonly #tickMs: number | undefined;
  #timeoutMs = 0;
  #waitMs = 0;
  readonly #firstHop = new Hop();
  readonly #lastHop = new Hop();
  /** The send times of the latest requests known to have crossed the first hop, and to have renewed the session. */
  #relayedAt: Instant | null = null;
  #renewedAt: Instant | null = null;
  /** Answered requests are thinned to a few samples. This is the latest one of this connection. */
  #thinnedFrom: Instant | null = null;
  /** The send times of the latest sample or handshake, and of the latest sample that ended a lag. */
  #sampledAt: Instant | null = null;
  #lagEndedAt = -Infinity;
  #isResumeUnproven = false;
  /** Of the latest write. */
  #tripMs = 0;

  constructor(tickMs?: number) {
    this.#tickMs = tickMs;
  }

  /** The quorum itself made the session, after this handshake was sent. */
  opened(sentAt: Instant, timeoutMs: number): void {
    this.#connected(sentAt, timeoutMs);
    this.#timeoutMs = timeoutMs;
    this.#renewedAt = sentAt;
  }

  /** A leader accepted the session, but it may be a deposed one: a write must follow. */
  resumed(sentAt: Instant, timeoutMs: number): void {
    // An earlier renewal lasts only as long as the timeout of its day, so the timeout never grows.
    this.#timeoutMs = Math.min(this.#timeoutMs, timeoutMs);
    this.#connected(sentAt, this.#timeoutMs);
    this.#lastHop.propose(sentAt);
    this.#isResumeUnproven = true;
  }

  /** What is proven stays. What was under way is void, since that server may never report it. */
  disconnected(): void {
    this.#firstHop.clear();
    this.#lastHop.clear();
    this.#thinnedFrom = null;
    this.#lagEndedAt = -Infinity;
    this.#isResumeUnproven = false;
  }

  expired(): void {
    this.disconnected();
    this.#renewedAt = null;
  }

  answered(sentAt: Instant, now: Instant): void {
    // A suspend counts here as it does against the lease, or the first request after one would start no proof.
    if (this.#thinnedFrom && elapsed(this.#thinnedFrom, sentAt) < this.#timeoutMs / SAMPLES_PER_TIMEOUT) return;
    this.#thinnedFrom = sentAt;
    if (this.isLagging(now)) this.#lagEndedAt = sentAt.monotonic;
    this.#sampledAt = sentAt;
    this.#firstHop.add(sentAt, now.monotonic + this.#waitMs);
  }

  synced(sentAt: Instant, now: Instant): void {
    const touch = this.#firstHop.roundTrip(sentAt.monotonic, now.monotonic);
    if (!touch) return;
    this.#relayedAt = touch;
    this.#lastHop.add(touch, now.monotonic + this.#waitMs);
  }

  wrote(sentAt: Instant, now: Instant): void {
    this.synced(sentAt, now);
    this.#tripMs = now.monotonic - sentAt.monotonic;
    const touch = this.#lastHop.roundTrip(sentAt.monotonic, now.monotonic);
    if (!touch) return;
    this.#renewedAt = touch;
    this.#isResumeUnproven = false;
  }

  /** The latest write came back in good time. */
  get isPrompt(): boolean {
    return this.#tripMs < this.#timeoutMs * TIME_TO_RENEW;
  }

  /** Zero or less once the lease has lapsed. */
  remainingMs(now: Instant): number {
    return this.#leftOf(this.#renewedAt, now);
  }

  /** False if the lease may lapse before a proof can extend it: it is nearly over, or a stall left nothing to prove. */
  isRenewable(now: Instant): boolean {
    if (this.#renewedAt === null || (this.isNearlyOver(now) && !this.#isReliefInTime(now))) return false;
    if (this.#isSetBack(this.#renewedAt, now)) return false;
    return this.#renewedAt.monotonic >= this.#lagEndedAt && !this.isLagging(now);
  }

  /** A touch that crossed the first hop now might be too late. */
  isNearlyOver(now: Instant): boolean {
    return this.#isNearlySpent(this.#renewedAt, now);
  }

  /** All that is being answered was sent so long ago that a whole proof of anything newer might be too late. */
  isLagging(now: Instant): boolean {
    return this.#leftOf(this.#sampledAt, now) < 2 * this.#hopMs();
  }

  /** The lease is getting short, and a write sent now would bring a longer one nearer. */
  wantsWrite(now: Instant): boolean {
    if (this.#isResumeUnproven) return true;
    return this.remainingMs(now) < this.#timeoutMs * RENEW_BELOW && this.#lastHop.isDue(now.monotonic);
  }

  /** The same for the first hop, which has to be one wait ahead. */
  wantsSync(now: Instant): boolean {
    const isShort = this.#leftOf(this.#relayedAt, now) < this.#timeoutMs * (RENEW_BELOW + SYNC_LEAD) + this.#waitMs;
    return isShort && this.#firstHop.isDue(now.monotonic);
  }

  #connected(sentAt: Instant, timeoutMs: number): void {
    this.disconnected();
    this.#waitMs = (this.#tickMs ?? timeoutMs / MIN_SERVER_TICKS) / 2 + timeoutMs * WAIT_MARGIN;
    this.#sampledAt = sentAt;
    this.#relayedAt = sentAt;
  }

  #leftOf(touch: Instant | null, now: Instant): number {
    return touch ? this.#timeoutMs * (1 - MARGIN) - elapsed(touch, now) : 0;
  }

  /** How long the proof of one hop may take on a busy connection. */
  #hopMs(): number {
    return this.#waitMs + this.#timeoutMs * TIME_TO_RENEW;
  }

  #isNearlySpent(touch: Instant | null, now: Instant): boolean {
    return this.#leftOf(touch, now) < this.#hopMs();
  }

  /** On a slow link the lease is always nearly over, but a good touch is always part of the way through its last wait. */
  #isReliefInTime(now: Instant): boolean {
    if (this.#tripMs < this.#timeoutMs * SLOW_TRIP) return false;
    const waitMs = this.#lastHop.dueAt((touch) => !this.#isNearlySpent(touch, now)) - now.monotonic;
    return this.remainingMs(now) >= Math.max(waitMs, 0) + this.#timeoutMs * TIME_TO_RENEW;
  }

  /** A suspend uses up the lease, but stops timers and the waits of a proof. So only a whole new proof can be counted on. */
  #isSetBack(renewedAt: Instant, now: Instant): boolean {
    const suspendedMs = elapsed(renewedAt, now) - (now.monotonic - renewedAt.monotonic);
    if (suspendedMs < this.#timeoutMs / SAMPLES_PER_TIMEOUT) return false;
    return this.#leftOf(renewedAt, now) < this.#timeoutMs * PING_DELAY + 2 * this.#hopMs();
  }
}
