// register and mirror.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { Election, Lock, type MirrorChange, mirror, Permission, register, WorkQueue } from '../../../src/index.js';
import { T } from '../world.js';
import { ABORTED, aclWithout, type Errand, STRANGER, TOO_LATE } from './kit.js';

/** A refused node is asked for again every second. */
const RETRY_MS = 1200;

export const SERVICE_ERRANDS: Record<string, Errand> = {
  async registration(kit) {
    const { zk } = kit;
    const [data, acl] = [Buffer.from('one'), aclWithout(Permission.ADMIN)];
    const me = await register(zk, '/e/api/a', data, { acl, timeoutMs: 200 });
    data.fill(0);
    assert.deepEqual([me.isRegistered, me.error, kit.node('/e/api')?.isContainer], [true, null, false]);
    await assert.rejects(register(zk, '/e/api/a'), { code: 'NODE_EXISTS' });
    await assert.rejects(me.update('never', ABORTED), TOO_LATE);
    await assert.rejects(me.update('never', { colour: 'red' } as never), TypeError);
    await kit.pause(200);
    await kit.delete('/e/api/a');
    assert.deepEqual([`${kit.node('/e/api/a')?.data}`, kit.node('/e/api/a')?.acl], ['one', acl]);

    await kit.setAcl('/e/api/a', aclWithout(Permission.WRITE));
    await assert.rejects(me.update('refused'), { code: 'NO_AUTH' });
    await kit.setAcl('/e/api', aclWithout(Permission.CREATE));
    await kit.delete('/e/api/a');
    assert.deepEqual([me.isRegistered, me.error?.code], [false, 'NO_AUTH']);
    await kit.setAcl('/e/api', aclWithout(Permission.DELETE));
    await kit.pause(RETRY_MS);
    assert.deepEqual([me.isRegistered, me.error, `${kit.node('/e/api/a')?.data}`], [true, null, 'one']);

    await assert.rejects(me.close(), { code: 'NO_AUTH' });
    await assert.rejects(me.update('closed'), { code: 'CLOSED' });
    assert.deepEqual([me.isRegistered, me.error], [false, null]);
    await kit.setAcl('/e/api');
    // The node that is left has another ACL, so it is replaced.
    await using next = await register(zk, '/e/api/a', 'two', { acl: aclWithout(Permission.CREATE) });
    assert.deepEqual(kit.node(next.path)?.acl, aclWithout(Permission.CREATE));
  },

  async 'path-taken'(kit) {
    const { zk, other } = kit;
    const theirs = await register(other, '/e/a', 'theirs');
    for (const timeoutMs of [0, 50])
      await assert.rejects(register(zk, '/e/a', 'ours', { timeoutMs }), { code: 'NODE_EXISTS' });
    const call = register(zk, '/e/a', 'ours');
    await kit.stillWaits(call);
    await theirs.close();
    await using ours = await call;

    // It is displaced during an outage.
    await kit.cutOff(T / 10);
    await kit.delete('/e/a');
    await kit.create('/e/a', { owner: STRANGER });
    await kit.pause(T / 4);
    assert.deepEqual([ours.isRegistered, ours.error?.code], [false, 'NODE_EXISTS']);
    await kit.delete('/e/a');
    assert.deepEqual([ours.isRegistered, ours.error], [true, null]);

    await kit.cutOff(T / 10);
    await assert.rejects(register(zk, '/e/b', null, { timeoutMs: 20 }), { code: 'CONNECT_FAILED' });
    await ours.close();
    assert.notEqual(zk.state, 'connected');
  },

  /** A close that is under way does not wait through an outage. */
  async 'close-cut-off'(kit) {
    const me = await register(kit.zk, '/e/a');
    void me.update('unanswered').catch(() => {});
    await kit.pause(kit.world.between(0, 8));
    const closing = me.close();
    await kit.cutOff(T / 10);
    await closing;
    assert.notEqual(kit.zk.state, 'connected');
  },

  /** A signal may outlive any number of calls, so none may leave a listener on it. */
  async 'long-lived-signal'(kit) {
    const { zk } = kit;
    const options = { signal: new AbortController().signal };
    await using tree = await mirror(zk, '/e', options);
    await using me = await register(zk, '/e/a', null, options);
    await me.update('data', options);
    await tree.caughtUp(options);
    await tree.changes(options).return?.();
    await new Lock(zk, '/e/l').withLock(() => {}, options);
    await new Election(zk, '/e/l').run(() => {}, options);
    const queue = new WorkQueue(zk, '/e/q');
    await queue.put('item', options);
    await (await queue.take(options)).done([], options);
    assert.deepEqual(getEventListeners(options.signal, 'abort'), []);
  },

  async 'path-obstructed'(kit) {
    const { zk } = kit;
    await kit.create('/e/persistent');
    await assert.rejects(register(zk, '/e/persistent'), { code: 'NODE_EXISTS' });
    await kit.create('/e/hidden', { acl: aclWithout(Permission.READ), owner: STRANGER });
    await assert.rejects(register(zk, '/e/hidden'), { code: 'NO_AUTH' });
    await assert.rejects(register(zk, '/e/blind', null, { acl: aclWithout(Permission.READ) }), { code: 'NO_AUTH' });
    await kit.create('/e/closed', { acl: aclWithout(Permission.CREATE) });
    await assert.rejects(register(zk, '/e/closed/below/a'), { code: 'NO_AUTH', path: '/e/closed/below' });

    await using me = await register(zk, '/e/a');
    await kit.cutOff(T / 10);
    await kit.delete('/e/a');
    await kit.create('/e/a');
    await kit.pause(T / 4);
    assert.equal(me.error?.code, 'NODE_EXISTS');
    await kit.delete('/e/a');
    await kit.pause(RETRY_MS);
    assert.ok(me.isRegistered);
  },

  /** A slow consumer gets one change for each path that differs, with what it may have seen. */
  async 'merged-changes'(kit) {
    for (const name of ['a', 'b', 'c', 'c/x']) await kit.create(`/e/${name}`, { data: 'old' });
    await using tree = await mirror(kit.zk, '/e');
    const changes = tree.changes();
    const next = async (): Promise<string> => {
      const { type, path, previous } = (await changes.next()).value as MirrorChange;
      return `${type} ${path} ${previous?.data}`;
    };
    for (const data of ['one', 'two']) await kit.setData('/e/a', data);
    await kit.setData('/e/c', 'one');
    await kit.delete('/e/b');
    for (const name of ['b', 'd', 'f']) await kit.create(`/e/${name}`);
    for (const name of ['d', 'c/x', 'c']) await kit.delete(`/e/${name}`);
    await kit.setData('/e/f', 'one');
    const expected = [
      'dataChanged /e/a old',
      'dataChanged /e/b old',
      'created /e/f undefined',
      'deleted /e/c/x old',
      'deleted /e/c old',
    ];
    for (const change of expected) assert.equal(await next(), change);
    // The consumer may look, and find the node back, so it must be told of that one's end too.
    await kit.create('/e/c', { data: 'back' });
    await kit.delete('/e/c');
    assert.deepEqual([await next(), await next()], ['created /e/c undefined', 'deleted /e/c back']);
    assert.deepEqual(tree.children('/e'), ['a', 'b', 'f']);
    assert.throws(() => tree.get('relative'), { code: 'INVALID_PATH' });
  },

  /** A branch goes during an outage, and more children come at once than a sorted list is patched for. */
  async 'large-changes'(kit) {
    await kit.create('/e/a/b/c');
    await using tree = await mirror(kit.zk, '/e');
    assert.deepEqual(tree.children('/e'), ['a']);
    await kit.cutOff(T / 10);
    await kit.other.delete('/e/a', { recursive: true });
    await tree.caughtUp();
    assert.deepEqual(
      [...tree].map(([path]) => path),
      ['/e'],
    );

    await kit.create('/e/first');
    assert.deepEqual(tree.children('/e'), ['first']);
    const names = Array.from({ length: 1010 }, (_, index) => `${index}`);
    const requests = kit.recordRequests();
    await kit.zk.multi(names.map((name) => ({ op: 'create', path: `/e/${name}` })));
    await tree.caughtUp();
    assert.deepEqual(tree.children('/e'), [...names, 'first'].sort());
    assert.ok(requests.length < 1.2 * names.length, `${requests.length} requests`);
  },

  async 'end-of-a-mirror'(kit) {
    await using zk = await kit.connect({ maxResponseBytes: 1024 });
    await kit.create('/e/hidden', { acl: aclWithout(Permission.READ) });
    await assert.rejects(mirror(zk, '/e/hidden'), { code: 'NO_AUTH' });
    const tree = await mirror(zk, '/e');
    const stop = new AbortController();
    const [left, failed] = [tree.changes(), tree.changes()];
    assert.throws(() => tree.changes({ colour: 'red' } as never), TypeError);
    await assert.rejects(tree.caughtUp({ colour: 'red' } as never), TypeError);
    await assert.rejects(tree.caughtUp(ABORTED), TOO_LATE);
    await assert.rejects(tree.changes(ABORTED).next(), TOO_LATE);
    await left.return?.();
    assert.equal((await left.next()).done, true);

    const ends = [assert.rejects(failed.next(), { code: 'PROTOCOL_ERROR' })];
    await kit.cutOff(T / 10);
    ends.push(assert.rejects(tree.caughtUp(), { code: 'PROTOCOL_ERROR' }));
    const impatient = tree.caughtUp({ signal: stop.signal });
    stop.abort(new Error('too late'));
    await assert.rejects(impatient, TOO_LATE);
    await kit.setData('/e', Buffer.alloc(2000));
    await Promise.all(ends);
    assert.deepEqual([tree.error?.code, tree.isCurrent, tree.size], ['PROTOCOL_ERROR', false, 1]);
    await assert.rejects(tree.changes().next(), { code: 'PROTOCOL_ERROR' });

    const last = await mirror(zk, '/ledger');
    await zk.close();
    assert.deepEqual([last.error, (await last.changes().next()).done], [null, true]);
    await assert.rejects(last.caughtUp(), { code: 'CLOSED' });
  },
};
