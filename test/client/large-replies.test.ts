// Replies that are over the receive limit, or only claim to be long.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { int } from '../../rig/bytes.js';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { bytesMovedBy } from '../faults/bytes-moved.js';
import { clientIn, proxiedIn } from '../faults/scene.js';
import { failureOf, freshPath, quiet, settle, useServer } from '../support/fixture.js';

const rig = useServer();

test.each([Infinity, 7])('a reply over the limit fails only its own call, in pieces of %d bytes', async (pieceSize) => {
  const { zk, proxy } = await rig.connectProxied({ maxResponseBytes: 1024 });
  const { path } = await zk.create(freshPath(), Buffer.alloc(3000));
  const grant = await new Lock(zk, freshPath()).acquire();
  proxy.split(pieceSize, 'toClient');
  const calls = [zk.exists(path), zk.getData(path), zk.create(freshPath()), zk.getData(path), zk.exists(path)];
  const outcomes = await Promise.all(calls.map((call) => call.then(() => 'done').catch(({ code }) => code)));
  expect(outcomes).toEqual(['done', 'PROTOCOL_ERROR', 'done', 'PROTOCOL_ERROR', 'done']);
  expect([grant.held, proxy.connectionCount]).toEqual([true, 1]);
});

test('a skipped reply is not kept, and the watch that its read set is removed', async () => {
  const zk = await rig.connect({ maxResponseBytes: 1024 });
  const { path } = await zk.create(freshPath(), Buffer.alloc(1_000_000));
  const { result, moved } = await bytesMovedBy(async () => {
    const error = await failureOf(zk.getData(path, { watch: () => expect.unreachable() }));
    await settle(zk);
    return error;
  });
  expect(result.message).toMatch(/maxResponseBytes/);
  expect(moved).toBeLessThan(100_000);
  expect(await rig.server.command('wchp')).not.toContain(path);
});

test('a commit is told its outcome, whatever the size of its reply', async () => {
  const zk = await rig.connect({ maxResponseBytes: 1024 });
  const { path } = await zk.create(freshPath());
  await zk.commit(Array.from({ length: 50 }, () => ({ op: 'setData', path, data: null })));
  expect((await zk.exists(path)).version).toBe(50);
});

test.concurrent.for([
  ['within the limit', Op.getData, 2 ** 25],
  ['within the limit, on a listing', Op.getChildren, 2 ** 25],
  ['over the limit', Op.getData, 2 ** 30],
] as const)(
  'a length prefix that is too long, and %s, ends the connection though events keep coming',
  async ([, opcode, length], context) => {
    const { zk, proxy, other } = await proxiedPair(context, { sessionTimeoutMs: 3000 });
    const { path } = await zk.create(freshPath(), 'intact');
    const busy = `${path}/${'x'.repeat(1000)}`;
    await zk.create(busy);
    await zk.watch(busy).ready;
    void proxy.rewrite(
      (frame) => frame.opcode === opcode && frame.path === path,
      ({ bytes }) => Buffer.concat([int(length), bytes.subarray(4)]),
    );
    const error = failureOf(opcode === Op.getData ? zk.getData(path) : zk.getChildren(path));
    const behind = zk.exists(path);
    while (proxy.connectionCount === 1) await other.setData(busy, null).then(() => sleep(50));
    expect([(await error).code, (await behind).numChildren]).toEqual(['PROTOCOL_ERROR', 1]);
    await quiet(zk);
  },
);

test.concurrent('a true reply may take longer than the session timeout, while its bytes keep coming', async (context) => {
  const { zk, proxy } = await proxiedPair(context, { sessionTimeoutMs: 3000 });
  const { path } = await zk.create(freshPath(), Buffer.alloc(70_000));
  proxy.limit(20_000, 'toClient');
  expect([(await zk.getData(path)).data.length, proxy.connectionCount]).toEqual([70_000, 1]);
});

async function proxiedPair(context, options) {
  return {
    other: await clientIn(context, rig.server.address),
    ...(await proxiedIn(context, rig.server.port, options)),
  };
}
