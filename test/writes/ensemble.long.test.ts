// Writes that are still on their way when the client has moved to another server.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Ensemble, startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { connectFor, failureOf, freshPath, proxyFor } from '../support/fixture.js';
import { addJob, isAttempt } from './support.js';

const STALL_MS = 1500;
const OPTIONS = { sessionTimeoutMs: 60_000, connectTimeoutMs: 60_000 };
let ensemble: Ensemble;

beforeAll(async () => {
  // After each flush of its log, a server holds the next one back for this long.
  const properties = { 'zookeeper.flushDelay': STALL_MS, 'zookeeper.maxWriteQueuePollTime': STALL_MS };
  ensemble = await startEnsemble({ properties, observerMasters: true, syncLimit: 60 });
}, 120_000);
afterAll(() => ensemble?.stop());

function untilOutstanding(server, count) {
  const outstanding = async () => Number(/Outstanding: (\d+)/.exec(await server.command('srvr'))[1]);
  return until('the server to have taken the requests in', async () => (await outstanding()) >= count);
}

test('after a cut during a create, a read on another follower shows it, though the logs are stalled', async () => {
  const [first, second] = await ensemble.followers();
  const proxy = await proxyFor(first.port);
  const zk = await connectFor(proxy.address, OPTIONS);
  const { path } = await zk.create(freshPath());
  const forwarded = proxy.nextFrame(({ opcode }) => opcode === Op.create2);
  const error = failureOf(zk.create(`${path}/job-`, null, { sequential: true }));
  await forwarded;
  await untilOutstanding(first, 1);
  proxy.retarget(second.port);
  proxy.cut();
  expect((await error).code).toBe('CONNECTION_LOSS');
  expect(await zk.getChildren(path)).toHaveLength(1);
});

test('an attempt that arrives late, from an observer, is not applied beside the one that replaced it', async () => {
  const [master] = await ensemble.followers();
  const { observer, uplink } = await ensemble.addObserver(master);
  const proxy = await proxyFor(observer.port);
  const [zk, witness] = await Promise.all([connectFor(proxy.address, OPTIONS), connectFor(observer.address, OPTIONS)]);
  const [jobs, plain] = [freshPath(), freshPath()];
  await zk.commit([{ op: 'create', path: jobs }]);

  uplink.hold();
  const forwarded = proxy.nextFrame(isAttempt);
  const lost = failureOf(zk.create(plain));
  const commit = zk.commit(addJob(jobs));
  await forwarded;
  await untilOutstanding(observer, 2);
  proxy.retarget(master.port);
  proxy.cut();
  await Promise.all([commit, lost]);
  expect(await zk.exists(plain)).toBeNull();
  uplink.release();
  // This goes up the same link, behind the late writes. The plain create shows that they were let through.
  await witness.multi([{ op: 'check', path: plain }]);
  expect(await witness.getChildren(jobs)).toHaveLength(1);
}, 120_000);
