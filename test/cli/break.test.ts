import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { aborted, childrenOf, freshPath, proxyFor, untilChildren, useServer } from '../support/fixture.js';
import { start } from './cli.js';

const rig = useServer();
const breakLock = (path, token, ...flags) =>
  start(['break', path, '--token', `${token}`, ...flags], { ZK_CONNECT: rig.server.address }).ended;
const refusal = (reason) => ({ code: 65, stdout: '', stderr: expect.stringContaining(reason) });

/** Waits in the queue, and resolves to its node once that is there. `granted` follows. */
async function join(zk, lockable, directory) {
  const before = await childrenOf(zk, directory);
  const granted = lockable.acquire();
  granted.catch(() => {});
  await untilChildren(zk, directory, before.length + 1);
  const path = `${directory}/${(await zk.getChildren(directory)).find((name) => !before.includes(name))}`;
  return { path, token: (await zk.exists(path)).czxid, granted };
}

test.each([
  ['a lock', {}],
  ['a keyed lock', { key: 'k' }],
])('the holder of %s is removed and named, but no waiter and no former holder', async (_, options) => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const grant = await new Lock(zk, path, { ...options, identity: 'web\x1b[2J\n' }).acquire();
  const waiter = await join(zk, new Lock(await rig.connect(), path, options), path);
  const before = await zk.exists(path);
  expect(await Promise.all([path, waiter.path].map((given) => breakLock(given, waiter.token)))).toEqual([
    refusal('only waiting'),
    refusal('only waiting'),
  ]);
  expect(await zk.exists(path)).toEqual(before);

  expect(await breakLock(path, `0x${grant.token.toString(16)}`)).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^removed token \d+ .* held by web\\u001b\[2J\\u000a \(session 0x.*\)\n$/),
    stderr: '',
  });
  expect((await aborted(grant.signal)).code).toBe('LOCK_LOST');
  const next = await waiter.granted;
  expect(await breakLock(path, grant.token)).toEqual(refusal(`nobody holds ${path} with token ${grant.token}`));
  expect(await zk.getChildren(path)).toEqual([next.path.slice(path.length + 1)]);
});

test('one reader of several is removed, but not a reader that waits behind a writer', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const { read, write } = new ReadWriteLock(zk, path);
  const [first, second] = [await read.acquire(), await read.acquire()];
  await join(zk, write, path);
  const late = await join(zk, read, path);
  const runs = await Promise.all([second, late].map(({ token }) => breakLock(path, token)));
  expect(runs).toMatchObject([{ code: 0 }, refusal('only waiting')]);
  await aborted(second.signal);
  expect([first.held, (await zk.getChildren(path)).length]).toEqual([true, 3]);
});

test('a permit is removed, but not the lease or the place of one who waits for it', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const semaphore = new Semaphore(zk, path, 2);
  const [first, second] = [await semaphore.acquire(), await semaphore.acquire()];
  await untilChildren(zk, `${path}/locks`, 0);
  const waiter = await join(zk, new Semaphore(await rig.connect(), path, 2), `${path}/leases`);
  const [place] = await new Lock(zk, `${path}/locks`).contenders();
  expect(
    await Promise.all([
      breakLock(path, waiter.token),
      breakLock(path, waiter.token, '--permits', '2'),
      breakLock(`${path}/locks`, place.token),
    ]),
  ).toEqual([refusal('may only be waiting'), refusal('is only waiting'), refusal('nobody holds')]);
  expect((await breakLock(path, second.token)).code).toBe(0);
  await waiter.granted;
  expect(first.held).toBe(true);
});

test("an OwnerLock's marker goes with it, though its owner is stuck, and persistent nodes stay", async () => {
  const [zk, owner, directory] = [await rig.connect(), await rig.connectProxied(), freshPath()];
  const { token } = await new OwnerLock(owner.zk, `${directory}/task`, { owner: 'stuck' }).acquire();
  const marker = (await zk.getChildren(directory)).find((name) => name !== 'task');
  const data = await zk.create(`${directory}/data_`, 'keep', { sequential: true });
  owner.proxy.hold('toClient');
  expect(
    await Promise.all([breakLock(`${directory}/${marker}`, token), breakLock(directory, data.stat.czxid)]),
  ).toEqual([{ code: 64, stdout: '', stderr: expect.stringContaining('the marker') }, refusal('persistent')]);
  expect((await breakLock(`${directory}/task`, token)).stdout).toContain('held by stuck');
  expect(await zk.getChildren(directory)).toEqual([data.path.slice(directory.length + 1)]);
  owner.proxy.release();
});

/** Each takes the lock so that its node has the same name as the last one's. */
const REUSED_NAMES = {
  'a keyed lock whose directory is made anew': async (zk, path, identity) => {
    if (await zk.exists(path)) await zk.delete(path, { recursive: true });
    return new Lock(zk, path, { key: 'k', identity }).acquire();
  },
  'an OwnerLock that the same owner takes again': (zk, path) => new OwnerLock(zk, path, { owner: 'same' }).acquire(),
  'an owner that makes no marker': async (zk, path, identity) => {
    await zk.create(path, identity, { ephemeral: true });
    return { path, release: () => zk.delete(path) };
  },
};

const CROSSINGS = Object.keys(REUSED_NAMES).flatMap((kind) => [
  [kind, 'setData'],
  [kind, 'delete'],
]);

test.each(CROSSINGS)("%s keeps a new holder who comes just before break's %s", async (kind, write) => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  const old = await REUSED_NAMES[kind](zk, path, 'old');
  const isOwn = (frame) => frame.direction === 'toServer' && frame.path === old.path;
  // The stamp travels with the read before it, which is the second of break's reads after it has taken its turn.
  const hasTurn = () => proxy.frames.some((frame) => frame.path === `${old.path}.break`);
  let reads = 0;
  const held = proxy.holdFrom((frame) => {
    if (!isOwn(frame)) return false;
    if (write === 'setData') return hasTurn() && ++reads === 2;
    // The opcode of a multi's first operation follows the frame's length and header.
    return frame.opcode === Op.multi && frame.bytes.readInt32BE(12) === Op.delete;
  });
  const run = breakLock(path, (await zk.exists(old.path)).czxid, '--server', proxy.address);
  await held;
  await old.release();
  const next = await REUSED_NAMES[kind](zk, path, 'new');
  expect(next.path).toBe(old.path);
  const { data, stat } = await zk.getData(next.path);
  proxy.release();
  expect(await run).toEqual(refusal('no longer holds'));
  expect(await zk.getData(next.path)).toMatchObject({ data, stat: { czxid: stat.czxid } });
  expect(next.held).not.toBe(false);
});
