// Runs each workload under load once, in a new process and over a new link.

import { startRelay } from '../rig/relay.js';
import { formatNumber } from '../src/cli/bench/timing.js';
import { LOAD, type LoadName, type LoadWorkload } from './load-catalog.js';
import { printProfile, profilePath } from './profile.js';
import type { LoadRun } from './results.js';
import type { Stage } from './servers.js';
import { startScript } from './worker.js';
import type { LoadJob, Reading } from './workers/load/scene.js';

export interface LoadPlan {
  names: LoadName[];
  /** The build of zk-baton to measure. */
  entry: string;
  compiled: string;
  profileDirectory: string | undefined;
}

/** The first release may take this long over all the passes of a release behind reads. */
const LONGEST_MS = 200_000;

/** Undefined for a figure without a target. */
export function isMet({ value, atMost, atLeast }: Reading): boolean | undefined {
  if (atMost === undefined && atLeast === undefined) return undefined;
  return value !== null && value <= (atMost ?? Infinity) && value >= (atLeast ?? -Infinity);
}

/** The figure, its target and the verdict. */
export function describeReading(reading: Reading): [string, string, string] {
  const { value, unit, atMost, atLeast } = reading;
  const figure = value === null ? 'never' : formatNumber(value) + unit;
  const verdict = isMet(reading);
  if (verdict === undefined) return [figure, '', ''];
  const target = atMost === undefined ? `≥ ${formatNumber(atLeast as number)}` : `≤ ${formatNumber(atMost)}`;
  return [figure, target + unit, verdict ? 'met' : 'missed'];
}

export async function underLoad(stage: Stage, plan: LoadPlan, save: (run: LoadRun) => void): Promise<LoadRun> {
  const run: LoadRun = { kind: 'load', environment: stage.environment, failures: [], measurements: [] };
  for (const workload of plan.names) {
    const { bytesPerSecond, roundTripMs = 0 }: LoadWorkload = LOAD[workload];
    const [link, worker] = await Promise.all([startRelay(stage.port), startScript(plan.compiled, 'load/main.js')]);
    link.delay(roundTripMs / 2);
    link.limit(bytesPerSecond ?? Infinity);
    const profileTo = profilePath(plan.profileDirectory, workload);
    try {
      const { readings } = await stage.inDirectory((directory) => {
        const addresses = { direct: stage.addresses.direct, linked: link.address };
        const job: LoadJob = { name: workload, entry: plan.entry, ...addresses, bytesPerSecond, directory };
        return worker.ask<{ readings: Reading[] }>({ ...job, profileTo }, LONGEST_MS);
      });
      for (const reading of readings) {
        run.measurements.push({ workload, ...reading });
        console.error(`${workload.padEnd(16)}${reading.what}: ${describeReading(reading).join('  ')}`.trimEnd());
      }
      if (profileTo) printProfile(profileTo);
    } catch (error) {
      run.failures.push({ workload, message: (error as Error).message });
      console.error(`${workload.padEnd(16)}FAILED: ${(error as Error).message}`);
    } finally {
      await Promise.all([worker.stop(), link.stop()]);
    }
    save(run);
  }
  return run;
}
