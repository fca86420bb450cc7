// Clients of an observer that reaches the leader through a follower, so that a touch of a session takes two hops.
import { afterAll, beforeAll, expect, onTestFailed, test } from 'vitest';
import { type Ensemble, type Member, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import type { Relay } from '../../rig/relay.js';
import { Lock } from '../../src/index.js';
import { connectFor, freshPath, settle, track } from '../support/fixture.js';

const TICK_MS = 1000;
let ensemble: Ensemble, leader: Member, master: Member, observer: Member, uplink: Relay;

beforeAll(async () => {
  ensemble = await startEnsemble({ observerMasters: true, tickTime: TICK_MS });
  ({
    leader,
    followers: [master],
  } = await ensemble.untilServing());
  ({ observer, uplink } = await ensemble.addObserver(master));
}, 120_000);
afterAll(() => ensemble?.stop());

test("an observer answers a ping by itself, but a sync has to cross its follower's link", async () => {
  const [pinger, syncer] = [await connectFor(observer.address), await connectFor(observer.address)];
  uplink.hold();
  const synced = track(syncer.sync('/'));
  await settle(pinger);
  expect([await observer.mode(), synced.state]).toEqual(['observer', 'pending']);
  uplink.release();
  await synced;
});

test('at four ticks a holder hears first, when its link stalls and then its follower is cut off', async () => {
  const rival = await connectFor(leader.address);
  const overlaps = [];
  const grants = [];
  for (const tickTimeMs of [undefined, TICK_MS, undefined, TICK_MS]) {
    const zk = await connectFor(observer.proxy.address, { sessionTimeoutMs: 4 * TICK_MS, tickTimeMs });
    const path = freshPath();
    const grant = await new Lock(zk, path).acquire();
    grants.push(grant);
    overlaps.push(new Lock(rival, path).withLock(() => grant.held));
  }
  let awaited = '';
  onTestFailed(() => console.error(`the test was waiting for ${awaited}`));
  const next = (opcode, direction) => {
    awaited = `a probe's frame ${direction}`;
    return observer.proxy.nextFrame((frame) => frame.opcode === opcode && frame.direction === direction);
  };
  // A client leaves a server that lets a probe wait for long, so the stall begins with the probe that it delays.
  await next(Op.multi, 'toServer');
  uplink.hold();
  // No other probe need come, since the others may be waiting for a sync that is stalled too. Then a client leaves.
  await Promise.race([next(Op.handshake, 'toServer'), next(Op.multi, 'toServer')]);
  uplink.release();
  // The stalled probes and their successors are answered, and the follower has had no time to report.
  for (let probe = 0; probe < grants.length; probe++) await next(Op.multi, 'toClient');
  expect(grants.some(({ held }) => held)).toBe(true);
  ensemble.isolate(master);
  awaited = "the rival's grants";
  expect(await Promise.all(overlaps)).toEqual(grants.map(() => false));
});
