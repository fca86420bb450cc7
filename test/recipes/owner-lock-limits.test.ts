// An OwnerLock at the client's limits, and what it tells the channels.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { linkOf } from '../../src/client/link.js';
import { digestId, OwnerLock, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, childrenOf, freshPath, settle, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();
const SMALL = { maxResponseBytes: 1024 };
const LONG = 'x'.repeat(3000);
const ADMIN_ONLY = { perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') };

async function setUp(options?) {
  const admin = { auth: [{ scheme: 'digest', credentials: 'a:b' }] };
  const [{ zk, proxy }, other] = await Promise.all([rig.connectProxied(options), rig.connect(admin)]);
  const { path: directory } = await other.create(freshPath());
  return { zk, proxy, other, directory, path: `${directory}/job` };
}

/** The messages about one lock, and `stories()`: for each acquire in turn, the names of its channels. */
function listen(lock) {
  const messages = [];
  for (const name of ['wait', 'requeue', 'grant', 'fail', 'loss', 'release']) {
    const listener = (message) => message.lock === lock && messages.push({ name, ...message });
    subscribe(`zk-baton:lock:${name}`, listener);
    onTestFinished(() => void unsubscribe(`zk-baton:lock:${name}`, listener));
  }
  const storyOf = (id) => messages.flatMap((message) => (message.id === id ? message.name : [])).join(' ');
  return { messages, stories: () => [...new Set(messages.map(({ id }) => id))].map(storyOf) };
}

test('an identity over the receive limit costs no connection, and its holder still hears of a delete', async () => {
  const { zk, proxy, other, directory, path } = await setUp(SMALL);
  const lock = new OwnerLock(zk, path, { owner: LONG });
  await lock.withLock(() => {});
  const grant = await lock.acquire();
  await other.delete(path);
  await aborted(grant.signal);
  await grant.release();
  await untilChildren(other, directory, 0);
  expect(proxy.connectionCount).toBe(1);
});

test("another owner's data over the receive limit is waited out, and a try is told that the lock is taken", async () => {
  const { zk, proxy, other, path } = await setUp(SMALL);
  const holder = await new OwnerLock(other, path, { owner: LONG }).acquire();
  const waiter = track(new OwnerLock(zk, path, { owner: 'me', reclaim: true }).acquire());
  expect(await new OwnerLock(zk, path, { owner: 'try' }).tryAcquire()).toBeNull();
  await settle(zk);
  proxy.takeFrames();
  await settle(zk);
  expect([waiter.state, holder.held]).toEqual(['pending', true]);
  expect(proxy.frames.filter(({ opcode }) => opcode !== Op.ping && opcode !== Op.sync)).toEqual([]);
  await holder.release();
  expect([(await waiter).held, proxy.connectionCount]).toEqual([true, 1]);
});

test('an identity over the receive limit can be reclaimed', async () => {
  const { zk, other, directory, path } = await setUp(SMALL);
  const former = await new OwnerLock(other, path, { owner: LONG }).acquire();
  const heir = await new OwnerLock(zk, path, { owner: LONG, reclaim: true }).acquire();
  expect([heir.token > former.token, (await childrenOf(other, directory)).length]).toEqual([true, 2]);
});

test('a holder keeps its lock when someone writes too much to its node and its marker', async () => {
  const { zk, proxy, other, directory, path } = await setUp(SMALL);
  const grant = await new OwnerLock(zk, path, { owner: 'me' }).acquire();
  const reread = proxy.nextFrame(({ opcode, err }) => opcode === Op.getChildren2 && err === 0);
  for (const name of await childrenOf(other, directory)) await other.setData(`${directory}/${name}`, LONG);
  await reread;
  expect(grant.held).toBe(true);
  await grant.release();
  expect([await childrenOf(other, directory), proxy.connectionCount]).toEqual([[], 1]);
});

test('a create whose reply is longer than the receive limit is read all the same', async () => {
  const { zk, proxy, other, directory } = await setUp(SMALL);
  await new OwnerLock(zk, `${directory}/${'p'.repeat(600)}`, { owner: 'me' }).withLock(() => {});
  expect([await childrenOf(other, directory), proxy.connectionCount]).toEqual([[], 1]);
});

test('a node whose data and listing are both over the receive limit fails the acquire, and names the limit', async () => {
  const { zk, proxy, other, path } = await setUp(SMALL);
  await other.create(path, LONG);
  await other.create(`${path}/${LONG}`);
  await expect(new OwnerLock(zk, path, { owner: 'me' }).acquire()).rejects.toThrow(/maxResponseBytes/);
  await settle(zk);
  expect(proxy.connectionCount).toBe(1);
});

test('a garbled listing of its own node neither fails the acquire nor leaves the node behind', async () => {
  const { zk, proxy, other, directory, path } = await setUp(SMALL);
  proxy.rewrite(
    ({ opcode }) => opcode === Op.getChildren2,
    () => Buffer.from('7fffffff', 'hex'),
  );
  await new OwnerLock(zk, path, { owner: LONG }).withLock(() => {});
  expect([await childrenOf(other, directory), proxy.connectionCount]).toEqual([[], 2]);
});

test('an owner that cannot prove its lease steps aside, and is granted once it can', async () => {
  const { zk, other, directory, path } = await setUp({ sessionTimeoutMs: 2000 });
  const { messages, stories } = listen(path);
  const unproven = vi.spyOn(linkOf(zk).lease, 'allowsGrant').mockReturnValue(false);
  const stuck = track(new OwnerLock(zk, path, { owner: 'slow' }).acquire());
  await untilChildren(other, directory, 2);
  const rival = await new OwnerLock(other, path, { owner: 'rival' }).acquire();
  unproven.mockRestore();
  await settle(zk);
  expect([stuck.state, (await childrenOf(other, directory)).length]).toEqual(['pending', 2]);
  await rival.release();
  expect((await stuck).token).toBeGreaterThan(rival.token);
  await settle(zk);
  expect([stories()[0], messages.find(({ reason }) => reason).reason]).toEqual(['wait requeue grant', 'unproven']);
});

test("an acquire passes the client's queued reads, and a release does not", async () => {
  const { zk, proxy, path } = await setUp();
  const flood = () => Promise.all(Array.from({ length: 6000 }, () => zk.exists('/')));
  const readsBeforeWrite = () => {
    const requests = proxy.takeFrames().filter(({ direction }) => direction === 'toServer');
    const write = requests.findIndex(({ opcode, bytes }) => opcode === Op.multi && bytes.includes('.owner-'));
    return requests.slice(0, write).filter(({ opcode }) => opcode === Op.exists).length;
  };
  const [, grant] = await Promise.all([flood(), new OwnerLock(zk, path, { owner: 'me' }).acquire()]);
  expect(readsBeforeWrite()).toBeLessThan(3000);
  await Promise.all([flood(), grant.release()]);
  expect(readsBeforeWrite()).toBe(6000);
});

test('a lock that does not fit in the session fails with SESSION_FULL, and works once there is room', async () => {
  const { zk, other, directory, path } = await setUp({ maxEphemeralBytes: 1024 });
  const filler = await zk.create(`/${'f'.repeat(1000)}`, null, { ephemeral: true });
  const lock = new OwnerLock(zk, path, { owner: 'me' });
  for (const call of [lock.acquire(), lock.tryAcquire()].map(track))
    await expect(call).rejects.toMatchObject({ code: 'SESSION_FULL', path });
  expect(await childrenOf(other, directory)).toEqual([]);
  await zk.delete(filler.path);
  expect((await lock.acquire()).held).toBe(true);
});

test('a timeout of zero takes a free lock, re-enters it, and fails on a taken one', async () => {
  const { zk, other, path } = await setUp();
  const attempt = (client, owner) => new OwnerLock(client, path, { owner }).acquire({ timeoutMs: 0 });
  const { token } = await attempt(zk, 'me');
  expect((await attempt(zk, 'me')).token).toBe(token);
  for (const client of [zk, other])
    await expect(attempt(client, 'you')).rejects.toMatchObject({ code: 'LOCK_TIMEOUT' });
  await settle(other);
  expect(await rig.server.watchCount()).toBe(1);
});

test('a refused delete is the error of the release message, and is tried again', async () => {
  const { zk, other, directory, path } = await setUp();
  const { messages } = listen(path);
  const grant = await new OwnerLock(zk, path, { owner: 'me' }).acquire();
  await other.setACL(directory, [ADMIN_ONLY, { perms: Permission.READ, scheme: 'world', id: 'anyone' }]);
  await grant.release();
  expect(await until('the message', () => messages[2])).toMatchObject({ name: 'release', error: { code: 'NO_AUTH' } });
  await other.setACL(directory, [{ perms: Permission.ALL, scheme: 'world', id: 'anyone' }]);
  await untilChildren(other, directory, 0);
  expect(messages.length).toBe(3);
});

test('every wait ends in one grant or failure, and every grant in one release', async () => {
  const { zk, proxy, other, path } = await setUp();
  const { stories } = listen(path);
  const lock = (owner) => new OwnerLock(zk, path, { owner });
  const outer = await lock('a').acquire();
  await lock('a').withLock(() => {});
  await lock('b').tryAcquire();
  await lock('b')
    .acquire({ timeoutMs: 10 })
    .catch(() => {});
  const waiting = lock('b').acquire();
  await other.delete(path);
  const expiring = await waiting;
  await Promise.all([outer.release(), outer.release()]);
  await Promise.all([once(zk, 'expired'), proxy.expireSession()]);
  await expiring.release();
  const last = await lock('c').acquire();
  track(lock('d').acquire());
  await zk.close();
  await last.release();
  await new Promise(setImmediate);
  const lost = 'wait grant loss release';
  expect(stories()).toEqual([lost, 'wait grant release', 'wait fail', 'wait fail', lost, lost, 'wait fail']);
});

test("a node whose reply was lost and whose caller has gone is removed ahead of the client's queued writes", async () => {
  const { zk, proxy, other, directory, path } = await setUp();
  const stop = new AbortController();
  const dropped = proxy.drop(({ opcode }) => opcode === Op.multi, 'reply');
  const attempt = track(new OwnerLock(zk, path, { owner: 'me' }).acquire({ signal: stop.signal }));
  await Promise.all([dropped, once(zk, 'state')]);
  stop.abort();
  proxy.takeFrames();
  await Promise.all(Array.from({ length: 200 }, () => zk.setData(directory, Buffer.alloc(100_000))));
  await untilChildren(other, directory, 0);
  const requests = proxy.frames.filter(({ direction }) => direction === 'toServer');
  const removal = requests.findIndex(({ opcode, bytes }) => opcode === Op.multi && bytes.includes('.owner-'));
  expect(attempt.state).toBe('rejected');
  expect(requests.slice(0, removal).filter(({ opcode }) => opcode === Op.setData).length).toBeLessThan(100);
});
