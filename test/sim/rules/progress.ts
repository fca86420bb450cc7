// A lock that is free and wanted is granted, and every call settles.
import type { Entry, SimLock } from '../contests.js';
import { T, type World } from '../world.js';

/** After the last fault: an election, a dead session's expiry, a reconnect and a new proof of the lease. */
export const RECOVERY_MS = 3 * T;
/** From then on, and in a run without faults. */
export const GRANT_BOUND_MS = T / 2;

/** Where a round trip takes up to T/14, and making a directory alone takes six. */
const DISTANT_BOUND_MS = 3 * T;
/** While a client that is too busy to prove its lease stands in the way. */
const STEP_ASIDE_BOUND_MS = 3 * T;
/** If no handshake can finish, it cannot step aside. It gives up its session after 4T/3, which then has to expire. */
const LOCKED_OUT_BOUND_MS = 4 * T;

/** A caller, from its call to the end of its release. */
export interface Claim extends Pick<Entry, 'locks' | 'isReader'> {
  readonly who: string;
  state: 'waiting' | 'holding' | 'gone';
  readonly isTry?: boolean;
  since?: number;
}

export class Progress {
  readonly #world: World;
  readonly #locks: readonly SimLock[];
  readonly #claims = new Set<Claim>();
  /** Since when each lock has been free and wanted. */
  readonly #idleSince = new Map<SimLock, number>();
  /** The calls that have not settled, each with the moment from which it had nobody to wait for. */
  readonly #calls = new Map<{ readonly who: string; readonly what: string }, number>();

  constructor(world: World, locks: readonly SimLock[]) {
    this.#world = world;
    this.#locks = locks;
    world.clock.after(T, this.#patrol);
  }

  move(claim: Claim, state: Claim['state']): void {
    this.#judge();
    claim.state = state;
    claim.since = this.#world.clock.now;
    if (state === 'gone') this.#claims.delete(claim);
    else this.#claims.add(claim);
    for (const lock of this.#locks) {
      const isServed = state === 'holding' && claim.locks.includes(lock);
      if (!this.#isIdle(lock)) this.#idleSince.delete(lock);
      else if (isServed || !this.#idleSince.has(lock)) this.#idleSince.set(lock, this.#world.clock.now);
    }
  }

  /** A queue that is too long to list is answered with an error, and stays so for as long as a crowd keeps coming. */
  refusedAtLimit({ locks }: Claim): void {
    for (const lock of locks) if (this.#idleSince.has(lock)) this.#idleSince.set(lock, this.#world.clock.now);
  }

  /** For a call that waits for no holder, or only until `allowanceMs` has passed. */
  async settles<Result>(who: string, what: string, call: Promise<Result>, allowanceMs = 0): Promise<Result> {
    const key = { who, what };
    this.#calls.set(key, this.#world.clock.now + allowanceMs);
    try {
      return await call;
    } finally {
      this.#calls.delete(key);
    }
  }

  /** Forgets a process that has died. */
  killed(name: string): void {
    for (const call of this.#calls.keys()) if (call.who.split('.')[0] === name) this.#calls.delete(call);
    for (const claim of this.#claims) if (claim.who.split('.')[0] === name) this.move(claim, 'gone');
  }

  /** For a stubborn holder, before it lets go. */
  async outwaitOthers(sleep: (delayMs: number) => Promise<void>): Promise<void> {
    const isTrying = ({ isTry, state }: Claim): boolean => isTry === true && state === 'waiting';
    const isOwed = (): boolean =>
      this.#idleSince.size > 0 ||
      [...this.#claims].some(isTrying) ||
      [...this.#calls.keys()].some(({ what }) => what === 'the release');
    for (let pauseMs = 4; isOwed(); pauseMs *= 1.5) {
      await sleep(Math.min(pauseMs, T / 8));
    }
  }

  isOverdue(since: number): boolean {
    const { clock, healedAt, busy, theme } = this.#world;
    const boundMs = theme.isDistant ? DISTANT_BOUND_MS : GRANT_BOUND_MS;
    return clock.now > Math.max(since, Math.max(healedAt, busy?.until ?? -Infinity) + RECOVERY_MS) + boundMs;
  }

  /** Somebody waits, and no holder stands in the way of anyone who does. */
  #isIdle(lock: SimLock): boolean {
    const relevant = this.#claimsOn(lock);
    const holders = relevant.filter(({ state }) => state === 'holding').length;
    if (holders === relevant.length) return false;
    return holders < lock.permits || relevant.every(({ isReader }) => isReader);
  }

  /** A waiter for several locks keeps its place in all of them, so their queues move as one, under the first lock's name. */
  #claimsOn(lock: SimLock): Claim[] {
    const claims = [...this.#claims];
    if (this.#locks.length === 1) return claims;
    if (claims.some(({ locks }) => locks.length > 1)) return lock === this.#locks[0] ? claims : [];
    return claims.filter(({ locks }) => locks[0] === lock);
  }

  #isHeldUpByBusyClient(lock: SimLock, idleSince: number): boolean {
    const { clock, healedAt, busy } = this.#world;
    const limit = clock.now - (busy?.isLockedOut ? LOCKED_OUT_BOUND_MS : STEP_ASIDE_BOUND_MS);
    if (!busy || Math.max(idleSince, healedAt + RECOVERY_MS) > limit) return false;
    const isOthers = ({ who }: Claim): boolean => who.split('.')[0] !== busy.name;
    return this.#claimsOn(lock).some(
      (claim) => claim.state === 'waiting' && isOthers(claim) && (claim.since ?? 0) < limit,
    );
  }

  #judge(): void {
    for (const [lock, since] of this.#idleSince) {
      if (!this.isOverdue(since) && !this.#isHeldUpByBusyClient(lock, since)) continue;
      const waiters = [...this.#claims].filter(({ state }) => state === 'waiting').map(({ who }) => who);
      this.#world.fail(
        'progress',
        `${lock.name} has been free since ${since.toFixed(1)}, and ${waiters.join(', ')} wait`,
      );
    }
  }

  readonly #patrol = (): void => {
    this.#judge();
    for (const [{ who, what }, since] of this.#calls) {
      if (this.isOverdue(since)) this.#world.fail('unsettled', `${what} of ${who} has not settled`);
    }
    this.#world.clock.after(T / 2, this.#patrol);
  };
}
