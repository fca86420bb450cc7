// One party's share of a ring: on the lock, and on bare sockets for the floor. A party stops when its own time is up.
// The laps after that lack its turn, and so do not count.
import { randomUUID } from 'node:crypto';
import { nullIf } from '../../../client/errors.js';
import type { Settings } from '../../../client/options.js';
import * as op from '../../../protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL } from '../../../protocol/records.js';
import type { BareSocket } from '../bare-socket.js';
import type { Client, Held, Mutex } from '../client.js';
import { Referee } from '../referee.js';
import { pause, type Timing, Window } from '../timing.js';
import { type TimedTurn, TurnLog } from './laps.js';

export interface RingPlan extends Timing {
  directory: string;
  seat: number;
  parties: number;
  /** A multiple of `parties`. */
  waiters: number;
  holdMs: number;
  /** Resolves when every party has called it. */
  untilAllReady(): Promise<unknown>;
}

/** The depth is asked for during the hold, which is not part of any handoff. */
const DEPTH_CHECK_EVERY = 16;

export async function lockRing(clients: Client[], plan: RingPlan): Promise<{ turns: TimedTurn[]; depths: number[] }> {
  const { directory, seat, parties, waiters, holdMs } = plan;
  const mutexes = clients.map((client) => client.mutex(directory));
  const referee = new Referee();
  const queue: Promise<{ held: Held; grantedAt: number; session: number }>[] = [];
  let joined = 0;

  function join(): void {
    const session = joined++ % clients.length;
    const turn = (mutexes[session] as Mutex).acquire().then((held) => {
      const grantedAt = performance.now();
      referee.enter(held);
      return { held, grantedAt, session };
    });
    turn.catch(() => {}); // Those that are still waiting at the end are rejected by the close.
    queue.push(turn);
  }
  const countAt = (session: number): Promise<number> => (clients[session] as Client).countChildren(directory);
  async function untilDepth(nodes: number): Promise<void> {
    while ((await countAt(0)) < nodes);
  }

  for (let place = seat; place < waiters; place += parties) {
    await untilDepth(place);
    join();
  }
  await untilDepth(waiters);
  await plan.untilAllReady();

  const window = new Window(plan);
  const log = new TurnLog();
  const depths: number[] = [];
  for (let isOver = false; !isOver; ) {
    const { held, grantedAt, session } = await (queue.shift() as (typeof queue)[number]);
    join();
    if (holdMs > 0) await pause(holdMs);
    if (log.turns.length % DEPTH_CHECK_EVERY === 0) depths.push((await countAt(session)) - 1);
    referee.leave();
    log.add(Number(held.path.slice(-10)), grantedAt, window.isOpen(grantedAt));
    await held.release();
    isOver = window.isOver(grantedAt) && log.hasTimedLap;
  }
  return { turns: log.turns, depths };
}

/** TimedTurn n is a node, which its owner deletes after the watch on turn n - 1 has fired. The names are as long as a lock's. */
export async function floorRing(socket: BareSocket, { chroot }: Settings, plan: RingPlan): Promise<TimedTurn[]> {
  const { seat, parties, waiters, holdMs } = plan;
  const directory = chroot.resolve(plan.directory);
  const pathOf = (turn: number): string => `${directory}/${`turn-${turn}`.padStart(55, '_')}`;
  const create = (path: string): Promise<unknown> =>
    socket.call(op.create, { path, data: null, acl: OPEN_ACL, flags: CreateMode.EPHEMERAL });

  /** Null if the party ahead has stopped. */
  async function watch(turn: number): Promise<{ fired: Promise<number> } | null> {
    const fired = new Promise<number>((resolve) => {
      socket.onEvent = resolve;
    });
    const node = await socket.call(op.getData, { path: pathOf(turn), watch: true }).catch(nullIf('NO_NODE'));
    return node && { fired };
  }

  const fillers = Array.from({ length: waiters / parties - 1 }, () => `${directory}/${randomUUID().padStart(55, '_')}`);
  await Promise.all([...fillers, pathOf(seat)].map(create));
  await plan.untilAllReady();
  // This socket's server may be behind the one that told us so. A write of our own comes after all that it has missed.
  await create(`${directory}/ready-${seat}`);
  let ahead = seat === 0 ? undefined : await watch(seat - 1);
  await plan.untilAllReady();

  const window = new Window(plan);
  const log = new TurnLog();
  for (let turn = seat; ahead !== null; turn += parties) {
    const grantedAt = await (ahead?.fired ?? performance.now());
    const held = holdMs > 0 ? pause(holdMs) : undefined;
    [, ahead] = await Promise.all([create(pathOf(turn + parties)), watch(turn + parties - 1)]);
    const deletion = socket.prepare(op.remove, { path: pathOf(turn), version: ANY_VERSION });
    await held;
    log.add(turn, grantedAt, window.isOpen(grantedAt));
    deletion.send();
    await deletion.reply;
    if (window.isOver(grantedAt) && log.hasTimedLap) break;
  }
  return log.turns;
}
