// A scaled copy of stock timing: a server that is cut off goes on serving for 6 s, twice the session.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { type Ensemble, type Member, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { connect, Lock } from '../../src/index.js';
import { countEvents, freshPath, quiet } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { clientIn, proxiedIn, Scene } from './scene.js';

const SESSION = { sessionTimeoutMs: 3000 };
let ensemble: Ensemble;
let leader: Member;
let followers: Member[];

beforeAll(async () => {
  ensemble = await startEnsemble({ syncLimit: 12 });
  // On a busy machine, cold servers take a tenth of these short sessions for each answer, which no lease survives.
  const serving = await ensemble.untilServing();
  for (const { address } of [serving.leader, ...serving.followers]) {
    const zk = await connect(address);
    await Promise.all(Array.from({ length: 100 }, () => new Lock(zk, freshPath()).withLock(() => zk.sync())));
    await zk.close();
  }
});
afterAll(() => ensemble?.stop());
beforeEach(async () => {
  await ensemble.heal();
  ({ leader, followers } = await ensemble.untilServing());
});

/** Each recipe's holder has a client of its own, which knows only the server `home`. */
async function expectHoldersHearFirst(context, home, elsewhere, fault) {
  const other = await clientIn(context, elsewhere.address);
  const prepare = async (recipe) => {
    const { zk, proxy } = await proxiedIn(context, home.port, SESSION);
    const scene = new Scene(recipe, other);
    const spare = await scene.takeSparePermits();
    const grant = await scene.acquire(zk);
    await other.sync();
    const waiter = scene.acquireRival();
    await scene.untilWaiting(other, waiter, spare.length);
    // Nothing reads `held` after the fault, so the client's own timer has to abort the signal.
    const history = [];
    const { signal } = grant;
    signal.addEventListener('abort', () => history.push(signal.reason.code));
    return { name: recipe.name, proxy, grant, history, granted: waiter.then(() => history.push('next granted')) };
  };
  const locks = await Promise.all(RECIPES.map(prepare));
  expect(locks.filter(({ grant }) => !grant.held).map(({ name }) => name)).toEqual([]);

  fault(locks.map(({ proxy }) => proxy));
  await Promise.all(locks.map(({ granted }) => granted));
  for (const { name, history } of locks) expect(history, name).toEqual(['LOCK_LOST', 'next granted']);
}

test("every recipe's holder hears first when its link falls silent", (context) =>
  expectHoldersHearFirst(context, followers[0], leader, (proxies) => {
    for (const proxy of proxies) proxy.silence();
  }));

test("every recipe's holder hears first when its follower is cut off", (context) =>
  expectHoldersHearFirst(context, followers[0], leader, () => ensemble.isolate(followers[0])));

test('a server that lags and refuses the client does not cost it its session', async (context) => {
  const [lagging, current] = followers;
  lagging.proxy.refuse();
  const zk = await clientIn(context, `${lagging.proxy.address},${current.proxy.address}`, SESSION);
  const expiries = countEvents(zk, 'expired');
  const { sessionId } = zk;
  ensemble.isolate(lagging);
  const grant = await new Lock(zk, freshPath()).acquire();
  await lagging.proxy.heal();
  expect(await lagging.mode()).toBe('follower');

  // For longer than the client waits before it gives a session up.
  for (const end = performance.now() + 1.5 * SESSION.sessionTimeoutMs; performance.now() < end; await quiet(zk)) {
    current.proxy.cut();
  }
  const handshakes = lagging.proxy.frames.filter(({ opcode }) => opcode === Op.handshake);
  expect(handshakes.length).toBeGreaterThan(1);
  expect(handshakes.filter(({ direction }) => direction === 'toClient')).toEqual([]);
  expect([zk.sessionId, expiries.count]).toEqual([sessionId, 0]);
  expect((await zk.exists(grant.path)).ephemeralOwner).toBe(sessionId);
});

test("every recipe's holder hears first when its leader is cut off", (context) =>
  expectHoldersHearFirst(context, leader, followers[0], () => ensemble.isolate(leader)));
