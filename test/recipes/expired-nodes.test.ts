import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock } from '../../src/index.js';
import { freshPath, quiet, reconnected, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer();

test('a waiter that gives up its other nodes on hearing of an expiry deletes nothing from the next session', async () => {
  const [{ zk, proxy }, other] = [await rig.connectProxied(), await rig.connect()];
  const paths = [freshPath(), freshPath()];
  // After a release the client has a remover, which then hears of the expiry before the queues do.
  await new Lock(zk, freshPath()).withLock(() => {});
  const blocker = await new MultiLock(other, paths).acquire();
  const waiter = new MultiLock(zk, paths).acquire();
  await untilChildren(other, paths[1], 2);
  await quiet(zk);
  proxy.takeFrames();
  const former = zk.sessionId;

  await Promise.all([reconnected(zk), proxy.expireSession()]);
  await blocker.release();
  await waiter;
  expect(zk.sessionId).not.toBe(former);
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.delete).map(({ path }) => path)).toEqual([]);
});
