import { once } from 'node:events';
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, Lock, Permission, register } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 200 });
const ADMIN = { auth: [{ scheme: 'digest', credentials: 'a:b' }] };
const ADMIN_ONLY = { perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') };
const anyoneMay = (perms) => [ADMIN_ONLY, { perms, scheme: 'world', id: 'anyone' }];
const sent = (op) => (frame) => frame.opcode === op && frame.direction === 'toServer';
const garble = (proxy, op) =>
  proxy.rewrite(
    ({ opcode }) => opcode === op,
    () => Buffer.from('7fffffff', 'hex'),
  );

async function setUp(options?) {
  const [{ zk, proxy }, other] = await Promise.all([rig.connectProxied(options), rig.connect(ADMIN)]);
  const { path: directory } = await other.create(freshPath());
  const path = `${directory}/me`;
  const read = () =>
    other.getData(path).then(
      ({ data, stat }) => [String(data), stat.ephemeralOwner],
      ({ code }) => code,
    );
  const untilOurs = (text) =>
    until(`our node to hold "${text}"`, async () => `${await read()}` === `${[text, zk.sessionId]}`);
  return { zk, proxy, other, directory, path, read, untilOurs };
}

test('a registration makes its parents, takes updates, and leaves no node and no watch', async () => {
  const other = await rig.connect();
  const { path: chroot } = await other.create(freshPath());
  const zk = await rig.connect({}, chroot);
  const me = await register(zk, '/services/api/a', 'one');
  const { data, stat } = await other.getData(`${chroot}/services/api/a`);
  expect([me.path, me.error, `${data}`, stat.ephemeralOwner]).toEqual(['/services/api/a', null, 'one', zk.sessionId]);
  await me.update('two');
  expect(`${(await zk.getData(me.path)).data}`).toBe('two');
  await me[Symbol.asyncDispose]();
  expect([await zk.exists(me.path), await rig.server.watchCount()]).toEqual([null, 0]);
  await me.close();
  await expect(me.update('three')).rejects.toMatchObject({ code: 'CLOSED' });
});

test('the node comes back with the latest data after an outside delete, of its parent too, and after an expiry', async () => {
  const { zk, proxy, other, directory, path, untilOurs } = await setUp();
  const me = await register(zk, path, 'one');
  const reused = Buffer.from('two');
  await me.update(reused);
  reused.fill(0);
  await other.multi([path, directory].map((path) => ({ op: 'delete', path })));
  await untilOurs('two');
  await Promise.all([once(zk, 'expired'), proxy.expireSession()]);
  await untilOurs('two');
});

test('a burst of updates is merged, and all of them resolve', async () => {
  const { zk, proxy, path, read } = await setUp();
  const me = await register(zk, path);
  await Promise.all(Array.from({ length: 1000 }, (_, index) => me.update(String(index))));
  expect([await read(), proxy.frames.filter(sent(Op.setData)).length]).toEqual([['999', zk.sessionId], 1]);
});

test("another session's node is waited out in silence, and neither written to nor deleted", async () => {
  const { zk, proxy, other, path, read, untilOurs } = await setUp({ maxResponseBytes: 1024 });
  const theirs = 'x'.repeat(3000);
  await other.create(path, theirs, { ephemeral: true });
  await expect(register(zk, path, 'no', { signal: AbortSignal.timeout(30) })).rejects.toThrow(/timeout/);
  const waiting = track(register(zk, path, 'one'));
  await settle(zk);
  proxy.takeFrames();
  await settle(zk);
  expect([waiting.state, proxy.frames.filter(({ opcode }) => opcode !== Op.ping && opcode !== Op.sync)]).toEqual([
    'pending',
    [],
  ]);
  await other.delete(path);
  const me = await waiting;
  await untilOurs('one');

  // The news of this takeover is still unread when the calls are made.
  proxy.hold('toClient');
  await other.multi([
    { op: 'delete', path },
    { op: 'create', path, data: theirs, ephemeral: true },
  ]);
  const update = track(me.update('two'));
  proxy.release();
  await settle(zk);
  expect(update.state).toBe('pending');
  await me.close();
  await expect(update).rejects.toMatchObject({ code: 'CLOSED' });
  expect([await read(), proxy.frames.at(-1).connection]).toEqual([[theirs, other.sessionId], 0]);
});

test.for(['request', 'reply'])('a lost %s of a create, an update or a delete is made good', async (what) => {
  const { zk, proxy, path, read } = await setUp();
  const [me] = await Promise.all([register(zk, path, 'one'), proxy.drop(sent(Op.create2), what)]);
  expect([await read(), proxy.frames.filter(sent(Op.setData))]).toEqual([['one', zk.sessionId], []]);
  await Promise.all([me.update('two'), proxy.drop(sent(Op.setData), what)]);
  expect(await read()).toEqual(['two', zk.sessionId]);
  await Promise.all([me.close(), proxy.drop(sent(Op.delete), what)]);
  await until('the node to go', async () => (await read()) === 'NO_NODE');
});

test('a reply that is garbled counts as lost, and a long path is no obstacle under a low receive limit', async () => {
  const { zk, proxy, other, directory, path, read } = await setUp({ maxResponseBytes: 1024 });
  const [me] = await Promise.all([register(zk, path, 'one'), garble(proxy, Op.getChildren2)]);
  await Promise.all([me.update('two'), garble(proxy, Op.setData)]);
  expect(await read()).toEqual(['two', zk.sessionId]);
  const long = await register(zk, `${directory}/${'x'.repeat(1000)}`);
  expect([(await other.exists(long.path)).ephemeralOwner, proxy.connectionCount]).toEqual([zk.sessionId, 3]);
});

test('a call that is aborted while its create is lost leaves no node', async () => {
  const { zk, proxy, path, read } = await setUp();
  const controller = new AbortController();
  const call = register(zk, path, 'one', { signal: controller.signal });
  await proxy.drop(sent(Op.create2), 'reply');
  controller.abort('stop');
  await expect(call).rejects.toBe('stop');
  await until('the node to go', async () => (await read()) === 'NO_NODE');
});

test('a registration closed in an outage gives way to the next one, which has its own ACL', async () => {
  const { zk, proxy, other, path, read } = await setUp();
  const first = await register(zk, path, 'one');
  await expect(register(zk, path)).rejects.toThrow(/already registered/);
  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  await first.close();
  const acl = anyoneMay(Permission.READ);
  await Promise.all([register(zk, path, 'two', { acl }), proxy.heal()]);
  await first.close();
  expect([await read(), (await other.getACL(path)).acl]).toEqual([['two', zk.sessionId], acl]);
});

test('a refused update leaves the former data, and a refused return is reported and tried again', async () => {
  const { zk, other, directory, path, untilOurs } = await setUp();
  const me = await register(zk, path, 'one');
  await expect(me.update(Buffer.alloc(2 ** 21))).rejects.toMatchObject({ code: 'REQUEST_TOO_LARGE', path });
  await other.setACL(directory, anyoneMay(Permission.READ));
  await other.delete(path);
  expect(await until('the refusal', () => me.error)).toMatchObject({ code: 'NO_AUTH', path });
  await other.setACL(directory, anyoneMay(Permission.ALL));
  await untilOurs('one');
  await until('the error to clear', () => me.error === null);
  await other.setACL(directory, anyoneMay(Permission.READ));
  await expect(me.close()).rejects.toMatchObject({ code: 'NO_AUTH', path });
});

test('a node that cannot be kept is an error that names the cause, and nothing is left', async () => {
  const { zk, proxy, other, directory, path, read } = await setUp({ maxResponseBytes: 1024 });
  await expect(register(zk, directory)).rejects.toThrow(/not ephemeral/);
  await expect(register(zk, path, 'x', { acl: [ADMIN_ONLY] })).rejects.toMatchObject({ code: 'NO_AUTH' });
  await until('the node to go', async () => (await read()) === 'NO_NODE');

  await other.create(`${directory}/${'x'.repeat(2000)}`);
  await expect(register(zk, directory)).rejects.toThrow(/not ephemeral/);
  await settle(zk);
  expect(proxy.connectionCount).toBe(1);
});

test('a node in the way whose listing is over the receive limit is reported, and is waited out', async () => {
  const { zk, proxy, other, path, untilOurs } = await setUp({ maxResponseBytes: 1024 });
  const me = await register(zk, path, 'one');
  await other.multi([
    { op: 'delete', path },
    { op: 'create', path },
    ...['a', 'b', 'c'].map((name) => ({ op: 'create', path: `${path}/${name.repeat(500)}` })),
  ]);
  for (const _ of [1, 2]) await proxy.nextFrame(sent(Op.getChildren2));
  expect([me.error.message, proxy.connectionCount]).toEqual([expect.stringContaining('not ephemeral'), 1]);
  await other.delete(path, { recursive: true });
  await untilOurs('one');
});

test('a registration that does not fit in the session fails with SESSION_FULL', async () => {
  const { zk, directory, path, read } = await setUp({ maxEphemeralBytes: 1024 });
  const first = await register(zk, `${directory}/${'x'.repeat(1000)}`);
  await expect(register(zk, path)).rejects.toMatchObject({ code: 'SESSION_FULL', path });
  await first.close();
  await register(zk, path, 'one');
  expect(await read()).toEqual(['one', zk.sessionId]);
});

test('wrong arguments are refused by name, and a closed client ends every wait', async () => {
  const { zk, other, path } = await setUp();
  await expect(register({}, path)).rejects.toThrow(/the client must be/);
  await expect(register(zk, path, { port: 1 })).rejects.toThrow(/data must be/);
  await expect(register(zk, path, '', { ephemeral: true })).rejects.toThrow(/unknown option "ephemeral"/);
  await expect(register(zk, path, '', { acl: 'open' })).rejects.toThrow(/acl must be/);
  for (const bad of ['/', 'a', '/a/']) await expect(register(zk, bad)).rejects.toMatchObject({ code: 'INVALID_PATH' });
  const me = await register(zk, `${path}2`);
  await expect(me.update()).rejects.toThrow(/data must be/);
  await other.create(path, null, { ephemeral: true });
  const waiting = track(register(zk, path));
  await zk.close();
  for (const call of [waiting, me.update(''), register(zk, path)])
    await expect(call).rejects.toMatchObject({ code: 'CLOSED' });
  await me.close();
});

test("a restart that brings back the former session's node is waited out, and the node is then the new session's", async () => {
  const { zk, proxy, path, read, untilOurs } = await setUp({ sessionTimeoutMs: 2000 });
  const me = await register(zk, path, 'one');
  const former = zk.sessionId;
  const expired = once(zk, 'expired');
  await rig.server.kill();
  await expired;
  const update = me.update('two');
  const found = proxy.nextFrame(({ opcode, err }) => opcode === Op.getChildren2 && err === 0);
  proxy.takeFrames();
  await rig.server.restart();
  const { bytes } = await found;
  // The reply ends with a Stat, whose ephemeralOwner is 24 bytes from its end.
  expect([bytes.readBigInt64BE(bytes.length - 24), zk.sessionId === former]).toEqual([former, false]);
  await update;
  await untilOurs('two');
  expect([await read(), proxy.frames.filter((frame) => sent(Op.setData)(frame) || sent(Op.delete)(frame))]).toEqual([
    ['two', zk.sessionId],
    [],
  ]);
});

test('missing parents are persistent, so they outlast the last provider and the sweep', async () => {
  const { zk, other, directory } = await setUp();
  await (await register(zk, `${directory}/services/api/me`)).close();
  await new Lock(zk, `${directory}/lock`).withLock(() => {});
  await until('the sweep', async () => !(await other.exists(`${directory}/lock`)));
  await other.delete(`${directory}/services/api`);
  await new Lock(zk, `${directory}/lock`).withLock(() => {});
  await until('another sweep', async () => !(await other.exists(`${directory}/lock`)));
  expect(await other.getChildren(directory)).toEqual(['services']);
});

test('a registration that is displaced by a second process says so, and is back once that one has left', async () => {
  const { zk, proxy, other, path, untilOurs } = await setUp();
  const first = await register(zk, path, 'first');
  expect([first.isRegistered, first.error]).toEqual([true, null]);
  const waiting = register(other, path, 'second');
  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  expect(first.isRegistered).toBe(false);
  await proxy.expireSession();
  const second = await waiting;
  await proxy.heal();
  expect(await until('the error', () => first.error)).toMatchObject({ code: 'NODE_EXISTS', path });
  expect([first.isRegistered, second.isRegistered]).toEqual([false, true]);
  await second.close();
  await untilOurs('first');
  await until('the registration to know', () => first.isRegistered);
  expect([first.error, second.isRegistered]).toEqual([null, false]);
});

test('timeoutMs ends the first wait with its cause, and no later one', async () => {
  const { zk, proxy, other, path, read, untilOurs } = await setUp();
  await other.create(path, 'theirs', { ephemeral: true });
  for (const timeoutMs of [0, 1000])
    await expect(register(zk, path, 'x', { timeoutMs })).rejects.toMatchObject({ code: 'NODE_EXISTS', path });
  expect(await read()).toEqual(['theirs', other.sessionId]);
  await other.delete(path);
  await register(zk, path, 'ours', { timeoutMs: 0 });
  await other.delete(path);
  await untilOurs('ours');
  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  await expect(register(zk, `${path}2`, 'x', { timeoutMs: 20 })).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
});
