import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:tls';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BareClient, EPHEMERAL, SEQUENTIAL } from '../../rig/bare-client.js';
import { long, sized } from '../../rig/bytes.js';
import { type Certificates, makeCertificates } from '../../rig/certificates.js';
import { Op } from '../../rig/frames.js';
import { type Server, startServer } from '../../rig/server.js';
import { until } from '../../src/testing/until.js';

let tls: Certificates;
let server: Server;
let client: BareClient;

beforeAll(async () => {
  tls = await makeCertificates();
  const sequenceCounters = { '/nearly/full': 2147483646 };
  server = await startServer({ tls, saslUsers: { bob: 'secret' }, sequenceCounters, containerSweepMs: 100 });
  client = await BareClient.open(server.port);
});
afterAll(() => server.stop());

test('the counters follow sessions, ephemerals and watches', async () => {
  const counts = () => Promise.all([server.sessionCount(), server.ephemeralCount(), server.watchCount()]);
  expect(await counts()).toEqual([1, 0, 0]);
  const other = await BareClient.open(server.port);
  await other.create('/counted', EPHEMERAL);
  await Promise.all(['/a', '/b', '/c'].map((path) => other.exists(path, true)));
  expect(await counts()).toEqual([2, 1, 3]);
});

test('session timeouts from two ticks to a minute are granted', async () => {
  const granted = async (timeout: number) => (await BareClient.open(server.port, { timeout })).session?.timeout;
  expect([await granted(1), await granted(100_000)]).toEqual([1000, 60_000]);
});

test('a preset sequence counter runs into its limit on the real server', async () => {
  const names = [];
  for (const prefix of 'abc') names.push(await client.create(`/nearly/full/${prefix}`, SEQUENTIAL));
  expect(names).toEqual(['a2147483646', 'b2147483647', 'c2147483647'].map((name) => `/nearly/full/${name}`));
});

test('a TTL node is swept', async () => {
  expect(await client.create('/brief', 5, Op.createTTL, long(1n))).toBe('/brief');
  await until('the sweep', async () => !(await client.exists('/brief')), 10_000);
});

test('the SASL option makes the server send a challenge', async () => {
  const reply = await (await BareClient.open(server.port)).request(Op.sasl, sized());
  expect(reply !== 'closed' && reply.body.toString()).toContain('realm="zk-sasl-md5"');
});

test('the secure port serves a client with a certificate, and no other', async () => {
  const target = { port: server.securePort, host: '127.0.0.1', ca: tls.ca };
  expect((await new BareClient(connect({ ...target, ...tls.client })).greet()).session).toBeDefined();
  expect((await new BareClient(connect(target)).greet()).session).toBeUndefined();
});

test('a restart keeps the data unless it is wiped', async () => {
  await client.create('/kept');
  await server.restart();
  expect(await (await BareClient.open(server.port)).exists('/kept')).toBe(true);
  await server.restart({ wipe: true });
  expect(await (await BareClient.open(server.port)).exists('/kept')).toBe(false);
});

test('a server that cannot start says why', async () => {
  await expect(startServer({ jvmFlags: ['-XX:+NoSuchFlag'] })).rejects.toThrow(/Unrecognized VM option 'NoSuchFlag'/);
});

test('a server and its directory do not outlive a parent that is killed', async () => {
  const script = `
    const { startServer } = await import(${JSON.stringify(new URL('../../rig/server.ts', import.meta.url))});
    const { port, directory } = await startServer();
    console.log(JSON.stringify({ port, directory }));
    process.stdin.resume();`;
  const parent = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
  const { port, directory } = JSON.parse(String(await once(parent.stdout, 'data')));
  const orphaned = await BareClient.open(port);
  expect(existsSync(directory)).toBe(true);
  parent.kill('SIGKILL');
  await orphaned.closed;
  await until('the directory to go', () => !existsSync(directory));
  await expect(BareClient.open(port)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
});
