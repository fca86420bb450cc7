// Work that is told to stop while its lock is healthy: by a step-down, or by closing the client.
import { describe, expect, test } from 'vitest';
import { Election, Lock } from '../../src/index.js';
import { aborted, freshPath, settle, track, useServer } from '../support/fixture.js';
import { EXCLUSIVE_LOCKS, latch, messagesOf, occupy } from './every-lock.js';

const rig = useServer();
const codeOf = (call) => call.catch(({ code }) => code);
const textAt = async (zk, path) => String((await zk.getData(path)).data);

describe('a leader that steps down', () => {
  test('is told to stop with all that is nested in it, can commit, and is no loss even if a close follows', async () => {
    const [zk, other] = [await rig.connect(), await rig.connect()];
    const [path, checkpoint] = [freshPath(), freshPath()];
    const [losses, releases] = [messagesOf('loss'), messagesOf('release')];
    const [deploy, leading] = [new AbortController(), latch()];
    const seen = [];
    const lead = async (grant) => {
      await using inner = await new Lock(zk, path).acquire({ within: grant });
      leading.open();
      const { code, cause } = await aborted(grant.signal);
      seen.push(code, cause, grant.held, inner.signal.aborted);
      await grant.commit([{ op: 'create', path: checkpoint, data: 'last' }]);
    };
    const run = track(new Election(zk, path).run(lead, { signal: deploy.signal }));
    await leading;
    const successor = new Lock(other, path).acquire().then(() => textAt(other, checkpoint));
    deploy.abort('deploy');
    await zk.close();
    await expect(run).rejects.toBe('deploy');
    expect([await successor, seen]).toEqual(['last', ['LOCK_LOST', 'deploy', false, true]]);
    expect([losses.length, releases.length]).toEqual([0, 2]);
  });

  test('is a loss if its node goes first', async () => {
    const zk = await rig.connect();
    const [losses, deploy] = [messagesOf('loss'), new AbortController()];
    const lead = async (grant) => {
      await zk.delete(grant.path);
      await aborted(grant.signal);
      deploy.abort('deploy');
    };
    await expect(new Election(zk, freshPath()).run(lead, { signal: deploy.signal })).rejects.toBe('deploy');
    expect(losses).toHaveLength(1);
  });
});

describe('closing the client', () => {
  // A tenth of this is far longer than any step of a test.
  const PATIENT = { sessionTimeoutMs: 40_000 };

  test.each(EXCLUSIVE_LOCKS)(
    'tells the work under a %s, and keeps the lock until it has stopped',
    async (_name, open) => {
      const [zk, other] = [await rig.connect(PATIENT), await rig.connect()];
      const [path, checkpoint] = [freshPath(), freshPath()];
      const { grant, call, finish } = await occupy(open(zk, path));
      const rival = track(open(other, path, 'rival').acquire());
      const waiters = [open(zk, path, 'next').acquire(), open(zk, path).withLock(() => {})].map(codeOf);
      await settle(zk, other);

      const closed = track(zk.close());
      expect((await aborted(grant.signal)).message).toContain('the client was closed');
      waiters.push(codeOf(open(zk, path).acquire({ within: grant })), codeOf(open(zk, freshPath()).tryAcquire()));
      expect(await Promise.all(waiters)).toEqual(Array(4).fill('CLOSED'));
      await grant.update(checkpoint, () => 'last');
      await settle(zk, other);
      expect([closed.state, rival.state]).toEqual(['pending', 'pending']);

      finish();
      await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST' });
      await Promise.all([closed, rival]);
      expect([zk.state, await textAt(other, checkpoint)]).toEqual(['closed', 'last']);
    },
  );

  test('waits for the last of several callbacks, and then rejects an election', async () => {
    const zk = await rig.connect(PATIENT);
    const [leading, stopped] = [latch(), latch()];
    const run = codeOf(new Election(zk, freshPath()).run(() => leading.open() ?? stopped));
    const [{ finish }] = await Promise.all([occupy(new Lock(zk, freshPath())), leading]);
    const closed = zk.close();
    finish();
    await settle(zk);
    expect(zk.state).toBe('connected');
    stopped.open();
    await closed;
    expect(await run).toBe('CLOSED');
  });

  test('does not wait for a bare grant, which is aborted with the others and reported as released', async () => {
    const [alone, busy] = [await rig.connect(PATIENT), await rig.connect(PATIENT)];
    const releases = messagesOf('release');
    const grants = [await new Lock(alone, freshPath()).acquire(), await new Lock(busy, freshPath()).acquire()];
    const { finish } = await occupy(new Lock(busy, freshPath()));
    const signals = grants.map(({ signal }) => signal);
    const closed = [alone.close(), busy.close()];
    await Promise.all(signals.map(aborted));
    expect([alone.state, busy.state]).toEqual(['closed', 'connected']);
    finish();
    await Promise.all(closed);
    expect(releases).toHaveLength(3);
  });

  test('is not held up by a loop that asks again until the client is closed', async () => {
    const zk = await rig.connect(PATIENT);
    const lock = new Lock(zk, freshPath());
    const { finish } = await occupy(lock);
    const closed = zk.close();
    setImmediate(finish);
    let refusals = 0;
    for (; zk.state !== 'closed' && refusals < 1000; refusals++) await codeOf(lock.acquire());
    expect(refusals).toBeLessThan(1000);
    await closed;
  });

  test('from inside a callback, which cannot end first, takes a tenth of the session timeout', async () => {
    const zk = await rig.connect({ sessionTimeoutMs: 4000 });
    const path = freshPath();
    let tookMs = 0;
    const call = new Lock(zk, path).withLock(async () => {
      const start = performance.now();
      await zk.close();
      tookMs = performance.now() - start;
    });
    await expect(call).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect(tookMs).toBeGreaterThan(390);
    await new Lock(await rig.connect(), path).acquire();
  });
});

test('a commit that is the first to find the node gone loses the grant, so a leader stands again', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const seen = [];
  const lead = async (grant) => {
    if (seen.length > 0) return 'second term';
    await other.delete(grant.path);
    return grant.commit([]).finally(() => seen.push(grant.held, grant.signal.aborted));
  };
  expect([await new Election(zk, freshPath()).run(lead), seen]).toEqual(['second term', [false, true]]);
});

test("an update that a nested grant's release cuts short costs the outer grant nothing", async () => {
  const zk = await rig.connect();
  const outer = await new Lock(zk, '/cut-short').acquire();
  const inner = await new Lock(zk, '/cut-short').acquire({ within: outer });
  // The release comes while the update looks for the missing parents.
  const update = inner.update('/missing/parents/node', () => {
    setImmediate(() => inner.release());
    return 'late';
  });
  expect([await codeOf(update), outer.held]).toEqual(['LOCK_LOST', true]);
});

test.each([
  ['nested', {}, (outer) => ({ within: outer })],
  ['lingering', { linger: true }, (outer) => void outer.release()],
])("a %s turn's commits end with its release, though its node stays", async (_name, options, afterOuter) => {
  const zk = await rig.connect();
  const [lock, count] = [new Lock(zk, freshPath(), options), freshPath()];
  const addOne = (node) => String(Number(node?.data ?? 0) + 1);
  const within = afterOuter(await lock.acquire());
  const unused = await lock.withLock((grant) => grant, within);
  const used = await lock.acquire(within);
  const unawaited = track(used.commit([{ op: 'create', path: count, data: '1' }]));
  const next = lock.acquire(within);
  await used.release();
  const last = await next;
  expect([unawaited.state, last.path]).toEqual(['fulfilled', used.path]);
  for (const grant of [unused, used]) expect(await codeOf(grant.update(count, addOne))).toBe('LOCK_LOST');
  expect(await last.update(count, addOne)).toBe('2');
});
