// Stock timing and a 10 s session. The same grants go through every fault in this file, one after another.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Ensemble, startEnsemble } from '../../rig/ensemble.js';
import { linkOf } from '../../src/client/link.js';
import { elapsed, now } from '../../src/client/session/clock.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { connect, type ZooKeeper } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { countEvents } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { Scene } from './scene.js';

const SESSION_MS = 10_000;
let ensemble: Ensemble;
let zk: ZooKeeper;
let other: ZooKeeper;
let expiries: { count: number };
const locks = [];

beforeAll(async () => {
  ensemble = await startEnsemble({ tickTime: 2000, syncLimit: 5, record: false });
  other = await connect(ensemble.directConnectString, { sessionTimeoutMs: 60_000 });
  // The holder starts on a follower.
  const leader = await ensemble.leader();
  leader.proxy.refuse();
  zk = await connect(ensemble.connectString, { sessionTimeoutMs: SESSION_MS });
  await leader.proxy.heal();
  expiries = countEvents(zk, 'expired');
  const holdWithRivalWaiting = async (recipe) => {
    const scene = new Scene(recipe, other);
    const spare = await scene.takeSparePermits();
    const grant = await scene.acquire(zk);
    const rival = scene.acquireRival();
    await scene.untilWaiting(other, rival, spare.length);
    locks.push({ scene, grant, signal: grant.signal, rival });
  };
  await Promise.all(RECIPES.map(holdWithRivalWaiting));
});

afterAll(async () => {
  await Promise.all([zk?.close(), other?.close()]);
  await ensemble?.stop();
});

function holdersServer() {
  const { server } = linkOf(zk).dispatcher.connection;
  return ensemble.members.find(({ proxy }) => proxy.address === server);
}

/** A grant outlives any fault for a while. It has survived only once its lease counts from a later moment. */
async function expectLocksSurvive(fault) {
  const before = now(nodeHost);
  await fault();
  await until('the lease to be renewed', () => {
    const at = now(nodeHost);
    return linkOf(zk).lease.lease.remainingMs(at) + elapsed(before, at) > 0.9 * SESSION_MS;
  });
  await ensemble.untilServing();
  await until('both clients to be connected', () => zk.state === 'connected' && other.state === 'connected');
  for (const { scene, grant, signal, rival } of locks) {
    expect(signal.reason).toBeUndefined();
    await scene.expectHolder(zk, grant);
    expect(rival.state).toBe('pending');
  }
  expect(zk.sessionTimeoutMs).toBe(SESSION_MS);
  expect(expiries.count).toBe(0);
}

async function startAll() {
  await Promise.all(ensemble.members.map((member) => member.start()));
  return ensemble.untilServing();
}

test('every recipe keeps its grant when its follower is killed', async () => {
  const follower = holdersServer();
  expect(await follower.mode()).toBe('follower');
  await expectLocksSurvive(() => follower.kill());
});

test('every recipe keeps its grant when the leader is killed', async () => {
  const { leader } = await startAll();
  await expectLocksSurvive(() => leader.kill());
});

test('every recipe keeps its grant through a rolling restart', async () => {
  const { leader, followers } = await startAll();
  await expectLocksSurvive(async () => {
    for (const member of [...followers, leader]) {
      await member.stop();
      await member.start();
      await ensemble.untilServing();
    }
  });
}, 120_000);

test('those who waited through it all are granted on release', async () => {
  for (const { scene, grant, rival } of locks) {
    await grant.release();
    await scene.expectHolder(other, await rival);
  }
});
