// What a client does about a create that is applied long after it was given up. test/faults/late-writes.long.test.ts
// has the real thing. Here the session repeats the lost request itself, which leaves the same nodes.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { OwnerLock } from '../../src/index.js';
import { markerPath } from '../../src/recipes/owner/owner-node.js';
import { childrenOf, freshPath, quiet, reconnected, useServer } from '../support/fixture.js';

const rig = useServer();
const NO_AUTH = -102;

/** A client that cannot read the configuration must take its connection for one whose writes can arrive late. */
async function clientAtTwoHops() {
  const { zk, proxy } = await rig.connectProxied();
  await quiet(zk);
  const refused = proxy.fail(({ path }) => path === '/zookeeper/config', NO_AUTH);
  await Promise.all([reconnected(zk), proxy.cut(), refused]);
  await quiet(zk);
  return { zk, proxy };
}

/** Leaves the node and marker of an acquire that has been aborted. */
async function createLate(zk, proxy, path, owner) {
  const marker = markerPath(path, zk.sessionId, owner);
  const lost = proxy.drop(({ bytes }) => bytes.includes(marker));
  const controller = new AbortController();
  const acquire = new OwnerLock(zk, path, { owner }).acquire({ signal: controller.signal });
  await lost;
  controller.abort();
  await expect(acquire).rejects.toBe(controller.signal.reason);
  await quiet(zk);
  await zk.multi([
    { op: 'create', path, data: owner, ephemeral: true },
    { op: 'create', path: marker, ephemeral: true },
  ]);
  return marker;
}

test.each(['the same', 'another'])(
  'an OwnerLock whose create is unanswered is not granted a late node of %s owner, which is being removed',
  async (owner) => {
    const { zk, proxy } = await clientAtTwoHops();
    const { path: directory } = await zk.create(freshPath());
    const path = `${directory}/lock`;
    const marker = await createLate(zk, proxy, path, 'the same');
    await proxy.holdFrom((frame) => frame.opcode === Op.getChildren2 && frame.path === marker);
    const sent = proxy.nextFrame(({ opcode }) => opcode === Op.multi);
    const acquire = new OwnerLock(zk, path, { owner }).acquire();
    await sent;
    await proxy.cut();
    proxy.release();

    const grant = await acquire;
    await quiet(zk);
    expect([grant.held, (await zk.exists(path))?.czxid]).toEqual([true, grant.token]);
    await grant.release();
    expect(await childrenOf(zk, directory)).toEqual([]);
  },
);
