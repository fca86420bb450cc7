import { createPrivateKey, randomBytes } from 'node:crypto';
import dns from 'node:dns';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { startRelay } from '../../rig/relay.js';
import { Lock, Permission } from '../../src/index.js';
import {
  connectFor,
  failureOf,
  freshPath,
  reconnected,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';
import { HOPELESS_MS, identities, refusal } from './support.js';

const ours = await makeCertificates();
const foreign = await makeCertificates('DNS:zk.example,DNS:zk_1.example,DNS:xn--zrich-kva.example');
const tls = { ca: ours.ca, ...ours.client };
const encryptedKey = createPrivateKey(tls.key).export({
  type: 'pkcs8',
  format: 'pem',
  cipher: 'aes-128-cbc',
  passphrase: 'open sesame',
});

describe('a server that requires a client certificate', () => {
  const rig = useServer({ tls: ours });
  const connectSecurely = (options = tls) => connectFor(rig.server.secureAddress, { tls: options });

  async function connectRelayed() {
    const relay = await startRelay(rig.server.securePort);
    onTestFinished(() => relay.stop());
    return { relay, zk: await connectFor(relay.address, { tls }) };
  }

  test('knows the client by its subject, which an x509 ACL can name', async () => {
    const zk = await connectSecurely();
    expect(await identities(zk, 'x509')).toEqual(['CN=client']);
    const acl = [{ perms: Permission.ALL, scheme: 'x509', id: 'CN=client' }];
    const { path } = await zk.create(freshPath(), 'private', { acl });
    expect(String((await zk.getData(path)).data)).toBe('private');
    expect((await failureOf((await rig.connect()).getData(path))).code).toBe('NO_AUTH');
  });

  test('an undefined option keeps its default, and one that Node refuses rejects connect', async () => {
    const zk = await connectSecurely({ ...tls, checkServerIdentity: undefined, servername: undefined });
    expect(await identities(zk, 'x509')).toEqual(['CN=client']);
    expect((await failureOf(connectSecurely({ ...tls, minDHSize: 0 }))).message).toMatch(/minDHSize/);
  });

  test('accepts an encrypted key with its passphrase', async () => {
    const zk = await connectSecurely({ ...tls, key: encryptedKey, passphrase: 'open sesame' });
    expect(await identities(zk, 'x509')).toEqual(['CN=client']);
  });

  test('returns values of many TLS records intact, to two clients reading at once', async () => {
    const roundTrip = async () => {
      const zk = await connectSecurely();
      const value = randomBytes(600_000);
      const { path } = await zk.create(freshPath(), value);
      const reads = await Promise.all([1, 2, 3].map(() => zk.getData(path)));
      return reads.every(({ data }) => data.equals(value));
    };
    expect(await Promise.all([roundTrip(), roundTrip()])).toEqual([true, true]);
  });

  test('keeps the sessions, the identities and a lock’s queue through a reconnect', async () => {
    const [holder, waiter] = [await connectRelayed(), await connectRelayed()];
    const path = freshPath();
    const acl = [{ perms: Permission.ALL, scheme: 'x509', id: 'CN=client' }];
    const grant = await new Lock(holder.zk, path, { acl }).acquire();
    const waiting = track(new Lock(waiter.zk, path, { acl }).acquire());
    await untilChildren(holder.zk, path, 2);

    for (const { zk, relay } of [holder, waiter]) {
      const { sessionId } = zk;
      await Promise.all([reconnected(zk), relay.cut()]);
      expect(zk.sessionId).toBe(sessionId);
    }
    await settle(holder.zk, waiter.zk);
    expect([grant.held, waiting.state]).toEqual([true, 'pending']);
    await grant.release();
    expect((await waiting).token).toBeGreaterThan(grant.token);
  });

  test.each([
    ['by default', ours.client],
    ['given another authority', { ...tls, ca: foreign.ca }],
  ])('is not trusted %s, and connect fails without retrying', async (_, options) => {
    const error = await refusal(rig.server.secureAddress, { tls: options });
    expect(error.code).toBe('CONNECT_FAILED');
    expect(error.message).toContain(`${rig.server.secureAddress}: the server's certificate is not trusted`);
    expect(error.cause.code).toBe('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
  });

  test('is accepted unverified only when the options say so', async () => {
    const zk = await connectSecurely({ ...ours.client, rejectUnauthorized: false });
    expect(await identities(zk, 'x509')).toEqual(['CN=client']);
  });

  test.each([
    ['a key that is not PEM', { key: 'not a key' }],
    ['a file name in place of the key', { key: './client.key' }],
    ['an encrypted key without its passphrase', { key: encryptedKey }],
    ['an encrypted key with a wrong passphrase', { key: encryptedKey, passphrase: 'guess' }],
    ['the key of another certificate', { key: foreign.client.key }],
  ])('is never dialled with %s, and the error points at the tls option', async (_, change) => {
    const relay = await startRelay(rig.server.securePort);
    onTestFinished(() => relay.stop());
    const error = await refusal(relay.address, { tls: { ...tls, ...change } });
    expect(error.message).toMatch(/\btls\b.*\bkey\b/i);
    expect(relay.connectionCount).toBe(0);
  });

  test.each([
    ['no certificate', { ca: ours.ca }],
    ['a certificate from another authority', { ca: ours.ca, ...foreign.client }],
  ])('refuses a client with %s, and connect fails without retrying', async (_, options) => {
    const error = await refusal(rig.server.secureAddress, { tls: options });
    expect(error.code).toBe('CONNECT_FAILED');
    expect(error.message).toMatch(/client certificate/);
  });

  // A server gives no reason when it hangs up, so these can only end by the connect timeout.
  test.concurrent.each([
    ['TLS on the plain port', 'address', tls, /port without TLS/],
    ['no TLS on the TLS port', 'secureAddress', false, /TLS port/],
  ])('fails a client with %s, and the error names that cause', async (_, port, options, cause) => {
    const error = await refusal(rig.server[port], { tls: options, connectTimeoutMs: HOPELESS_MS });
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringMatching(cause) });
  });
});

describe('a server whose certificate has names and no address, and that asks for none', () => {
  const rig = useServer({ tls: foreign, config: ['ssl.clientAuth=none'] });

  test.each([
    ['its address', {}, '127.0.0.1'],
    ['another name', { servername: 'other.example' }, 'other.example'],
  ])('is refused under %s, which the error names', async (_, options, name) => {
    const error = await refusal(rig.server.secureAddress, { tls: { ca: foreign.ca, ...options } });
    expect(error.message).toMatch(new RegExp(`certificate is not trusted.*${name}.* is not in the cert`));
    expect(error.cause.code).toBe('ERR_TLS_CERT_ALTNAME_INVALID');
  });

  test('is not trusted by `tls: true`', async () => {
    expect((await refusal(rig.server.secureAddress, { tls: true })).cause.code).toBe('UNABLE_TO_VERIFY_LEAF_SIGNATURE');
  });

  /** Every name leads to the test's server. No query leaves the process. */
  function addressUnder(name) {
    const lookup = vi.spyOn(dns, 'lookup').mockImplementation((_name, _options, done) => {
      setImmediate(done, null, [{ address: '127.0.0.1', family: 4 }]);
    });
    onTestFinished(() => lookup.mockRestore());
    return `${name}:${rig.server.securePort}`;
  }

  test.each(['zk.example.', 'zk_1.example', 'zk_1.example.', 'zürich.example'])(
    'is accepted as %s, which Java would refuse to be told',
    async (name) => {
      const options = { connectTimeoutMs: HOPELESS_MS, tls: { ca: foreign.ca } };
      const byOption = { ...options, tls: { ca: foreign.ca, servername: name } };
      expect((await connectFor(rig.server.secureAddress, byOption)).state).toBe('connected');
      expect((await connectFor(addressUnder(name), options)).state).toBe('connected');
    },
  );

  test.each(['other.example.', 'zk_2.example'])('is still refused as %s, which its certificate lacks', async (name) => {
    const error = await refusal(addressUnder(name), { tls: { ca: foreign.ca } });
    expect(error.cause).toMatchObject({ code: 'ERR_TLS_CERT_ALTNAME_INVALID', host: name.replace(/\.$/, '') });
  });

  test("is judged by the user's own check under a name that is not announced", async () => {
    const checkServerIdentity = (name) => new Error(`I do not like ${name}`);
    const error = await refusal(addressUnder('zk_1.example'), { tls: { ca: foreign.ca, checkServerIdentity } });
    expect(error.message).toContain('I do not like zk_1.example');
  });

  test('is accepted under that name', async () => {
    const zk = await connectFor(rig.server.secureAddress, { tls: { ca: foreign.ca, servername: 'zk.example' } });
    expect(await new Lock(zk, freshPath()).withLock((grant) => grant.held)).toBe(true);
  });
});
