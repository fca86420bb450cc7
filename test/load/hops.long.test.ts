// The lease at the shortest session that servers grant, two ticks: on a follower, and on an observer behind it.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Ensemble, type Member, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import type { Relay } from '../../rig/relay.js';
import { linkOf } from '../../src/client/link.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, proxyFor, quiet, settle, track } from '../support/fixture.js';

const TICK_MS = 4000;
const T = 2 * TICK_MS;
let ensemble: Ensemble, leader: Member, master: Member, observer: Member, uplink: Relay;

beforeAll(async () => {
  ensemble = await startEnsemble({ observerMasters: true, tickTime: TICK_MS });
  const roles = await ensemble.untilServing();
  [leader, master] = [roles.leader, roles.followers[0]];
  ({ observer, uplink } = await ensemble.addObserver(master));
}, 120_000);
afterAll(() => ensemble?.stop());

async function clientOf(member) {
  const proxy = await proxyFor(member.port);
  const zk = await connectFor(proxy.address, { sessionTimeoutMs: T });
  const sent = (opcode) => proxy.frames.filter((frame) => frame.direction === 'toServer' && frame.opcode === opcode);
  return { zk, proxy, sent };
}

const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

test('an idle client syncs only on an observer or if it owns a node, and its first acquire does not wait', async () => {
  const [idle, owner, far] = [await clientOf(master), await clientOf(master), await clientOf(observer)];
  expect([idle, owner, far].map(({ zk }) => linkOf(zk).lease.hasTwoHops)).toEqual([false, false, true]);
  await owner.zk.create(freshPath(), null, { ephemeral: true });
  await until('the lease of the handshake to run out', () => idle.sent(Op.ping).length >= 8);
  expect(linkOf(idle.zk).lease.isValid()).toBe(false);
  expect(idle.sent(Op.sync)).toEqual([]);
  expect(owner.sent(Op.sync).length).toBeGreaterThanOrEqual(3);
  expect(far.sent(Op.sync).length).toBeGreaterThan(0);

  for (const { zk, proxy } of [idle, far]) {
    const acquire = track(new Lock(zk, freshPath()).acquire());
    await settle(zk);
    expect([acquire.state, proxy.connectionCount]).toEqual(['fulfilled', 1]);
    await (await acquire).release();
  }
});

test('after each stall a free lock is granted by a handshake, and a stall alone causes none', async () => {
  const [asker, bystander] = [await clientOf(master), await clientOf(master)];
  const { sessionId } = asker.zk;
  for (const connections of [2, 3]) {
    block(0.6 * T);
    const acquire = track(new Lock(asker.zk, freshPath()).acquire());
    // Both count round trips, so neither gives the time that a proof by waiting would take.
    await quiet(asker.zk);
    await quiet(asker.zk);
    expect([acquire.state, asker.proxy.connectionCount, asker.zk.sessionId]).toEqual([
      'fulfilled',
      connections,
      sessionId,
    ]);
    await (await acquire).release();
    await settle(bystander.zk);
  }
  expect(bystander.proxy.connectionCount).toBe(1);
});

test('the handshake waits for a write that is in flight', async () => {
  const { zk, proxy } = await clientOf(master);
  const { path } = await zk.create(freshPath());
  const lock = new Lock(zk, freshPath());
  await lock.withLock(() => {});
  block(0.6 * T);
  const isHeld = proxy.holdFrom(({ direction, opcode }) => direction === 'toClient' && opcode === Op.setData);
  const acquire = lock.acquire();
  const write = zk.setData(path, 'once');
  await isHeld;
  await sleep(T / 32);
  expect(proxy.connectionCount).toBe(1);
  proxy.release();
  expect((await write).version).toBe(1);
  expect([(await acquire).held, proxy.connectionCount]).toEqual([true, 2]);
});

test('a holder on an observer hears first, when its link stalls and then its follower is cut off', async () => {
  const rival = await connectFor(leader.address);
  const { zk, sent } = await clientOf(observer);
  const path = freshPath();
  const grant = await new Lock(zk, path).acquire();
  const overlap = new Lock(rival, path).withLock(() => grant.held);
  await until('the lease to be renewed by probes', () => sent(Op.multi).length >= 6);
  uplink.hold();
  await sleep(T / 16);
  uplink.release();
  await sleep(TICK_MS / 2);
  expect(grant.held).toBe(true);

  ensemble.isolate(master);
  // Whatever the phases of their calls, each of the two servers may have sat on the news for half a tick.
  const lastHeardAt = performance.now() - TICK_MS;
  await sleep(lastHeardAt + 0.9 * T - performance.now());
  expect(grant.held).toBe(false);
  expect(await overlap).toBe(false);
});
