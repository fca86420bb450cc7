// Each scenario runs once to record its requests, and then again for each of them: once losing it, once its reply.
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { OwnerLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, failureOf, isWork, nth, quiet, useServer } from '../support/fixture.js';
import { OWNER_LOCK, RECIPES } from './recipes.js';
import { Scene, stage } from './scene.js';

const rig = useServer();

/** Runs `steps`, after which `other` must still have the very same nodes. */
async function sparingOthers(scene, steps) {
  await quiet(scene.other);
  const before = await scene.nodesOf(scene.other);
  expect(before).not.toEqual([]);
  const result = await steps();
  expect(await scene.nodesOf(scene.other)).toEqual(before);
  return result;
}

async function expectSoleNode({ scene, zk, proxy }, grant) {
  // A fresh holder watches its node a moment later, and that request must be among those lost.
  await until('the holder to watch its node', () =>
    proxy.frames.some(({ opcode, path, err }) => opcode === Op.getData && path === grant.path && err === 0),
  );
  await quiet(zk);
  await scene.untilNodes(zk, scene.recipe.holderNodes);
  await scene.expectHolder(zk, grant);
}

/** The fault strikes somewhere between `arm()` and the scenario's end. Each returns the grants still to release. */
const SCENARIOS = {
  async 'an acquire that makes its directory'(run) {
    const { scene, zk, arm } = run;
    arm();
    const grant = await scene.acquire(zk);
    await expectSoleNode(run, grant);
    return [grant];
  },

  async 'a contended acquire'(run) {
    const { scene, zk, arm } = run;
    const spare = await scene.takeSparePermits();
    const rival = await scene.acquireRival();
    arm();
    const { waiter } = await sparingOthers(scene, async () => {
      const waiter = scene.acquire(zk);
      await scene.untilWaiting(zk, waiter);
      return { waiter };
    });
    await rival.release();
    await expectSoleNode(run, await waiter);
    return [await waiter, ...spare];
  },

  async 'a handover inside one client'(run) {
    const { scene, zk, arm } = run;
    const spare = await scene.takeSparePermits();
    const first = await scene.acquireRival(zk);
    await expectSoleNode(run, first);
    arm();
    const waiter = scene.acquire(zk);
    await scene.untilWaiting(zk, waiter, scene.recipe.holderNodes);
    await scene.expectHolder(zk, first);
    await first.release();
    await expectSoleNode(run, await waiter);
    return [await waiter, ...spare];
  },

  async 'a release to a waiter'(run) {
    const { scene, zk, arm } = run;
    const spare = await scene.takeSparePermits();
    const grant = await scene.acquire(zk);
    await expectSoleNode(run, grant);
    const waiter = scene.acquireRival();
    await scene.untilWaiting(scene.other, waiter, spare.length);
    arm();
    await grant.release();
    const successor = await waiter;
    await sparingOthers(scene, () => quiet(zk));
    await scene.expectHolder(scene.other, successor);
    return [successor, ...spare];
  },

  async 'a cancelled acquire'({ scene, zk, arm }) {
    const grants = [...(await scene.takeSparePermits()), await scene.acquireRival()];
    await sparingOthers(scene, async () => {
      const cancel = new AbortController();
      const waiter = scene.acquire(zk, { signal: cancel.signal });
      await scene.untilWaiting(zk, waiter);
      arm();
      cancel.abort();
      expect(await failureOf(waiter)).toBe(cancel.signal.reason);
      await quiet(zk);
    });
    return grants;
  },

  async 'an acquire cancelled in its first tick'({ scene, zk, arm }) {
    const grants = [...(await scene.takeSparePermits()), await scene.acquireRival()];
    await sparingOthers(scene, async () => {
      const cancel = new AbortController();
      arm();
      const waiter = scene.acquire(zk, { signal: cancel.signal });
      cancel.abort();
      expect(await failureOf(waiter)).toBe(cancel.signal.reason);
      await quiet(zk);
    });
    return grants;
  },
};

async function reclaim(run) {
  const { scene, zk, arm } = run;
  const former = await new OwnerLock(scene.other, scene.path, { owner: 'worker' }).acquire();
  arm();
  const grant = await new OwnerLock(zk, scene.path, { owner: 'worker', reclaim: true }).acquire();
  expect(grant.token).toBeGreaterThan(former.token);
  expect((await aborted(former.signal)).code).toBe('LOCK_LOST');
  await former.release();
  await expectSoleNode(run, grant);
  await scene.untilNodes(scene.other, 0);
  return [grant];
}

async function loseEachInTurn(context, recipe, scenario) {
  const { zk, proxy, other } = await stage(context, rig.server, recipe);
  const { sessionId } = zk;

  /** Returns the opcodes that were sent from `arm` on. */
  async function play(onArm) {
    const scene = new Scene(recipe, other);
    let armedAt = 0;
    const arm = () => {
      armedAt = proxy.frames.length;
      onArm();
    };
    proxy.takeFrames();
    const grants = await scenario({ scene, zk, proxy, arm });
    const sent = proxy.frames.slice(armedAt).filter(isWork);
    await Promise.all(grants.map((grant) => grant.release()));
    await scene.untilNodes(zk, 0);
    await quiet(zk);
    proxy.disarm();
    return sent.map(({ opcode }) => opcode);
  }

  const opcodes = await play(() => {});
  expect(opcodes).not.toEqual([]);
  for (const [index, opcode] of opcodes.entries()) {
    const earlier = opcodes.slice(0, index).filter((other) => other === opcode).length;
    for (const what of ['request', 'reply'] as const) {
      const fault = `${what} ${index} of the opcodes ${opcodes}`;
      await until(`a run that loses ${fault}`, async () => {
        const isTarget = nth(earlier, (frame) => frame.opcode === opcode);
        let isLost = false;
        await play(() => {
          proxy.drop(isTarget, what).then(() => {
            isLost = true;
          });
        }).catch((cause) => Promise.reject(new Error(`after losing ${fault}: ${cause.message}`, { cause })));
        // A holder's own watch is sent by a timer, which a quick run outpaces. On a slower link it is always sent.
        proxy.delay(isLost ? 0 : 15);
        return isLost;
      });
    }
  }
  expect(zk.sessionId).toBe(sessionId);
}

describe.concurrent('no lost request or reply leaves an orphan, a second node or a wrong delete', () => {
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    test.for(RECIPES)(`$name: ${name}`, (recipe, context) => loseEachInTurn(context, recipe, scenario));
  }
  test('OwnerLock: a reclaim', (context) => loseEachInTurn(context, OWNER_LOCK, reclaim));
});
