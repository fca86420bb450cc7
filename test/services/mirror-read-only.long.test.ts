import { expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../rig/ensemble.js';
import { Op } from '../../rig/proxy.js';
import { mirror } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, proxyFor, settle, track } from '../support/fixture.js';

test('on a server without a quorum a mirror loads, sends no sync, and is not current until there is one', async () => {
  const ensemble = await startEnsemble({
    properties: { 'readonlymode.enabled': true },
    config: ['localSessionsEnabled=true', 'localSessionsUpgradingEnabled=true'],
  });
  onTestFinished(() => ensemble.stop());
  const { leader, followers } = await ensemble.untilServing();
  const writer = await connectFor(leader.address);
  await writer.create('/settings/a', 'old', { parents: true });
  await writer.close();
  await Promise.all(followers.map((member) => member.kill()));
  await until('the last server to turn read-only', async () => (await leader.mode()) === 'read-only');

  const proxy = await proxyFor(leader.port);
  const zk = await connectFor(proxy.address, { readOnly: true });
  const tree = await mirror(zk, '/settings');
  const catchingUp = track(tree.caughtUp());
  await settle(zk);
  expect([zk.isStale, tree.isCurrent, catchingUp.state]).toEqual([true, false, 'pending']);
  expect(`${tree.get('/settings/a').data}`).toBe('old');

  await followers[0].start();
  await catchingUp;
  expect([zk.isStale, tree.isCurrent]).toEqual([false, true]);
  const changes = tree.changes();
  await (await connectFor(followers[0].address)).setData('/settings/a', 'new');
  expect((await changes.next()).value).toMatchObject({ type: 'dataChanged', path: '/settings/a' });
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.sync)).toEqual([]);
});
