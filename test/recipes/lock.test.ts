import { hostname } from 'node:os';
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });
const clients = (count) => Promise.all(Array.from({ length: count }, () => rig.connect()));

describe.each([
  ['curator', {}, /^_c_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-lock-0000000000$/],
  ['kazoo', { layout: 'kazoo' }, /^[0-9a-f]{32}__lock__0000000000$/],
  ['keyed', { key: 'abcdefg' }, /^abcdefg_0000000000$/],
])('in the %s layout', (_, options, name) => {
  const lockOn = (zk, path, more = {}) => new Lock(zk, path, { ...options, ...more });

  /** Joins, and returns once the waiter has done all that it can. */
  async function queue(zk, path, acquireOptions?) {
    const waiter = track(lockOn(zk, path).acquire(acquireOptions));
    await settle(zk);
    return { waiter };
  }

  test('the stored name and data are those of format 1, and the token is the czxid', async () => {
    const zk = await rig.connect();
    const path = `${freshPath()}/deep/er`;
    const grant = await lockOn(zk, path).acquire();
    const { data, stat } = await zk.getData(grant.path);
    expect(grant.path.slice(path.length + 1)).toMatch(name);
    expect([data.toString(), stat.czxid, stat.ephemeralOwner]).toEqual([
      `${hostname()}:${process.pid}`,
      grant.token,
      zk.sessionId,
    ]);
  });

  test('contenders are granted one at a time, in the order of arrival, with rising tokens', async () => {
    const sessions = await clients(3);
    const path = freshPath();
    const gate = await lockOn(sessions[0], path, { identity: 'gate' }).acquire();
    const [log, tokens, runs] = [[], [], []];
    const seats = [1, 1, 2, 0, 0, 0, 2, 1, 2, 2];
    for (const [index, seat] of seats.entries()) {
      const work = async ({ token }) => {
        log.push(`in ${index}`);
        tokens.push(token);
        await sessions[seat].ping();
        log.push(`out ${index}`);
      };
      runs.push(lockOn(sessions[seat], path, { identity: `${index}` }).withLock(work));
      await sessions[seat].ping();
    }
    const listed = await lockOn(sessions[0], path).contenders();
    expect(listed.map(({ identity }) => identity)).toEqual(['gate', ...seats.keys()].map(String));
    expect(listed[0]).toEqual({
      path: gate.path,
      identity: 'gate',
      token: gate.token,
      sessionId: sessions[0].sessionId,
      createdAt: expect.any(Date),
    });
    await gate.release();
    await Promise.all(runs);
    expect(log).toEqual(seats.flatMap((_, index) => [`in ${index}`, `out ${index}`]));
    expect(tokens).toEqual(listed.slice(1).map(({ token }) => token));
    expect(tokens.every((token, index) => token > (tokens[index - 1] ?? gate.token))).toBe(true);
    await settle(...sessions);
    expect([await childrenOf(sessions[0], path), await rig.server.watchCount()]).toEqual([[], 0]);
  });

  test('callers that share one object and arrive in one tick keep their order, even if the directory is missing', async () => {
    const lock = lockOn(await rig.connect(), `${freshPath()}/a`);
    const order = [];
    await Promise.all(Array.from({ length: 200 }, (_, index) => lock.withLock(() => order.push(index))));
    expect(order).toEqual([...Array(200).keys()]);
  });

  test('tryAcquire gives null while anyone is ahead, and leaves nothing', async () => {
    const [a, b] = await clients(2);
    const path = freshPath();
    const grant = await lockOn(a, path).tryAcquire();
    expect([await lockOn(a, path).tryAcquire(), await lockOn(b, path).tryAcquire()]).toEqual([null, null]);
    expect(await childrenOf(a, path)).toHaveLength(1);
    await grant.release();
    expect((await lockOn(b, path).tryAcquire()).held).toBe(true);
  });

  test('a timeout never returns as if granted', async () => {
    const [a, b] = await clients(2);
    const path = freshPath();
    const grant = await lockOn(a, path).acquire();
    let ran = false;
    const work = () => {
      ran = true;
    };
    await expect(lockOn(b, path).withLock(work, { timeoutMs: 50 })).rejects.toMatchObject({
      code: 'LOCK_TIMEOUT',
      path,
    });
    await untilChildren(a, path, 1);
    await grant.release();
    await settle(b);
    expect(ran).toBe(false);
  });

  describe.each([1, 2, 3])('with %i more ahead', (depth) => {
    test.each(['gives up', 'dies'])('a waiter ahead that %s does not hand over the lock', async (how) => {
      const [first, last, ...between] = await clients(2 + depth);
      const path = freshPath();
      const holder = await lockOn(first, path).acquire();
      const controllers = between.map(() => new AbortController());
      for (const [index, zk] of between.entries()) await queue(zk, path, { signal: controllers[index].signal });
      const { waiter } = await queue(last, path);
      for (let index = depth - 1; index >= 0; index--) {
        if (how === 'dies') await between[index].close();
        else controllers[index].abort();
        await untilChildren(first, path, 2 + index);
        await settle(last);
        expect(waiter.state).toBe('pending');
      }
      await holder.release();
      expect((await waiter).held).toBe(true);
    });
  });

  test("a waiter of the holder's own session that gives up does not hand over the lock", async () => {
    const [a, b] = await clients(2);
    const path = freshPath();
    const holder = await lockOn(a, path).acquire();
    const controller = new AbortController();
    await queue(b, path, { signal: controller.signal });
    const { waiter } = await queue(b, path);
    controller.abort();
    await settle(b);
    expect(waiter.state).toBe('pending');
    await holder.release();
    await waiter;
  });

  test('a predecessor that goes between the listing and the watch is not missed', async () => {
    const [a, { zk, proxy }] = [await rig.connect(), await rig.connectProxied()];
    const path = freshPath();
    const holder = await lockOn(a, path).acquire();
    const watching = proxy.holdFrom((frame) => frame.opcode === Op.getData && frame.path === holder.path);
    const waiter = lockOn(zk, path).acquire();
    await watching;
    await holder.release();
    proxy.release();
    await (await waiter).release();
    expect(proxy.frames.find((frame) => frame.path === holder.path && frame.direction === 'toClient').err).toBe(-101);
    expect(await rig.server.watchCount()).toBe(0);
  });

  test("a write to the holder's node, as Curator's revoke makes, grants nobody and blinds nobody", async () => {
    const [a, b] = await clients(2);
    const path = freshPath();
    const holder = await lockOn(a, path).acquire();
    const { waiter } = await queue(b, path);
    await until('three watches', async () => (await rig.server.watchCount()) === 3);
    await b.setData(holder.path, '__REVOKE__');
    await settle(a, b);
    expect([holder.held, waiter.state]).toEqual([true, 'pending']);
    await b.delete(holder.path);
    expect(await aborted(holder.signal)).toMatchObject({ code: 'LOCK_LOST' });
    await waiter;
  });

  test('a release does not close the client or abort the signal, and can be repeated', async () => {
    const zk = await rig.connect();
    const lock = lockOn(zk, freshPath());
    const { sessionId } = zk;
    const first = await lock.acquire();
    const { signal } = first;
    await first[Symbol.asyncDispose]();
    const second = await lock.acquire();
    await first.release();
    await settle(zk);
    expect([first.held, signal.aborted, second.held, zk.state, zk.sessionId]).toEqual([
      false,
      false,
      true,
      'connected',
      sessionId,
    ]);
  });

  test('close rejects waiters and aborts grants before the next holder is granted', async () => {
    const [a, b] = await clients(2);
    const path = freshPath();
    const holder = await lockOn(a, path).acquire();
    const { signal } = holder;
    const own = await queue(a, path);
    const next = (await queue(b, path)).waiter.then(() => signal.reason);
    await a.close();
    await expect(own.waiter).rejects.toMatchObject({ code: 'CLOSED' });
    expect(await next).toMatchObject({ code: 'LOCK_LOST' });
    await holder.release();
    await expect(lockOn(a, path).acquire()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  test("a grant's paths are the chroot's", async () => {
    const { path: chroot } = await (await rig.connect()).create(freshPath());
    const zk = await rig.connect({}, chroot);
    for (const path of ['/', '/a/b']) {
      await lockOn(zk, path).withLock(async (grant) => {
        expect((await zk.exists(grant.path)).czxid).toBe(grant.token);
        expect((await lockOn(zk, path).contenders())[0].path).toBe(grant.path);
      });
    }
  });
});

test('keys that differ by an underscore or a digit are separate locks, and so is the lock without a key', async () => {
  const [a, b] = await clients(2);
  const path = freshPath();
  const variants = [...['a', 'a_b', 'a_1', 'a_', 'a_0000000000', '订单'].map((key) => ({ key })), {}];
  for (const options of variants) expect(await new Lock(a, path, options).tryAcquire()).not.toBeNull();
  for (const options of variants) {
    expect(await new Lock(b, path, options).tryAcquire()).toBeNull();
    expect(await new Lock(b, path, options).contenders()).toHaveLength(1);
  }
});

test.each([
  `_c_${'a'.repeat(32)}-lock-`,
  `_c_${'a'.repeat(36)}-lock-`,
  `${'a'.repeat(32)}__lock__`,
  `${'a'.repeat(32)}__rlock__`,
  `_c_${'a'.repeat(36)}-__READ__`,
  `_c_${'a'.repeat(36)}-__WRIT__`,
])("another client's node %s is a contender", async (prefix) => {
  const [a, b] = await clients(2);
  const path = freshPath();
  const foreign = await a.create(`${path}/${prefix}`, null, { ephemeral: true, sequential: true, parents: true });
  const waiter = track(new Lock(b, path).acquire());
  await settle(b);
  expect(waiter.state).toBe('pending');
  await a.delete(foreign.path);
  await waiter;
});

test("a nested lock's directory is no contender", async () => {
  const zk = await rig.connect();
  const path = freshPath();
  await new Lock(zk, `${path}/block-0000000000`).acquire();
  expect(await new Lock(zk, path).tryAcquire()).not.toBeNull();
});

test("a lock's directory is swept away, but a keyed one stays", async () => {
  const zk = await rig.connect();
  const [plain, keyed] = [freshPath(), freshPath()];
  await new Lock(zk, keyed, { key: 'k' }).withLock(() => {});
  await new Lock(zk, `${plain}/a`).withLock(() => {});
  await until('the sweep', async () => !(await zk.exists(plain)));
  expect(await zk.exists(keyed)).not.toBeNull();
  expect(await new Lock(zk, plain).contenders()).toEqual([]);
});

test("withLock gives the callback's result, or its error, or the loss, and always releases", async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const lock = new Lock(zk, path);
  const lose = (grant) => zk.delete(grant.path).then(() => aborted(grant.signal));
  expect(await lock.withLock(() => 7)).toBe(7);
  await expect(lock.withLock(() => Promise.reject('mine'))).rejects.toBe('mine');
  await expect(lock.withLock(lose)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  await expect(lock.withLock((grant) => lose(grant).then(() => Promise.reject('mine')))).rejects.toBe('mine');
  expect(await childrenOf(zk, path)).toEqual([]);
});

test('an abort during the callback rejects withLock, but never releases under running work', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const controller = new AbortController();
  let during: unknown;
  const work = async (grant) => {
    controller.abort('stop');
    await settle(zk);
    during = [grant.held, (await childrenOf(zk, path)).length];
  };
  await expect(new Lock(zk, path).withLock(work, { signal: controller.signal })).rejects.toBe('stop');
  expect(during).toEqual([true, 1]);
});

test('wrong arguments name their cause', async () => {
  const zk = await rig.connect();
  expect(() => new Lock(Promise.resolve(zk), '/a')).toThrow(/await connect\(\).*not Promise/);
  expect(() => new Lock(zk, 'a')).toThrow(/must start with/);
  expect(() => new Lock(zk, '/a', { key: 'x/y' })).toThrow(/cannot be empty or contain/);
  expect(() => new Lock(zk, '/a', { key: '😀' })).toThrow(/U\+1F600/);
  expect(() => new Lock(zk, '/a', { key: 'k', layout: 'kazoo' })).toThrow(/not both/);
  expect(() => new Lock(zk, '/a', { layout: 'go' })).toThrow(/"curator" or "kazoo"/);
  await expect(new Lock(zk, '/a').acquire({ timeout: 5 })).rejects.toThrow(/unknown option "timeout".*timeoutMs/);
  await expect(new Lock(zk, '/a').acquire({ timeoutMs: -1 })).rejects.toThrow(RangeError);
  await expect(new Lock(zk, '/a').acquire({ timeoutMs: 2 ** 31 })).rejects.toThrow(RangeError);
  await expect(new Lock(zk, '/a').withLock({})).rejects.toThrow(TypeError);
});
