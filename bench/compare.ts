// Measures each contender on each workload in one setting, round after round.
import { join } from 'node:path';
import { formatMs, formatNumber } from '../src/cli/bench/timing.js';
import { type ContenderName, takesPart, type Workload } from './catalog.js';
import type { Field } from './contender-processes.js';
import { type Answer, ask, askBesideCurator, figuresOf, verify } from './measure.js';
import { printProfile, profilePath } from './profile.js';
import { type Comparison, type Figures, LEAST_ROUNDS } from './results.js';
import type { Stage } from './servers.js';
import type { Worker } from './worker.js';

export interface ComparisonPlan {
  workloads: Workload[];
  contenders: ContenderName[];
  /** Without a number, there are as many as end before the deadline, and at least three. */
  rounds: number | undefined;
  deadline: number;
  seconds: number;
  compiled: string;
  profileDirectory: string | undefined;
}

const MOST_ROUNDS = 15;

export async function compare(
  stage: Stage,
  field: Field,
  plan: ComparisonPlan,
  save: (run: Comparison) => void,
): Promise<Comparison> {
  const { environment } = stage;
  const run: Comparison = {
    kind: 'comparison',
    environment,
    seconds: plan.seconds,
    versions: Object.fromEntries([...field.workers].map(([name, { version }]) => [name, version])),
    missing: field.missing,
    failures: [],
    measurements: [],
  };
  const workloads = plan.workloads.filter(({ isMemoryOnly }) => !isMemoryOnly || environment.setting === 'memory');
  const tookMs = new Map<Workload, number>();
  for (let round = 1; round <= (plan.rounds ?? MOST_ROUNDS); round++) {
    const due = workloads.filter(({ isDeep }) => !isDeep || round % 2 === 1 || workloads.every((one) => one.isDeep));
    const endsAt = due.reduce((at, workload) => at + (tookMs.get(workload) ?? 0), performance.now());
    if (plan.rounds === undefined && round > LEAST_ROUNDS && endsAt > plan.deadline) break;
    for (const workload of due) {
      const startedAt = performance.now();
      await play(stage, field, plan, workload, round, run);
      tookMs.set(workload, performance.now() - startedAt);
    }
    save(run);
  }
  return run;
}

async function play(
  stage: Stage,
  { workers }: Field,
  plan: ComparisonPlan,
  workload: Workload,
  round: number,
  run: Comparison,
): Promise<void> {
  const { name, load, length = 1 } = workload;
  const curator = workers.get('curator');
  if (load.kind === 'rival' && !curator) return;
  const durationMs = 1000 * plan.seconds * length;
  const players = [...workers].filter(([who]) => plan.contenders.includes(who) && takesPart(who, load));
  // Each turn of a workload starts with another contender, so that none always goes first.
  const turn = new Set(run.measurements.filter((one) => one.workload === name).map((one) => one.round)).size;
  players.push(...players.splice(0, turn % players.length));
  for (const [contender, worker] of players) {
    const heading = `${run.environment.setting} round ${round}  ${name.padEnd(16)}${contender.padEnd(23)}`;
    const isProfiled = round === 1 && contender !== 'curator' && contender !== 'go-zookeeper' && load.kind !== 'rival';
    const profileTo = isProfiled ? profilePath(plan.profileDirectory, `${contender}-${name}`) : undefined;
    const startedAt = performance.now();
    try {
      const answer: Answer = await (load.kind === 'rival'
        ? askBesideCurator(stage, [worker, curator as Worker], workload, durationMs, join(plan.compiled, 'counter'))
        : ask(stage, worker, workload, durationMs, profileTo));
      verify(answer, load);
      const figures = figuresOf(answer);
      run.measurements.push({ workload: name, contender, round, ...figures });
      console.error(`${heading}${describe(figures)} (in ${formatMs(performance.now() - startedAt)})`);
      if (profileTo) printProfile(profileTo);
    } catch (error) {
      run.failures.push({ workload: name, message: `${contender}, round ${round}: ${(error as Error).message}` });
      console.error(`${heading}FAILED: ${(error as Error).message}`);
    }
  }
}

function describe({ samplesMs, ...figures }: Figures): string {
  const all = { ...figures, ...(samplesMs && { samples: samplesMs.length }) };
  return Object.entries(all)
    .map(([metric, value]) => `${metric} ${formatNumber(value)}`)
    .join(', ');
}
