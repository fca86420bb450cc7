import { expect, test } from 'vitest';
import { until } from '../../src/testing/until.js';
import { aborted, quiet, useServer } from '../support/fixture.js';
import { QUEUE_RECIPES, RECIPES } from './recipes.js';
import { clientIn, stage } from './scene.js';

const rig = useServer();

// Straight after the grant is the worst case, since a fresh holder may not be watching its node yet.
test.for(RECIPES)('$name: a holder whose node is deleted hears LOCK_LOST within 100 ms', async (recipe, context) => {
  const { scene, zk, other } = await stage(context, rig.server, recipe);
  // A busy machine only ever adds delay, so the quickest of several runs is the client's own.
  let quickestMs = Infinity;
  for (let run = 0; run < 20 && quickestMs >= 100; run++) {
    const grant = await scene.acquire(zk);
    const loss = aborted(grant.signal);
    const start = performance.now();
    await other.delete(grant.path);
    expect(await loss).toMatchObject({ code: 'LOCK_LOST', path: grant.path });
    quickestMs = Math.min(quickestMs, performance.now() - start);
    expect(grant.held).toBe(false);
    await grant.release();
    await scene.untilNodes(zk, 0);
  }
  expect(quickestMs).toBeLessThan(100);
});

test.for(RECIPES)("$name: releasing a deleted grant spares the next holder's node", async (recipe, context) => {
  const { scene, zk, proxy, other } = await stage(context, rig.server, recipe);
  await scene.takeSparePermits();
  const grant = await scene.acquire(zk);
  await quiet(zk);
  proxy.hold('toClient');
  await other.delete(grant.path);
  const successor = await scene.acquireRival();

  const released = grant.release();
  proxy.release();
  await released;
  await scene.untilNodes(zk, 0);
  await scene.expectHolder(other, successor);
});

test.for(QUEUE_RECIPES)('$name: a waiter whose node is deleted queues again, at the back', async (recipe, context) => {
  const { scene, zk, other } = await stage(context, rig.server, recipe);
  const latecomer = await clientIn(context, rig.server.address);
  await scene.takeSparePermits();
  const holder = await scene.acquireRival();
  const waiter = scene.acquire(zk);
  await scene.untilWaiting(zk, waiter);
  const late = scene.acquireRival(latecomer);
  await scene.untilNodes(latecomer, 1);

  const deleted = await scene.nodesOf(zk);
  await other.multi(deleted.map(({ path }) => ({ op: 'delete', path })));
  await until('a new node', async () => (await scene.nodesOf(zk)).length > 0);
  await holder.release();
  const lateGrant = await late;
  await scene.untilWaiting(zk, waiter);

  await lateGrant.release();
  await scene.expectHolder(zk, await waiter);
  expect((await waiter).token).toBeGreaterThan(lateGrant.token);
});
