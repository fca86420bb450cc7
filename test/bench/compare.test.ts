import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseLimit, worseThan } from '../../src/cli/bench/changes.js';
import { depthChart } from '../../src/cli/bench/chart.js';
import { compare, flagsOf, readEarlier } from '../../src/cli/bench/compare.js';
import { toSvg } from '../../src/cli/bench/drawing.js';
import { durationOf, readPlan } from '../../src/cli/bench/plan.js';
import { reportOf } from '../../src/cli/bench/report.js';

/** Written by `zk-baton bench --json --linger` of release 0.1.0, and never to be written again. */
const RELEASED = join(import.meta.dirname, 'released-result.json');

function read(text) {
  const directory = mkdtempSync(join(tmpdir(), 'zk-baton-result-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, 'result'), text);
  return readEarlier(join(directory, 'result'));
}

/** Each value stands for a fifth of the run. */
function samplesOf(handoffs, perSecond = 1000, depths = [8]) {
  const samplesMs = handoffs.flatMap((ms) => [ms, ms, ms]);
  const queues = depths.map((waiters) => ({ waiters, floorMs: [1], handoffs: { samplesMs, depths: [waiters] } }));
  return { holdMs: 3, pingMs: [1], cycles: { perSecond, parts: [9, 9, 9, 9, 9] }, queues };
}
const from = (samples, plan = {}) =>
  reportOf({ parties: 1, sessions: 8, durationMs: 100, ...plan }, samples, { server: 'a', tls: false });
const report = (...args) => from(samplesOf(...args));
const changes = (before, after) => Object.fromEntries(compare(before, after).changes.map((one) => [one.figure, one]));
const verdicts = (before, after) =>
  Object.fromEntries(compare(before, after).changes.map((one) => [one.figure, one.verdict]));
const steady = (ms) => [ms, ms, ms, ms, ms];

test('a longer time is worse, and more cycles are better', () => {
  expect(verdicts(report(steady(2)), report(steady(3), 1500))).toMatchObject({ handoffP50: 'worse', cycles: 'better' });
  expect(verdicts(report(steady(3)), report(steady(2), 500))).toMatchObject({ handoffP50: 'better', cycles: 'worse' });
});

test('a change is within the noise if it is under a tenth, or if a run moved as much by itself', () => {
  expect(verdicts(report(steady(2)), report(steady(2.1))).handoffP50).toBe('within the noise');
  expect(verdicts(report([1, 2, 2, 2, 4]), report(steady(3))).handoffP50).toBe('within the noise');
  expect(verdicts(report([1, 2, 2, 2, 4]), report(steady(5))).handoffP50).toBe('worse');
  expect(verdicts(report(steady(2)), report(steady(9)))).toMatchObject({
    floorP50: 'too few samples',
    handoffP99: 'too few samples',
  });
});

test('change and noise are shares of the earlier figure, so the larger of the two gives the verdict', () => {
  const noisy = report([1, 2, 2, 2, 4]);
  for (const ms of [0.5, 0.9, 1.1, 1.9, 3.9, 4.1]) {
    const { change, noise, verdict } = changes(noisy, report(steady(ms))).handoffP50;
    expect(noise).toBeCloseTo(ms < 2 ? 0.5 : 1);
    expect(verdict === 'within the noise').toBe(Math.abs(change) < noise);
  }
});

test('a run fails only if even the near end of the interval is beyond the limit', () => {
  const failing = (ms, perSecond) =>
    worseThan(parseLimit(' 10 %'), compare(report(steady(2)), report(steady(ms), perSecond)).changes).map(
      ({ figure }) => figure,
    );
  expect(failing(2.4, 820)).toEqual([]);
  expect(failing(2.44, 810)).toEqual(['handoffP50', 'cycles']);
  for (const text of ['10', '0.1', '-5%', '100%', '']) expect(() => parseLimit(text)).toThrow('such as 10%');
});

test('a sweep is compared at the depths that both runs have', () => {
  const { changes, differences } = compare(report(steady(2), 1, [1, 10]), report(steady(3), 1, [10, 100]));
  expect(changes.filter(({ figure }) => figure === 'handoffP50')).toMatchObject([{ waiters: 10, verdict: 'worse' }]);
  expect(differences).toEqual(['waiters was [1,10] and is [10,100]']);
});

test("a result with only the first release's fields is compared too", () => {
  const { noise, parties, server, tls, ...old } = report(steady(2));
  expect(verdicts(old, report(steady(3))).handoffP50).toBe('worse');
  expect(compare(old, report(steady(3))).differences).toEqual([]);
  expect(compare(old, from(samplesOf(steady(3)), { parties: 2 })).differences).toEqual(['parties was 1 and is 2']);
});

test('a result of the released command opens whole: its settings, each figure, its noise and its histogram', () => {
  const stored = JSON.parse(readFileSync(RELEASED, 'utf8'));
  const earlier = readEarlier(RELEASED);
  expect(readPlan(flagsOf(earlier))).toEqual({
    parties: 1,
    waiters: [3],
    sessions: 2,
    holdMs: 4,
    durationMs: 1500,
    linger: true,
    newPaths: false,
  });
  const samples = samplesOf(steady(2));
  const now = from({
    ...samples,
    linger: { cycles: samples.cycles, takeovers: { samplesMs: [1], freeSamplesMs: [1] } },
  });
  expect(changes(earlier, now)).toMatchObject({
    handoffP50: { before: stored.handoff.p50Ms },
    handoffP99: { before: stored.handoff.p99Ms },
    floorP50: { before: stored.floor.p50Ms },
    pingP50: { before: stored.ping.p50Ms },
    cycles: { before: stored.cyclesPerSecond, noise: expect.closeTo(Math.sqrt(3) - 1) },
    lingerCycles: { before: stored.linger.cyclesPerSecond },
    takeoverP50: { before: stored.linger.takeover.p50Ms },
  });
  const [, outline] = /<g class="green".*\n<path d="(.+?)"/.exec(
    toSvg(now, samples, { name: 'earlier', report: earlier }),
  );
  expect(outline.match(/H/g)).toHaveLength(stored.histogram.length);
});

test.each([
  ['', 'is empty'],
  ['8 waiters over 8 sessions', 'is not JSON'],
  ['null', 'has no handoff.p50Ms'],
  ['{"handoff":{"p50Ms":"1"}}', 'has no handoff.p50Ms'],
  ['{"handoff":{"p50Ms":1},"sweep":[null]}', 'has a damaged sweep'],
  ['{"handoff":{"p50Ms":1},"sessions":9999}', 'cannot be used again: --sessions'],
])('a file that holds %j is refused with the cause', (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});

describe('--waiters', () => {
  test.each(['1,10,100', '100, 10 ,1', ' 1 10 100 10'])('%j is a sweep, whose depths share the time', (waiters) => {
    const plan = readPlan({ waiters, duration: '24s' });
    expect(plan.waiters).toEqual([1, 10, 100]);
    const ms = (step) => durationOf(step, plan);
    expect(ms('ping') + ms('cycles') + 3 * (ms('floor') + ms('handoff'))).toBeCloseTo(24_000);
  });

  test.each([
    ['1,000', 'write 1000'],
    ['1,,2', 'from 1 to 10000'],
    ['1,2,3,4,5,6,7,8,9,10,11', 'up to 10 depths'],
  ])('%j is refused', (waiters, cause) => expect(() => readPlan({ waiters })).toThrow(cause));
});

describe('a chart', () => {
  test('shows equal ratios as equal distances, and its labels stay text', () => {
    const points = [1, 10, 100].map((waiters) => ({ waiters, ms: waiters / 10 }));
    const svg = depthChart('', [{ label: '<a>', colour: 'blue', points }]);
    const [a, b, c] = /points="(.+?)"/
      .exec(svg)[1]
      .split(' ')
      .map((point) => point.split(',').map(Number));
    for (const axis of [0, 1]) expect(Math.abs(a[axis] + c[axis] - 2 * b[axis])).toBeLessThanOrEqual(2);
    expect([c[0] > a[0], c[1] < a[1]]).toEqual([true, true]);
    expect(svg).toContain('>&#60;a&#62;: 10 ms');
  });

  test.each([[[8]], [[1, 8]]])('at depths %j leaves out what is damaged in an earlier result', (depths) => {
    const earlier = read('{"waiters":8,"handoff":{"p50Ms":1e30,"samples":"<b>"},"floor":7,"histogram":[null]}');
    const samples = samplesOf(steady(2), 1, depths);
    const svg = toSvg(from(samples), samples, { name: 'earlier', report: earlier });
    expect(svg).toContain('>earlier handoff: ');
    expect(svg).not.toMatch(/NaN|Infinity|undefined|<b>/);
  });
});
