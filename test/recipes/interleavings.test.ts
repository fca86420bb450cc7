// Narrow orders of events, each forced with a proxy or a blocked event loop.
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { now } from '../../src/client/session/clock.js';
import { Connection } from '../../src/client/session/connection.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { digestId, Lock, OwnerLock, Permission, ReadWriteLock, Semaphore } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
/** Moves on the clocks that run through a suspend. */
function feignSuspend(ms) {
  const { wall, uptime } = nodeHost;
  Object.assign(nodeHost, { wall: () => wall() + ms, uptime: () => uptime() && uptime() + ms });
  return () => Object.assign(nodeHost, { wall, uptime });
}

const NO_AUTH = -102;
const isListing = ({ opcode, direction }) =>
  (opcode === Op.getChildren || opcode === Op.getChildren2) && direction === 'toServer';

test.each(['persistent', 'unreadable'])(
  'an OwnerLock whose refusal is lost does not delete the %s node in its way',
  async (kind) => {
    const other = await rig.connect({ auth: [{ scheme: 'digest', credentials: 'a:b' }] });
    const { zk, proxy } = await rig.connectProxied();
    const path = freshPath();
    const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }];
    await other.create(path, 'theirs', kind === 'persistent' ? {} : { ephemeral: true, acl });
    proxy.drop(({ opcode }) => opcode === Op.multi, 'reply');
    await expect(new OwnerLock(zk, path, { taskId: 1 }).acquire()).rejects.toMatchObject({ path });
    await settle(zk);
    expect((await other.getData(path)).data.toString()).toBe('theirs');
  },
);

test("an OwnerLock released before the news of an outside delete is read leaves the next owner's node", async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const stale = await new OwnerLock(zk, path, { taskId: 1 }).acquire();
  proxy.hold('toClient');
  await other.delete(path);
  const next = await new OwnerLock(other, path, { taskId: 2 }).acquire();
  const released = stale.release();
  proxy.release();
  await released;
  await settle(zk, other);
  expect(next.held).toBe(true);
});

test('a keyed lock released after a lapse leaves the node that has since been given its name', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied({ sessionTimeoutMs: 4000 }), await rig.connect()];
  const path = freshPath();
  const stale = await new Lock(zk, path, { key: 'k' }).acquire();
  await until('its watch', async () => (await rig.server.watchCount()) === 1);
  proxy.hold('toClient');
  await other.delete(path, { recursive: true });
  const next = await new Lock(other, path, { key: 'k' }).acquire();
  expect(next.path).toBe(stale.path);
  const restoreClocks = feignSuspend(5000);
  const released = stale.release();
  restoreClocks();
  proxy.release();
  await released;
  await settle(zk, other);
  expect((await other.exists(next.path))?.czxid).toBe(next.token);
});

async function keyedLockHeldElsewhere() {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const [ours, theirs] = [new Lock(zk, path, { key: 'k' }), new Lock(other, path, { key: 'k' })];
  await theirs.acquire();
  /** Replaces the directory, and gives the other client the lock with this number in the new one. */
  const remake = async (sequence) => {
    await other.delete(path, { recursive: true });
    for (let used = 0; used < sequence; used++) await theirs.withLock(() => {});
    const holder = await theirs.acquire();
    expect(holder.path).toBe(`${path}/k_000000000${sequence}`);
    return holder;
  };
  return { zk, proxy, other, path, ours, remake };
}

test.each(['waits', 'has given up'])(
  'a keyed node is not taken for gone when the caller of its namesake %s',
  async (kind) => {
    const { zk, proxy, other, path, ours, remake } = await keyedLockHeldElsewhere();
    const first = ours.withLock(() => {});
    await settle(zk);
    // The first caller joins again, with a listing, before the second has heard its number.
    proxy.hold('toClient');
    await other.delete(`${path}/k_0000000001`);
    const controller = new AbortController();
    const second = ours.withLock(() => {}, { signal: controller.signal }).catch(({ name }) => name);
    await until('the second node', () => other.exists(`${path}/k_0000000002`));
    if (kind === 'has given up') {
      controller.abort();
      void proxy.fail(({ opcode }) => opcode === Op.delete, NO_AUTH);
    }
    const holder = await remake(1);
    proxy.release();
    const lastJoined = kind === 'waits' ? 'k_0000000003' : 'k_0000000002';
    await until('the callers to join again', () => other.exists(`${path}/${lastJoined}`));
    await settle(zk);
    await holder.release();
    expect(await Promise.all([first, second])).toEqual([undefined, kind === 'waits' ? undefined : 'AbortError']);
    expect(await childrenOf(other, path)).toEqual([]);
  },
);

test("the delete of a keyed node that was never watched does not hide another client's namesake", async () => {
  const { zk, proxy, other, path, ours, remake } = await keyedLockHeldElsewhere();
  const first = track(ours.acquire());
  await settle(zk);
  proxy.hold('toClient');
  await other.delete(`${path}/k_0000000001`);
  const controller = new AbortController();
  track(ours.acquire({ signal: controller.signal }));
  await until('the second node', () => other.exists(`${path}/k_0000000002`));
  controller.abort();
  const holder = await remake(2);
  const refused = proxy.fail(({ opcode }) => opcode === Op.delete, NO_AUTH);
  proxy.release();
  await refused;
  await settle(zk);
  await settle(zk);
  expect([first.state, holder.held]).toEqual(['pending', true]);
  await holder.release();
  await (await first).release();
  expect(await childrenOf(other, path)).toEqual([]);
});

test("a listing that shows another client's namesake does not grant a keyed node that has gone", async () => {
  const { zk, proxy, other, path, ours, remake } = await keyedLockHeldElsewhere();
  const first = track(ours.acquire());
  await settle(zk);
  proxy.hold('toClient');
  await other.delete(`${path}/k_0000000001`);
  const second = track(ours.acquire());
  await until('the second node', () => other.exists(`${path}/k_0000000002`));
  const holder = await remake(2);
  proxy.release();
  await until('the first to join again', () => other.exists(`${path}/k_0000000003`));
  await settle(zk);
  await settle(zk);
  expect([first.state, second.state]).toEqual(['pending', 'pending']);
  await holder.release();
  await (await first).release();
  await (await second).release();
});

test("a keyed node is not granted while its client's delete of a namesake is on its way", async () => {
  const { zk, proxy, other, path, ours, remake } = await keyedLockHeldElsewhere();
  const controller = new AbortController();
  track(ours.acquire({ signal: controller.signal }));
  await settle(zk);
  await settle(zk);
  // The read that comes before the delete still finds the node, and its reply is late.
  const checked = proxy.holdFrom(({ opcode, direction }) => opcode === Op.getData && direction === 'toClient');
  controller.abort();
  await checked;
  await (await remake(0)).release();
  const next = ours.acquire();
  await until('the namesake', () => other.exists(`${path}/k_0000000001`));
  proxy.release();
  const grant = await next;
  await settle(zk);
  expect((await other.exists(grant.path))?.czxid).toBe(grant.token);
});

test.for([
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['keyed Lock', (zk, path) => new Lock(zk, path, { key: 'k' })],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, path, { taskId: 1 })],
])("a %s whose own watch is spent is lost as soon as the user's watch tells of the delete", async ([, lockAt]) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const grant = await lockAt(zk, freshPath()).acquire();
  await until('its watch', () => proxy.frames.some(({ opcode, request }) => opcode === Op.getData && request));
  // A write does not spend a watch on the children.
  const heldWhenTold = new Promise((resolve) => void zk.getChildren(grant.path, { watch: () => resolve(grant.held) }));
  await settle(zk);
  const rewatched = proxy.holdFrom(({ opcode, direction }) => opcode === Op.getData && direction === 'toServer');
  await other.setData(grant.path, 'let go');
  await rewatched;
  await other.delete(grant.path);
  expect(await heldWhenTold).toBe(false);
  proxy.release();
  await grant.release();
});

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

test('re-entering an OwnerLock whose grant has lapsed fails, and does not wait for itself', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const lock = new OwnerLock(zk, freshPath(), { taskId: 1 });
  const grant = await lock.acquire();
  const restoreClocks = feignSuspend(5000);
  try {
    proxy.hold('toClient');
    const [attempt, nested] = [lock.tryAcquire(), lock.acquire().catch(({ code }) => code)];
    await aborted(grant.signal);
    expect([await attempt, await nested]).toEqual([null, 'LOCK_LOST']);
  } finally {
    restoreClocks();
    proxy.release();
  }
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

test("a stall between a call and its write is not taken for the server's silence", async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  proxy.delay(50);
  await zk.ping();
  await new Promise(setImmediate);
  const creating = zk.create(freshPath());
  block(2100);
  await expect(creating).resolves.toBeDefined();
});

test('a persistent watch loses no event while a recursive one is being added to its path', async () => {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath());
  const plain = zk.watch(path);
  await Promise.all([plain.ready, zk.create(`${path}/a`), zk.watch(path, { recursive: true }).ready]);
  await zk.setData(path, 'x');
  expect((await plain.next()).value).toEqual({ type: 'childrenChanged', path });
});

test.each([
  ['Lock', (zk, path) => new Lock(zk, `${path}/job`)],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, `${path}/job`, { taskId: 1 })],
])('a %s that is aborted while its directory is made leaves no container behind', async (_, lockOn) => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const controller = new AbortController();
  const making = proxy.holdFrom(({ opcode }) => opcode === Op.createContainer);
  const waiter = lockOn(zk, path).acquire({ signal: controller.signal });
  await making;
  controller.abort('stop');
  await expect(waiter).rejects.toBe('stop');
  proxy.release();
  await settle(zk);
  expect(await childrenOf(zk, `${path}/job`)).toEqual([]);
  await until('the sweep', async () => !(await zk.exists(path)));
});

test.for([
  ['the news', ({ zk, proxy }) => settle(zk).then(() => proxy.hold('toClient'))],
  [
    "its watch's reply",
    ({ proxy }) => proxy.holdFrom(({ opcode, direction }) => opcode === Op.getData && direction === 'toClient'),
  ],
])('a keyed waiter that gives up before it has read %s leaves the next node of its name', async ([, stall]) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const lock = new Lock(other, path, { key: 'k' });
  await lock.acquire();
  const controller = new AbortController();
  track(new Lock(zk, path, { key: 'k' }).acquire({ signal: controller.signal }));
  await stall({ zk, proxy });
  await other.delete(path, { recursive: true });
  await lock.withLock(() => {});
  const next = await lock.acquire();
  expect(next.path).toBe(`${path}/k_0000000001`);
  controller.abort();
  proxy.release();
  await settle(zk, other);
  expect((await other.exists(next.path))?.czxid).toBe(next.token);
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

test('an OwnerLock is re-entered through an outage, and after the local address has changed', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const lock = new OwnerLock(zk, freshPath(), { taskId: 1 });
  const { path, token } = await lock.acquire();
  const rereading = proxy.holdFrom(({ opcode }) => opcode === Op.getData);
  await (await rig.connect()).setData(path, 'x');
  await rereading;
  const duringOutage = lock.acquire({ timeoutMs: 5000 });
  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  expect((await duringOutage).token).toBe(token);
  const address = vi.spyOn(Connection.prototype, 'localAddress', 'get').mockReturnValue('::1');
  onTestFinished(() => address.mockRestore());
  await proxy.heal();
  await settle(zk);
  expect((await lock.tryAcquire())?.token).toBe(token);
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

test('a watch listener is not called once an earlier one has closed the client', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const late = vi.fn();
  await zk.exists(path, { watch: () => zk.close() });
  await zk.exists(path, { watch: late });
  await zk.create(path);
  expect([zk.state, late.mock.calls]).toEqual(['closed', []]);
});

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

test('requests that fail, and so prove nothing to the lease, do not put off the ping', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const ping = track(proxy.nextFrame(({ opcode }) => opcode === Op.ping));
  const leaseEnd = performance.now() + 3600;
  while (ping.state === 'pending' && performance.now() < leaseEnd) await zk.exists('/missing');
  expect(ping.state).toBe('fulfilled');
});

test('a lock that is taken after a stall outlives the lease from before it', async () => {
  const [first, second] = await Promise.all([0, 1].map(() => rig.connect({ sessionTimeoutMs: 4000 })));
  const oldLeaseEnd = performance.now() + 4000;
  block(2600);
  const locks = [new Lock(first, freshPath()), new OwnerLock(second, freshPath(), { taskId: 1 })];
  const grants = await Promise.all(locks.map((lock) => lock.acquire()));
  await until('the old lease to end', () => performance.now() > oldLeaseEnd);
  expect(grants.map(({ held }) => held)).toEqual([true, true]);
});

test('a lock that is taken after 0.45 T without replies waits for a new proof', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const { path } = await zk.create(freshPath());
  proxy.hold('toClient');
  const heldUntil = performance.now() + 1800;
  const acquired = new Lock(zk, path).acquire();
  await until('the end of the hold', () => performance.now() > heldUntil);
  proxy.release();
  await acquired;
  const oldLeaseEnd = heldUntil + 1800;
  const leaseEnd = performance.now() + linkOf(zk).lease.lease.remainingMs(now(nodeHost));
  expect(leaseEnd).toBeGreaterThan(oldLeaseEnd + 250);
});

test('a waiter whose turn comes as its idle lease runs out is granted only once that is renewed', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied({ sessionTimeoutMs: 4000 }), await rig.connect()];
  const { lease } = linkOf(zk).lease;
  const path = freshPath();
  await other.create(path);
  await until('the last tenth of the lease', () => lease.remainingMs(now(nodeHost)) < 400);
  proxy.delay(10);
  await new Lock(zk, path).acquire();
  expect(lease.remainingMs(now(nodeHost))).toBeGreaterThanOrEqual(400);
});
