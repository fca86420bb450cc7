import { expect, test } from 'vitest';
import { Op, startProxy } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { useServer } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { clientIn, Scene, startChild } from './scene.js';

const rig = useServer();

test.concurrent.for(['stopped', 'blocked'])(
  'in a process %s past its session, held is false on the first read and a buffered event grants nothing',
  async (how, context) => {
    const other = await clientIn(context, rig.server.address);
    const [held, awaited] = [0, 1].map(() => RECIPES.map((recipe) => new Scene(recipe, other)));
    await Promise.all([...held, ...awaited].map((scene) => scene.takeSparePermits()));
    const predecessors = await Promise.all(awaited.map((scene) => scene.acquireRival()));
    const paths = { held: held.map(({ path }) => path), awaited: awaited.map(({ path }) => path) };
    const proxy = await startProxy(rig.server.port);
    context.onTestFinished(() => proxy.stop());
    const { child, next } = startChild(context, 'stalling.ts', [proxy.address, how, JSON.stringify(paths)]);
    const askOnceQueued = async ({ sessionId }) => {
      for (const scene of awaited) await scene.untilNodes({ sessionId: BigInt(sessionId) }, scene.recipe.waiterNodes);
      child.send('go on');
      return next();
    };
    expect(await askOnceQueued(await next())).toEqual({ held: RECIPES.map(() => true) });

    // The events that would grant the child's waiters go into its socket, and nothing after them: a closed socket
    // would fail the child's next write before it had read them. Then its session expires, and others get every lock.
    proxy.takeFrames();
    await Promise.all(predecessors.map((grant) => grant.release()));
    const isTold = ({ path }) => proxy.frames.some((frame) => frame.opcode === Op.event && frame.path.startsWith(path));
    await until('an event for each waiter', () => awaited.every(isTold));
    proxy.silence();
    const usurpers = await Promise.all([...held, ...awaited].map((scene) => scene.acquireRival()));
    if (how === 'stopped') child.kill('SIGCONT');
    else child.stdin.write('x');
    await until('the child to give up its connection', () => proxy.connectionCount > 1);
    await proxy.heal();

    const resumed = await next();
    expect(resumed.firstRead).toEqual(RECIPES.map(() => false));
    expect(resumed.granted).toEqual([]);
    expect(await askOnceQueued(resumed)).toEqual({ granted: [] });
    await Promise.all(usurpers.map((grant) => grant.release()));
    expect((await next()).granted).toHaveLength(RECIPES.length);
  },
);
