// The session's limits, and faults that are not the network's: stalls, clocks and a server that throttles.
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { connectOn } from '../../src/client/connect.js';
import { linkOf } from '../../src/client/link.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { connect, Lock, OwnerLock, Semaphore } from '../../src/index.js';
import { getData, visitChildren } from '../../src/protocol/operations.js';
import { until } from '../../src/testing/until.js';
import { failureOf, freshPath, settle, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const isOp = (wanted) => (frame) => frame.opcode === wanted;

describe('the ephemeral budget', () => {
  const BUDGET = { maxEphemeralBytes: 1000 };
  const ephemeral = { ephemeral: true };
  const pathOf = (bytes) => freshPath().padEnd(bytes - 4, 'x');
  const bytesOf = async (zk) =>
    (await zk.getEphemerals('/')).reduce((sum, path) => sum + 4 + Buffer.byteLength(path), 0);

  test.for([
    ['create', (zk, path) => zk.create(path, null, ephemeral)],
    ['a sequential create', (zk, path) => zk.create(path, null, { ...ephemeral, sequential: true })],
    ['a multi', (zk, path) => zk.multi([{ op: 'create', path, ...ephemeral }])],
    ['a Lock', (zk, path) => new Lock(zk, path).acquire()],
    ['a Semaphore', (zk, path) => new Semaphore(zk, path, 2).acquire()],
    ['an OwnerLock', (zk, path) => new OwnerLock(zk, path, { taskId: 1 }).acquire()],
  ])('refuses %s unsent when it is full, and admits it once there is room', async ([, make]) => {
    const { zk, proxy } = await rig.connectProxied(BUDGET);
    const filler = await zk.create(pathOf(1000), null, ephemeral);
    const path = freshPath('refused');
    expect(await failureOf(make(zk, path))).toMatchObject({ code: 'SESSION_FULL' });
    expect(await bytesOf(zk)).toBe(1000);
    expect(proxy.frames.filter((frame) => frame.opcode === Op.create2 && frame.path?.startsWith(path))).toEqual([]);
    await zk.delete(filler.path);
    await make(zk, path);
    expect(await bytesOf(zk)).toBeGreaterThan(0);
  });

  test('counts creates in flight, with the chroot, the digits and in UTF-8', async () => {
    const root = (await (await rig.connect()).create(freshPath())).path;
    const zk = await rig.connect(BUDGET, root);
    const creates = Array.from({ length: 100 }, () => zk.create('/锁锁锁', null, { ...ephemeral, sequential: true }));
    const made = (await Promise.allSettled(creates)).filter(({ status }) => status === 'fulfilled');
    expect(made).toHaveLength(Math.floor(1000 / (4 + root.length + 10 + 10)));
  });

  test('counts a create whose reply was lost, and not a node that another client deleted', async () => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(BUDGET), await rig.connect()];
    const path = pathOf(600);
    void proxy.drop(isOp(Op.create2), 'reply');
    expect((await failureOf(zk.create(path, null, ephemeral))).code).toBe('CONNECTION_LOSS');
    expect((await failureOf(zk.create(pathOf(600), null, ephemeral))).code).toBe('SESSION_FULL');
    await other.delete(path);
    await zk.create(pathOf(600), null, ephemeral);
  });

  test('lets a server end a full session and restart from its log', async () => {
    const zk = await connect(rig.server.address);
    const creates = Array.from({ length: 220 }, () => zk.create(pathOf(10_000), null, ephemeral));
    // Small nodes fill what is left.
    creates.push(...Array.from({ length: 100 }, () => zk.create(pathOf(50), null, ephemeral)));
    const outcomes = await Promise.allSettled(creates);
    expect(new Set(outcomes.map(({ reason }) => reason?.code))).toEqual(new Set([undefined, 'SESSION_FULL']));
    expect(await bytesOf(zk)).toBeGreaterThan(2_080_000);
    await zk.close();
    await rig.server.restart();
    expect(await (await rig.connect()).exists(outcomes[0].value.path)).toBeNull();
  });
});

test("a recipe's request whose reply is over the limit hears so, and stays connected", async () => {
  const zk = await rig.connect({ maxResponseBytes: 1024 });
  const { path } = await zk.create(freshPath(), Buffer.alloc(2000));
  const heard = [];
  const link = linkOf(zk);
  link.observe({ connected() {}, expired() {}, closed() {}, disconnected: () => heard.push('disconnected') });
  await new Promise((done) => link.send(getData, { path, watch: false }, ({ code }) => done(heard.push(code))));
  await settle(zk);
  expect(heard).toEqual(['PROTOCOL_ERROR']);
});

test('a holder that runs long jobs back to back does not blame the server', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 2000 });
  await new Lock(zk, freshPath()).acquire();
  // The proxy stalls with us, so the probe stays unanswered throughout.
  await proxy.holdFrom(isOp(Op.multi));
  for (let job = 0; job < 3; job++) {
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350);
  }
  proxy.release();
  await settle(zk);
  expect(proxy.connectionCount).toBe(1);
});

test.for([
  { what: 'a step forward', wall: 3_600_000, uptime: 0, held: true },
  { what: 'a step back', wall: -3_600_000, uptime: 0, held: true },
  { what: 'a suspend', wall: 60_000, uptime: 60_000, held: false },
  { what: 'a suspend and a larger step back', wall: -3_600_000, uptime: 60_000, held: false },
  { what: 'a step forward where there is no uptime', wall: 60_000, uptime: null, held: false },
])('after $what, held is $held on the first read', async ({ wall, uptime, held }) => {
  let hasJumped = false;
  const host = {
    ...nodeHost,
    wall: () => nodeHost.wall() + (hasJumped ? wall : 0),
    uptime: () => (uptime === null ? null : nodeHost.monotonic() + (hasJumped ? uptime : 0)),
  };
  const zk = await connectOn(host, rig.server.address, {});
  onTestFinished(() => zk.close());
  const grant = await new Lock(zk, freshPath()).acquire();
  hasJumped = true;
  expect(grant.held).toBe(held);
  await settle(zk);
  expect(grant.signal.aborted).toBe(!held);
});

test('tickTimeMs refuses a session of under four ticks, and leaves none behind', async () => {
  const sessions = await rig.server.sessionCount();
  const error = await failureOf(connect(rig.server.address, { sessionTimeoutMs: 59_999, tickTimeMs: 15_000 }));
  expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringMatching(/sessionTimeoutMs to 60000/) });
  await until('the session to end', async () => (await rig.server.sessionCount()) <= sessions);
  expect((await rig.connect({ sessionTimeoutMs: 60_000, tickTimeMs: 15_000 })).state).toBe('connected');
});

describe('a server that throttles', () => {
  const THROTTLED = -127;

  test.for(['create2', 'getChildren', 'delete'])("a lock's %s is asked again on the same connection", async (name) => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    const refused = proxy.fail(isOp(Op[name]), THROTTLED);
    await Promise.all([new Lock(zk, path).withLock(() => {}), zk.exists(path), refused]);
    expect([await zk.getChildren(path), proxy.connectionCount]).toEqual([[], 1]);
  });

  test('a listing that is asked again, behind a throttled request, is read only once', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    await zk.create(`${path}/child`);
    const link = linkOf(zk);
    let visits = 0;
    void proxy.fail(isOp(Op.getData), THROTTLED);
    link.send(getData, { path, watch: false }, () => {});
    await new Promise((done) => link.send(visitChildren({ visit: () => visits++ }), { path, watch: false }, done));
    expect([
      visits,
      proxy.frames.filter(({ opcode, request }) => opcode === Op.getChildren && !request).length,
    ]).toEqual([1, 2]);
  });

  test.for(['getData', 'getChildren'])('the removal of a %s watch is sent again', async (read) => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    const controller = new AbortController();
    await zk[read](path, { watch: () => {}, watchSignal: controller.signal });
    const refused = proxy.fail(isOp(Op.removeWatches), THROTTLED);
    controller.abort();
    await refused;
    await settle(zk);
    await zk.delete(path);
    expect([proxy.frames.filter(isOp(Op.event)), proxy.connectionCount]).toEqual([[], 1]);
  });

  test("the removal of a missing node's watch is sent again, though a read finds no node meanwhile", async () => {
    const { zk, proxy } = await rig.connectProxied();
    const path = freshPath();
    const controller = new AbortController();
    await zk.exists(path, { watch: () => {}, watchSignal: controller.signal });
    const refused = proxy.fail(isOp(Op.removeWatches), THROTTLED);
    controller.abort();
    await Promise.all([failureOf(zk.getData(path, { watch: () => {} })), refused]);
    await zk.create(path);
    await settle(zk);
    expect(proxy.frames.filter(isOp(Op.event))).toEqual([]);
  });

  test('the removal of a watch is not sent again if the watch has been set anew', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    const controller = new AbortController();
    await zk.getData(path, { watch: () => {}, watchSignal: controller.signal });
    const refused = proxy.fail(isOp(Op.removeWatches), THROTTLED);
    controller.abort();
    const heard = [];
    await Promise.all([zk.getData(path, { watch: ({ type }) => heard.push(type) }), refused]);
    await zk.delete(path);
    await settle(zk);
    expect(heard).toEqual(['deleted']);
  });

  test('a probe costs neither the lock nor the connection', async () => {
    const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 3000 });
    const grant = await new Lock(zk, freshPath()).acquire();
    await proxy.fail(isOp(Op.multi), THROTTLED);
    await proxy.nextFrame(({ opcode, request }) => opcode === Op.multi && !request);
    expect([grant.held, proxy.connectionCount]).toEqual([true, 1]);
  });

  test('one create and runs the next leaves no node behind', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath());
    void proxy.fail(isOp(Op.create2), THROTTLED);
    await Promise.all([1, 2].map(() => new Lock(zk, path).withLock(() => {})));
    await untilChildren(zk, path, 0);
  });
});

test("a request's message runs in its caller's async context", async () => {
  const zk = await rig.connect();
  const storage = new AsyncLocalStorage();
  const seen = [];
  const onMessage = ({ path }) => path?.startsWith('/caller') && seen.push([path, storage.getStore()]);
  subscribe('zk-baton:request', onMessage);
  onTestFinished(() => void unsubscribe('zk-baton:request', onMessage));
  const paths = [freshPath('caller'), freshPath('caller')];
  await Promise.all(paths.map((path) => storage.run(path, () => zk.exists(path))));
  expect(seen).toEqual(paths.map((path) => [path, path]));
});
