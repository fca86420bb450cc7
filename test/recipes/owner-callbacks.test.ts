import { expect, test } from 'vitest';
import { OwnerLock } from '../../src/index.js';
import { aborted, freshPath, settle, track, useServer } from '../support/fixture.js';
import { occupy, racyCounter } from './every-lock.js';

const rig = useServer();

async function scene() {
  const zk = await rig.connect();
  const path = `${freshPath()}/job`;
  const open = (taskId = 1, client = zk) => new OwnerLock(client, path, { taskId });
  return { zk, path, open, lock: open() };
}

test('ten callbacks of one identity take turns in order, through any lock object, and nested ones enter', async () => {
  const { zk, path, open } = await scene();
  const counter = racyCounter(zk);
  const addTwo = async () => {
    await Promise.all([open().withLock(counter.add), open().withLock(counter.add)]);
    return counter.value;
  };
  const totals = await Promise.all(Array.from({ length: 10 }, () => open().withLock(addTwo)));
  expect(totals).toEqual([2, 4, 6, 8, 10, 12, 14, 16, 18, 20]);
  expect(await zk.exists(path)).toBeNull();
});

test('a bare acquire passes a running callback at once, and a callback passes a bare grant', async () => {
  const { lock } = await scene();
  const { grant, finish, call } = await occupy(lock);
  const bare = [await lock.acquire(), await lock.tryAcquire({ within: grant }), await lock.acquire({ within: grant })];
  expect(bare.map(({ token }) => token)).toEqual(Array(3).fill(grant.token));
  for (const nested of bare.slice(1)) await nested.release();
  finish();
  await call;
  expect(await lock.withLock(({ token }) => token)).toBe(grant.token);
});

test('a callback that waits for its turn can be timed out or aborted, and the next still gets its turn', async () => {
  const { lock } = await scene();
  const { finish } = await occupy(lock);
  const never = () => expect.unreachable();
  const limited = [{ timeoutMs: 0 }, { timeoutMs: 5 }, { signal: AbortSignal.timeout(5) }];
  const errors = limited.map((options) => lock.withLock(never, options).catch(({ name, code }) => [name, code]));
  const next = lock.withLock(() => 'ran');
  expect((await Promise.all(errors)).flat()).toEqual(expect.arrayContaining(['LOCK_TIMEOUT', 'TimeoutError']));
  finish();
  expect(await next).toBe('ran');
});

test('a callback that gives up while another client holds lets the next one ask', async () => {
  const { open, lock } = await scene();
  const rival = await open(2, await rig.connect()).acquire();
  const calls = [{ timeoutMs: 0 }, { timeoutMs: 20 }, {}].map((options) => track(lock.withLock(() => 'ran', options)));
  for (const call of calls.slice(0, 2)) await expect(call).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
  await rival.release();
  expect(await calls[2]).toBe('ran');
});

test('the next callback outwaits a lost one, and then gets a node of its own', async () => {
  const { zk, path, lock } = await scene();
  const { grant, call, finish } = await occupy(lock);
  const next = track(lock.withLock(({ token }) => token));
  await zk.delete(path);
  await aborted(grant.signal);
  await settle(zk);
  expect(next.state).toBe('pending');
  finish();
  await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST' });
  expect(await next).toBeGreaterThan(grant.token);
});

test('closing the client rejects the callbacks that wait for their turn', async () => {
  const { zk, open, lock } = await scene();
  await open(2, await rig.connect()).acquire();
  const codes = [1, 2, 3].map(() => lock.withLock(() => {}).catch(({ code }) => code));
  await zk.close();
  expect(await Promise.all(codes)).toEqual(Array(3).fill('CLOSED'));
});
