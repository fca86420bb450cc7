import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, Lock, Permission } from '../../src/index.js';
import {
  aborted,
  failureOf,
  freshPath,
  isWork,
  reconnected,
  settle,
  untilState,
  useServer,
} from '../support/fixture.js';
import { addOne, hangUpOn, textOf } from './support.js';

const rig = useServer();
const sent = (opcode) => (frame) => isWork(frame) && frame.opcode === opcode;

/** Calls `act` during an outage in which the session ends. */
async function acrossAnExpiry({ zk, proxy }, act, meanwhile = async () => {}) {
  proxy.refuse();
  await untilState(zk, 'reconnecting');
  const outcomes = Promise.allSettled(act());
  await proxy.expireSession();
  await meanwhile();
  proxy.takeFrames();
  await Promise.all([reconnected(zk), proxy.heal()]);
  return (await outcomes).map((outcome) => (outcome.status === 'rejected' ? outcome.reason.code : 'done'));
}

describe('a write and its session', () => {
  test("a holder's writes that wait out an expiry fail unsent, and its reads go on", async () => {
    const [client, next] = [await rig.connectProxied(), await rig.connect()];
    const { zk, proxy } = client;
    const [lock, { path }] = [freshPath(), await zk.create(freshPath(), 'first')];
    await new Lock(zk, lock).acquire();
    const calls = () => [
      zk.setData(path, 'stale'),
      zk.create(`${path}/a/b`, null, { parents: true }),
      zk.delete(path, { recursive: true }),
      zk.multi([{ op: 'setData', path, data: 'stale' }]),
      zk.commit([{ op: 'setData', path, data: 'stale' }]),
      zk.update(path, () => 'stale'),
      zk.ensure(`${path}/c`),
      zk.getData(path),
    ];
    const nextHolder = () => new Lock(next, lock).withLock(async () => void (await next.setData(path, 'next')));
    expect(await acrossAnExpiry(client, calls, nextHolder)).toEqual([...Array(7).fill('SESSION_EXPIRED'), 'done']);
    expect(await textOf(zk, path)).toBe('next');
    expect(
      proxy.frames.filter((frame) => isWork(frame) && frame.path?.startsWith(path) && frame.opcode !== Op.getData),
    ).toEqual([]);
  });

  test("a holder that hears of its node's end just before its expiry still writes in no later session", async () => {
    const client = await rig.connectProxied();
    const [{ zk }, other] = [client, await rig.connect()];
    const [grant, { path }] = [await new Lock(zk, freshPath()).acquire(), await zk.create(freshPath(), 'first')];
    await Promise.all([aborted(grant.signal), other.delete(grant.path)]);
    expect(await acrossAnExpiry(client, () => [zk.setData(path, 'stale')])).toEqual(['SESSION_EXPIRED']);
    expect(await textOf(zk, path)).toBe('first');
  });

  test('the writes of a session that owns nothing but receipts go on into the next', async () => {
    const client = await rig.connectProxied();
    const { zk } = client;
    const [plain, counter] = [freshPath(), freshPath()];
    await zk.update(counter, addOne);
    const calls = () => [zk.create(plain), zk.update(counter, addOne), zk.commit([{ op: 'check', path: counter }])];
    expect(await acrossAnExpiry(client, calls)).toEqual(['done', 'done', 'done']);
    expect(await textOf(zk, counter)).toBe('2');
  });

  test('an update stays with the session in which it was called, however long its change takes', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const path = freshPath();
    await zk.create(freshPath(), null, { ephemeral: true });
    const update = zk.update(path, async () => {
      await Promise.all([once(zk, 'expired').then(() => untilState(zk, 'connected')), proxy.expireSession()]);
      return 'stale';
    });
    expect((await failureOf(update)).code).toBe('SESSION_EXPIRED');
    expect(await zk.exists(path)).toBeNull();
  });
});

describe('unanswered calls', () => {
  test.each(['request', 'reply'] as const)(
    'reads whose %s is lost are sent again, with their watches',
    async (what) => {
      const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
      const { path } = await zk.create(freshPath(), 'value');
      const events = [];
      void proxy.drop(sent(Op.getData), what);
      const reads = [
        zk.getData(path, { watch: ({ type }) => events.push(type) }),
        zk.getChildren(path),
        zk.sync(path),
      ] as const;
      const [node, children] = await Promise.all(reads);
      await other.setData(path, 'changed');
      await settle(zk);
      expect([String(node.data), children, events, proxy.connectionCount]).toEqual(['value', [], ['dataChanged'], 2]);
    },
  );

  test('a read from before a lost write fails with it, and a later read waits behind a barrier', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath(), 'old');
    void proxy.drop(sent(Op.getData), 'reply');
    const [before, write, after] = [failureOf(zk.getData(path)), failureOf(zk.setData(path, 'new')), zk.exists(path)];
    expect((await before).code).toBe('CONNECTION_LOSS');
    expect(await write).toMatchObject({ code: 'CONNECTION_LOSS', message: expect.stringContaining('commit') });
    await after;
    const resent = proxy.frames.filter((frame) => frame.connection === 1 && isWork(frame));
    expect(resent.map(({ opcode }) => opcode)).toEqual([Op.multi, Op.exists]);
  });

  test('the barrier is owed until one is answered, and then no more', async () => {
    const { zk, proxy } = await rig.connectProxied();
    void proxy.drop(sent(Op.create2));
    void proxy.drop(sent(Op.multi));
    await failureOf(zk.create(freshPath()));
    await zk.exists('/');
    await Promise.all([reconnected(zk), proxy.cut()]);
    await zk.exists('/');
    expect(proxy.frames.filter(sent(Op.multi)).map(({ connection }) => connection)).toEqual([1, 2]);
  });

  test('a read that always ends the connection is given up, and the read behind it is not', async () => {
    const { zk, proxy } = await rig.connectProxied();
    void hangUpOn(proxy, sent(Op.getACL));
    const [error, stat] = await Promise.all([failureOf(zk.getACL('/')), zk.exists('/')]);
    expect([error.code, stat.czxid]).toEqual(['CONNECTION_LOSS', 0n]);
    expect(proxy.frames.filter(sent(Op.getACL))).toHaveLength(5);
  });

  test('the time that a call has waited for room does not count towards the next outage', async () => {
    const { zk, proxy } = await rig.connectProxied({ connectTimeoutMs: 1500, sessionTimeoutMs: 60_000 });
    const stalled = proxy.holdFrom((frame) => frame.direction === 'toClient' && frame.opcode === Op.exists);
    proxy.refuse();
    await untilState(zk, 'reconnecting');
    // More than one connection has room for.
    const calls = Promise.allSettled(Array.from({ length: 3000 }, () => zk.exists('/')));
    await proxy.heal();
    await stalled;
    await sleep(1600);
    proxy.cut();
    proxy.release();
    expect((await calls).filter(({ status }) => status === 'rejected').length).toBe(0);
  });
});

describe('ensure', () => {
  test('makes what is missing, the chroot too, through lost replies, and leaves the rest alone', async () => {
    const root = freshPath();
    const [{ zk, proxy }, other] = [await rig.connectProxied({}, `${root}/app`), await rig.connect()];
    expect((await failureOf(zk.create('/a/b', null, { parents: true }))).message).toMatch(/chroot/);
    void proxy.drop(({ path }) => path === root, 'reply');
    await Promise.all([zk.ensure('/a/b'), zk.ensure('/a/c')]);
    await zk.setData('/a', 'kept');
    await Promise.all([zk.ensure('/a'), zk.ensure('/'), other.ensure('/')]);
    expect([(await other.getChildren(`${root}/app/a`)).sort(), await textOf(zk, '/a')]).toEqual([['b', 'c'], 'kept']);
  });

  test('gives new nodes the ACL, and needs no right to make a node that exists', async () => {
    const owner = await rig.connect({ auth: [{ scheme: 'digest', credentials: 'ada:secret' }] });
    const [other, root] = [await rig.connect(), freshPath()];
    const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('ada', 'secret') }];
    await owner.ensure(`${root}/a`, { acl });
    expect((await owner.getACL(root)).acl).toEqual(acl);
    await other.ensure(`${root}/a`);
    expect(await failureOf(other.ensure(`${root}/b/c`))).toMatchObject({ code: 'NO_AUTH', path: `${root}/b` });
  });
});

describe('a recursive delete', () => {
  test('ends with NOT_EMPTY if children come back as fast as they go', async () => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
    const { path } = await zk.create(freshPath());
    const putBack = async () => {
      for (;;) {
        await proxy.holdFrom((frame) => sent(Op.delete)(frame) && frame.path === path);
        await other.create(`${path}/member-`, null, { sequential: true });
        proxy.release();
      }
    };
    void putBack();
    expect(await failureOf(zk.delete(path, { recursive: true }))).toMatchObject({ code: 'NOT_EMPTY', path });
    expect(proxy.frames.filter(sent(Op.getChildren))).toHaveLength(5);
  });

  test('has at most 256 requests out, however many levels the tree has', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const root = freshPath();
    const names = Array.from({ length: 40 }, (_, index) => index);
    const paths = [root, ...names.flatMap((a) => [`${root}/${a}`, ...names.map((b) => `${root}/${a}/${b}`)])];
    await zk.multi(paths.map((path) => ({ op: 'create', path })));
    proxy.takeFrames();
    await zk.delete(root, { recursive: true });
    let [out, most] = [0, 0];
    for (const frame of proxy.frames.filter(({ path }) => path?.startsWith(root))) {
      out += frame.request ? -1 : 1;
      most = Math.max(most, out);
    }
    expect(most).toBeLessThanOrEqual(256);
    expect(await zk.exists(root)).toBeNull();
  });
});

test('a readOnly client sends no write and no sync, even after a reconnect', async () => {
  const { zk, proxy } = await rig.connectProxied({ readOnly: true });
  const path = freshPath();
  const calls = [zk.create(path), zk.multi([]), zk.sync('/'), zk.commit([]), zk.update(path, addOne), zk.ensure(path)];
  expect((await Promise.all(calls.map(failureOf))).map(({ code }) => code)).toEqual(calls.map(() => 'NOT_READ_ONLY'));
  await zk.watch(path).ready;
  await Promise.all([reconnected(zk), proxy.cut()]);
  expect(await zk.exists(path)).toBeNull();
  expect(proxy.frames.filter(({ opcode }) => [Op.create2, Op.multi, Op.sync].some((op) => op === opcode))).toEqual([]);
});
