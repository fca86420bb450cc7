// The time and memory of a large mirror, on a throwaway server, while the same client holds a lock.
// At 60,000 nodes it also times what follows a cut, and a loop that asks for the children at each change.
//   node --expose-gc --import tsx test/services/measure-mirror.ts
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, Lock, type Mirror, mirror, type ZooKeeper } from '../../src/index.js';
import { startServer, type TestServer } from '../../src/testing/index.js';

const SIZES = [25_000, 60_000, 100_000];
const FAULTS_AT = 60_000;
const CUTS = 5;
const CUT_EVERY_MS = 3000;
const DELETES = 400;
const DATA = Buffer.alloc(100);
const BATCH = 1000;

async function usedBytes(): Promise<number> {
  assert(globalThis.gc, 'run this with node --expose-gc');
  globalThis.gc();
  // The memory of buffers is given back a little after the collection.
  await new Promise(setImmediate);
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function measure(address: string, size: number): Promise<void> {
  const zk = await connect(address, { sessionTimeoutMs: 4000 });
  const grant = await new Lock(zk, '/lock').acquire();
  const before = await usedBytes();
  const [startedAt, cpuAtStart] = [performance.now(), process.cpuUsage()];
  const tree = await mirror(zk, '/tree');
  const loadMs = Math.round(performance.now() - startedAt);
  const { user, system } = process.cpuUsage(cpuAtStart);
  const bytesPerNode = Math.round(((await usedBytes()) - before) / size);
  console.log({ size, loadMs, cpuMs: Math.round((user + system) / 1000), bytesPerNode, isLockHeld: grant.held });
  assert(tree.size === size + 1 && grant.held);
  await zk.close();
}

async function timed(action: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await action();
  return Math.round(performance.now() - startedAt);
}

/** Resolves once the client has a new connection. A request that is lost in a silence makes `heal` cut the old one. */
async function cut(server: TestServer, zk: ZooKeeper): Promise<void> {
  server.silence();
  zk.ping().catch(() => {});
  await sleep(20);
  server.heal();
  while ((await once(zk, 'state'))[0] !== 'connected');
}

async function measureCuts(server: TestServer, zk: ZooKeeper, tree: Mirror, writer: ZooKeeper): Promise<void> {
  for (let round = 0; round < CUTS; round++) {
    const nextCut = sleep(CUT_EVERY_MS);
    await cut(server, zk);
    const catchingUp = timed(() => tree.caughtUp());
    await sleep(round * 20);
    const changes = tree.changes();
    const wasRescanning = !tree.isCurrent;
    const newWriteMs = await timed(() =>
      Promise.all([changes.next(), writer.setData(`/tree/node-${FAULTS_AT - 1}`, DATA)]),
    );
    await changes.return?.();
    const caughtUpMs = await Promise.race([catchingUp, nextCut.then(() => 'not before the next cut')]);
    console.log({ round, wasRescanning, newWriteMs, caughtUpMs });
    await nextCut;
  }
  await tree.caughtUp();
}

async function measureDeletes(tree: Mirror, writer: ZooKeeper): Promise<void> {
  const paths = Array.from({ length: DELETES }, (_, index) => `/tree/node-${index * (FAULTS_AT / DELETES)}`);
  const changes = tree.changes();
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(10); // The monitor records nothing before its first tick, or after its last.
  const deleting = writer.multi(paths.map((path) => ({ op: 'delete', path })));
  const loopMs = await timed(async () => {
    for (const _ of paths) assert((await changes.next()).value.type === 'deleted' && tree.children('/tree').length > 0);
  });
  await Promise.all([deleting, sleep(10)]);
  delays.disable();
  console.log({ deletes: DELETES, loopMs, longestStallMs: Math.round(delays.max / 1e6) });
  await writer.multi(paths.map((path) => ({ op: 'create', path, data: DATA })));
}

async function measureFaults(server: TestServer, writer: ZooKeeper): Promise<void> {
  const zk = await connect(server.address);
  const tree = await mirror(zk, '/tree');
  await measureCuts(server, zk, tree, writer);
  await measureDeletes(tree, writer);
  await zk.close();
}

function addBatch(zk: ZooKeeper, from: number): Promise<unknown> {
  const paths = Array.from({ length: BATCH }, (_, index) => `/tree/node-${from + index}`);
  return zk.multi(paths.map((path) => ({ op: 'create', path, data: DATA })));
}

const server = await startServer();
try {
  const writer = await connect(server.address);
  await writer.create('/tree');
  let count = 0;
  for (const size of SIZES) {
    for (; count < size; count += BATCH) await addBatch(writer, count);
    await measure(server.address, size);
    if (size === FAULTS_AT) await measureFaults(server, writer);
  }
  await writer.close();
} finally {
  await server.stop();
}
