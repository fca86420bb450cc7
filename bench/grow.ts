import { formatNumber } from '../src/cli/bench/timing.js';
import { GROWTH, type GrowthName } from './catalog.js';
import { printProfile, profilePath } from './profile.js';
import { describeStep } from './report/other-tables.js';
import type { GrowthRun } from './results.js';
import type { Stage } from './servers.js';
import { startGrowth } from './worker.js';
import type { Growth, GrowthJob } from './workers/growth.js';

export interface GrowthPlan {
  names: GrowthName[];
  compiled: string;
  profileDirectory: string | undefined;
}

const WARM_UPS = 3;
const WARM_UP_SIZE = 1000;

/** Each size gets a new process, so that no table grown by an earlier one hides its cost. */
export async function grow(
  stage: Stage,
  { names, compiled, profileDirectory }: GrowthPlan,
  save: (run: GrowthRun) => void,
): Promise<GrowthRun> {
  const run: GrowthRun = { kind: 'growth', environment: stage.environment, failures: [], measurements: [] };
  for (const name of names) {
    for (const size of GROWTH[name].sizes) {
      const worker = await startGrowth(compiled);
      const ask = (job: Pick<GrowthJob, 'size' | 'isWarmUp' | 'profileTo'>): Promise<Growth> =>
        stage.inDirectory((directory) => worker.ask({ ...job, name, directory, address: stage.addresses.direct }));
      const heading = `${name} ${size}`.padEnd(22);
      const profileTo = profilePath(profileDirectory, `${name}-${size}`);
      try {
        for (let pass = 0; pass < WARM_UPS; pass++) await ask({ size: WARM_UP_SIZE, isWarmUp: true });
        const growth = await ask({ size, isWarmUp: false, profileTo });
        run.measurements.push({ workload: name, size, ...growth });
        console.error(`${heading}${formatNumber(growth.heapBytes)} B; ${growth.steps.map(describeStep).join('; ')}`);
        if (profileTo) printProfile(profileTo);
      } catch (error) {
        run.failures.push({ workload: name, message: `${size}: ${(error as Error).message}` });
        console.error(`${heading}FAILED: ${(error as Error).message}`);
      } finally {
        await worker.stop();
      }
    }
    save(run);
  }
  return run;
}
