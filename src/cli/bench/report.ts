import { style, warn } from '../terminal.js';
import { formatMs, formatNumber, type Latency } from './timing.js';

export interface Bucket {
  fromMs: number;
  toMs: number;
  count: number;
}

/** Also the JSON that scripts read. */
export interface Report {
  waiters: number;
  sessions: number;
  holdMs: number;
  durationMs: number;
  observedWaiters: number;
  handoff: Latency;
  floor: Latency;
  ping: Latency;
  cyclesPerSecond: number;
  histogram: Bucket[];
}

/** Six buckets to a decade, from 1 µs: latencies have long tails. */
const EDGES_MS = [-3, -2, -1, 0, 1, 2, 3, 4, 5].flatMap((power) =>
  [1, 1.5, 2, 3, 5, 7].map((digits) => Number(`${digits}e${power}`)),
);
const BAR_WIDTH = 40;

/** From the first bucket with a sample to the last. */
export function histogramOf(samplesMs: readonly number[]): Bucket[] {
  const buckets = [...EDGES_MS, Infinity].map((toMs, index) => ({ fromMs: EDGES_MS[index - 1] ?? 0, toMs, count: 0 }));
  for (const ms of samplesMs) (buckets.find(({ toMs }) => ms < toMs) as Bucket).count++;
  const isUsed = ({ count }: Bucket): boolean => count > 0;
  return buckets.slice(buckets.findIndex(isUsed), buckets.findLastIndex(isUsed) + 1);
}

export function formatReport(report: Report): string {
  const { waiters, sessions, holdMs, handoff, floor, histogram } = report;
  const row = (name: string, cells: string[]): string => name.padEnd(8) + cells.map((c) => c.padStart(10)).join('');
  const latencies = (['handoff', 'floor', 'ping'] as const).map((name) => {
    const { p50Ms, p90Ms, p99Ms, maxMs, samples } = report[name];
    return row(name, [...[p50Ms, p90Ms, p99Ms, maxMs].map(formatMs), String(samples)]);
  });
  const tallest = Math.max(...histogram.map(({ count }) => count));
  const bars = histogram.map(({ toMs, count }) => {
    const bar = style('cyan', '█'.repeat(Math.ceil((BAR_WIDTH * count) / tallest)));
    return `${`< ${formatMs(toMs)}`.padStart(10)} ${String(count).padStart(7)} ${bar}`.trimEnd();
  });
  return [
    `${plural(waiters, 'waiter')} over ${plural(sessions, 'session')}, each holding for ${holdMs} ms`,
    '',
    style('bold', row('', ['p50', 'p90', 'p99', 'max', 'samples'])),
    ...latencies,
    '',
    `A handoff takes ${(handoff.p50Ms / floor.p50Ms).toFixed(2)}× the floor, a bare delete until its watch event.`,
    `${formatNumber(report.cyclesPerSecond)} acquire-release cycles a second, with ${plural(sessions, 'session')} on one lock.`,
    '',
    style('bold', 'Handoffs'),
    ...bars,
  ].join('\n');
}

/** One line that is redrawn on a terminal, seldom enough not to disturb the figures, and a plain line elsewhere. */
export async function withProgress<Result>(name: string, ms: number, work: () => Promise<Result>): Promise<Result> {
  const { stderr } = process;
  if (!stderr.isTTY || process.env.TERM === 'dumb') {
    warn(`measuring ${name} for ${formatMs(ms)}`);
    return work();
  }
  const startedAt = performance.now();
  const draw = (): void => {
    const percent = Math.min(99, Math.floor((100 * (performance.now() - startedAt)) / ms));
    stderr.write(`\r\x1b[Kmeasuring ${name}: ${percent}%`);
  };
  draw();
  const timer = setInterval(draw, 500);
  return work().finally(() => {
    clearInterval(timer);
    stderr.write('\r\x1b[K');
  });
}

function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
