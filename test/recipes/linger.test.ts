import { once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const FOR_LONG = { linger: { idleMs: 600_000 } };
const requests = (proxy, opcode) =>
  proxy.frames.filter((frame) => frame.direction === 'toServer' && frame.opcode === opcode);
const tokenOf = (lock) => lock.withLock(({ token }) => token);

/** A lingering lock whose node is in place, watched and idle. */
async function idleLock(options = FOR_LONG) {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const lock = new Lock(zk, path, options);
  const first = await lock.acquire();
  await first.release();
  await settle(zk);
  return { zk, proxy, path, lock, first };
}

test('turns are served from one ordinary node, in the order of their calls, each with a grant of its own', async () => {
  const { zk, proxy, path, lock, first } = await idleLock();
  expect(first.path).toMatch(/\/_c_[0-9a-f-]{36}-lock-\d{10}$/);
  proxy.takeFrames();
  const order = [];
  let inside = 0;
  const turn = (index) =>
    (index % 2 ? lock : new Lock(zk, path, FOR_LONG)).withLock(async ({ token, held }) => {
      order.push([index, token, held, ++inside]);
      await null;
      inside--;
    });
  await Promise.all(Array.from({ length: 2000 }, (_, index) => turn(index)));
  expect(order).toEqual(Array.from({ length: 2000 }, (_, index) => [index, first.token, true, 1]));
  expect(first.held).toBe(false);
  expect([...requests(proxy, Op.create2), ...requests(proxy, Op.delete)]).toEqual([]);
});

test('an idle node goes after idleMs, and with a close', async () => {
  const other = await rig.connect();
  const brief = await idleLock({ linger: { idleMs: 50 } });
  await untilChildren(other, brief.path, 0);
  expect(await tokenOf(brief.lock)).toBeGreaterThan(brief.first.token);

  const { zk, path } = await idleLock();
  expect(await childrenOf(other, path)).toHaveLength(1);
  await zk.close();
  expect(await childrenOf(other, path)).toEqual([]);
});

test.each([
  ["another client's Lock", async () => rig.connect()],
  ["its own client's strict Lock", async (zk) => zk],
])('an idle node makes way for %s', async (_, rivalOf) => {
  const { zk, path, first } = await idleLock();
  expect(await tokenOf(new Lock(await rivalOf(zk), path))).toBeGreaterThan(first.token);
});

test("another client's try finds an idle lock taken, and so frees it", async () => {
  const { proxy, path } = await idleLock();
  const other = await rig.connect();
  // Otherwise the idle node's delete could pass the try's listing, and the lock would really be free.
  proxy.hold('toClient');
  expect(await new Lock(other, path).tryAcquire()).toBeNull();
  proxy.release();
  await untilChildren(other, path, 0);
});

test('a rival that was already waiting when the node was granted is found', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  const gate = await new Lock(other, path).acquire();
  const lingering = tokenOf(new Lock(zk, path, FOR_LONG));
  await untilChildren(other, path, 2);
  const rival = tokenOf(new Lock(other, path));
  await untilChildren(other, path, 3);
  await gate.release();
  expect(await rival).toBeGreaterThan(await lingering);
});

test('a turn is never cut short, and at its end the delete and the next join share a write', async () => {
  const { zk, proxy, path, lock } = await idleLock({ linger: { sliceMs: 0, idleMs: 600_000 } });
  const other = await rig.connect();
  const grant = await lock.acquire();
  const [next, rival] = [track(lock.acquire()), track(new Lock(other, path).acquire())];
  await untilChildren(other, path, 2);
  await settle(zk, other);
  expect([grant.held, next.state, rival.state]).toEqual([true, 'pending', 'pending']);

  proxy.takeFrames();
  proxy.hold('toClient');
  const joined = proxy.nextFrame(({ opcode }) => opcode === Op.create2);
  void grant.release();
  await joined;
  expect(requests(proxy, Op.delete)).toHaveLength(1);
  proxy.release();
  await (await rival).release();
  expect((await next).token).toBeGreaterThan((await rival).token);
});

test('tight loops on several clients all get turns, and never overlap', async () => {
  const path = freshPath();
  const clients = await Promise.all([1, 2, 3, 4].map(() => rig.connect()));
  const nodesOf = clients.map(() => new Set());
  let [inside, most, latest, hasFallen] = [0, 0, 0n, false];
  const loop = async (zk, index) => {
    const lock = new Lock(zk, path, { linger: index > 0 && { sliceMs: 5 } });
    while (nodesOf.some(({ size }) => size < 4)) {
      await lock.withLock(async ({ token }) => {
        most = Math.max(most, ++inside);
        hasFallen ||= token < latest;
        latest = token;
        nodesOf[index].add(token);
        await null;
        inside--;
      });
    }
  };
  await Promise.all(clients.map(loop));
  expect([most, hasFallen]).toEqual([1, false]);
});

test('a tight loop lets timers run', async () => {
  const { lock } = await idleLock();
  let hasFired = false;
  let turns = 0;
  setTimeout(() => {
    hasFired = true;
  }, 5);
  while (!hasFired && turns < 5_000_000) await lock.withLock(() => turns++);
  expect(hasFired).toBe(true);
});

test('a node is not used again once its deletion is heard, during a turn or between two', async () => {
  const { zk, lock, first } = await idleLock();
  const operator = await rig.connect();
  await operator.delete(first.path);
  await settle(zk);
  const second = await lock.acquire();
  expect(second.token).toBeGreaterThan(first.token);

  const third = lock.acquire();
  await operator.delete(second.path);
  expect((await aborted(second.signal)).code).toBe('LOCK_LOST');
  expect((await third).token).toBeGreaterThan(second.token);
  await second.release();
  expect(await operator.exists((await third).path)).not.toBeNull();
});

test('after a stall the socket is read before a grant from memory', async () => {
  const { proxy, lock, first } = await idleLock();
  const operator = await rig.connect();
  const news = proxy.holdFrom(({ opcode }) => opcode === Op.event);
  await operator.delete(first.path);
  await news;
  proxy.release();
  for (const end = performance.now() + 20; performance.now() < end; );
  expect(await tokenOf(lock)).toBeGreaterThan(first.token);
});

test('nothing is granted from memory while disconnected, nor from an expired node', async () => {
  const { zk, proxy, lock, first } = await idleLock();
  const dropped = once(zk, 'state');
  proxy.refuse();
  await dropped;
  await expect(lock.acquire({ timeoutMs: 50 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
  const next = tokenOf(lock);
  await proxy.expireSession();
  await proxy.heal();
  expect(await next).toBeGreaterThan(first.token);
});

test('a try takes an idle node, and is turned away by a turn here or a holder elsewhere', async () => {
  const { path, lock, first } = await idleLock();
  const grant = await lock.tryAcquire();
  expect(grant.token).toBe(first.token);
  expect(await lock.tryAcquire()).toBeNull();
  await grant.release();

  const other = await rig.connect();
  await new Lock(other, path).acquire();
  expect(await lock.tryAcquire()).toBeNull();
  await expect(lock.acquire({ timeoutMs: 30 })).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
  await untilChildren(other, path, 1);
});

test('a close loses the turn and fails those that wait', async () => {
  const { zk, lock } = await idleLock();
  const grant = await lock.acquire();
  const waiting = [lock.acquire(), lock.acquire()].map((call) => call.catch(({ code }) => code));
  await zk.close();
  expect([grant.held, ...(await Promise.all(waiting))]).toEqual([false, 'CLOSED', 'CLOSED']);
});

test.each([
  [{ linger: true, key: 'a' }, /key or linger/],
  [{ linger: 1000 }, /linger must be a boolean or/],
  [{ linger: { idle: 5 } }, /unknown option "idle"/],
  [{ linger: { idleMs: -1 } }, /linger.idleMs/],
  [{ linger: { sliceMs: Infinity } }, /linger.sliceMs/],
])('%j is refused by name', async (options, message) => {
  const zk = await rig.connect();
  expect(() => new Lock(zk, '/a', options)).toThrow(message);
});

test('a node that no caller can use, for want of a proven lease, goes when a rival comes', async () => {
  const { zk, path, lock, first } = await idleLock();
  const unproven = vi.spyOn(linkOf(zk).lease, 'allowsGrant').mockReturnValue(false);
  const stuck = track(tokenOf(lock));
  const rival = await new Lock(await rig.connect(), path).acquire();
  expect(stuck.state).toBe('pending');
  unproven.mockRestore();
  await rival.release();
  expect([first.token < rival.token, rival.token < (await stuck)]).toEqual([true, true]);
});
