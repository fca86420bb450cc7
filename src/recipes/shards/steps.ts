import type { Host } from '../../client/session/host.js';

/** A long computation. It yields the cost of each step that it has made, in units of roughly ten nanoseconds. */
export type Steps<Result> = Generator<number, Result, void>;

const COST_PER_TURN = 500_000;

/**
 * Runs the steps a few milliseconds at a time, so that the client goes on proving its lease in between. It counts work
 * and reads no clock, so a simulated run repeats exactly.
 */
export async function runInSlices<Result>(host: Host, steps: Steps<Result>, signal?: AbortSignal): Promise<Result> {
  for (;;) {
    signal?.throwIfAborted();
    for (let cost = 0; cost < COST_PER_TURN; ) {
      const step = steps.next();
      if (step.done) return step.value;
      cost += step.value;
    }
    await new Promise<void>((resolve) => host.afterTurn(resolve));
  }
}
