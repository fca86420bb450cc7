// A write that is on its way up from an observer is not refused when its session moves to that observer's master.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Ensemble, type Member, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import type { Relay } from '../../rig/relay.js';
import { Lock, MultiLock, OwnerLock, Permission, register } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, connectFor, freshPath, proxyFor, reconnected, settle, track } from '../support/fixture.js';

let ensemble: Ensemble, leader: Member, master: Member, observer: Member, uplink: Relay;

beforeAll(async () => {
  ensemble = await startEnsemble({ observerMasters: true, tickTime: 1000, syncLimit: 60, containerSweepMs: 100 });
  ({
    leader,
    followers: [master],
  } = await ensemble.untilServing());
  ({ observer, uplink } = await ensemble.addObserver(master));
}, 120_000);
afterAll(() => ensemble?.stop());

const CREATE = [Op.create2, Op.multi];
const DELETE = [Op.delete, Op.multi];
const UPDATE = [Op.setData, Op.multi];

async function scene() {
  const proxy = await proxyFor(observer.port);
  const zk = await connectFor(proxy.address, { sessionTimeoutMs: 10_000, tickTimeMs: 1000 });
  const [bystander, operator] = [await connectFor(observer.address), await connectFor(leader.address)];
  const { path: directory } = await operator.create(freshPath());
  await zk.sync('/');
  return {
    zk,
    operator,
    directory,
    /** Leaves the write that `act` causes on the observer's link, and moves the client to the master. */
    async strand(opcodes, act) {
      // A probe is a multi too, but has only a check.
      const isWrite = ({ opcode, direction, bytes }) =>
        direction === 'toServer' && opcodes.includes(opcode) && !(opcode === Op.multi && bytes.readInt32BE(12) === 13);
      const held = proxy.holdFrom(isWrite);
      const result = track(act());
      await held;
      uplink.hold();
      proxy.release();
      await settle(bystander);
      proxy.retarget(master.port);
      await Promise.all([reconnected(zk), proxy.cut()]);
      return { result };
    },
    /** The link keeps its order, so the stranded write has been dealt with when a later one is answered. */
    async deliver() {
      uplink.release();
      await bystander.setData(directory, 'later');
      await Promise.all([zk.sync('/'), operator.sync('/')]);
    },
  };
}

test.each([
  ['Lock', (zk, directory) => new Lock(zk, directory)],
  ['keyed Lock', (zk, directory) => new Lock(zk, directory, { key: 'k' })],
  ['MultiLock', (zk, directory) => new MultiLock(zk, [directory])],
  ['OwnerLock', (zk, directory) => new OwnerLock(zk, `${directory}/x`, { owner: `${zk.sessionId}` })],
])("a %s's create that arrives after its turn is over leaves no orphan", async (_, open) => {
  const { zk, operator, directory, strand, deliver } = await scene();
  const { result } = await strand(CREATE, () => open(zk, directory).withLock(() => {}));
  await result;
  await operator.sync('/');
  const before = await operator.exists(directory);
  await deliver();
  expect((await operator.exists(directory)).cversion).toBeGreaterThan(before.cversion);
  await open(operator, directory).withLock(() => {});
  await until('the directory to be empty', async () => (await childrenOf(operator, directory)).length === 0);
});

test("a registration's create that arrives after its close leaves no orphan", async () => {
  const { zk, operator, directory, strand, deliver } = await scene();
  const { result } = await strand(CREATE, () => register(zk, `${directory}/me`));
  await (await result).close();
  await deliver();
  await until('the late node to come and go', async () => (await operator.exists(directory)).cversion === 4);
  expect(await childrenOf(operator, directory)).toEqual([]);
});

test.each(['the same node', 'a node that was made anew'])(
  'an update that arrives late does not put old data back into %s',
  async (target) => {
    const { zk, operator, directory, strand, deliver } = await scene();
    const path = `${directory}/me`;
    const me = await register(zk, path, 'first');
    await (await strand(UPDATE, () => me.update('second'))).result;
    if (target === 'the same node') await me.update('third');
    else await me.close().then(() => register(zk, path, 'third'));
    await deliver();
    expect(String((await operator.getData(path)).data)).toBe('third');
  },
);

test.each(['its own', 'another'])(
  "a registration's late delete leaves the next one's node, of %s session",
  async (whose) => {
    const { zk, operator, directory, strand, deliver } = await scene();
    const path = `${directory}/me`;
    const first = await register(zk, path);
    await strand(DELETE, () => first.close());
    const successor = whose === 'its own' ? zk : operator;
    await register(successor, path);
    const { czxid } = await successor.exists(path);
    await deliver();
    expect((await operator.exists(path))?.czxid).toBe(czxid);
  },
);

test("a registration's update that arrives late leaves the data of another session's", async () => {
  const { zk, operator, directory, strand, deliver } = await scene();
  const path = `${directory}/me`;
  const me = await register(zk, path, 'first');
  await (await strand(UPDATE, () => me.update('second'))).result;
  await me.close();
  await register(operator, path, 'theirs');
  await deliver();
  expect(String((await operator.getData(path)).data)).toBe('theirs');
});

test("a keyed lock's release that arrives late leaves the next holder's node, though its directory is a container", async () => {
  const { zk, operator, directory, strand, deliver } = await scene();
  const path = `${directory}/locks`;
  const neighbour = await new OwnerLock(operator, `${path}/x`, { owner: 'neighbour' }).acquire();
  const first = await new Lock(zk, path, { key: 'k' }).acquire();
  await neighbour.release();
  await strand(DELETE, () => first.release());
  await until('the node to go', async () => !(await operator.exists(first.path)));
  for (const witness of ['a', 'b']) {
    await new Lock(operator, `${directory}/${witness}`).withLock(() => {});
    await until('a sweep', async () => !(await operator.exists(`${directory}/${witness}`)));
  }
  const theirs = new Lock(operator, path, { key: 'k' });
  let next = await theirs.acquire();
  while (next.path < first.path) next = await next.release().then(() => theirs.acquire());
  await deliver();
  expect([next.held, (await operator.exists(next.path))?.czxid]).toEqual([true, next.token]);
  await next.release();
  expect(await childrenOf(operator, path)).toEqual([expect.stringMatching(/^pin-[\da-f]{16}$/)]);
});

test("a keyed lock's release leaves no pin if it was applied, even though its reply was lost", async () => {
  const { operator, directory } = await scene();
  const proxy = await proxyFor(observer.port);
  const zk = await connectFor(proxy.address);
  const grant = await new Lock(zk, directory, { key: 'k' }).acquire();
  await Promise.all([reconnected(zk), proxy.drop(({ opcode }) => opcode === Op.delete, 'reply'), grant.release()]);
  await settle(zk);
  await operator.sync('/');
  expect(await childrenOf(operator, directory)).toEqual([]);
});

test("a throttled receipt does not leave a registration's update unguarded", async () => {
  const { operator, directory } = await scene();
  const proxy = await proxyFor(observer.port);
  const me = await register(await connectFor(proxy.address), `${directory}/me`, 'first');
  const THROTTLED = -127;
  await Promise.all([proxy.fail(({ opcode }) => opcode === Op.create2, THROTTLED), me.update('second')]);
  await operator.sync('/');
  expect(String((await operator.getData(me.path)).data)).toBe('second');
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.setData)).toEqual([]);
});

test('a registration that can have no receipt is still updated and closed', async () => {
  const { operator, directory } = await scene();
  const acl = [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }];
  const { path: receiptsPath } = await operator.create(freshPath(), null, { acl });
  const zk = await connectFor(observer.address, { receiptsPath });
  const me = await register(zk, `${directory}/me`, 'first');
  await me.update('second');
  expect(String((await zk.getData(me.path)).data)).toBe('second');
  await me.close();
  expect(await childrenOf(zk, directory)).toEqual([]);
});

test("an OwnerLock's release that arrives late does not delete its next grant", async () => {
  const { zk, operator, directory, strand, deliver } = await scene();
  const lock = new OwnerLock(zk, `${directory}/x`, { owner: 'me' });
  const first = await lock.acquire();
  await strand(DELETE, () => first.release());
  const next = await lock.acquire();
  await deliver();
  expect([next.held, (await operator.exists(next.path))?.czxid]).toEqual([true, next.token]);
  await next.release();
  expect(await childrenOf(zk, directory)).toEqual([]);
});
