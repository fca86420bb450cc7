// Rare meetings of a full session, a throttling server, garbled frames and reused names.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock, Permission, ReadWriteLock, Semaphore } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });
const GARBLED_LENGTH = Buffer.from([0x7f, 0, 0, 0]);
const request = (wanted) => (frame) => frame.direction === 'toServer' && frame.opcode === wanted;

async function clientPastHalf() {
  const client = await rig.connectProxied({ maxEphemeralBytes: 60_000 });
  await client.zk.create(freshPath('x'.repeat(30_000)), null, { ephemeral: true });
  return client;
}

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

test.each([
  ['a delete', Op.delete, {}],
  ['the create of a lingering acquire that was aborted', Op.create2, { linger: true }],
])('a garbled length in place of the reply to %s leaves no node', async (_, opcode, options) => {
  const [other, { zk, proxy }] = [await rig.connect(), await rig.connectProxied()];
  const path = freshPath();
  await zk.create(path, null);
  const stop = new AbortController();
  const held = proxy.holdFrom(request(opcode));
  const run = track(new Lock(zk, path, options).withLock(() => {}, { signal: stop.signal }));
  await held;
  stop.abort();
  proxy.inject(GARBLED_LENGTH);
  await once(zk, 'state');
  proxy.cut();
  await proxy.heal();
  await run.catch(() => {});
  await settle(zk);
  expect(await new Lock(other, path).tryAcquire()).not.toBeNull();
});

test.each(['b', 'b/c'])('a MultiLock that is refused at %s leaves no directory that is never swept', async (denied) => {
  const zk = await rig.connect();
  const root = freshPath();
  await zk.create(root, null);
  await zk.create(`${root}/b`, null, { acl: [{ scheme: 'world', id: 'anyone', perms: Permission.READ }] });
  const lock = new MultiLock(zk, [`${root}/a`, `${root}/${denied}`]);
  await expect(lock.acquire()).rejects.toMatchObject({ code: 'NO_AUTH' });
  await settle(zk);
  await until('the sweep', async () => !(await zk.exists(`${root}/a`)));
});
