// These tests count frames. Sessions are long, so that no ping or probe falls among them.
import { describe, expect, test } from 'vitest';
import { isHeartbeat } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { connectFor, freshPath, proxyFor, settle, track, useServer } from '../support/fixture.js';

const rig = useServer();
const LONG = { sessionTimeoutMs: 60_000 };
const requestsOf = (frames) => frames.filter((frame) => frame.direction === 'toServer' && !isHeartbeat(frame));
const opcodesOf = (frames) => requestsOf(frames).map(({ opcode }) => opcode);

describe.each([
  ['curator', {}],
  ['kazoo', { layout: 'kazoo' }],
  ['keyed', { key: 'k' }],
])('in the %s layout', (_, options) => {
  const listing = options.key ? Op.getChildren2 : Op.getChildren;

  async function setUp() {
    const { zk, proxy } = await rig.connectProxied(LONG);
    const { path } = await zk.create(freshPath());
    proxy.takeFrames();
    return { zk, proxy, path, lock: new Lock(zk, path, options) };
  }

  test('joining is one write, and a free lock is granted on its replies', async () => {
    const { proxy, lock } = await setUp();
    await lock.acquire();
    const [create, list, ...rest] = requestsOf(proxy.frames);
    expect([create.opcode, list.opcode, list.chunk, rest]).toEqual([Op.create2, listing, create.chunk, []]);
  });

  test('a join is not written before its caller yields, so a caller that blocks or exits first leaves no node', async () => {
    const { zk, proxy, lock } = await setUp();
    await Promise.all([lock.acquire(), zk.exists('/')]);
    const [create, , exists] = requestsOf(proxy.frames);
    expect([exists.opcode, exists.chunk]).toEqual([Op.exists, create.chunk]);
  });

  test.each([1, 50])(
    'at depth %i no request lies between the event and the grant, and a release wakes at most two',
    async (depth) => {
      const { path } = await setUp();
      const proxy = await proxyFor(rig.server.port);
      const sessions = [];
      for (let index = 0; index <= depth; index++) sessions.push(await connectFor(proxy.address, LONG));
      const turns = [];
      for (const zk of sessions) {
        turns.push(new Lock(zk, path, options).acquire());
        await settle(zk);
      }
      for (let index = 0; index < depth; index++) {
        const holder = await turns[index];
        await settle(...sessions.slice(index, index + 3));
        proxy.takeFrames();
        const released = holder.release();
        await turns[index + 1];
        await released;
        await settle(...sessions.slice(index + 1, index + 3));
        await Promise.all(sessions.map((zk) => zk.ping()));
        const frames = proxy.takeFrames();
        const successorRequests = opcodesOf(frames.filter(({ connection }) => connection === index + 1));
        // A multi is a probe of the lease, which a slow machine may make due at any time. The next test shows that none is awaited.
        expect(successorRequests.filter((opcode) => opcode !== Op.multi)).toEqual([]);
        const woken = frames.filter(({ opcode, connection }) => opcode === Op.event && connection !== index);
        expect(woken.map(({ connection }) => connection).sort((a, b) => a - b)).toEqual(
          [index + 1, index + 2].filter((next) => next <= depth),
        );
      }
    },
  );

  test.each([1, 50])(
    'a waiter that joined at depth %i is granted though none of its requests get through',
    async (depth) => {
      const { zk, proxy, path, lock } = await setUp();
      const otherClient = await rig.connect(LONG);
      const other = new Lock(otherClient, path, options);
      const ahead = Array.from({ length: depth }, () => other.acquire());
      await settle(otherClient);
      const waiter = lock.acquire();
      await settle(zk);
      for (const turn of ahead.slice(0, -1)) await (await turn).release();
      await settle(zk);
      proxy.hold('toServer');
      await (await ahead.at(-1)).release();
      expect((await waiter).held).toBe(true);
      proxy.release();
    },
  );

  test('inside one client the lock is handed over without the network, and joined without a listing', async () => {
    const { zk, proxy, lock } = await setUp();
    const turns = Array.from({ length: 20 }, () => lock.acquire());
    await settle(zk);
    expect(opcodesOf(proxy.frames).filter((opcode) => opcode === listing)).toHaveLength(1);
    proxy.hold();
    for (const turn of turns) void (await turn).release();
    proxy.release();
  });

  test('a call that follows a handoff inside the client does not pass the delete', async () => {
    const { zk, path, lock } = await setUp();
    const turns = [lock.acquire(), lock.acquire()];
    await settle(zk);
    void (await turns[0]).release();
    const children = await zk.getChildren(path);
    expect(children.map((name) => `${path}/${name}`)).toEqual([(await turns[1]).path]);
  });

  test("another session's node between two of ours is not jumped", async () => {
    const { zk, path, lock } = await setUp();
    const other = await rig.connect();
    const first = await lock.acquire();
    const second = new Lock(other, path, options).acquire();
    await settle(other);
    const third = track(lock.acquire());
    await settle(zk);
    await first.release();
    await settle(zk);
    expect(third.state).toBe('pending');
    await (await second).release();
    await third;
  });

  test('a local successor whose node was deleted is not handed the lock', async () => {
    const { zk, path, lock } = await setUp();
    const other = await rig.connect();
    const first = await lock.acquire();
    const second = track(lock.acquire());
    await settle(zk);
    const outsider = new Lock(other, path, options).acquire();
    await other.delete((await lock.contenders())[1].path);
    await settle(zk);
    await first.release();
    const grant = await outsider;
    await settle(zk);
    expect(second.state).toBe('pending');
    await grant.release();
    expect((await second).token).toBeGreaterThan(grant.token);
  });

  test('a disconnect voids the listing, so the grant waits for a new one', async () => {
    const { zk, proxy, path, lock } = await setUp();
    const holder = await new Lock(await rig.connect(), path, options).acquire();
    const waiter = lock.acquire();
    await settle(zk);
    await proxy.refuse();
    await holder.release();
    proxy.takeFrames();
    await proxy.heal();
    await waiter;
    expect(opcodesOf(proxy.frames)).toContain(listing);
    expect(opcodesOf(proxy.frames)).not.toContain(Op.setWatches);
  });
});

test('behind a Curator writer, which may add a reader ahead of us, the event alone does not grant', async () => {
  const [zk, curator] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  const token = `${path}/_c_${'a'.repeat(36)}`;
  const writer = await curator.create(`${token}-__WRIT__`, null, { ephemeral: true, sequential: true, parents: true });
  const waiter = track(new Lock(zk, path).acquire());
  await settle(zk);
  const reader = await curator.create(`${token}-__READ__${writer.path.slice(-10)}`, null, { ephemeral: true });
  await curator.delete(writer.path);
  await settle(zk);
  expect(waiter.state).toBe('pending');
  await curator.delete(reader.path);
  await waiter;
});
