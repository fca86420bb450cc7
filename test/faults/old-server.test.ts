// A relay turns chosen opcodes into one that no version knows, so the real server answers as an older one would.
import { expect, onTestFinished, test } from 'vitest';
import { frameSplitter } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { Relay } from '../../rig/relay.js';
import { Lock } from '../../src/index.js';
import { reservePort } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';
import { connectFor, failureOf, freshPath, isWork, proxyFor, quiet, useServer } from '../support/fixture.js';
import { RECIPES } from './recipes.js';
import { Scene } from './scene.js';

const rig = useServer();
const NO_SUCH_OPCODE = 9999;
const UNIMPLEMENTED = -6;
const SINCE_3_6 = [Op.multiRead, Op.getEphemerals, Op.getAllChildrenNumber, Op.setWatches2, Op.addWatch, Op.whoAmI];
const TOO_OLD = { code: 'UNIMPLEMENTED', message: expect.stringContaining('the server is too old') };

class AgeingRelay extends Relay {
  unknownOpcodes = [];

  protected override forwarder() {
    const split = frameSplitter();
    let frames = 0;
    const age = (frame) => {
      const isHandshake = frames++ === 0;
      if (!isHandshake && this.unknownOpcodes.includes(frame.readInt32BE(8))) frame.writeInt32BE(NO_SUCH_OPCODE, 8);
      return frame;
    };
    return (link, direction, chunk) =>
      link[direction].send(direction === 'toServer' ? Buffer.concat(split(chunk).map(age)) : chunk);
  }
}

async function clientOfOldServer(unknownOpcodes = SINCE_3_6) {
  const relay = Object.assign(new AgeingRelay(await reservePort(), rig.server.port), { unknownOpcodes });
  await relay.heal();
  onTestFinished(() => relay.stop());
  const proxy = await proxyFor(relay.port);
  const zk = await connectFor(proxy.address);
  const grant = await new Lock(zk, freshPath()).acquire();
  const timesSent = (opcode) => proxy.frames.filter((frame) => isWork(frame) && frame.opcode === opcode).length;
  const expectSettledAfter = async (connections) => {
    await quiet(zk);
    expect((await zk.exists(grant.path)).ephemeralOwner).toBe(zk.sessionId);
    expect([grant.held, proxy.connectionCount]).toEqual([true, connections]);
  };
  return { zk, proxy, timesSent, expectSettledAfter };
}

const CALLS = {
  multiRead: (zk) => zk.multiRead([{ op: 'getData', path: '/' }]),
  getEphemerals: (zk) => zk.getEphemerals(),
  getAllChildrenNumber: (zk) => zk.getAllChildrenNumber('/'),
  whoAmI: (zk) => zk.whoAmI(),
  addWatch: (zk) => zk.watch('/').next(),
};

test.for(Object.keys(CALLS))('an unknown %s gives a clear error and costs one reconnect in all', async (name) => {
  const { zk, timesSent, expectSettledAfter } = await clientOfOldServer();
  for (let call = 0; call < 3; call++) {
    expect(await failureOf(CALLS[name](zk))).toMatchObject(TOO_OLD);
    await expectSettledAfter(2);
  }
  expect([timesSent(Op[name]), timesSent(Op.setWatches2)]).toEqual([1, 0]);
});

test('a refusal that overtakes earlier replies goes to its own caller, and the others hear of a lost connection', () =>
  // The server decides whether it overtakes. Behind 300 writes it nearly always does.
  until('a refusal to overtake', async () => {
    const { zk, proxy, expectSettledAfter } = await clientOfOldServer();
    const { path } = await zk.create(freshPath());
    const write = () =>
      zk.setData(path, 'x').then(
        () => 'written',
        ({ code }) => code,
      );
    const writes = Array.from({ length: 300 }, write);
    expect(await failureOf(zk.whoAmI())).toMatchObject(TOO_OLD);
    const outcomes = await Promise.all(writes);
    await expectSettledAfter(2);

    const replies = proxy.frames.filter(({ request }) => [Op.setData, Op.whoAmI].includes(request?.opcode));
    const answeredBefore = replies.findIndex(({ err }) => err === UNIMPLEMENTED);
    expect(outcomes).toEqual(writes.map((_, index) => (index < answeredBefore ? 'written' : 'CONNECTION_LOSS')));
    return answeredBefore < writes.length;
  }));

test('an unknown setWatches2 ends the persistent watches with a clear error, and the one-shot ones live on', async () => {
  const { zk, proxy, timesSent, expectSettledAfter } = await clientOfOldServer([Op.setWatches2]);
  const { path } = await zk.create(freshPath());
  const events = [];
  await zk.getData(path, { watch: ({ type }) => events.push(type) });
  const streams = [zk.watch(freshPath()), zk.watch(freshPath(), { recursive: true })];
  await Promise.all(streams.map(({ ready }) => ready));

  proxy.cut();
  const drain = async (stream) => {
    for await (const { type } of stream) expect(type).toBe('missed');
  };
  for (const error of await Promise.all(streams.map((stream) => failureOf(drain(stream))))) {
    expect(error).toMatchObject(TOO_OLD);
  }
  await expectSettledAfter(3);
  proxy.cut();
  await expectSettledAfter(4);
  expect(timesSent(Op.setWatches2)).toBe(1);
  await zk.setData(path, 'new');
  await quiet(zk);
  expect(events).toEqual(['dataChanged']);
});

test('every recipe waits through a reconnect and is granted, on a server with only the opcodes of 3.5', async () => {
  const { zk, proxy, expectSettledAfter } = await clientOfOldServer();
  const other = await rig.connect();
  const scenes = RECIPES.map((recipe) => new Scene(recipe, other));
  await Promise.all(scenes.map((scene) => scene.takeSparePermits()));
  const rivals = await Promise.all(scenes.map((scene) => scene.acquireRival()));
  const waiters = scenes.map((scene) => scene.acquire(zk));
  for (const [index, scene] of scenes.entries()) await scene.untilWaiting(zk, waiters[index]);

  proxy.cut();
  await Promise.all(rivals.map((rival) => rival.release()));
  for (const [index, scene] of scenes.entries()) await scene.expectHolder(zk, await waiters[index]);
  await expectSettledAfter(2);
});
