import { expect, test } from 'vitest';
import { isHeartbeat } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { OwnerLock } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();

async function setUp() {
  const directory = freshPath();
  return { a: await rig.connect(), b: await rig.connect(), directory, path: `${directory}/job` };
}

test('the stored node and marker are those of format 1, and both go with the release', async () => {
  const { a, directory, path } = await setUp();
  const grant = await new OwnerLock(a, path, { taskId: 42 }).acquire();
  const { data, stat } = await a.getData(path);
  expect([grant.path, data.toString(), stat.czxid, stat.ephemeralOwner]).toEqual([
    path,
    '127.0.0.1:42',
    grant.token,
    a.sessionId,
  ]);
  await grant.release();
  const named = await new OwnerLock(a, path, { owner: 'abc' }).acquire();
  const session = a.sessionId.toString(16).padStart(16, '0');
  expect((await a.getChildren(directory)).sort()).toEqual(['job', `job.owner-${session}-ba7816bf8f01cfea`]);
  await named.release();
  expect([await childrenOf(a, directory), await rig.server.watchCount()]).toEqual([[], 0]);
});

test('the same identity re-enters with the same token, and the node goes with the last release', async () => {
  const { a, path } = await setUp();
  const lock = () => new OwnerLock(a, path, { taskId: 't' });
  const grants = [...(await Promise.all([lock().acquire(), lock().acquire()])), await lock().tryAcquire()];
  expect(new Set(grants.map(({ token }) => token)).size).toBe(1);
  for (const grant of [grants[0], grants[0], grants[2]]) await grant.release();
  expect([grants.map(({ held }) => held), (await a.exists(path)) !== null]).toEqual([[false, true, false], true]);
  await grants[1].release();
  expect(await a.exists(path)).toBeNull();
});

test('another identity on the same client waits', async () => {
  const { a, path } = await setUp();
  const first = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  const second = track(new OwnerLock(a, path, { taskId: 2 }).acquire());
  expect(await new OwnerLock(a, path, { taskId: 3 }).tryAcquire()).toBeNull();
  await settle(a);
  expect(second.state).toBe('pending');
  await first.release();
  expect((await second).token).toBeGreaterThan(first.token);
});

test.each(['release', 'close'])('a waiter sends nothing while it waits, and is let in by a %s', async (how) => {
  const { a, path } = await setUp();
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const holder = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  const waiter = track(new OwnerLock(zk, path, { taskId: 2 }).acquire());
  await settle(zk);
  proxy.takeFrames();
  for (const _ of [1, 2])
    await proxy.nextFrame(({ opcode, direction }) => opcode === Op.ping && direction === 'toClient');
  // Every session sends these, with or without a lock.
  expect([proxy.frames.filter((frame) => !isHeartbeat(frame)), waiter.state]).toEqual([[], 'pending']);
  await (how === 'close' ? a.close() : holder.release());
  expect([(await waiter).held, holder.held]).toEqual([true, false]);
});

test('the same identity from another session waits by default, and a timeout leaves no watch', async () => {
  const { a, b, path } = await setUp();
  const holder = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  expect(await new OwnerLock(b, path, { taskId: 1 }).tryAcquire()).toBeNull();
  expect(await new OwnerLock(b, path, { taskId: 2, reclaim: true }).tryAcquire()).toBeNull();
  await expect(new OwnerLock(b, path, { taskId: 1 }).acquire({ timeoutMs: 50 })).rejects.toMatchObject({
    code: 'LOCK_TIMEOUT',
  });
  await settle(b);
  expect([holder.held, await rig.server.watchCount()]).toEqual([true, 1]);
});

test("a reclaim takes the node with a higher token, tells the former grant, and is safe from that one's release", async () => {
  const { a, b, directory, path } = await setUp();
  const old = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  const heir = await new OwnerLock(b, path, { taskId: 1, reclaim: true }).tryAcquire();
  expect(heir.token).toBeGreaterThan(old.token);
  expect(await aborted(old.signal)).toMatchObject({ code: 'LOCK_LOST' });
  await old.release();
  await settle(a, b);
  expect([heir.held, (await childrenOf(b, directory)).length]).toEqual([true, 2]);
});

test("a release that races a reclaim does not delete the heir's node", async () => {
  const { b, path } = await setUp();
  const { zk, proxy } = await rig.connectProxied();
  const old = await new OwnerLock(zk, path, { taskId: 1 }).acquire();
  proxy.hold();
  const released = old.release();
  const heir = await new OwnerLock(b, path, { taskId: 1, reclaim: true }).acquire();
  proxy.release();
  await released;
  await settle(zk, b);
  expect([heir.held, (await b.exists(path)).czxid]).toEqual([true, heir.token]);
});

test('a reclaim waits for an owner that has no marker', async () => {
  const { a, b, path } = await setUp();
  await a.create(path, 'me', { ephemeral: true, parents: true });
  const waiter = track(new OwnerLock(b, path, { owner: 'me', reclaim: true }).acquire());
  await settle(b);
  expect(waiter.state).toBe('pending');
  await a.delete(path);
  await waiter;
});

test('after an outside delete only the marker is removed, and the lost grant cannot be re-entered', async () => {
  const { a, b, directory, path } = await setUp();
  const lost = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  await b.delete(path);
  const next = await new OwnerLock(b, path, { taskId: 2 }).acquire();
  await aborted(lost.signal);
  expect(await new OwnerLock(a, path, { taskId: 1 }).tryAcquire()).toBeNull();
  await lost.release();
  await untilChildren(b, directory, 2);
  expect([next.held, (await b.exists(path)).czxid]).toEqual([true, next.token]);
});

test('a node whose marker someone deleted still goes with the release', async () => {
  const { a, b, directory, path } = await setUp();
  const grant = await new OwnerLock(a, path, { taskId: 1 }).acquire();
  await b.delete(`${directory}/${(await b.getChildren(directory)).sort()[1]}`);
  await grant.release();
  expect(await childrenOf(b, directory)).toEqual([]);
});

test('a persistent node at the path is an error that names it, not an endless wait', async () => {
  const { a, path } = await setUp();
  await a.create(path, null, { parents: true });
  await expect(new OwnerLock(a, path, { taskId: 1 }).acquire()).rejects.toMatchObject({ code: 'NODE_EXISTS', path });
});

test('an identity must be given, once, and not be empty', async () => {
  const zk = await rig.connect();
  for (const options of [
    undefined,
    {},
    { taskId: 1, owner: 'a' },
    { taskId: '' },
    { taskId: Number.NaN },
    { owner: {} },
  ]) {
    expect(() => new OwnerLock(zk, '/a', options)).toThrow(TypeError);
  }
});
