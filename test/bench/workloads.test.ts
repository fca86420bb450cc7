import { expect, test } from 'vitest';
import { BareSocket } from '../../src/cli/bench/bare-socket.js';
import { clientOf, withSessions } from '../../src/cli/bench/client.js';
import { floorOn } from '../../src/cli/bench/floor.js';
import { pathsOf, turnsOnPaths } from '../../src/cli/bench/paths.js';
import { SteadyQueue } from '../../src/cli/bench/steady-queue.js';
import { cyclesOn, flawOf } from '../../src/cli/bench/workloads.js';
import { readSettings } from '../../src/client/options.js';
import { connect } from '../../src/index.js';
import { freshPath, proxyFor, useServer } from '../support/fixture.js';

const rig = useServer();

const open = async () => clientOf(await connect(rig.server.address));

const handoff = (opener, plan) =>
  withSessions(opener, plan, async (clients) => (await SteadyQueue.fill(clients, plan)).measure(plan));
const cycles = (opener, plan) => withSessions(opener, plan, (clients) => cyclesOn(clients, plan));
const floor = (settings, plan) =>
  withSessions(
    () => BareSocket.open(settings),
    plan,
    async (sockets) => (await floorOn(sockets, plan))(plan),
  );

async function planned(plan) {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath());
  return { zk, plan: { directory: path, sessions: 4, waiters: 6, holdMs: 10, durationMs: 300, ...plan } };
}

/** A "lock" that makes its node and then lets everybody in. */
async function openBroken() {
  const zk = await connect(rig.server.address);
  const mutex = (directory) => ({
    async acquire() {
      const { path } = await zk.create(`${directory}/lock-`, null, { ephemeral: true, sequential: true });
      return { path, release: () => zk.delete(path) };
    },
  });
  return { ...clientOf(zk), mutex };
}

test('with one session every handoff is local, at exactly the planned depth', async () => {
  const { zk, plan } = await planned({ sessions: 1 });
  const handoffs = await handoff(open, plan);
  expect(new Set(handoffs.depths)).toEqual(new Set([6]));
  expect(handoffs.local).toBe(handoffs.samplesMs.length);
  expect(flawOf(handoffs, plan)).toBeUndefined();
  expect(await zk.getChildren(plan.directory)).toEqual([]);
});

test('the queue is filled from the sessions in turn', async () => {
  const { zk, plan } = await planned({ waiters: 11 });
  const owners = [];
  const openRecording = async () => {
    const client = await open();
    const mutex = (directory) => ({
      acquire: () =>
        client
          .mutex(directory)
          .acquire()
          .then((held) => {
            owners.push(client);
            return held;
          }),
    });
    return { ...client, mutex };
  };
  await handoff(openRecording, plan);
  const first = owners.slice(0, 12);
  expect(new Set(first.slice(0, 4)).size).toBe(Math.min(4, first.length));
  expect(first.every((client, turn) => client === first[turn % 4])).toBe(true);
  expect(await zk.getChildren(plan.directory)).toEqual([]);
});

test('a lock that lets two in fails the handoff workload', async () => {
  const { plan } = await planned({});
  await expect(handoff(openBroken, plan)).rejects.toThrow('while the lock was held');
});

test('a lock that lets two in fails the cycles workload', async () => {
  const { plan } = await planned({ sessions: 1, tasks: 16, durationMs: 20_000 });
  await expect(cycles(openBroken, plan)).rejects.toThrow(/while the lock was held|out of turn/);
});

test('a queue of the wrong depth, or one that hands over locally, is a flaw', () => {
  const plan = { waiters: 100, sessions: 8 };
  const samplesMs = [1, 1, 1, 1];
  expect(flawOf({ samplesMs, depths: [99, 100], local: 0 }, plan)).toBeUndefined();
  expect(flawOf({ samplesMs, depths: [50], local: 0 }, plan)).toBe('the queue had 50 waiters, not 100');
  expect(flawOf({ samplesMs, depths: [], local: 0 }, plan)).toBeDefined();
  expect(flawOf({ samplesMs, depths: [100], local: 3 }, plan)).toBe('3 of 4 handoffs stayed inside one session');
});

test('each sample of the floor is one watched delete, in a directory as full as the queue', async () => {
  const { zk, plan } = await planned({ sessions: 2 });
  const proxy = await proxyFor(rig.server.port);
  const samples = await floor(readSettings(proxy.address, {}), plan);
  const count = (opcode) => proxy.frames.filter((f) => f.direction === 'toServer' && f.opcode === opcode).length;
  const [creates, deletes, watches] = [1, 2, 4].map(count);
  expect(samples.length).toBeGreaterThan(0);
  expect(deletes).toBeGreaterThanOrEqual(samples.length);
  expect({ creates, watches }).toEqual({ creates: deletes + plan.waiters, watches: deletes });
  expect(await zk.getChildren(plan.directory)).toEqual([]);
});

test('a task takes new paths once, others three times, and long-lived ones again and again', () => {
  const paths = pathsOf({ directory: '/d', pattern: 'ntl' }, 3);
  const names = Array.from({ length: 15 }, () => paths.next().value.replace('/d/3-', ''));
  expect(names.join(' ')).toBe('n0 t0 l2 n3 t0 l1 n6 t0 l0 n9 t1 l3 n12 t1 l2');
});

test('no turn on new paths uses a path again, even in a later slice', async () => {
  const { zk, plan } = await planned({ tasks: 3, pattern: 'n', durationMs: 30 });
  const client = clientOf(zk);
  const used = [];
  const measure = turnsOnPaths({ mutex: (path) => used.push(path) && client.mutex(path) }, plan);
  expect(Math.min(await measure(plan), await measure(plan))).toBeGreaterThan(0);
  expect(await zk.getChildren(plan.directory)).toHaveLength(used.length);
});
