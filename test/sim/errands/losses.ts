// How each kind of lock tells its callers that a place or a grant has gone.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import * as baton from '../../../src/index.js';
import { remove } from '../../../src/protocol/operations.js';
import { parentOf } from '../model/tree.js';
import { codeOf, T } from '../world.js';
import { aclWithout, type Errand } from './kit.js';
import { overhear, queuedLocks } from './locks.js';

/** Those of two clients exclude each other. */
function everyKind(zk: baton.ZooKeeper, taskId: number): baton.Lockable[] {
  return [
    ...queuedLocks(zk, '/e/a'),
    new baton.Lock(zk, '/e/k', { key: 'k' }),
    new baton.Semaphore(zk, '/e/s', 1),
    new baton.OwnerLock(zk, '/e/o', { taskId }),
  ];
}

export const LOSS_ERRANDS: Record<string, Errand> = {
  async requeues(kit) {
    const { zk, other } = kit;
    const rivals = everyKind(other, 1);
    // An OwnerLock's waiter has no place.
    for (const [index, lock] of everyKind(zk, 2).slice(0, -1).entries()) {
      const holder = await (rivals[index] as baton.Lockable).acquire();
      const directory = parentOf(holder.path);
      const requeues = await overhear('requeue', async () => {
        const turn = lock.withLock(() => {});
        await kit.pause();
        await kit.delete(`${directory}/${kit.children(directory).at(-1)}`);
        await kit.cutOff(T / 40);
        const requests = kit.recordRequests();
        await kit.expire(zk);
        await kit.stillWaits(turn, T / 4);
        assert.ok(!requests.includes(remove.opcode), 'the new session deleted a node of the old one');
        await Promise.all([holder.release(), turn]);
      });
      assert.equal(`${requeues.map(({ reason }) => reason)}`, 'deleted,expired');
      await kit.pause();
    }
  },

  async 'lost-grants'(kit) {
    const { zk } = kit;
    const ways: [RegExp, (grant: baton.Grant) => Promise<unknown>][] = [
      [/deleted/, ({ path }) => kit.delete(path)],
      [
        /expired/,
        () =>
          kit
            .cutOff(T / 40)
            .then(() => kit.expire(zk))
            .then(() => kit.pause(T / 4)),
      ],
      [/could not be proven/, () => kit.cutOff(0.95 * T).then(() => kit.pause(0.95 * T))],
    ];
    for (const lock of everyKind(zk, 1)) {
      for (const [message, take] of ways) {
        const work = async (grant: baton.Grant): Promise<void> => {
          const { signal } = grant;
          await take(grant);
          assert.ok(signal.aborted);
          await assert.rejects(lock.acquire({ within: grant }), { code: 'LOCK_LOST' });
        };
        const losses = await overhear('loss', () =>
          assert.rejects(lock.withLock(work), { code: 'LOCK_LOST', message }),
        );
        assert.equal(losses.length, 1);
      }
    }
  },

  /** A lease that has lapsed is proven again, but its grant stays lost, and its node serves no other turn. */
  async 'lapsed-lease'(kit) {
    const { zk, client } = kit;
    client.mayReconnect = true;
    for (const lock of [new baton.Lock(zk, '/e/a', { linger: true }), new baton.OwnerLock(zk, '/e/o', { taskId: 1 })]) {
      const grant = await lock.acquire();
      await kit.pause(T / 2);
      client.machine.loop.pause(0.7 * T);
      await kit.pause(1.6 * T);
      // A lease that was nearly new outlasts the stall.
      const isLost = !grant.held;
      if (isLost && lock instanceof baton.OwnerLock && kit.node(grant.path))
        await assert.rejects(lock.acquire(), { code: 'LOCK_LOST' });
      await grant.release();
      await lock.withLock(({ token }) => assert.ok(!isLost || token > grant.token));
    }
  },

  /** A node that its own client may not read cannot be watched, so it can neither wait nor go on holding. */
  async 'unreadable-node'(kit) {
    const { zk, other } = kit;
    const options = { acl: aclWithout(baton.Permission.READ) };
    for (const path of ['/e/a', '/e/b', '/e/s/locks', '/e/s/leases']) await kit.create(path);
    const locks = [
      new baton.Lock(zk, '/e/a', options),
      new baton.Lock(zk, '/e/a', { ...options, linger: true }),
      new baton.MultiLock(zk, ['/e/a', '/e/b'], options),
      new baton.Semaphore(zk, '/e/s', 1, options),
    ];
    for (const lock of locks) {
      await assert.rejects(
        lock.withLock(() => kit.pause()),
        (error) => ['LOCK_LOST', 'NO_AUTH'].includes(codeOf(error)),
      );
      await kit.pause();
    }
    await using _ = await new baton.Lock(other, '/e/a').acquire();
    for (const lock of locks.slice(0, 3)) await assert.rejects(lock.acquire(), { code: 'NO_AUTH' });
  },

  /** A loss is reported even if nobody was listening when its acquire began. */
  async 'late-subscriber'(kit) {
    await using grant = await new baton.Lock(kit.zk, '/e/a').acquire();
    const losses = await overhear('loss', () => kit.delete(grant.path));
    assert.deepEqual(
      losses.map(({ lock, token }) => [lock, token]),
      [['/e/a', grant.token]],
    );
  },

  /** Messages come in the async context of their caller. */
  async 'caller-context'(kit) {
    const storage = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const listener = (): void => void seen.push(storage.getStore());
    subscribe('zk-baton:lock:grant', listener);
    const turns = ['one', 'two'].map((name) =>
      storage.run(name, () => new baton.Lock(kit.zk, '/e/a').withLock(() => {})),
    );
    await Promise.all(turns).finally(() => unsubscribe('zk-baton:lock:grant', listener));
    assert.deepEqual(seen, ['one', 'two']);
  },

  /** An earlier listener of its signal frees the way for a nested call. */
  async 'nested-abort'(kit) {
    const lock = new baton.Lock(kit.zk, '/e/a');
    await using within = await lock.acquire();
    const sibling = await lock.acquire({ within });
    const controller = new AbortController();
    controller.signal.addEventListener('abort', () => void sibling.release());
    const call = lock.acquire({ within, signal: controller.signal });
    controller.abort();
    await assert.rejects(call, { name: 'AbortError' });
    await lock.withLock(() => {}, { within });
  },

  /** A refused commit may be the first news of a loss, and the grant then says the same. */
  async 'refused-commit'(kit) {
    await kit.zk.commit([{ op: 'create', path: '/first' }]);
    const grant = await new baton.Lock(kit.zk, '/e/a').acquire();
    // A new holder does not watch its node at once.
    void kit.delete(grant.path);
    await assert.rejects(grant.commit([{ op: 'create', path: '/never' }]), { code: 'LOCK_LOST' });
    assert.match(`${grant.signal.reason}`, /deleted/);
    await grant.release();
  },

  /** With no callback to wait for, a close tells every holder and every waiter at once. */
  async close(kit) {
    const zk = await kit.connect();
    const isOffline = kit.world.chance(0.3);
    const held = [
      new baton.Lock(zk, '/f/a'),
      new baton.Lock(zk, '/f/l', { linger: true }),
      new baton.MultiLock(zk, ['/f/b', '/f/c']),
      new baton.Semaphore(zk, '/f/s', 1),
      new baton.OwnerLock(zk, '/f/o', { taskId: 1 }),
    ];
    const signals = await Promise.all(held.map(async (lock) => (await lock.acquire()).signal));
    const rivals = await Promise.all(
      everyKind(kit.other, 1)
        .slice(3)
        .map((lock) => lock.acquire()),
    );
    const me = await baton.register(zk, '/f/me');
    if (isOffline) await kit.cutOff(T / 10);
    const waits = [...everyKind(zk, 2), ...held.slice(0, -1)].map((lock) => lock.acquire());
    const owner = new baton.OwnerLock(zk, '/e/o', { taskId: 3 });
    const others = [owner.withLock(() => {}), owner.withLock(() => {}), new baton.WorkQueue(zk, '/f/q').take()];
    const ends = [...waits, ...others].map((call) => assert.rejects(call, { code: 'CLOSED' }));
    await kit.pause();
    await Promise.all([zk.close(), ...ends]);
    for (const { reason } of signals) assert.match(`${reason}`, /closed/);
    assert.equal(me.isRegistered, false);
    await Promise.all([me.close(), ...rivals.map((grant) => grant.release())]);
    if (isOffline) await kit.pause(2 * T);
  },

  /** A close waits for the callbacks and no longer, and their last commits go through. */
  async drain(kit) {
    const zk = await kit.connect();
    const lock = new baton.Lock(zk, '/e/a');
    const work = async (grant: baton.Grant): Promise<void> => {
      await new Promise((resolve) => grant.signal.addEventListener('abort', resolve));
      await assert.rejects(new baton.Lock(zk, '/e/b').acquire(), { code: 'CLOSED' });
      await grant.commit([{ op: 'create', path: '/last' }]);
    };
    const isElection = kit.world.chance(0.5);
    const call = isElection ? new baton.Election(zk, '/e/a').run(work) : lock.withLock(work);
    const ends = [
      assert.rejects(call, { code: isElection ? 'CLOSED' : 'LOCK_LOST' }),
      assert.rejects(lock.acquire(), { code: 'CLOSED' }),
    ];
    await kit.pause();
    const closedAt = kit.world.clock.now;
    await Promise.all([zk.close(), ...ends]);
    assert.ok(kit.node('/last'));
    assert.ok(kit.world.clock.now - closedAt < T / 20);
  },

  /** Each waits for the path of the other's parent, so neither may keep its own parent's turn. */
  async 'crossed-orphans'(kit) {
    const { zk } = kit;
    const both = new baton.MultiLock(zk, ['/e/a', '/e/b']);
    const outer = await both.acquire();
    const parents = await Promise.all(
      ['/e/a', '/e/b'].map((path) => new baton.Lock(zk, path).acquire({ within: outer })),
    );
    let inside = 0;
    const work = async (): Promise<void> => {
      assert.equal(++inside, 1);
      await kit.pause(1);
      inside--;
    };
    const calls = parents.map((within) => both.withLock(work, { within }));
    calls.push(new baton.Lock(zk, '/e/a').withLock(work, { within: outer }));
    await Promise.all([...calls, ...[...parents, outer].map((grant) => grant.release())]);
  },

  async 'orphan-steps-down'({ zk }) {
    const stop = new AbortController();
    const lead = async (within: baton.Grant): Promise<void> => {
      await using nested = await new baton.Lock(zk, '/e/a').acquire({ within });
      await within.release();
      const told = new Promise((resolve) => nested.signal.addEventListener('abort', resolve));
      stop.abort();
      await told;
    };
    await assert.rejects(new baton.Election(zk, '/e/a').run(lead, { signal: stop.signal }), { name: 'AbortError' });
  },

  /** The OwnerLock is entered by the async context, and still leads back to the grant that was named. */
  async 'context-and-within'({ zk }) {
    const [owner, plain] = [new baton.OwnerLock(zk, '/e/o', { owner: 'me' }), new baton.Lock(zk, '/e/a')];
    const innermost = (within: baton.Grant): Promise<void> => plain.withLock(() => {}, { within, timeoutMs: 0 });
    await owner.withLock(() => plain.withLock((within) => owner.withLock(innermost, { within })));
  },
};
