// Calls that every recipe must refuse before it sends anything.
import assert from 'node:assert/strict';
import * as baton from '../../../src/index.js';
import { ABORTED, type Errand, TOO_LATE } from './kit.js';

/** What a program without types can pass. */
const any = (value: unknown): never => value as never;
const idle = (): void => {};

/** Every call that takes a signal, and whether it writes. */
function callsOn(zk: baton.ZooKeeper): [call: (options: baton.CallOptions) => unknown, writes: boolean][] {
  const both = new baton.ReadWriteLock(zk, '/e/both');
  const election = new baton.Election(zk, '/e/leader');
  const [counter, gate, queue] = [
    new baton.Counter(zk, '/e/n'),
    new baton.Barrier(zk, '/e/g'),
    new baton.WorkQueue(zk, '/e/q'),
  ];
  const shards = new baton.Shards(zk, '/e/shards', 2);
  return [
    [(options) => new baton.Lock(zk, '/e/a').acquire(options), true],
    [(options) => new baton.Lock(zk, '/e/a', { linger: true }).tryAcquire(options), true],
    [(options) => new baton.OwnerLock(zk, '/e/o', { taskId: 1 }).withLock(idle, options), true],
    [(options) => new baton.Lock(zk, '/e/a').contenders(options), false],
    [(options) => both.contenders(options), false],
    [(options) => election.run(idle, options), true],
    [(options) => election.leader(options), false],
    [(options) => election.observe(options).next(), false],
    [(options) => baton.register(zk, '/e/me', 'data', options), true],
    [(options) => baton.mirror(zk, '/e', options), false],
    [(options) => counter.add(1, options), true],
    [(options) => counter.get(options), false],
    [(options) => gate.set(options), true],
    [(options) => gate.remove(options), true],
    [(options) => gate.wait(options), false],
    [(options) => new baton.DoubleBarrier(zk, '/e/d', 1).enter(options), true],
    [(options) => queue.put('item', options), true],
    [(options) => queue.take(options), true],
    [(options) => shards.run(idle, options), true],
    [(options) => shards.owners(options), false],
  ];
}

/** Every constructor, on one path and with these options. */
function makersOn(zk: baton.ZooKeeper, path: string, options: object): (() => unknown)[] {
  return [
    () => new baton.Lock(zk, path, options),
    () => new baton.MultiLock(zk, [path], options),
    () => new baton.ReadWriteLock(zk, path, options),
    () => new baton.Semaphore(zk, path, 2, options),
    () => new baton.Election(zk, path, options),
    () => new baton.OwnerLock(zk, path, { taskId: 1, ...options }),
    () => baton.register(zk, path, null, options),
    () => new baton.Counter(zk, path, options),
    () => new baton.Barrier(zk, path, options),
    () => new baton.DoubleBarrier(zk, path, 2, options),
    () => new baton.WorkQueue(zk, path, options),
    () => new baton.Shards(zk, path, 2, options),
  ];
}

async function refuses(expected: object, ...calls: (() => unknown)[]): Promise<void> {
  for (const call of calls) await assert.rejects(async () => call(), expected, `${call}`);
}

export const REFUSAL_ERRANDS: Record<string, Errand> = {
  async 'wrong-arguments'(kit) {
    const { zk } = kit;
    const requests = kit.recordRequests();
    const lockWith = (options: object) => (): unknown => new baton.Lock(zk, '/e/a', options);
    const ownerWith = (options: object) => (): unknown => new baton.OwnerLock(zk, '/e/a', options);
    const lock = new baton.Lock(zk, '/e/a');
    await refuses(
      TypeError,
      ...makersOn(zk, '/e/a', { colour: 'red' }),
      ...makersOn(zk, '/e/a', { acl: 'open' }),
      ...makersOn(any({}), '/e/a', {}),
      ...callsOn(zk).map(
        ([call]) =>
          () =>
            call(any({ colour: 'red' })),
      ),
      ...[{ key: undefined }, { key: '' }, { key: 'a/b' }, { key: 7 }, { key: 'k', layout: 'kazoo' }].map(lockWith),
      ...[{ key: 'k', linger: true }, { layout: 'go' }, { identity: 7 }, { reentrant: 1 }].map(lockWith),
      ...[{ linger: 5 }, { linger: null }, { linger: { colour: 1 } }].map(lockWith),
      ...[{}, { taskId: 1, owner: 'me' }, { owner: ' ' }, { taskId: Number.NaN }, { owner: 'me', reclaim: 1 }].map(
        ownerWith,
      ),
      () => new baton.Election(zk, '/e/a', any({ key: 'k' })),
      () => new baton.MultiLock(zk, any('/e/a')),
      () => lock.withLock(any('work')),
      () => lock.acquire({ within: any('grant') }),
      () => new baton.Election(zk, '/e/a').run(any('work')),
      () => new baton.Shards(zk, '/e/a', 2).run(any('work')),
      () => new baton.Shards(zk, '/e/a', any('two')),
      () => new baton.Counter(zk, '/e/a', { layout: any('go') }),
      () => new baton.WorkQueue(zk, '/e/a').put(any(undefined)),
      () => new baton.DoubleBarrier(zk, '/e/a', 2).leave(any({ colour: 'red' })),
    );
    await refuses(
      RangeError,
      ...[{ linger: { sliceMs: Infinity } }, { linger: { idleMs: -1 } }].map(lockWith),
      () => new baton.MultiLock(zk, []),
      () => new baton.Semaphore(zk, '/e/a', 0),
      () => lock.acquire({ timeoutMs: -1 }),
      () => baton.register(zk, '/e/a', null, { timeoutMs: -1 }),
      () => baton.mirror(zk, '/e', { depth: -1 }),
      () => new baton.Shards(zk, '/e/a', 0),
      () => new baton.Shards(zk, '/e/a', []),
      () => new baton.DoubleBarrier(zk, '/e/a', 0),
      () => new baton.WorkQueue(zk, '/e/a').put('item', { priority: 1000 }),
    );
    await refuses(
      { code: 'INVALID_PATH' },
      ...makersOn(zk, 'relative', {}),
      // All but the queues need a node of their own.
      ...makersOn(zk, '/', {}).slice(5),
      lockWith({ key: 'a\n' }),
      () => baton.mirror(zk, 'relative'),
      ...['', 'a/b', '..'].map((name) => () => new baton.Shards(zk, '/e/a', [name])),
    );
    await refuses(
      TOO_LATE,
      ...callsOn(zk).map(
        ([call]) =>
          () =>
            call(ABORTED),
      ),
    );
    await refuses({ message: /a number or a bigint/ }, () => new baton.Counter(zk, '/e/a').add(any('1')));
    await refuses({ message: /a number or an array/ }, () => new baton.Shards(zk, '/e/a', any('two')));
    await kit.pause(5);
    assert.deepEqual(requests, []);
  },

  /** The reason of an abort may be another call's failure, and is not the server's answer to this one. */
  async 'abort-reasons'(kit) {
    const { zk, world, client } = kit;
    const calls: ((path: string, options: baton.CallOptions) => Promise<unknown>)[] = [
      (path, options) => zk.create(`${path}/a/b`, null, { ...options, parents: true }),
      (path, options) => zk.ensure(`${path}/a/b`, options),
      (path, options) => zk.update(`${path}/a`, () => 'data', options),
      (path, options) => zk.delete(path, { ...options, recursive: true }),
      (path, options) => new baton.Counter(zk, path).get(options),
      (path, options) => new baton.Counter(zk, `${path}/n`).add(1, options),
      (path, options) => new baton.Lock(zk, path).contenders(options),
      (path, options) => new baton.Election(zk, path).leader(options),
      (path, options) => new baton.Barrier(zk, `${path}/a/gate`).set(options),
      (path, options) => new baton.Barrier(zk, `${path}/gate`).remove(options),
      (path, options) => new baton.WorkQueue(zk, path).put('item', options),
    ];
    for (const [index, call] of calls.entries()) {
      for (const code of [
        'NO_NODE',
        'NODE_EXISTS',
        world.random.pick(['NOT_EMPTY', 'NO_AUTH', 'CONNECTION_LOSS'] as const),
      ] as const) {
        const path = `/e-${index}-${code}`;
        const [reason, controller] = [
          new baton.ZooKeeperError(code, 'of another call', { path }),
          new AbortController(),
        ];
        await zk.create(path);
        const timer = client.machine.setTimer(() => controller.abort(reason), world.random.pick([1, 3, 8, 14]));
        const outcome = await call(path, { signal: controller.signal }).then(
          () => null,
          (error: unknown) => error,
        );
        timer.cancel();
        assert.equal(outcome, controller.signal.aborted ? reason : null, `${call}: ${outcome}`);
      }
    }
  },

  async 'closed-client'(kit) {
    const zk = await kit.connect();
    const calls = callsOn(zk);
    await zk.close();
    await refuses(
      { code: 'CLOSED' },
      ...calls.map(
        ([call]) =>
          () =>
            call({}),
      ),
    );
  },

  async 'read-only-client'(kit) {
    await using zk = await kit.connect({ readOnly: true });
    await refuses(
      { code: 'NOT_READ_ONLY' },
      ...callsOn(zk).flatMap(([call, writes]) => (writes ? () => call({}) : [])),
    );
    await using tree = await baton.mirror(zk, '/ledger');
    assert.equal(tree.size, 1);
  },

  async 'missing-chroot'(kit) {
    await using zk = await kit.connect({}, '/nowhere');
    await refuses(
      { code: 'NO_NODE', message: /nowhere/ },
      () => new baton.Lock(zk, '/a/b').acquire(),
      () => new baton.Lock(zk, '/').acquire(),
      () => new baton.MultiLock(zk, ['/a', '/b']).acquire(),
      () => new baton.OwnerLock(zk, '/a/b', { taskId: 1 }).acquire(),
      () => baton.register(zk, '/a/b'),
      () => baton.mirror(zk, '/a'),
    );
  },
};
