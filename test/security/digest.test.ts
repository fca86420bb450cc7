import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, Election, Lock, OwnerLock, Permission, ReadWriteLock, Semaphore } from '../../src/index.js';
import {
  failureOf,
  freshPath,
  proxyFor,
  reconnected,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';
import { digestAcl, digestAuth, identities, refusal } from './support.js';

const rig = useServer();
const BOB = digestAuth('bob:secret');
const BOB_ONLY = [digestAcl('bob', 'secret')];
const NO_AUTH = { code: 'NO_AUTH', message: expect.stringMatching(/ACL.*credentials/) };

test.each([
  ['bob', 'secret'],
  ['bob', 'with:colons and spaces'],
  ['jürgen', '密码'],
])('digestId gives the id that the server computes for %s:%s', async (user, password) => {
  const zk = await rig.connect(digestAuth(`${user}:${password}`));
  const { path } = await zk.create(freshPath(), null, { acl: [{ perms: Permission.ALL, scheme: 'auth', id: '' }] });
  expect((await zk.getACL(path)).acl).toEqual([{ perms: 31, scheme: 'digest', id: digestId(user, password) }]);
});

test('a wrong digest password is accepted at connect, and refused at the node like no password', async () => {
  const { path } = await (await rig.connect(BOB)).create(freshPath(), 'private', { acl: BOB_ONLY });
  for (const options of [digestAuth('bob:guess'), {}]) {
    expect(await failureOf((await rig.connect(options)).getData(path))).toMatchObject({ ...NO_AUTH, path });
  }
  const withBytes = await rig.connect(digestAuth(new TextEncoder().encode('bob:secret')));
  expect(String((await withBytes.getData(path)).data)).toBe('private');
});

test.each(['READ', 'WRITE', 'CREATE', 'DELETE', 'ADMIN'])(
  'Permission.%s allows its operation and no other',
  async (name) => {
    const acl = [...BOB_ONLY, digestAcl('ann', 'hers', Permission[name])];
    const path = freshPath();
    await (await rig.connect(BOB)).create(`${path}/old`, null, { acl, parents: true });
    const ann = await rig.connect(digestAuth('ann:hers'));
    const attempts = {
      READ: ann.getData(path),
      WRITE: ann.setData(path, 'x'),
      CREATE: ann.create(`${path}/new`),
      DELETE: ann.delete(`${path}/old`),
      ADMIN: ann.setACL(path, acl),
    };
    const outcomes = await Promise.allSettled(Object.values(attempts));
    expect(outcomes.map((outcome) => outcome.reason?.code ?? 'allowed')).toEqual(
      Object.keys(attempts).map((attempt) => (attempt === name ? 'allowed' : 'NO_AUTH')),
    );
  },
);

test('every identity is back after a reconnect, before a waiting call or a restored watch needs it', async () => {
  const { zk, proxy } = await rig.connectProxied(digestAuth('ann:hers', 'bob:secret'));
  const { path } = await zk.create(freshPath(), 'before', { acl: BOB_ONLY });
  const events = [];
  await zk.getData(path, { watch: (event) => events.push(event.type) });
  const { sessionId } = zk;

  proxy.refuse();
  await new Promise((resolve) => zk.once('state', resolve));
  await (await rig.connect(BOB)).setData(path, 'after');
  const read = zk.getData(path);
  proxy.takeFrames();
  await proxy.heal();

  expect(String((await read).data)).toBe('after');
  expect(events).toEqual(['dataChanged']);
  expect(zk.sessionId).toBe(sessionId);
  expect((await identities(zk, 'digest')).sort()).toEqual(['ann', 'bob']);
  const sent = proxy.frames.filter(({ direction }) => direction === 'toServer').map(({ opcode }) => opcode);
  expect(sent.slice(0, 4)).toEqual([Op.handshake, Op.auth, Op.auth, Op.setWatches]);
});

test('the session that follows an expiry has the same identity', async () => {
  const { zk, proxy } = await rig.connectProxied(BOB);
  const { sessionId } = zk;
  await Promise.all([reconnected(zk), proxy.expireSession()]);
  expect(zk.sessionId).not.toBe(sessionId);
  expect(await identities(zk, 'digest')).toEqual(['bob']);
});

test('an unknown scheme fails connect at the first refusal, and the error names the scheme', async () => {
  const proxy = await proxyFor(rig.server.port);
  const error = await refusal(proxy.address, { auth: [{ scheme: 'digets', credentials: 'bob:secret' }] });
  expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('the scheme "digets"') });
  expect(proxy.frames.filter(({ opcode, request }) => opcode === Op.auth && !request)).toHaveLength(1);
});

test('digest credentials without a colon are refused before anything is sent', async () => {
  const error = await refusal(rig.server.address, digestAuth('bob'));
  expect(error).toBeInstanceOf(TypeError);
  expect(error.message).toContain('"user:password"');
});

test('the ACL scheme "auth" on a client without credentials gives an error that says so', async () => {
  const acl = [{ perms: Permission.ALL, scheme: 'auth', id: '' }];
  const error = await failureOf((await rig.connect()).create(freshPath(), null, { acl }));
  expect(error).toMatchObject({ code: 'INVALID_ACL', message: expect.stringContaining('without credentials') });
});

test('SASL against a server that has none gives an error that says so', async () => {
  const error = await refusal(rig.server.address, { sasl: { username: 'bob', password: 'secret' } });
  expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('not set up for SASL') });
});

describe.each([
  ['Lock', (zk, path, acl) => new Lock(zk, path, { acl })],
  ['keyed Lock', (zk, path, acl) => new Lock(zk, path, { acl, key: 'k' })],
  ['ReadWriteLock', (zk, path, acl) => new ReadWriteLock(zk, path, { acl }).write],
  ['Semaphore', (zk, path, acl) => new Semaphore(zk, path, 1, { acl })],
  ['OwnerLock', (zk, path, acl) => new OwnerLock(zk, path, { acl, owner: String(zk.sessionId) })],
])('%s with an acl', (_, make) => {
  async function treeOf(zk, path) {
    const below = (await zk.getChildren(path)).map((name) => treeOf(zk, `${path}/${name}`));
    return [path, ...(await Promise.all(below)).flat()];
  }

  test('puts it on every node and directory that it makes, and hands over as usual', async () => {
    const [holder, waiter] = [await rig.connect(BOB), await rig.connect(BOB)];
    const root = freshPath();
    const grant = await make(holder, `${root}/lock`, BOB_ONLY).acquire();
    const waiting = track(make(waiter, `${root}/lock`, BOB_ONLY).acquire());
    await settle(holder, waiter);
    await settle(holder, waiter);

    const nodes = await treeOf(holder, root);
    expect(nodes).toContain(grant.path);
    for (const node of nodes) expect([node, (await holder.getACL(node)).acl]).toEqual([node, BOB_ONLY]);
    expect(waiting.state).toBe('pending');
    await grant.release();
    expect((await waiting).token).toBeGreaterThan(grant.token);
  });

  test('fails a stranger’s acquire with NO_AUTH, and keeps them from deleting the holder’s node', async () => {
    const path = `${freshPath()}/lock`;
    const grant = await make(await rig.connect(BOB), path, BOB_ONLY).acquire();
    const stranger = await rig.connect();
    expect(await failureOf(make(stranger, path, undefined).acquire())).toMatchObject(NO_AUTH);
    expect(await failureOf(stranger.delete(grant.path))).toMatchObject(NO_AUTH);
    expect(grant.held).toBe(true);
  });
});

test('an Election with an acl hides its leader from a stranger', async () => {
  const path = freshPath();
  const election = new Election(await rig.connect(BOB), path, { acl: BOB_ONLY, identity: 'bob' });
  await election.run(async () => {
    expect((await election.leader()).identity).toBe('bob');
    expect(await failureOf(new Election(await rig.connect(), path).leader())).toMatchObject(NO_AUTH);
  });
});

test('a waiter that may not read the node ahead fails and leaves, since it would never hear of the release', async () => {
  const [bob, ann] = [await rig.connect(BOB), await rig.connect()];
  const { path } = await ann.create(freshPath());
  const grant = await new Lock(bob, path, { acl: BOB_ONLY }).acquire();
  expect(await failureOf(new Lock(ann, path).acquire())).toMatchObject({ ...NO_AUTH, path: grant.path });
  await untilChildren(bob, path, 1);
});

test('a lock with an acl is kept, and handed over, across reconnects of both contenders', async () => {
  const [holder, waiter] = [await rig.connectProxied(BOB), await rig.connectProxied(BOB)];
  const path = freshPath();
  const grant = await new Lock(holder.zk, path, { acl: BOB_ONLY }).acquire();
  const waiting = track(new Lock(waiter.zk, path, { acl: BOB_ONLY }).acquire());
  await untilChildren(holder.zk, path, 2);
  for (const { zk, proxy } of [holder, waiter]) await Promise.all([reconnected(zk), proxy.cut()]);
  await settle(holder.zk, waiter.zk);
  expect([grant.held, waiting.state]).toEqual([true, 'pending']);
  await grant.release();
  expect((await waiting).held).toBe(true);
});
