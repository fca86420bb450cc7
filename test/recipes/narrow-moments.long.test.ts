// Locks at moments that last for one round trip or less, which the proxy holds open.
import { expect, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock, OwnerLock, ReadWriteLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import {
  aborted,
  childrenOf,
  failureOf,
  freshPath,
  isLockCreate,
  nth,
  quiet,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';

const rig = useServer();

async function setUp(options?) {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 40_000, ...options });
  const other = await rig.connect();
  const { path: directory } = await other.create(freshPath());
  await settle(zk);
  return { zk, proxy, other, directory };
}

test('a listing that lacks our node grants nothing, and the caller joins again', async () => {
  const { zk, proxy, other, directory } = await setUp();
  const listing = proxy.holdFrom(({ opcode }) => opcode === Op.getChildren || opcode === Op.getChildren2);
  const acquire = track(new Lock(zk, directory).acquire());
  await listing;
  const name = await until('our node', async () => (await childrenOf(other, directory))[0]);
  await other.delete(`${directory}/${name}`);
  const rival = await new Lock(other, directory).acquire();
  proxy.release();
  await settle(zk);
  expect(acquire.state).toBe('pending');
  await rival.release();
  expect((await acquire).token).toBeGreaterThan(rival.token);
});

test.each([1, 3])('%i lost creates are found and removed in a directory that is too long to list', async (count) => {
  const { zk, proxy, other, directory } = await setUp({ maxResponseBytes: 1024 });
  await other.create(`${directory}/${'x'.repeat(2000)}`);
  // The first caller finds out that the directory exists, so that the next ones all send their creates at once.
  await failureOf(new Lock(zk, directory).acquire());
  await untilChildren(other, directory, 1);
  await quiet(zk);
  proxy.hold('toClient');
  const failures = Array.from({ length: count }, () => failureOf(new Lock(zk, directory).acquire()));
  await untilChildren(other, directory, 1 + count);
  await proxy.cut();
  proxy.release();
  expect((await Promise.all(failures)).map(({ code }) => code)).toEqual(Array(count).fill('PROTOCOL_ERROR'));
  await untilChildren(other, directory, 1);
  expect(proxy.frames.filter(({ opcode, request }) => opcode === Op.getEphemerals && !request)).toHaveLength(count);
});

test("an owner that is between two watches hears of its node's deletion by a watch of the program's", async () => {
  const { zk, proxy, other, directory } = await setUp();
  const path = `${directory}/job`;
  const grant = await new OwnerLock(zk, path, { owner: 'me' }).acquire();
  const heard = new Promise((watch) => void zk.getChildren(path, { watch }));
  await settle(zk);
  await Promise.all([proxy.holdFrom((frame) => frame.opcode === Op.getData), other.setData(path, 'me')]);
  await other.delete(path);
  await heard;
  const wasHeld = grant.held;
  proxy.release();
  expect([wasHeld, (await aborted(grant.signal)).code]).toEqual([false, 'LOCK_LOST']);
});

test('an owner that has stepped aside leaves the lock free for an eighth of the session timeout', async () => {
  const { zk, proxy, directory } = await setUp({ sessionTimeoutMs: 4000 });
  const unproven = vi.spyOn(linkOf(zk).lease, 'allowsGrant').mockReturnValue(false);
  const timeOf = (matches) => proxy.nextFrame(matches).then(() => performance.now());
  // Both writes name the marker, and only the create carries the identity.
  const isWrite = (frame) => isLockCreate(frame) && frame.bytes.includes('.owner-');
  const removed = timeOf((frame) => isWrite(frame) && !frame.bytes.includes('slow'));
  const madeAgain = timeOf(nth(1, (frame) => isWrite(frame) && frame.bytes.includes('slow')));
  const acquire = new OwnerLock(zk, `${directory}/job`, { owner: 'slow' }).acquire();
  // A timer may fire a little early by this clock.
  expect((await madeAgain) - (await removed)).toBeGreaterThan(0.9 * (zk.sessionTimeoutMs / 8));
  unproven.mockRestore();
  expect((await acquire).held).toBe(true);
});

test('a waiter whose way is cleared by the close itself is not granted', async () => {
  const { zk, other, directory } = await setUp();
  const { read, write } = new ReadWriteLock(zk, directory);
  let finish: (() => void) | undefined;
  const work = failureOf(read.withLock(() => new Promise((resolve) => (finish = resolve))));
  await until('the work to start', () => finish);
  const controller = new AbortController();
  const calls = [write.acquire({ signal: controller.signal }), read.acquire(), write.acquire()];
  const outcomes = Promise.allSettled(calls);
  await untilChildren(other, directory, 4);
  // A close fails the latest caller first, so the reader is sent behind that one.
  const names = (await other.getChildren(directory)).sort((a, b) => a.slice(-10).localeCompare(b.slice(-10)));
  for (const name of [names[2], names[1]]) {
    await other.delete(`${directory}/${name}`);
    await untilChildren(other, directory, 4);
    await settle(zk);
  }
  controller.abort({ code: 'aborted' });
  await settle(zk);
  const closed = zk.close();
  const codes = (await outcomes).map(({ reason }) => reason?.code);
  finish();
  await Promise.all([work, closed]);
  expect(codes).toEqual(['aborted', 'CLOSED', 'CLOSED']);
});

test('a signal that was taken earlier has aborted by the time that `held` is false', async () => {
  const { zk, directory } = await setUp();
  const grant = await new Lock(zk, directory).acquire();
  const { signal } = grant;
  const lapsed = vi.spyOn(linkOf(zk).lease, 'isValid').mockReturnValue(false);
  const seen = [signal.aborted, grant.held, signal.aborted];
  lapsed.mockRestore();
  expect(seen).toEqual([false, false, true]);
});

test('a waiting reclaim that is taken back by a write to the node is sent next, with no detour', async () => {
  const { zk, proxy, other, directory } = await setUp();
  const path = `${directory}/job`;
  const former = await new OwnerLock(other, path, { owner: 'me' }).acquire();
  proxy.takeFrames();
  // The first create and its read get through. The reclaim then finds no room behind the reads that follow them.
  void proxy.holdFrom(({ opcode, direction }) => opcode === Op.exists && direction === 'toServer');
  const read = proxy.nextFrame(({ request }) => request?.opcode === Op.getData && request.path === path);
  const heir = new OwnerLock(zk, path, { owner: 'me', reclaim: true }).acquire();
  const reads = Promise.all(Array.from({ length: 3000 }, () => zk.exists('/')));
  await read;
  await Promise.all([proxy.nextFrame(({ opcode }) => opcode === Op.event), other.setData(path, 'me')]);
  proxy.release();
  await reads;
  expect((await heir).token).toBeGreaterThan(former.token);
  expect(proxy.frames.filter((frame) => isLockCreate(frame) && frame.bytes.includes('.owner-'))).toHaveLength(2);
});
