// The lock workloads. Each watches the lock that it measures, since a broken lock would be a quick one.
import type { Client, Mutex } from './client.js';
import { Referee } from './referee.js';
import { median } from './statistics.js';
import type { Handoffs, QueuePlan } from './steady-queue.js';
import { Meter, type MeterTiming, pause, type Timing, Window } from './timing.js';

export interface CyclesPlan extends MeterTiming {
  directory: string;
  tasks: number;
  /** The lock may grant several turns in a row on one node. */
  lingers?: boolean;
}

/** Why these handoffs are not the ones that were planned, if they are not. */
export function flawOf(
  { samplesMs, depths, local }: Handoffs,
  { waiters, sessions }: Pick<QueuePlan, 'waiters' | 'sessions'>,
): string | undefined {
  const depth = median(depths);
  if (!(Math.abs(depth - waiters) <= waiters / 10)) return `the queue had ${depth} waiters, not ${waiters}`;
  if (sessions > 1 && local > samplesMs.length / 10) {
    return `${local} of ${samplesMs.length} handoffs stayed inside one session`;
  }
  return undefined;
}

/** Acquire-release cycles a second, of all tasks together, on one lock. */
export async function cyclesOn(clients: Client[], plan: CyclesPlan): Promise<number> {
  const referee = new Referee(plan.lingers);
  const meter = new Meter(plan);

  async function task(mutex: Mutex): Promise<void> {
    while (meter.perSecond === undefined) {
      const held = await mutex.acquire();
      referee.enter(held);
      meter.count();
      await null; // Lets a second holder, if there were one, meet the referee.
      referee.leave();
      await held.release();
    }
  }

  const clientAt = (index: number): Client => clients[index % clients.length] as Client;
  await Promise.all(Array.from({ length: plan.tasks }, (_, index) => task(clientAt(index).mutex(plan.directory))));
  return meter.perSecond as number;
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
