import { style } from '../terminal.js';
import { DEPTH_FIGURES, type Noise, noiseIn, RUN_FIGURES } from './figures.js';
import type { Plan } from './plan.js';
import type { DepthSamples, Samples } from './samples.js';
import { type Bucket, histogramOf, type Latency, LEAST_FOR_P99, median, summarize } from './statistics.js';
import { NEW_PATH_TASKS } from './steps.js';
import type { Target } from './target.js';
import { formatMs, formatNumber } from './timing.js';

export interface DepthReport {
  waiters: number;
  observedWaiters: number;
  handoff: Latency;
  floor: Latency;
  histogram: Bucket[];
  noise: Noise;
}

/** Also the JSON that scripts read. In a sweep, its own depth is the first. */
export interface Report extends DepthReport, Target {
  sessions: number;
  holdMs: number;
  durationMs: number;
  ping: Latency;
  cyclesPerSecond: number;
  parties: number;
  sweep?: DepthReport[];
  linger?: { cyclesPerSecond: number; takeover: Latency; free: Latency };
  newPaths?: { alonePerSecond: number; togetherPerSecond: number };
}

export function reportOf(plan: Plan, samples: Samples, target: Target): Report {
  const { holdMs, pingMs, cycles, linger, newPaths } = samples;
  const depths = samples.queues.map(depthReportOf);
  const { waiters, histogram, noise, ...times } = depths[0] as DepthReport;
  return {
    waiters,
    sessions: plan.sessions,
    holdMs,
    durationMs: plan.durationMs,
    ...times,
    ping: summarize(pingMs),
    cyclesPerSecond: cycles.perSecond,
    histogram,
    parties: plan.parties,
    ...target,
    sweep: depths.length > 1 ? depths : undefined,
    linger: linger && {
      cyclesPerSecond: linger.cycles.perSecond,
      takeover: summarize(linger.takeovers.samplesMs),
      free: summarize(linger.takeovers.freeSamplesMs),
    },
    newPaths: newPaths && { alonePerSecond: newPaths.alone.perSecond, togetherPerSecond: newPaths.together.perSecond },
    noise: { ...noise, ...noiseIn(RUN_FIGURES, samples) },
  };
}

function depthReportOf(samples: DepthSamples): DepthReport {
  const { waiters, handoffs, floorMs } = samples;
  return {
    waiters,
    observedWaiters: median(handoffs.depths),
    handoff: summarize(handoffs.samplesMs),
    floor: summarize(floorMs),
    histogram: histogramOf(handoffs.samplesMs),
    noise: noiseIn(DEPTH_FIGURES, samples),
  };
}

export function depthsOf(report: Report): DepthReport[];
export function depthsOf(report: Partial<Report>): Partial<DepthReport>[];
export function depthsOf(report: Partial<Report>): Partial<DepthReport>[] {
  return report.sweep ?? [report];
}

export function describeRun({ waiters, sweep, sessions, parties, holdMs }: Report): string {
  const queue = sweep ? `${sweep.map((depth) => depth.waiters).join(', ')} waiters` : plural(waiters, 'waiter');
  const among = parties > 1 ? ` of ${parties} parties` : '';
  return `${queue} over ${plural(sessions, 'session')}${among}, each holding for ${holdMs} ms`;
}

const BAR_WIDTH = 40;

export function formatReport(report: Report): string {
  const { sessions, parties, sweep } = report;
  const depths = depthsOf(report);
  const at = ({ waiters }: DepthReport): string => (sweep ? ` at ${waiters}` : '');
  const row = (name: string, cells: string[]): string =>
    name.padEnd(sweep ? 17 : 8) + cells.map((cell) => cell.padStart(10)).join('');
  const timesRow = (name: string, { p50Ms, p90Ms, p99Ms, maxMs, samples }: Latency): string =>
    row(name, [...[p50Ms, p90Ms, p99Ms, maxMs].map(formatMs), String(samples)]);
  const multiples = depths.map((depth) => `${(depth.handoff.p50Ms / depth.floor.p50Ms).toFixed(2)}×${at(depth)}`);
  return [
    describeRun(report),
    ...(parties > 1
      ? [`Each sample is the mean of the ${parties} handoffs in one lap, timed on one host's clock.`]
      : []),
    '',
    style('bold', row('', ['p50', 'p90', 'p99', 'max', 'samples'])),
    ...depths.flatMap((depth) => [
      timesRow(`handoff${at(depth)}`, depth.handoff),
      timesRow(`floor${at(depth)}`, depth.floor),
    ]),
    timesRow('ping', report.ping),
    '',
    sweep
      ? `Against the floor, a bare delete until its watch event, a handoff takes ${multiples.join(', ')}.`
      : `A handoff takes ${multiples[0]} the floor, a bare delete until its watch event.`,
    `${formatNumber(report.cyclesPerSecond)} acquire-release cycles a second, with ${plural(sessions, 'session')} on one lock.`,
    ...describeNewPaths(report),
    ...(depths.some(({ handoff }) => handoff.samples < LEAST_FOR_P99)
      ? [`A p99 from under ${formatNumber(LEAST_FOR_P99)} samples is rough; a longer --duration gives more.`]
      : []),
    ...describeLinger(report),
    ...(sweep ? [] : ['', style('bold', 'Handoffs'), ...barsOf(report.histogram)]),
  ].join('\n');
}

function barsOf(histogram: Bucket[]): string[] {
  const tallest = Math.max(...histogram.map(({ count }) => count));
  return histogram.map(({ toMs, count }) => {
    const bar = style('cyan', '█'.repeat(Math.ceil((BAR_WIDTH * count) / tallest)));
    return `${`< ${formatMs(toMs)}`.padStart(10)} ${String(count).padStart(7)} ${bar}`.trimEnd();
  });
}

function describeNewPaths({ newPaths, parties }: Report): string[] {
  if (!newPaths) return [];
  const [alone, together] = [newPaths.alonePerSecond, newPaths.togetherPerSecond].map(formatNumber);
  const where = parties > 1 ? 'in each party' : 'on one session';
  return [
    `${alone} turns a second on a new path each with one task, and ${together} with ${NEW_PATH_TASKS} tasks ${where}.`,
  ];
}

function describeLinger({ linger, cyclesPerSecond }: Report): string[] {
  if (!linger) return [];
  const { takeover, free } = linger;
  return [
    '',
    style('bold', 'With linger, which gives up strict order'),
    `${formatNumber(linger.cyclesPerSecond)} cycles a second, ${formatNumber(linger.cyclesPerSecond / cyclesPerSecond)}× the strict lock.`,
    `Another session takes over an idle lock in ${formatMs(takeover.p50Ms)}, and acquires a free one in ${formatMs(free.p50Ms)}.`,
  ];
}

function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
