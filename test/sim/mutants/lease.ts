import { type Mutant, mutant } from './mutant.js';

export const LEASE_MUTANTS: Record<string, Mutant> = {
  'trusts-pings': mutant('takes any answer, even to a ping, as proof that the session lives', 'client/session/lease', [
    'answered(sentAt: Instant, now: Instant): void {',
    'answered(sentAt: Instant, now: Instant): void { this.#renewedAt = sentAt;',
  ]),
  'one-hop': mutant('proves only one hop of a touch, after the whole wait', 'client/session/lease', [
    'this.#firstHop.add(sentAt, now.monotonic + this.#waitMs);',
    'this.#lastHop.add(sentAt, now.monotonic + 2 * this.#waitMs);',
  ]),
  'sleeps-through': mutant('does not count a suspend against the lease', 'client/session/clock', [
    'Math.max(to.monotonic - from.monotonic, to.wall - from.wall)',
    'to.monotonic - from.monotonic',
  ]),
  'dying-lease': mutant('grants after a stall, on a lease that cannot be renewed in time', 'client/session/lease', [
    'isRenewable(now: Instant): boolean {',
    'isRenewable(now: Instant): boolean { return this.remainingMs(now) > 0;',
  ]),
  'hasty-after-lag': mutant('counts on a quick proof after replies were stuck behind a flood', 'client/session/lease', [
    '< 2 * this.#hopMs()',
    '< this.#waitMs + this.#hopMs()',
  ]),
  'far-never-granted': mutant('never grants over a link whose round trip is near T/16', 'client/session/lease', [
    ' && !this.#isReliefInTime(now)',
    '',
  ]),
  restless: mutant('leaves a slow link again and again', 'client/session/lease-keeper', [
    'const MAX_VAIN_MOVES = 2',
    'const MAX_VAIN_MOVES = Infinity',
  ]),
  'step-is-suspend': mutant('takes a step of the wall clock for a suspend', 'client/session/clock', [
    'this.#readSuspendedMs() ?? Math.max(jumpMs, 0)',
    'Math.max(jumpMs, 0)',
  ]),
};
