// Warms everything up, then measures each contender on each workload, round after round.
import { median, summarize } from '../src/cli/bench/timing.js';
import { flawOf, type Handoffs } from '../src/cli/bench/workloads.js';
import { type ContenderName, type Job, type Load, takesPart, WORKLOADS, type Workload } from './catalog.js';
import { printProfile, profilePath } from './profile.js';
import { type Comparison, type Figures, judge } from './results.js';
import type { Stage } from './stage.js';
import { describeFigures } from './tables.js';
import { INSTALL, startContender, type Worker } from './worker.js';

export interface ComparisonPlan {
  workloads: Workload[];
  contenders: ContenderName[];
  rounds: number;
  seconds: number;
  warmUpSeconds: number;
  profileDirectory: string | undefined;
}

const CURATOR_WARM_UP_MS = 8000;
/** These go through a lock's code thousands of times a second, which a workload with a hold time does not. */
const BUSY = WORKLOADS.filter(({ name }) => ['no-hold', 'cycles-alone', 'cycles-sessions'].includes(name));

export async function compare(stage: Stage, plan: ComparisonPlan): Promise<Comparison> {
  const { rounds, seconds } = plan;
  const run: Comparison = {
    kind: 'comparison',
    environment: stage.environment,
    rounds,
    seconds,
    versions: {},
    missing: [],
    failures: [],
    measurements: [],
    verdicts: [],
  };
  const workers = new Map<ContenderName, Worker>();
  try {
    await warmServer(stage, 1000 * plan.warmUpSeconds);
    for (const contender of plan.contenders) {
      const own = plan.workloads.filter(({ load }) => takesPart(contender, load));
      const worker = own.length > 0 && (await startOrName(stage, contender, run));
      if (!worker) continue;
      workers.set(contender, worker);
      run.versions[contender] = worker.version;
      const totalMs = contender === 'curator' ? CURATOR_WARM_UP_MS : 400 * plan.warmUpSeconds;
      await warm(stage, contender, worker, own, totalMs);
    }
    for (let round = 1; round <= rounds; round++) await playRound(stage, plan, workers, round, run);
  } finally {
    await Promise.all([...workers.values()].map((worker) => worker.stop()));
  }
  return { ...run, verdicts: plan.workloads.flatMap((workload) => judge(run.measurements, workload)) };
}

async function startOrName(stage: Stage, contender: ContenderName, run: Comparison): Promise<Worker | undefined> {
  try {
    return await startContender(contender, stage.compiled);
  } catch (error) {
    const install = INSTALL[contender];
    if (!install) throw error;
    run.missing.push({ contender, reason: (error as Error).message, install });
    console.error(`${contender} is missing. Install it with: ${install}`);
    return undefined;
  }
}

/** The textbook path sends every kind of request that any contender does, and a process of its own keeps it fair. */
async function warmServer(stage: Stage, totalMs: number): Promise<void> {
  const worker = await startContender('textbook', stage.compiled);
  try {
    for (const workload of BUSY) {
      const answer = await ask(stage, worker, workload, totalMs / BUSY.length);
      console.error(`warming the server   ${workload.name.padEnd(16)}${describeFigures(figuresOf(answer))}`);
    }
  } finally {
    await worker.stop();
  }
}

async function warm(
  stage: Stage,
  contender: ContenderName,
  worker: Worker,
  own: Workload[],
  totalMs: number,
): Promise<void> {
  console.error(`warming ${contender}`);
  const busy = own.some(({ load }) => load.kind !== 'reads')
    ? BUSY.filter(({ load }) => takesPart(contender, load))
    : [];
  // Deep queues and delays add nothing that the compiler could learn from, and take long to set up.
  const rest = own.filter(({ load, via }) => via !== 'delay' && (load.kind !== 'handoff' || load.waiters <= 100));
  const groups = [busy, rest].filter((group) => group.length > 0);
  for (const group of groups) {
    for (const workload of group) await ask(stage, worker, workload, totalMs / groups.length / group.length);
  }
}

async function playRound(
  stage: Stage,
  plan: ComparisonPlan,
  workers: Map<ContenderName, Worker>,
  round: number,
  run: Comparison,
): Promise<void> {
  for (const workload of plan.workloads) {
    const field = [...workers].filter(([name, worker]) => takesPart(name, workload.load) && worker.isAlive);
    // Each round starts with another contender, so that none always goes first.
    field.push(...field.splice(0, (round - 1) % field.length));
    for (const [contender, worker] of field) {
      const heading = `round ${round}/${plan.rounds}  ${workload.name.padEnd(16)}${contender.padEnd(23)}`;
      const isProfiled = round === plan.rounds && contender !== 'curator';
      const profileTo = isProfiled ? profilePath(plan.profileDirectory, `${contender}-${workload.name}`) : undefined;
      try {
        const answer = await ask(stage, worker, workload, 1000 * plan.seconds * (workload.length ?? 1), profileTo);
        verify(answer, workload.load);
        const figures = figuresOf(answer);
        run.measurements.push({ workload: workload.name, contender, round, ...figures });
        console.error(heading + describeFigures(figures));
        if (profileTo) printProfile(profileTo);
      } catch (error) {
        run.failures.push(`${contender}, ${workload.name}, round ${round}: ${(error as Error).message}`);
        console.error(`${heading}FAILED: ${(error as Error).message}`);
      }
    }
  }
}

type Answer = Handoffs | Pick<Handoffs, 'samplesMs'> | Figures;

function ask(
  stage: Stage,
  worker: Worker,
  workload: Workload,
  durationMs: number,
  profileTo?: string,
): Promise<Answer> {
  const address = stage.addresses[workload.via ?? 'direct'];
  return stage.inDirectory((directory) => {
    const job: Job = { ...workload.load, address, directory, durationMs, ...(profileTo && { profileTo }) };
    return worker.ask(job, durationMs);
  });
}

function verify(answer: Answer, load: Load): void {
  const flaw = 'depths' in answer && load.kind === 'handoff' && flawOf(answer, load);
  if (flaw) throw new Error(flaw);
}

function figuresOf(answer: Answer): Figures {
  if (!('samplesMs' in answer)) return answer;
  return { ...summarize(answer.samplesMs), ...('depths' in answer && { depth: median(answer.depths) }) };
}
