// What a call that is over gives back: its watch, its listener, and the client's notes about it.
import { getEventListeners } from 'node:events';
import { expect, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock, mirror, register } from '../../src/index.js';
import { noteLateWrite, stepsPastLateWrites } from '../../src/recipes/nodes/late-versions.js';
import { Remover } from '../../src/recipes/nodes/remover.js';
import { watchLater } from '../../src/recipes/queue/late-watch.js';
import { Queue } from '../../src/recipes/queue/queue.js';
import { failureOf, freshPath, settle, track, untilState, useServer } from '../support/fixture.js';

const rig = useServer();

test("a registration that gives up on another session's node leaves no watch on it", async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const { path } = await other.create(freshPath(), null, { ephemeral: true });
  const controller = new AbortController();
  const failure = failureOf(register(zk, path, null, { signal: controller.signal }));
  await settle(zk);
  expect(await rig.server.watchCount()).toBe(1);
  controller.abort();
  await failure;
  await settle(zk);
  expect(await rig.server.watchCount()).toBe(0);
});

test("a registration's close that waits behind an update resolves when the connection drops", async () => {
  const { zk, proxy } = await rig.connectProxied();
  const me = await register(zk, freshPath());
  const held = proxy.holdFrom(({ opcode }) => opcode === Op.setData);
  const update = failureOf(me.update('unanswered'));
  await held;
  const closed = track(me.close());
  await proxy.refuse();
  await untilState(zk, 'reconnecting');
  expect([closed.state, (await update).code]).toEqual(['fulfilled', 'CLOSED']);
});

test("a mirror's caughtUp leaves no listener on its signal", async () => {
  const tree = await mirror(await rig.connect(), freshPath());
  const { signal } = new AbortController();
  await tree.caughtUp({ signal });
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('a released lock leaves no queue in its client', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  await new Lock(zk, path).withLock(() => expect(Queue.find(linkOf(zk), path)).toBeDefined());
  await settle(zk);
  expect(Queue.find(linkOf(zk), path)).toBeUndefined();
});

test('the remover keeps nothing for a lock whose nodes have gone', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const remover = Remover.of(linkOf(zk));
  const released = (await new Lock(zk, path).acquire()).release();
  expect(remover.removalsOf(path).size).toBe(1);
  await released;
  await settle(zk);
  expect(remover.removalsOf(path)).toBe(remover.removalsOf('/never-used'));
});

test('holders that put off their watches share one timer', () => {
  const setTimer = vi.fn(() => ({ unref() {} }));
  const [link, place] = [{ host: { setTimer } }, { watch: vi.fn() }];
  for (const _ of [1, 2, 3]) watchLater(link, place);
  expect(setTimer).toHaveBeenCalledTimes(1);
  setTimer.mock.calls[0][0]();
  expect(place.watch).toHaveBeenCalledTimes(3);
  watchLater(link, place);
  expect(setTimer).toHaveBeenCalledTimes(2);
});

test('an unanswered write is remembered only if it can arrive late', () => {
  const stepsAfterLoss = (hasTwoHops) => {
    const link = { sessionId: 1n, lease: { hasTwoHops } };
    noteLateWrite(link, { path: '/a', version: 0 });
    return stepsPastLateWrites(link, '/a', 0, null).length;
  };
  expect([stepsAfterLoss(true), stepsAfterLoss(false)]).toEqual([1, 0]);
});
