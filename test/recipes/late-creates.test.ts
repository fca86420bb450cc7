// What a client does about a create that is applied long after it was given up. test/faults/late-writes.long.test.ts
// has the real thing. Here the session repeats the lost request itself, which leaves the same nodes.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, OwnerLock, Permission, register } from '../../src/index.js';
import { markerPath } from '../../src/recipes/owner/owner-node.js';
import { until } from '../../src/testing/until.js';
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
async function createLate(zk, proxy, path, owner, acl?) {
  const marker = markerPath(path, zk.sessionId, owner);
  const lost = proxy.drop(({ bytes }) => bytes.includes(marker));
  const controller = new AbortController();
  const acquire = new OwnerLock(zk, path, { owner }).acquire({ signal: controller.signal });
  await lost;
  controller.abort();
  await expect(acquire).rejects.toBe(controller.signal.reason);
  await quiet(zk);
  await zk.multi([
    { op: 'create', path, data: owner, ephemeral: true, acl },
    { op: 'create', path: marker, ephemeral: true, acl },
  ]);
  return marker;
}

test('a create that was lost at one hop is looked out for if the next connection has two', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const { path: directory } = await zk.create(freshPath());
  void proxy.fail(({ path }) => path === '/zookeeper/config', NO_AUTH);
  await createLate(zk, proxy, `${directory}/lock`, 'me');
  await until('the late nodes to go', async () => (await childrenOf(zk, directory)).length === 0);
  expect((await zk.exists(directory)).cversion).toBe(4);
});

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

test("a late node is removed once, so that a second delete cannot take the next holder's", async () => {
  const { zk, proxy } = await clientAtTwoHops();
  const rival = await rig.connect();
  const { path: directory } = await zk.create(freshPath());
  const path = `${directory}/lock`;
  const lateMarker = await createLate(zk, proxy, path, 'late');
  const theirs = new OwnerLock(rival, path, { owner: 'rival' }).acquire();
  await quiet(rival);
  const lost = proxy.drop(({ bytes }) => bytes.includes(markerPath(path, zk.sessionId, 'next')));
  const removal = proxy.holdFrom(({ opcode, bytes }) => opcode === Op.multi && bytes.includes(lateMarker));
  const stop = new AbortController();
  const ours = new OwnerLock(zk, path, { owner: 'next' }).acquire({ signal: stop.signal });
  await Promise.all([lost, removal]);
  stop.abort();
  await expect(ours).rejects.toBe(stop.signal.reason);
  // The removal that is held back was chosen for the late node, which must therefore still be there.
  expect(String((await rival.getData(path)).data)).toBe('late');
  proxy.release();
  const grant = await theirs;
  await quiet(zk);
  expect([grant.held, (await rival.exists(path))?.czxid]).toEqual([true, grant.token]);
});

test('a late node that its own client may not read is removed once too', async () => {
  const { zk, proxy } = await clientAtTwoHops();
  const rival = await rig.connect();
  const { path: directory } = await zk.create(freshPath());
  const path = `${directory}/lock`;
  const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }];
  const lateMarker = await createLate(zk, proxy, path, 'late', acl);
  // From 3.8.4 and 3.9.2, exists needs READ. The proxy refuses it twice, whatever the server.
  const isExists = (frame) => frame.opcode === Op.exists && frame.path === path;
  const refused = proxy.fail(isExists, NO_AUTH).then(() => proxy.fail(isExists, NO_AUTH));
  const lost = proxy.drop(({ bytes }) => bytes.includes(markerPath(path, zk.sessionId, 'next')));
  const removal = proxy.holdFrom(({ opcode, bytes }) => opcode === Op.multi && bytes.includes(lateMarker));
  const ours = new OwnerLock(zk, path, { owner: 'next' }).acquire();
  await Promise.all([lost, refused, removal, expect(ours).rejects.toMatchObject({ code: 'NO_AUTH' })]);
  await rival.sync();
  expect(await childrenOf(rival, directory)).toHaveLength(2);
});

test('a registration that is given up in an outage sets no lookout at one hop', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const { path: directory } = await zk.create(freshPath());
  const stop = new AbortController();
  zk.on('state', () => stop.abort('enough'));
  void proxy.drop(({ opcode }) => opcode === Op.create2);
  await expect(register(zk, `${directory}/me`, null, { signal: stop.signal })).rejects.toBe('enough');
  await quiet(zk);
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.getChildren)).toEqual([]);
});

/** A registration whose first create, with the data 'old', has yet to arrive. */
async function registeredOnRetry() {
  const { zk, proxy } = await clientAtTwoHops();
  const path = `${(await zk.create(freshPath())).path}/me`;
  void proxy.drop(({ opcode }) => opcode === Op.create2);
  const registration = await register(zk, path, 'old');
  return { zk, proxy, path, registration, late: { op: 'create', path, data: 'old', ephemeral: true } };
}

test('a registration whose create is unanswered does not take the data of a late node for its own', async () => {
  const { zk, proxy, path, registration, late } = await registeredOnRetry();
  await registration.close();
  // The late create comes between the read that finds the path free and the create that follows it.
  const read = proxy.holdFrom(({ request }) => request?.opcode === Op.getChildren2);
  const next = register(zk, path, 'new');
  await read;
  const arrived = proxy.nextFrame(({ request }) => request?.opcode === Op.multi);
  const made = zk.multi([late]);
  await arrived;
  void proxy.drop(({ opcode }) => opcode === Op.create2, 'reply');
  proxy.release();
  await Promise.all([made, next]);
  expect(String((await zk.getData(path)).data)).toBe('new');
});

test('a registration writes its data to a late node that takes the place of a deleted one', async () => {
  const { zk, path, registration, late } = await registeredOnRetry();
  await registration.update('new');
  await zk.multi([{ op: 'delete', path }, late]);
  await until('the data to be put right', async () => String((await zk.getData(path)).data) === 'new');
});
