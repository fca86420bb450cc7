import { type Mutant, mutant } from './mutant.js';

export const LEASE_MUTANTS: Record<string, Mutant> = {
  'trusts-pings': mutant('takes any answer, even to a ping, as proof that the session lives', 'client/session/lease', [
    'answered(sentAt: Instant, now: Instant): void {',
    'answered(sentAt: Instant, now: Instant): void { this.renewedAt = sentAt;',
  ]),
  'one-hop': mutant('proves only one hop of a touch, after the whole wait', 'client/session/lease', [
    '(this.hops === 1 ? this.lastHop : this.firstHop).add(sentAt, now.monotonic + this.waitMs);',
    'this.lastHop.add(sentAt, now.monotonic + this.hops * this.waitMs);',
  ]),
  'blind-to-observers': mutant('takes every server for a voter', 'client/session/membership', [
    "if (text === '') return true;",
    'return true;',
  ]),
  'no-margin': mutant('holds until the very moment at which its session may expire', 'client/session/lease', [
    'const MARGIN = 1 / 10;',
    'const MARGIN = 0;',
  ]),
  'trusts-resume': mutant('takes a resumed session for proven before any write', 'client/session/lease', [
    'this.isResumeUnproven = true;',
    'this.renewedAt = sentAt;',
  ]),
  'short-tick': mutant('assumes that a session lasts four ticks', 'client/session/lease', [
    'const WORST_TICK = 1 / 2;',
    'const WORST_TICK = 1 / 4;',
  ]),
  'sleeps-through': mutant('does not count a suspend against the lease', 'client/session/clock', [
    'Math.max(to.monotonic - from.monotonic, to.wall - from.wall)',
    'to.monotonic - from.monotonic',
  ]),
  'dying-lease': mutant(
    'grants after a stall, on a lease that cannot be renewed in time',
    'client/session/lease-policy',
    ['return canLast(lease, lease.remainingMs(now), now);', 'return lease.remainingMs(now) > 0;'],
  ),
  'hasty-after-lag': mutant('counts on a proof that would end after the lease', 'client/session/lease-policy', [
    'if (provenInMs <= lastsMs) lastsMs',
    'lastsMs',
  ]),
  'far-never-granted': mutant('does not count on the proofs that are under way', 'client/session/lease-policy', [
    'return lastsMs >= neededMs;',
    'return false;',
  ]),
  restless: mutant('leaves a slow link again and again', 'client/session/lease-keeper', [
    'const MAX_VAIN_MOVES = 2',
    'const MAX_VAIN_MOVES = Infinity',
  ]),
  'uncounted-move': mutant('forgets a move for a silence that began before the probe', 'client/session/session', [
    'this.lease.fellSilent();',
    '',
  ]),
  'leaves-new-connection': mutant('shakes hands again as a slow resume ends', 'client/session/lease-keeper', [
    ' || !this.#awakeAt) return false;',
    ') return false;',
  ]),
  'waits-out-replies': mutant('stays behind large replies until a proof is stuck too', 'client/session/lease-keeper', [
    'this.#ticksUntouched > SLOW_TICKS && this.hasTwoHops',
    'false',
  ]),
  'endless-round': mutant('begins a round of attempts with each list of servers', 'client/session/session', [
    'rota.skipUnlisted();',
    'rota.startRound();',
  ]),
  'step-is-suspend': mutant('takes a step of the wall clock for a suspend', 'client/session/clock', [
    'this.#readSuspendedMs() ?? Math.max(jumpMs, 0)',
    'Math.max(jumpMs, 0)',
  ]),
};
