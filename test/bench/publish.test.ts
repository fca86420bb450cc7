import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CONTENDERS, loadIn, takesPart, WORKLOADS, workloadNamed } from '../../bench/catalog.js';
import { readOptions } from '../../bench/options.js';
import { checkPages, publish } from '../../bench/report/pages.js';
import { toMarkdown } from '../../bench/report/tables.js';
import { bestPeerIn } from '../../bench/results.js';
import { isSettled, replay } from '../../bench/shard-log.js';
import { readResults, saveResult } from '../../bench/store.js';

const PAGES = ['README.md', 'docs/benchmarks.md'];
const machine = {
  date: '2000-01-01',
  cpu: 'cpu',
  cores: 2,
  memoryGiB: 1,
  system: 'os',
  node: '1',
  java: '1',
  server: '1',
  syncMs: 1,
};

/** Each contender has one figure throughout: 4, unless `levels` gives another. */
function comparison(setting, name, levels = {}, samples = 1000) {
  const load = loadIn(setting, workloadNamed(name).load);
  const slice = (contender) => new Array(load.kind === 'handoff' ? samples : 1).fill(levels[contender] ?? 4);
  const contenders = CONTENDERS.filter((contender) => contender !== 'textbook' && takesPart(contender, load));
  return {
    kind: 'comparison',
    workload: name,
    environment: { ...machine, setting },
    load,
    failures: [],
    versions: { 'go-zookeeper': '0.0~git20180130' },
    rounds: Object.fromEntries(contenders.map((contender) => [contender, [slice(contender), slice(contender)]])),
  };
}

const wholeRun = () =>
  WORKLOADS.flatMap(({ name, rounds }) =>
    Object.keys(rounds).map((setting) => comparison(setting, name, { 'zk-baton': 2, floor: 1, linger: 3000 })),
  );
const squeezed = (text) => text.replace(/ +/g, ' ');

function copyOfPages() {
  const root = mkdtempSync(join(tmpdir(), 'zk-baton-pages-'));
  const quiet = vi.spyOn(console, 'error').mockImplementation(() => {});
  onTestFinished(() => {
    quiet.mockRestore();
    rmSync(root, { recursive: true });
  });
  for (const page of PAGES) cpSync(page, join(root, page));
  return { root, read: (page) => squeezed(readFileSync(join(root, page), 'utf8')) };
}

test('publishing fills the pages between their markers, with the strict lock first and linger apart', () => {
  const { root, read } = copyOfPages();
  const prose = () => PAGES.map((page) => read(page).replace(/<!-- bench:.*?<!-- \/bench:/gs, ''));
  const before = prose();
  for (const result of wholeRun()) saveResult(root, result);
  publish(readResults(root), root);
  expect(prose()).toEqual(before);
  expect(read('README.md')).toMatch(
    /\| Each holds for 5 ms \| 2 ms \| 4 ms, .*\| 0.50× \(0.50–0.50\) \| 1 ms \| 2 ms \|\n\| No hold \|.*from 2018.*`linger`.* 3,000 turns/s,
  );
  expect(read('docs/benchmarks.md')).toContain('| 10,000 waiters | 5 ms | 2 ms | 1 ms | | | | | 2.00× (2.00–2.00) | |');
  expect(read('docs/benchmarks.md')).toContain('| Three servers | `zk.commit` | `zk.multi` | Ratio |');
  expect(read('docs/handoff.svg')).toContain('Curator: 4 ms at 1,000');
});

test('results that lack a figure of the headline change no page', () => {
  const { root, read } = copyOfPages();
  const before = PAGES.map(read);
  expect(() =>
    publish(
      wholeRun().filter(({ workload }) => workload !== 'no-hold'),
      root,
    ),
  ).toThrow('needs no-hold');
  expect(PAGES.map(read)).toEqual(before);
});

test('a p99 is given only from 2,000 samples', () => {
  expect(toMarkdown([comparison('disk', 'handoff-100', {}, 1000)])).toContain('Slow handoffs');
  expect(toMarkdown([comparison('disk', 'handoff-100', {}, 999)])).not.toContain('Slow handoffs');
});

test('the best peer has the shortest time or the highest rate, and rows that it wins or ties are named', () => {
  const levels = { 'zk-baton': 3, curator: 5, zookeeper: 3 };
  const results = ['handoff-1', 'cycles-alone'].map((name) => comparison('ensemble', name, levels));
  expect(results.map(bestPeerIn)).toEqual(['zookeeper', 'curator']);
  expect(toMarkdown([...results, comparison('ensemble', 'new-alone', { 'zk-baton': 9 })])).toContain(
    'in 1 of 3 workloads. It is behind the best in "One lock, alone". The run cannot tell it from the best in "Handoff, 1 waiter".',
  );
});

test.each(['--smoke', '--length 0.5', '-c zk-baton', '--profile x'])(
  '%s makes a trial, which is kept out of the checkout',
  (args) => {
    const { root } = copyOfPages();
    const { trial } = readOptions(args.split(' '));
    const result = comparison('disk', 'no-hold');
    saveResult(root, { ...result, environment: { ...result.environment, trial } });
    expect(readResults(root)).toEqual([]);
    expect(() => publish(readResults(join(root, 'trial')), '.')).toThrow('not fit to publish');
    expect(() => checkPages('.', readOptions(['--disk', '-w', 'handoff']).trial)).not.toThrow();
  },
);

test('a workload runs in its usual settings, unless a setting is named too', () => {
  const due = (args) =>
    readOptions(args.split(' ')).parts.flatMap(({ setting, workloads, scenarios }) =>
      [...workloads, ...scenarios].map(({ name, key }) => `${setting} ${name ?? key}`),
    );
  expect(due('-w no-hold,shards,delayed')).toEqual([
    'disk no-hold',
    'disk 1024',
    'disk 10240',
    'ensemble no-hold',
    'memory delayed',
  ]);
  expect(due('-w handoff-1 --settings ensemble')).toEqual(['ensemble handoff-1']);
  expect(() => due('-w shards --settings ensemble')).toThrow('runs on one server');
  expect(() => due('-w handof')).toThrow('choose from handoff-1,');
});

test("the members' events give each move its gap, and show two owners", () => {
  const event = (member, shard, isStart, atMs) => ({ member, shard, isStart, atMs });
  const events = [event(1, 'a', true, 17), event(0, 'a', true, 1), event(0, 'b', true, 2), event(0, 'a', false, 10)];
  const history = replay(events);
  expect(history).toMatchObject({ moves: [{ atMs: 17, gapMs: 7 }], lastAtMs: 17 });
  expect([isSettled(history, 2, [0, 1]), isSettled(history, 3, [0, 1]), isSettled(history, 2, [0])]).toEqual([
    true,
    false,
    false,
  ]);
  expect(isSettled(replay(events.slice(1, 3)), 2, [0, 1])).toBe(false);
  expect(() => replay([...events, event(1, 'b', true, 20)])).toThrow('shard b had two owners');
});
