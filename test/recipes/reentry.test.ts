import { describe, expect, test } from 'vitest';
import { Lock } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, useServer } from '../support/fixture.js';
import { latch } from './every-lock.js';

const rig = useServer();

describe.each([{}, { key: 'k' }, { linger: true }])('a reentrant Lock with %j', (extra) => {
  async function scene() {
    const zk = await rig.connect();
    const path = freshPath();
    const open = (client = zk) => new Lock(client, path, { ...extra, reentrant: true });
    return { zk, path, open, lock: open() };
  }

  test('a nested call enters, with the same node and token and a grant of its own', async () => {
    const { zk, path, lock, open } = await scene();
    await lock.withLock(async (outer) => {
      const inner = await open().withLock((middle) => lock.withLock((deepest) => [middle, deepest]));
      const tried = await lock.tryAcquire();
      await tried.release();
      for (const grant of [...inner, tried]) {
        expect([grant.path, grant.token, grant.held]).toEqual([outer.path, outer.token, false]);
      }
      expect(outer.held).toBe(true);
      expect(await childrenOf(zk, path)).toHaveLength(1);
    });
  });

  test('nested calls side by side take turns, and one that waits can be tried, timed out and aborted', async () => {
    const { zk, lock } = await scene();
    const log = [];
    const turn = (name) =>
      lock.withLock(async () => {
        log.push(`${name} in`);
        await zk.ping();
        log.push(`${name} out`);
      });
    await lock.withLock(async () => {
      await Promise.all([turn('a'), turn('b'), turn('c')]);
      await using _ = await lock.acquire();
      expect(await lock.tryAcquire()).toBeNull();
      await expect(lock.acquire({ timeoutMs: 5 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
      await expect(lock.acquire({ signal: AbortSignal.timeout(5) })).rejects.toMatchObject({ name: 'TimeoutError' });
    });
    expect(log).toEqual(['a in', 'a out', 'b in', 'b out', 'c in', 'c out']);
    await lock.withLock(() => {});
  });

  test('a stray call that starts after the outer callback has ended queues like anyone', async () => {
    const { zk, lock, open } = await scene();
    const start = latch();
    const { stray } = await lock.withLock(() => ({ stray: track(start.then(() => lock.acquire())) }));
    const other = await rig.connect();
    const holder = await open(other).acquire();
    start.open();
    await settle(zk, other);
    expect(stray.state).toBe('pending');
    await holder.release();
    expect((await stray).token).toBeGreaterThan(holder.token);
  });

  test('the node stays until a nested call that was not awaited has ended too', async () => {
    const { zk, lock, open } = await scene();
    const finish = latch();
    const work = async (grant) => {
      await finish;
      return [grant.held, await lock.withLock(({ token }) => token === grant.token)];
    };
    const { nested } = await lock.withLock(() => ({ nested: lock.withLock(work) }));
    const other = await rig.connect();
    const rival = track(open(other).acquire());
    await settle(zk, other);
    expect(rival.state).toBe('pending');
    finish.open();
    expect(await nested).toEqual([true, true]);
    await rival;
  });

  test('a loss reaches every turn, and a lost grant cannot be entered', async () => {
    const { zk, lock } = await scene();
    const codes = [];
    const run = lock.withLock(async (outer) => {
      const inner = await lock.acquire();
      const waiting = lock.acquire().catch(({ code }) => code);
      await zk.delete(outer.path);
      codes.push((await aborted(outer.signal)).code, (await aborted(inner.signal)).code, await waiting);
      await inner.release();
      codes.push(await lock.acquire().catch(({ code }) => code));
    });
    await expect(run).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(codes).toEqual(Array(4).fill('LOCK_LOST'));
    await lock.withLock(() => {});
  });
});

test('only a reentrant lock of the same client, path and key enters', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  const reentrant = true;
  await new Lock(zk, path, { reentrant }).withLock(async ({ token }) => {
    expect(await new Lock(zk, path).tryAcquire()).toBeNull();
    expect(await new Lock(other, path, { reentrant }).tryAcquire()).toBeNull();
    for (const lock of [new Lock(zk, path, { reentrant, key: 'k' }), new Lock(zk, freshPath(), { reentrant })]) {
      await lock.withLock(async (grant) => {
        expect(grant.token).not.toBe(token);
        expect(await new Lock(zk, path, { reentrant }).withLock((inner) => inner.token)).toBe(token);
      });
    }
  });
  expect(() => new Lock(zk, path, { reentrant: 'yes' })).toThrow(/reentrant must be a boolean/);
});
