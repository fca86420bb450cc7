import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock, register } from '../../src/index.js';
import { freshPath, isLockCreate, quiet, reconnected, useServer } from '../support/fixture.js';

const rig = useServer();
const [NO_AUTH, THROTTLED] = [-102, -127];
const readsConfig = ({ direction, path }) => direction === 'toServer' && path === '/zookeeper/config';

test.for([
  { name: 'Lock', open: (zk, path) => new Lock(zk, path) },
  { name: 'MultiLock', open: (zk, path) => new MultiLock(zk, [path, `${path}-b`]) },
])('a $name does not look out for a create that the server never ran', async ({ open }) => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const lock = open(zk, path);
  await zk.create(path, null);
  await zk.create(`${path}-b`, null);
  const other = await new Lock(zk, freshPath()).acquire();
  // A client that cannot read the configuration has to assume that its writes can arrive late.
  const hidden = proxy.fail(readsConfig, NO_AUTH);
  proxy.cut();
  await hidden;
  await quiet(zk);

  // The release runs ahead of the throttled create, so the client leaves the connection.
  const isBack = reconnected(zk);
  void proxy.fail(isLockCreate, THROTTLED);
  const [grant] = await Promise.all([lock.acquire(), other.release(), isBack]);
  await quiet(zk);
  await grant.release();
  const listings = proxy.frames.filter(
    ({ direction, opcode }) => direction === 'toServer' && opcode === Op.getChildren,
  );
  expect(listings.length).toBeGreaterThan(0);
  // The last byte of a listing's request asks for a watch.
  expect(listings.filter(({ bytes }) => bytes.at(-1) === 1)).toEqual([]);
});

test('a registration does not look out for a create that the server never ran', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  await zk.create(path, null);
  const other = await new Lock(zk, freshPath()).acquire();
  const hidden = proxy.fail(readsConfig, NO_AUTH);
  proxy.cut();
  await hidden;
  await quiet(zk);

  const throttled = proxy.fail(isLockCreate, THROTTLED);
  const registering = register(zk, `${path}/member`);
  await throttled;
  await Promise.all([reconnected(zk), other.release(), registering]);
  await quiet(zk);
  expect(proxy.frames.filter((frame) => frame.opcode === Op.getChildren && frame.path === path)).toEqual([]);
});

test('a MultiLock does not look out for a create that was refused for a missing directory', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const path = freshPath();
  const cut = proxy.drop(({ opcode }) => opcode === Op.exists);
  void proxy.fail(readsConfig, NO_AUTH);
  await Promise.all([new MultiLock(zk, [path]).withLock(() => quiet(zk)), cut]);
  const listings = proxy.frames.filter(
    ({ direction, opcode }) => direction === 'toServer' && opcode === Op.getChildren,
  );
  expect([proxy.connectionCount, listings.filter(({ bytes }) => bytes.at(-1) === 1)]).toEqual([2, []]);
});
