import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { seededRandom } from '../../rig/random.js';
import { Lock } from '../../src/index.js';
import { aborted, childrenOf, freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer();

/** Two sessions join in turn behind a gate, so that no handoff stays inside one. */
async function deepQueue(options, count, work) {
  const clients = [await rig.connectProxied(), await rig.connectProxied()];
  const path = freshPath();
  const gate = await new Lock(clients[1].zk, path, options).acquire();
  const waiters = [];
  for (let index = 0; index < count; index++) {
    const { zk } = clients[index % 2];
    const controller = new AbortController();
    const run = track(
      new Lock(zk, path, options).withLock((grant) => work(index, grant), { signal: controller.signal }),
    );
    waiters.push({ controller, run });
    await zk.ping();
  }
  return { clients, path, gate, waiters };
}

test.each([{}, { key: 'k' }])('draining a deep queue does not list it once for each waiter (%j)', async (options) => {
  const order = [];
  const { clients, gate, waiters } = await deepQueue(options, 600, (index) => order.push(index));
  await gate.release();
  await Promise.all(waiters.map(({ run }) => run));
  expect(order).toEqual([...Array(600).keys()]);
  const listings = clients
    .flatMap(({ proxy }) => proxy.frames)
    .filter(
      ({ opcode, direction }) =>
        opcode === (options.key ? Op.getChildren2 : Op.getChildren) && direction === 'toClient',
    );
  const longest = Math.max(...listings.map(({ bytes }) => bytes.length));
  // A listing for each would add up to 300 times the longest.
  expect(listings.reduce((sum, { bytes }) => sum + bytes.length, 0)).toBeLessThan(30 * longest);
});

test('a deep queue is listed while its waiters join, and not at their first turns', async () => {
  const { clients, gate, waiters } = await deepQueue({}, 600, (index, { signal }) => index === 20 && aborted(signal));
  await settle(...clients.map(({ zk }) => zk));
  for (const { proxy } of clients) proxy.takeFrames();
  await gate.release();
  await waiters[19].run;
  expect(clients.flatMap(({ proxy }) => proxy.frames).filter(({ opcode }) => opcode === Op.getChildren)).toEqual([]);
});

test.each([
  [0, 'getChildren'],
  [400, 'exists'],
])('beside %i other children, a waiter finds out by %s that the holder is still there', async (clutter, question) => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const { path } = await other.create(freshPath());
  await Promise.all(Array.from({ length: clutter }, (_, index) => other.create(`${path}/${index}`)));
  const holder = await new Lock(other, path).acquire();
  const controllers = Array.from({ length: 6 }, () => new AbortController());
  for (const { signal } of controllers) track(new Lock(other, path).acquire({ signal }));
  await settle(other);
  let isGranted = false;
  const turn = new Lock(zk, path).withLock(() => {
    isGranted = true;
  });
  await settle(zk);
  proxy.takeFrames();
  for (const controller of controllers.reverse()) {
    controller.abort();
    await settle(other, zk);
  }
  const asked = Object.keys(Op).filter((name) => proxy.frames.some(({ opcode }) => opcode === Op[name]));
  expect([isGranted, asked.filter((name) => name === 'getChildren' || name === 'exists')]).toEqual([false, [question]]);
  await holder.release();
  await turn;
});

test.each([1, 2])(
  'a deep queue keeps one holder and its order while waiters give up or lose their nodes (seed %i)',
  async (seed) => {
    const random = seededRandom(seed);
    const operator = await rig.connect();
    const tokens = [];
    let [inside, most] = [0, 0];
    const { clients, path, gate, waiters } = await deepQueue({}, 400, async (index, { token }) => {
      most = Math.max(most, ++inside);
      tokens.push(token);
      if (random.int(4) === 0) waiters[index + 1 + random.int(3)]?.controller.abort();
      if (random.int(20) === 0) {
        const names = (await operator.getChildren(path)).sort((a, b) => a.slice(-10).localeCompare(b.slice(-10)));
        if (names.length > 4) await operator.delete(`${path}/${names[3]}`).catch(() => {});
      }
      // Long enough for a wrongly granted waiter of either session to come in.
      for (const _ of [1, 2]) await Promise.all(clients.map(({ zk }) => zk.ping()));
      inside--;
    });
    await gate.release();
    await Promise.allSettled(waiters.map(({ run }) => run));
    await settle(...clients.map(({ zk }) => zk));
    expect([most, await childrenOf(operator, path), await rig.server.watchCount()]).toEqual([1, [], 0]);
    expect(tokens.length).toBeGreaterThan(250);
    expect(tokens).toEqual(tokens.toSorted((a, b) => Number(a - b)));
  },
);
