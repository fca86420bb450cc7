// A run that several commands make together. All go through the same steps, and end with the same samples.
import { nullIf } from '../../../client/errors.js';
import { UsageError } from '../../command.js';
import { BareSocket } from '../bare-socket.js';
import { type Client, clientOf, withSessions } from '../client.js';
import { durationOf, holdFor, type StepName } from '../plan.js';
import { withProgress } from '../progress.js';
import { type DepthSamples, joinTakeovers, type Rate, type Samples } from '../samples.js';
import { median } from '../statistics.js';
import { cyclesStep, NEW_PATH_TASKS, newPathsStep, pingStep, type Run, type Step, takeoverStep } from '../steps.js';
import { formatMs } from '../timing.js';
import { handoffsOf, type TimedTurn } from './laps.js';
import type { Meeting } from './meeting.js';
import { floorRing, lockRing } from './rings.js';

interface Place {
  directory: string;
  durationMs: number;
  signal: AbortSignal;
}

export async function measureTogether(run: Run, meeting: Meeting): Promise<Samples> {
  const { plan, zk, signal, settings } = run;
  const { parties, sessions } = plan;
  const untilAllReady = (): Promise<unknown> => meeting.exchange(null);

  /** Resolves to the results of all parties. */
  async function together<Result>(
    name: StepName,
    suffix: string,
    work: (at: Place) => Promise<Result>,
  ): Promise<Result[]> {
    const [directory, durationMs] = [`${meeting.scratch}/${name}${suffix}`, durationOf(name, plan)];
    // Another party may have made it.
    await zk.create(directory, null, { container: true, signal }).catch(nullIf('NODE_EXISTS'));
    return meeting.exchange(await withProgress(name, durationMs, () => work({ directory, durationMs, signal })));
  }
  const measure = <Slice>(name: StepName, step: Step<Slice>, suffix = ''): Promise<Slice[]> =>
    together(name, suffix, ({ directory, durationMs }) =>
      step(run, directory, (slice) => untilAllReady().then(() => slice(durationMs))),
    );

  const pings = await measure('ping', pingStep);
  const holdMs = holdFor(plan, Math.max(...pings.map(median)));
  // The floor's sockets send no pings, so each must have its turn well within the session timeout.
  if (parties * holdMs > zk.sessionTimeoutMs / 2) {
    throw new UsageError(`${parties} holds of ${formatMs(holdMs)} take over half the session timeout; shorten --hold`);
  }
  const cycles = sumOf(await measure('cycles', cyclesStep(false)));
  const queues: DepthSamples[] = [];
  for (const waiters of plan.waiters) {
    const ring = { seat: meeting.seat, parties, waiters, holdMs, untilAllReady };
    const floors = await together('floor', `-${waiters}`, (at) =>
      withSessions(
        () => BareSocket.open(settings),
        { signal, sessions: 1 },
        (sockets) =>
          Promise.race(sockets.flatMap((socket) => [floorRing(socket, settings, { ...at, ...ring }), socket.lost])),
      ),
    );
    const open = async (): Promise<Client> => clientOf(await run.open());
    const locks = await together('handoff', `-${waiters}`, (at) =>
      withSessions(open, { signal, sessions: sessions / parties }, (clients) => lockRing(clients, { ...at, ...ring })),
    );
    const samplesMs = lapsOf(locks.map(({ turns }) => turns));
    queues.push({
      waiters,
      floorMs: lapsOf(floors),
      handoffs: { samplesMs, depths: locks.flatMap(({ depths }) => depths), local: 0 },
    });
  }
  const samples: Samples = { holdMs, pingMs: pings.flat(), cycles, queues };
  // In these steps each party has a directory of its own.
  const own = `-${meeting.seat}`;
  if (plan.linger) {
    samples.linger = {
      cycles: sumOf(await measure('linger', cyclesStep(true))),
      takeovers: joinTakeovers(await measure('takeover', takeoverStep, own)),
    };
  }
  if (plan.newPaths) {
    samples.newPaths = {
      alone: sumOf(await measure('new-path', newPathsStep(1), own)),
      together: sumOf(await measure('new-paths', newPathsStep(NEW_PATH_TASKS), own)),
    };
  }
  return samples;
}

function lapsOf(turnsByParty: TimedTurn[][]): number[] {
  const samplesMs = handoffsOf(turnsByParty);
  if (samplesMs.length === 0) throw new Error('the parties did not take turns in a ring; try a longer --hold');
  return samplesMs;
}

function sumOf(rates: Rate[]): Rate {
  return rates.reduce((sum, { perSecond, parts }) => ({
    perSecond: sum.perSecond + perSecond,
    parts: parts.map((count, part) => count + (sum.parts[part] as number)),
  }));
}
