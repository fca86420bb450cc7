// A run with all contenders in this process: on one ensemble, or on two that take turns.
import { durationOf, holdFor, type Plan, type StepName } from './plan.js';
import { withProgress } from './progress.js';
import { joinRates, joinTakeovers, type Samples } from './samples.js';
import { median, orderOf } from './statistics.js';
import { joinHandoffs } from './steady-queue.js';
import {
  cyclesStep,
  floorStep,
  handoffStep,
  type Measure,
  NEW_PATH_TASKS,
  newPathsStep,
  pingStep,
  type Run,
  type Step,
  takeoverStep,
} from './steps.js';

export interface Side {
  run: Run;
  scratch: string;
}

/** Measures a step on every side, and resolves to each side's slices. */
type Stepper = <Slice>(name: StepName, step: Step<Slice>, suffix?: string) => Promise<Map<Side, Slice[]>>;

/**
 * A session keeps its server for life, and with it that server's distance and load. So the slices of one set of sessions
 * share their luck, and only a round with new sessions is a new observation.
 */
const ROUNDS = 12;
/** Of the duration, and on top of it. */
const WARM_UP = 0.25;
const LONGEST_SLICE_MS = 250;

export async function measureAlone(side: Side): Promise<Samples> {
  const { plan } = side.run;
  const [samples] = await measureRound([side], plan, (name, step, suffix = '') => {
    const durationMs = durationOf(name, plan);
    return withProgress(name + suffix, durationMs, () =>
      withAll([side], step, name + suffix, async (only) => {
        return new Map([[side, await Promise.all(only.map((measure) => measure(durationMs)))]]);
      }),
    );
  });
  return samples as Samples;
}

/** Resolves to the rounds of each side. Each side gets the whole duration, and both get the same hold. */
export async function measureInTurns(sides: Side[], plan: Plan): Promise<Samples[][]> {
  function round(number: number, share: number, own: Plan): Promise<Samples[]> {
    const title = number === 0 ? 'both ensembles as a warm-up' : `round ${number} of ${ROUNDS}`;
    return withProgress(title, sides.length * share * plan.durationMs, () =>
      measureRound(sides, own, (name, step, suffix = '') =>
        inSlices(orderOf(sides, number), step, `${name}${suffix}-round-${number}`, share * durationOf(name, plan)),
      ),
    );
  }
  const { holdMs } = (await round(0, WARM_UP, plan))[0] as Samples;
  const rounds: Samples[][] = [];
  while (rounds.length < ROUNDS) rounds.push(await round(rounds.length + 1, 1 / ROUNDS, { ...plan, holdMs }));
  return sides.map((_, side) => rounds.map((both) => both[side] as Samples));
}

async function measureRound(sides: Side[], plan: Plan, measure: Stepper): Promise<Samples[]> {
  const pings = await measure('ping', pingStep);
  const holdMs = holdFor(plan, Math.max(...[...pings.values()].map((slices) => median(slices.flat()))));
  // Cycles come before the latencies, and warm up the lock's code for them.
  const cycles = await measure('cycles', cyclesStep(false));
  const queues = [];
  for (const waiters of plan.waiters) {
    const suffix = plan.waiters.length > 1 ? `-${waiters}` : '';
    const floor = await measure('floor', floorStep({ waiters, holdMs }), suffix);
    queues.push({ waiters, floor, handoffs: await measure('handoff', handoffStep({ waiters, holdMs }), suffix) });
  }
  const linger = plan.linger
    ? { cycles: await measure('linger', cyclesStep(true)), takeovers: await measure('takeover', takeoverStep) }
    : undefined;
  const newPaths = plan.newPaths
    ? {
        alone: await measure('new-path', newPathsStep(1)),
        together: await measure('new-paths', newPathsStep(NEW_PATH_TASKS)),
      }
    : undefined;
  const results: Samples[] = [];
  for (const side of sides) {
    const own = <Slice>(all: Map<Side, Slice[]>): Slice[] => all.get(side) as Slice[];
    results.push({
      holdMs,
      pingMs: own(pings).flat(),
      cycles: joinRates(own(cycles)),
      queues: queues.map(({ waiters, floor, handoffs }) => ({
        waiters,
        floorMs: own(floor).flat(),
        handoffs: joinHandoffs(own(handoffs)),
      })),
      linger: linger && { cycles: joinRates(own(linger.cycles)), takeovers: joinTakeovers(own(linger.takeovers)) },
      newPaths: newPaths && { alone: joinRates(own(newPaths.alone)), together: joinRates(own(newPaths.together)) },
    });
  }
  return results;
}

/** The sides take turns in mirrored order, after a slice of each that does not count. */
function inSlices<Slice>(
  sides: Side[],
  step: Step<Slice>,
  name: string,
  durationMs: number,
): Promise<Map<Side, Slice[]>> {
  const count = 2 * Math.ceil(durationMs / (2 * LONGEST_SLICE_MS));
  return withAll(sides, step, name, async (measures) => {
    const players = measures.map((measure) => ({ measure, slices: [] as Slice[] }));
    for (const { measure } of players) await measure(durationMs / count / 4);
    for (let turn = 0; turn < count; turn++) {
      for (const { measure, slices } of orderOf(players, turn)) slices.push(await measure(durationMs / count));
    }
    return new Map(players.map(({ slices }, index) => [sides[index] as Side, slices]));
  });
}

/** Keeps the step set up on all sides while `use` runs. */
async function withAll<Slice, Result>(
  [side, ...others]: Side[],
  step: Step<Slice>,
  name: string,
  use: (measures: Measure<Slice>[]) => Promise<Result>,
): Promise<Result> {
  if (!side) return use([]);
  const { run } = side;
  const directory = `${side.scratch}/${name}`;
  await run.zk.create(directory, null, { container: true, signal: run.signal });
  return step(run, directory, (measure) => withAll(others, step, name, (rest) => use([measure, ...rest])));
}
