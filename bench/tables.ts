// A run as Markdown, padded so that it reads as well in a terminal.
import { formatNumber } from '../src/cli/bench/timing.js';
import { CONTENDERS, GROWTH, LABELS, type Load, PEERS, WORKLOADS, type Workload } from './catalog.js';
import {
  type Comparison,
  type Figures,
  type GrowthRun,
  type Metric,
  type Run,
  type Spread,
  spreadOf,
} from './results.js';
import type { Step } from './workers/growth.js';

const SECTIONS: { heading: string; kind: Load['kind']; metric: Metric; scale: number }[] = [
  { heading: 'Handoff p50, µs', kind: 'handoff', metric: 'p50Ms', scale: 1000 },
  { heading: 'Handoff p99, µs', kind: 'handoff', metric: 'p99Ms', scale: 1000 },
  { heading: 'Acquire-release cycles a second', kind: 'cycles', metric: 'perSecond', scale: 1 },
  { heading: 'Client CPU per getData with 256 in flight, µs', kind: 'reads', metric: 'cpuUs', scale: 1 },
];
const SUBJECTS: Record<Load['kind'], string> = { handoff: 'Handoff p50', cycles: 'Cycles/s', reads: 'CPU per getData' };

export function describeFigures({ p50Ms, p99Ms = 0, samples, perSecond = 0, cpuUs }: Figures): string {
  if (p50Ms !== undefined) {
    return `p50 ${formatNumber(1000 * p50Ms)} µs, p99 ${formatNumber(1000 * p99Ms)} µs, ${samples} samples`;
  }
  return `${cpuUs === undefined ? '' : `${formatNumber(cpuUs)} µs of CPU each, `}${formatNumber(perSecond)} a second`;
}

export function describeStep({ name, wallUs, cpuUs }: Step): string {
  return `${name}: ${formatNumber(wallUs)} µs (CPU ${formatNumber(cpuUs)})`;
}

export function toMarkdown(run: Run): string {
  const tables = run.kind === 'growth' ? growthTable(run) : [...targetTable(run), ...figureTables(run)];
  const missing = (run.kind === 'growth' ? [] : run.missing).map(
    ({ contender, reason, install }) => `Missing: ${LABELS[contender]} (${reason}). Install it with \`${install}\`.`,
  );
  const failures = run.failures.map((failure) => `Failed, and left out: ${failure}.`);
  return [...tables, ...setupTable(run), ...missing, ...failures].join('\n\n');
}

function formatSpread(spread: Spread | undefined, scale = 1): string {
  if (!spread) return '';
  const [middle, min, max] = [spread.median, spread.min, spread.max].map((value) => formatNumber(value * scale));
  return min === max ? `${middle}` : `${middle} (${min}–${max})`;
}

function targetTable({ verdicts }: Comparison): string[] {
  const rows = verdicts.map(({ workload, rival, ratio, bound, target, isMet, without }) => {
    const { load, title } = WORKLOADS.find(({ name }) => name === workload) as Workload;
    return [
      `${SUBJECTS[load.kind]}, ${title}`,
      LABELS[rival],
      formatSpread(ratio),
      `${bound === 'at most' ? '≤' : '≥'} ${target}×${load.kind === 'reads' ? ' less' : ''}`,
      (isMet ? 'met' : 'missed') + (without.length > 0 ? `, without ${without.join(' and ')}` : ''),
    ];
  });
  return section('Targets', ['Workload', 'Against', 'Ratio', 'Target', 'Result'], rows);
}

function figureTables({ measurements }: Comparison): string[] {
  return SECTIONS.flatMap(({ heading, kind, metric, scale }) => {
    const workloads = WORKLOADS.filter(
      ({ name, load }) => load.kind === kind && measurements.some(({ workload }) => workload === name),
    );
    const contenders = CONTENDERS.filter((contender) =>
      workloads.some(({ name }) => spreadOf(measurements, name, contender, metric)),
    );
    const rows = workloads.map(({ name, title }) => [
      title,
      ...contenders.map((contender) => formatSpread(spreadOf(measurements, name, contender, metric), scale)),
    ]);
    return section(heading, ['Workload', ...contenders.map((contender) => LABELS[contender])], rows);
  });
}

function growthTable({ measurements }: GrowthRun): string[] {
  const rows = measurements.map(({ name, size, heapBytes, steps }) => [
    GROWTH[name].title,
    formatNumber(size),
    `${formatNumber(heapBytes)} B`,
    ...steps.map(describeStep),
  ]);
  const traffic = measurements.flatMap(({ size, lease }) =>
    lease ? [[formatNumber(size), `${lease.timeoutMs / 1000} s`, `${lease.requests}`, `${lease.writes}`]] : [],
  );
  return [
    ...section('Growth, for each item', ['Items', 'Count', 'Heap', 'Time to add', 'Time to remove'], rows),
    ...section("The lease's traffic in one session timeout", ['Locks held', 'Timeout', 'Requests', 'Writes'], traffic),
  ];
}

function setupTable(run: Run): string[] {
  const { date, cpu, cores, memoryGiB, system, load, node, java, server, log } = run.environment;
  const rows = [
    ['Machine', `${cpu}, ${cores} cores, ${memoryGiB} GiB, ${system}; load average ${load.toFixed(1)} at the start`],
    ['Server', `ZooKeeper ${server} on Java ${java}, standalone, on loopback, log on ${log}`],
    ['Node.js', node],
  ];
  if (run.kind === 'comparison') {
    const clients = (['zk-baton', ...PEERS] as const).filter((name) => run.versions[name]);
    rows.push(
      ['Clients', clients.map((name) => `${LABELS[name]} ${run.versions[name]}`).join(', ')],
      ['Figures', `median (least–greatest) of ${run.rounds} interleaved rounds of about ${run.seconds} s`],
    );
  }
  return section('Setup', ['Date', date], rows);
}

function section(heading: string, header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (cells: string[]): string =>
    `| ${cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`;
  return [`### ${heading}`, [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n')];
}
