// The counter, the barriers and the work queue, on one path with Curator's and kazoo's.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Barrier, Counter, DoubleBarrier, WorkQueue } from '../../src/index.js';
import { makeScratch } from '../../src/testing/scratch.js';
import { childrenOf, failureOf, proxyFor, settle, track, untilChildren, useServer } from '../support/fixture.js';
import { curatorCommand, kazooCommand, startPeer } from './peers.js';
import { makeWorkshop } from './workshop.js';

const rig = useServer();
const classes = makeScratch();
const commands = { curator: [], kazoo: [] };
beforeAll(async () => {
  [commands.curator, commands.kazoo] = await Promise.all([curatorCommand(classes.path), kazooCommand()]);
});
afterAll(() => classes.remove());

/** The peer is behind a proxy, which shows what it has asked for. */
async function meet(library) {
  const workshop = makeWorkshop();
  const proxy = await proxyFor(rig.server.port);
  const peer = await startPeer(commands[library], proxy.address, workshop, `${library}-0`);
  return { peer, proxy, zk: await rig.connect(), path: workshop.lockPath };
}

const isRequest = (opcode) => (frame) => frame.direction === 'toServer' && frame.opcode === opcode;
const isReply = (opcode) => (frame) => frame.direction === 'toClient' && frame.opcode === opcode;

describe.each(['curator', 'kazoo'] as const)('beside %s', (library) => {
  test('a Counter loses no addition of either side', async () => {
    const { peer, proxy, zk, path } = await meet(library);
    const counter = new Counter(zk, path, { layout: library });
    await counter.add(-(2 ** 40));
    expect(await peer.ask('add 1000 1')).toBe(`${1000 - 2 ** 40}`);
    const hasBegun = proxy.nextFrame(isRequest(Op.setData));
    const theirs = peer.ask('add 1000 50');
    await hasBegun;
    for (let ours = 0; ours < 50; ours++) await counter.add(1);
    await theirs;
    const sum = 51_050 - 2 ** 40;
    expect([await counter.get(), await peer.ask('add 0 0')]).toEqual([BigInt(sum), `${sum}`]);
  });

  test('a Counter adds once through a lost reply, where the other library adds twice', async () => {
    const { peer, proxy, path } = await meet(library);
    const ours = await rig.connectProxied();
    const counter = new Counter(ours.zk, path, { layout: library });
    await counter.add(0);
    const [, sum] = await Promise.all([ours.proxy.drop(isRequest(Op.multi), 'reply'), counter.add(1)]);
    expect(sum).toBe(1n);
    const [, theirSum] = await Promise.all([proxy.drop(isRequest(Op.setData), 'reply'), peer.ask('add 10 1')]);
    expect(theirSum).toBe('21');
  });

  test('a Counter in the other layout refuses the number', async () => {
    const { peer, zk, path } = await meet(library);
    await peer.ask('add 1258 1');
    const counter = new Counter(zk, path, { layout: library === 'kazoo' ? 'curator' : 'kazoo' });
    expect((await failureOf(counter.add(1))).code).toBe('DATA_INCONSISTENCY');
  });

  test('a Barrier holds either side until the other removes it', async () => {
    const { peer, proxy, zk, path } = await meet(library);
    const gate = new Barrier(zk, path);
    await gate.set();
    const looked = proxy.nextFrame(isReply(Op.exists));
    const theirs = track(peer.ask('wait-barrier'));
    await looked;
    await settle(zk);
    expect(theirs.state).toBe('pending');
    await gate.remove();
    expect(await theirs).toBe('passed');

    await peer.ask('set-barrier');
    const ours = track(gate.wait());
    await settle(zk);
    expect(ours.state).toBe('pending');
    await Promise.all([peer.ask('remove-barrier'), ours]);
  });

  // The names are random, so over the rounds each side is sometimes the lowest, which goes last.
  test('a DoubleBarrier holds everyone for the last to enter and to leave, round after round', async () => {
    const { peer, zk, path } = await meet(library);
    const members = [
      { enter: async () => expect(await peer.ask('enter 3')).toBe('entered'), leave: () => peer.ask('leave') },
      new DoubleBarrier(zk, path, 3),
      new DoubleBarrier(await rig.connect(), path, 3),
    ];
    for (let round = 0; round < 18; round++) {
      for (const [step, last] of [
        ['enter', members[round % 3]],
        ['leave', members[Math.floor(round / 3) % 3]],
      ] as const) {
        const early = members.filter((member) => member !== last).map((member) => track(member[step]()));
        if (step === 'enter') await untilChildren(zk, path, 2);
        for (let pause = 0; pause < 3; pause++) await settle(zk);
        expect(
          early.map(({ state }) => state),
          `${step} in round ${round}`,
        ).toEqual(['pending', 'pending']);
        await Promise.all([...early, last[step]()]);
      }
      expect(await childrenOf(zk, path)).toEqual([]);
    }
  });
});

describe('a WorkQueue beside kazoo’s LockingQueue', () => {
  test('shares its items, priorities and claims', async () => {
    const { peer, zk, path } = await meet('kazoo');
    const queue = new WorkQueue(zk, path);
    await queue.put('third');
    await peer.ask('put second 50');
    await queue.put('first', { priority: 5 });

    expect(await peer.ask('take 20')).toBe('first');
    const [second, third] = [await queue.take(), await queue.take()];
    expect([`${second.data}`, `${third.data}`]).toEqual(['second', 'third']);
    const waiting = track(queue.take());
    await settle(zk);
    expect(waiting.state).toBe('pending');
    expect(await peer.ask('release')).toBe('released');
    expect(`${(await waiting).data}`).toBe('first');

    expect(await peer.ask('take 0.1')).toBe('nothing');
    const theirs = peer.ask('take 20');
    await Promise.all([second.done(), (await waiting).done(), third.release()]);
    expect([await theirs, await peer.ask('consume')]).toEqual(['third', 'consumed']);
    expect([await childrenOf(zk, `${path}/entries`), await childrenOf(zk, `${path}/taken`)]).toEqual([[], []]);
  });

  test('gives each item to one side', async () => {
    const { peer, zk, path } = await meet('kazoo');
    const queue = new WorkQueue(zk, path);
    const values = Array.from({ length: 200 }, (_, index) => `item-${index}`);
    await Promise.all(values.map((value) => queue.put(value)));
    await Promise.all([0, 1].map(() => queue.put('stop', { priority: 999 })));
    const theirs = peer.ask('drain');
    const ours = [];
    for (;;) {
      const item = await queue.take();
      await item.done();
      if (`${item.data}` === 'stop') break;
      ours.push(`${item.data}`);
    }
    expect([...ours, ...(await theirs).split(',')].sort()).toEqual(values.sort());
    expect(ours.length).toBeGreaterThan(0);
  });
});
