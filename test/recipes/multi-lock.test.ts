import { once } from 'node:events';
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { seededRandom } from '../../rig/random.js';
import { digestId, Lock, MultiLock, Permission } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const pathsOf = (...names) => {
  const root = freshPath();
  return names.map((name) => `${root}/${name}`);
};
const isJoin = ({ opcode, direction, bytes }) =>
  opcode === Op.multi && direction === 'toServer' && bytes.includes('-lock-') && !/-lock-\d/.test(bytes.toString());
const queuesOf = (zk, paths) => Promise.all(paths.map((path) => childrenOf(zk, path)));

test('it joins all queues in one transaction, counts a path once, and names its nodes in sorted order', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const [a, b] = pathsOf('a', 'b');
  const lock = new MultiLock(zk, [b, a, b]);
  await (await lock.acquire()).release();
  proxy.takeFrames();

  const grant = await lock.acquire();
  expect(proxy.frames.filter(isJoin)).toHaveLength(1);
  const [[first], [second]] = await queuesOf(zk, [a, b]);
  expect([grant.path, ...grant.paths]).toEqual([`${a}/${first}`, `${a}/${first}`, `${b}/${second}`]);
  for (const path of grant.paths) expect((await zk.exists(path)).czxid).toBe(grant.token);
  await grant.release();
  expect(await queuesOf(zk, [a, b])).toEqual([[], []]);
});

test.each([1, 2])(
  'transfers in any order, beside plain locks, neither deadlock nor overlap (seed %i)',
  async (seed) => {
    const random = seededRandom(seed);
    const accounts = pathsOf(...'abcde');
    const clients = await Promise.all([1, 2, 3].map(() => rig.connect()));
    const busy = new Set();
    const latest = new Map();
    const faults = [];
    const transfer = (zk) => {
      const paths = Array.from({ length: 1 + random.int(3) }, () => random.pick(accounts));
      const lock = paths.length === 1 ? new Lock(zk, paths[0]) : new MultiLock(zk, paths);
      return lock.withLock(async ({ token }) => {
        for (const path of new Set(paths)) {
          if (busy.has(path) || token <= (latest.get(path) ?? 0n)) faults.push(path);
          busy.add(path);
          latest.set(path, token);
        }
        await zk.ping();
        for (const path of paths) busy.delete(path);
      });
    };
    const task = async (zk) => {
      for (let turn = 0; turn < 12; turn++) await transfer(zk);
    };
    await Promise.all(clients.flatMap((zk) => [1, 2, 3, 4].map(() => task(zk))));
    expect([faults, latest.size]).toEqual([[], accounts.length]);
    expect((await queuesOf(clients[0], accounts)).flat()).toEqual([]);
  },
);

test('a try, a timeout and an abort each leave nothing', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const [a, b] = pathsOf('a', 'b');
  const holder = await new Lock(other, b).acquire();
  const lock = new MultiLock(zk, [a, b]);
  expect(await lock.tryAcquire()).toBeNull();
  expect((await queuesOf(zk, [a, b])).flat()).toHaveLength(1);
  await expect(lock.acquire({ timeoutMs: 40 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT', path: a });
  await expect(lock.acquire({ signal: AbortSignal.timeout(1) })).rejects.toMatchObject({ name: 'TimeoutError' });
  await settle(zk);
  expect((await queuesOf(zk, [a, b])).flat()).toHaveLength(1);
  await holder.release();
  expect(await lock.tryAcquire()).not.toBeNull();
});

test('if a node vanishes before the grant, all go and join again together', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const [a, b] = pathsOf('a', 'b');
  const holder = await new Lock(other, b).acquire();
  const waiter = track(new MultiLock(zk, [a, b]).acquire());
  await untilChildren(other, b, 2);
  await settle(zk);
  const [name] = await other.getChildren(a);
  const { czxid } = await other.exists(`${a}/${name}`);
  await other.delete(`${a}/${name}`);
  await settle(zk);
  expect(waiter.state).toBe('pending');
  await holder.release();
  const grant = await waiter;
  expect(grant.token).toBeGreaterThan(czxid);
  expect((await queuesOf(zk, [a, b])).flat()).toHaveLength(2);
  for (const path of grant.paths) expect((await zk.exists(path)).czxid).toBe(grant.token);
});

test('if a node vanishes after the grant, the grant is lost and the others stay until the release', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const paths = pathsOf('a', 'b', 'c');
  const grant = await new MultiLock(zk, paths).acquire();
  await other.delete(grant.paths[1]);
  expect((await aborted(grant.signal)).code).toBe('LOCK_LOST');
  await settle(zk);
  expect((await queuesOf(zk, paths)).map(({ length }) => length)).toEqual([1, 0, 1]);
  await grant.release();
  expect((await queuesOf(zk, paths)).flat()).toEqual([]);
});

test.each(['request', 'reply'])('a join whose %s is lost leaves one node in each queue', async (what) => {
  const { zk, proxy } = await rig.connectProxied();
  const paths = pathsOf('a', 'b');
  const lock = new MultiLock(zk, paths);
  await (await lock.acquire()).release();
  const dropped = proxy.drop(isJoin, what);
  const grant = await lock.acquire();
  await dropped;
  await settle(zk);
  expect((await queuesOf(zk, paths)).flatMap(([name, ...rest], at) => [`${paths[at]}/${name}`, ...rest])).toEqual(
    grant.paths,
  );
});

test('a path that may not be written fails the acquire by name, and leaves nothing', async () => {
  const zk = await rig.connect();
  const owner = await rig.connect({ auth: [{ scheme: 'digest', credentials: 'a:b' }] });
  const [a, b] = [freshPath('a'), freshPath('b')];
  await owner.create(a, '');
  await owner.create(b, '', { acl: [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }] });
  await expect(new MultiLock(zk, [a, b]).acquire()).rejects.toMatchObject({ code: 'NO_AUTH', path: b });
  expect((await queuesOf(owner, [a, b])).flat()).toEqual([]);
});

test('300 missing directories cost two transactions, and a long chain that waits out an outage is served', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const paths = pathsOf(...Array(300).keys());
  await (await new MultiLock(zk, paths).acquire()).release();
  expect(proxy.frames.filter(isJoin).length).toBeLessThanOrEqual(3);

  const dropped = once(zk, 'state');
  proxy.refuse();
  await dropped;
  const order = [];
  const chain = paths.slice(1).map((path, at) => new MultiLock(zk, [path, paths[at]]).withLock(() => order.push(at)));
  await proxy.heal();
  await Promise.all(chain);
  expect(order).toEqual([...chain.keys()]);
});

test.each([
  [['/a'], { key: 'k' }, /unknown option "key"/],
  ['/a', {}, /paths must be an array/],
  [[], {}, /at least one/],
  [['/a', 'b'], {}, /"b"/],
  [['/a', 7], {}, /string/],
])('%j with %j is refused by name', async (paths, options, message) => {
  const zk = await rig.connect();
  expect(() => new MultiLock(zk, paths, options)).toThrow(message);
});
