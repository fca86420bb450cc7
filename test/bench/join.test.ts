import { describe, expect, test } from 'vitest';
import { handoffsOf } from '../../src/cli/bench/join/laps.js';
import { until } from '../../src/testing/until.js';
import { fileWith, start } from '../cli/cli.js';
import { childrenOf, freshPath, proxyFor, useServer } from '../support/fixture.js';

const rig = useServer();
const ROOT = 'zk-baton-bench-join-trial';

async function place(parties) {
  const zk = await rig.connect();
  const { path } = await zk.create(freshPath('bench'));
  const meeting = [
    'bench',
    '--server',
    rig.server.address,
    '--path',
    path,
    '--join',
    'trial',
    '--parties',
    `${parties}`,
  ];
  const untilBusy = () =>
    until('the cycles to begin', async () => {
      const run = (await childrenOf(zk, `${path}/${ROOT}`)).find((name) => name.startsWith('run-'));
      return run && (await childrenOf(zk, `${path}/${ROOT}/${run}/cycles`)).length > 0;
    });
  return { zk, path, untilBusy, party: (args, env?) => start([...meeting, ...args], env) };
}

describe('laps', () => {
  const turn = (number, heldMs, awayMs) => ({ number, heldMs, awayMs });

  test("a lap's handoffs are its time away less the others' holds", () => {
    const turns = [[turn(0, 9, null), turn(3, 9, 36)], [turn(1, 10, null), turn(4, 1, 41)], [turn(2, 20, null)]];
    expect(handoffsOf(turns)).toEqual([2, 4]);
  });

  test('a lap that lacks a party does not count', () => {
    expect(
      handoffsOf([[turn(0, 1, null)], [turn(1, 1, null), turn(4, 1, 5)], [turn(2, 1, null), turn(5, 1, 5)]]),
    ).toEqual([]);
  });

  test('holds that add up to more than their lap are an error', () => {
    expect(() => handoffsOf([[turn(0, 1, null), turn(2, 1, 5)], [turn(1, 8, null)]])).toThrow('two parties held');
  });
});

test('parties whose clocks are hours apart print one result, in which a slow link shows and the holds do not', async () => {
  const { zk, path, party } = await place(3);
  const proxy = await proxyFor(rig.server.port, { record: false });
  proxy.delay(6);
  const skew = (ms) => {
    const script = `for (const clock of [performance, Date]) { const now = clock.now.bind(clock); clock.now = () => now() + ${ms}; }`;
    return { NODE_OPTIONS: `--require ${fileWith(script)}` };
  };
  const args = ['--duration', '300ms', '--hold', '450ms', '--waiters', '5', '--json'];
  const runs = [
    party(args, skew(7_200_000)),
    party(args, skew(36_000_000)),
    party([...args, '--server', proxy.address]),
  ];
  const ends = await Promise.all(runs.map(({ ended }) => ended));
  for (const { code, stdout, stderr } of ends)
    expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: ends[0].stdout });
  const report = JSON.parse(ends[0].stdout);
  expect(report).toMatchObject({ parties: 3, sessions: 3, waiters: 6, observedWaiters: 6, holdMs: 450 });
  for (const { p50Ms } of [report.handoff, report.floor]) {
    // Each lap crosses the slow link once each way, and has two holds of other parties in it.
    expect(p50Ms).toBeGreaterThan(12 / 3 - 0.1);
    expect(p50Ms).toBeLessThan((2 * 450) / 3);
  }
  expect(report.histogram.reduce((sum, { count }) => sum + count, 0)).toBe(report.handoff.samples);
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a name can be used again at once, and parties measure a sweep, new paths and a lingering lock together', async () => {
  const { zk, path, party } = await place(2);
  const twice = async () => [
    await party(['--duration', '100ms']).ended,
    await party(['--duration', '200ms', '--linger', '--new-paths', '--waiters', '2,4']).ended,
  ];
  for (const [first, second] of await Promise.all([twice(), twice()])) {
    expect(first.stdout, first.stderr).toContain('2 sessions of 2 parties');
    expect(second.stdout, second.stderr).toMatch(/handoff at 4 .*64 tasks in each party.*× the strict lock/s);
  }
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a party that is missing is an error after --join-timeout', async () => {
  const { zk, path, party } = await place(2);
  expect(await party(['--join-timeout', '1s']).ended).toMatchObject({
    code: 69,
    stdout: '',
    stderr: expect.stringContaining('after 1 s, when 1 of 2 parties are here'),
  });
  expect(await zk.getChildren(path)).toEqual([]);
});

test.each(['SIGINT', 'SIGKILL'])('a party that gets %s in mid-run is named, and nothing stays', async (signal) => {
  const { zk, path, party, untilBusy } = await place(2);
  const args = ['--duration', '10s', '--session-timeout', '2s'];
  const [victim, survivor] = [party(args), party([...args, '--session-timeout', '30s'])];
  await untilBusy();
  victim.child.kill(signal);
  expect(await survivor.ended).toMatchObject({
    code: 69,
    stdout: '',
    stderr: expect.stringContaining(`:${victim.child.pid} left or died`),
  });
  await victim.ended;
  expect(await zk.getChildren(path)).toEqual([]);
});

test('a party with other settings, or one too many, is turned away without harm to the rest', async () => {
  const { zk, path, party } = await place(2);
  const first = party(['--duration', '10m']);
  await first.sees(/1 of 2 parties/);
  expect(await party(['--duration', '1m']).ended).toMatchObject({
    code: 64,
    stderr: expect.stringContaining('another --duration'),
  });
  const second = party(['--duration', '10m']);
  await second.sees(/measuring ping/);
  expect(await party(['--duration', '10m']).ended).toMatchObject({
    code: 75,
    stderr: expect.stringContaining('all its parties'),
  });
  expect([first.child.exitCode, second.child.exitCode]).toEqual([null, null]);
  first.child.kill('SIGINT');
  expect((await Promise.all([first.ended, second.ended])).map(({ code }) => code)).toEqual([130, 69]);
  expect(await zk.getChildren(path)).toEqual([]);
});

test.each([
  ['--join a', '--join needs --parties'],
  ['--parties 2', '--parties needs --join'],
  ['--join a --parties 1', 'from 2 to 64'],
  ['--join a/b --parties 2', 'without slashes'],
  ['--join a --parties 2 --path /nowhere', 'there is no /nowhere'],
])('%s is refused in one line', async (args, cause) => {
  const { code, stderr } = await start(['bench', '--server', rig.server.address, ...args.split(' ')]).ended;
  expect(code).toBe(64);
  expect(stderr.trimEnd().split('\n')).toEqual([expect.stringContaining(cause)]);
});
