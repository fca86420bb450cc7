// Measures one workload. All contenders keep it set up at once, and take turns at it in short slices.
import { LEAST_FOR_P99, orderOf } from '../src/cli/bench/statistics.js';
import { type Handoffs, joinHandoffs } from '../src/cli/bench/steady-queue.js';
import { flawOf } from '../src/cli/bench/workloads.js';
import { type ContenderName, loadIn, type Order, type Workload } from './catalog.js';
import type { Field } from './contender-processes.js';
import type { Options } from './options.js';
import { startProfile } from './profile.js';
import type { Comparison } from './results.js';
import type { Stage } from './servers.js';
import type { Worker } from './worker.js';

type Slice = Handoffs | { value: number };

interface Player {
  name: ContenderName;
  worker: Worker;
  slices: Slice[];
}

/** For a setting in which a whole run does not measure the workload. */
const USUAL_ROUNDS = 24;
/** A contender that is too slow for a p99 cannot stretch the workload by more than this factor. */
const MOST_STRETCH = 2.5;

const valuesOf = (slice: Slice): number[] => ('value' in slice ? [slice.value] : slice.samplesMs);

export async function compare(
  stage: Stage,
  field: Field,
  workload: Workload,
  { length, profileDirectory }: Pick<Options, 'length' | 'profileDirectory'>,
): Promise<Comparison> {
  const { environment } = stage;
  const { name, sliceMs, coldStarts } = workload;
  const load = loadIn(environment.setting, workload.load);
  const failures: string[] = [];
  let players: Player[] = (await field.workersFor(stage, load)).map(([name, worker]) => ({ name, worker, slices: [] }));

  /** One after another. Whoever fails is out of this workload, and the others go on. */
  async function each(round: number, act: (player: Player) => unknown): Promise<void> {
    for (const player of orderOf(players, round)) {
      try {
        await act(player);
      } catch (error) {
        failures.push(`${player.name}: ${(error as Error).message}`);
        players = players.filter((other) => other !== player);
        await field.dismiss(player.name);
      }
    }
  }
  const tell = (worker: Worker, order: Order): Promise<Slice> => worker.ask(order);

  const passes = Math.ceil((coldStarts ?? 1) * Math.min(1, length));
  const planned = Math.max(2, Math.round((length * (workload.rounds[environment.setting] ?? USUAL_ROUNDS)) / passes));
  const wanted = workload.hasTail && environment.setting !== 'ensemble' && length >= 1 ? LEAST_FOR_P99 : 0;
  const slice: Order = { step: 'slice', durationMs: sliceMs, leadInMs: coldStarts ? 0 : sliceMs / 10 };
  const address = stage.addresses[workload.via ?? 'direct'];
  let round = 0;
  for (let pass = 1; pass <= passes; pass++) {
    // The floor comes last, since its sockets send no pings and could not wait long for the others.
    await each(0, async ({ worker }) =>
      tell(worker, { step: 'open', ...load, address, directory: await stage.newDirectory() }),
    );
    if (!coldStarts) await each(0, ({ worker }) => tell(worker, slice));
    const saves: (() => Promise<void>)[] = [];
    await each(0, async ({ name: who, worker }) => {
      if (pass === 1) saves.push(await startProfile(worker, profileDirectory, `${who}-${name}`));
    });
    const lacksSamples = (): boolean =>
      players.some(({ slices }) => slices.flatMap(valuesOf).length < (wanted * pass) / passes);
    for (let done = 0; done < planned || (done < MOST_STRETCH * planned && lacksSamples()); done++) {
      await each(round++, async ({ worker, slices }) => slices.push(await tell(worker, slice)));
    }
    for (const save of saves) await save();
    await each(0, ({ worker }) => tell(worker, { step: 'close' }));
  }
  await each(0, ({ name, slices }) => {
    const flaw = load.kind === 'handoff' && name !== 'floor' && flawOf(joinHandoffs(slices as Handoffs[]), load);
    if (flaw) throw new Error(flaw);
  });
  return {
    kind: 'comparison',
    workload: name,
    environment,
    load,
    failures,
    versions: Object.fromEntries(players.map(({ name, worker }) => [name, worker.version])),
    rounds: Object.fromEntries(players.map(({ name, slices }) => [name, slices.map(valuesOf)])),
  };
}
