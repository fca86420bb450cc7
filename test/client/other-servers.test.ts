// A proxy makes the real server behave as one that lacks features, as one that is behind its leader, or as an overloaded one.
import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { OPEN_ACL } from '../../src/protocol/records.js';
import { makeDirectory } from '../../src/recipes/nodes/make-directory.js';
import { aborted, freshPath, reconnected, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const sent = (proxy, opcode) => proxy.frames.filter((frame) => frame.opcode === opcode && !frame.request);

async function hangUpOnContainers(proxy, times = Infinity) {
  for (let time = 0; time < times; time++) await proxy.drop(({ opcode }) => opcode === Op.createContainer);
}

test('a resume that is answered with another session is an expiry, and that session is closed', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 60_000 });
  const lock = new Lock(zk, freshPath());
  const [grant, formerId] = [await lock.acquire(), zk.sessionId];
  const withAnotherId = ({ bytes }) => Buffer.from(bytes).fill(0x7f, 12, 20);
  void proxy.rewrite(({ opcode }) => opcode === Op.handshake, withAnotherId);
  await Promise.all([once(zk, 'expired'), proxy.cut()]);
  expect((await aborted(grant.signal)).code).toBe('LOCK_LOST');
  expect(sent(proxy, Op.closeSession).map(({ connection }) => connection)).toEqual([1]);
  await grant.release();
  expect((await lock.acquire()).token).toBeGreaterThan(grant.token);
  expect([zk.sessionId === formerId, proxy.connectionCount]).toEqual([false, 3]);
});

test.each([
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, path, { owner: 'me' })],
])('a server that hangs up on containers gets plain directories from %s', async (_, lockOf) => {
  const { zk, proxy } = await rig.connectProxied();
  void hangUpOnContainers(proxy);
  for (let lock = 0; lock < 2; lock++) {
    expect(await lockOf(zk, `${freshPath()}/a/b`).withLock(({ held }) => held)).toBe(true);
    expect([sent(proxy, Op.createContainer).length, proxy.connectionCount]).toEqual([3, 4]);
  }
});

test('a server that hangs up on a container inside a multi gets a plain directory', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const hasContainer = ({ opcode, bytes }) => opcode === Op.multi && bytes.readInt32BE(12) === Op.createContainer;
  void (async () => {
    for (;;) await proxy.drop(hasContainer);
  })();
  expect(await new Lock(zk, freshPath()).withLock(({ held }) => held)).toBe(true);
  expect(proxy.connectionCount).toBe(4);
});

test('a server that has made a container is asked for them however many requests are lost', async () => {
  const { zk, proxy } = await rig.connectProxied();
  await new Lock(zk, `${freshPath()}/a`).acquire();
  await Promise.all([hangUpOnContainers(proxy, 4), new Lock(zk, `${freshPath()}/a`).acquire()]);
  expect(sent(proxy, Op.createContainer)).toHaveLength(1 + 4 + 1);
});

test('a server that refuses containers as unimplemented is asked once', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const unimplemented = ({ bytes }) => {
    const reply = Buffer.from(bytes);
    reply.writeInt32BE(-6, 16);
    return reply;
  };
  void proxy.rewrite(({ opcode }) => opcode === Op.createContainer, unimplemented);
  await new Lock(zk, `${freshPath()}/a`).acquire();
  expect(sent(proxy, Op.createContainer)).toHaveLength(1);
});

test('after an expiry nothing is read until the server has caught up, and no other connection waits for that', async () => {
  const { zk, proxy } = await rig.connectProxied();
  await Promise.all([reconnected(zk), proxy.cut()]);
  expect(sent(proxy, Op.sync)).toEqual([]);
  const synced = proxy.holdFrom(({ opcode, request }) => opcode === Op.sync && request !== undefined);
  await Promise.all([once(zk, 'expired'), proxy.expireSession()]);
  const read = track(zk.exists('/'));
  await synced;
  expect([zk.state, read.state, sent(proxy, Op.exists)]).toEqual(['reconnecting', 'pending', []]);
  proxy.release();
  expect(await read).not.toBeNull();
});

describe('a server that throttles a request', () => {
  function throttled({ bytes }) {
    const header = Buffer.from(bytes.subarray(0, 20));
    header.writeInt32BE(16, 0);
    header.writeInt32BE(-127, 16);
    return header;
  }
  const throttle = (proxy, op) => proxy.rewrite(({ opcode }) => opcode === op, throttled);

  test('fails that call with the cure, and harms neither its neighbours, the connection nor a lock', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const grant = await new Lock(zk, freshPath()).acquire();
    void throttle(proxy, Op.exists);
    const calls = [zk.create(freshPath()), zk.exists('/', { watch() {} }), zk.create(freshPath())];
    expect(await Promise.allSettled(calls)).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code: 'THROTTLED', message: expect.stringMatching(/overloaded.*repeat it after a pause/) } },
      { status: 'fulfilled' },
    ]);
    expect([grant.held, proxy.connectionCount]).toEqual([true, 1]);
  });

  test('is asked again by followData and by watch, on the same connection', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const [{ path }, { path: watched }] = [await zk.create(freshPath(), 'a'), await zk.create(freshPath())];
    void throttle(proxy, Op.getData);
    void throttle(proxy, Op.addWatch);
    const events = zk.watch(watched);
    expect(String((await zk.followData(path).next()).value.data)).toBe('a');
    expect((await events.next()).value.type).toBe('missed');
    await zk.delete(watched);
    expect([(await events.next()).value.type, proxy.connectionCount]).toEqual(['deleted', 1]);
  });

  test('loses no event of a read that counted on the throttled persistent watch', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    const types = [];
    void throttle(proxy, Op.addWatch);
    const events = zk.watch(path);
    const read = () => zk.getData(path, { watch: ({ type }) => types.push(type) });
    await read().catch(read);
    await events.return();
    await zk.delete(path);
    await settle(zk);
    expect(types).toEqual(['deleted']);
  });

  test('still grants and releases a lock', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    const refusals = [Op.create2, Op.getChildren, Op.delete].map((op) =>
      proxy.fail(({ opcode }) => opcode === op, -127),
    );
    expect(await new Lock(zk, path).withLock(({ held }) => held)).toBe(true);
    await Promise.all(refusals);
    await untilChildren(await rig.connect(), path, 0);
  });
});

test("a lock's directory is made ahead of the reads that a busy server keeps waiting", async () => {
  const { zk, proxy } = await rig.connectProxied();
  const reads = Array.from({ length: 3000 }, () => zk.getData('/'));
  const options = { acl: OPEN_ACL, persistent: 'nothing' };
  expect(await new Promise((done) => makeDirectory(linkOf(zk), freshPath(), options, done))).toBeNull();
  await Promise.all(reads);
  const opcodes = proxy.frames.filter(({ request }) => !request).map(({ opcode }) => opcode);
  expect(opcodes.indexOf(Op.createContainer)).toBeLessThan(opcodes.lastIndexOf(Op.getData));
});
