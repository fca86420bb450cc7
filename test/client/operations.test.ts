import { getEventListeners } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { connect, digestId, Lock, Permission, ZooKeeperError } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });

describe.each(['without', 'with'])('%s a chroot', (variant) => {
  async function client(options?) {
    if (variant === 'without') return rig.connect(options);
    const { path } = await (await rig.connect()).create(freshPath('chroot'));
    return rig.connect(options, path);
  }

  test('a node is created, read, changed, listed and deleted', async () => {
    const zk = await client();
    const path = freshPath('订单 a');
    const created = await zk.create(path, 'héllo');
    expect(created).toMatchObject({ path, stat: { version: 0, dataLength: 6, ephemeralOwner: 0n } });
    expect(await zk.getData(path)).toEqual({ data: Buffer.from('héllo'), stat: created.stat });
    expect(await zk.setData(path, new Uint8Array([1, 2]), { version: 0 })).toMatchObject({ version: 1 });
    await expect(zk.setData(path, '', { version: 0 })).rejects.toMatchObject({ code: 'BAD_VERSION', path });
    await expect(zk.create(path)).rejects.toMatchObject({ code: 'NODE_EXISTS', path });
    await zk.create(`${path}/a`, null);
    await zk.create(`${path}/b`, '');
    expect((await zk.getData(`${path}/a`)).data).toBeNull();
    expect((await zk.getData(`${path}/b`)).data).toEqual(Buffer.alloc(0));
    expect((await zk.getChildren(path)).sort()).toEqual(['a', 'b']);
    await expect(zk.delete(path)).rejects.toMatchObject({ code: 'NOT_EMPTY' });
    await zk.delete(`${path}/a`);
    await zk.sync(path);
    expect(await zk.exists(`${path}/a`)).toBeNull();
    expect(await zk.exists(path)).toMatchObject({ numChildren: 1 });
    await expect(zk.getData(`${path}/a`)).rejects.toBeInstanceOf(ZooKeeperError);
  });

  test('a sequential name may be the digits alone, even at the root', async () => {
    const zk = await client();
    const { path, stat } = await zk.create('/', null, { sequential: true, ephemeral: true });
    expect(path).toMatch(/^\/\d{10}$/);
    expect(stat.ephemeralOwner).toBe(zk.sessionId);
    expect(await zk.getEphemerals()).toEqual([path]);
    expect(await zk.getEphemerals('/x')).toEqual([]);
  });

  test('the server sweeps away a used container and an old TTL node', async () => {
    const zk = await client();
    const [container, timed] = [freshPath(), freshPath()];
    await zk.create(container, null, { container: true });
    await zk.create(timed, null, { ttlMs: 1 });
    const numbered = await zk.create(`${timed}-`, null, { ttlMs: 60_000, sequential: true });
    await zk.delete((await zk.create(`${container}/child`)).path);
    await until('the sweep', async () => !(await zk.exists(container)) && !(await zk.exists(timed)));
    expect(await zk.exists(numbered.path)).not.toBeNull();
  });

  test('a multi applies all of its operations, or says which one failed and applies none', async () => {
    const zk = await client();
    const path = freshPath();
    expect(
      await zk.multi([
        { op: 'create', path, data: 'a' },
        { op: 'create', path: `${path}/n-`, sequential: true },
        { op: 'create', path: `${path}/box`, container: true },
        { op: 'setData', path, data: 'b', version: 0 },
        { op: 'check', path, version: 1 },
        { op: 'delete', path: `${path}/box` },
      ]),
    ).toMatchObject([
      { op: 'create', path },
      { op: 'create', path: `${path}/n-0000000000` },
      { op: 'create', path: `${path}/box` },
      { op: 'setData', stat: { version: 1 } },
      { op: 'check' },
      { op: 'delete' },
    ]);
    const failing = zk.multi([
      { op: 'setData', path, data: 'c' },
      { op: 'delete', path: `${path}/none` },
      { op: 'check', path },
    ]);
    await expect(failing).rejects.toMatchObject({ code: 'NO_NODE', index: 1, path: `${path}/none` });
    expect(await zk.multi([])).toEqual([]);
    expect(
      await zk.multiRead([
        { op: 'getData', path },
        { op: 'getData', path: `${path}/none` },
        { op: 'getChildren', path },
      ]),
    ).toMatchObject([
      { data: Buffer.from('b') },
      { error: { code: 'NO_NODE', index: 1 } },
      { children: ['n-0000000000'] },
    ]);
  });

  test('an ACL is set, read back and enforced', async () => {
    const zk = await client({ auth: [{ scheme: 'digest', credentials: 'alice:secret' }] });
    const { path } = await zk.create(freshPath());
    const acl = [{ perms: Permission.READ | Permission.ADMIN, scheme: 'digest', id: digestId('alice', 'secret') }];
    await expect(zk.setACL(path, acl, { version: 3 })).rejects.toMatchObject({ code: 'BAD_VERSION' });
    expect(await zk.setACL(path, acl, { version: 0 })).toMatchObject({ aversion: 1 });
    expect((await zk.getACL(path)).acl).toEqual(acl);
    await expect(zk.setData(path, 'x')).rejects.toMatchObject({ code: 'NO_AUTH' });
    expect(await zk.whoAmI()).toContainEqual({ scheme: 'digest', id: 'alice' });
  });

  test('concurrent creates share their parents, and concurrent recursive deletes share the work', async () => {
    const zk = await client();
    const root = freshPath();
    await Promise.all(
      Array.from({ length: 300 }, (_, i) => zk.create(`${root}/a/${i % 2}/${i}`, null, { parents: true })),
    );
    expect(await zk.getAllChildrenNumber(root)).toBe(303);
    await expect(zk.delete(root, { recursive: true, version: 5 })).rejects.toMatchObject({ code: 'BAD_VERSION' });
    expect(await zk.getAllChildrenNumber(root)).toBe(303);
    await Promise.all([zk.delete(root, { recursive: true }), zk.delete(root, { recursive: true })]);
    expect(await zk.exists(root)).toBeNull();
    await expect(zk.delete(root, { recursive: true })).rejects.toMatchObject({ code: 'NO_NODE' });
  });

  test('the config lies outside the chroot, and a standalone server has no members', async () => {
    const zk = await client();
    expect(await zk.getConfig()).toMatchObject({ servers: [], version: 0n });
    await expect(zk.reconfig({ leaving: [3] })).rejects.toMatchObject({ code: 'RECONFIG_DISABLED' });
  });
});

test("a chroot's nodes lie under its prefix, and a missing chroot is named", async () => {
  const prefix = freshPath();
  const [outside, inside] = [await rig.connect(), await rig.connect({}, prefix)];
  await expect(inside.create('/a/b', null, { parents: true })).rejects.toThrow(`the chroot ${prefix} does not exist`);
  await outside.create(prefix);
  await inside.create('/a/b', 'x', { parents: true });
  expect(await outside.getChildren(`${prefix}/a`)).toEqual(['b']);
  expect(await inside.getChildren('/')).toEqual(['a']);
});

test('a parent that is deleted just after it was made is made again', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const root = freshPath();
  const parentMade = proxy.holdFrom((frame) => frame.direction === 'toClient' && frame.path === root);
  const creating = zk.create(`${root}/child`, null, { parents: true });
  await parentMade;
  await other.delete(root);
  proxy.release();
  expect(await creating).toMatchObject({ path: `${root}/child` });
});

test('a recursive delete also removes a child that is added behind its listing', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const root = freshPath();
  await other.create(`${root}/first`, null, { parents: true });
  const listed = proxy.holdFrom((frame) => frame.direction === 'toClient' && frame.opcode === Op.getChildren);
  const deleting = zk.delete(root, { recursive: true });
  await listed;
  await other.create(`${root}/late/deep`, null, { parents: true });
  proxy.release();
  await deleting;
  expect(await other.exists(root)).toBeNull();
});

test('reconfig removes a member and adds it again, and the config watch fires through a chroot of /zoo', async () => {
  const ensemble = await startEnsemble({ reconfigEnabled: true, skipACL: true });
  onTestFinished(() => ensemble.stop());
  const { leader, followers } = await ensemble.untilServing();
  const zk = await connectFor(`${leader.address}/zoo`);
  let onEvent: (event: unknown) => void;
  const event = new Promise((resolve) => {
    onEvent = resolve;
  });
  const before = await zk.getConfig({ watch: onEvent });
  expect(before.servers).toHaveLength(3);
  await expect(zk.reconfig({ leaving: [followers[0].id], version: before.version + 1n })).rejects.toMatchObject({
    code: 'BAD_VERSION',
  });
  const after = await zk.reconfig({ leaving: [followers[0].id], version: before.version });
  expect(after.servers).toHaveLength(2);
  expect(after.version).toBeGreaterThan(before.version);
  expect(await event).toEqual({ type: 'dataChanged', path: '/zookeeper/config' });
  expect((await zk.reconfig({ joining: [followers[0].serverLine] })).servers).toHaveLength(3);
});

test('requests made in one turn share one write', async () => {
  const { zk, proxy } = await rig.connectProxied();
  proxy.takeFrames();
  await Promise.all(Array.from({ length: 50 }, () => zk.exists('/')));
  const requests = proxy.frames.filter(({ direction }) => direction === 'toServer');
  expect([requests.length, new Set(requests.map(({ chunk }) => chunk)).size]).toEqual([50, 1]);
});

test('a server that does not answer is sent a bounded number of requests, and the rest follow in order', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const { path } = await zk.create(freshPath());
  proxy.takeFrames();
  proxy.hold('toClient');
  const controller = new AbortController();
  const writes = Array.from({ length: 5000 }, (_, version) => zk.setData(path, null, { version }));
  const unsent = zk.delete(path, { signal: controller.signal });
  await until('the replies', () => proxy.frames.filter(({ direction }) => direction === 'toClient').length >= 2048);
  expect(
    proxy.frames.filter(({ opcode, direction }) => opcode === Op.setData && direction === 'toServer'),
  ).toHaveLength(2048);
  controller.abort('enough');
  await expect(unsent).rejects.toBe('enough');
  proxy.release();
  await Promise.all(writes);
  expect(await zk.exists(path)).toMatchObject({ version: 5000 });
});

test('while a lock is held, few enough requests are in flight for a probe to get through them', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const grant = await new Lock(zk, freshPath()).acquire();
  await until('its watch', () =>
    proxy.frames.some(({ path, direction }) => path === grant.path && direction === 'toClient'),
  );
  await zk.ping();
  proxy.hold('toClient');
  const reads = Array.from({ length: 1000 }, () => zk.exists('/'));
  const count = (direction) =>
    proxy.frames.filter((frame) => frame.opcode === Op.exists && frame.direction === direction).length;
  await until('the replies', () => count('toClient') >= 256);
  expect(count('toServer')).toBe(256);
  proxy.release();
  await Promise.all(reads);
});

test('a signal shared by many calls has one listener, and none once they have settled', async () => {
  const zk = await rig.connect();
  const { signal } = new AbortController();
  const calls = Array.from({ length: 50 }, () => zk.exists('/', { signal }));
  expect(getEventListeners(signal, 'abort')).toHaveLength(1);
  await Promise.all(calls);
  expect(getEventListeners(signal, 'abort')).toHaveLength(0);
  await expect(zk.ping({ signal: AbortSignal.abort('no') })).rejects.toBe('no');
  await expect(connect(rig.server.address, { signal: AbortSignal.abort('no') })).rejects.toBe('no');
});

test('pings keep an idle session alive', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 2000 });
  const { stat } = await zk.create(freshPath(), null, { ephemeral: true });
  for (let ping = 0; ping < 11; ping++)
    await proxy.nextFrame(({ opcode, direction }) => opcode === Op.ping && direction === 'toClient');
  expect([zk.sessionId, zk.sessionTimeoutMs, (await zk.getEphemerals()).length]).toEqual([
    stat.ephemeralOwner,
    2000,
    1,
  ]);
  expect(await zk.ping()).toBeGreaterThan(0);
});

test('close answers the calls already sent, ends the session, and is final', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const creating = zk.create(freshPath(), null, { ephemeral: true });
  await zk[Symbol.asyncDispose]();
  expect(await other.exists((await creating).path)).toBeNull();
  expect(zk.state).toBe('closed');
  await expect(zk.ping()).rejects.toMatchObject({ code: 'CLOSED' });
});

test.each([
  ['a', /must start with "\/"/],
  ['', /must start with "\/"/],
  ['/a/', /must not end with/],
  ['/a//b', /empty segment/],
  ['/a/../b', /"\.\." segment/],
  ['/a\u001b[2J', /^the path "\/a\\u001b\[2J" has the character U\+001B/],
  ['/😀', /U\+1F600/],
])('the path %j is refused with its cause', async (path, message) => {
  const zk = await rig.connect();
  await expect(zk.getData(path)).rejects.toMatchObject({
    code: 'INVALID_PATH',
    message: expect.stringMatching(message),
  });
});

test('a wrong argument rejects with a TypeError or RangeError that names it', async () => {
  const zk = await rig.connect();
  const cases = [
    [() => zk.create('/a', { json: true }), TypeError, /data must be a string, a Uint8Array or null, not Object/],
    [() => zk.setData('/a', undefined), TypeError, /data must be/],
    [() => zk.exists(5), TypeError, /path must be a string/],
    [() => zk.exists('/', { watch: true }), TypeError, /watch must be a function/],
    [() => zk.exists('/', () => {}), TypeError, /options must be an object/],
    [() => zk.exists('/', { signal: new AbortController() }), TypeError, /must be an AbortSignal/],
    [() => zk.create('/a', null, { ephemral: true }), TypeError, /unknown option "ephemral"/],
    [() => zk.create('/a', null, { ephemeral: 'false' }), TypeError, /ephemeral must be a boolean/],
    [() => zk.create('/a', null, { container: true, ephemeral: true }), TypeError, /container/],
    [() => zk.create('/a', null, { ttlMs: 0 }), RangeError, /ttlMs/],
    [() => zk.delete('/a', { version: 1.5 }), RangeError, /version/],
    [() => zk.multi([{ op: 'getData', path: '/' }]), TypeError, /multiRead/],
    [() => zk.reconfig({}), TypeError, /either joining and leaving, or members/],
    [() => connect(rig.server.address, { sessionTimeoutMs: '3000' }), TypeError, /sessionTimeoutMs must be a number/],
  ];
  for (const [call, type, message] of cases) {
    const error = await call().catch((reason) => reason);
    expect(error).toBeInstanceOf(type);
    expect(error.message).toMatch(message);
  }
});
