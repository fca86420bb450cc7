// The contenders' processes. They live through all settings, so that each is warmed once.
import { type ContenderName, takesPart, WORKLOADS, type Workload } from './catalog.js';
import { ask } from './measure.js';
import type { Comparison } from './results.js';
import type { Stage } from './servers.js';
import { INSTALL, startContender, type Worker } from './worker.js';

/** These go through a lock's code thousands of times a second, which a workload with a hold time does not. */
export const BUSY = WORKLOADS.filter(({ name }) => ['no-hold', 'cycles-alone', 'cycles-crowd'].includes(name));

export interface Field {
  workers: Map<ContenderName, Worker>;
  missing: Comparison['missing'];
}

/** A peer that is not installed is named and left out. */
export async function startField(contenders: ContenderName[], workloads: Workload[], compiled: string): Promise<Field> {
  const needsCurator = workloads.some(({ load }) => load.kind === 'rival');
  const names = contenders.filter((name) => workloads.some(({ load }) => takesPart(name, load)));
  const field: Field = { workers: new Map(), missing: [] };
  for (const contender of new Set<ContenderName>(needsCurator ? [...names, 'curator'] : names)) {
    try {
      field.workers.set(contender, await startContender(contender, compiled));
    } catch (error) {
      const [install, reason] = [INSTALL[contender], (error as Error).message];
      if (!install) throw error;
      field.missing.push({ contender, reason, install });
      console.error(`${contender} is missing (${reason}), and is left out. Install it with: ${install}`);
    }
  }
  return field;
}

/** The textbook path sends every kind of request that any contender does, and a process of its own keeps it fair. */
export async function warmServers(stage: Stage, compiled: string, totalMs: number): Promise<void> {
  console.error('warming the servers');
  const worker = await startContender('textbook', compiled);
  try {
    for (const workload of BUSY) await ask(stage, worker, workload, totalMs / BUSY.length);
  } finally {
    await worker.stop();
  }
}

/** Only the Java and JavaScript compilers need it, and they learn nothing more from deep queues or delays. */
export async function warmField(
  stage: Stage,
  { workers }: Field,
  workloads: Workload[],
  warmUpMs: number,
): Promise<void> {
  const reads = workloads.filter(({ load }) => load.kind === 'reads');
  for (const [contender, worker] of workers) {
    if (contender === 'go-zookeeper') continue;
    console.error(`warming ${contender}`);
    const totalMs = contender === 'curator' ? warmUpMs : 0.3 * warmUpMs;
    const own = [...BUSY, ...reads].filter(({ load }) => takesPart(contender, load));
    try {
      for (const workload of own) await ask(stage, worker, workload, totalMs / own.length);
    } catch (error) {
      // Its measurements will fail too, and be reported. The other contenders can still be measured.
      console.error(`warming ${contender} FAILED: ${(error as Error).message}`);
    }
  }
}
