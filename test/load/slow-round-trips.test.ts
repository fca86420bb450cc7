// On a slow link one of the lease's requests is always in flight, and nothing may wait for that to end.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { freshPath, useServer } from '../support/fixture.js';

const rig = useServer({ tickTime: 500 });
const T = 6000;
const request = (wanted) => (frame) => frame.direction === 'toServer' && frame.opcode === wanted;

test('a throttled release is sent again, and a create that does not fit is refused', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: T, maxEphemeralBytes: 300 });
  const [kept, released] = [await new Lock(zk, freshPath()).acquire(), await new Lock(zk, freshPath()).acquire()];
  proxy.delay(T / 40);
  for (const _ of [1, 2]) await proxy.nextFrame(request(Op.multi));
  const throttled = proxy.fail(request(Op.delete), -127);
  await Promise.all([released.release(), throttled]);
  expect(await zk.exists(released.path)).toBeNull();
  const tooMuch = zk.create(freshPath('x'.repeat(300)), null, { ephemeral: true });
  await expect(tooMuch).rejects.toMatchObject({ code: 'SESSION_FULL' });
  expect(kept.held).toBe(true);
});

test('a holder leaves a server that falls silent before the first probe, in time to keep its lock', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: T });
  const reasons = [];
  const onState = ({ state, reason }) => state === 'reconnecting' && reasons.push(reason);
  subscribe('zk-baton:state', onState);
  onTestFinished(() => void unsubscribe('zk-baton:state', onState));
  await new Lock(zk, freshPath()).acquire();
  await proxy.holdFrom(request(Op.sync));
  await once(zk, 'state');
  // The client's own account of how long it waited. An idle client waits for T/2.
  expect(Number(/silent for (\d+) ms/.exec(reasons[0])[1])).toBeLessThan(T / 2);
  await proxy.heal();
});

test('calls that wait only for the sake of the lease are sent before a close', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const path = freshPath();
  await zk.create(path, 'before');
  await zk.create(freshPath(), null, { ephemeral: true });
  const calls = [...Array.from({ length: 20 }, () => zk.getData(path)), zk.setData(path, 'after')];
  await Promise.all([...calls, zk.close()]);
  expect(String((await other.getData(path)).data)).toBe('after');
});
