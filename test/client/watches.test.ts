import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer();

function listener() {
  const watch = (event) => watch.events.push(`${event.type} ${event.path}`);
  watch.events = [];
  return watch;
}

async function take(stream, count) {
  const events = [];
  while (events.length < count) events.push((await stream.next()).value);
  return events.map(({ type, path }) => `${type} ${path}`);
}

/** Runs `change` while the client is disconnected. */
async function duringOutage({ zk, proxy }, change) {
  const dropped = once(zk, 'state');
  await proxy.refuse();
  await dropped;
  await change();
  await proxy.heal();
  await settle(zk);
}

describe('one-shot watches', () => {
  test('each kind fires once, for its own changes, before the reply that shows the change', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const [exists, data, children, again] = [listener(), listener(), listener(), listener()];
    await zk.exists(path, { watch: exists });
    await zk.create(path);
    expect(exists.events).toEqual([`created ${path}`]);
    await zk.getData(path, { watch: data });
    await zk.getChildren(path, { watch: children });
    await zk.setData(path, 'a');
    await zk.setData(path, 'b');
    await zk.delete((await zk.create(`${path}/child`)).path);
    await zk.getChildren(path, { watch: again });
    await zk.exists(path, { watch: again });
    await zk.delete(path);
    expect([exists, data, children, again].map(({ events }) => events)).toEqual([
      [`created ${path}`],
      [`dataChanged ${path}`],
      [`childrenChanged ${path}`],
      [`deleted ${path}`, `deleted ${path}`],
    ]);
  });

  test("the server's watch goes with the last listener, and not before", async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const [first, second] = [new AbortController(), new AbortController()];
    const watch = listener();
    await zk.exists(path, { watch, watchSignal: first.signal });
    await zk.exists(path, { watch, watchSignal: second.signal });
    first.abort();
    await settle(zk);
    expect(await rig.server.watchCount()).toBe(1);
    second.abort();
    await settle(zk);
    expect(await rig.server.watchCount()).toBe(0);
    await zk.create(path);
    expect(watch.events).toEqual([]);
  });

  test('cancelling one watch does not undo another that is still in flight', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const controller = new AbortController();
    const watch = listener();
    await zk.exists(path, { watch: listener(), watchSignal: controller.signal });
    const setting = zk.exists(path, { watch });
    controller.abort();
    await setting;
    await zk.create(path);
    expect(watch.events).toEqual([`created ${path}`]);
  });

  test('a change during an outage is replayed, a quiet watch is restored, and an expiry ends it', async () => {
    const [client, other] = [await rig.connectProxied(), await rig.connect()];
    const root = freshPath();
    await other.create(`${root}/changed`, null, { parents: true });
    const watch = listener();
    await client.zk.getData(`${root}/changed`, { watch });
    await client.zk.exists(`${root}/new`, { watch });
    await client.zk.getChildren(root, { watch });
    await client.zk.exists(`${root}/later`, { watch });
    await client.zk.exists(`${root}/never`, { watch });
    await duringOutage(client, () => Promise.all([other.setData(`${root}/changed`, 'x'), other.create(`${root}/new`)]));
    expect(watch.events.splice(0).sort()).toEqual([
      `childrenChanged ${root}`,
      `created ${root}/new`,
      `dataChanged ${root}/changed`,
    ]);
    await client.zk.create(`${root}/later`);
    await Promise.all([once(client.zk, 'expired'), client.proxy.expireSession()]);
    expect(watch.events).toEqual([`created ${root}/later`, `expired ${root}/never`]);
  });

  test('a listener that throws is an uncaught exception, and the client goes on', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const thrown = [];
    process.setUncaughtExceptionCaptureCallback((error) => thrown.push(error.message));
    onTestFinished(() => process.setUncaughtExceptionCaptureCallback(null));
    const watch = listener();
    const faulty = () => {
      throw new Error('my bug');
    };
    await zk.exists(path, { watch: faulty });
    await zk.exists(path, { watch });
    await zk.create(path);
    expect([thrown, watch.events, zk.state]).toEqual([['my bug'], [`created ${path}`], 'connected']);
  });
});

describe('persistent watches', () => {
  test("a plain one sees the node and its child list, and a recursive one every descendant, by the chroot's paths", async () => {
    const { path: chroot } = await (await rig.connect()).create(freshPath());
    const zk = await rig.connect({}, chroot);
    const [plain, recursive] = [zk.watch('/a'), zk.watch('/', { recursive: true })];
    await zk.create('/a/b/c', null, { parents: true });
    await zk.setData('/a', 'x');
    await zk.delete('/a', { recursive: true });
    expect(await take(plain, 5)).toEqual([
      'created /a',
      'childrenChanged /a',
      'dataChanged /a',
      'childrenChanged /a',
      'deleted /a',
    ]);
    expect(await take(recursive, 7)).toEqual([
      ...['created /a', 'created /a/b', 'created /a/b/c', 'dataChanged /a'],
      ...['deleted /a/b/c', 'deleted /a/b', 'deleted /a'],
    ]);
  });

  test("break, a signal and close each end the loop, and the server's watch with it", async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const broken = zk.watch(path);
    await zk.create(path);
    for await (const _ of broken) break;
    const controller = new AbortController();
    const signalled = zk.watch(path, { recursive: true, signal: controller.signal });
    await signalled.ready;
    const waiting = signalled.next();
    controller.abort('stop');
    await expect(waiting).rejects.toBe('stop');
    await settle(zk);
    expect(await rig.server.watchCount()).toBe(0);
    const last = zk.watch(path).next();
    await zk.close();
    expect(await last).toMatchObject({ done: true });
    await expect(zk.watch(path).next()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test('it outlives a reconnect and an expiry, and says each time that events may have been missed', async () => {
    const [client, other] = [await rig.connectProxied(), await rig.connect()];
    const path = freshPath();
    const stream = client.zk.watch(path, { recursive: true });
    await stream.ready;
    await duringOutage(client, () => other.create(path));
    await other.create(`${path}/a`);
    expect(await take(stream, 2)).toEqual([`missed ${path}`, `created ${path}/a`]);
    await Promise.all([once(client.zk, 'expired'), client.proxy.expireSession()]);
    await client.zk.create(`${path}/b`);
    expect(await take(stream, 2)).toEqual([`missed ${path}`, `created ${path}/b`]);
  });

  test.each(['request', 'reply'])('it is set again when its %s is lost', async (lost) => {
    const { zk, proxy } = await rig.connectProxied();
    const path = freshPath();
    proxy.drop(({ opcode }) => opcode === Op.addWatch, lost);
    const stream = zk.watch(path);
    await stream.ready;
    await zk.create(path);
    expect(await take(stream, 2)).toEqual([`missed ${path}`, `created ${path}`]);
  });

  test("a slow consumer's backlog is replaced by one notice", async () => {
    const zk = await rig.connect();
    const { path } = await zk.create(freshPath());
    const stream = zk.watch(path, { maxBuffered: 10 });
    await Promise.all(Array.from({ length: 1003 }, () => zk.setData(path, null)));
    expect(await take(stream, 3)).toEqual([`missed ${path}`, `dataChanged ${path}`, `dataChanged ${path}`]);
    const next = track(stream.next());
    await settle(zk);
    expect(next.state).toBe('pending');
  });

  const orders = [
    ['one-shots', 'plain', 'recursive'],
    ['recursive', 'plain', 'one-shots'],
    ['plain', 'one-shots', 'recursive'],
    ['recursive', 'one-shots', 'plain'],
  ];
  test.each(
    orders.flatMap((order) => [
      [order, false],
      [order, true],
    ]),
  )('%j on one path all work (reconnect: %s)', async (order, reconnect) => {
    const client = await rig.connectProxied();
    const { zk } = client;
    const { path } = await zk.create(freshPath());
    const watch = listener();
    const streams = {};
    for (const kind of order) {
      if (kind !== 'one-shots') streams[kind] = zk.watch(path, { recursive: kind === 'recursive' });
      else await Promise.all([zk.getData(path, { watch }), zk.getChildren(path, { watch })]);
    }
    const cancelled = new AbortController();
    await zk.exists(path, { watch, watchSignal: cancelled.signal });
    cancelled.abort();
    await settle(zk);
    if (reconnect) {
      await duringOutage(client, () => {});
      for (const stream of Object.values(streams)) expect(await take(stream, 1)).toEqual([`missed ${path}`]);
    }
    for (const name of ['a', 'b']) await Promise.all([zk.setData(path, name), zk.create(`${path}/${name}`)]);
    const [changed, children] = [`dataChanged ${path}`, `childrenChanged ${path}`];
    expect(watch.events).toEqual([changed, children]);
    expect(await take(streams.plain, 4)).toEqual([changed, children, changed, children]);
    expect(await take(streams.recursive, 4)).toEqual([changed, `created ${path}/a`, changed, `created ${path}/b`]);
  });

  test('ending a persistent watch leaves the one-shot watches on its path in force', async () => {
    const zk = await rig.connect();
    const { path } = await zk.create(freshPath());
    const stream = zk.watch(path, { recursive: true });
    const watch = listener();
    await Promise.all([zk.getData(path, { watch }), zk.getChildren(path, { watch })]);
    await stream.return();
    await zk.setData(path, 'x');
    await zk.create(`${path}/a`);
    await settle(zk);
    expect([watch.events, await rig.server.watchCount()]).toEqual([
      [`dataChanged ${path}`, `childrenChanged ${path}`],
      0,
    ]);
  });

  test('locks and persistent watches on their very nodes do not break each other', async () => {
    const [zk, other] = [await rig.connect(), await rig.connect()];
    const path = freshPath();
    const holders = [
      await new OwnerLock(other, path, { owner: 'a' }).acquire(),
      await new Lock(other, `${path}-queue`).acquire(),
    ];
    const streams = holders.map((holder) => zk.watch(holder.path));
    const locks = [new OwnerLock(zk, path, { owner: 'b' }), new Lock(zk, `${path}-queue`)];
    for (const lock of locks)
      await expect(lock.acquire({ timeoutMs: 50 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
    const waits = locks.map((lock) => lock.acquire());
    await settle(zk);
    await other.setData(holders[1].path, 'x');
    for (const holder of holders) await holder.release();
    for (const grant of await Promise.all(waits)) await grant.release();
    expect(await take(streams[0], 3)).toEqual([`deleted ${path}`, `created ${path}`, `deleted ${path}`]);
    expect(await take(streams[1], 2)).toEqual([`dataChanged ${holders[1].path}`, `deleted ${holders[1].path}`]);
  });
});

describe('following', () => {
  const subjects = {
    followData: { set: (zk, path, value) => zk.create(path, value), read: (state) => state?.data.toString() },
    followChildren: {
      set: (zk, path, value) =>
        zk.multi([
          { op: 'create', path },
          { op: 'create', path: `${path}/${value}` },
        ]),
      read: (state) => state?.join(),
    },
  };

  test.each(Object.keys(subjects))(
    '%s ends up current through delete, re-create, disconnect and expiry',
    async (method) => {
      const [client, other] = [await rig.connectProxied({ connectTimeoutMs: 5000 }), await rig.connect()];
      const path = freshPath();
      const { set, read } = subjects[method];
      const replace = async (value) => {
        await other.delete(path, { recursive: true });
        await set(other, path, value);
      };
      const seen = [];
      const controller = new AbortController();
      const loop = (async () => {
        for await (const state of client.zk[method](path, { signal: controller.signal }))
          seen.push(read(state) ?? 'missing');
      })();
      const reaches = (value) => until(`the state ${value}`, () => seen.at(-1) === value);
      await reaches('missing');
      await set(other, path, 'one');
      await reaches('one');
      await duringOutage(client, () => replace('two'));
      await reaches('two');
      await duringOutage(client, () => client.proxy.expireSession().then(() => replace('three')));
      await reaches('three');
      const lost = client.proxy.drop((frame) => frame.path === path, 'reply');
      await replace('four');
      await lost;
      await reaches('four');
      await other.delete(path, { recursive: true });
      await reaches('missing');
      controller.abort('stop');
      await expect(loop).rejects.toBe('stop');
      await settle(client.zk);
      expect(await rig.server.watchCount()).toBe(0);
      expect(seen.filter((state, index) => state === seen[index - 1])).toEqual([]);
    },
  );

  test('a slow consumer skips to the latest value, and close ends its loop', async () => {
    const zk = await rig.connect();
    const { path } = await zk.create(freshPath(), '0');
    const values = zk.followData(path);
    await values.next();
    for (let value = 1; value <= 20; value++) await zk.setData(path, `${value}`);
    expect((await values.next()).value.data.toString()).toBe('20');
    const next = values.next();
    await zk.close();
    expect(await next).toMatchObject({ done: true });
  });
});
