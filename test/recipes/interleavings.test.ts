// Narrow orders of events, each forced with a proxy or a blocked event loop.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { until } from '../../rig/until.js';
import { digestId, Lock, OwnerLock, Permission } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const isListing = ({ opcode, direction }) => opcode === Op.getChildren && direction === 'toServer';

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
  const { now } = Date;
  Date.now = () => now() + 5000;
  const released = stale.release();
  Date.now = now;
  proxy.release();
  await released;
  await settle(zk, other);
  expect((await other.exists(next.path))?.czxid).toBe(next.token);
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
  const { now } = Date;
  Date.now = () => now() + 5000;
  try {
    proxy.hold('toClient');
    const [attempt, nested] = [lock.tryAcquire(), lock.acquire().catch(({ code }) => code)];
    await aborted(grant.signal);
    expect([await attempt, await nested]).toEqual([null, 'LOCK_LOST']);
  } finally {
    Date.now = now;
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
  ['Lock', (zk, path) => new Lock(zk, path)],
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
  expect(await childrenOf(zk, path)).toEqual([]);
  await until('the sweep', async () => !(await zk.exists(path)));
});
