// The recipes that stand on the public API.
import assert from 'node:assert/strict';
import {
  Barrier,
  Counter,
  DoubleBarrier,
  type Grant,
  Permission,
  Shards,
  WorkQueue,
  type ZooKeeper,
} from '../../../src/index.js';
import { getChildren } from '../../../src/protocol/operations.js';
import { aclWithout, type Errand, STRANGER } from './kit.js';

export const RECIPE_ERRANDS: Record<string, Errand> = {
  async 'counter-layouts'(kit) {
    const acl = aclWithout(Permission.ADMIN);
    const [long, text] = [new Counter(kit.zk, '/e/n', { acl }), new Counter(kit.zk, '/e/n', { layout: 'kazoo' })];
    assert.equal(await long.get(), 0n);
    await long.add(2n ** 63n - 1n);
    assert.deepEqual(kit.node('/e/n')?.acl, acl);
    await assert.rejects(long.add(1), RangeError);
    await assert.rejects(text.add(1), { code: 'DATA_INCONSISTENCY' });
    await kit.setData('/e/n', '-12');
    await assert.rejects(long.get(), { code: 'DATA_INCONSISTENCY' });
    assert.equal(await text.add(2), -10n);
  },

  /** Data may be committed to a parent of the receipts' directory, so no sweep may take that. */
  async 'nested-receipts'(kit) {
    await using zk = await kit.connect({ receiptsPath: '/e/state/receipts' });
    await zk.update('/e/state', () => 'kept');
    assert.deepEqual(
      ['/e', '/e/state', '/e/state/receipts'].map((path) => kit.node(path)?.isContainer),
      [false, false, true],
    );
  },

  async priorities(kit) {
    const [queue, rival] = [new WorkQueue(kit.zk, '/e/q'), new WorkQueue(kit.other, '/e/q')];
    for (const [data, priority] of [
      ['c', undefined],
      ['d', 100],
      ['a', 5],
      ['b', 20],
      ['e', 999],
      ['f', 999],
    ] as const)
      await queue.put(data, { priority });
    await kit.create('/e/q/entries/README');
    await kit.create('/e/q/entries/entry-000-0000000099', { acl: aclWithout(Permission.READ) });
    assert.deepEqual(
      ['/e/q/entries', '/e/q/taken'].map((path) => kit.node(path)?.isContainer),
      [false, false],
    );
    await assert.rejects(queue.take(), { code: 'NO_AUTH' });
    await kit.delete('/e/q/entries/entry-000-0000000099');

    const first = await queue.take();
    await assert.rejects(first.done([{ op: 'check', path: '/missing' }]), { code: 'NO_NODE', index: 0 });
    await kit.pause();
    for (const data of ['b', 'c', 'd']) {
      const item = await rival.take();
      assert.equal(`${item.data}`, data);
      await item.done();
      assert.equal(kit.children('/e/q/taken').length, 2);
    }
    await first.release();
    await kit.pause();
    // Priority holds within a listing.
    for (const data of ['e', 'f', 'a']) {
      await using item = await queue.take();
      assert.equal(`${item.data}`, data);
      await item.done();
    }
  },

  async 'kazoo-member'(kit) {
    const member = `/e/d/${'a'.repeat(32)}`;
    const barrier = new DoubleBarrier(kit.zk, '/e/d', 2);
    await kit.create('/e/d/README');
    await barrier.leave();
    const entry = barrier.enter();
    await assert.rejects(barrier.enter(), TypeError);
    await assert.rejects(barrier.leave(), TypeError);
    await kit.stillWaits(entry);
    await kit.create(member, { owner: STRANGER });
    // The one who completes the count opens the round.
    if (!kit.node('/e/d/ready')) await kit.create('/e/d/ready');
    await entry;
    await assert.rejects(barrier.enter(), TypeError);
    const exit = barrier.leave();
    await kit.stillWaits(exit);
    assert.equal(kit.node('/e/d/ready'), undefined);
    await kit.delete(member);
    await exit;

    // A member whose session ends inside a round has left it.
    const alone = new DoubleBarrier(kit.zk, '/e/d', 1);
    await alone.enter();
    await kit.expire(kit.zk);
    await kit.pause(500);
    assert.deepEqual(kit.children('/e/d').sort(), ['README', 'ready']);
    await alone.leave();
  },

  /** The second enter finds the first one's node still there, with its delete being refused. */
  async 'undeletable-member'(kit) {
    await kit.create('/e/d', { acl: aclWithout(Permission.DELETE) });
    const barrier = new DoubleBarrier(kit.zk, '/e/d', 2);
    for (let count = 0; count < 2; count++) {
      const stop = new AbortController();
      const entry = barrier.enter({ signal: stop.signal });
      await kit.stillWaits(entry);
      stop.abort();
      await assert.rejects(entry, { name: 'AbortError' });
    }
    await kit.setAcl('/e/d');
    await kit.pause(1500);
    assert.deepEqual(kit.children('/e/d'), []);
  },

  async 'brief-opening'({ zk }) {
    const gate = new Barrier(zk, '/e/gate');
    await gate.set();
    const reopen = [
      { op: 'delete', path: '/e/gate' },
      { op: 'create', path: '/e/gate' },
    ] as const;
    await Promise.all([gate.wait(), zk.multi(reopen)]);
  },

  async 'released-shard'(kit) {
    const stop = new AbortController();
    const run = new Shards(kit.zk, '/e/s', 2).run((_, grant) => grant.release(), { signal: stop.signal });
    await kit.stillWaits(run, 1500);
    assert.equal(kit.children('/e/s/locks/0').length, 1);
    stop.abort();
    await assert.rejects(run, { name: 'AbortError' });
  },

  /** A join moves under twice the shards that it must, and interrupts no other. */
  async 'few-moves'(kit) {
    const { zk, other } = kit;
    const count = 48;
    const stop = new AbortController();
    const owners = new Map<string, number>();
    let starts = 0;
    const join = (client: ZooKeeper, index: number): Promise<unknown> => {
      const work = (shard: string, { signal }: Grant): void => {
        // Work is told to stop only once the successor waits.
        signal.addEventListener('abort', () => {
          if (!stop.signal.aborted) assert.equal(kit.children(`/e/s/locks/${shard}`).length, 2);
        });
        starts++;
        owners.set(shard, index);
      };
      return assert.rejects(new Shards(client, '/e/s', count).run(work, { signal: stop.signal }), {
        name: 'AbortError',
      });
    };
    assert.deepEqual([...(await new Shards(zk, '/e/s', ['x']).owners())], [['x', null]]);
    // Neither is a member.
    await kit.create('/e/s/members/persistent', { data: '{"shards":48}' });
    await kit.create('/e/s/members/stranger', { data: 'hello', owner: STRANGER });
    const runs = [join(zk, 0), join(other, 1)];
    await kit.pause(1400);
    const before = new Map(owners);
    starts = 0;
    runs.push(join(zk, 2));
    await kit.pause(400);
    const moved = [...owners].filter(([shard, index]) => before.get(shard) !== index).length;
    assert.deepEqual(
      [0, 1, 2].map((index) => [...owners.values()].filter((owner) => owner === index).length),
      [16, 16, 16],
    );
    assert.ok(moved === starts && moved < (2 * count) / 3, `${moved} moves and ${starts} starts`);
    stop.abort();
    await Promise.all(runs);
  },

  /** Each recipe passes the server's refusal on, and does not ask for ever. */
  async 'refused-recipes'(kit) {
    const { zk } = kit;
    const refused = { code: 'NO_AUTH' };
    for (const path of ['/e/closed', '/e/s/locks']) await kit.create(path, { acl: aclWithout(Permission.CREATE) });
    await assert.rejects(
      new Shards(zk, '/e/closed', 2).run(() => {}),
      { ...refused, message: /^register/ },
    );
    await assert.rejects(
      new Shards(zk, '/e/s', 2).run(() => {}),
      { ...refused, message: /^acquire/ },
    );
    await assert.rejects(new WorkQueue(zk, '/e/closed').put('item'), refused);
    await assert.rejects(new WorkQueue(zk, '/e/closed').take(), refused);
    await assert.rejects(new Barrier(zk, '/e/closed/gate').set(), refused);
    await kit.create('/e/fixed/gate');
    await kit.setAcl('/e/fixed', aclWithout(Permission.DELETE));
    await assert.rejects(new Barrier(zk, '/e/fixed/gate').remove(), refused);
    await kit.create('/e/d', { acl: aclWithout(Permission.WRITE) });
    await assert.rejects(new DoubleBarrier(zk, '/e/d', 1).enter(), refused);
  },

  /** The takers of one object share a listing, however many there are. */
  async 'shared-listing'(kit) {
    const queue = new WorkQueue(kit.zk, '/e/q');
    for (let count = 0; count < 12; count++) await queue.put('item');
    const requests = kit.recordRequests();
    const drain = async (): Promise<void> => {
      for (let count = 0; count < 2; count++) await (await queue.take()).done();
    };
    await Promise.all(Array.from({ length: 6 }, drain));
    assert.equal(requests.filter((opcode) => opcode === getChildren.opcode).length, 2);
  },

  async 'too-many-shards'(kit) {
    await using zk = await kit.connect({ maxEphemeralBytes: 600, maxRequestBytes: 2000 });
    const names = Array.from({ length: 30 }, (_, index) => `${index}`.padEnd(100, 'x'));
    await assert.rejects(
      new Shards(zk, '/e/s', 30).run(() => {}),
      { code: 'SESSION_FULL', message: /fewer shards/ },
    );
    await assert.rejects(
      new Shards(zk, '/e/s', names).run(() => {}),
      { code: 'REQUEST_TOO_LARGE', message: /give a count/ },
    );
  },
};
