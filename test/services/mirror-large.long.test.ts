// Large mirrors, judged by the order and number of their requests. measure-mirror.ts has the times.
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, mirror, Permission } from '../../src/index.js';
import { nth, useServer } from '../support/fixture.js';

const SIZE = 6000;
const namesOf = (count) => Array.from({ length: count }, (_, index) => `node-${index}`);
const treeOf = (root, count) => namesOf(count).map((name) => [`${root}/${name}`, 0]);
const rig = useServer({
  sequenceCounters: Object.fromEntries([...treeOf('/wide', 60_000), ...treeOf('/big', SIZE), ...treeOf('/mixed', 500)]),
});
const sent = (op) => (frame) => frame.opcode === op && frame.direction === 'toServer';

async function setUp(root, options?) {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 30_000, ...options });
  const tree = await mirror(zk, root);
  proxy.takeFrames();
  const other = await rig.connect({ auth: [{ scheme: 'digest', credentials: 'a:b' }] });
  const count = (op) => proxy.frames.filter(sent(op)).length;
  /** Runs `action` while the mirror is cut off. */
  async function inOutage(action) {
    await Promise.all([once(zk, 'state'), proxy.refuse()]);
    await action();
    await proxy.heal();
  }
  return { proxy, tree, other, count, inOutage, lastPath: [...tree].at(-1)[0] };
}

test('a new write passes a rescan, which takes one request for a hundred small nodes', async () => {
  const { proxy, tree, other, count, lastPath } = await setUp('/big');
  const changes = tree.changes();
  const [firstBatch] = await Promise.all([proxy.holdFrom(sent(Op.multiRead)), proxy.cut()]);
  await Promise.all([proxy.nextFrame(({ opcode }) => opcode === Op.event), other.setData(lastPath, 'passes')]);
  proxy.release();
  expect((await changes.next()).value).toMatchObject({ type: 'dataChanged', path: lastPath });
  await tree.caughtUp();
  const requests = proxy.frames
    .slice(proxy.frames.indexOf(firstBatch))
    .filter(({ direction }) => direction === 'toServer');
  const read = requests.findIndex(sent(Op.getData));
  expect(requests[read].path).toBe(lastPath);
  const ahead = requests.slice(0, read).filter(sent(Op.multiRead));
  expect(ahead.length).toBeLessThanOrEqual(6);
  expect([count(Op.multiRead), count(Op.exists), count(Op.getChildren)]).toEqual([SIZE / 100, 1, 1]);
});

test('a change at the far end shows though no connection lasts for half a scan, and isCurrent waits for a whole one', async () => {
  const { proxy, tree, other, inOutage, lastPath } = await setUp('/big');
  const cutSoon = () => proxy.drop(nth(20, sent(Op.multiRead)));
  await Promise.all([cutSoon(), inOutage(() => other.setData(lastPath, 'far'))]);
  for (let cuts = 1; `${tree.get(lastPath).data}` !== 'far'; cuts++) {
    expect([tree.isCurrent, cuts < 5]).toEqual([false, true]);
    await cutSoon();
  }
  // The first node was checked on an earlier connection, which says nothing about it now.
  const [, [firstPath]] = tree;
  await proxy.nextFrame(sent(Op.multiRead));
  await inOutage(() => other.setData(firstPath, 'near'));
  await tree.caughtUp();
  expect([`${tree.get(firstPath).data}`, tree.size]).toEqual(['near', SIZE + 1]);
});

test('a first load goes on from where each cut left it', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 30_000 });
  const loading = mirror(zk, '/big');
  for (const _ of [1, 2, 3]) await proxy.drop(nth(1500, sent(Op.getData)));
  expect((await loading).size).toBe(SIZE + 1);
  const fetches = proxy.frames.filter((frame) => sent(Op.getData)(frame) && frame.path.startsWith('/big'));
  expect(fetches.length).toBeLessThanOrEqual(SIZE + 1 + 3 * 128);
});

test('a rescan in batches finds every kind of change, and leaves out the data of a large node', async () => {
  const { proxy, tree, other, inOutage } = await setUp('/mixed');
  await other.setData('/mixed/node-0', Buffer.alloc(100_000));
  await other.create('/mixed/node-5/gone');
  await inOutage(() => {});
  await tree.caughtUp();
  const changes = tree.changes();
  proxy.takeFrames();
  await inOutage(async () => {
    await other.setData('/mixed/node-1', 'new');
    await other.delete('/mixed/node-2');
    await other.create('/mixed/node-3/a/b', 'x', { parents: true });
    await other.setACL('/mixed/node-4', [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }]);
    await other.delete('/mixed/node-5/gone');
  });
  await tree.caughtUp();
  expect(Math.max(...proxy.frames.map(({ bytes }) => bytes.length))).toBeLessThan(100_000);
  await other.setData('/mixed', 'last');
  const told = [];
  for await (const { type, path } of changes) {
    if (path === '/mixed') break;
    told.push(`${type} ${path.slice('/mixed/'.length)}`);
  }
  expect(told.sort()).toEqual([
    'created node-3/a',
    'created node-3/a/b',
    'dataChanged node-1',
    'deleted node-2',
    'deleted node-4',
    'deleted node-5/gone',
  ]);
});

test('nodes that have grown too large for one batch are read one by one', async () => {
  const { tree, other, inOutage } = await setUp('/big', { maxResponseBytes: 200_000 });
  const paths = [...tree].slice(200, 210).map(([path]) => path);
  await inOutage(() => Promise.all(paths.map((path) => other.setData(path, Buffer.alloc(50_000)))));
  await tree.caughtUp();
  expect(paths.map((path) => tree.get(path).data.length)).toEqual(Array(10).fill(50_000));
});

test('when 400 of 60,000 children go, a loop that asks for the names each time costs one sort', async () => {
  const zk = await rig.connect({ sessionTimeoutMs: 30_000 });
  const tree = await mirror(zk, '/wide');
  const names = namesOf(60_000).sort();
  const doomed = new Set(names.filter((_, index) => index % 150 === 0));
  const changes = tree.changes();
  const sort = vi.spyOn(Array.prototype, 'sort');
  onTestFinished(() => sort.mockRestore());
  tree.children('/wide').reverse();
  const deleting = zk.multi([...doomed].map((name) => ({ op: 'delete', path: `/wide/${name}` })));
  for (const _ of doomed) {
    await changes.next();
    expect(tree.children('/wide').length).toBe(tree.size - 1);
  }
  await deleting;
  expect(sort.mock.contexts.filter(({ length }) => length > 50_000).length).toBe(1);
  expect(tree.children('/wide')).toEqual(names.filter((name) => !doomed.has(name)));

  // So many changes between two calls are not patched in.
  const added = namesOf(1500).map((name) => `${name}-new`);
  await zk.multi(added.map((name) => ({ op: 'create', path: `/wide/${name}` })));
  await tree.caughtUp();
  expect(tree.children('/wide')).toEqual([...names.filter((name) => !doomed.has(name)), ...added].sort());
});
