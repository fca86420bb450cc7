import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const isListing = ({ opcode, direction }) =>
  (opcode === Op.getChildren || opcode === Op.getChildren2) && direction === 'toServer';
const request = (wanted) => (frame) => frame.direction === 'toServer' && frame.opcode === wanted;
async function clientPastHalf() {
  const client = await rig.connectProxied({ maxEphemeralBytes: 60_000 });
  await client.zk.create(freshPath('x'.repeat(30_000)), null, { ephemeral: true });
  return client;
}

test('a run of local handoffs lets the event loop turn', async () => {
  const zk = await rig.connect();
  const lock = new Lock(zk, freshPath());
  const gate = await lock.acquire();
  let finished = 0;
  const runs = Array.from({ length: 20 }, () => lock.withLock(() => block(5) && finished++));
  await settle(zk);
  void gate.release();
  await new Promise(setImmediate);
  expect(finished).toBeLessThan(5);
  await Promise.all(runs);
});

test('a crowd of waiters that gives up does not list the queue once each', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  await new Lock(await rig.connect(), path).acquire();
  const controller = new AbortController();
  const waits = Array.from({ length: 300 }, () => new Lock(zk, path).acquire({ signal: controller.signal }));
  await settle(zk);
  controller.abort();
  await Promise.allSettled(waits);
  await untilChildren(await rig.connect(), path, 1);
  expect(proxy.frames.filter(isListing)).toHaveLength(1);
});

test('a listing over the receive limit fails the acquires, and leaves no node and no reconnect loop', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied({ maxResponseBytes: 2048 }), await rig.connect()];
  const path = freshPath();
  await Promise.all(
    Array.from({ length: 100 }, (_, index) =>
      other.create(`${path}/${'x'.repeat(40)}${index}`, null, { parents: true }),
    ),
  );
  const outcomes = await Promise.allSettled([new Lock(zk, path).acquire(), new Lock(zk, path).acquire()]);
  expect(outcomes.map(({ reason }) => reason.code)).toEqual(['PROTOCOL_ERROR', 'PROTOCOL_ERROR']);
  await untilChildren(other, path, 100);
  await settle(zk);
  expect(proxy.frames.filter(isListing)).toHaveLength(2);
});

test.each([
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['OwnerLock', (zk, path, taskId) => new OwnerLock(zk, path, { taskId })],
])('a loop that tries a %s until it succeeds lets the local holder finish', async (_, lockOn) => {
  const zk = await rig.connect();
  const path = freshPath();
  const holder = await lockOn(zk, path, 1).acquire();
  setImmediate(() => holder.release());
  let attempts = 0;
  while (++attempts < 100 && !(await lockOn(zk, path, 2).tryAcquire()));
  expect(attempts).toBeLessThan(100);
});

test.each([
  ['free read lock', (zk, path) => new ReadWriteLock(zk, path).read, false, 500],
  ['read lock behind a writer', (zk, path) => new ReadWriteLock(zk, path).read, true, 0],
  ['semaphore', (zk, path) => new Semaphore(zk, path, 3), false, 3],
  ['large semaphore', (zk, path) => new Semaphore(zk, path, 400), false, 400],
])('a burst of tries on a %s shares a few listings', async (_, lockOn, hasWriter, granted) => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  if (hasWriter) await new ReadWriteLock(await rig.connect(), path).write.acquire();
  const grants = await Promise.all(Array.from({ length: 500 }, () => lockOn(zk, path).tryAcquire()));
  expect(grants.filter(Boolean)).toHaveLength(granted);
  expect(proxy.frames.filter(isListing).length).toBeLessThan(8);
});

test('a try behind a local waiter that is blocked gives null', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  await new Lock(zk, path).acquire();
  track(new Lock(zk, path).acquire());
  const early = new ReadWriteLock(zk, path).read.tryAcquire();
  expect([await early, await new ReadWriteLock(zk, path).read.tryAcquire()]).toEqual([null, null]);
});

test.each([1, 300])(
  'waiters that give up one at a time behind %i others do not list the queue once each',
  async (ahead) => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
    const path = freshPath();
    for (let index = 0; index < ahead; index++) track(new Lock(other, path).acquire());
    await settle(other);
    const controllers = Array.from({ length: 200 }, () => new AbortController());
    for (const { signal } of controllers) track(new Lock(zk, path).acquire({ signal }));
    await settle(zk);
    for (const controller of controllers) {
      controller.abort();
      await new Promise(setImmediate);
      await zk.ping();
    }
    expect(proxy.frames.filter(isListing).length).toBeLessThan(8);
  },
);

test('a keyed try is not declined for a node that its own client has just given up', async () => {
  const zk = await rig.connect();
  const lock = new Lock(zk, freshPath(), { key: 'k' });
  const holder = await lock.acquire();
  const controller = new AbortController();
  track(lock.acquire({ signal: controller.signal }));
  await settle(zk);
  controller.abort();
  void holder.release();
  expect(await lock.tryAcquire()).not.toBeNull();
});

test('a burst of semaphore tries leaves room for the permits that others hold', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  for (const _ of [1, 2, 3]) await new Semaphore(other, path, 10).acquire();
  const grants = await Promise.all(Array.from({ length: 10 }, () => new Semaphore(zk, path, 10).tryAcquire()));
  expect(grants.filter(Boolean)).toHaveLength(7);
});

test.each([{}, { key: 'k' }])(
  'a try is not declined for a withdrawn node whose delete is lost (%j)',
  async (options) => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
    const path = freshPath();
    const holder = await new Lock(other, path, options).acquire();
    const lock = new Lock(zk, path, options);
    const controller = new AbortController();
    track(lock.acquire({ signal: controller.signal }));
    await settle(zk);
    proxy.hold('toClient');
    await holder.release();
    const lost = proxy.drop(({ opcode }) => opcode === Op.delete);
    const created = proxy.nextFrame(({ opcode, direction }) => opcode === Op.create2 && direction === 'toClient');
    controller.abort();
    const attempt = lock.tryAcquire();
    await Promise.race([lost, created]);
    proxy.release();
    await lost;
    expect(await attempt).not.toBeNull();
  },
);

test.each([1, 2])(
  'past half of the budget, a try behind %i blocked waiters of its client is answered',
  async (count) => {
    const [other, { zk }] = [await rig.connect(), await clientPastHalf()];
    const path = freshPath();
    await new ReadWriteLock(other, path).write.acquire();
    const { read } = new ReadWriteLock(zk, path);
    for (let index = 0; index < count; index++) track(read.acquire());
    await untilChildren(other, path, 2);
    expect(await read.tryAcquire()).toBeNull();
  },
);

test('past half of the budget, readers that enter one by one do not list the queue once each', async () => {
  const { zk, proxy } = await clientPastHalf();
  const { read } = new ReadWriteLock(zk, freshPath());
  await Promise.all(Array.from({ length: 100 }, () => read.acquire()));
  expect(proxy.frames.filter(request(Op.getChildren)).length).toBeLessThan(5);
});

test('a listing that is sent again after a throttled request forgets its first answer', async () => {
  const [other, { zk, proxy }] = [await rig.connect(), await rig.connectProxied()];
  const path = freshPath();
  const theirs = new Semaphore(other, path, 2);
  const [, second] = [await theirs.acquire(), await theirs.acquire()];
  const readsPermit = (frame) => request(Op.getData)(frame) && frame.path.includes('/leases/');
  const throttled = proxy.fail(readsPermit, -127);
  const waiter = new Semaphore(zk, path, 2).acquire();
  await throttled;
  await proxy.holdFrom(readsPermit);
  await second.release();
  proxy.release();
  expect((await waiter).held).toBe(true);
});

test("callers that pass a semaphore's gate together keep their order when one's create is throttled", async () => {
  const { zk, proxy } = await rig.connectProxied();
  const semaphore = new Semaphore(zk, freshPath(), 10);
  await semaphore.acquire();
  let creates = 0;
  const throttled = proxy.fail(
    ({ opcode, path }) => opcode === Op.create2 && path.includes('/leases/') && ++creates === 4,
    -127,
  );
  const grants = await Promise.all(Array.from({ length: 8 }, () => semaphore.acquire()));
  await throttled;
  const tokens = grants.map(({ token }) => token);
  expect(tokens).toEqual(tokens.toSorted((a, b) => Number(a - b)));
});
