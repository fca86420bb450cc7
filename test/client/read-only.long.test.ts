import { expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { connect, Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, countEvents, failureOf, settle } from '../support/fixture.js';

test('a readOnly client reads from a minority, says so, and leaves it for a quorum', async () => {
  const ensemble = await startEnsemble({
    properties: { 'readonlymode.enabled': true },
    config: ['localSessionsEnabled=true', 'localSessionsUpgradingEnabled=true'],
  });
  onTestFinished(() => ensemble.stop());
  const { leader, followers } = await ensemble.untilServing();
  const [lonely] = followers;
  const writer = await connectFor(leader.address);
  await writer.create('/setting', 'old');
  const read = async (zk) => String((await zk.getData('/setting')).data);

  // Only the lonely server is in reach.
  leader.proxy.refuse();
  const servers = `${lonely.proxy.address},${leader.proxy.address}`;
  const veteran = await connectFor(servers, { readOnly: true, sessionTimeoutMs: 4000 });
  const expiries = countEvents(veteran, 'expired');
  await until('the setting to arrive', () => veteran.exists('/setting'));
  expect(veteran.isStale).toBe(false);
  ensemble.isolate(lonely);
  await until('the server to serve without a quorum', () => veteran.isStale, 60_000);
  await writer.setData('/setting', 'new');

  const newcomer = await connectFor(servers, { readOnly: true });
  for (const zk of [veteran, newcomer]) {
    expect([zk.isStale, await read(zk)]).toEqual([true, 'old']);
    for (const call of [zk.setData('/setting', 'mine'), zk.sync(), new Lock(zk, '/lock').acquire()].map(failureOf)) {
      expect((await call).code).toBe('NOT_READ_ONLY');
    }
  }
  expect(expiries.count).toBeGreaterThan(0);
  expect((await failureOf(connect(servers, { connectTimeoutMs: 1000 }))).code).toBe('CONNECT_FAILED');

  await leader.proxy.heal();
  for (const zk of [veteran, newcomer]) {
    await until('the client to find the quorum', () => zk.state === 'connected' && !zk.isStale);
    await settle(zk);
    expect(await read(zk)).toBe('new');
  }
  const opcodes = [lonely, leader].flatMap(({ proxy }) => proxy.frames.map(({ opcode }) => opcode));
  expect(opcodes.filter((opcode) => [Op.sync, Op.multi, Op.setData, Op.create2].includes(opcode))).toEqual([]);
}, 180_000);
