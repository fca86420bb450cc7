// When to renew the lease, and when it is good enough for a grant. Pure, like the proof in lease.ts. A mistake here can
// cost a lock or delay one, but cannot make two holders.
import type { Failure } from '../errors.js';
import type { Instant } from './clock.js';
import type { Hop, Lease } from './lease.js';

const MIN_SERVER_TICKS = 4;

/** All as fractions of T. */
const RENEW_BELOW = 1 / 2;
/** For the two round trips of a hop, and for the timer that starts them. */
export const TIME_TO_RENEW = 1 / 10;
/** A sync is sent by a timer, which may be this late. */
const SYNC_LEAD = 1 / 32;
/** The longest from one request to the next ping, while the lease is in use. */
const PING_DELAY = 1 / 16 + 1 / 32;
/** What a new holder should have in hand, if the waits and round trips of a proof leave that much. */
const RESERVE = 1 / 4;
/** A longer round trip is more likely a stall than the link's own. */
const SLOWEST_TRIP = 1 / 14;
/** For a connection to be left, or a ping to be sent, before a whole proof can begin. */
const TIME_TO_BEGIN = 1 / 8;

/** Whoever gives the tick expects half of T for an outage, and the waits of a proof would take too much of that. */
export function refuseShortSession(timeoutMs: number, tickMs: number | undefined): Failure | null {
  const leastMs = MIN_SERVER_TICKS * (tickMs ?? 0);
  if (timeoutMs >= leastMs) return null;
  const problem = `the server agreed to a session timeout of ${timeoutMs} ms, which is under four ticks of ${tickMs} ms (tickTimeMs)`;
  const cure = `set sessionTimeoutMs to ${leastMs} or more, and see that the server's maxSessionTimeout allows it`;
  return { code: 'CONNECT_FAILED', reason: `${problem}, and too short to prove a lock's lease; ${cure}` };
}

/** The lease is getting short, and a write sent now would bring a longer one nearer. */
export function wantsWrite(lease: Lease, now: Instant): boolean {
  if (lease.isResumeUnproven) return true;
  return lease.remainingMs(now) < lease.timeoutMs * RENEW_BELOW && isDue(lease.lastHop, now);
}

/** The same for the first of two hops, which has to be one wait ahead. Even an idle client keeps it so. */
export function wantsSync(lease: Lease, now: Instant): boolean {
  if (!isDue(lease.firstHop, now)) return false;
  return lease.leftOf(lease.relayedAt, now) < lease.timeoutMs * (RENEW_BELOW + SYNC_LEAD) + lease.waitMs;
}

/** False if the lease is nearly over, or may lapse before a proof can extend it. */
export function isRenewable(lease: Lease, now: Instant): boolean {
  return canLast(lease, lease.remainingMs(now), now);
}

/** Writes alone would not make the lease renewable now: some wait has yet to run. */
export function mustWait(lease: Lease, now: Instant): boolean {
  const { waiting, candidate } = lease.lastHop;
  const best = waiting.findLast(({ dueAt }) => dueAt <= now.monotonic) ?? candidate;
  return !canLast(lease, lease.leftOf(best?.touch ?? lease.renewedAt, now), now);
}

/** How long a waiter that lacks only a proof may block its queue: T/2, or more if a whole proof needs more. */
export function patienceMs({ timeoutMs, waitMs, hops }: Lease): number {
  return Math.max(timeoutMs / 2, timeoutMs * TIME_TO_BEGIN + hops * (waitMs + timeoutMs * TIME_TO_RENEW));
}

function isDue({ waiting, candidate }: Hop, now: Instant): boolean {
  return candidate !== null || (waiting[0]?.dueAt ?? Infinity) <= now.monotonic;
}

/**
 * Plays the proofs that are under way forward. Each must end before the lease does, and then extends it, until there is
 * time for the whole proof of a request that is yet to be sent. A stall or a flood leaves a gap in that chain. A suspend
 * uses up the lease, but stops the timers and the waits.
 */
function canLast(lease: Lease, remainingMs: number, now: Instant): boolean {
  const { timeoutMs, waitMs, hops, firstHop, lastHop } = lease;
  const tripMs = Math.min(lease.tripMs, timeoutMs * SLOWEST_TRIP);
  const bestMs = lease.leftOf(now, now) - tripMs - hops * (waitMs + 2 * tripMs);
  if (remainingMs < Math.min(timeoutMs * RESERVE, (bestMs * 2) / 5)) return false;

  const tripsMs = timeoutMs * TIME_TO_RENEW;
  const untilSampleMs = Math.max((lease.sampledAt ?? now).monotonic + timeoutMs * PING_DELAY - now.monotonic, 0);
  const neededMs = untilSampleMs + hops * (waitMs + tripsMs);
  if (remainingMs >= neededMs) return true;

  let lastsMs = remainingMs;
  const follow = ({ candidate, waiting }: Hop, afterWaitMs: number): void => {
    for (const { touch, dueAt } of candidate ? [candidate, ...waiting] : waiting) {
      const provenInMs = Math.max(dueAt - now.monotonic, 0) + afterWaitMs;
      if (provenInMs <= lastsMs) lastsMs = Math.max(lastsMs, lease.leftOf(touch, now));
    }
  };
  follow(lastHop, tripsMs);
  follow(firstHop, tripsMs + waitMs + tripsMs);
  return lastsMs >= neededMs;
}
