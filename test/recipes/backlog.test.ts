// Locks on a client that has more requests than its connection has room for.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { until } from '../../rig/until.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { aborted, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const flood = (zk, count = 3000) => Promise.all(Array.from({ length: count }, () => zk.exists('/')));
const isFlood = ({ opcode, direction }) => opcode === Op.exists && direction === 'toServer';
const isNodeRead = ({ opcode, direction }) => opcode === Op.getData && direction === 'toClient';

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
