// grant.commit and grant.update, for every recipe.
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock, OwnerLock } from '../../src/index.js';
import { RECIPES } from '../faults/recipes.js';
import { aborted, failureOf, freshPath, isWork, settle, track, untilState, useServer } from '../support/fixture.js';
import { addOne, isAttempt, textOf } from './support.js';

const rig = useServer();
const LONG = { sessionTimeoutMs: 60_000 };
const SHORT = { sessionTimeoutMs: 3000 };

const LOCKS = [
  ...RECIPES,
  { name: 'lingering Lock', open: (zk, path) => new Lock(zk, path, { linger: true }) },
  { name: 'MultiLock', open: (zk, path) => new MultiLock(zk, [`${path}/a`, `${path}/b`]) },
];

/** A grant, and a counter that it has written once. */
async function hold(zk, { open }) {
  const [grant, counter] = [await open(zk, `${freshPath()}/lock`).acquire(), freshPath()];
  await grant.update(counter, addOne);
  return { grant, counter };
}

/** Both calls are made before this first waits. */
async function expectFenced({ grant, counter }, other) {
  const calls = [
    grant.commit([{ op: 'setData', path: counter, data: 'stale' }]),
    grant.update(`${counter}/a/b`, addOne),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) {
    expect(error).toMatchObject({ code: 'LOCK_LOST', path: grant.path });
    expect(error).not.toHaveProperty('index');
  }
  expect([await textOf(other, counter), await other.getChildren(counter)]).toEqual(['1', []]);
}

describe.each(LOCKS)('$name', (recipe) => {
  test('a holder that was broken changes nothing, even before it has heard', async () => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(LONG), await rig.connect()];
    const holder = await hold(zk, recipe);
    await settle(zk);
    proxy.hold('toClient');
    await other.delete(holder.grant.paths?.at(-1) ?? holder.grant.path);
    expect(holder.grant.held).toBe(true);
    const fenced = expectFenced(holder, other);
    proxy.release();
    await fenced;
    await holder.grant.release();
  });

  test('a holder that was cut off until its session ended changes nothing', async () => {
    const [{ zk, proxy }, other] = [await rig.connectProxied(LONG), await rig.connect()];
    const holder = await hold(zk, recipe);
    proxy.refuse();
    await untilState(zk, 'reconnecting');
    const fenced = expectFenced(holder, other);
    await proxy.expireSession();
    await proxy.heal();
    await fenced;
    await untilState(zk, 'connected');
    await expectFenced(holder, other);
    await holder.grant.release();
  });

  test('a release waits for the commits under way, and nothing is written after it', async () => {
    const [zk, other] = [await rig.connect(LONG), await rig.connect()];
    const holder = await hold(zk, recipe);
    const { grant } = holder;
    const paths = [freshPath(), freshPath(), freshPath()];
    const commits = paths.map((path) => track(grant.commit([{ op: 'create', path }])));
    await grant.release();
    await Promise.all(commits);
    expect(await Promise.all(paths.map((path) => other.exists(path)))).not.toContain(null);
    await expectFenced(holder, other);
  });
});

test('holders that were paused past their session change nothing', async () => {
  const [zk, other] = [await rig.connect(SHORT), await rig.connect(LONG)];
  const holders = await Promise.all(LOCKS.map((recipe) => hold(zk, recipe)));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * SHORT.sessionTimeoutMs);
  await Promise.all(holders.map((holder) => expectFenced(holder, other)));
  await Promise.all(holders.map(({ grant }) => grant.release()));
});

test('holders that stay cut off hear LOCK_LOST, and not that no server answered', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied({ ...SHORT, connectTimeoutMs: 1000 }), await rig.connect()];
  const holders = await Promise.all(LOCKS.map((recipe) => hold(zk, recipe)));
  proxy.refuse();
  await Promise.all(holders.map(({ grant }) => aborted(grant.signal)));
  await Promise.all(holders.map((holder) => expectFenced(holder, other)));
  await Promise.all(holders.map(({ grant }) => grant.release()));
});

test.each([
  ['keyed Lock', (zk, path) => new Lock(zk, path, { key: 'orders' })],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, path, { owner: String(zk.sessionId) })],
])("%s: a former holder changes nothing once its node's name is someone else's", async (name, open) => {
  const [zk, other] = [await rig.connect(LONG), await rig.connect()];
  const [path, counter] = [`${freshPath()}/lock`, freshPath()];
  const grant = await open(zk, path).acquire();
  await grant.update(counter, addOne);
  await other.delete(path, { recursive: name === 'keyed Lock' });
  expect((await open(other, path).acquire()).path).toBe(grant.path);
  await expectFenced({ grant, counter }, other);
});

test("an operation's index does not count the grant's checks", async () => {
  const zk = await rig.connect();
  const grant = await new MultiLock(zk, [freshPath(), freshPath()]).acquire();
  const error = await failureOf(grant.commit([{ op: 'delete', path: '/missing' }]));
  expect(error).toMatchObject({ code: 'NO_NODE', index: 0, path: '/missing' });
});

test('a release does not wait for a change', async () => {
  const zk = await rig.connect();
  const { grant, counter } = await hold(zk, LOCKS[0]);
  const error = await failureOf(grant.update(counter, () => grant.release().then(() => 'late')));
  expect([error.code, await textOf(zk, counter)]).toEqual(['LOCK_LOST', '1']);
});

test.each([
  ['request', 'LOCK_LOST', '1'],
  ['reply', 'applied', 'last'],
])(
  "an attempt whose %s is lost at a release is decided before the lingering node's next turn",
  async (lost, outcome, text) => {
    const { zk, proxy } = await rig.connectProxied(LONG);
    const lock = new Lock(zk, freshPath(), { linger: { idleMs: 60_000 } });
    const { grant, counter } = await hold(zk, { open: () => lock });
    const held = proxy.holdFrom((frame) =>
      lost === 'request' ? isAttempt(frame) : frame.request && isAttempt(frame.request),
    );
    const commit = track(grant.commit([{ op: 'setData', path: counter, data: 'last' }]));
    await held;
    const released = track(grant.release());
    await new Promise(setImmediate);
    expect(released.state).toBe('pending');
    proxy.refuse();
    await released;
    expect(commit.state).toBe('pending');
    proxy.takeFrames();
    const next = lock.withLock(() => textOf(zk, counter));
    await proxy.heal();
    expect([await commit.then(() => 'applied').catch(({ code }) => code), await next]).toEqual([outcome, text]);
    expect(proxy.frames.filter(isAttempt)).toEqual([]);
    expect(
      proxy.frames
        .filter(isWork)
        .slice(0, 2)
        .map(({ opcode }) => opcode),
    ).toEqual([Op.multi, Op.setData]);
  },
);
