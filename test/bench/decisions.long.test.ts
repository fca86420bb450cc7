import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startRelay } from '../../rig/relay.js';
import { reservePort } from '../../src/testing/ports.js';
import { fileWith, start } from '../cli/cli.js';
import { freshPath, useServer } from '../support/fixture.js';

const rig = useServer();
const SHORT = ['--duration', '400ms', '--waiters', '2', '--sessions', '2'];
const SLOW = { timeout: 240_000 };

async function place(server = rig.server.address) {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath('bench'));
  return { zk, path, args: ['bench', '--server', server, '--path', path] };
}

function drawingIn(file) {
  const svg = readFileSync(file, 'utf8');
  expect(svg).toMatch(/^<svg .*<\/svg>\n$/s);
  expect(svg).not.toMatch(/NaN|Infinity|undefined/);
  return svg;
}

test('an ensemble passes against itself, with an interval for each ratio, and both runs are drawn', SLOW, async () => {
  const { zk, path, args } = await place();
  const svg = fileWith('');
  const against = ['--against', rig.server.address, '--fail-if-worse', '10%', '--svg', svg, '--json'];
  const { code, stdout, stderr } = await start([...args, ...SHORT, ...against]).ended;
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/warm-up.*round 12 of 12/s);
  const {
    holdMs,
    against: { baseline, changes },
  } = JSON.parse(stdout);
  expect(baseline).toMatchObject({ holdMs, waiters: 2, server: rig.server.address });
  const judged = changes.filter(({ low }) => low !== null);
  expect(judged.map(({ figure }) => figure)).toEqual(['handoffP50', 'floorP50', 'pingP50', 'cycles']);
  for (const { low, ratio, high } of judged) expect(low < ratio && ratio < high).toBe(true);
  expect(drawingIn(svg)).toMatch(/>handoff: p50.*>baseline handoff: p50/s);
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a server behind a slow link fails against the same server nearby', SLOW, async ({ onTestFinished }) => {
  const link = await startRelay(rig.server.port);
  onTestFinished(() => link.stop());
  link.delay(20);
  const { args } = await place(link.address);
  const against = ['--against', rig.server.address, '--fail-if-worse', '10%', '--hold', '1ms', '--waiters', '1'];
  const { code, stdout, stderr } = await start([...args, ...SHORT, ...against]).ended;
  expect(code, stdout + stderr).toBe(1);
  expect(stderr).toContain('is worse than --fail-if-worse allows');
  expect(stdout).toMatch(/baseline +server +ratio +interval\nhandoff p50 .*× +[\d.]+–[\d.]+ /);
});

test('a baseline that is down ends the run with 69, and leaves no node', async () => {
  const { zk, path, args } = await place();
  const down = await reservePort();
  const run = await start([...args, '--against', `127.0.0.1:${down.port}`, '--connect-timeout', '3s']).ended;
  down.release();
  expect(run).toMatchObject({ code: 69, stdout: '', stderr: expect.stringContaining(`:${down.port}`) });
  expect(await zk.getChildren(path)).toEqual([]);
});

test('Ctrl-C in a run against a baseline removes both scratch nodes', async () => {
  const { zk, path, args } = await place();
  const run = start([...args, ...SHORT, '--against', rig.server.address]);
  await run.sees(/round 1 of/);
  run.child.kill('SIGINT');
  expect(await run.ended).toMatchObject({ code: 130, stdout: '' });
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a sweep with new paths is stored with its date and versions, and --compare repeats it', SLOW, async () => {
  const { zk, path, args } = await place();
  const startedAt = Date.now();
  const first = await start([...args, ...SHORT, '--waiters', '1,3', '--new-paths', '--json']).ended;
  expect(first.code, first.stderr).toBe(0);
  const { sweep, newPaths, date, versions, holdMs } = JSON.parse(first.stdout);
  expect(sweep.map(({ waiters }) => waiters)).toEqual([1, 3]);
  expect(Math.min(newPaths.alonePerSecond, newPaths.togetherPerSecond)).toBeGreaterThan(0);
  expect(Date.parse(date)).toBeGreaterThanOrEqual(startedAt);
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  const [, zookeeper] = /version: ([\d.]+)/.exec(await rig.server.command('srvr'));
  expect(versions).toEqual({ zkBaton: version, node: process.versions.node, zookeeper });

  const svg = fileWith('');
  const { code, stdout, stderr } = await start([...args, '--compare', fileWith(`\uFEFF${first.stdout}`), '--svg', svg])
    .ended;
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain('settings differ');
  expect(stdout).toContain(`1, 3 waiters over 2 sessions, each holding for ${holdMs} ms`);
  expect(stdout).toMatch(/change +noise\nhandoff p50 at 1 .*\nhandoff p50 at 3 .*\nnew paths\/s /s);
  expect(drawingIn(svg).match(/<polyline/g)).toHaveLength(4);
  expect(await zk.getChildren(path)).toEqual([]);
});

test("a run repeats the released command's result, except for what a flag says", async () => {
  const { args } = await place();
  const [earlier, svg] = [join(import.meta.dirname, 'released-result.json'), fileWith('')];
  const { code, stdout, stderr } = await start([...args, '--compare', earlier, '--waiters', '2', '--svg', svg]).ended;
  expect(code, stderr).toBe(0);
  expect(stderr.match(/(?<=earlier run: )\w+/g)).toEqual(['waiters', 'server']);
  expect(stdout).toMatch(/^2 waiters over 2 sessions, each holding for 4 ms.*× the strict lock.*\nlinger cycles\/s /s);
  const [, median] = /\nhandoff +([\d.,]+ \S+)/.exec(stdout);
  expect(drawingIn(svg)).toContain(`>handoff: p50 ${median},`);
  expect(drawingIn(svg)).toContain('>earlier handoff: p50 19.9 ms, p99 51.2 ms, 19 samples');
});

test.each([
  ['--fail-if-worse 10%', 'give --against HOSTS or --compare FILE'],
  ['--against SERVER --fail-if-worse 10', 'such as 10%'],
  ['--against SERVER --compare FILE', '--against does not go with --compare'],
  ['--against SERVER --join a --parties 2', '--against does not go with --join'],
  ['--against ', '--against takes host:port'],
  ['--against bob:secret@SERVER', 'cannot hold credentials'],
  ['--svg FILE', 'the file given to --svg: ENOENT'],
  ['--compare FILE', 'the file given to --compare: ENOENT'],
])('%s is refused in one line, before anything is measured', async (flags, cause) => {
  const { address } = rig.server;
  const words = flags
    .split(' ')
    .map((word) => word.replace('SERVER', address).replace('FILE', `${fileWith('')}-not/file`));
  const { code, stderr } = await start(['bench', '--server', address, ...words]).ended;
  expect(code).toBe(64);
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(cause)]);
});
