import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { Op } from '../../rig/proxy.js';
import { startRelay } from '../../rig/relay.js';
import { DigestMd5 } from '../../src/client/session/sasl.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, proxyFor, reconnected, useServer } from '../support/fixture.js';
import { identities, refusal } from './support.js';

const [ours, foreign] = [await makeCertificates(), await makeCertificates()];
const rig = useServer({ tls: ours, saslUsers: { ann: 'hers', bob: 'his' } });
const BOB = { username: 'bob', password: 'his' };

function failedRounds() {
  const rounds = [];
  const record = (message) => message.state === 'unreachable' && rounds.push(message);
  subscribe('zk-baton:state', record);
  onTestFinished(() => void unsubscribe('zk-baton:state', record));
  return rounds;
}

test('a renewed certificate is used at the next attempt, and each round that fails until then says why', async () => {
  const relay = await startRelay(rig.server.securePort);
  onTestFinished(() => relay.stop());
  const rounds = failedRounds();
  const askedFor = [];
  let onDisk = ours.client;
  const tls = async (server) => {
    askedFor.push(server);
    return { ca: ours.ca, ...onDisk };
  };
  const zk = await connectFor(relay.address, { tls });
  const grant = await new Lock(zk, freshPath()).acquire();

  onDisk = foreign.client;
  relay.cut();
  await until('two failed rounds', () => rounds.length >= 2);
  for (const { reason } of rounds) expect(reason).toMatch(new RegExp(`${relay.address}: .*client certificate`));
  onDisk = ours.server;
  await reconnected(zk);
  expect([grant.held, await identities(zk, 'x509')]).toEqual([true, ['CN=server']]);
  expect(askedFor).toEqual(Array(relay.connectionCount).fill({ host: '127.0.0.1', port: relay.port }));
});

test('functions for auth and sasl give each connection its identity, however often it is refused', async () => {
  let [digest, user] = ['old:secret', BOB];
  const rounds = failedRounds();
  const { zk, proxy } = await rig.connectProxied({
    auth: () => [{ scheme: 'digest', credentials: digest }],
    sasl: async () => user,
  });
  [digest, user] = ['new:secret', { username: 'ann', password: 'not yet' }];
  proxy.cut();
  await until('more refusals than a fixed password is allowed', () => rounds.length > 6);
  expect(rounds[0].reason).toContain('refused the SASL password of "ann"');
  user = { username: 'ann', password: 'hers' };
  await reconnected(zk);
  expect([await identities(zk, 'digest'), await identities(zk, 'sasl')]).toEqual([['new'], ['ann']]);
});

const sealed = new Error('the vault is sealed');
test.for([
  ['throws', () => Promise.reject(sealed), 'the auth function failed: the vault is sealed'],
  ['hangs', () => new Promise(() => {}), 'the credentials were not ready within'],
  ['returns nothing', () => {}, 'auth must be an array, not undefined'],
])('a function that %s fails that attempt only', async ([how, fault, reason]) => {
  const rounds = failedRounds();
  let calls = 0;
  const auth = () => (calls++ === 0 ? fault() : [{ scheme: 'digest', credentials: 'ann:hers' }]);
  const { zk, proxy } = await rig.connectProxied({ auth, sessionTimeoutMs: 3000 });
  expect([await identities(zk, 'digest'), proxy.connectionCount]).toEqual([['ann'], 1]);
  expect(rounds).toMatchObject([{ reason: expect.stringContaining(reason) }]);
  if (how === 'throws') expect(rounds[0].cause).toBe(sealed);
});

test('a function has no less time because there are many servers', async () => {
  const proxies = await Promise.all(Array.from({ length: 5 }, () => proxyFor(rig.server.port)));
  const auth = () => sleep(1200, [{ scheme: 'digest', credentials: 'ann:hers' }]);
  const zk = await connectFor(proxies.map(({ address }) => address).join(), { auth, sessionTimeoutMs: 5000 });
  expect(await identities(zk, 'digest')).toEqual(['ann']);
});

test.for(['tls', 'sasl'])('a %s function that returns nothing never means to go without', async (name) => {
  const proxy = await proxyFor(rig.server.port);
  const error = await refusal(proxy.address, { [name]: () => {}, connectTimeoutMs: 300 });
  expect([error.code, proxy.connectionCount]).toEqual(['CONNECT_FAILED', 0]);
  expect(error.message).toContain(`the ${name} function failed`);
});

test('a first login that is refused fails connect at once, even from a function', async () => {
  expect((await refusal(rig.server.address, { sasl: () => ({ ...BOB, password: 'guess' }) })).code).toBe('AUTH_FAILED');
});

test('a mechanism is made for each connection, and a step that throws fails that attempt only', async () => {
  const rounds = failedRounds();
  let made = 0;
  const mechanism = async () => {
    const digest = new DigestMd5(BOB);
    const isDoomed = ++made === 2;
    return {
      step: async (challenge) => (isDoomed && challenge.length > 0 ? Promise.reject(sealed) : digest.step(challenge)),
      get isComplete() {
        return digest.isComplete;
      },
    };
  };
  const { zk, proxy } = await rig.connectProxied({ sasl: { mechanism } });
  await Promise.all([reconnected(zk), proxy.cut()]);
  expect([made, await identities(zk, 'sasl')]).toEqual([3, ['bob']]);
  expect(rounds).toMatchObject([{ reason: expect.stringContaining('the SASL mechanism failed'), cause: sealed }]);
});

/** Done after its first token, so that only the server's verdict is to come, as in the last step of Kerberos. */
const oneToken = { mechanism: () => ({ step: () => Buffer.alloc(0), isComplete: true }) };

test('a login that the server did not accept is found out, though its last reply is no error', async () => {
  const error = await refusal(rig.server.address, { sasl: oneToken });
  expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('allowSaslFailedClients') });
});

test('a server that cannot confirm a login is asked only once', async () => {
  const proxy = await proxyFor(rig.server.port);
  void proxy.fail(({ opcode }) => opcode === Op.whoAmI, -6);
  await connectFor(proxy.address, { sasl: oneToken });
  expect(proxy.frames.filter(({ opcode, request }) => opcode === Op.whoAmI && !request)).toHaveLength(1);
});

test.for([
  [{ mechanism: 'GSSAPI' }, /sasl.mechanism must be a function/],
  [{ ...oneToken, ...BOB }, /either a mechanism, or a username/],
])('the sasl option %j is refused with its cause', async ([sasl, cause]) => {
  expect((await refusal(rig.server.address, { sasl })).message).toMatch(cause);
});
