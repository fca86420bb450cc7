// The proof of how long the session lives. Pure: time is an input. lease-policy.ts decides what to do about it.
//
// A ping reply proves nothing. A server that is cut off from its quorum goes on answering for seconds, while the
// majority expires the session and gives its locks away. Only a write passes through the quorum. But a write does not
// itself renew the session: a request *touches* it on the client's server, and the touch reaches the leader later. That
// is one hop from a follower, and two from an observer behind a follower. With T the session timeout, a request R that
// was answered renews the session until send(R) + T, and we know it once
//
//   one hop:    R answered ----------------------------------------- wait ---> a write, then another
//   two hops:   R answered --- wait ---> a sync, then another ------ wait ---> a write, then another
//
// have all succeeded on one connection. A sync travels the same links as a write but is not logged, and a write does as
// well as a sync. A handshake is reported at once, so it needs no wait.
import { elapsed, type Instant } from './clock.js';

/** Servers grant no session of under two ticks, so without `tickTimeMs` this is the longest tick, as a fraction of T. */
const WORST_TICK = 1 / 2;
const WAIT_MARGIN = 1 / 40;
/** For clock drift, and for the holder to stop its work. */
const MARGIN = 1 / 10;
const SAMPLES_PER_TIMEOUT = 64;

/** A touch, named by its request's send time, and when its wait ends. A wall clock that jumps must not shorten that. */
interface Crossing {
  readonly touch: Instant;
  readonly dueAt: number;
}

/**
 * One link on the way to the leader. The near end notes each touch, and reports it when the far end calls for reports,
 * which it does every half tick. So the wait is half a tick and a margin. The first answer after it comes down the link
 * behind the call, and the second request goes up behind the report. Waiting alone proves nothing: the link may be stalled.
 */
class Hop {
  /** Oldest first. */
  readonly waiting: Crossing[] = [];
  /** A touch that lacks only one round trip, begun after `dueAt`. */
  candidate: Crossing | null = null;

  add(touch: Instant, dueAt: number): void {
    if (this.waiting.push({ touch, dueAt }) > SAMPLES_PER_TIMEOUT) this.waiting.shift();
  }

  /** Returns the touch that this shows to have crossed. A trip can be the second of one proof and the first of the next. */
  roundTrip(sentAt: number, answeredAt: number): Instant | null {
    const crossed = this.candidate;
    if (crossed && sentAt <= crossed.dueAt) return null;
    this.candidate = null;
    for (let next = this.waiting[0]; next && next.dueAt <= sentAt; next = this.waiting[0]) {
      this.candidate = { touch: next.touch, dueAt: answeredAt };
      this.waiting.shift();
    }
    return crossed ? crossed.touch : null;
  }
}

export type { Hop };

/** The fields are for the policy to read. Only the methods change them. */
export class Lease {
  timeoutMs = 0;
  waitMs = 0;
  /** Two, until this connection is known to have one. The first hop is then unused. */
  hops: 1 | 2 = 2;
  firstHop = new Hop();
  lastHop = new Hop();
  /** The latest touches that were answered, that have crossed the first hop, and that have renewed the session. */
  sampledAt: Instant | null = null;
  relayedAt: Instant | null = null;
  renewedAt: Instant | null = null;
  isResumeUnproven = false;
  /** The round trip of the latest write. */
  tripMs = 0;
  readonly #tickMs: number | undefined;

  constructor(tickMs?: number) {
    this.#tickMs = tickMs;
  }

  /** The quorum itself made the session, after this handshake was sent. */
  opened(sentAt: Instant, timeoutMs: number): void {
    this.#connected(sentAt, timeoutMs, timeoutMs);
    this.renewedAt = sentAt;
  }

  /** A leader accepted the session, but it may be a deposed one: a write must follow. */
  resumed(sentAt: Instant, timeoutMs: number): void {
    // An earlier renewal lasts only as long as the timeout of its day, so the timeout never grows.
    this.#connected(sentAt, Math.min(this.timeoutMs, timeoutMs), timeoutMs);
    this.lastHop.candidate = { touch: sentAt, dueAt: -Infinity };
    this.isResumeUnproven = true;
  }

  foundOneHop(): void {
    this.hops = 1;
    this.firstHop = new Hop();
  }

  /** What is proven stays. What was under way is void, since that server may never report it. */
  disconnected(): void {
    this.firstHop = new Hop();
    this.lastHop = new Hop();
    this.isResumeUnproven = false;
  }

  expired(): void {
    this.disconnected();
    this.renewedAt = null;
  }

  /** Answered requests are thinned to a few samples. A suspend counts, or the first request after one would be dropped. */
  answered(sentAt: Instant, now: Instant): void {
    if (this.sampledAt && elapsed(this.sampledAt, sentAt) < this.timeoutMs / SAMPLES_PER_TIMEOUT) return;
    this.sampledAt = sentAt;
    (this.hops === 1 ? this.lastHop : this.firstHop).add(sentAt, now.monotonic + this.waitMs);
  }

  synced(sentAt: Instant, now: Instant): void {
    const touch = this.firstHop.roundTrip(sentAt.monotonic, now.monotonic);
    if (!touch) return;
    this.relayedAt = touch;
    this.lastHop.add(touch, now.monotonic + this.waitMs);
  }

  wrote(sentAt: Instant, now: Instant): void {
    this.synced(sentAt, now);
    this.tripMs = now.monotonic - sentAt.monotonic;
    const touch = this.lastHop.roundTrip(sentAt.monotonic, now.monotonic);
    if (!touch) return;
    this.renewedAt = touch;
    this.isResumeUnproven = false;
  }

  /** Zero or less once the lease has lapsed. */
  remainingMs(now: Instant): number {
    return this.leftOf(this.renewedAt, now);
  }

  /** What would remain of the lease if this touch were proven. */
  leftOf(touch: Instant | null, now: Instant): number {
    return touch ? this.timeoutMs * (1 - MARGIN) - elapsed(touch, now) : 0;
  }

  #connected(sentAt: Instant, timeoutMs: number, agreedMs: number): void {
    this.disconnected();
    this.timeoutMs = timeoutMs;
    this.waitMs = (this.#tickMs ?? agreedMs * WORST_TICK) / 2 + timeoutMs * WAIT_MARGIN;
    this.hops = 2;
    this.sampledAt = sentAt;
    this.relayedAt = sentAt;
  }
}
