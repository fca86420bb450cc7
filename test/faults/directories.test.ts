import { describe, expect, test } from 'vitest';
import { digestId, Permission } from '../../src/index.js';
import { failureOf, isWork, nth, useServer } from '../support/fixture.js';
import { QUEUE_RECIPES, RECIPES } from './recipes.js';
import { clientIn, proxiedIn, Scene, stage } from './scene.js';

const SEQUENCE_LIMIT = 2 ** 31 - 1;
const NEARLY_FULL = QUEUE_RECIPES.flatMap((recipe) => recipe.queues.map((queue) => ({ recipe, queue }))).map(
  ({ recipe, queue }, index) => ({ recipe, name: recipe.name + queue, root: `/full-${index}`, queue }),
);

const rig = useServer({
  sequenceCounters: Object.fromEntries(
    NEARLY_FULL.map(({ root, queue }) => [`${root}/jobs/lock${queue}`, SEQUENCE_LIMIT - 1]),
  ),
});

const ADMIN = { auth: [{ scheme: 'digest', credentials: 'admin:secret' }] };
const ADMIN_ONLY = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('admin', 'secret') }];

/** What the server's sweep does: deletes each directory that is empty, and then the parents that this empties. */
async function sweep(scene) {
  let swept = 0;
  for (const { path, sessionId } of await scene.tree()) {
    if (sessionId !== 0n || (await scene.other.getChildren(path)).length > 0) continue;
    await scene.other.delete(path);
    swept++;
  }
  return swept;
}

describe.concurrent.each(RECIPES)('$name', (recipe) => {
  test('a directory swept before any request of an acquire is made again', async (context) => {
    const { zk, proxy, other } = await stage(context, rig.server, recipe);
    let swept = 0;
    for (let step = 0, isReached = true; isReached; step++) {
      const scene = new Scene(recipe, other);
      const held = proxy.holdFrom(nth(step, isWork));
      const acquire = scene.acquire(zk);
      isReached = await Promise.race([held.then(() => true), acquire.then(() => false)]);
      // What was sent earlier in the same write is still on its way, and may fill a directory under the sweep.
      if (isReached)
        swept += await sweep(scene).catch((error) => (error.code === 'NOT_EMPTY' ? 0 : Promise.reject(error)));
      proxy.disarm();
      proxy.release();
      await scene.expectHolder(zk, await acquire);
      await (await acquire).release();
      await scene.untilNodes(zk, 0);
    }
    expect(swept).toBeGreaterThan(1);
  });

  test('a waiter makes the directory again after the whole tree is deleted', async (context) => {
    const { scene, zk, other } = await stage(context, rig.server, recipe);
    await scene.takeSparePermits();
    await scene.acquireRival();
    const waiter = scene.acquire(zk);
    await scene.untilWaiting(zk, waiter);
    const tree = await scene.tree();
    // Its own nodes first, or it would be granted for a moment on its predecessor's event.
    const isOwn = ({ sessionId }) => sessionId === zk.sessionId;
    const doomed = [...tree.filter(isOwn), ...tree.filter((node) => !isOwn(node))];
    await other.multi(doomed.map(({ path }) => ({ op: 'delete', path })));
    await scene.expectHolder(zk, await waiter);
  });

  test('a missing chroot is named in the error, and is not created', async (context) => {
    const other = await clientIn(context, rig.server.address);
    const zk = await clientIn(context, `${rig.server.address}/absent/app`);
    const error = await failureOf(new Scene(recipe, other).acquire(zk));
    expect(error).toMatchObject({ code: 'NO_NODE', message: expect.stringMatching(/chroot.*\/absent\/app/) });
    expect(await other.exists('/absent')).toBeNull();
  });

  test('unrelated children, readable or not, neither block nor let a second holder in', async (context) => {
    const other = await clientIn(context, rig.server.address, ADMIN);
    const scene = new Scene(recipe, other);
    const zk = await clientIn(context, rig.server.address);
    const directories = recipe.queues.map((queue) => scene.path + queue);
    for (const directory of directories.length > 0 ? directories : [`${scene.root}/jobs`]) {
      await other.create(`${directory}/README`, 'text', { parents: true });
      await other.create(`${directory}/nested/lock`, null, { parents: true });
      await other.create(`${directory}/private`, null, { acl: ADMIN_ONLY });
      for (const prefix of ['', 'lock-', 'invoices_', 'orders_eu_', '订单_']) {
        await other.create(`${directory}/${prefix}`, null, { sequential: true });
      }
    }
    await scene.takeSparePermits();
    const holder = await scene.acquireRival();
    const waiter = scene.acquire(zk);
    await scene.untilWaiting(zk, waiter);
    await holder.release();
    await scene.expectHolder(zk, await waiter);
  });

  test('a holder that cannot be read never leaves a waiter hanging', async (context) => {
    const scene = new Scene(recipe, await clientIn(context, rig.server.address, ADMIN));
    const { zk } = await proxiedIn(context, rig.server.port);
    await scene.takeSparePermits();
    const holder = await scene.acquireRival();
    await scene.other.setACL(holder.path, ADMIN_ONLY);
    const waiter = scene.acquire(zk);
    if (recipe.sparePermits > 0) {
      // A semaphore watches the directory and reads no holder.
      await scene.untilWaiting(zk, waiter);
      await holder.release();
      await scene.expectHolder(zk, await waiter);
    } else {
      expect(await failureOf(waiter)).toMatchObject({ code: 'NO_AUTH', message: expect.stringContaining(holder.path) });
      await scene.untilNodes(zk, 0);
    }
  });

  test('a persistent node in the way is named in the error', async (context) => {
    const { scene, zk, other } = await stage(context, rig.server, recipe);
    const holder = await scene.acquireRival();
    await holder.release();
    await scene.untilNodes(other, 0);
    await other.create(holder.path);
    // A semaphore with a permit to spare is not blocked by it.
    if (recipe.sparePermits > 0) return scene.expectHolder(zk, await scene.acquire(zk));
    expect((await failureOf(scene.acquire(zk))).message).toContain(holder.path);
    await scene.untilNodes(zk, 0);
  });
});

test.concurrent.for(QUEUE_RECIPES)('$name: a directory that cannot be listed is named', async (recipe, context) => {
  const scene = new Scene(recipe, await clientIn(context, rig.server.address, ADMIN));
  const { zk } = await proxiedIn(context, rig.server.port);
  await (await scene.acquire(scene.other)).release();
  const writeOnly = { perms: Permission.CREATE | Permission.DELETE, scheme: 'world', id: 'anyone' };
  await scene.other.setACL(scene.path + recipe.queues.at(-1), [...ADMIN_ONLY, writeOnly]);

  const error = await failureOf(scene.acquire(zk));
  expect(error).toMatchObject({ code: 'NO_AUTH', message: expect.stringContaining(scene.path) });
  await scene.untilNodes(zk, 0);
});

test.concurrent.for(NEARLY_FULL)(
  '$name: at the sequence limit the lock refuses with cause and cure, and the cure works',
  async ({ recipe, root, queue }, context) => {
    const { scene, zk, other } = await stage(context, rig.server, recipe);
    Object.assign(scene, { root, path: `${root}/jobs/lock` });
    const last = await scene.acquire(zk);
    await scene.expectHolder(zk, last);
    await last.release();

    // Creates in flight together get negative numbers, or the same one.
    const errors = [await failureOf(scene.acquire(zk))];
    errors.push(...(await Promise.all([zk, zk, zk, other].map((client) => failureOf(scene.acquire(client))))));
    for (const { code, message } of errors) {
      expect(code).toBe('SEQUENCE_EXHAUSTED');
      expect(message).toMatch(new RegExp(`${scene.path}.*${SEQUENCE_LIMIT}.*delete the directory`));
    }
    await scene.untilNodes(zk, 0);
    await scene.untilNodes(other, 0);

    await other.delete(scene.path + queue);
    await scene.expectHolder(zk, await scene.acquire(zk));
  },
);
