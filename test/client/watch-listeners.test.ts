import { getEventListeners } from 'node:events';
import { expect, test, vi } from 'vitest';
import { freshPath, useServer } from '../support/fixture.js';

const rig = useServer();

test('a persistent watch loses no event while a recursive one is being added to its path', async () => {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath());
  const plain = zk.watch(path);
  await Promise.all([plain.ready, zk.create(`${path}/a`), zk.watch(path, { recursive: true }).ready]);
  await zk.setData(path, 'x');
  expect((await plain.next()).value).toEqual({ type: 'childrenChanged', path });
});

test('a watch listener is not called once an earlier one has closed the client', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const late = vi.fn();
  await zk.exists(path, { watch: () => zk.close() });
  await zk.exists(path, { watch: late });
  await zk.create(path);
  expect([zk.state, late.mock.calls]).toEqual(['closed', []]);
});

test('the client reports an expiry before a listener can write in the next session', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const heard = [];
  zk.on('expired', () => heard.push('client'));
  const called = new Promise((resolve) => {
    void zk.exists(freshPath(), { watch: () => resolve(heard.push('watch')) }).then(() => proxy.expireSession());
  });
  await called;
  expect(heard).toEqual(['client', 'watch']);
});

test('a closed client leaves no listener on a watchSignal', async () => {
  const zk = await rig.connect();
  const { signal } = new AbortController();
  const watch = vi.fn();
  await zk.exists('/', { watch, watchSignal: signal });
  await zk.close();
  expect([getEventListeners(signal, 'abort'), watch.mock.calls]).toEqual([[], []]);
});
