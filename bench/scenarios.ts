// Runs a scenario once, in new processes.
import { startRelay } from '../rig/relay.js';
import type { Options } from './options.js';
import { startProfile } from './profile.js';
import type { Reading, Readings } from './results.js';
import { type GrowthName, type LoadName, nameOf, type Scenario } from './scenario-catalog.js';
import type { Stage } from './servers.js';
import { shareOut } from './shards.js';
import { startScript, type Worker } from './worker.js';
import type { GrowthJob } from './workers/growth.js';
import type { LoadJob } from './workers/load/scene.js';

type Plan = Pick<Options, 'profileDirectory'> & { compiled: string };

const GROWTH_WARM_UPS = 3;

export async function play(stage: Stage, scenario: Scenario, plan: Plan): Promise<Readings> {
  const result = { kind: 'readings', workload: nameOf(scenario), environment: stage.environment } as const;
  try {
    const readings = await { shards: shareOut, load: underLoad, growth: grow }[scenario.family](stage, scenario, plan);
    return { ...result, readings, failures: [] };
  } catch (error) {
    return { ...result, readings: [], failures: [(error as Error).message] };
  }
}

async function read(worker: Worker, job: object, scenario: Scenario, plan: Plan): Promise<Reading[]> {
  const saveProfile = await startProfile(worker, plan.profileDirectory, nameOf(scenario));
  const { readings } = await worker.ask<{ readings: Reading[] }>(job);
  await saveProfile();
  return readings;
}

async function underLoad(stage: Stage, scenario: Scenario, plan: Plan): Promise<Reading[]> {
  const { key, bytesPerSecond, roundTripMs = 0 } = scenario;
  const [link, worker] = await Promise.all([startRelay(stage.port), startScript(plan.compiled, 'load/main.js')]);
  try {
    link.delay(roundTripMs / 2);
    link.limit(bytesPerSecond ?? Infinity);
    const addresses = { direct: stage.addresses.direct, linked: link.address };
    const job: LoadJob = { name: key as LoadName, ...addresses, bytesPerSecond, directory: await stage.newDirectory() };
    return await read(worker, job, scenario, plan);
  } finally {
    await Promise.all([worker.stop(), link.stop()]);
  }
}

async function grow(stage: Stage, scenario: Scenario, plan: Plan): Promise<Reading[]> {
  const worker = await startScript(plan.compiled, 'growth.js', [], ['--expose-gc']);
  const jobOf = async (isWarmUp: boolean): Promise<GrowthJob> => ({
    name: scenario.key as GrowthName,
    size: isWarmUp ? 1000 : (scenario.size as number),
    address: stage.addresses.direct,
    directory: await stage.newDirectory(),
    isWarmUp,
  });
  try {
    for (let pass = 0; pass < GROWTH_WARM_UPS; pass++) await worker.ask(await jobOf(true));
    return await read(worker, await jobOf(false), scenario, plan);
  } finally {
    await worker.stop();
  }
}
