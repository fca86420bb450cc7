// Grants at the edges of the lease: after a stall, a suspend or an outage.
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { now } from '../../src/client/session/clock.js';
import { Connection } from '../../src/client/session/connection.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer();
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
/** Moves on the clocks that run through a suspend. */
function feignSuspend(ms) {
  const { wall, uptime } = nodeHost;
  Object.assign(nodeHost, { wall: () => wall() + ms, uptime: () => uptime() && uptime() + ms });
  return () => Object.assign(nodeHost, { wall, uptime });
}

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

test("a stall between a call and its write is not taken for the server's silence", async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  proxy.delay(50);
  await zk.ping();
  await new Promise(setImmediate);
  const creating = zk.create(freshPath());
  block(2100);
  await expect(creating).resolves.toBeDefined();
});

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

test('a lock that is taken after 0.45 T without replies is kept', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const { path } = await zk.create(freshPath());
  proxy.hold('toClient');
  const heldUntil = performance.now() + 1800;
  const acquired = new Lock(zk, path).acquire();
  await until('the end of the hold', () => performance.now() > heldUntil);
  proxy.release();
  const grant = await acquired;
  await until('the end of the old lease', () => performance.now() > heldUntil + 2000);
  expect(grant.held).toBe(true);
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
