import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { getEventListeners, setMaxListeners } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { seededRandom } from '../../rig/random.js';
import { linkOf } from '../../src/client/link.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { Remover } from '../../src/recipes/nodes/remover.js';
import { until } from '../../src/testing/until.js';
import { isWork, nth, quiet, useServer } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { Scene, stage } from './scene.js';

const rig = useServer();
const FAR_OFF_MS = 3_600_000;

/** Each starts an acquire, and returns the function that cancels it at a moment of the test's choosing. */
const CANCELLERS = {
  abort(scene, zk) {
    const controller = new AbortController();
    const acquire = scene.acquire(zk, { signal: controller.signal });
    return { acquire, cancel: () => controller.abort(), isExpected: (error) => error === controller.signal.reason };
  },
  timeout(scene, zk) {
    const timers = vi.spyOn(nodeHost, 'setTimer');
    const acquire = scene.acquire(zk, { timeoutMs: FAR_OFF_MS });
    const [cancel] = timers.mock.calls.find(([, delayMs]) => delayMs === FAR_OFF_MS);
    timers.mockRestore();
    return { acquire, cancel, isExpected: (error) => error.code === 'LOCK_TIMEOUT' };
  },
};

/** An attempt ends with a grant that is really held, or with its own cancellation. */
async function conclude(scene, zk, { acquire, isExpected }) {
  const grant = await acquire.catch((error) => (isExpected(error) ? null : Promise.reject(error)));
  if (grant) await scene.expectHolder(zk, grant);
  await grant?.release();
  return grant ? 'granted' : 'rejected';
}

async function expectNothingLeft(scene, zk) {
  await quiet(zk);
  await scene.untilNodes(zk, 0);
  await until('the client to drop its watches', () => linkOf(zk).dispatcher.watches.paths.size === 0);
}

const CASES = RECIPES.flatMap((recipe) =>
  (recipe.hasTimeout ? ['abort', 'timeout'] : ['abort']).map((how) => ({ name: recipe.name, how, recipe })),
);

describe.concurrent.each(CASES)('$name, $how', ({ recipe, how }) => {
  const start = CANCELLERS[how];

  /** Cancels at step 0, 1, 2 and so on, until the grant comes first. `arm` returns what undoes it. */
  async function atEveryStep(context, isContended, arm) {
    const { zk, proxy, other } = await stage(context, rig.server, recipe);
    let step = 0;
    for (let outcome = 'rejected'; outcome === 'rejected'; step++) {
      const scene = new Scene(recipe, other);
      if (isContended) await scene.takeSparePermits();
      const rival = isContended && (await scene.acquireRival());
      const disarm = arm({ step, proxy, cancel: () => attempt.cancel() });
      const attempt = start(scene, zk);
      // The pings may be held too, so the rival lets go by itself once the waiter has come to rest.
      const handover = rival && quiet(zk).then(() => rival.release());
      await attempt.acquire.catch(() => {});
      disarm();
      outcome = await conclude(scene, zk, attempt);
      await handover;
      await expectNothingLeft(scene, zk);
    }
    expect(step).toBeGreaterThan(1);
  }

  function whileUnanswered({ step, proxy, cancel }) {
    proxy.holdFrom(nth(step, isWork)).then(cancel);
    return () => {
      proxy.disarm();
      proxy.release();
    };
  }

  function inTheTickOfAReply({ step, proxy, cancel }) {
    const isDue = nth(step, ({ server, operation }) => server === proxy.address && operation !== 'ping');
    const onReply = (reply) => isDue(reply) && cancel();
    subscribe('zk-baton:request', onReply);
    return () => unsubscribe('zk-baton:request', onReply);
  }

  for (const [kind, isContended] of [
    ['a first', false],
    ['a contended', true],
  ]) {
    test(`${kind} acquire is granted or cleaned up, whichever request is unanswered`, (context) =>
      atEveryStep(context, isContended, whileUnanswered));
    test(`${kind} acquire is granted or cleaned up, whichever reply has just come`, (context) =>
      atEveryStep(context, isContended, inTheTickOfAReply));
  }

  test.for(['its own client', 'another client'])(
    'an acquire is granted or cleaned up in the tick of a handover from %s',
    async (source, context) => {
      const { scene, zk, other } = await stage(context, rig.server, recipe);
      await scene.takeSparePermits();
      const isLocal = source === 'its own client';
      for (const microtasks of [0, 1, 2, 4]) {
        const holder = await scene.acquireRival(isLocal ? zk : other);
        const attempt = start(scene, zk);
        await scene.untilWaiting(zk, attempt.acquire, isLocal ? recipe.holderNodes : 0);
        const cancelSoon = async () => {
          for (let i = 0; i < microtasks; i++) await null;
          attempt.cancel();
        };
        // This watch shares its event with the waiter's.
        if (!isLocal) await zk.getData(holder.path, { watch: cancelSoon });
        await Promise.all([holder.release(), isLocal && cancelSoon()]);
        await conclude(scene, zk, attempt);
        await expectNothingLeft(scene, zk);
      }
    },
  );
});

// Not concurrent, since the server's counters cover all of its clients.
test.for(RECIPES)('$name: 1,000 cancellations leave no node, watch or listener', async (recipe, context) => {
  const { scene, zk, other } = await stage(context, rig.server, recipe);
  const link = linkOf(zk);
  // The remover observes its client for good.
  Remover.of(link);
  const [observe, unobserve] = [vi.spyOn(link, 'observe'), vi.spyOn(link, 'unobserve')];
  const random = seededRandom(7);
  const lasting = new AbortController().signal;
  setMaxListeners(0, lasting);
  const signals = [lasting];
  let cancelled = 0;

  async function attempt() {
    const controller = new AbortController();
    const timesOut = recipe.hasTimeout && random.int(2) === 0;
    signals.push(controller.signal);
    const options = timesOut ? { timeoutMs: 1 + random.int(5), signal: lasting } : { signal: controller.signal };
    const acquire = scene.acquire(zk, options);
    for (let trips = random.int(4); trips > 0; trips--) await zk.ping();
    controller.abort();
    const grant = await acquire.catch((error) => {
      if (timesOut) expect(error.code).toBe('LOCK_TIMEOUT');
      else expect(error).toBe(controller.signal.reason);
      cancelled++;
    });
    await grant?.release();
  }
  async function compete() {
    while (cancelled < 1000) {
      const grant = await scene.acquireRival();
      await nextTurn();
      await grant.release();
    }
  }
  const worker = async () => {
    while (cancelled < 1000) await attempt();
  };
  await Promise.all([compete(), compete(), ...Array.from({ length: 12 }, worker)]);

  await expectNothingLeft(scene, zk);
  await expectNothingLeft(scene, other);
  expect(await rig.server.watchCount()).toBe(0);
  expect(signals.flatMap((signal) => getEventListeners(signal, 'abort'))).toEqual([]);
  expect(observe).toHaveBeenCalled();
  expect(new Set(unobserve.mock.calls.flat()).size).toBe(new Set(observe.mock.calls.flat()).size);
  expect(link.lease.isInUse).toBe(false);
});
