import type { Client } from '../../src/cli/bench/client.js';
import { type Timing, Window } from '../../src/cli/bench/timing.js';
import { DATA_BYTES } from '../catalog.js';

export interface ReadingClient extends Client {
  /** Returns a function that starts one getData. Callbacks, so that a client without promises pays for none. */
  reader(path: string, onData: (data: Buffer | null) => void, onError: (error: unknown) => void): () => void;
}

/** The process's CPU time for each getData in µs, user and system, on all of its threads. */
export function reads(client: ReadingClient, plan: Timing & { directory: string; inFlight: number }): Promise<number> {
  return new Promise((resolve, reject) => {
    const window = new Window(plan);
    let cpuAtStart: NodeJS.CpuUsage | undefined;
    let answered = 0;
    let timed = 0;
    let finish: (() => void) | undefined;
    let unanswered = plan.inFlight;

    function checkClock(): void {
      const now = performance.now();
      if (!window.isOpen(now)) return;
      if (cpuAtStart) timed += plan.inFlight;
      cpuAtStart ??= process.cpuUsage();
      if (!window.isOver(now) || timed === 0) return;
      const { user, system } = process.cpuUsage(cpuAtStart);
      finish = () => resolve((user + system) / timed);
    }

    function onData(data: Buffer | null): void {
      if (data?.length !== DATA_BYTES) reject(new Error(`read ${data?.length} bytes, not ${DATA_BYTES}`));
      if (!finish && ++answered % plan.inFlight === 0) checkClock();
      if (!finish) read();
      else if (--unanswered === 0) finish();
    }

    const read = client.reader(plan.directory, onData, reject);
    for (let started = 0; started < plan.inFlight; started++) read();
  });
}
