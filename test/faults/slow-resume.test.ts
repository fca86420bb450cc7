import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock } from '../../src/index.js';
import { freshPath, quiet, reconnected, track, untilState, useServer } from '../support/fixture.js';

const rig = useServer();
const T = 4000;

test('a stall, a drop and a slow resume leave no orphan of a lock that was released meanwhile', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: T });
  const { sessionId } = zk;
  // This one keeps the lease in use throughout.
  await new Lock(zk, freshPath()).acquire();
  const owned = await new OwnerLock(zk, `${freshPath()}/owner`, { owner: 'me' }).acquire();
  const lingering = new Lock(zk, freshPath(), { linger: { idleMs: 60_000 } });
  await lingering.withLock(() => quiet(zk));
  await proxy.nextFrame(({ opcode, direction }) => opcode === Op.ping && direction === 'toClient');

  proxy.hold('toClient');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.55 * T);
  await proxy.nextFrame(({ opcode, direction }) => opcode === Op.multi && direction === 'toServer');
  // Its caller makes the lingering lock ask for the lease as the connection drops.
  track(lingering.acquire());
  const resumed = reconnected(zk);
  proxy.cut();
  proxy.release();
  proxy.delay(0.2 * T, 'toClient');
  await untilState(zk, 'reconnecting');
  await owned.release();
  await resumed;
  proxy.delay(0);
  await quiet(zk);
  expect([zk.sessionId, await zk.exists(owned.path)]).toEqual([sessionId, null]);
});
