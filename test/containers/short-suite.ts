// What must work on every supported release of the server. It needs only an address.
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Counter, Lock, MultiLock, mirror, OwnerLock, ReadWriteLock, register, Semaphore } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, childrenOf, connectFor, freshPath, isLockCreate, proxyFor } from '../support/fixture.js';

/** `server()` gives the `port` on loopback, and whether the release `hasPersistentWatches`. */
export function shortSuite(server) {
  const connect = () => connectFor(`127.0.0.1:${server().port}`);
  async function connectProxied() {
    const proxy = await proxyFor(server().port);
    return { proxy, zk: await connectFor(proxy.address) };
  }

  test.each([
    ['Lock', (zk, path) => new Lock(zk, path)],
    ['keyed Lock', (zk, path) => new Lock(zk, path, { key: 'k' })],
    ['writer', (zk, path) => new ReadWriteLock(zk, path).write],
    ['Semaphore of one', (zk, path) => new Semaphore(zk, path, 1)],
    ['MultiLock', (zk, path) => new MultiLock(zk, [`${path}/a`, `${path}/b`])],
    ['OwnerLock', (zk, path) => new OwnerLock(zk, `${path}/job`, { owner: `${zk.sessionId}` })],
  ])('three sessions lose no update under a %s, and its tokens rise', async (_, open) => {
    const [path, clients] = [freshPath(), await Promise.all([connect(), connect(), connect()])];
    const tokens = [];
    let count = 0;
    const add = (zk) =>
      open(zk, path).withLock(async ({ token }) => {
        const before = count;
        await zk.ping();
        count = before + 1;
        tokens.push(token);
      });
    await Promise.all(clients.flatMap((zk) => Array.from({ length: 5 }, () => add(zk))));
    expect([count, tokens]).toEqual([15, [...new Set(tokens)].sort((a, b) => Number(a - b))]);
  });

  test('a lock on a new path has the czxid of its node for a token', async () => {
    const zk = await connect();
    const grant = await new Lock(zk, freshPath()).acquire();
    expect((await zk.exists(grant.path)).czxid).toBe(grant.token);
  });

  test('a create whose reply is lost is found, and a commit whose reply is lost is applied once', async () => {
    const { zk, proxy } = await connectProxied();
    const { path } = await zk.create(freshPath());
    await Promise.all([proxy.drop(isLockCreate, 'reply'), new Lock(zk, path).acquire()]);
    expect(await childrenOf(zk, path)).toHaveLength(1);
    const counter = new Counter(zk, freshPath());
    const isCommit = ({ opcode, bytes }) => opcode === Op.multi && bytes.includes('committed');
    await Promise.all([proxy.drop(isCommit, 'reply'), counter.add(1)]);
    expect(await counter.get()).toBe(1n);
  });

  test("a holder hears that its node is deleted, and the server refuses that holder's commit", async () => {
    const [zk, operator] = [await connect(), await connect()];
    const [grant, path] = [await new Lock(zk, freshPath()).acquire(), freshPath()];
    await operator.delete(grant.path);
    expect((await aborted(grant.signal)).code).toBe('LOCK_LOST');
    await expect(grant.commit([{ op: 'create', path }])).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(await operator.exists(path)).toBeNull();
  });

  test('a registration is back after an expiry', async () => {
    const { zk, proxy } = await connectProxied();
    const [operator, former] = [await connect(), zk.sessionId];
    const { path } = await register(zk, `${freshPath()}/me`);
    await proxy.expireSession();
    await until(
      'a node of the new session',
      async () => ((await operator.exists(path))?.ephemeralOwner ?? former) !== former,
    );
    expect((await operator.exists(path)).ephemeralOwner).toBe(zk.sessionId);
  });

  test('a mirror follows its tree, or says that the server is too old', async () => {
    const [zk, path] = [await connect(), freshPath()];
    const outcome = mirror(zk, path).then(async (tree) => {
      await zk.ensure(`${path}/a`);
      await tree.caughtUp();
      return tree.children(path);
    });
    expect(await outcome.catch(({ code }) => code)).toEqual(server().hasPersistentWatches ? ['a'] : 'UNIMPLEMENTED');
  });
}
