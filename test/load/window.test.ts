// A holder whose own requests fill its link. The sizes are a few hundredths of what the link moves in a session timeout.
import { expect, test } from 'vitest';
import { isConfigRead } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { connect, Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { clientIn, proxiedIn } from '../faults/scene.js';
import { countEvents, freshPath, useServer } from '../support/fixture.js';

const rig = useServer();
const SESSION = { sessionTimeoutMs: 6000 };
const BYTES_PER_SECOND = 400_000;
const NODE_BYTES = 50_000;
/** Together they keep the link busy for longer than a session timeout. */
const CALLS = 56;

const times = (count, call) => Promise.all(Array.from({ length: count }, (_, index) => call(index)));

async function slowClient(context) {
  const other = await clientIn(context, rig.server.address);
  const { path } = await other.create(freshPath(), Buffer.alloc(NODE_BYTES));
  const client = await proxiedIn(context, rig.server.port, SESSION);
  client.proxy.limit(BYTES_PER_SECOND);
  return { ...client, other, path };
}

function mostInFlight(frames) {
  let [inFlight, most] = [0, 0];
  for (const { direction, opcode } of frames) {
    if (opcode !== Op.event) inFlight += direction === 'toServer' ? 1 : -1;
    most = Math.max(most, inFlight);
  }
  return most;
}

test.concurrent.for([
  ['reads', (zk, path) => zk.getData(path)],
  ['writes', (zk, path) => zk.setData(path, Buffer.alloc(NODE_BYTES))],
])('a holder keeps its lock and its connection while large %s fill the link', async ([, call], context) => {
  const { zk, proxy, path } = await slowClient(context);
  const grant = await new Lock(zk, freshPath()).acquire();
  await times(CALLS, () => call(zk, path));
  expect([grant.held, proxy.connectionCount]).toEqual([true, 1]);
});

test.concurrent('a lock that is asked for behind large reads passes them, and its release does not', async (context) => {
  const { zk, other, path } = await slowClient(context);
  const lock = (await other.create(freshPath())).path;
  await zk.getData(path);
  let read = 0;
  const reads = times(CALLS, () => zk.getData(path).then(() => read++));
  const grant = await new Lock(zk, lock).acquire();
  expect(read).toBeLessThan(CALLS);
  const next = new Lock(other, lock).withLock(() => other.setData(path, 'changed'));
  const lastRead = zk.getData(path);
  await Promise.all([grant.release(), next, reads]);
  expect((await lastRead).data.length).toBe(NODE_BYTES);
});

test('large replies that come unexpectedly cost a connection, but not the lock or a read', async (context) => {
  const { zk, proxy, other, path } = await slowClient(context);
  const small = (await other.create(freshPath(), 'small')).path;
  const grant = await new Lock(zk, freshPath()).acquire();
  const expiries = countEvents(zk, 'expired');
  const order = [];
  const read = (index) => zk.getData(index < 500 ? small : path).then(() => order.push(index));
  await times(500 + CALLS, read);
  expect(order).toEqual(order.map((_, index) => index));
  expect([grant.held, proxy.connectionCount, expiries.count]).toEqual([true, 2, 0]);
});

test.concurrent('a holder that needs a proof of two hops leaves replies that keep its pings waiting', async (context) => {
  const { proxy, path } = await slowClient(context);
  const NO_AUTH = -102;
  void proxy.fail(isConfigRead, NO_AUTH);
  const zk = await connect(proxy.address, SESSION);
  context.onTestFinished(() => zk.close());
  const grant = await new Lock(zk, freshPath()).acquire();
  // Five replies let 17 reads go at once, which block the link for a third of the session timeout.
  for (let count = 0; count < 5; count++) await zk.getData('/');
  await times(CALLS, () => zk.getData(path));
  expect(grant.held).toBe(true);
});

test.concurrent("a lock does not narrow the window for a holder's small reads", async (context) => {
  const { zk, proxy } = await proxiedIn(context, rig.server.port);
  const grant = await new Lock(zk, freshPath()).acquire();
  proxy.delay(100);
  await Promise.all([times(3000, () => zk.getData('/')), grant.release()]);
  expect(mostInFlight(proxy.frames)).toBeGreaterThan(512);
  expect(proxy.frames.findLast(({ opcode }) => opcode === Op.getData || opcode === Op.delete).opcode).toBe(Op.delete);
});

test.concurrent('a lock does not pass the write that makes its directory', async (context) => {
  const { zk, proxy } = await proxiedIn(context, rig.server.port);
  const path = freshPath();
  await Promise.all([times(600, () => zk.exists('/')), zk.create(path, 'mine'), new Lock(zk, path).acquire()]);
  expect(proxy.frames.find(({ opcode }) => opcode === Op.create2).path).toBe(path);
});

test.concurrent('an idle client only pings, yet its first acquire needs only one probe', async (context) => {
  const other = await clientIn(context, rig.server.address);
  const { path } = await other.create(freshPath());
  const { zk, proxy } = await proxiedIn(context, rig.server.port, SESSION);
  const sent = () => proxy.frames.filter(({ request }) => !request).map(({ opcode }) => opcode);
  const leaseEnd = performance.now() + SESSION.sessionTimeoutMs;
  await until("the handshake's lease to end", () => performance.now() > leaseEnd);
  expect(sent().filter((opcode) => opcode !== Op.ping)).toEqual([Op.handshake, Op.getData]);
  proxy.takeFrames();
  const probesAtGrant = await new Lock(zk, path).withLock(() => sent().filter((opcode) => opcode === Op.multi).length);
  // A holder's next probe may be on its way.
  expect(probesAtGrant).toBeLessThanOrEqual(2);
});

test.concurrent('a close ends the session although writes are waiting', async (context) => {
  const { zk, proxy, other, path } = await slowClient(context);
  const grant = await new Lock(zk, freshPath()).acquire();
  const writes = times(CALLS, () => zk.setData(path, Buffer.alloc(NODE_BYTES)).catch(({ code }) => code));
  await zk.close();
  expect(await writes).toContain('CLOSED');
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.closeSession)).toHaveLength(2);
  expect(await other.exists(grant.path)).toBeNull();
});
