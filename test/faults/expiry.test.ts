import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { describe, expect, test } from 'vitest';
import { int, sized } from '../../rig/bytes.js';
import { Op } from '../../rig/proxy.js';
import { startServer } from '../../rig/server.js';
import { handshake } from '../../rig/session.js';
import { expireSession } from '../../src/testing/end-session.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import { aborted, countEvents, isLockCreate, quiet, untilState, useServer } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { clientIn, Scene, stage } from './scene.js';

const rig = useServer();
const SESSION = { sessionTimeoutMs: 3000 };

/** Keeps a session alive on the server after its client has given it up, as a restarted server would. */
function keepAlive(context, session) {
  const socket = connectSocket(rig.server.port, LOOPBACK).on('error', () => {});
  socket.resume().write(handshake(session));
  const pings = setInterval(() => socket.bytesRead > 0 && socket.write(sized(int(-2), int(Op.ping))), 100);
  context.onTestFinished(() => {
    clearInterval(pings);
    socket.destroy();
  });
}

const OUTAGES = {
  'the session expires': { options: {}, strike: (_zk, proxy) => proxy.expireSession() },
  'the server stays out of reach': {
    options: SESSION,
    async strike(zk, proxy) {
      proxy.refuse();
      await once(zk, 'expired');
      await proxy.heal();
    },
  },
};

describe.concurrent.each(RECIPES)('$name', (recipe) => {
  test.for(Object.keys(OUTAGES))(
    "when %s, the grant is lost, 'expired' comes once, and the waiter queues again on a new session",
    async (outage, context) => {
      const { options, strike } = OUTAGES[outage];
      const { scene, zk, proxy, other } = await stage(context, rig.server, recipe, options);
      const expiries = countEvents(zk, 'expired');
      const expired = once(zk, 'expired');
      const grant = await new Scene(recipe, other).acquire(zk);
      const loss = aborted(grant.signal);
      await scene.takeSparePermits();
      const rival = await scene.acquireRival();
      const waiter = scene.acquire(zk);
      await scene.untilWaiting(zk, waiter);
      const { sessionId } = zk;

      await strike(zk, proxy);
      expect((await loss).code).toBe('LOCK_LOST');
      await expired;
      await scene.untilWaiting(zk, waiter);
      expect(zk.sessionId).not.toBe(sessionId);
      await rival.release();
      await scene.expectHolder(zk, await waiter);
      expect(grant.held).toBe(false);
      expect(expiries.count).toBe(1);
      await grant.release();
    },
  );

  test("an old session's node is neither taken for ours nor deleted", async (context) => {
    const { scene, zk, proxy } = await stage(context, rig.server, recipe, SESSION);
    await (await scene.acquire(zk)).release();
    await quiet(zk);
    const { session } = proxy;
    const old = { sessionId: session.id };
    const lost = proxy.drop(isLockCreate, 'reply');
    const waiter = scene.acquire(zk);
    await lost;
    proxy.refuse();
    keepAlive(context, session);
    await once(zk, 'expired');
    const lingering = await scene.nodesOf(old);
    expect(lingering).not.toEqual([]);

    await proxy.heal();
    await quiet(zk);
    if (recipe.isShared) await waiter;
    else await quiet(zk).then(() => expect(waiter.state).toBe('pending'));
    expect(await scene.nodesOf(old)).toEqual(lingering);
    await expireSession(rig.server.port, session);
    await scene.expectHolder(zk, await waiter);
  });
});

test.concurrent.for([
  { name: 'stays dead past the session', wipe: false },
  { name: 'comes back with its data wiped', wipe: true },
])('when the server $name, every recipe starts again on one new session', async ({ wipe }, context) => {
  const server = await startServer();
  context.onTestFinished(() => server.stop());
  // A wiped server must be back, and refusing the old zxid, before the client would have given up anyway.
  const sessionTimeoutMs = wipe ? 5000 : SESSION.sessionTimeoutMs;
  const zk = await clientIn(context, server.address, { sessionTimeoutMs });
  const expiries = countEvents(zk, 'expired');
  const { sessionId } = zk;
  const scenes = RECIPES.map((recipe) => new Scene(recipe, zk));
  const grants = await Promise.all(scenes.map((scene) => scene.acquireRival()));
  const spare = await Promise.all(scenes.map((scene) => scene.takeSparePermits()));
  const losses = [...grants, ...spare.flat()].map(({ signal }) => aborted(signal));
  const waiters = scenes.map((scene) => scene.acquire(zk));
  await quiet(zk);
  expect(waiters.map(({ state }) => state)).not.toContain('fulfilled');

  const expired = once(zk, 'expired');
  await server.kill();
  if (!wipe) await expired;
  await server.restart({ wipe });
  const backAt = performance.now();
  await expired;
  await untilState(zk, 'connected');
  expect(performance.now() - backAt).toBeLessThan(3 * sessionTimeoutMs);
  expect(zk.sessionId).not.toBe(sessionId);
  for (const loss of losses) expect((await loss).code).toBe('LOCK_LOST');
  for (const [index, scene] of scenes.entries()) await scene.expectHolder(zk, await waiters[index]);
  expect(expiries.count).toBe(1);
});
