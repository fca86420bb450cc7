// Locks on a client that has more requests than its connection has room for.
import { expect, onTestFinished, test } from 'vitest';
import { isConfigRead } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const flood = (zk, count = 3000) => Promise.all(Array.from({ length: count }, () => zk.exists('/')));
const isFlood = ({ opcode, direction }) => opcode === Op.exists && direction === 'toServer';
const isNodeRead = (frame) =>
  frame.opcode === Op.getData && frame.direction === 'toClient' && !isConfigRead(frame.request);

test('a keyed delete that is still waiting is not sent once its node is known to be gone', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const watched = proxy.nextFrame(isNodeRead);
  const stale = await new Lock(zk, path, { key: 'k' }).acquire();
  await watched;
  await settle(zk);
  proxy.hold('toServer');
  const reads = flood(zk);
  const released = stale.release();
  await other.delete(path, { recursive: true });
  await released;
  const next = await new Lock(other, path, { key: 'k' }).acquire();
  expect(next.path).toBe(stale.path);
  proxy.release();
  await reads;
  await settle(zk, other);
  expect((await other.exists(next.path))?.czxid).toBe(next.token);
});

test.for([
  ['is not set yet', ({ proxy }) => proxy.hold('toServer')],
  ['is not confirmed yet', ({ proxy }) => proxy.holdFrom(({ opcode }) => opcode === Op.getData)],
  [
    'is spent by a write',
    async ({ zk, proxy }) => {
      await proxy.nextFrame(isNodeRead);
      await settle(zk);
      proxy.hold('toServer');
    },
  ],
])("a keyed delete that has to wait leaves the next node of its name, if the holder's watch %s", async ([, stall]) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const path = freshPath();
  const stale = await new Lock(zk, path, { key: 'k' }).acquire();
  await stall({ zk, proxy });
  const reads = flood(zk);
  const released = stale.release();
  await other.setData(stale.path, '__REVOKE__');
  await other.delete(path, { recursive: true });
  const next = await new Lock(other, path, { key: 'k' }).acquire();
  expect(next.path).toBe(stale.path);
  proxy.release();
  await Promise.all([reads, released]);
  await settle(zk, other);
  expect((await other.exists(next.path))?.czxid).toBe(next.token);
});

/** Keeps the backlog full until the function returned is called. */
function keepReading(zk) {
  let isBusy = true;
  const readers = Array.from({ length: 1500 }, async () => {
    while (isBusy) await zk.exists('/');
  });
  return () => {
    isBusy = false;
    return Promise.all(readers);
  };
}

const REUSED_NAMES = [
  ['an OwnerLock', (zk) => new OwnerLock(zk, freshPath(), { taskId: 1 })],
  ['a keyed lock', (zk) => new Lock(zk, freshPath(), { key: 'k' })],
];

test.for(REUSED_NAMES)('a busy client releases %s although someone keeps writing to its node', async ([, open]) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  proxy.recording = false;
  const grant = await open(zk).acquire();
  // This one keeps the limit on requests in flight low after the release.
  await new Lock(zk, freshPath()).acquire();
  proxy.delay(20);
  const stopReading = keepReading(zk);
  const writer = setInterval(() => other.setData(grant.path, 'x').catch(() => {}), 50);
  onTestFinished(() => clearInterval(writer));
  await grant.release();
  expect(await other.exists(grant.path)).toBeNull();
  await stopReading();
});

/** Writes to the node, and resolves once the event has reached the proxy. */
async function writeTo(path, other, proxy) {
  await Promise.all([proxy.nextFrame(({ opcode }) => opcode === Op.event), other.setData(path, 'x')]);
}

test.for(REUSED_NAMES)('a release of %s is not put off by news that arrives with its read', async ([, open]) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  await new Lock(zk, freshPath()).acquire();
  const grant = await open(zk).acquire();
  await until('both watches', () => proxy.frames.filter(isNodeRead).length === 2);
  await settle(zk);
  proxy.hold('toServer');
  const stopReading = keepReading(zk);
  const released = track(grant.release());
  await writeTo(grant.path, other, proxy);
  // The first such write may take back a delete that had no right to pass the backlog yet.
  for (let writes = 0; ; writes++) {
    const read = proxy.holdFrom(isNodeRead);
    proxy.release();
    await Promise.race([read, released]);
    if (released.state !== 'pending') break;
    expect(writes).toBeLessThan(2);
    await writeTo(grant.path, other, proxy);
  }
  await stopReading();
  expect(await other.exists(grant.path)).toBeNull();
});

test("a keyed try does not find its client's released node in its way", async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  await Promise.all([proxy.nextFrame(isNodeRead), new Lock(zk, freshPath()).acquire()]);
  const lock = new Lock(zk, freshPath(), { key: 'k' });
  const grant = await lock.acquire();
  const before = flood(zk);
  const read = proxy.holdFrom(isNodeRead);
  const created = proxy.nextFrame(({ opcode, direction }) => opcode === Op.create2 && direction === 'toClient');
  const released = grant.release();
  const attempt = lock.tryAcquire();
  const after = flood(zk);
  await Promise.all([read, created]);
  await writeTo(grant.path, other, proxy);
  proxy.release();
  await Promise.all([before, after, released]);
  expect((await attempt)?.held).toBe(true);
});

test('a keyed try is not held up by waiters that keep giving up behind it', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const lock = new Lock(zk, freshPath(), { key: 'k' });
  const holder = await lock.acquire();
  proxy.delay(20);
  const listingLost = proxy.drop(({ opcode }) => opcode === Op.getChildren2);
  void holder.release();
  const attempt = lock.tryAcquire();
  const wait = (timeoutMs) => track(lock.withLock(() => {}, { timeoutMs }));
  for (let timeoutMs = 60; timeoutMs < 600; timeoutMs += 10) wait(timeoutMs);
  const arrivals = setInterval(wait, 10, 600);
  onTestFinished(() => clearInterval(arrivals));
  await listingLost;
  expect((await attempt)?.held).toBe(true);
});

/** Starts `step`, keeps the write that follows its read in the backlog, and has the path change hands meanwhile. */
async function changeHandsBehind(step, { zk, proxy }, path) {
  const other = await rig.connect();
  proxy.holdFrom(isFlood);
  const read = proxy.nextFrame(isNodeRead);
  const outcome = track(step());
  const reads = flood(zk);
  await read;
  await other.delete(path);
  const next = await new OwnerLock(other, path, { taskId: 2 }).acquire();
  proxy.release();
  await reads;
  await settle(zk, other);
  expect((await other.exists(path))?.czxid).toBe(next.token);
  return { outcome, next };
}

test("an OwnerLock's release that is still waiting leaves the next owner's node", async () => {
  const client = await rig.connectProxied();
  const path = freshPath();
  const stale = await new OwnerLock(client.zk, path, { taskId: 1 }).acquire();
  const { outcome } = await changeHandsBehind(() => stale.release(), client, path);
  await outcome;
});

test("an OwnerLock's reclaim that is still waiting leaves the next owner's node, and waits for it", async () => {
  const [dead, heir] = [await rig.connectProxied(), await rig.connectProxied()];
  const path = freshPath();
  await new OwnerLock(dead.zk, path, { taskId: 1 }).acquire();
  dead.proxy.hold('toClient');
  const reclaim = () => new OwnerLock(heir.zk, path, { taskId: 1, reclaim: true }).acquire();
  const { outcome, next } = await changeHandsBehind(reclaim, heir, path);
  dead.proxy.release();
  expect(outcome.state).toBe('pending');
  await next.release();
  expect((await outcome).token).toBeGreaterThan(next.token);
});

test('a holder hears of an outside delete before its backlog has drained', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  proxy.delay(10);
  const grant = await new Lock(zk, freshPath()).acquire();
  const reads = flood(zk, 10_000);
  await other.delete(grant.path);
  await aborted(grant.signal);
  expect(proxy.frames.filter(isFlood).length).toBeLessThan(10_000);
  await reads;
});

test("a crowd that gives up removes its watches within a holder's limit on requests in flight", async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const paths = Array.from({ length: 500 }, () => freshPath());
  await Promise.all(paths.map((path) => new Lock(other, path).acquire()));
  await new Lock(zk, freshPath()).acquire();
  const controller = new AbortController();
  const waiters = paths.map((path) => track(new Lock(zk, path).acquire({ signal: controller.signal })));
  await until('every watch', async () => (await rig.server.watchCount()) > 3 * paths.length);
  await settle(zk);
  proxy.takeFrames();
  proxy.delay(10);
  controller.abort();
  await Promise.allSettled(waiters);
  await untilChildren(zk, paths.at(-1), 1);

  let [inFlight, most] = [0, 0];
  for (const { direction, opcode } of proxy.frames) {
    if (opcode !== Op.event) inFlight += direction === 'toServer' ? 1 : -1;
    most = Math.max(most, inFlight);
  }
  expect(most).toBeGreaterThan(200);
  // A ping and a probe may pass the limit.
  expect(most).toBeLessThanOrEqual(256 + 2);
});
