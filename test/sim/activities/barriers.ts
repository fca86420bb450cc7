// Barrier and DoubleBarrier, round after round on one path.
import { Barrier, DoubleBarrier } from '../../../src/index.js';
import { closeSession, remove } from '../../../src/protocol/operations.js';
import { ANY_VERSION } from '../../../src/protocol/records.js';
import { Caller, ENOUGH } from '../caller.js';
import { EventType } from '../model/tree.js';
import type { Stage } from '../rules/referee.js';
import { type Client, OPERATOR, T } from '../world.js';
import { type Activity, unlessKilled } from './activity.js';

const GATE = '/barriers/gate';
const MEETING = '/barriers/meeting';
const ROUNDS = 3;

/** The gate is shut again as soon as it has been opened, and those who waited must pass all the same. */
export const BARRIER: Activity = {
  weight: 1,
  start(stage, services) {
    const { world } = stage;
    const { clients, ensemble, random } = world;
    const isShut = (): boolean => ensemble.truth.nodes.has(world.chroot + GATE);
    const waiting = new Set<Caller>();
    let openings = 0;
    ensemble.commitListeners.add((_, { changes }) => {
      if (changes.some(({ type, path }) => type === EventType.DELETED && path === world.chroot + GATE)) openings++;
    });

    const wait = async (client: Client): Promise<void> => {
      const caller = await Caller.on(stage, client, 'waiter');
      const [wasShut, before] = [isShut(), openings];
      waiting.add(caller);
      const call = new Barrier(caller.zk, GATE).wait({ signal: caller.impatience(0.15, 20) });
      const hasPassed = await call.then(() => true, caller.excuse);
      waiting.delete(caller);
      // A deposed leader answers a sync from what it has.
      if (hasPassed && wasShut && openings === before && ensemble.latestLeader.epoch === 1)
        caller.fail('barrier', 'passed a gate that was shut all the while');
    };
    const turn = async (action: 'set' | 'remove'): Promise<void> => {
      const client = random.pick(clients.filter(({ isKilled }) => !isKilled));
      const run = async (): Promise<void> => {
        const caller = await Caller.on(stage, client, 'keeper');
        const isDone = await caller.attempt(
          action,
          new Barrier(caller.zk, GATE)[action]().then(() => true),
        );
        if (isDone && isShut() !== (action === 'set') && world.history.faults.length === 0)
          caller.fail('barrier', `called ${action} to no effect`);
      };
      await unlessKilled({ client }, run());
    };
    const keep = async (): Promise<void> => {
      for (let round = 0; round < ROUNDS; round++) {
        const earlier = [...waiting];
        for (let times = 1 + random.int(2); times > 0; times--) await turn('set');
        for (const client of clients) void wait(client);
        await world.sleep(world.theme.isDistant ? T / 2 : 100);
        const late = earlier.find((caller) => waiting.has(caller));
        if (late && world.history.faults.length === 0) late.fail('barrier', 'missed the opening of the gate');
        for (let times = world.chance(0.2) ? 2 : 1; times > 0; times--) await turn('remove');
      }
    };
    services.push({
      discrepancy() {
        // The keeper's last call may have failed.
        if (isShut()) ensemble.submit(OPERATOR, remove.opcode, { path: world.chroot + GATE, version: ANY_VERSION });
        const stuck = [...waiting].find(({ client }) => !client.isKilled);
        return stuck ? `${stuck.who} waits at an open gate` : null;
      },
      close: () => Promise.resolve(),
    });
    return [{ done: keep() }];
  },
};

/** As many members as open a round. One more may come first and give up, and must then not count. */
export const DOUBLE_BARRIER: Activity = {
  weight: 2,
  start: (stage) => [{ done: meet(stage, 2 + stage.world.random.int(3)) }],
};

async function meet(stage: Stage, size: number): Promise<void> {
  const { world, referee } = stage;
  const { clients, ensemble, random } = world;
  const called = { enter: Array<number>(ROUNDS).fill(0), leave: Array<number>(ROUNDS).fill(0) };
  const stop = new AbortController();
  /** A member has dropped out, so the others may be out of step, or wait for ever. */
  let isSpoilt = false;
  let movedAt = world.clock.now;
  let [present, mostPresent] = [0, 0];
  const [gone, late] = [new Set<string>(), new Set<string>()];
  ensemble.commitListeners.add(({ write }, { changes }) => {
    for (const { type, node, path } of changes) {
      // A create that arrives after its round counts until it is removed, as the manual says.
      if (type === EventType.CREATED && path.endsWith(`${MEETING}/ready`) && late.size > 0) isSpoilt = true;
      if (!node.owner || !path.includes(MEETING) || type === EventType.DATA_CHANGED) continue;
      if (type !== EventType.CREATED) {
        gone.add(path);
        late.delete(path);
      } else if (gone.has(path) && world.mayHaveLateNodes) late.add(path);
      present += type === EventType.CREATED ? 1 : -1;
      mostPresent = Math.max(mostPresent, present);
      if (write.isOutside || write.opcode === closeSession.opcode) isSpoilt = true;
    }
  });
  const isInStep = (): boolean =>
    !isSpoilt && clients.every((each) => !each.isKilled && each.expiries + each.closed.size === 0);

  const quit = async (client: Client): Promise<void> => {
    const caller = await Caller.on(stage, client, 'quitter');
    const call = new DoubleBarrier(caller.zk, MEETING, size).enter({ signal: caller.impatience(1, 30) });
    await call.then(() => caller.fail('barrier', 'entered alone'), caller.excuse);
    // In an outage its node goes only later.
    if (world.history.faults.length > 0) isSpoilt = true;
  };
  const attend = async (client: Client, index: number): Promise<void> => {
    const caller = await Caller.on(stage, client, `member${index}`);
    const barrier = new DoubleBarrier(caller.zk, MEETING, size);
    try {
      for (let round = 0; round < ROUNDS; round++) {
        for (const step of ['enter', 'leave'] as const) {
          if (world.chance(0.6)) await caller.pause(random.pick([3, 40]));
          caller.note(`calls ${step} for round ${round}`);
          called[step][round] = (called[step][round] as number) + 1;
          await barrier[step]({ signal: stop.signal });
          movedAt = world.clock.now;
          if (mostPresent < size || (isInStep() && called[step][round] !== size))
            caller.fail(
              'barrier',
              `got through ${step} of round ${round}, which only ${called[step][round]} had called`,
            );
        }
      }
    } catch (error) {
      isSpoilt = true;
      caller.excuse(error);
    }
    await caller.attempt('the last leave', barrier.leave());
  };

  const quitter = random.pick(clients);
  if (world.chance(0.3)) await unlessKilled({ client: quitter }, quit(quitter));
  let isOver = false;
  const members = Array.from({ length: size }, (_, index) => {
    const client = clients[index % clients.length] as Client;
    return unlessKilled({ client }, attend(client, index));
  });
  const patrol = (): void => {
    if (isOver) return;
    if (!isInStep() && world.clock.now > movedAt + T / 2) stop.abort(ENOUGH);
    else if (referee.progress.isOverdue(movedAt))
      world.fail('barrier', `the members are stuck: ${JSON.stringify(called)}`);
    world.later(T / 4, patrol);
  };
  patrol();
  await Promise.all(members);
  const hasReady = ensemble.truth.nodes.has(`${world.chroot}${MEETING}/ready`);
  if (hasReady && world.history.faults.length === 0) world.fail('barrier', 'all have left, and `ready` is still there');
  isOver = true;
}
