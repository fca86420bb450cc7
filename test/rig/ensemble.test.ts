import { afterAll, beforeAll, expect, test } from 'vitest';
import { BareClient } from '../../rig/bare-client.js';
import { type Ensemble, startEnsemble } from '../../rig/ensemble.js';
import { until } from '../../src/testing/until.js';

let ensemble: Ensemble;

beforeAll(async () => {
  ensemble = await startEnsemble({ syncLimit: 4 });
});
afterAll(() => ensemble.stop());

test('an isolated leader goes on answering reads, commits nothing, and is replaced', async () => {
  const old = await ensemble.leader();
  const client = await BareClient.open(old.proxy.port);
  ensemble.isolate(old);
  expect(await client.exists('/')).toBe(true);
  expect(await client.create('/minority')).toBe('closed');

  const successor = await ensemble.leader();
  expect(successor).not.toBe(old);
  expect(await (await BareClient.open(successor.proxy.port)).create('/majority')).toBe('/majority');
  expect(await old.mode()).toBeUndefined();

  await ensemble.heal();
  expect(await ensemble.followers()).toContain(old);
  const healed = await BareClient.open(old.proxy.port);
  expect([await healed.exists('/minority'), await healed.exists('/majority')]).toEqual([false, true]);
});

test('a server that is called back for an election is called through a proxy', async () => {
  const [lowest, , highest] = ensemble.members;
  const accepted = () => ensemble.peerRelays(lowest).map((relay) => relay.connectionCount);
  await lowest.kill();
  await ensemble.untilServing();
  const before = accepted();
  await lowest.start();
  await ensemble.untilServing();
  // The relays come in pairs of quorum and election, and the last leads from the highest id to the lowest.
  expect(ensemble.peerRelays(highest)).toContain(ensemble.peerRelays(lowest).at(-1));
  await until('the call back', () => accepted().at(-1) !== before.at(-1), 5000);
});

test('a session outlives its killed leader, which comes back as a follower', async () => {
  const old = await ensemble.leader();
  const { session } = await BareClient.open(old.proxy.port);
  await old.kill();
  const successor = await ensemble.leader();
  expect((await BareClient.open(successor.proxy.port, session)).session).toEqual(session);
  await old.restart({ wipe: true });
  expect(await ensemble.followers()).toContain(old);
});
