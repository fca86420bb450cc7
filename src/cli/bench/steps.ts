// The workloads as steps of a run. They are the same for a command alone, beside a baseline, or among other parties.
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { nullIf } from '../../client/errors.js';
import type { Settings } from '../../client/options.js';
import { BareSocket } from './bare-socket.js';
import { type Client, clientOf, withSessions } from './client.js';
import { floorOn } from './floor.js';
import { turnsOnPaths } from './paths.js';
import type { Plan } from './plan.js';
import type { Rate } from './samples.js';
import { mean, PARTS } from './statistics.js';
import { type Handoffs, SteadyQueue } from './steady-queue.js';
import { type Takeovers, takeovers } from './takeover.js';
import { cyclesOn, pings } from './workloads.js';

/** A run on one ensemble. */
export interface Run {
  plan: Plan;
  /** The session that looks after the scratch node. */
  zk: ZooKeeper;
  /** Opens a further session. */
  open(): Promise<ZooKeeper>;
  /** For the floor's sockets. */
  settings: Settings;
  signal: AbortSignal;
}

export type Measure<Slice> = (durationMs: number) => Promise<Slice>;

/** Sets a workload up on new sessions in an empty directory. `use` measures any number of slices, and then they close. */
export type Step<Slice> = <Result>(
  run: Run,
  directory: string,
  use: (measure: Measure<Slice>) => Promise<Result>,
) => Promise<Result>;

export interface Queue {
  waiters: number;
  holdMs: number;
}

export const NEW_PATH_TASKS = 64;
/** Bare sockets send no pings, so each must have its turn well within the session timeout. */
const MAX_FLOOR_SESSIONS = 8;
/** The paths are removed this often, so that a long run does not fill the ensemble's memory. */
const NEW_PATHS_MS = 250;

function withClients<Result>(
  { open, signal }: Run,
  sessions: number,
  work: (clients: Client[]) => Promise<Result>,
  lingers: (index: number) => boolean = () => false,
): Promise<Result> {
  return withSessions(async (index) => clientOf(await open(), { linger: lingers(index) }), { sessions, signal }, work);
}

export const pingStep: Step<number[]> = ({ open, plan, signal }, _, use) =>
  withSessions(open, { sessions: 1, signal }, ([zk]) =>
    use((durationMs) =>
      pings(() => (zk as ZooKeeper).ping({ signal }), { durationMs, signal, holdMs: plan.holdMs ?? 3 }),
    ),
  );

export function cyclesStep(lingers: boolean): Step<Rate> {
  return (run, directory, use) => {
    const tasks = run.plan.sessions / run.plan.parties;
    async function measure(clients: Client[], durationMs: number): Promise<Rate> {
      const parts = new Array<number>(PARTS).fill(0);
      const onCount = (elapsedMs: number): void => {
        (parts[Math.min(PARTS - 1, Math.floor((PARTS * elapsedMs) / durationMs))] as number)++;
      };
      return { perSecond: await cyclesOn(clients, { directory, durationMs, tasks, lingers, onCount }), parts };
    }
    return withClients(
      run,
      tasks,
      (clients) => use((durationMs) => measure(clients, durationMs)),
      () => lingers,
    );
  };
}

export function floorStep(queue: Queue): Step<number[]> {
  return ({ plan, settings, signal }, directory, use) => {
    const sessions = Math.max(2, Math.min(plan.sessions, MAX_FLOOR_SESSIONS));
    return withSessions(
      () => BareSocket.open(settings),
      { sessions, signal },
      async (sockets) => {
        const measure = await floorOn(sockets, { ...queue, directory: settings.chroot.resolve(directory) });
        return use((durationMs) => measure({ durationMs }));
      },
    );
  };
}

export function handoffStep(queue: Queue): Step<Handoffs> {
  return (run, directory, use) =>
    withClients(run, run.plan.sessions, async (clients) => {
      const filled = await SteadyQueue.fill(clients, { ...queue, directory, sessions: clients.length });
      return use((durationMs) => filled.measure({ durationMs }));
    });
}

export const takeoverStep: Step<Takeovers> = (run, directory, use) =>
  withClients(
    run,
    2,
    ([lingerer, other]) =>
      use((durationMs) => takeovers(lingerer as Client, (other as Client).mutex(directory), { directory, durationMs })),
    (index) => index === 0,
  );

export function newPathsStep(tasks: number): Step<Rate> {
  return (run, directory, use) =>
    withClients(run, 1, async ([client]) => {
      const { zk, signal } = run;
      const measure = turnsOnPaths(client as Client, { directory, tasks, pattern: 'n' });
      // Keeps the server from sweeping the directory away when it has just been emptied.
      await zk.create(`${directory}/kept`, null, { ephemeral: true, signal });
      async function tidy(): Promise<void> {
        await zk.sync(directory, { signal });
        const names = (await zk.getChildren(directory, { signal })).filter((name) => name !== 'kept');
        await Promise.all(names.map((name) => zk.delete(`${directory}/${name}`, { signal }).catch(nullIf('NO_NODE'))));
      }
      return use(async (durationMs) => {
        const count = Math.ceil(durationMs / NEW_PATHS_MS);
        const parts: number[] = [];
        while (parts.length < count) {
          parts.push(await measure({ durationMs: durationMs / count }));
          await tidy();
        }
        return { perSecond: mean(parts), parts };
      });
    });
}
