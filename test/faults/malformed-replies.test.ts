// The server is real. A proxy replaces one of its replies.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { int, long, sized } from '../../rig/bytes.js';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { failureOf, freshPath, isLockCreate, quiet, useServer } from '../support/fixture.js';
import { bytesMovedBy } from './bytes-moved.js';
import { RECIPES } from './recipes.js';
import { stage } from './scene.js';

const rig = useServer();
const HUGE = 2 ** 31 - 1;
const RECEIVE_LIMIT = 64 * 2 ** 20;

const header = (xid) => Buffer.concat([int(xid), long(0n), int(0)]);
const replyOf =
  (...body) =>
  ({ xid }) =>
    sized(header(xid), ...body);
const truncated = ({ bytes }) => sized(bytes.subarray(4, -1));

const MALFORMED = [
  ['an empty frame', 'getData', () => sized(), /ends inside/],
  ['a truncated header', 'getData', ({ bytes }) => sized(bytes.subarray(4, 14)), /ends inside/],
  ['a missing body', 'getData', replyOf(), /ends inside/],
  ['a truncated body', 'getData', truncated, /ends inside/],
  ['a negative frame length', 'getData', () => int(-5), /negative length -5/],
  ['a huge frame length', 'getData', () => int(HUGE), /receive limit/],
  ['a frame one byte over 64 MiB', 'getData', () => int(RECEIVE_LIMIT + 1), /receive limit of 67108864/],
  ['a negative data length', 'getData', replyOf(int(-2)), /negative length -2/],
  ['a huge data length', 'getData', replyOf(int(HUGE)), /ends inside/],
  ['a negative count', 'getChildren', replyOf(int(-2)), /negative length -2/],
  ['a huge count', 'getChildren', replyOf(int(HUGE), sized('child')), /claims 2147483647 items/],
  ['a huge name length', 'getChildren', replyOf(int(1), int(HUGE)), /ends inside/],
  ['an unknown xid', 'getData', ({ bytes }) => sized(int(999_999), bytes.subarray(8)), /xid.*999999/],
  ['an unknown negative xid', 'getData', () => sized(header(-77)), /xid.*-77/],
  ['a truncated event ahead of it', 'getData', () => sized(header(-1), int(2)), /ends inside/],
].map(([name, read, replace, cause]) => ({ name, read, replace, cause }));

/** A client with a lock, and the check that it has come back with the same session and still holds it. */
async function holdingClient(options?) {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 60_000, ...options });
  const grant = await new Lock(zk, freshPath()).acquire();
  const { path } = await zk.create(freshPath(), 'intact');
  const expectRecovered = async (connections = 2) => {
    await quiet(zk);
    expect(String((await zk.getData(path)).data)).toBe('intact');
    expect((await zk.exists(grant.path)).ephemeralOwner).toBe(zk.sessionId);
    expect([grant.held, proxy.connectionCount]).toEqual([true, connections]);
  };
  return { zk, proxy, path, expectRecovered };
}

test.for(MALFORMED)(
  'a reply with $name gives PROTOCOL_ERROR and a reconnect, and no large allocation',
  async ({ read, replace, cause }) => {
    const { zk, proxy, path, expectRecovered } = await holdingClient();
    proxy.rewrite((frame) => frame.path === path, replace);
    const { result, moved } = await bytesMovedBy(() => Promise.all([failureOf(zk[read](path)), zk.exists('/')]));
    expect(result[0]).toMatchObject({ code: 'PROTOCOL_ERROR', message: expect.stringMatching(cause) });
    // The read behind it is sent again.
    expect(result[1].czxid).toBe(0n);
    expect(moved).toBeLessThan(2 ** 20);
    await expectRecovered();
  },
);

test('a frame that claims the full 64 MiB is awaited, and costs only the bytes that came', async () => {
  const { zk, proxy, path, expectRecovered } = await holdingClient();
  const stump = ({ bytes }) => {
    for (const link of proxy.links) queueMicrotask(() => link.toClient.send('end'));
    return Buffer.concat([int(RECEIVE_LIMIT), bytes.subarray(4)]);
  };
  proxy.rewrite((frame) => frame.path === path, stump);
  const { result: repeated, moved } = await bytesMovedBy(() => zk.getData(path));
  expect(String(repeated.data)).toBe('intact');
  expect(moved).toBeLessThan(2 ** 20);
  await expectRecovered();
});

test('maxResponseBytes sets the receive limit', async () => {
  const { zk, expectRecovered } = await holdingClient({ maxResponseBytes: 4096 });
  // The header, the data's length and the Stat.
  const room = 4096 - 16 - 4 - 68;
  const { path } = await zk.create(freshPath(), Buffer.alloc(room));
  expect((await zk.getData(path)).data).toHaveLength(room);
  await zk.setData(path, Buffer.alloc(room + 1));
  const error = await failureOf(zk.getData(path));
  expect(error).toMatchObject({ code: 'PROTOCOL_ERROR', message: expect.stringContaining('receive limit of 4096') });
  await expectRecovered(1);
});

test('a reply that nobody asked for causes a reconnect', async () => {
  const { zk, proxy, expectRecovered } = await holdingClient();
  await quiet(zk);
  proxy.inject(sized(header(999_999)));
  await once(zk, 'state');
  await expectRecovered();
});

test('a truncated handshake reply is not taken for an expiry', async () => {
  const { proxy, expectRecovered } = await holdingClient();
  proxy.rewrite(
    ({ opcode }) => opcode === Op.handshake,
    () => sized(Buffer.alloc(16)),
  );
  proxy.cut();
  await expectRecovered(3);
});

test.concurrent.for(RECIPES)(
  '$name: a truncated reply to its create leaves no second node',
  async (recipe, context) => {
    const { scene, zk, proxy } = await stage(context, rig.server, recipe);
    await (await scene.acquire(zk)).release();
    await quiet(zk);
    proxy.rewrite(({ request }) => request && isLockCreate(request), truncated);
    const grant = await scene.acquire(zk);
    await scene.untilNodes(zk, recipe.holderNodes);
    await scene.expectHolder(zk, grant);
    expect(proxy.connectionCount).toBe(2);
  },
);
