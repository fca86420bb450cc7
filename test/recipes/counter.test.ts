import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Counter } from '../../src/index.js';
import { failureOf, freshPath, useServer } from '../support/fixture.js';
import { crash, withEachRequestCut } from './cuts.js';

const rig = useServer();

test('a counter starts at zero, and is stored as Curator’s eight bytes or as kazoo’s text', async () => {
  const zk = await rig.connect();
  const root = freshPath();
  const counter = new Counter(zk, `${root}/deep/long`);
  expect([await counter.get(), await counter.add(258), await counter.add(-260n)]).toEqual([0n, 258n, -2n]);
  expect((await zk.getData(`${root}/deep/long`)).data.toString('hex')).toBe('fffffffffffffffe');

  await zk.create(`${root}/text`, '');
  const text = new Counter(zk, `${root}/text`, { layout: 'kazoo' });
  expect([await text.get(), await text.add(-(2n ** 70n)), await text.get()]).toEqual([0n, -(2n ** 70n), -(2n ** 70n)]);
  expect(`${(await zk.getData(`${root}/text`)).data}`).toBe('-1180591620717411303424');
});

test('additions side by side each get a sum of their own', async () => {
  const path = freshPath();
  const counters = [new Counter(await rig.connect(), path), new Counter(await rig.connect(), path)];
  const sums = await Promise.all(Array.from({ length: 30 }, (_, index) => counters[index % 2].add(1)));
  expect(sums.map(Number).sort((a, b) => a - b)).toEqual(Array.from({ length: 30 }, (_, index) => index + 1));
});

test('whichever request is cut, an addition counts once', async () => {
  await withEachRequestCut(rig, async (zk) => {
    const counter = new Counter(zk, `${freshPath()}/count`);
    expect([await counter.add(1), await counter.add(10), await counter.get()]).toEqual([1n, 11n, 11n]);
  });
});

test('an addition whose process crashes before the reply has counted once, and holds nobody up', async () => {
  const path = freshPath();
  const doomed = await rig.connectProxied();
  await new Counter(doomed.zk, path).add(1);
  const applied = doomed.proxy.holdFrom(({ direction, opcode }) => direction === 'toClient' && opcode === Op.multi);
  void new Counter(doomed.zk, path).add(10).catch(() => {});
  await applied;
  await crash(doomed);
  expect(await new Counter(await rig.connect(), path).add(100)).toBe(111n);
});

test('data in another form, and a sum past 64 bits, are errors that change nothing', async () => {
  const zk = await rig.connect();
  for (const [layout, data] of [
    ['curator', '1258'],
    ['kazoo', '1.5'],
    ['kazoo', '0x10'],
    ['kazoo', Buffer.alloc(8)],
  ]) {
    const { path } = await zk.create(freshPath(), data);
    const counter = new Counter(zk, path, { layout });
    expect(await failureOf(counter.add(1))).toMatchObject({ code: 'DATA_INCONSISTENCY', path });
    expect((await failureOf(counter.get())).message).toContain(`the layout '${layout}'`);
    expect((await zk.exists(path)).version).toBe(0);
  }
  const counter = new Counter(zk, freshPath());
  await counter.add(2n ** 63n - 1n);
  await expect(counter.add(1)).rejects.toThrow(RangeError);
  expect(await counter.get()).toBe(2n ** 63n - 1n);
  for (const amount of [0.5, 2 ** 53]) await expect(counter.add(amount)).rejects.toThrow(RangeError);
  await expect(counter.add('1')).rejects.toThrow(TypeError);
  expect(() => new Counter(zk, '/count', { layout: 'python' })).toThrow(TypeError);
});
