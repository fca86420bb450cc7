import { expect, onTestFinished, test } from 'vitest';
import { startEnsemble } from '../../rig/ensemble.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, quiet } from '../support/fixture.js';

test('locks are kept while all three servers are replaced, with setServers or followConfig', async () => {
  const ensemble = await startEnsemble({ reconfigEnabled: true, skipACL: true, syncLimit: 40 });
  onTestFinished(() => ensemble.stop());
  const options = { sessionTimeoutMs: 60_000 };
  const told = await connectFor(ensemble.directConnectString, options);
  const following = await connectFor(ensemble.directConnectString, { ...options, followConfig: true });
  const stranded = await connectFor(ensemble.directConnectString, options);
  const grants = await Promise.all([told, following].map((zk) => new Lock(zk, freshPath()).acquire()));

  const members = [...ensemble.members];
  for (const leaving of ensemble.members) {
    const joining = await ensemble.addSpare(members);
    members.splice(0, 1);
    members.push(joining);
    await told.setServers(members.map(({ address }) => address).join());
    // The servers drop their clients when the leader changes, so the reply may be lost.
    await until('the reconfig', async () => {
      await told.reconfig({ members: members.map(({ serverLine }) => serverLine) }).catch(() => {});
      const { servers } = await told.getConfig();
      return servers.some((line) => line.startsWith(`server.${joining.id}=`));
    });
    await leaving.kill();
    await Promise.all([quiet(told), quiet(following)]);
  }

  for (const [index, zk] of [told, following].entries()) {
    expect([grants[index].held, (await zk.exists(grants[index].path)).ephemeralOwner]).toEqual([true, zk.sessionId]);
  }
  expect(stranded.state).toBe('reconnecting');
}, 240_000);
