// OwnerLock.
import assert from 'node:assert/strict';
import { OwnerLock, Permission } from '../../../src/index.js';
import { aclWithout, type Errand, STRANGER } from './kit.js';

export const OWNER_ERRANDS: Record<string, Errand> = {
  async 'one-identity'(kit) {
    const { zk, other } = kit;
    const lock = new OwnerLock(zk, '/e/jobs/o', { taskId: 42 });
    const [first, second] = await Promise.all([lock.acquire(), lock.acquire()]);
    const third = await lock.tryAcquire();
    assert.deepEqual(
      [second.token, third?.token, `${kit.node(first.path)?.data}`],
      [first.token, first.token, 'c0:42'],
    );
    assert.match(`${kit.children('/e/jobs').sort()}`, /^o,o\.owner-[0-9a-f]{16}-[0-9a-f]{16}$/);
    assert.equal(await new OwnerLock(other, '/e/jobs/o', { owner: 'c0:42' }).tryAcquire(), null);
    await Promise.all([first.release(), third?.release()]);
    await kit.pause();
    assert.ok(second.held && kit.node(first.path));
    await second.release();
    assert.deepEqual(kit.children('/e/jobs'), []);

    await lock.withLock(async () => {
      assert.equal(await lock.withLock(() => 'nested'), 'nested');
    });
    const running = lock.withLock(() => kit.pause());
    await assert.rejects(
      lock.withLock(() => {}, { timeoutMs: 0 }),
      { code: 'LOCK_TIMEOUT' },
    );
    await kit.stillWaits(running, 10);
    await running;
  },

  async reclaim(kit) {
    const { zk, other } = kit;
    const taking = (owner: string): OwnerLock => new OwnerLock(zk, '/e/o', { owner, reclaim: true });
    kit.stage.referee.tenures.reclaimers.add('c0 task');
    const old = await new OwnerLock(other, '/e/o', { owner: 'task' }).acquire();
    assert.equal(await taking('another').tryAcquire(), null);
    // A waiter that may not reclaim stands first.
    const waiter = new OwnerLock(zk, '/e/o', { owner: 'waiter' }).withLock(() => {});
    await kit.stillWaits(waiter);
    const grant = await taking('task')[kit.world.random.pick(['acquire', 'tryAcquire'] as const)]();
    await kit.pause();
    assert.ok(grant?.held && !old.held && grant.token > old.token);
    await old.release();
    assert.ok(grant.held);
    await Promise.all([grant.release(), waiter]);

    // A node that has no marker is never taken over.
    await kit.create('/e/o', { data: 'task', owner: STRANGER });
    assert.equal(await taking('task').tryAcquire(), null);
    const patient = taking('task').acquire();
    await kit.stillWaits(patient);
    await kit.delete('/e/o');
    await (await patient).release();
  },

  async 'owner-in-the-way'(kit) {
    const lockAt = (path: string): OwnerLock => new OwnerLock(kit.zk, path, { taskId: 1 });
    await kit.create('/e/persistent');
    await assert.rejects(lockAt('/e/persistent').acquire(), { code: 'NODE_EXISTS' });
    await kit.create('/e/hidden', { acl: aclWithout(Permission.READ), owner: STRANGER });
    await assert.rejects(lockAt('/e/hidden').acquire(), { code: 'NO_AUTH' });
    await kit.create('/e/closed', { acl: aclWithout(Permission.CREATE) });
    await assert.rejects(lockAt('/e/closed/o').acquire(), { code: 'NO_AUTH' });
    await assert.rejects(lockAt('/e/closed/below/o').acquire(), { code: 'NO_AUTH' });
    // Its own ACL locks it out.
    const blind = new OwnerLock(kit.zk, '/e/blind', { taskId: 1, acl: aclWithout(Permission.READ) });
    await assert.rejects(blind.acquire(), { code: 'NO_AUTH' });
  },

  /** Either of the two nodes may be deleted from outside, and the other must still go. */
  async 'owner-marker'(kit) {
    const lock = new OwnerLock(kit.zk, '/e/o', { taskId: 1 });
    for (const index of [0, 1]) {
      const grant = await lock.acquire();
      await kit.delete(`/e/${kit.children('/e').sort()[index]}`);
      await assert.rejects(grant.commit([{ op: 'create', path: '/never' }]), { code: 'LOCK_LOST' });
      await grant.release();
      await kit.pause();
      assert.deepEqual(kit.children('/e'), []);
    }
    // A marker that is left from an earlier claim does not keep the lock from its owner.
    const marker = await lock.withLock(() => kit.children('/e').sort()[1]);
    await kit.create(`/e/${marker}`, { owner: kit.world.ensemble.find(kit.zk.sessionId) });
    await lock.withLock(() => {});
  },
};
