// The queued locks: what they store and tell, and what they do when something is in their way.
import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as baton from '../../../src/index.js';
import { parentOf } from '../model/tree.js';
import type { Message } from '../rules/channels.js';
import { codeOf, T } from '../world.js';
import { aclWithout, type Errand, STRANGER } from './kit.js';

const { Permission } = baton;
const UUID = '[-0-9a-f]{36}';
const CURATOR_NODE = `_c_${'0'.repeat(36)}-lock-0000000000`;

/** Each kind that queues in the directory at `path`. */
export function queuedLocks(zk: baton.ZooKeeper, path: string): baton.Lockable[] {
  return [
    new baton.Lock(zk, path),
    new baton.Lock(zk, path, { linger: { idleMs: 0 } }),
    new baton.MultiLock(zk, [path, `${path}2`]),
    new baton.ReadWriteLock(zk, path).write,
  ];
}

export async function overhear(step: string, action: () => Promise<unknown>): Promise<Message[]> {
  const messages: Message[] = [];
  const listener = (message: unknown): void => void messages.push(message as Message);
  subscribe(`zk-baton:lock:${step}`, listener);
  await action().finally(() => unsubscribe(`zk-baton:lock:${step}`, listener));
  return messages;
}

export const LOCK_ERRANDS: Record<string, Errand> = {
  async 'stored-names'(kit) {
    const { zk } = kit;
    const options = { identity: 'me', acl: aclWithout(Permission.ADMIN) };
    const cases: [baton.Lockable, name: string, isContainer: boolean][] = [
      [new baton.Lock(zk, '/e/1/a', options), `/e/1/a/_c_${UUID}-lock-`, true],
      [new baton.Lock(zk, '/e/2/a', { ...options, layout: 'kazoo' }), '/e/2/a/[0-9a-f]{32}__lock__', false],
      [new baton.Lock(zk, '/e/3/a', { ...options, key: 'k' }), '/e/3/a/k_', false],
      [new baton.ReadWriteLock(zk, '/e/4/a', options).read, `/e/4/a/_c_${UUID}-__READ__`, true],
      [new baton.ReadWriteLock(zk, '/e/5/a', options).write, '/e/5/a/_c_.{14}8.{21}-__WRIT__', true],
      [new baton.Semaphore(zk, '/e/6/a', 2, options), `/e/6/a/leases/_c_${UUID}-lease-`, true],
      [new baton.MultiLock(zk, ['/e/7/b', '/e/7/a'], options), `/e/7/a/_c_${UUID}-lock-`, true],
    ];
    for (const [lock, name, isContainer] of cases) {
      await using grant = await lock.acquire();
      const [node, directory] = [kit.node(grant.path), kit.node(parentOf(grant.path))];
      assert.match(grant.path, new RegExp(`^${name}\\d{10}$`));
      assert.deepEqual([`${node?.data}`, node?.acl, node?.stat.czxid], ['me', options.acl, grant.token]);
      assert.deepEqual([directory?.isContainer, directory?.acl], [isContainer, options.acl], name);
    }
    assert.ok(kit.node('/e/1')?.isContainer && kit.node('/e/3')?.isContainer);
    await using plain = await new baton.Lock(zk, '/e/8').acquire();
    assert.match(`${kit.node(plain.path)?.data}`, /:\d+$/);
  },

  async contenders(kit) {
    const { zk, other } = kit;
    const election = new baton.Election(zk, '/e/a');
    assert.deepEqual([await new baton.Lock(zk, '/e/a').contenders(), await election.leader()], [[], null]);
    await kit.create('/e/a/notes');
    const keyed = await new baton.Lock(zk, '/e/a', { key: 'k', identity: 'keyed' }).acquire();
    const first = await new baton.Lock(other, '/e/a', { identity: 'first' }).acquire();
    const identities = ['b', 'c', 'd', 'e'];
    const turns = identities.map((identity) =>
      new baton.ReadWriteLock(zk, '/e/a', { identity }).read.withLock(() => {}),
    );
    await kit.pause();
    const all = await new baton.ReadWriteLock(zk, '/e/a').contenders();
    const createdAt = new Date(kit.node(first.path)?.stat.ctime ?? 0);
    assert.deepEqual(
      all.map(({ identity }) => identity),
      ['first', ...identities],
    );
    assert.deepEqual(all[0], {
      path: first.path,
      identity: 'first',
      token: first.token,
      sessionId: other.sessionId,
      createdAt,
    });
    assert.deepEqual(await election.leader(), all[0]);
    assert.deepEqual(
      (await new baton.Lock(zk, '/e/a', { key: 'k' }).contenders()).map(({ path }) => path),
      [keyed.path],
    );
    await Promise.all([keyed.release(), first.release(), ...turns]);
  },

  async 'node-in-the-way'(kit) {
    const path = `/e/a/${CURATOR_NODE}`;
    await kit.create(path);
    for (const lock of queuedLocks(kit.zk, '/e/a')) await assert.rejects(lock.acquire(), { code: 'NODE_EXISTS', path });
    await kit.delete(path);
    await kit.create(path, { acl: aclWithout(Permission.READ), owner: STRANGER });
    for (const lock of queuedLocks(kit.zk, '/e/a')) await assert.rejects(lock.acquire(), { code: 'NO_AUTH', path });
  },

  async 'closed-directory'(kit) {
    const { zk } = kit;
    for (const [index, permission] of [Permission.CREATE, Permission.READ].entries()) {
      const acl = aclWithout(permission);
      for (const path of [`/e/${index}`, `/e/${index}/leases`]) await kit.create(path, { acl });
      const locks = [...queuedLocks(zk, `/e/${index}`), new baton.Semaphore(zk, `/e/${index}`, 2)];
      for (const lock of locks) await assert.rejects(lock.acquire(), { code: 'NO_AUTH' });
    }
    for (const lock of queuedLocks(zk, '/e/0/below/it')) await assert.rejects(lock.acquire(), { code: 'NO_AUTH' });
  },

  async 'numbers-used-up'(kit) {
    await kit.create('/e/a');
    const { ensemble, chroot } = kit.world;
    for (const tree of [ensemble.truth, ...ensemble.servers.map((server) => server.tree)])
      tree.useUpNumbers(`${chroot}/e/a`);
    for (const lock of queuedLocks(kit.zk, '/e/a'))
      await assert.rejects(lock.acquire(), { code: 'SEQUENCE_EXHAUSTED' });
  },

  async attempts(kit) {
    const { zk, other } = kit;
    const isBusy = ({ code, cause }: baton.ZooKeeperError): boolean => code === 'LOCK_TIMEOUT' && cause === undefined;
    const pairs = [other, zk].flatMap((holder) => [
      ...queuedLocks(zk, '/e/a').map((lock) => [new baton.Lock(holder, '/e/a'), lock]),
      [new baton.Semaphore(holder, '/e/s', 1), new baton.Semaphore(zk, '/e/s', 1)],
      [new baton.OwnerLock(holder, '/e/o', { taskId: 1 }), new baton.OwnerLock(zk, '/e/o', { taskId: 2 })],
      [
        new baton.Lock(holder, '/e/l', { linger: { idleMs: 0 } }),
        new baton.Lock(zk, '/e/l', { linger: { idleMs: 0 } }),
      ],
    ]);
    for (const [held, lock] of pairs as [baton.Lockable, baton.Lockable][]) {
      const grant = await held.acquire();
      assert.equal(await lock.tryAcquire(), null);
      await assert.rejects(lock.acquire({ timeoutMs: 0 }), isBusy);
      await assert.rejects(lock.acquire({ timeoutMs: 30 }), isBusy);
      await grant.release();
      await kit.pause(30);
      await (await lock.acquire({ timeoutMs: 0 })).release();
      await kit.pause(30);
    }
  },

  async 'attempts-in-an-outage'(kit) {
    await using zk = await kit.connect({ connectTimeoutMs: T / 8 });
    const lock = new baton.Lock(zk, '/e/a');
    const isBroken = ({ code, cause }: baton.ZooKeeperError): boolean => code === 'LOCK_TIMEOUT' && cause !== undefined;
    await kit.cutOff(T / 20);
    await ((await lock.tryAcquire()) as baton.Grant).release();
    // It begins while there is a connection.
    const early = assert.rejects(lock.tryAcquire(), { code: 'CONNECT_FAILED' });
    await kit.cutOff(T / 4);
    await assert.rejects(lock.acquire({ timeoutMs: 0 }), isBroken);
    await assert.rejects(lock.acquire({ timeoutMs: 10 }), isBroken);
    const patient = new baton.Lock(zk, '/e/b').acquire();
    await assert.rejects(new baton.Lock(zk, '/e/c').tryAcquire(), { code: 'CONNECT_FAILED' });
    await early;
    await (await patient).release();
  },

  async 'refused-release'(kit) {
    const { zk } = kit;
    for (const lock of [
      new baton.Lock(zk, '/e/a'),
      new baton.MultiLock(zk, ['/e/a', '/e/b']),
      new baton.OwnerLock(zk, '/e/a/o', { taskId: 1 }),
    ]) {
      const releases = await overhear('release', async () => {
        const grant = await lock.acquire();
        await kit.setAcl('/e/a', aclWithout(Permission.DELETE));
        await grant.release();
      });
      assert.equal(codeOf(releases[0]?.error), 'NO_AUTH');
      // The lock stays blocked, for this client too.
      if (!(lock instanceof baton.OwnerLock)) assert.equal(await lock.tryAcquire(), null);
      await kit.setAcl('/e/a');
      await kit.pause(1200);
      assert.deepEqual(kit.children('/e/a'), []);
    }
  },

  async callbacks(kit) {
    const { zk, other } = kit;
    const lock = new baton.Lock(zk, '/e/a');
    const election = new baton.Election(zk, '/e/a');
    const fail = (): never => assert.fail('its own');
    await assert.rejects(lock.withLock(fail), { message: 'its own' });
    await assert.rejects(election.run(fail), { message: 'its own' });
    let terms = 0;
    const lead = async ({ path }: baton.Grant): Promise<number> => {
      if (++terms < 3) await kit.delete(path);
      return terms === 2 ? fail() : terms;
    };
    assert.equal(await election.run(lead), 3);

    const { read, write } = new baton.ReadWriteLock(zk, '/e/b');
    await read.withLock((within) => assert.rejects(write.acquire({ within }), TypeError));
    // A grant of another lock, key or client covers nothing.
    await using held = await lock.acquire();
    await using keyed = await new baton.Lock(zk, '/e/a', { key: 'k' }).acquire({ within: held });
    assert.notEqual(keyed.token, held.token);
    assert.equal(await new baton.Lock(other, '/e/a').tryAcquire({ within: held }), null);
    assert.equal(await new baton.MultiLock(zk, ['/e/a', '/e/c']).tryAcquire({ within: held }), null);
    assert.equal(await lock.tryAcquire({ within: { release: () => {} } as never }), null);
  },

  async 'no-containers'(kit) {
    const { zk, world, client } = kit;
    client.mayReconnect = true;
    world.ensemble.onContainer = world.random.pick(['refuse', 'hang up'] as const);
    const first = world.random.pick([...queuedLocks(zk, '/e/a'), new baton.OwnerLock(zk, '/e/a/o', { taskId: 1 })]);
    await first.withLock(() => assert.equal(kit.node('/e/a')?.isContainer, false));
    // It has learnt that, and asks for none again.
    const { socket } = client.machine.route;
    for (const path of ['/e/b/1', '/e/b/2', '/e/b/3']) await new baton.Lock(zk, path).withLock(() => {});
    assert.equal(client.machine.route.socket, socket);
    world.ensemble.onContainer = undefined;
  },

  /** Lost requests for containers, once it has made one, do not make it give them up. */
  async 'containers-through-cuts'(kit) {
    const { zk } = kit;
    await new baton.Lock(zk, '/e/a').withLock(() => {});
    for (let index = 0; index < 4; index++) {
      const turn = new baton.Lock(zk, `/e/${index}/a`).withLock(({ path }) => kit.node(parentOf(path))?.isContainer);
      await kit.pause(kit.world.between(0, 15));
      await kit.cutOff(0);
      assert.equal(await turn, true);
    }
  },
};
