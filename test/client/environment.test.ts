// What the program around the client may do to it: fake timers, other realms, async contexts, pasted addresses.
import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { once } from 'node:events';
import { runInNewContext } from 'node:vm';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { ZooKeeper } from '../../src/client/api/zookeeper.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import {
  connect,
  Election,
  Lock,
  MultiLock,
  mirror,
  OwnerLock,
  Permission,
  ReadWriteLock,
  register,
  Semaphore,
} from '../../src/index.js';
import { aborted, failureOf, freshPath, proxyFor, useServer } from '../support/fixture.js';

const rig = useServer();

describe('fake timers', () => {
  const TIMERS = ['setTimeout', 'clearTimeout', 'setImmediate', 'clearImmediate', 'setInterval', 'clearInterval'];
  function fakeTime() {
    vi.useFakeTimers({ toFake: [...TIMERS, 'Date', 'performance', 'hrtime', 'queueMicrotask'] });
    onTestFinished(() => vi.useRealTimers());
  }

  test('stop nothing: a connect, a timeout, a watch, a reconnect, a lost lock and a close', async () => {
    const proxy = await proxyFor(rig.server.port);
    fakeTime();
    const zk = await connect(proxy.address);
    const lock = new Lock(zk, freshPath());
    const grant = await lock.acquire();
    expect((await failureOf(lock.acquire({ timeoutMs: 20 }))).code).toBe('LOCK_TIMEOUT');
    const reconnected = once(zk, 'state').then(() => once(zk, 'state'));
    proxy.cut();
    expect(await reconnected).toEqual(['connected']);
    const event = new Promise((watch) => void zk.exists(grant.path, { watch }));
    const lost = aborted(grant.signal);
    await zk.delete(grant.path);
    expect([(await event).type, (await lost).code]).toEqual(['deleted', 'LOCK_LOST']);
    await zk.close();
  });

  test('may jump a day ahead, and a holder keeps its lock', async () => {
    const zk = await rig.connect();
    const grants = [
      await new Lock(zk, freshPath()).acquire(),
      await new OwnerLock(zk, freshPath(), { owner: 'me' }).acquire(),
    ];
    fakeTime();
    vi.advanceTimersByTime(86_400_000);
    expect(grants.map(({ held }) => held)).toEqual([true, true]);
    expect(await zk.ping()).toBeGreaterThan(0);
    expect(vi.getTimerCount()).toBe(0);
  });

  // Node's own sockets need the real one, so only Jest, whose tests get a copy of `process`, can fake it throughout.
  test('may replace process.nextTick, and a batch is still written', async () => {
    const nextTick = vi.spyOn(process, 'nextTick').mockImplementation(() => {});
    const flushed = new Promise((resolve) => nodeHost.afterMicrotasks(() => resolve('flushed')));
    await undefined;
    nextTick.mockRestore();
    expect(await flushed).toBe('flushed');
  });
});

describe('values from another realm', () => {
  const foreignBytes = (text) => runInNewContext('Uint8Array.from(bytes)', { bytes: [...Buffer.from(text)] });

  test('a Uint8Array is data, and credentials', async () => {
    expect(foreignBytes('')).not.toBeInstanceOf(Uint8Array);
    const zk = await rig.connect({ auth: [{ scheme: 'digest', credentials: foreignBytes('ann:hers') }] });
    const { path } = await zk.create(freshPath(), foreignBytes('a'));
    await zk.setData(path, foreignBytes('b'));
    await zk.multi([{ op: 'setData', path, data: foreignBytes('_c').subarray(1) }]);
    expect(String((await zk.getData(path)).data)).toBe('c');
    await expect(zk.setData(path, runInNewContext('new Uint16Array(1)'))).rejects.toThrow(/not Uint16Array/);
  });

  test('a signal of another class cancels a call, and a controller in its place is refused', async () => {
    const zk = await rig.connect();
    const signal = Object.assign(new EventTarget(), { aborted: false, throwIfAborted() {} });
    const read = zk.getData('/', { signal });
    Object.assign(signal, { aborted: true, reason: 'stop' }).dispatchEvent(new Event('abort'));
    await expect(read).rejects.toBe('stop');
    await expect(zk.getData('/', signal)).rejects.toThrow(/goes inside the options/);
    await expect(zk.getData('/', { signal: new AbortController() })).rejects.toThrow(/not AbortController/);
  });
});

describe('the stack of a failed call', () => {
  const CALLS = {
    create: (zk) => zk.create('/a/b', null, { parents: true }),
    ensure: (zk) => zk.ensure('/a'),
    commit: (zk) => zk.commit([{ op: 'delete', path: '/a' }]),
    update: (zk) => zk.update('/a', () => 'x'),
    exists: (zk) => zk.exists('/a'),
    getData: (zk) => zk.getData('/a'),
    getChildren: (zk) => zk.getChildren('/a'),
    setData: (zk) => zk.setData('/a', null),
    delete: (zk) => zk.delete('/a', { recursive: true }),
    multi: (zk) => zk.multi([{ op: 'delete', path: '/a' }]),
    multiRead: (zk) => zk.multiRead([{ op: 'getData', path: '/a' }]),
    getACL: (zk) => zk.getACL('/a'),
    setACL: (zk) => zk.setACL('/a', []),
    sync: (zk) => zk.sync(),
    getEphemerals: (zk) => zk.getEphemerals(),
    getAllChildrenNumber: (zk) => zk.getAllChildrenNumber('/a'),
    whoAmI: (zk) => zk.whoAmI(),
    getConfig: (zk) => zk.getConfig(),
    reconfig: (zk) => zk.reconfig({ leaving: [9] }),
    watch: (zk) => zk.watch('/a').next(),
    'watch, ready': (zk) => zk.watch('/a').ready,
    followData: (zk) => zk.followData('/a').next(),
    followChildren: (zk) => zk.followChildren('/a').next(),
    ping: (zk) => zk.ping(),
  };

  async function usersOwnFunction(call) {
    await call();
  }
  async function expectNamed(call, code) {
    expect(await failureOf(usersOwnFunction(call))).toMatchObject({
      code,
      stack: expect.stringMatching(/^ZooKeeperError: .*at (async )?usersOwnFunction /s),
    });
  }

  function withSystemError({ bytes }) {
    const header = Buffer.from(bytes.subarray(0, 20));
    header.writeInt32BE(16, 0);
    header.writeInt32BE(-1, 16);
    return header;
  }

  test('is checked here for every method that can fail', () => {
    const others = ['state', 'sessionId', 'isStale', 'sessionTimeoutMs', 'setServers', 'close'];
    expect(Object.getOwnPropertyNames(ZooKeeper.prototype).filter((name) => !(name in CALLS))).toEqual(others);
  });

  test.each(Object.keys(CALLS))('names the function that awaited %s', async (name) => {
    const { zk, proxy } = await rig.connectProxied();
    void proxy.rewrite(({ opcode }) => name === 'ping' || opcode !== Op.ping, withSystemError);
    await expectNamed(() => CALLS[name](zk), 'SYSTEM_ERROR');
    await zk.close();
    await expectNamed(() => CALLS[name](zk), 'CLOSED');
  });

  test('names it for a refused part of a multi or of a recursive delete, and for connect', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    await zk.create(`${path}/a/b/c`, null, { parents: true });
    await zk.setACL(`${path}/a/b`, [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }]);
    await expectNamed(() => zk.multi([{ op: 'delete', path }]), 'NOT_EMPTY');
    await expectNamed(() => zk.delete(path, { recursive: true }), 'NO_AUTH');
    await expectNamed(() => connect(rig.server.address, { auth: [{ scheme: 'x', credentials: '' }] }), 'AUTH_FAILED');
  });

  const RECIPES = {
    acquire: (zk, path) => new Lock(zk, path).acquire(),
    tryAcquire: (zk, path) => new Lock(zk, path).tryAcquire(),
    withLock: (zk, path) => new Lock(zk, path).withLock(() => {}),
    contenders: (zk, path) => new Lock(zk, path).contenders(),
    'a write lock': (zk, path) => new ReadWriteLock(zk, path).write.acquire(),
    'a permit': (zk, path) => new Semaphore(zk, path, 2).acquire(),
    'an election': (zk, path) => new Election(zk, path).run(() => {}),
    'a MultiLock': (zk, path) => new MultiLock(zk, [`${path}/a`, `${path}/b`]).acquire(),
    register: (zk, path) => register(zk, `${path}/a`),
    'an OwnerLock': (zk, path) => new OwnerLock(zk, `${path}/a`, { owner: 'me' }).acquire(),
  };

  test.each(Object.keys(RECIPES))('names the function that awaited %s', async (name) => {
    const zk = await rig.connect();
    const acl = [{ perms: Permission.WRITE, scheme: 'world', id: 'anyone' }];
    const { path } = await zk.create(freshPath(), null, { acl });
    await expectNamed(() => RECIPES[name](zk, path), 'NO_AUTH');
  });

  test('names the function that awaited mirror', async () => {
    const { zk, proxy } = await rig.connectProxied();
    void proxy.rewrite(({ opcode }) => opcode === Op.addWatch, withSystemError);
    await expectNamed(() => mirror(zk, freshPath()), 'SYSTEM_ERROR');
  });

  test('is not made for a call that was aborted before it failed', async () => {
    const [zk, controller] = [await rig.connect(), new AbortController()];
    const stacks = vi.spyOn(Error, 'captureStackTrace');
    onTestFinished(() => stacks.mockRestore());
    const read = zk.getData(freshPath(), { signal: controller.signal }).catch((reason) => reason);
    controller.abort('stop');
    await zk.sync();
    expect([await read, stacks.mock.calls]).toEqual(['stop', []]);
  });

  test('names the function whose wait for a lock timed out', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    await new Lock(zk, path).acquire();
    await expectNamed(() => new Lock(zk, path).withLock(() => {}, { timeoutMs: 1 }), 'LOCK_TIMEOUT');
  });

  test('costs a read that succeeds no Error, no async resource and no promise but its own', async () => {
    const zk = await rig.connect();
    const made = [];
    const hook = createHook({ init: (_id, type) => made.push(type) });
    const stacks = vi.spyOn(Error, 'captureStackTrace');
    onTestFinished(() => stacks.mockRestore());
    hook.enable();
    const reads = Array.from({ length: 1000 }, () => zk.getData('/'));
    await reads.at(-1);
    hook.disable();
    // The rest is paid by the batch.
    expect(made.length).toBeGreaterThanOrEqual(1000);
    expect(made.length).toBeLessThan(1100);
    expect(stacks).not.toHaveBeenCalled();
  });
});

test('each watch callback runs in the async context of the call that set it', async () => {
  const storage = new AsyncLocalStorage();
  onTestFinished(() => storage.disable());
  const zk = await storage.run('connect', () => rig.connect());
  const { path } = await zk.create(freshPath());
  const seen = [];
  const watch = () => seen.push(storage.getStore());
  for (const read of ['exists', 'getData', 'getChildren']) await storage.run(read, () => zk[read](path, { watch }));
  await zk.exists(path, { watch });
  await storage.run('delete', () => zk.delete(path));
  expect(seen).toEqual(['exists', 'getData', undefined, 'getChildren']);
});

describe('settings pasted from a JDBC address', () => {
  test.each([
    '/;serviceDiscoveryMode=zooKeeper;zooKeeperNamespace=hiveserver2',
    '/?backup=x',
    '/default;user=ann;password=hunter2',
    '/;hosts=a,b;password=hunter2',
    '/;store=//trust;password=hunter2',
    ';password=hunter2',
    '?password=hunter2',
  ])('%s is refused by name, and no value is repeated', async (suffix) => {
    const error = await failureOf(rig.connect({}, suffix));
    expect(error.message).toMatch(/like the settings of a JDBC address; remove the first ";" or "\?"/);
    expect(error.stack).not.toContain('hunter2');
  });

  test('a chroot of such a name that exists works, even if the first look at it is lost', async () => {
    const { path } = await (await rig.connect()).create(`${freshPath()};mode=x`, 'here');
    const proxy = await proxyFor(rig.server.port);
    void proxy.drop(({ opcode }) => opcode === Op.exists, 'reply');
    await using zk = await connect(proxy.address + path);
    expect([String((await zk.getData('/')).data), proxy.connectionCount]).toEqual(['here', 2]);
  });

  test('any other chroot need not exist, and costs no request', async () => {
    const { zk, proxy } = await rig.connectProxied({}, freshPath());
    expect(proxy.frames.filter(({ opcode }) => opcode === Op.exists)).toEqual([]);
    expect(await zk.exists('/')).toBeNull();
  });
});
