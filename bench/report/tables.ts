// All tables, in the blocks that docs/benchmarks.md has a place for.
import { LEAST_FOR_P99, summarize, tailRatio } from '../../src/cli/bench/statistics.js';
import { formatMs, formatNumber } from '../../src/cli/bench/timing.js';
import { type ContenderName, LABELS, type Load, PEERS, SETTINGS, type SettingName, workloadNamed } from '../catalog.js';
import { bestPeerIn, type Comparison, isRate, type Reading, type Readings, type Result, ratioIn } from '../results.js';
import { nameOf, SCENARIOS, type Scenario } from '../scenario-catalog.js';
import { comparisonsIn, formatFigure, formatHold, formatRatio, titleOf } from './cells.js';
import { table } from './markdown.js';

const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];
const PEER_LABELS = PEERS.map((peer) => LABELS[peer]);

export const BLOCKS = {
  standing: { heading: 'Against the best peer', make: standing },
  handoffs: { heading: 'Median handoff', make: handoffs },
  tails: { heading: 'Slow handoffs', make: tails },
  turns: { heading: 'Turns a second', make: (all) => byClient(all, ['cycles', 'paths']) },
  linger: { heading: 'Turns a second with linger', make: linger },
  commits: { heading: 'Commits a second', make: commits },
  shards: { heading: 'Shards', make: shards },
  load: { heading: 'Under load', make: (all) => readingsTable(all, 'load') },
  setup: { heading: 'Setup', make: setup },
} satisfies Record<string, { heading: string; make(results: Result[]): string[] }>;

/** With the workloads that are not published. */
export function toMarkdown(results: Result[]): string {
  return [
    ...Object.values(BLOCKS).map(({ heading, make }) => [heading, ...make(results)]),
    ['Client CPU for each getData, in µs', ...byClient(results, ['reads'])],
    ['Growth', ...readingsTable(results, 'growth')],
  ]
    .flatMap(([heading, ...parts]) => (parts.length > 0 ? [`## ${heading}`, ...parts] : []))
    .join('\n\n');
}

function ofKind(results: Result[], kinds: Load['kind'][], setting?: SettingName): Comparison[] {
  return comparisonsIn(results, setting).filter(({ load }) => kinds.includes(load.kind));
}

/** A table for each setting. */
function bySetting(
  results: Result[],
  kinds: Load['kind'][],
  header: string[],
  rowOf: (result: Comparison) => string[],
): string[] {
  return SETTING_NAMES.flatMap((setting) =>
    table(
      [SETTINGS[setting].title, ...header],
      ofKind(results, kinds, setting).map((result) => [titleOf(result), ...rowOf(result)]),
    ),
  );
}

const figuresOf = (result: Comparison, contenders: readonly ContenderName[]): string[] =>
  contenders.map((contender) => formatFigure(result, contender));

function standing(results: Result[]): string[] {
  return SETTING_NAMES.flatMap((setting) => {
    const rows = ofKind(results, ['handoff', 'cycles', 'paths'], setting).flatMap((result) => {
      const interval = ratioIn(result, bestPeerIn(result));
      if (!interval) return [];
      const isClear = interval.low > 1 || interval.high < 1;
      const place = !isClear ? 'level' : interval.ratio > 1 === isRate(result.load) ? 'ahead' : 'behind';
      return [{ place, name: `"${result.load.kind === 'handoff' ? 'Handoff, ' : ''}${titleOf(result)}"` }];
    });
    if (rows.length === 0) return [];
    const named = (place: string): string[] => rows.filter((row) => row.place === place).map(({ name }) => name);
    const clause = (words: string, names: string[]): string =>
      names.length > 0 ? ` ${words} ${new Intl.ListFormat('en').format(names)}.` : '';
    return [
      `On ${SETTINGS[setting].phrase}, zk-baton is ahead of every peer in ${named('ahead').length} of ${rows.length} workloads.` +
        clause('It is behind the best in', named('behind')) +
        clause('The run cannot tell it from the best in', named('level')),
    ];
  });
}

function handoffs(results: Result[]): string[] {
  const header = [
    'Hold',
    'zk-baton',
    'Floor',
    LABELS.textbook,
    ...PEER_LABELS,
    'Against the floor',
    'Against the best peer',
  ];
  return bySetting(results, ['handoff'], header, (result) => [
    formatHold(result),
    ...figuresOf(result, ['zk-baton', 'floor', 'textbook', ...PEERS]),
    formatRatio(ratioIn(result, 'floor')),
    formatRatio(ratioIn(result, bestPeerIn(result))),
  ]);
}

/** Nothing, without enough samples. */
export function formatTail(
  { rounds }: Comparison,
  contender: ContenderName,
  figure: 'p99Ms' | 'maxMs' = 'p99Ms',
): string {
  const samplesMs = rounds[contender]?.flat() ?? [];
  return samplesMs.length < LEAST_FOR_P99 ? '' : formatMs(summarize(samplesMs)[figure]);
}

function tails(results: Result[]): string[] {
  const header = [
    'Samples',
    'zk-baton',
    'Floor',
    ...PEER_LABELS,
    'Against the floor',
    "zk-baton's longest",
    "The floor's longest",
  ];
  const measured = ofKind(results, ['handoff']).filter(
    (result) => workloadNamed(result.workload)?.hasTail && formatTail(result, 'zk-baton'),
  );
  return bySetting(measured, ['handoff'], header, (result) => {
    const { 'zk-baton': ours = [], floor } = result.rounds;
    return [
      ours.flat().length.toLocaleString('en-US'),
      ...(['zk-baton', 'floor', ...PEERS] as const).map((contender) => formatTail(result, contender)),
      formatRatio(floor && tailRatio(ours, floor)),
      formatTail(result, 'zk-baton', 'maxMs'),
      formatTail(result, 'floor', 'maxMs'),
    ];
  });
}

function byClient(results: Result[], kinds: Load['kind'][]): string[] {
  return bySetting(results, kinds, ['zk-baton', LABELS.textbook, ...PEER_LABELS, 'Against the best peer'], (result) => [
    ...figuresOf(result, ['zk-baton', 'textbook', ...PEERS]),
    formatRatio(ratioIn(result, bestPeerIn(result))),
  ]);
}

function linger(results: Result[]): string[] {
  const measured = ofKind(results, ['cycles']).filter(({ rounds }) => rounds.linger);
  return bySetting(measured, ['cycles'], ['With `linger`', 'Against the strict lock'], (result) => [
    formatFigure(result, 'linger'),
    formatRatio(ratioIn(result, 'zk-baton', 'linger')),
  ]);
}

function commits(results: Result[]): string[] {
  return bySetting(results, ['commits'], ['`zk.commit`', '`zk.multi`', 'Ratio'], (result) => [
    ...figuresOf(result, ['zk-baton', 'multi']),
    formatRatio(ratioIn(result, 'multi')),
  ]);
}

const formatReading = ({ value, unit }: Reading): string =>
  value === null ? 'not in time' : formatNumber(value) + unit;

function scenariosIn(results: Result[], family: Scenario['family']): { scenario: Scenario; readings: Reading[] }[] {
  return SCENARIOS.filter((scenario) => scenario.family === family).flatMap((scenario) =>
    results
      .filter((result): result is Readings => result.workload === nameOf(scenario) && result.failures.length === 0)
      .map(({ readings }) => ({ scenario, readings })),
  );
}

function shards(results: Result[]): string[] {
  const sizes = scenariosIn(results, 'shards');
  const rows = (sizes[0]?.readings ?? []).map(({ what }, index) => [
    what,
    ...sizes.map(({ readings }) => formatReading(readings[index] as Reading)),
  ]);
  return table(['Figure', ...sizes.map(({ scenario }) => scenario.title)], rows);
}

function readingsTable(results: Result[], family: Scenario['family']): string[] {
  const rows = scenariosIn(results, family).flatMap(
    ({ scenario: { title, bytesPerSecond, roundTripMs, size }, readings }) => {
      const link = bytesPerSecond ? `${bytesPerSecond / 1e6} MB/s` : roundTripMs ? `${roundTripMs} ms` : '';
      const lead = [title, link, size ? formatNumber(size) : ''];
      return readings.map((reading, index) => [
        ...(index === 0 ? lead : ['', '', '']),
        reading.what,
        formatReading(reading),
      ]);
    },
  );
  return table(['Workload', 'Link', 'Count', 'Figure', 'Measured'], rows);
}

function setup(results: Result[]): string[] {
  const distinct = (describe: (result: Result) => string | string[]): string =>
    [...new Set(results.flatMap(describe))].join('; ');
  const rows = [
    ['Date', distinct(({ environment }) => environment.date)],
    ['Machine', distinct(({ environment: e }) => `${e.cpu}, ${e.cores} cores, ${e.memoryGiB} GiB, ${e.system}`)],
    ['One sync of the disk', distinct(({ environment: e }) => (e.setting === 'disk' ? formatMs(e.syncMs) : []))],
    ['Server', distinct(({ environment: e }) => `ZooKeeper ${e.server} on Java ${e.java}, on loopback`)],
    ['Node.js', distinct(({ environment }) => environment.node)],
    [
      'Clients',
      distinct((result) =>
        (['zk-baton', ...PEERS] as const).flatMap((name) =>
          result.kind === 'comparison' && result.versions[name] ? `${LABELS[name]} ${result.versions[name]}` : [],
        ),
      ),
    ],
  ];
  return [
    ...table(
      ['Part', 'Used'],
      rows.filter(([, used]) => used !== ''),
    ),
    ...results.flatMap(failuresOf),
  ];
}

function failuresOf({ environment, workload, failures }: Result): string[] {
  return failures.map((message) => `Failed, and left out: ${environment.setting}, ${workload}, ${message}.`);
}
