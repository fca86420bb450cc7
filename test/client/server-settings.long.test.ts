// Servers with settings other than the defaults. Each call works, or fails once and names the setting.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type Ensemble, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { digestId, Lock, MultiLock, OwnerLock, Permission, register } from '../../src/index.js';
import { connectFor, failureOf, freshPath, proxyFor, quiet, useServer } from '../support/fixture.js';
import { hangUpOn } from '../writes/support.js';

const naming = (code, setting) => ({ code, message: expect.stringContaining(setting) });
const OPTIMIZED = { 'zookeeper.watchManagerName': 'org.apache.zookeeper.server.watch.WatchManagerOptimized' };

describe('an ensemble with local sessions, eager ACL checks, SHA-256 digests and the optimised watch manager', () => {
  let ensemble: Ensemble;
  beforeAll(async () => {
    ensemble = await startEnsemble({
      config: ['localSessionsEnabled=true'],
      properties: {
        ...OPTIMIZED,
        'zookeeper.enableEagerACLCheck': true,
        'zookeeper.DigestAuthenticationProvider.digestAlg': 'SHA-256',
      },
    });
  }, 120_000);
  afterAll(() => ensemble?.stop());

  async function clientOf(role, options?) {
    const { leader, followers } = await ensemble.untilServing();
    const proxy = await proxyFor((role === 'leader' ? leader : followers[0]).port);
    return { proxy, zk: await connectFor(proxy.address, options) };
  }

  test.each(['follower', 'leader'])('whatever needs an ephemeral node fails once on a %s', async (role) => {
    const { zk, proxy } = await clientOf(role);
    const calls = [
      () => zk.multi([{ op: 'create', path: freshPath(), ephemeral: true }]),
      () => zk.commit([]),
      () => new Lock(zk, freshPath()).acquire(),
      () => new MultiLock(zk, [freshPath(), freshPath()]).acquire(),
      () => new OwnerLock(zk, freshPath(), { owner: 'me' }).acquire(),
      () => register(zk, freshPath(), null),
    ];
    for (const call of calls) {
      expect(await failureOf(call())).toMatchObject(
        naming('EPHEMERAL_ON_LOCAL_SESSION', 'localSessionsUpgradingEnabled'),
      );
    }
    expect(proxy.connectionCount).toBe(1);
  });

  test('a refusal that overtakes earlier replies is heard in its turn', async () => {
    const { zk, proxy } = await clientOf('follower');
    const acl = [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }];
    const [open, shut] = [await zk.create(freshPath()), await zk.create(freshPath(), null, { acl })];
    const paths = Array.from({ length: 100 }, (_, index) => (index % 3 ? shut.path : open.path));
    const outcomes = paths.map((path) =>
      zk.setData(path, 'x').then(
        () => 'done',
        ({ code }) => code,
      ),
    );
    expect(await Promise.all(outcomes)).toEqual(paths.map((path) => (path === open.path ? 'done' : 'NO_AUTH')));
    const xids = proxy.frames.filter(({ request }) => request?.opcode === Op.setData).map(({ xid }) => xid);
    expect(xids).not.toEqual(xids.toSorted((a, b) => a - b));
    expect(proxy.connectionCount).toBe(1);
  });

  test('so is the refusal of an ACL that is not valid', async () => {
    const { zk, proxy } = await clientOf('follower');
    const acl = [{ perms: Permission.ALL, scheme: 'auth', id: '' }];
    const { path } = await zk.create(freshPath());
    const calls = Array.from({ length: 100 }, (_, index) =>
      index % 2 ? zk.create(freshPath(), null, { acl }) : zk.setData(path, 'x'),
    );
    const codes = (await Promise.allSettled(calls)).map((each) => ('reason' in each ? each.reason.code : 'done'));
    expect(codes).toEqual(calls.map((_, index) => (index % 2 ? 'INVALID_ACL' : 'done')));
    const xids = proxy.frames.filter(({ request, xid }) => request && xid > 0).map(({ xid }) => xid);
    expect(xids).not.toEqual(xids.toSorted((a, b) => a - b));
    expect(proxy.connectionCount).toBe(1);
  });

  test("a digest id works when it is made with the servers' digestAlg", async () => {
    const { zk } = await clientOf('follower', { auth: [{ scheme: 'digest', credentials: 'ada:secret' }] });
    const readBack = async (id) => {
      const { path } = await zk.create(freshPath(), 'mine', { acl: [{ perms: Permission.ALL, scheme: 'digest', id }] });
      return String((await zk.getData(path)).data);
    };
    expect(await readBack(digestId('ada', 'secret', { digestAlg: 'SHA-256' }))).toBe('mine');
    expect(await failureOf(readBack(digestId('ada', 'secret')))).toMatchObject(naming('NO_AUTH', 'digestAlg'));
    expect(() => digestId('ada', 'secret', { digestAlg: 'rot13' })).toThrow(/digestAlg/);
  });

  test('a watch stream fails, and following a node still works', async () => {
    const { zk, proxy } = await clientOf('follower');
    const { path } = await zk.create(freshPath(), 'first');
    const values = zk.followData(path);
    await values.next();
    expect(await failureOf(zk.watch(freshPath()).ready)).toMatchObject(naming('UNIMPLEMENTED', 'watchManagerName'));
    await zk.setData(path, 'second');
    expect(await values.next()).toMatchObject({ value: { data: Buffer.from('second') } });
    expect(proxy.connectionCount).toBe(1);
  });
});

describe('a server with a small jute.maxbuffer and extrasize', () => {
  const rig = useServer({ properties: { 'jute.maxbuffer': 20_000, 'zookeeper.jute.maxbuffer.extrasize': 1024 } });

  test('restarts after a full session, if maxEphemeralBytes is set by both', async () => {
    const zk = await rig.connect({ maxRequestBytes: 20_000, maxEphemeralBytes: 20_000 });
    const create = () => zk.create(freshPath('x'.repeat(1000)), null, { ephemeral: true });
    const outcomes = await Promise.allSettled(Array.from({ length: 35 }, create));
    expect(outcomes.at(-1)).toMatchObject({ reason: naming('SESSION_FULL', 'extrasize') });
    await zk.close();
    await rig.server.restart();
    expect(await (await rig.connect()).getChildren('/')).toEqual(['zookeeper']);
  });

  test.each([
    ['a registration', (zk, data) => register(zk, freshPath(), data)],
    ["a lock's identity", (zk, identity) => new Lock(zk, freshPath(), { identity }).acquire()],
    ['a commit', (zk, data) => zk.commit([{ op: 'create', path: freshPath(), data }])],
  ])('%s on which it hangs up is given up', async (_, call) => {
    const zk = await rig.connect();
    expect(await failureOf(call(zk, 'x'.repeat(30_000)))).toMatchObject(naming('REQUEST_TOO_LARGE', 'jute.maxbuffer'));
    await new Lock(zk, freshPath()).withLock((grant) => grant.commit([]));
  });

  test('a watch stream on which it hangs up is given up, when it is set and when it is restored', async () => {
    for (const opcode of [Op.addWatch, Op.setWatches2]) {
      const { zk, proxy } = await rig.connectProxied();
      void hangUpOn(proxy, (frame) => frame.opcode === opcode);
      const stream = zk.watch(freshPath());
      void stream.ready.then(() => proxy.cut(), Boolean);
      const follow = async () => {
        for await (const { type } of stream) expect(type).toBe('missed');
      };
      expect((await failureOf(follow())).code).toBe('UNIMPLEMENTED');
      await quiet(zk);
      expect(proxy.frames.filter((frame) => frame.opcode === opcode)).toHaveLength(10);
    }
  });

  test('a server that hangs up on containers gets a plain directory for receipts', async () => {
    const { zk, proxy } = await rig.connectProxied({ receiptsPath: freshPath() });
    void hangUpOn(proxy, ({ opcode }) => opcode === Op.createContainer);
    await zk.commit([]);
    expect(proxy.connectionCount).toBe(11);
  });
});
