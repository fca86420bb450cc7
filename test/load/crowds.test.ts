// Many callers at one lock. These tests count grants, requests and bytes; `npm run bench -- --load` takes the times.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { Queue } from '../../src/recipes/queue/queue.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const replyBytes = (proxies) =>
  proxies
    .flatMap(({ frames }) => frames)
    .reduce((sum, { direction, bytes }) => sum + (direction === 'toClient' ? bytes.length : 0), 0);

test('a session with room for two nodes serves any number of callers at one lock', async () => {
  const path = freshPath();
  const nodeBytes = await new Lock(await rig.connect(), path).withLock((grant) => grant.path.length + 4);
  const zk = await rig.connect({ maxEphemeralBytes: 2 * nodeBytes + 10 });
  const lock = new Lock(zk, path);
  const turns = Array.from({ length: 6 }, (_, index) => lock.withLock(() => settle(zk).then(() => index)));
  expect(await Promise.all(turns)).toEqual([0, 1, 2, 3, 4, 5]);
});

test('a session that stays past half of its budget keeps no queue that is over', async () => {
  const zk = await rig.connect({ maxEphemeralBytes: 60_000 });
  await zk.create(freshPath('x'.repeat(30_000)), null, { ephemeral: true });
  const path = freshPath();
  const lock = new Lock(zk, path);
  const queues = [];
  const note = () => void queues.push(new WeakRef(Queue.find(linkOf(zk), path)));
  for (let round = 0; round < 20; round++) await Promise.all([lock.withLock(note), lock.withLock(() => {})]);
  setFlagsFromString('--expose-gc');
  await until('the queues to be collected', () => {
    runInNewContext('gc')();
    return queues.slice(0, -1).every((queue) => !queue.deref());
  });
  expect(queues).toHaveLength(20);
});

test("waiters beyond half the session's budget wait in the client, in order, and block no other lock", async () => {
  const zk = await rig.connect({ maxEphemeralBytes: 8000 });
  const path = freshPath();
  const lock = new Lock(zk, path);
  const gate = await lock.acquire();
  const order = [];
  let most = 0;
  const runs = Array.from({ length: 600 }, (_, index) =>
    lock.withLock(async () => {
      order.push(index);
      if (index % 50 === 0) most = Math.max(most, (await zk.getChildren(path)).length);
    }),
  );
  await settle(zk);
  await new Lock(zk, freshPath()).withLock(() => {});
  await gate.release();
  await Promise.all(runs);
  expect(order).toEqual([...runs.keys()]);
  // A node's path takes some 70 bytes of the 4,000.
  expect(most).toBeLessThan(65);
});

test('a waiter that cannot prove its lease steps aside, and its client keeps its order', async () => {
  const [zk, other] = [await rig.connect({ sessionTimeoutMs: 4000 }), await rig.connect()];
  const reasons = [];
  const onRequeue = ({ reason }) => reasons.push(reason);
  subscribe('zk-baton:lock:requeue', onRequeue);
  onTestFinished(() => void unsubscribe('zk-baton:lock:requeue', onRequeue));
  const path = freshPath();
  const gate = await new Lock(other, path).acquire();
  const order = [];
  const ours = ['a', 'b'].map((name) => new Lock(zk, path).withLock(() => order.push(name)));
  await untilChildren(other, path, 3);
  const rival = new Lock(other, path).acquire();
  await untilChildren(other, path, 4);

  const unproven = vi.spyOn(linkOf(zk).lease, 'allowsGrant').mockReturnValue(false);
  await gate.release();
  const passing = await rival;
  unproven.mockRestore();
  await passing.release();
  await Promise.all(ours);
  expect([order, reasons]).toEqual([
    ['a', 'b'],
    ['unproven', 'unproven'],
  ]);
});

test.each(['idle', 'reading'])(
  'a client that is %s, and whose round trip takes a quarter of its session timeout, blocks no lock',
  async (kind) => {
    const [{ zk, proxy }, other] = [await rig.connectProxied({ sessionTimeoutMs: 2000 }), await rig.connect()];
    const path = freshPath();
    const gate = await new Lock(other, path).acquire();
    track(new Lock(zk, path).withLock(() => {}));
    await untilChildren(other, path, 2);
    const rival = track(new Lock(other, path).acquire());
    await untilChildren(other, path, 3);
    proxy.delay(250);
    const reads = setInterval(() => kind === 'reading' && track(zk.getData(path)), 50);
    onTestFinished(() => clearInterval(reads));
    await until('the lease to lapse', () => !linkOf(zk).lease.isValid());
    await gate.release();
    await until('the rival to be granted', () => rival.state === 'fulfilled');
    expect((await rival).held).toBe(true);
  },
);

test('an idle client whose first probe is not answered moves on, and keeps its place', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 2000 });
  const { path } = await (await rig.connect()).create(freshPath());
  await until('the lease to lapse', () => !linkOf(zk).lease.isValid());
  void proxy.holdFrom(({ opcode, direction }) => opcode === Op.multi && direction === 'toServer');
  zk.once('state', () => proxy.release('toServer'));
  expect((await new Lock(zk, path).acquire()).path).toMatch(/-0000000000$/);
  expect(proxy.connectionCount).toBe(2);
});

test('a first waiter that times out takes along those whose time is nearly up, and they hear at their deadlines', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const gate = await new Lock(other, path).acquire();
  proxy.delay(20);
  const lock = new Lock(zk, path);
  const deadline = performance.now() + 4000;
  const first = track(lock.acquire({ timeoutMs: 4000 }));
  await untilChildren(other, path, 2);
  const between = new Lock(other, path).withLock(() => {});
  await untilChildren(other, path, 3);
  const hopeless = track(lock.acquire({ timeoutMs: deadline + 500 - performance.now() }));
  const patient = lock.acquire();
  await untilChildren(other, path, 5);
  await first.catch(() => {});
  expect(hopeless.state).toBe('pending');
  await zk.ping();
  const deletes = proxy.frames.filter(({ opcode, direction }) => opcode === Op.delete && direction === 'toServer');
  expect(deletes.map(({ chunk }) => chunk)).toEqual([deletes[0].chunk, deletes[0].chunk]);
  await gate.release();
  await Promise.all([between, patient]);
  await expect(hopeless).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
});

test('callers who come after a crowd has timed out take their places at once, and are served in order', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  const gate = await new Lock(other, path).acquire();
  const lock = new Lock(zk, path);
  const order = [];
  const call = (name) => lock.withLock(() => order.push(name), { timeoutMs: 50_000 });
  const crowd = Promise.allSettled(Array.from({ length: 8 }, () => lock.acquire({ timeoutMs: 500 })));
  const calls = [call(0)];
  await crowd;
  for (let name = 1; name < 40; name++) calls.push(call(name));
  await untilChildren(other, path, 41);
  await gate.release();
  await Promise.all(calls);
  expect(order).toEqual(calls.map((_, name) => name));
});

test('a crowd enters an empty semaphore on a few listings, and one at most waits among the permits', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const semaphore = new Semaphore(zk, path, 200);
  const calls = Array.from({ length: 220 }, () => track(semaphore.acquire()));
  const grants = await Promise.all(calls.slice(0, 200));
  await settle(zk);
  expect(calls.slice(200).map(({ state }) => state)).toEqual(Array(20).fill('pending'));
  expect(await childrenOf(zk, `${path}/leases`)).toHaveLength(201);
  const listings = proxy.frames.filter(
    ({ opcode, direction }) => opcode === Op.getChildren && direction === 'toServer',
  );
  expect(listings.length).toBeLessThan(20);
  await Promise.all(grants.map((grant) => grant.release()));
  await Promise.all(calls);
});

test.each([
  ['writers in one session', 1, (zk, path) => new ReadWriteLock(zk, path).write],
  ['writers in two sessions', 2, (zk, path) => new ReadWriteLock(zk, path).write],
  ['plain waiters in twenty sessions', 20, (zk, path) => new Lock(zk, path)],
])('draining 1,000 %s costs a few kilobytes a grant', async (_, sessions, open) => {
  const clients = await Promise.all(Array.from({ length: sessions }, () => rig.connectProxied()));
  const path = freshPath();
  const gate = await open(clients[0].zk, path).acquire();
  const runs = [];
  while (runs.length < 1000) {
    for (const { zk } of clients) runs.push(open(zk, path).withLock(() => {}));
    if (sessions > 1) await Promise.all(clients.map(({ zk }) => zk.ping()));
  }
  await settle(...clients.map(({ zk }) => zk));
  const proxies = clients.map(({ proxy }) => proxy);
  for (const proxy of proxies) proxy.takeFrames();
  await gate.release();
  await Promise.all(runs);
  // A listing for each grant would be 30 kB.
  expect(replyBytes(proxies) / runs.length).toBeLessThan(5000);
});
