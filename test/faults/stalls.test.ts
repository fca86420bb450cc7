import { expect, test } from 'vitest';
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
    const { child, next } = startChild(context, 'stalling.ts', [rig.server.address, how, JSON.stringify(paths)]);
    const askOnceQueued = async ({ sessionId }) => {
      for (const scene of awaited) await scene.untilNodes({ sessionId: BigInt(sessionId) }, scene.recipe.waiterNodes);
      child.send('go on');
      return next();
    };
    expect(await askOnceQueued(await next())).toEqual({ held: RECIPES.map(() => true) });

    // The events that would grant the child's waiters go into its socket. Then it expires, and others get every lock.
    await Promise.all(predecessors.map((grant) => grant.release()));
    const usurpers = await Promise.all([...held, ...awaited].map((scene) => scene.acquireRival()));
    if (how === 'stopped') child.kill('SIGCONT');
    else child.stdin.write('x');

    const resumed = await next();
    expect(resumed.firstRead).toEqual(RECIPES.map(() => false));
    expect(await askOnceQueued(resumed)).toEqual({ granted: [] });
    await Promise.all(usurpers.map((grant) => grant.release()));
    expect((await next()).granted).toHaveLength(RECIPES.length);
  },
);
