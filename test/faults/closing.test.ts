import { expect, test } from 'vitest';
import { Op, startProxy } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { failureOf, freshPath, useServer } from '../support/fixture.js';
import { clientIn, Scene, startChild } from './scene.js';

const rig = useServer();
const isHandshake = ({ opcode }) => opcode === Op.handshake;

/** What the child may ask for. Each resolves once the client is in the state that it causes. */
const FAULTS = {
  cut: (proxy) => proxy.cut(),
  expire: (proxy) => proxy.expireSession(),
  silence: (proxy) => proxy.silence(),
  stallHandshake: (proxy) => Promise.all([proxy.holdFrom(isHandshake), proxy.cut()]),
  /** After four attempts the client pauses for 200 ms or more. */
  async turnAway(proxy) {
    proxy.cut();
    for (let attempt = 0; attempt < 4; attempt++) await proxy.drop(isHandshake);
    proxy.drop(isHandshake);
  },
};

test.concurrent.for([
  { moment: 'in a state listener' },
  { moment: 'in an expired listener' },
  { moment: 'in a watch listener', endsSession: true },
  { moment: 'in back-off' },
  { moment: 'in the handshake' },
  { moment: 'on a silent link' },
  { moment: 'twice', endsSession: true },
])(
  'close $moment is final, settles within 3 s, and lets the process exit',
  async ({ moment, endsSession }, context) => {
    const proxy = await startProxy(rig.server.port);
    context.onTestFinished(() => proxy.stop());
    const root = freshPath();
    const { child, next, exit } = startChild(context, 'closing.ts', [proxy.address, moment, root]);
    let connectionsAtClose = 0;
    let message = await next();
    for (; message.request; message = await next()) {
      if (message.request === 'noteClosed') connectionsAtClose = proxy.connectionCount;
      else await FAULTS[message.request](proxy);
      child.send('done');
    }

    expect(message).toEqual({
      settled: 'in time',
      statesFromClose: ['closed'],
      state: 'closed',
      laterCall: 'CLOSED',
      waiters: ['CLOSED'],
      grants: ['LOCK_LOST'],
    });
    // The fault stays in force, so a socket or a timer left behind would keep the child alive.
    await until('the child to exit', () => child.exitCode !== null, 10_000);
    expect(await exit).toEqual([0, null]);
    expect(proxy.connectionCount).toBe(connectionsAtClose);
    if (!endsSession) return;
    const scene = Object.assign(new Scene(null, await clientIn(context, rig.server.address)), { root });
    expect(await scene.nodesOf({ sessionId: proxy.session.id })).toEqual([]);
  },
);

test('when the link drops during a close, an unanswered read is CLOSED, and a write stays unknown', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const held = proxy.holdFrom(({ direction, opcode }) => direction === 'toServer' && opcode === Op.create2);
  const calls = [zk.create(freshPath()), zk.getData('/')].map(failureOf);
  await held;
  const ending = proxy.nextFrame(({ opcode }) => opcode === Op.closeSession);
  const closing = zk.close();
  await ending;
  proxy.cut();
  await closing;
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(['CONNECTION_LOSS', 'CLOSED']);
});
