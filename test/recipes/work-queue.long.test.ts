import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, Permission, WorkQueue } from '../../src/index.js';
import {
  aborted,
  childrenOf,
  failureOf,
  freshPath,
  quiet,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';
import { crash, withEachRequestCut } from './cuts.js';

const rig = useServer();
const isListing = ({ direction, opcode }) => direction === 'toServer' && opcode === Op.getChildren;

/** Far quicker than a put for each. */
async function fill(zk, path, count) {
  await zk.ensure(`${path}/entries`);
  for (let start = 0; start < count; start += 500) {
    const create = (_, index) => ({
      op: 'create',
      path: `${path}/entries/entry-100-`,
      data: `${start + index}`,
      sequential: true,
    });
    await zk.multi(Array.from({ length: Math.min(500, count - start) }, create));
  }
}

test('items come by priority and then in order, in kazoo’s layout, and are gone once done', async () => {
  const path = `${freshPath()}/queue`;
  const zk = await rig.connect();
  const queue = new WorkQueue(zk, path);
  await queue.put('second');
  await queue.put('third');
  await queue.put(Buffer.from('first'), { priority: 7 });
  await zk.create(`${path}/entries/a-note`);
  const items = await Promise.all([queue.take(), queue.take(), queue.take()]);
  expect(items.map(({ data }) => `${data}`)).toEqual(['first', 'second', 'third']);
  expect(items[0].path).toBe(`${path}/entries/entry-007-0000000002`);
  expect(`${(await zk.getData(`${path}/taken/entry-007-0000000002`)).data}`).toMatch(/^[0-9a-f]{32}$/);
  for (const item of items) await item.done();
  expect([await childrenOf(zk, `${path}/entries`), await childrenOf(zk, `${path}/taken`)]).toEqual([['a-note'], []]);
  for (const priority of [-1, 1000, 1.5]) await expect(queue.put('x', { priority })).rejects.toThrow(RangeError);
});

test('an item that is not done comes back to a waiting taker: on release, on expiry and after a crash', async () => {
  const path = freshPath();
  const zk = await rig.connect();
  const queue = new WorkQueue(zk, path);
  const worker = await rig.connectProxied();
  const theirs = new WorkQueue(worker.zk, path);
  const endings = [(item) => item.release(), () => worker.proxy.expireSession(), () => crash(worker)];
  for (const [index, end] of endings.entries()) {
    const taking = theirs.take();
    await queue.put(`${index}`);
    const item = await taking;
    const again = track(queue.take());
    await settle(zk);
    expect(again.state).toBe('pending');
    await end(item);
    expect(`${(await again).data}`).toBe(`${index}`);
    if (index === 1) expect((await aborted(item.signal)).code).toBe('LOCK_LOST');
    if (index < 2)
      expect((await failureOf(item.done([{ op: 'create', path: `${path}/late` }]))).code).toBe('LOCK_LOST');
    await (await again).done();
  }
  expect(await zk.exists(`${path}/late`)).toBeNull();
});

test('done applies its operations once, or fails whole and keeps the item', async () => {
  const path = freshPath();
  const zk = await rig.connect();
  const queue = new WorkQueue(zk, path);
  await queue.put('job');
  await using item = await queue.take();
  const result = { op: 'create', path: `${path}/result-`, sequential: true };
  const failure = await failureOf(item.done([result, { op: 'check', path: `${path}/missing` }]));
  expect(failure).toMatchObject({ code: 'NO_NODE', index: 1, path: `${path}/missing` });
  expect(await childrenOf(zk, `${path}/taken`)).toContain('entry-100-0000000000');
  const outcomes = await Promise.allSettled([item.done([result]), item.done([result])]);
  expect(outcomes.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  await expect(item.done([result])).rejects.toThrow();
  expect((await zk.getChildren(path)).filter((name) => name.startsWith('result-'))).toHaveLength(1);
});

test('whichever request is cut, a put and a done each happen once, and no claim is left', async () => {
  const other = await rig.connect();
  await withEachRequestCut(rig, async (zk) => {
    const path = freshPath();
    const queue = new WorkQueue(zk, path);
    await queue.put('job');
    expect(await childrenOf(other, `${path}/entries`)).toHaveLength(1);
    const item = await queue.take();
    await item.done([{ op: 'create', path: `${path}/result-`, sequential: true }]);
    expect(await childrenOf(other, path)).toHaveLength(3);
    expect(await childrenOf(other, `${path}/entries`)).toEqual([]);
    await untilChildren(other, `${path}/taken`, 0);
  });
}, 180_000);

test('an abort at any request of a take loses no item and leaves no claim', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const queue = new WorkQueue(zk, path);
  await queue.put('job');
  for (let frames = 0, isTaken = false; !isTaken; frames++) {
    const stop = new AbortController();
    let seen = 0;
    void proxy.nextFrame(() => seen++ === frames).then(() => stop.abort('enough'));
    const outcome = await queue.take({ signal: stop.signal }).catch((reason) => reason);
    isTaken = outcome !== 'enough';
    if (isTaken) await outcome.release();
    await settle(zk);
    await untilChildren(zk, `${path}/taken`, 0);
  }
});

test('waiting takes share one listing, outlast an expiry, and each end on their own signal or on close', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const queue = new WorkQueue(zk, path);
  await queue.put('job');
  await (await queue.take()).done();
  proxy.takeFrames();
  const stops = Array.from({ length: 20 }, () => new AbortController());
  const takes = stops.map(({ signal }) => track(queue.take({ signal })));
  await settle(zk);
  expect(proxy.takeFrames().filter(isListing)).toHaveLength(2);
  for (const index of [5, 0]) {
    stops[index].abort('enough');
    await expect(takes[index]).rejects.toBe('enough');
  }
  await proxy.expireSession();
  await quiet(zk);
  await queue.put('another');
  expect(`${(await Promise.any(takes)).data}`).toBe('another');
  await zk.close();
  const outcomes = await Promise.allSettled(takes);
  expect(outcomes.filter(({ reason }) => reason?.code === 'CLOSED')).toHaveLength(17);
});

test('an item that cannot be read fails one take, and does not block those behind it', async () => {
  const path = freshPath();
  const zk = await rig.connect();
  const queue = new WorkQueue(zk, path);
  await queue.put('open');
  const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('someone', 'else') }];
  await new WorkQueue(zk, path, { acl }).put('secret', { priority: 0 });
  expect((await failureOf(queue.take())).code).toBe('NO_AUTH');
  expect(`${(await queue.take()).data}`).toBe('open');
});

test('takers side by side finish each item once, and one that was idle skips the rest with reads alone', async () => {
  const path = freshPath();
  const { zk, proxy } = await rig.connectProxied();
  await fill(zk, path, 201);
  await zk.create(`${path}/results`);
  const idle = new WorkQueue(zk, path);
  await (await idle.take()).done();
  const stop = new AbortController();
  let finished = 0;
  const drain = async (queue) => {
    for (;;) {
      const item = await queue.take({ signal: stop.signal });
      await item.done([{ op: 'create', path: `${path}/results/${item.data}` }]);
      if (++finished === 200) stop.abort('drained');
    }
  };
  const queues = [new WorkQueue(await rig.connect(), path), new WorkQueue(await rig.connect(), path)];
  const endings = await Promise.all([...queues, ...queues].map((queue) => failureOf(drain(queue))));
  expect(endings).toEqual(Array(4).fill('drained'));
  expect(await childrenOf(zk, `${path}/results`)).toHaveLength(200);

  await queues[0].put('last');
  proxy.takeFrames();
  expect(`${(await idle.take()).data}`).toBe('last');
  expect(
    proxy.takeFrames().filter(({ direction, opcode }) => direction === 'toServer' && opcode === Op.multi),
  ).toHaveLength(1);
});

test('draining 10,000 items costs ten times the requests and bytes of 1,000', async () => {
  const filler = await rig.connect();
  const costOf = async (count) => {
    const path = freshPath('drain');
    await fill(filler, path, count);
    const { zk, proxy } = await rig.connectProxied();
    proxy.recording = false;
    const cost = { frames: 0, bytes: 0 };
    void proxy.nextFrame(({ bytes }) => {
      cost.frames++;
      cost.bytes += bytes.length;
      return false;
    });
    const queue = new WorkQueue(zk, path);
    let left = count;
    const work = async () => {
      while (left-- > 0) await (await queue.take()).done();
    };
    await Promise.all(Array.from({ length: 16 }, work));
    expect(await childrenOf(filler, `${path}/entries`)).toEqual([]);
    return cost;
  };
  const [small, large] = [await costOf(1000), await costOf(10_000)];
  expect(large.frames).toBeLessThan(11 * small.frames);
  expect(large.bytes).toBeLessThan(11 * small.bytes);
}, 300_000);

test('the first puts of a queue keep the bytes of their calls', async () => {
  const queue = new WorkQueue(await rig.connect(), freshPath());
  const buffer = Buffer.alloc(1);
  await Promise.all([1, 2, 3].map((id) => queue.put(buffer.fill(id))));
  const items = await Promise.all([1, 2, 3].map(() => queue.take()));
  expect(items.map(({ data }) => data[0]).sort()).toEqual([1, 2, 3]);
});
