// One measurement of one contender.
import { readFileSync, writeFileSync } from 'node:fs';
import type { Handoffs } from '../src/cli/bench/steady-queue.js';
import { median } from '../src/cli/bench/timing.js';
import { flawOf } from '../src/cli/bench/workloads.js';
import { type Job, type Load, loadIn, type Workload } from './catalog.js';
import type { Figures } from './results.js';
import type { Stage } from './servers.js';
import type { Worker } from './worker.js';

export type Answer = Figures & Partial<Handoffs>;

export function jobOf(stage: Stage, { load, via }: Workload, directory: string, durationMs: number): Job {
  const address = stage.addresses[via ?? 'direct'];
  return { ...loadIn(stage.environment.setting, load), address, directory, durationMs };
}

export function ask(
  stage: Stage,
  worker: Worker,
  workload: Workload,
  durationMs: number,
  profileTo?: string,
): Promise<Answer> {
  return stage.inDirectory((directory) =>
    worker.ask({ ...jobOf(stage, workload, directory, durationMs), ...(profileTo && { profileTo }) }, durationMs),
  );
}

/** The worker loops on the lock while Curator asks for it too. The samples are Curator's waits. */
export function askBesideCurator(
  stage: Stage,
  [worker, curator]: [Worker, Worker],
  workload: Workload,
  durationMs: number,
  counterFile: string,
): Promise<Answer> {
  return stage.inDirectory(async (directory) => {
    writeFileSync(counterFile, Buffer.alloc(5));
    const job = { ...jobOf(stage, workload, directory, durationMs), counterFile };
    type Turns = { turns: number; samplesMs?: number[] };
    const [looping, asking] = [worker.ask<Turns>(job, durationMs), curator.ask<Turns>(job, durationMs)];
    await Promise.allSettled([looping, asking]);
    const [ours, { turns, samplesMs }] = await Promise.all([looping, asking]);
    return { samplesMs, lostUpdates: ours.turns + turns - readFileSync(counterFile).readInt32BE() };
  });
}

/** Throws if the queue was not the one that was planned. */
export function verify({ samplesMs = [], depths, local = 0 }: Answer, load: Load): void {
  const flaw = depths && load.kind === 'handoff' && flawOf({ samplesMs, depths, local }, load);
  if (flaw) throw new Error(flaw);
}

export function figuresOf({ depths: _depths, local: _local, ...figures }: Answer): Figures {
  const samplesMs = figures.samplesMs?.map((ms) => Number(ms.toPrecision(4)));
  return samplesMs ? { ...figures, samplesMs, p50Ms: median(samplesMs) } : figures;
}
