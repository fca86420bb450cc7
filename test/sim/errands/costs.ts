// What a turn costs when nothing goes wrong: in logged writes, in requests and in round trips.
import assert from 'node:assert/strict';
import {
  type Grant,
  Lock,
  type Lockable,
  MultiLock,
  OwnerLock,
  ReadWriteLock,
  Semaphore,
  type ZooKeeper,
} from '../../../src/index.js';
import { OPERATIONS } from '../../../src/protocol/catalog.js';
import { create2, getChildren } from '../../../src/protocol/operations.js';
import { T } from '../world.js';
import { type Errand, type Kit, LATENCY_MS } from './kit.js';

/** The longest that one message takes between a client and its server. */
const WAY_MS = 1.5 * LATENCY_MS;

/** Those of one proof of the lease, which may fall among the turns. */
const PROBES = 2;

function writesAmong(requests: readonly number[]): number {
  return requests.filter((opcode) => OPERATIONS.get(opcode)?.isWrite).length;
}

/** The same between any server and a commit's return to it. */
function commitMs({ world }: Kit): number {
  return 12 * world.ensemble.config.peerLatencyMs;
}

const KINDS: ((zk: ZooKeeper) => Lockable)[] = [
  (zk) => new Lock(zk, '/e/a'),
  (zk) => new Lock(zk, '/e/k', { key: 'k' }),
  (zk) => new ReadWriteLock(zk, '/e/b').write,
  (zk) => new MultiLock(zk, ['/e/c', '/e/d']),
];

export const COST_ERRANDS: Record<string, Errand> = {
  /** One round trip and one write to get a free lock, and one more of each to give it back. */
  async 'free-lock'(kit) {
    const { zk, world } = kit;
    for (const open of KINDS) {
      const lock = open(zk);
      await lock.withLock(() => {});
      await kit.pause();
      const [requests, askedAt] = [kit.recordRequests(), world.clock.now];
      const grant = await lock.acquire();
      const nodes = lock instanceof MultiLock ? 2 : 1;
      assert.ok(world.clock.now - askedAt < nodes * 2 * WAY_MS + commitMs(kit), `${open}`);
      await grant.release();
      await kit.pause();
      assert.ok(writesAmong(requests) <= 1 + nodes && requests.length <= 1 + 3 * nodes, `${open}: ${requests}`);
    }
  },

  /** A lock for each order costs two writes, and one that is used again costs no more. */
  async 'new-paths'(kit) {
    const turnAt = (order: number): Promise<void> => new Lock(kit.zk, `/e/orders/${order}`).withLock(() => {});
    for (let order = 0; order < 8; order++) await turnAt(order);
    const requests = kit.recordRequests();
    for (const order of [8, 8, 9, 10]) await turnAt(order);
    assert.ok(writesAmong(requests) <= 8 + PROBES, `${requests}`);
    const askedAt = kit.world.clock.now;
    await new Lock(kit.zk, '/e/orders/11').withLock(() =>
      assert.ok(kit.world.clock.now - askedAt < 2 * WAY_MS + commitMs(kit)),
    );
    assert.ok(!requests.includes(getChildren.opcode) || requests.lastIndexOf(getChildren.opcode) < 4, `${requests}`);
    for (let order = 20; order < 36; order++) await kit.create(`/e/orders/${order}`);
    for (let order = 20; order < 32; order++) await turnAt(order);
    requests.length = 0;
    for (let order = 32; order < 36; order++) await turnAt(order);
    assert.ok(writesAmong(requests) <= 8 + PROBES, `${requests}`);
  },

  /** The release's event grants the next waiter with no further request, and a deep queue costs no more for each turn. */
  async handoffs(kit) {
    const { zk, other, world } = kit;
    const open = world.random.pick(KINDS);
    const holder = await open(other).acquire();
    const calls: Promise<Grant>[] = [];
    for (let count = 0; count < 12; count++) {
      calls.push(open(count % 3 === 2 ? other : zk).acquire());
      await kit.pause(30);
    }
    const requests = kit.recordRequests();
    let grant = holder;
    for (const call of calls) {
      await kit.pause(40);
      const releasedAt = world.clock.now;
      void grant.release();
      grant = await call;
      assert.ok(world.clock.now - releasedAt < 2 * WAY_MS + commitMs(kit), `${open}`);
    }
    await grant.release();
    assert.ok(requests.length <= (open(zk) instanceof MultiLock ? 60 : 32), `${open}: ${requests}`);
  },

  /** Readers, the callers of a large semaphore, and those of one identity enter together. */
  async 'side-by-side'(kit) {
    const { zk, world } = kit;
    for (const lock of [
      new ReadWriteLock(zk, '/e/r').read,
      new Semaphore(zk, '/e/s', 30),
      new OwnerLock(zk, '/e/o', { taskId: 1 }),
    ]) {
      await lock.withLock(() => {});
      const askedAt = world.clock.now;
      const grants = await Promise.all(Array.from({ length: 30 }, () => lock.acquire()));
      assert.ok(world.clock.now - askedAt < 8 * (2 * WAY_MS + commitMs(kit)), lock.constructor.name);
      await Promise.all(grants.map((grant) => grant.release()));
    }
  },

  /** A try asks no server while this client's own callers fill the lock, and is granted as soon as they do not. */
  async 'local-tries'(kit) {
    const { zk } = kit;
    const semaphore = new Semaphore(zk, '/e/s', 2);
    await using _ = await semaphore.acquire();
    for (const lock of [...KINDS.map((open) => open(zk)), semaphore, new OwnerLock(zk, '/e/o', { taskId: 1 })]) {
      const grant = await lock.acquire();
      await kit.pause();
      const requests = kit.recordRequests();
      const rival = lock instanceof OwnerLock ? new OwnerLock(zk, '/e/o', { taskId: 2 }) : lock;
      assert.equal(await rival.tryAcquire(), null);
      await kit.pause(1);
      assert.deepEqual(
        requests.filter((opcode) => opcode === create2.opcode),
        [],
      );
      await grant.release();
      await ((await rival.tryAcquire()) as Grant).release();
    }
  },

  /** Turns that need no server still let timers and sockets run. */
  async 'local-runs'(kit) {
    const { zk, world, client } = kit;
    for (const lock of [new Lock(zk, '/e/a'), new Lock(zk, '/e/l', { linger: { idleMs: 0 } })]) {
      const holder = await lock.acquire();
      let turns = 0;
      const work = (): void => {
        turns++;
        world.clock.now += 1;
      };
      const calls = Array.from({ length: 40 }, () => lock.withLock(work));
      await kit.pause(150);
      const timer = client.machine.sleep(1).then(() => turns);
      await Promise.all([holder.release(), ...calls]);
      assert.ok((await timer) < 20, `a timer waited for ${await timer} turns`);
    }
  },

  /** A waiter lists a long directory once, and then asks after single nodes. */
  async 'long-directory'(kit) {
    const { zk, other } = kit;
    await other.ensure('/e/a');
    await other.multi(Array.from({ length: 400 }, (_, index) => ({ op: 'create', path: `/e/a/${index}` }) as const));
    const rivals = Array.from({ length: 6 }, () => new AbortController());
    const holder = await new Lock(other, '/e/a').acquire();
    const waits = rivals.map(({ signal }) => new Lock(other, '/e/a').acquire({ signal }).catch(() => {}));
    await kit.pause();
    const requests = kit.recordRequests();
    const turn = new Lock(zk, '/e/a').withLock(() => {});
    for (const rival of rivals.reverse()) await kit.pause(40).then(() => rival.abort());
    await Promise.all([holder.release(), turn, ...waits]);
    assert.equal(requests.filter((opcode) => opcode === getChildren.opcode).length, 1);
  },

  /** An idle client on one hop only pings, a waiter far back writes nothing, and a holder's probes are few. */
  async 'proof-costs'(kit) {
    const { zk, other, world } = kit;
    const during = async (durationMs: number): Promise<number[]> => {
      await kit.pause();
      const requests = kit.recordRequests();
      await kit.pause(durationMs);
      return [...requests];
    };
    await new Lock(zk, '/e/a').withLock(() => {});
    await new OwnerLock(zk, '/e/o', { taskId: 1 }).withLock(() => {});
    const idle = await during(T);
    assert.ok(writesAmong(idle) === 0 && idle.length <= (world.mayCountTwoHops ? 24 : 0), `idle: ${idle}`);

    const ahead = Array.from({ length: 4 }, () => new Lock(other, '/e/a').acquire());
    await kit.pause();
    const call = new Lock(zk, '/e/a').acquire();
    const far = await during(T);
    assert.ok(writesAmong(far) === 0 && far.length <= (world.mayCountTwoHops ? 24 : 5), `far back: ${far}`);
    for (const each of ahead) await (await each).release();
    await using grant = await call;
    const holding = await during(2 * T);
    assert.ok(grant.held && writesAmong(holding) <= 80 && holding.length <= 120, `holding: ${holding.length}`);
  },

  /** Its turns send nothing. An idle node goes after `idleMs`, or as soon as a rival comes. */
  async lingering(kit) {
    const { zk, other } = kit;
    const lockWith = (idleMs: number): Lock => new Lock(zk, '/e/a', { linger: { idleMs } });
    const token = await lockWith(200).withLock((grant) => grant.token);
    await kit.pause(30);
    const requests = kit.recordRequests();
    for (let turn = 0; turn < 4; turn++) {
      await using grant = await lockWith(200)[turn % 2 ? 'acquire' : 'tryAcquire']();
      assert.equal(grant?.token, token);
      await grant.release();
      await kit.pause(70);
    }
    assert.equal(writesAmong(requests), 0);
    await kit.pause(200);
    assert.deepEqual(kit.children('/e/a'), []);

    await lockWith(200).withLock(() => {});
    await lockWith(Infinity).withLock(() => {});
    await kit.pause(400);
    assert.equal(kit.children('/e/a').length, 1);
    await new Lock(other, '/e/a').withLock(() => {}, { timeoutMs: 80 });

    // Each layout has a node of its own.
    await lockWith(200).withLock(() => {});
    const kazoo = new Lock(zk, '/e/a', { linger: { idleMs: 0 }, layout: 'kazoo' });
    assert.match(await kazoo.withLock(({ path }) => path), /__lock__/);
  },
};
