import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { digestId, Lock, OwnerLock, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
/** Moves on the clocks that run through a suspend. */
function feignSuspend(ms) {
  const { wall, uptime } = nodeHost;
  Object.assign(nodeHost, { wall: () => wall() + ms, uptime: () => uptime() && uptime() + ms });
  return () => Object.assign(nodeHost, { wall, uptime });
}
const NO_AUTH = -102;
const _request = (wanted) => (frame) => frame.direction === 'toServer' && frame.opcode === wanted;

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

test('a lost keyed create that has the name of a former node of ours is found', async () => {
  const [other, { zk, proxy }] = [await rig.connect(), await rig.connectProxied()];
  const path = freshPath();
  const lock = new Lock(zk, path, { key: 'k' });
  const first = await lock.acquire();
  proxy.hold('toClient');
  await other.delete(first.path);
  await other.delete(path);
  await other.create(path, null);
  const next = lock.acquire();
  await untilChildren(other, path, 1);
  proxy.cut();
  await proxy.heal();
  const { path: held } = await next;
  expect((await childrenOf(other, path)).map((name) => `${path}/${name}`)).toEqual([held]);
});
