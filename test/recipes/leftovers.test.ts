// An acquire that is cut short leaves no node, and no directory that the server would never sweep.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock, OwnerLock, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, settle, track, useServer } from '../support/fixture.js';

const rig = useServer({ containerSweepMs: 100 });
const _NO_AUTH = -102;
const GARBLED_LENGTH = Buffer.from([0x7f, 0, 0, 0]);
const request = (wanted) => (frame) => frame.direction === 'toServer' && frame.opcode === wanted;

test.each([
  ['Lock', (zk, path) => new Lock(zk, `${path}/job`)],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, `${path}/job`, { taskId: 1 })],
])('a %s that is aborted while its directory is made leaves no container behind', async (_, lockOn) => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const controller = new AbortController();
  const making = proxy.holdFrom(({ opcode }) => opcode === Op.createContainer);
  const waiter = lockOn(zk, path).acquire({ signal: controller.signal });
  await making;
  controller.abort('stop');
  await expect(waiter).rejects.toBe('stop');
  proxy.release();
  await settle(zk);
  expect(await childrenOf(zk, `${path}/job`)).toEqual([]);
  await until('the sweep', async () => !(await zk.exists(path)));
});

test.each([
  ['a delete', Op.delete, {}],
  ['the create of a lingering acquire that was aborted', Op.create2, { linger: true }],
])('a garbled length in place of the reply to %s leaves no node', async (_, opcode, options) => {
  const [other, { zk, proxy }] = [await rig.connect(), await rig.connectProxied()];
  const path = freshPath();
  await zk.create(path, null);
  const stop = new AbortController();
  const held = proxy.holdFrom(request(opcode));
  const run = track(new Lock(zk, path, options).withLock(() => {}, { signal: stop.signal }));
  await held;
  stop.abort();
  proxy.inject(GARBLED_LENGTH);
  await once(zk, 'state');
  proxy.cut();
  await proxy.heal();
  await run.catch(() => {});
  await settle(zk);
  expect(await new Lock(other, path).tryAcquire()).not.toBeNull();
});

test.each(['b', 'b/c'])('a MultiLock that is refused at %s leaves no directory that is never swept', async (denied) => {
  const zk = await rig.connect();
  const root = freshPath();
  await zk.create(root, null);
  await zk.create(`${root}/b`, null, { acl: [{ scheme: 'world', id: 'anyone', perms: Permission.READ }] });
  const lock = new MultiLock(zk, [`${root}/a`, `${root}/${denied}`]);
  await expect(lock.acquire()).rejects.toMatchObject({ code: 'NO_AUTH' });
  await settle(zk);
  await until('the sweep', async () => !(await zk.exists(`${root}/a`)));
});
