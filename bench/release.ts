// The present code against the first release. Both keep a workload set up, and take turns at it in short slices, so that
// whatever else the machine does falls on both alike.
import { formatNumber, median } from '../src/cli/bench/timing.js';
import type { Workload } from './catalog.js';
import { BUSY } from './contender-processes.js';
import { type Answer, figuresOf, jobOf, verify } from './measure.js';
import { HEADLINE, type Pass, type ReleaseRun } from './results.js';
import type { Stage } from './servers.js';
import { entryOf, startScript, type Worker } from './worker.js';
import type { SlicedStep } from './workers/sliced.js';

export interface ReleasePlan {
  workloads: Workload[];
  passes: number;
  deadline: number;
  warmUpMs: number;
  compiled: string;
}

type Side = 'present' | 'first';
type Pair = Record<Side, Worker>;

const SLICE_MS = 60;
const LEAST_PAIRS = 4;
/** A guess for the first pass. Later ones go by the pass before. */
const SETUP_SHARE = 0.35;

const tell = (worker: Worker, step: SlicedStep): Promise<Answer> => worker.ask(step);

export async function againstRelease(
  stage: Stage,
  plan: ReleasePlan,
  save: (run: ReleaseRun) => void,
): Promise<ReleaseRun> {
  const run: ReleaseRun = { kind: 'release', environment: stage.environment, failures: [], measurements: [] };
  const entries = {
    present: await entryOf('zk-baton', plan.compiled),
    first: await entryOf('first-release', plan.compiled),
  };
  let setupMs: number | undefined;
  for (let pass = 1; pass <= plan.passes; pass++) {
    const startedAt = performance.now();
    const passMs = (plan.deadline - startedAt) / (plan.passes - pass + 1);
    const eachMs = (passMs - (setupMs ?? SETUP_SHARE * passMs)) / plan.workloads.length;
    const order: Side[] = pass % 2 === 0 ? ['present', 'first'] : ['first', 'present'];
    const pair = {} as Pair;
    let timedMs = 0;
    try {
      for (const side of order) pair[side] = await startScript(plan.compiled, 'sliced.js', [entries[side]]);
      for (const workload of BUSY) await alternate(stage, pair, order, workload, (0.6 * plan.warmUpMs) / BUSY.length);
      for (const workload of plan.workloads) {
        const heading = `pass ${pass}/${plan.passes}  ${workload.name.padEnd(16)}`;
        try {
          const { slices, tookMs } = await alternate(stage, pair, order, workload, eachMs);
          timedMs += tookMs;
          const result = sumUp(workload, slices);
          run.measurements.push({ workload: workload.name, pass, ...result });
          const figures = `${formatNumber(result.present)} against ${formatNumber(result.first)}`;
          console.error(`${heading}${result.ratio.toFixed(3)}× the time (${figures}, ${result.pairs} pairs)`);
        } catch (error) {
          run.failures.push({ workload: workload.name, message: `pass ${pass}: ${(error as Error).message}` });
          console.error(`${heading}FAILED: ${(error as Error).message}`);
        }
      }
    } finally {
      await Promise.all(Object.values(pair).map((worker) => worker.stop()));
    }
    setupMs = performance.now() - startedAt - timedMs;
    save(run);
  }
  return run;
}

/** The slices go A B, B A, A B and so on. The first pair does not count. */
function alternate(
  stage: Stage,
  pair: Pair,
  order: Side[],
  workload: Workload,
  totalMs: number,
): Promise<{ slices: Record<Side, Answer>[]; tookMs: number }> {
  const durationMs = SLICE_MS * Math.max(1, workload.length ?? 1);
  async function measure(directories: string[]): Promise<{ slices: Record<Side, Answer>[]; tookMs: number }> {
    try {
      for (const [index, side] of order.entries()) {
        await tell(pair[side], { step: 'open', job: jobOf(stage, workload, directories[index] as string, durationMs) });
      }
      const startedAt = performance.now();
      const slices: Record<Side, Answer>[] = [];
      while (slices.length <= LEAST_PAIRS || performance.now() < startedAt + totalMs) {
        const slice = {} as Record<Side, Answer>;
        for (const side of slices.length % 2 === 0 ? order : order.toReversed()) {
          slice[side] = await tell(pair[side], { step: 'slice', durationMs });
        }
        slices.push(slice);
      }
      return { slices, tookMs: performance.now() - startedAt };
    } finally {
      await Promise.all(order.map((side) => tell(pair[side], { step: 'close' })));
    }
  }
  return stage.inDirectory((one) => stage.inDirectory((other) => measure([one, other])));
}

function sumUp({ load }: Workload, all: Record<Side, Answer>[]): Omit<Pass, 'workload' | 'pass'> {
  const [present, first] = (['present', 'first'] as const).map((side) => {
    const answers = all.map((slice) => slice[side]);
    const samplesMs = answers.flatMap((answer) => answer.samplesMs ?? []);
    const depths = answers.flatMap((answer) => answer.depths ?? []);
    verify({ samplesMs, depths, local: answers.reduce((sum, { local = 0 }) => sum + local, 0) }, load);
    return answers.slice(1).map((answer) => figuresOf(answer)[HEADLINE[load.kind]] as number);
  }) as [number[], number[]];
  const ratios = present.map((value, index) => (value / (first[index] as number)) ** (load.kind === 'cycles' ? -1 : 1));
  return { pairs: ratios.length, present: median(present), first: median(first), ratio: median(ratios) };
}
