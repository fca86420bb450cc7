import type { Client, Held, Mutex } from './client.js';
import { Referee } from './referee.js';
import { pause, type Timing, Window } from './timing.js';

export interface QueuePlan {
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

export function joinHandoffs(slices: readonly Handoffs[]): Handoffs {
  return {
    samplesMs: slices.flatMap(({ samplesMs }) => samplesMs),
    depths: slices.flatMap(({ depths }) => depths),
    local: slices.reduce((sum, { local }) => sum + local, 0),
  };
}

interface Holder {
  held: Held;
  session: number;
  grantedAt: number;
}

/** One holder in this many asks for the depth. Its handoff is not timed. */
const DEPTH_CHECK_EVERY = 16;
/** Beyond this depth, all sessions add a waiter at once, so that the server logs them with one sync. */
const JOIN_SINGLY = 200;

/**
 * A lock whose queue keeps its depth: each new holder sends one more waiter to the back, from the next session in
 * turn. Between measurements the last holder keeps the lock. Closing the sessions ends it all.
 */
export class SteadyQueue {
  readonly #clients: Client[];
  readonly #mutexes: Mutex[];
  readonly #plan: QueuePlan;
  readonly #referee = new Referee();
  readonly #failed: Promise<never>;
  #fail!: (error: unknown) => void;
  #onGrant!: (turn: Holder) => void;
  #turn: Promise<Holder> = this.#nextTurn();
  #joined = 0;

  static async fill(clients: Client[], plan: QueuePlan): Promise<SteadyQueue> {
    const queue = new SteadyQueue(clients, plan);
    await Promise.race([queue.#fill(), queue.#failed]);
    return queue;
  }

  private constructor(clients: Client[], plan: QueuePlan) {
    this.#clients = clients;
    this.#mutexes = clients.map((client) => client.mutex(plan.directory));
    this.#plan = plan;
    this.#failed = new Promise((_, reject) => {
      this.#fail = reject;
    });
  }

  /** Times each call of `release()` until the next holder's code runs. */
  measure(timing: Timing): Promise<Handoffs> {
    return Promise.race([this.#handOver(timing), this.#failed]);
  }

  async #handOver(timing: Timing): Promise<Handoffs> {
    const result: Handoffs = { samplesMs: [], depths: [], local: 0 };
    let holder = await this.#turn;
    const window = new Window(timing);
    const hasBoth = (): boolean => result.samplesMs.length > 0 && result.depths.length > 0;
    for (let turn = 0; !window.isOver(holder.grantedAt) || !hasBoth(); turn++) {
      if (this.#plan.holdMs > 0) await pause(this.#plan.holdMs);
      const checksDepth = turn % DEPTH_CHECK_EVERY === 1;
      if (checksDepth) result.depths.push((await this.#countAt(holder.session)) - 1);
      this.#referee.leave();
      this.#turn = this.#nextTurn();
      const releasedAt = performance.now();
      holder.held.release().catch(this.#fail);
      const next = await this.#turn;
      this.#join();
      if (window.isOpen(next.grantedAt) && !checksDepth) {
        result.samplesMs.push(next.grantedAt - releasedAt);
        if (next.session === holder.session) result.local++;
      }
      holder = next;
    }
    return result;
  }

  /** Creates that were all sent together would arrive grouped by session, and hand over without the network. */
  async #fill(): Promise<void> {
    const { waiters, sessions } = this.#plan;
    while (this.#joined <= waiters) {
      const session = this.#join();
      if (this.#joined > JOIN_SINGLY && this.#joined <= waiters && session !== sessions - 1) continue;
      while ((await this.#countAt(session)) < this.#joined);
    }
  }

  #join(): number {
    const session = this.#joined++ % this.#plan.sessions;
    (this.#mutexes[session] as Mutex)
      .acquire()
      .then((held) => {
        const grantedAt = performance.now();
        this.#referee.enter(held);
        this.#onGrant({ held, session, grantedAt });
      })
      .catch(this.#fail);
    return session;
  }

  #nextTurn(): Promise<Holder> {
    return new Promise((resolve) => {
      this.#onGrant = resolve;
    });
  }

  #countAt(session: number): Promise<number> {
    return (this.#clients[session] as Client).countChildren(this.#plan.directory);
  }
}
