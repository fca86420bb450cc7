import { once } from 'node:events';
import { expect, test } from 'vitest';
import { startServer } from '../../rig/server.js';
import { Election } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { aborted, freshPath, quiet, track, untilState, useServer } from '../support/fixture.js';
import { proxiedIn } from './scene.js';

const rig = useServer();
const SHORT_SESSION = { sessionTimeoutMs: 3000 };
const LONG_SESSION = { sessionTimeoutMs: 30_000 };

/** Three replicas that each call `run` once and do nothing else. */
async function startReplicas(context, server, options) {
  const path = freshPath('election');
  const history = [];
  const start = async (identity) => {
    const { zk, proxy } = await proxiedIn(context, server.port, options);
    const stop = new AbortController();
    const replica = { identity, zk, proxy, stop, isLeading: false, election: new Election(zk, path, { identity }) };
    const lead = async (grant) => {
      history.push({ event: 'start', token: grant.token });
      replica.isLeading = true;
      grant.signal.addEventListener('abort', () => history.push({ event: 'told to stop', token: grant.token }));
      await aborted(grant.signal);
      replica.isLeading = false;
    };
    return Object.assign(replica, { run: track(replica.election.run(lead, { signal: stop.signal })) });
  };
  const replicas = await Promise.all(['a', 'b', 'c'].map(start));

  /** Waits until each of `standing` has one node of its current session, and returns the only one that leads. */
  async function settledLeader(standing = replicas) {
    const [{ zk, election }] = standing;
    await Promise.all(standing.map((replica) => quiet(replica.zk)));
    const sessions = () => standing.map((replica) => replica.zk.sessionId).sort();
    await until('every replica to stand, and one to lead', async () => {
      const names = await zk.getChildren(path).catch(() => []);
      const stats = await Promise.all(names.map((name) => zk.exists(`${path}/${name}`)));
      const owners = stats.map((stat) => stat?.ephemeralOwner).sort();
      return String(owners) === String(sessions()) && standing.some(({ isLeading }) => isLeading);
    });
    const leaders = replicas.filter(({ isLeading }) => isLeading);
    expect(leaders.map(({ identity }) => identity)).toEqual([(await election.leader()).identity]);
    return leaders[0];
  }

  /** Each leader steps down in turn, which shows that the followers really are in the running. */
  async function expectOrderlySuccession() {
    expect(replicas.map(({ run }) => run.state)).toEqual(['pending', 'pending', 'pending']);
    for (let standing = replicas; standing.length > 0; ) {
      const leader = await settledLeader(standing);
      leader.stop.abort();
      await expect(leader.run).rejects.toBe(leader.stop.signal.reason);
      standing = standing.filter((replica) => replica !== leader);
    }
    const tokens = [...new Set(history.map(({ token }) => token))].sort((a, b) => Number(a - b));
    expect(history).toEqual(tokens.flatMap((token) => ['start', 'told to stop'].map((event) => ({ event, token }))));
  }

  return { replicas, history, leader: await settledLeader(), settledLeader, expectOrderlySuccession };
}

const VICTIMS = {
  'the leader': ({ leader }) => [leader],
  'both followers': ({ replicas, leader }) => replicas.filter((replica) => replica !== leader),
  'all three': ({ replicas }) => replicas,
};

test.concurrent.for(Object.keys(VICTIMS))(
  'an outage of %s that is shorter than the session changes nothing',
  async (who, context) => {
    const fleet = await startReplicas(context, rig.server, LONG_SESSION);
    const victims = VICTIMS[who](fleet);
    for (const { proxy } of victims) proxy.refuse();
    for (const { zk } of victims) await untilState(zk, 'reconnecting');
    for (const { proxy } of victims) await proxy.heal();
    expect(await fleet.settledLeader()).toBe(fleet.leader);
    expect(fleet.history).toHaveLength(1);
    await fleet.expectOrderlySuccession();
  },
);

test.concurrent.for(Object.keys(VICTIMS))(
  'after an outage of %s that is longer than the session, one leads and the others stand again',
  async (who, context) => {
    const fleet = await startReplicas(context, rig.server, SHORT_SESSION);
    const victims = VICTIMS[who](fleet);
    for (const { proxy } of victims) proxy.silence();
    await Promise.all(victims.map(({ zk }) => once(zk, 'expired')));
    expect(victims.filter(({ isLeading }) => isLeading)).toEqual([]);
    const spared = fleet.replicas.filter((replica) => !victims.includes(replica));
    if (spared.length > 0) await fleet.settledLeader(spared);
    for (const { proxy } of victims) await proxy.heal();
    await fleet.expectOrderlySuccession();
  },
);

test.concurrent('one leads and the others stand again after the server was dead past the session', async (context) => {
  const server = await startServer();
  context.onTestFinished(() => server.stop());
  const fleet = await startReplicas(context, server, SHORT_SESSION);
  await Promise.all([...fleet.replicas.map(({ zk }) => once(zk, 'expired')), server.kill()]);
  expect(fleet.leader.isLeading).toBe(false);
  // The server brings the old sessions back, with their nodes, for one more timeout.
  await server.restart();
  await fleet.expectOrderlySuccession();
});
