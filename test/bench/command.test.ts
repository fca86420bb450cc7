import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { Op } from '../../rig/proxy.js';
import { startServer } from '../../rig/server.js';
import { Permission } from '../../src/index.js';
import { reservePort } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';
import { fileWith, start, startInTerminal } from '../cli/cli.js';
import { childrenOf, connectFor, freshPath, proxyFor, useServer } from '../support/fixture.js';

const rig = useServer();
const SHORT = ['--duration', '400ms', '--waiters', '3', '--sessions', '2'];

async function place() {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath('bench'));
  return { zk, path, args: ['bench', '--server', rig.server.address, '--path', path] };
}

function untilBusy(zk, path, step) {
  return until(`the ${step} to have nodes`, async () => {
    const [scratch] = await childrenOf(zk, path);
    return scratch && (await childrenOf(zk, `${path}/${scratch}/${step}`)).length > 0;
  });
}

test('--json prints the figures alone on stdout, and the run leaves no node behind', async () => {
  const { zk, path, args } = await place();
  const { code, stdout, stderr } = await start([...args, ...SHORT, '--hold', '5ms', '--json']).ended;
  expect(code, stderr).toBe(0);
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({ waiters: 3, sessions: 2, holdMs: 5, durationMs: 400 });
  for (const { samples, p50Ms, p90Ms, p99Ms, maxMs } of [report.handoff, report.floor, report.ping]) {
    expect(samples).toBeGreaterThan(0);
    expect([0, p50Ms, p90Ms, p99Ms, maxMs].sort((a, b) => a - b)).toEqual([0, p50Ms, p90Ms, p99Ms, maxMs]);
  }
  expect(report.cyclesPerSecond).toBeGreaterThan(0);
  expect(report.histogram.reduce((sum, { count }) => sum + count, 0)).toBe(report.handoff.samples);
  expect(stderr).toMatch(/measuring ping.*measuring cycles.*measuring floor.*measuring handoff/s);
  expect(stdout + stderr).not.toContain('\x1b');
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a terminal gets progress, a table and a histogram, without colour under NO_COLOR', async () => {
  const { args } = await place();
  const { code, stdout } = await startInTerminal([...args, ...SHORT], { NO_COLOR: '1' }).ended;
  expect(code, stdout).toBe(0);
  expect(stdout).toMatch(
    /measuring handoff: \d+%.*p50 +p90 +p99 +max.*\nhandoff .*\nfloor .*\nping .*cycles a second.*█/s,
  );
  expect(stdout).not.toMatch(/\[\d+m/);
});

test.each(['cycles', 'floor', 'handoff'])('Ctrl-C during the %s removes the scratch path', async (step) => {
  const { zk, path, args } = await place();
  const run = start([...args, '--duration', step === 'cycles' ? '1m' : '6s']);
  await untilBusy(zk, path, step);
  run.child.kill('SIGINT');
  expect(await run.ended).toMatchObject({ code: 130, stdout: '' });
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a dropped connection ends the run with 69 and no figures', async () => {
  const { zk, path } = await place();
  const proxy = await proxyFor(rig.server.port, { record: false });
  const run = start(['bench', '--server', proxy.address, '--path', path, '--duration', '1m']);
  await untilBusy(zk, path, 'cycles');
  proxy.cut();
  expect(await run.ended).toMatchObject({
    code: 69,
    stdout: '',
    stderr: expect.stringContaining('connection dropped'),
  });
  expect(await zk.getChildren(path)).toEqual([]);
});

test.each([
  ['the reply to its create', Op.createContainer, 'reply', 69],
  ['its delete', Op.delete, 'request', 0],
  ['the reply to its delete', Op.delete, 'reply', 0],
])('the scratch path is removed although %s is lost', async (_, opcode, what, code) => {
  const { zk, path } = await place();
  const proxy = await proxyFor(rig.server.port, { record: false });
  const dropped = proxy.drop((frame) => frame.opcode === opcode && /bench-\w{12}$/.test(frame.path), what);
  const run = await start(['bench', '--server', proxy.address, '--path', path, ...SHORT]).ended;
  await dropped;
  expect(run).toMatchObject({ code, stderr: expect.not.stringContaining('could not remove') });
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a server of the list that is down is passed over, by the floor too', async () => {
  const { path } = await place();
  const down = await reservePort();
  const server = `127.0.0.1:${down.port},${rig.server.address}`;
  const { code, stderr } = await start(['bench', '--server', server, '--path', path, '--duration', '400ms']).ended;
  down.release();
  expect(code, stderr).toBe(0);
});

test('a --path that is missing or closed is named with the remedy', async () => {
  const { zk, path, args } = await place();
  await zk.setACL(path, [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }]);
  const [closed, missing] = await Promise.all([start(args).ended, start([...args, '--path', '/nowhere']).ended]);
  expect(closed).toMatchObject({ code: 77, stderr: expect.stringContaining('a --path that you may write under') });
  expect(missing).toMatchObject({ code: 64, stderr: expect.stringContaining('there is no /nowhere') });
});

test.each([
  ['--waiters', '0', 'from 1 to 10000'],
  ['--hold', '3', 'needs a unit'],
  ['--duration', '1h', 'from 100ms to 10m'],
])('%s %s is refused in one line', async (flag, value, cause) => {
  const { code, stderr } = await start(['bench', '--server', rig.server.address, flag, value]).ended;
  expect(code).toBe(64);
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(cause)]);
});

describe('on a server that demands TLS and credentials', () => {
  let certificates: Awaited<ReturnType<typeof makeCertificates>>;
  let server: Awaited<ReturnType<typeof startServer>>;
  beforeAll(async () => {
    certificates = await makeCertificates();
    const properties = { 'zookeeper.enforce.auth.enabled': true, 'zookeeper.enforce.auth.schemes': 'sasl,digest' };
    server = await startServer({ tls: certificates, saslUsers: { bob: 'secret' }, properties });
  });
  afterAll(() => server?.stop());

  test.each(['ZK_SASL', 'ZK_DIGEST'])('every workload runs inside a chroot with %s', async (variable) => {
    const zk = await connectFor(server.address, { sasl: { username: 'bob', password: 'secret' } });
    const { path } = await zk.create(freshPath('chroot'));
    const { ca, client } = certificates;
    const tls = ['--tls-ca', fileWith(ca), '--tls-cert', fileWith(client.cert), '--tls-key', fileWith(client.key)];
    const args = ['bench', '--server', server.secureAddress + path, ...tls, ...SHORT, '--json'];
    const { code, stdout, stderr } = await start(args, { [variable]: 'bob:secret' }).ended;
    expect(code, stderr).toBe(0);
    expect(JSON.parse(stdout).floor.samples).toBeGreaterThan(0);
    expect(await zk.exists(path)).toMatchObject({ numChildren: 0, cversion: 2 });
  });
});
