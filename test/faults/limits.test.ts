import { expect, test } from 'vitest';
import { linkOf } from '../../src/client/link.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { failureOf, freshPath, isWork, quiet, untilState, useServer } from '../support/fixture.js';
import { bytesMovedBy } from './bytes-moved.js';
import { RECIPES } from './recipes.js';
import { Scene } from './scene.js';

const rig = useServer();
const SERVER_LIMIT = 1_048_575;
const MIB = 2 ** 20;

async function nodeWith(zk, data) {
  return (await zk.create(freshPath(), data)).path;
}

const OVERSIZED = {
  setData: (zk, path) => zk.setData(path, Buffer.alloc(MIB)),
  create: (zk, path) => zk.create(`${path}/child`, Buffer.alloc(MIB)),
  'a multi of small parts': (zk, path) =>
    zk.multi(Array.from({ length: 110 }, () => ({ op: 'setData', path, data: Buffer.alloc(10_000) }))),
  'a watched read': (zk) => zk.exists(`/${'n'.repeat(MIB)}`, { watch() {} }),
  "a Lock's identity": (zk, path) => new Lock(zk, path, { identity: 'n'.repeat(MIB) }).acquire(),
  "an OwnerLock's owner": (zk, path) => new OwnerLock(zk, `${path}/lock`, { owner: 'n'.repeat(MIB) }).acquire(),
};

test.for(Object.keys(OVERSIZED))(
  'over 1 MiB, %s is refused unsent, and the connection and its locks are untouched',
  async (kind) => {
    const { zk, proxy } = await rig.connectProxied();
    const path = await nodeWith(zk, 'small');
    const scenes = RECIPES.map((recipe) => new Scene(recipe, zk));
    const grants = await Promise.all(scenes.map((scene) => scene.acquire(zk)));

    const [before, error, after] = await Promise.all([
      zk.getData(path),
      failureOf(OVERSIZED[kind](zk, path)),
      zk.getData(path),
    ]);
    expect(error).toMatchObject({ code: 'REQUEST_TOO_LARGE', message: expect.stringContaining('maxRequestBytes') });
    expect(after).toEqual(before);
    for (const [index, scene] of scenes.entries()) await scene.expectHolder(zk, grants[index]);
    expect(Math.max(...proxy.frames.map(({ bytes }) => bytes.length))).toBeLessThan(1000);
    expect(proxy.connectionCount).toBe(1);
  },
);

test.for([
  { limit: SERVER_LIMIT, options: {} },
  { limit: 4096, options: { maxRequestBytes: 4096 } },
])('a request of exactly $limit bytes is served, and one byte more is refused', async ({ limit, options }) => {
  const { zk, proxy } = await rig.connectProxied(options);
  const path = await nodeWith(zk, null);
  // The xid, the opcode, two lengths and the version.
  const room = limit - 5 * 4 - path.length;
  expect((await zk.setData(path, Buffer.alloc(room))).dataLength).toBe(room);
  expect(proxy.frames.findLast(isWork).bytes.readInt32BE(0)).toBe(limit);
  expect((await failureOf(zk.setData(path, Buffer.alloc(room + 1)))).code).toBe('REQUEST_TOO_LARGE');
});

test('an oversized write is refused while reconnecting, without waiting for a server', async () => {
  const { zk, proxy } = await rig.connectProxied({ connectTimeoutMs: Infinity });
  proxy.refuse();
  await untilState(zk, 'reconnecting');
  expect((await failureOf(zk.setData('/any', Buffer.alloc(MIB)))).code).toBe('REQUEST_TOO_LARGE');
});

test('a 3 MB reply in pieces of 127 bytes is right, and each byte is moved only a few times', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 60_000 });
  const contents = ['first ', 'the second ', 'and a third '].map((pattern) => Buffer.alloc(1_000_000, pattern));
  const paths = await Promise.all(contents.map((data) => nodeWith(zk, data)));
  proxy.split(127, 'toClient');

  const { result, moved } = await bytesMovedBy(() => zk.multiRead(paths.map((path) => ({ op: 'getData', path }))));
  expect(result.map(({ data }, index) => data.equals(contents[index]))).toEqual([true, true, true]);
  // The proxy's share is counted too. Joining the pieces as they come would move each byte 12,000 times.
  expect(moved / 3_000_000).toBeGreaterThan(1);
  expect(moved / 3_000_000).toBeLessThan(16);
});

test('two thousand replies in one chunk each reach their caller, and are read in place', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 60_000 });
  const root = await nodeWith(zk, null);
  const names = Array.from({ length: 2000 }, (_, index) => String(index));
  const creates = names.flatMap((name) => [`${root}/${name}`, `${root}/${name}/${name}`]);
  await zk.multi(creates.map((path) => ({ op: 'create', path })));

  proxy.hold('toClient');
  const lastReply = proxy.nextFrame(({ request }) => request?.path === `${root}/${names.at(-1)}`);
  const { connection } = linkOf(zk).dispatcher;
  const reads = new Set();
  const listings = names.map((name) => zk.getChildren(`${root}/${name}`).finally(() => reads.add(connection.readAt)));
  await lastReply;
  const { result, moved } = await bytesMovedBy(() => {
    proxy.release();
    return Promise.all(listings);
  });
  expect(result).toEqual(names.map((name) => [name]));
  expect(reads.size).toBeLessThanOrEqual(4);
  // The replies take 63,000 bytes. Copying the rest of the chunk after each would move a thousand times that.
  expect(moved).toBeLessThan(63_000);
});

test('the xid wraps from 2^31 - 1 to 1, with requests in flight and a lock held', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const grant = await new Lock(zk, freshPath()).acquire();
  const contents = ['a', 'b', 'c', 'd'];
  const paths = await Promise.all(contents.map((data) => nodeWith(zk, data)));
  await quiet(zk);

  const { connection } = linkOf(zk).dispatcher;
  const lastXid = connection.xid;
  connection.xid = 2 ** 31 - 3;
  proxy.takeFrames();
  const nodes = await Promise.all(paths.map((path) => zk.getData(path)));
  // A heartbeat may take any of the numbers, and one from before may still be on its way.
  const xids = proxy.frames.filter(({ direction, xid }) => direction === 'toServer' && xid > 0).map(({ xid }) => xid);
  const first = xids.findIndex((xid) => xid > lastXid);
  expect(xids.slice(first, first + 4)).toEqual([2 ** 31 - 2, 2 ** 31 - 1, 1, 2]);
  expect(nodes.map(({ data }) => String(data))).toEqual(contents);
  expect([grant.held, proxy.connectionCount]).toEqual([true, 1]);
});
