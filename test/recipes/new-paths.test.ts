// A lock whose directory is missing. These tests count frames, in sessions too long for a probe to fall among them.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock, Permission, ReadWriteLock, Semaphore } from '../../src/index.js';
import { NewPaths } from '../../src/recipes/queue/new-paths.js';
import { until } from '../../src/testing/until.js';
import {
  childrenOf,
  freshPath,
  isLockCreate,
  isWork,
  nth,
  quiet,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';

const rig = useServer({ tickTime: 2000, containerSweepMs: 200 });

/** A client that has just taken two locks on new paths under `parent`. */
async function accustomed(options = {}) {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 40_000 });
  const { path: parent } = await zk.create(freshPath());
  for (const name of ['first', 'second']) await new Lock(zk, `${parent}/${name}`, options).withLock(() => {});
  await settle(zk);
  proxy.takeFrames();
  const isProbe = ({ opcode, bytes }) => opcode === Op.multi && bytes.readInt32BE(12) === 13;
  const sent = () =>
    proxy
      .takeFrames()
      .filter((frame) => isWork(frame) && !isProbe(frame) && frame.opcode !== Op.getData)
      .map(({ opcode }) => opcode);
  return { zk, proxy, parent, sent };
}

test.each([{}, { key: 'k' }, { layout: 'kazoo' }])(
  'a lock on a new path is granted on one write, whose zxid is its token (%j)',
  async (options) => {
    const { zk, parent, sent } = await accustomed(options);
    const grant = await new Lock(zk, `${parent}/order`, options).acquire();
    expect(sent()).toEqual([Op.multi]);
    expect((await zk.exists(grant.path)).czxid).toBe(grant.token);
    const rival = track(new Lock(await rig.connect(), `${parent}/order`, options).acquire());
    await until('the rival to queue', async () => (await childrenOf(zk, `${parent}/order`)).length === 2);
    expect([grant.held, rival.state]).toEqual([true, 'pending']);
    await grant.release();
    expect((await rival).token).toBeGreaterThan(grant.token);
  },
);

test('the directories of keyed and kazoo locks outlast the sweep that takes the others', async () => {
  const { zk, parent } = await accustomed();
  const kinds = { keyed: { key: 'k' }, kazoo: { layout: 'kazoo' }, plain: {} };
  for (const [name, options] of Object.entries(kinds))
    await new Lock(zk, `${parent}/${name}`, options).withLock(() => {});
  await until('the sweep', async () => !(await zk.exists(`${parent}/plain`)));
  expect((await zk.getChildren(parent)).filter((name) => name in kinds).sort()).toEqual(['kazoo', 'keyed']);
});

test('the first lock under a parent takes two writes, and a path that was just used is joined as usual', async () => {
  const { zk, sent } = await accustomed();
  const { path: parent } = await zk.create(freshPath());
  const lock = new Lock(zk, `${parent}/a`, { layout: 'kazoo' });
  sent();
  await lock.withLock(() => expect(sent()).toEqual([Op.create2, Op.getChildren, Op.multi]));
  await lock.withLock(() => expect(sent()).toEqual([Op.delete, Op.create2, Op.getChildren]));
});

test('a wrong guess queues behind the holder, and its callers keep their order', async () => {
  const { zk, parent } = await accustomed();
  const holder = await new Lock(await rig.connect(), `${parent}/taken`).acquire();
  const order = [];
  const turns = [0, 1, 2].map((index) => new Lock(zk, `${parent}/taken`).withLock(() => order.push(index)));
  await settle(zk);
  expect(order).toEqual([]);
  await holder.release();
  await Promise.all(turns);
  expect(order).toEqual([0, 1, 2]);
});

test('a directory that exists is used where the client may not make one, and a missing one gives NO_AUTH', async () => {
  const { zk, parent } = await accustomed();
  await zk.create(`${parent}/given`);
  await zk.setACL(parent, [{ scheme: 'world', id: 'anyone', perms: Permission.READ }]);
  expect(await new Lock(zk, `${parent}/given`).withLock(({ held }) => held)).toBe(true);
  await expect(new Lock(zk, `${parent}/missing`).acquire()).rejects.toMatchObject({ code: 'NO_AUTH' });
});

test.each(['request', 'reply'])('a lost %s leaves one node, and that one is granted', async (what) => {
  const { zk, proxy, parent } = await accustomed();
  const dropped = proxy.drop(({ bytes, ...frame }) => isLockCreate(frame) && bytes.includes('/cut'), what);
  const grant = await new Lock(zk, `${parent}/cut`).acquire();
  await dropped;
  await quiet(zk);
  expect((await zk.getChildren(`${parent}/cut`)).map((name) => `${parent}/cut/${name}`)).toEqual([grant.path]);
});

test.each([
  ['lock', 1, (zk, path) => new Lock(zk, path)],
  ['writer', 1, (zk, path) => new ReadWriteLock(zk, path).write],
  ['semaphore', 2, (zk, path) => new Semaphore(zk, path, 2)],
])('clients that race for each new %s, under missing parents too, keep to its limit', async (_, limit, open) => {
  const clients = await Promise.all([0, 1, 2, 3].map(() => rig.connect()));
  const parent = freshPath();
  let most = 0;
  for (let round = 0; round < 20; round++) {
    let inside = 0;
    const work = (zk) => async () => {
      most = Math.max(most, ++inside);
      await settle(zk);
      inside--;
    };
    await Promise.all(clients.map((zk) => open(zk, `${parent}/${round >> 2}/${round}`).withLock(work(zk))));
  }
  expect(most).toBe(limit);
});

test('what a client remembers of its paths is bounded', async () => {
  const paths = NewPaths.of(linkOf(await rig.connect()));
  for (let order = 0; order < 10_000; order++) paths.learn(`/orders/${order}`, true);
  expect([0, 9_999, 10_000].map((order) => paths.isLikelyNew(`/orders/${order}`))).toEqual([true, false, true]);
});

test("callers who swap places while a semaphore's directory is made take their permits in the order of the queue", async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const gate = await new Lock(other, `${path}/locks`).acquire();
  await other.create(`${path}/leases`);
  const semaphore = new Semaphore(zk, path, 5);
  // The second caller is told that the directory is missing, and so joins after the third.
  void proxy.fail(nth(1, isLockCreate), -101);
  const calls = [0, 1, 2].map(() => semaphore.acquire());
  await untilChildren(other, `${path}/locks`, 4);
  await gate.release();
  const [first, second, third] = (await Promise.all(calls)).map(({ token }) => token);
  expect([first < third, third < second]).toEqual([true, true]);
});
