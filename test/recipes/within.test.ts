import { describe, expect, test } from 'vitest';
import { Election, Lock, MultiLock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';
import { EXCLUSIVE_LOCKS, latch, racyCounter } from './every-lock.js';

const rig = useServer();

describe.each(EXCLUSIVE_LOCKS)('within a %s', (_name, open) => {
  async function scene() {
    const [zk, other] = await Promise.all([rig.connect(), rig.connect()]);
    const path = freshPath();
    return { zk, other, lock: open(zk, path), twin: open(zk, path), rival: open(other, path, 'rival') };
  }

  test('all three calls enter, take turns, and keep the node until the last has ended', async () => {
    const { zk, lock, twin, rival } = await scene();
    const outer = await lock.acquire();
    const within = { within: outer };
    const inner = await twin.acquire(within);
    expect([inner.path, inner.paths, inner.token]).toEqual([outer.path, outer.paths, outer.token]);
    await inner.release();
    const counter = racyCounter(zk);
    const addDeeper = (grant) => twin.withLock(counter.add, { within: grant });
    await Promise.all([counter.add, addDeeper, counter.add].map((work) => lock.withLock(work, within)));
    expect(counter.value).toBe(3);

    const last = await twin.tryAcquire(within);
    await outer.release();
    expect([last.held, await rival.tryAcquire()]).toEqual([true, null]);
    await last.release();
    expect((await rival.acquire()).token).toBeGreaterThan(outer.token);
  });

  test("a released grant and another client's grant change nothing", async () => {
    const { lock, rival } = await scene();
    const released = await lock.withLock((grant) => grant);
    const foreign = await rival.acquire();
    for (const within of [released, foreign]) expect(await lock.tryAcquire({ within })).toBeNull();
  });

  test('a loss reaches the nested grant and the call that waits, and nothing enters afterwards', async () => {
    const { other, lock } = await scene();
    const outer = await lock.acquire();
    const entered = latch();
    const stop = (grant) => entered.open() ?? aborted(grant.signal);
    const calls = [stop, () => expect.unreachable()].map((work) => track(lock.withLock(work, { within: outer })));
    await entered;
    await other.delete(outer.path);
    for (const call of calls) await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await expect(lock.acquire({ within: outer })).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await outer.release();
    await lock.withLock(() => {});
  });
});

test("an unrelated request that runs in the holder's async context does not enter", async () => {
  const zk = await rig.connect();
  const lock = new Lock(zk, freshPath());
  const counter = racyCounter(zk);
  // A task queue runs each task in the context of whoever drains it.
  const tasks = [() => lock.withLock(counter.add)];
  const { running } = await lock.withLock(async (grant) => {
    tasks.push(() => lock.withLock(counter.add, { within: grant }));
    const [unrelated, own] = tasks.map((task) => task());
    await own;
    await counter.add();
    expect(counter.value).toBe(2);
    return { running: unrelated };
  });
  await running;
  expect(counter.value).toBe(3);
});

test('within is taken before the default from the async context, and never passes that default on', async () => {
  const zk = await rig.connect();
  const [a, b] = [freshPath(), freshPath()];
  const reentrant = (path) => new Lock(zk, path, { reentrant: true });
  await reentrant(a).withLock((outer) =>
    reentrant(a).withLock(async () => {
      expect(await reentrant(a).tryAcquire({ within: outer })).toBeNull();
      await reentrant(b).withLock(async (within) => {
        expect(await new Lock(zk, a).tryAcquire({ within })).toBeNull();
        expect(await reentrant(a).withLock(({ token }) => token, { within })).toBe(outer.token);
      });
    }),
  );
});

test('a grant that was asked for within another leads back to it', async () => {
  const zk = await rig.connect();
  const [a, b] = [new Lock(zk, freshPath()), new Lock(zk, freshPath())];
  const first = await a.acquire();
  const second = await b.acquire({ within: first });
  expect(second.token).toBeGreaterThan(first.token);
  expect(await a.withLock(({ token }) => token, { within: second })).toBe(first.token);
  await first.release();
  expect(await a.withLock(({ token }) => token, { within: second })).toBeGreaterThan(second.token);
});

describe('a ReadWriteLock', () => {
  test('reads enter a read side by side, though a writer waits', async () => {
    const [zk, other] = [await rig.connect(), await rig.connect()];
    const path = freshPath();
    const { read } = new ReadWriteLock(zk, path);
    const outer = await read.acquire();
    const writer = track(new ReadWriteLock(other, path).write.acquire());
    await untilChildren(zk, path, 2);
    const inner = [await read.acquire({ within: outer }), await read.tryAcquire({ within: outer })];
    for (const grant of [outer, inner[0]]) await grant.release();
    await settle(zk, other);
    expect([writer.state, inner[1].held]).toEqual(['pending', true]);
    await inner[1].release();
    await writer;
  });

  test('a writer covers the read side, and that read still covers the write side', async () => {
    const { read, write } = new ReadWriteLock(await rig.connect(), freshPath());
    const writer = await write.acquire();
    const reader = await read.acquire({ within: writer });
    const inner = await write.acquire({ within: reader });
    expect([reader.token, inner.token]).toEqual([writer.token, writer.token]);
    expect(await write.tryAcquire({ within: writer })).toBeNull();
  });

  test('a writer within a mere reader is a TypeError, and leaves no node', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const { read, write } = new ReadWriteLock(zk, path);
    const reader = await read.acquire();
    for (const within of [reader, await read.acquire({ within: reader })]) {
      const calls = [write.acquire({ within }), write.tryAcquire({ within }), write.withLock(() => {}, { within })];
      await Promise.all(calls.map((call) => expect(call).rejects.toThrow(TypeError)));
    }
    expect(await childrenOf(zk, path)).toHaveLength(1);
  });
});

describe('a MultiLock', () => {
  async function scene() {
    const zk = await rig.connect();
    const root = freshPath();
    const paths = ['x', 'y', 'z'].map((name) => `${root}/${name}`);
    const [x, y] = paths.map((path) => new Lock(zk, path));
    const outer = await new MultiLock(zk, paths.toReversed()).acquire();
    return { zk, paths, x, y, outer, within: { within: outer }, pair: new MultiLock(zk, paths.slice(0, 2)) };
  }

  test('covers each of its paths, and turns are taken for each', async () => {
    const { x, y, pair, outer, within } = await scene();
    const [ofX, ofY] = [await x.acquire(within), await y.acquire(within)];
    expect([ofX.path, ofY.path, ofY.token]).toEqual([outer.paths[0], outer.paths[1], outer.token]);
    expect([await x.tryAcquire(within), await y.tryAcquire({ within: ofX })]).toEqual([null, null]);

    const both = track(pair.acquire(within));
    await ofY.release();
    // The call that waits for both keeps no place at y, or this would wait for itself.
    await y.withLock(() => expect(both.state).toBe('pending'), { within: ofX });
    await ofX.release();
    expect((await both).paths).toEqual(outer.paths.slice(0, 2));
    expect(await y.tryAcquire(within)).toBeNull();
  });

  test('is still covered by a nested grant that outlives it', async () => {
    const { x, y, outer, within } = await scene();
    const ofX = await x.acquire(within);
    await outer.release();
    expect(await y.withLock(({ token }) => token, { within: ofX })).toBe(outer.token);
  });

  test('two calls that outlive their parents, and need the path of each other, take turns', async () => {
    const { x, y, pair, within } = await scene();
    const parents = [await x.acquire(within), await y.acquire(within)];
    let inside = 0;
    const work = async () => {
      inside++;
      await new Promise(setImmediate);
      return inside--;
    };
    const calls = parents.map((parent) => pair.withLock(work, { within: parent }));
    await Promise.all(parents.map((parent) => parent.release()));
    expect(await Promise.all(calls)).toEqual([1, 1]);
    expect((await pair.tryAcquire(within)).held).toBe(true);
  });

  test('does not cover a key, another recipe, or a MultiLock with a further path', async () => {
    const { zk, paths, outer, within } = await scene();
    expect(await new MultiLock(zk, [paths[0], freshPath()]).tryAcquire(within)).toBeNull();
    for (const lock of [new Lock(zk, paths[0], { key: 'k' }), new Semaphore(zk, paths[0], 1)]) {
      expect((await lock.acquire(within)).token).toBeGreaterThan(outer.token);
    }
  });
});

test("a leader's grant covers the Lock on its path, under a chroot too", async () => {
  const root = freshPath();
  await (await rig.connect()).create(root);
  const zk = await rig.connect({}, root);
  const paths = await new Election(zk, '/leader').run((within) =>
    new Lock(zk, '/leader').withLock(({ path }) => [path, within.path], { within }),
  );
  expect(paths).toEqual([paths[1], expect.stringMatching(/^\/leader\//)]);
});

test('ten thousand nested calls, side by side or each in the last, need no deep stack', async () => {
  const lock = new Lock(await rig.connect(), freshPath());
  const outer = await lock.acquire();
  let turns = 0;
  await Promise.all(Array.from({ length: 10_000 }, () => lock.withLock(() => turns++, { within: outer })));
  let grant = outer;
  for (; turns < 20_000; turns++) {
    const inner = await lock.acquire({ within: grant });
    await grant.release();
    grant = inner;
  }
  await grant.release();
  expect((await lock.tryAcquire()).token).toBeGreaterThan(outer.token);
});

test('within must be a grant', async () => {
  const lock = new Lock(await rig.connect(), freshPath());
  for (const within of [Promise.resolve(), lock, null, true]) {
    await expect(lock.acquire({ within })).rejects.toThrow(/within must be a grant, not/);
  }
});

test('a call that enters by the async context keeps the grant that it names as its parent', async () => {
  const zk = await rig.connect();
  const owner = new OwnerLock(zk, `${freshPath()}/owner`, { owner: 'me' });
  const plain = new Lock(zk, freshPath());
  const innermost = (within) => plain.withLock(({ token }) => token, { within, timeoutMs: 0 });
  const tokens = await owner.withLock(() =>
    plain.withLock(async (within) => [within.token, await owner.withLock(innermost, { within })]),
  );
  expect(tokens[1]).toBe(tokens[0]);

  // The grant that it names may also be an outer one of those that it inherits.
  await plain.withLock((outer) => {
    const naming = (within) => owner.withLock(() => owner.withLock(innermost, { within: outer }), { within });
    return plain.withLock(naming, { within: outer });
  });
});

test("a step-down reaches a nested grant that has outlived the leader's own", async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const stop = new AbortController();
  const heldAfterStop = [];
  const lead = async (within) => {
    const nested = await new Lock(zk, path).acquire({ within });
    await within.release();
    stop.abort('enough');
    heldAfterStop.push(nested.held);
    await nested.release();
  };
  await expect(new Election(zk, path).run(lead, { signal: stop.signal })).rejects.toBe('enough');
  expect(heldAfterStop).toEqual([false]);
});
