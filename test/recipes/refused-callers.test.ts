// Callers that must get no grant: those whose signal has aborted, and those that ask for the wrong thing.
import { describe, expect, test } from 'vitest';
import { Election, Lock, MultiLock, ReadWriteLock } from '../../src/index.js';
import { childrenOf, freshPath, isWork, settle, track, untilChildren, useServer } from '../support/fixture.js';
import { EXCLUSIVE_LOCKS, messagesOf, occupy } from './every-lock.js';

const rig = useServer();

async function expectAborted(calls, signal) {
  expect(await Promise.allSettled(calls)).toEqual(calls.map(() => ({ status: 'rejected', reason: signal.reason })));
}

test('one signal rejects a MultiLock and the Lock behind it, and neither leaves a node', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const [x, y] = [freshPath('x'), freshPath('y')];
  await new Lock(zk, x).withLock(() => {});
  await new Lock(other, y).acquire();
  const stop = new AbortController();
  const { signal } = stop;
  const calls = [new MultiLock(zk, [x, y]).acquire({ signal }), new Lock(zk, x).acquire({ signal })];
  await untilChildren(zk, x, 2);
  await settle(zk);
  stop.abort();
  await expectAborted(calls, signal);
  await settle(zk);
  expect([await childrenOf(zk, x), (await childrenOf(zk, y)).length]).toEqual([[], 1]);
});

test('one signal rejects a writer and the readers behind it', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const { read, write } = new ReadWriteLock(zk, path);
  await read.acquire();
  const stop = new AbortController();
  const calls = [write, read, read].map((side) => side.acquire({ signal: stop.signal }));
  await settle(zk);
  stop.abort();
  await expectAborted(calls, stop.signal);
  await untilChildren(zk, path, 1);
});

describe.each(EXCLUSIVE_LOCKS)('a %s that an earlier abort listener frees', (_name, open) => {
  async function expectSkipped(zk, blocker, ask) {
    const stop = new AbortController();
    stop.signal.addEventListener('abort', (event) => {
      void blocker.release();
      event.stopImmediatePropagation();
    });
    const [grants, failures] = [messagesOf('grant'), messagesOf('fail')];
    const call = track(ask(stop.signal));
    await settle(zk);
    stop.abort();
    await expectAborted([call], stop.signal);
    expect([grants.length, failures.length]).toEqual([0, 1]);
  }

  test('is not granted to the aborted caller behind, and goes to the next', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    await expectSkipped(zk, await open(zk, path).acquire(), (signal) => open(zk, path, 'next').acquire({ signal }));
    await open(await rig.connect(), path, 'rival').acquire();
  });

  test('is not granted to the aborted nested caller, which then keeps no node', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const lock = open(zk, path);
    const within = await lock.acquire();
    const { grant, finish } = await occupy(lock, { within });
    await expectSkipped(zk, grant, (signal) => lock.withLock(() => {}, { within, signal }));
    finish();
    await within.release();
    await open(await rig.connect(), path, 'rival').acquire();
  });
});

test('a key that is undefined is a TypeError, where it would take the lock without a key', async () => {
  const zk = await rig.connect();
  expect(() => new Lock(zk, '/orders', { key: undefined })).toThrow(TypeError);
  expect(() => new Lock(zk, '/orders', { key: undefined })).toThrow(/key is undefined/);
  expect(() => new MultiLock(zk, ['/orders/1', undefined])).toThrow(/path/);
});

test('on a readOnly client every acquire and election fails with NOT_READ_ONLY, unsent', async () => {
  const { zk, proxy } = await rig.connectProxied({ readOnly: true });
  const path = freshPath();
  await settle(zk);
  proxy.takeFrames();
  const locks = [...EXCLUSIVE_LOCKS.map(([, open]) => open(zk, path)), new ReadWriteLock(zk, path).read];
  const calls = locks.flatMap((lock) => [lock.acquire(), lock.tryAcquire(), lock.withLock(() => {})]);
  calls.push(new Election(zk, path).run(() => {}));
  expect(await Promise.all(calls.map((call) => call.catch(({ code }) => code)))).toEqual(
    calls.map(() => 'NOT_READ_ONLY'),
  );
  await settle(zk);
  expect(proxy.frames.filter(isWork)).toEqual([]);
});
