import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Election, ReadWriteLock, Semaphore } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, childrenOf, freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer();
const statesOf = (turns) => turns.map(({ state }) => (state === 'fulfilled' ? 'in' : state));

describe.each([
  ['one session', 1],
  ['a session each', 6],
])('with %s', (_, count) => {
  async function setUp() {
    const sessions = await Promise.all(Array.from({ length: count }, () => rig.connect()));
    const turns = [];
    return {
      path: freshPath(),
      sessions,
      turns,
      async join(lockOn, options?) {
        const zk = sessions[turns.length % count];
        turns.push(track(lockOn(zk).acquire(options)));
        await settle(zk);
        await settle(zk);
      },
      async release(...indexes) {
        for (const index of indexes) await (await turns[index]).release();
        await settle(...sessions);
        await settle(...sessions);
        return statesOf(turns);
      },
    };
  }

  test('readers share, a writer is alone, and only earlier contenders block', async () => {
    const { path, sessions, turns, join, release } = await setUp();
    for (const side of ['read', 'read', 'write', 'read', 'read', 'write'])
      await join((zk) => new ReadWriteLock(zk, path)[side]);
    const listed = await new ReadWriteLock(sessions[0], path).contenders();
    expect(listed.map((contender) => /\/_c_[0-9a-f-]{36}-__(READ|WRIT)__\d{10}$/.exec(contender.path)[1]).join()).toBe(
      'READ,READ,WRIT,READ,READ,WRIT',
    );
    expect(statesOf(turns)).toEqual(['in', 'in', 'pending', 'pending', 'pending', 'pending']);
    expect(await release(1)).toEqual(['in', 'in', 'pending', 'pending', 'pending', 'pending']);
    expect(await release(0)).toEqual(['in', 'in', 'in', 'pending', 'pending', 'pending']);
    expect(await release(2)).toEqual(['in', 'in', 'in', 'in', 'in', 'pending']);
    expect((await release(4)).at(-1)).toBe('pending');
    expect((await release(3)).at(-1)).toBe('in');
    await release(5);
    expect(await rig.server.watchCount()).toBe(0);
  });

  test('a writer that gives up lets the readers behind it join those ahead', async () => {
    const { path, sessions, turns, join } = await setUp();
    const controller = new AbortController();
    await join((zk) => new ReadWriteLock(zk, path).read);
    const lock = new ReadWriteLock(sessions.at(-1), path);
    expect(await lock.write.tryAcquire()).toBeNull();
    await (await lock.read.tryAcquire()).release();
    await join((zk) => new ReadWriteLock(zk, path).write, { signal: controller.signal });
    await join((zk) => new ReadWriteLock(zk, path).read);
    expect([await lock.read.tryAcquire(), turns[2].state]).toEqual([null, 'pending']);
    controller.abort();
    expect([(await turns[2]).held, (await turns[0]).held]).toEqual([true, true]);
  });

  test.each([1, 3])('a semaphore of %i admits that many, in order, whichever holder leaves', async (permits) => {
    const { path, sessions, turns, join, release } = await setUp();
    const admitted = (states) => states.filter((state) => state === 'in').length;
    for (let index = 0; index < 6; index++) await join((zk) => new Semaphore(zk, path, permits));
    expect((await turns[0]).path).toMatch(new RegExp(`^${path}/leases/_c_[0-9a-f-]{36}-lease-\\d{10}$`));
    expect([admitted(statesOf(turns)), await new Semaphore(sessions[0], path, permits).tryAcquire()]).toEqual([
      permits,
      null,
    ]);
    const order = permits === 1 ? [0, 1, 2, 3, 4, 5] : [0, 2, 1, 5, 3, 4];
    for (const [released, index] of order.entries()) {
      const states = await release(index);
      expect(states).toEqual(turns.map((_, turn) => (turn <= permits + released ? 'in' : 'pending')));
    }
    const left = [await childrenOf(sessions[0], `${path}/leases`), await childrenOf(sessions[0], `${path}/locks`)];
    expect([left, await rig.server.watchCount()]).toEqual([[[], []], 0]);
  });

  test('concurrent tries take exactly the free permits', async () => {
    const { path, sessions } = await setUp();
    const tries = Array.from({ length: 6 }, (_, index) => new Semaphore(sessions[index % count], path, 3).tryAcquire());
    expect((await Promise.all(tries)).filter(Boolean)).toHaveLength(3);
  });
});

test('a thousand local readers behind one writer are granted by a handful of listings', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const writer = await new ReadWriteLock(await rig.connect(), path).write.acquire();
  const readers = Array.from({ length: 1000 }, () => new ReadWriteLock(zk, path).read.acquire());
  await settle(zk);
  await writer.release();
  await Promise.all(readers);
  expect(
    proxy.frames.filter(({ opcode, direction }) => opcode === Op.getChildren && direction === 'toServer'),
  ).toHaveLength(2);
});

test('permits must be a positive whole number', async () => {
  const zk = await rig.connect();
  for (const permits of [0, -1, 1.5]) expect(() => new Semaphore(zk, '/a', permits)).toThrow(RangeError);
  expect(() => new Semaphore(zk, '/a', '2')).toThrow(TypeError);
});

describe('an election', () => {
  test('has one leader, who is told to stop and has stopped before the next one starts', async () => {
    const path = freshPath();
    const log = [];
    const watcher = new Election(await rig.connect(), path);
    const leaders = watcher.observe();
    expect([await watcher.leader(), (await leaders.next()).value]).toEqual([null, null]);
    const replicas = [];
    for (const identity of ['a', 'b', 'c']) {
      const [zk, controller] = [await rig.connect(), new AbortController()];
      const lead = async ({ signal }) => {
        log.push(`${identity} starts`);
        await aborted(signal);
        await settle(zk);
        log.push(`${identity} stops`);
      };
      replicas.push({
        identity,
        controller,
        run: track(new Election(zk, path, { identity }).run(lead, { signal: controller.signal })),
      });
      await settle(zk);
    }
    for (const { identity, controller, run } of replicas) {
      await until(`${identity} to lead`, () => log.at(-1) === `${identity} starts`);
      expect([(await leaders.next()).value.identity, (await watcher.leader()).identity]).toEqual([identity, identity]);
      controller.abort('shutdown');
      await expect(run).rejects.toBe('shutdown');
    }
    expect(log).toEqual(['a starts', 'a stops', 'b starts', 'b stops', 'c starts', 'c stops']);
    expect((await leaders.next()).value).toBeNull();
    await leaders.return();
  });

  test('is stood for again after a loss, however the callback ends, and settles as a callback that ends in office', async () => {
    const zk = await rig.connect();
    const election = new Election(zk, freshPath());
    let terms = 0;
    const result = await election.run(async (grant) => {
      if (++terms === 3) return 'done';
      await zk.delete(grant.path);
      await aborted(grant.signal);
      if (terms === 2) throw new Error('interrupted');
      return 'too early';
    });
    expect(result).toBe('done');
    await expect(election.run(() => Promise.reject('mine'))).rejects.toBe('mine');
    expect(await election.leader()).toBeNull();
  });
});
