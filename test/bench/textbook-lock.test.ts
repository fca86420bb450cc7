import { expect, test } from 'vitest';
import { acquire } from '../../examples/textbook-lock.js';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();

async function held() {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath());
  return { zk, path, holder: await acquire(zk, path) };
}

test('the textbook lock and Lock take turns in one queue', async () => {
  const { zk, path, holder } = await held();
  const second = track(new Lock(zk, path).acquire());
  await untilChildren(zk, path, 2);
  const third = track(acquire(zk, path));
  await settle(zk);
  expect([second.state, third.state]).toEqual(['pending', 'pending']);
  await holder.release();
  const grant = await second;
  await settle(zk);
  expect(third.state).toBe('pending');
  await grant.release();
  await (await third).release();
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a waiter that gives up leaves no node, and does not let the one behind it in', async () => {
  const { zk, path, holder } = await held();
  const stop = new AbortController();
  const [quitter, last] = [track(acquire(zk, path, stop.signal)), track(acquire(zk, path))];
  await settle(zk);
  stop.abort(new Error('enough'));
  await expect(quitter).rejects.toThrow('enough');
  await untilChildren(zk, path, 2);
  await settle(zk);
  expect(last.state).toBe('pending');
  await holder.release();
  await last;
});

test('a create whose reply is lost leaves no node', async () => {
  const { zk, path } = await held();
  const { zk: other, proxy } = await rig.connectProxied();
  void proxy.drop((frame) => frame.opcode === Op.create2, 'reply');
  await expect(acquire(other, path)).rejects.toMatchObject({ code: 'CONNECTION_LOSS' });
  await untilChildren(zk, path, 1);
  expect((await zk.exists(path)).cversion).toBe(3);
});

test('a waiter whose client closes is rejected', async () => {
  const { path } = await held();
  const other = await rig.connect();
  const waiter = track(acquire(other, path));
  await settle(other);
  await other.close();
  await expect(waiter).rejects.toMatchObject({ code: 'CLOSED' });
});
