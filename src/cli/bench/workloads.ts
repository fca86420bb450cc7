// The lock workloads. Each watches the lock that it measures, since a broken lock would be a quick one.
import { type Client, type Held, type Mutex, withSessions } from './client.js';
import { median, type Timing, Window } from './timing.js';

export interface HandoffPlan extends Timing {
  /** Exists, and is empty. */
  directory: string;
  sessions: number;
  waiters: number;
  holdMs: number;
}

export interface Handoffs {
  samplesMs: number[];
  /** How many waiters the server had, each time that a holder asked just before its release. */
  depths: number[];
  /** How many of the timed handoffs stayed inside one session. */
  local: number;
}

export interface CyclesPlan extends Timing {
  directory: string;
  sessions: number;
  tasks: number;
}

/** One holder in this many asks for the depth. Its handoff is not timed. */
const DEPTH_CHECK_EVERY = 16;

class Referee {
  #isHeld = false;
  #lastNumber = '';

  enter({ path }: Held): void {
    const number = path.slice(-10);
    if (this.#isHeld) throw new Error(`${path} was granted while the lock was held`);
    // The numbers start again if the server sweeps away the empty directory.
    if (number <= this.#lastNumber && Number(number) !== 0) throw new Error(`${path} was granted out of turn`);
    this.#isHeld = true;
    this.#lastNumber = number;
  }

  leave(): void {
    this.#isHeld = false;
  }
}

/**
 * Times each call of `release()` until the next holder's code runs. Each new holder sends one more waiter to the back
 * of the queue, from the next session in turn, so the depth is steady and the joining is over before the release.
 */
export function handoff(open: () => Promise<Client>, plan: HandoffPlan): Promise<Handoffs> {
  const { directory, sessions, waiters, holdMs } = plan;
  const measure = (clients: Client[], finish: (result: Handoffs) => void, fail: (error: unknown) => void): void => {
    const mutexes = clients.map((client) => client.mutex(directory));
    const result: Handoffs = { samplesMs: [], depths: [], local: 0 };
    const referee = new Referee();
    let window: Window | undefined;
    let joined = 0;
    let released = 0;
    let releasedAt: number | undefined;
    let releasedBy = -1;
    let isDone = false;

    const countAt = (session: number): Promise<number> => (clients[session] as Client).countChildren(directory);

    function join(): number {
      const session = joined++ % sessions;
      (mutexes[session] as Mutex)
        .acquire()
        .then((held) => hold(performance.now(), held, session))
        .catch(fail);
      return session;
    }

    /** One at a time: creates sent together would arrive grouped by session, and hand over without the network. */
    async function fill(): Promise<void> {
      while (joined <= waiters) {
        const session = join();
        while ((await countAt(session)) < joined);
      }
    }

    async function hold(now: number, held: Held, session: number): Promise<void> {
      if (isDone) return;
      referee.enter(held);
      if (!window) {
        await filled;
        window = new Window(plan);
      } else {
        if (window.isOpen(now) && releasedAt !== undefined) {
          result.samplesMs.push(now - releasedAt);
          if (session === releasedBy) result.local++;
        }
        isDone = window.isOver(now) && result.samplesMs.length > 0;
        if (isDone) return finish(result);
        join();
      }
      if (holdMs > 0) await pause(holdMs);
      const checksDepth = released++ % DEPTH_CHECK_EVERY === 1;
      if (checksDepth) result.depths.push((await countAt(session)) - 1);
      referee.leave();
      releasedBy = session;
      releasedAt = checksDepth || released === 1 ? undefined : performance.now();
      await held.release();
    }

    const filled = fill();
    filled.catch(fail);
  };
  return withSessions(open, plan, (clients) => new Promise((resolve, reject) => measure(clients, resolve, reject)));
}

/** Why these handoffs are not the ones that were planned, if they are not. */
export function flawOf(
  { samplesMs, depths, local }: Handoffs,
  { waiters, sessions }: Pick<HandoffPlan, 'waiters' | 'sessions'>,
): string | undefined {
  const depth = median(depths);
  if (!(Math.abs(depth - waiters) <= waiters / 10)) return `the queue had ${depth} waiters, not ${waiters}`;
  if (sessions > 1 && local > samplesMs.length / 10) {
    return `${local} of ${samplesMs.length} handoffs stayed inside one session`;
  }
  return undefined;
}

/** Acquire-release cycles a second, of all tasks together, on one lock. */
export function cycles(open: () => Promise<Client>, plan: CyclesPlan): Promise<number> {
  return withSessions(open, plan, async (clients) => {
    const referee = new Referee();
    const window = new Window(plan);
    let count = 0;
    let perSecond: number | undefined;

    async function task(mutex: Mutex): Promise<void> {
      while (perSecond === undefined) {
        const held = await mutex.acquire();
        referee.enter(held);
        const now = performance.now();
        if (window.isOpen(now)) count++;
        if (window.isOver(now)) perSecond ??= (1000 * count) / window.elapsedMs(now);
        await null; // Lets a second holder, if there were one, meet the referee.
        referee.leave();
        await held.release();
      }
    }

    const clientAt = (index: number): Client => clients[index % clients.length] as Client;
    await Promise.all(Array.from({ length: plan.tasks }, (_, index) => task(clientAt(index).mutex(plan.directory))));
    return perSecond as number;
  });
}

/** Round trips, with the same pause between them as between handoffs: an idle machine answers more slowly. */
export async function pings(ping: () => Promise<number>, plan: Timing & { holdMs: number }): Promise<number[]> {
  const window = new Window(plan);
  const samplesMs: number[] = [];
  while (!window.isOver(performance.now()) || samplesMs.length === 0) {
    plan.signal?.throwIfAborted();
    if (plan.holdMs > 0) await pause(plan.holdMs);
    const ms = await ping();
    if (window.isOpen(performance.now())) samplesMs.push(ms);
  }
  return samplesMs;
}

/** It does not keep the process alive once the sessions are closed. */
export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref());
}
