import { execFile } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { rmSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { gssapi } from '../../examples/kerberos/gssapi.mjs';
import { type Server, startServer } from '../../rig/server.js';
import { Lock, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { identities, refusal } from '../security/support.js';
import { connectFor, freshPath, proxyFor, reconnected } from '../support/fixture.js';
import { REALM, startKdc } from './kdc.js';

const ALICE = `alice@${REALM}`;
const SERVICE = 'zookeeper/localhost';
const sasl = { mechanism: gssapi };
let kdc: Awaited<ReturnType<typeof startKdc>>;
let server: Server;

beforeAll(async () => {
  kdc = await startKdc(['alice', SERVICE]);
  const login = `useKeyTab=true keyTab="${kdc.keytabOf(SERVICE)}" storeKey=true principal="${SERVICE}@${REALM}"`;
  writeFileSync(kdc.file('jaas.conf'), `Server { com.sun.security.auth.module.Krb5LoginModule required ${login}; };`);
  server = await startServer({
    config: [
      'authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider',
      'enforce.auth.enabled=true',
      'enforce.auth.schemes=sasl',
    ],
    properties: { 'java.security.auth.login.config': kdc.file('jaas.conf'), 'java.security.krb5.conf': kdc.config },
  });
  vi.stubEnv('KRB5_CONFIG', kdc.config);
  vi.stubEnv('KRB5_CLIENT_KTNAME', kdc.keytabOf('alice'));
  vi.stubEnv('KRB5CCNAME', `FILE:${kdc.file('tickets')}`);
}, 120_000);
afterAll(() => Promise.all([server?.stop(), kdc?.stop()]));

test('the example logs in from a keytab', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', 'examples/kerberos/main.mjs'], {
    env: { ...process.env, ZK_CONNECT: `localhost:${server.port}` },
  });
  expect(stdout).toBe(`logged in as ${ALICE}, and read a secret\n`);
});

test('a lock with the principal in its ACL is kept through a reconnect, and through one while the KDC is away', async () => {
  const proxy = await proxyFor(server.port);
  const zk = await connectFor(`localhost:${proxy.port}`, { sasl, sessionTimeoutMs: 60_000 });
  const { sessionId } = zk;
  const path = freshPath();
  const grant = await new Lock(zk, path, { acl: [{ perms: Permission.ALL, scheme: 'sasl', id: ALICE }] }).acquire();
  await Promise.all([reconnected(zk), proxy.cut()]);
  expect([await identities(zk, 'sasl'), grant.held]).toEqual([[ALICE], true]);

  const reasons = [];
  const record = ({ state, reason }) => state === 'unreachable' && reasons.push(reason);
  subscribe('zk-baton:state', record);
  onTestFinished(() => void unsubscribe('zk-baton:state', record));
  await kdc.halt();
  rmSync(kdc.file('tickets'));
  proxy.cut();
  await until('a failed round', () => reasons.length > 0);
  expect(reasons[0]).toContain('the SASL mechanism failed');
  await Promise.all([reconnected(zk), kdc.launch()]);
  expect([await identities(zk, 'sasl'), grant.held, zk.sessionId]).toEqual([[ALICE], true, sessionId]);
  await grant.release();
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a server that is named by its address has no principal, and the error says so', async () => {
  const error = await refusal(server.address, { sasl, connectTimeoutMs: 3000 });
  expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringContaining('not found in Kerberos') });
});

test.for([
  ['no login', {}, 'SESSION_CLOSED_REQUIRE_AUTH'],
  ['a password', { sasl: { username: 'alice', password: 'guess' } }, 'AUTH_FAILED'],
])('a client with %s is refused at once', async ([, options, code]) => {
  expect((await refusal(server.address, options)).code).toBe(code);
});
