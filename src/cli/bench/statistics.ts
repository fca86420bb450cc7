// All the statistics of `zk-baton bench` and of the published benchmarks.
//
// Two things are compared by letting them take turns in short slices, round after round. A ratio is taken within a
// round, so that a machine whose speed drifts affects both sides alike. Its interval comes from how much the rounds
// disagree, and never from the number of samples: samples that are close in time share their luck.
import { createHistogram } from 'node:perf_hooks';

/** What one side yielded in each round: the times of its samples, or the rates of its slices. */
export type Rounds = readonly (readonly number[])[];
export type Summary = (values: readonly number[]) => number;

/** A ratio, and the range in which the true one lies at 95% confidence. */
export interface Interval {
  ratio: number;
  low: number;
  high: number;
}

export interface Latency {
  samples: number;
  p50Ms: number;
  p90Ms: number;
  p99Ms: number;
  maxMs: number;
}

/** It includes `fromMs` and not `toMs`. */
export interface Bucket {
  fromMs: number;
  toMs: number;
  count: number;
}

/** With fewer, a p99 rests on under twenty samples. */
export const LEAST_FOR_P99 = 2000;
/** More rounds than this are joined with their neighbours, so that one slow spell does not count as several. */
const MOST_BATCHES = 12;
/** A run that has no rounds is cut into so many parts, to see how much it moves by itself. */
export const PARTS = 5;

export function summarize(samplesMs: readonly number[]): Latency {
  const nanoseconds = createHistogram();
  for (const ms of samplesMs) nanoseconds.record(Math.max(1, Math.round(ms * 1e6)));
  const at = (percent: number): number => nanoseconds.percentile(percent) / 1e6;
  return { samples: nanoseconds.count, p50Ms: at(50), p90Ms: at(90), p99Ms: at(99), maxMs: at(100) };
}

/** From the first bucket with a sample to the last. Each decade from 1 µs on has edges at `digits`: latencies have long tails. */
export function histogramOf(samplesMs: readonly number[], digits: readonly number[] = [1, 1.5, 2, 3, 5, 7]): Bucket[] {
  const edges = [-3, -2, -1, 0, 1, 2, 3, 4, 5].flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`)));
  const buckets = [...edges, Infinity].map((toMs, index) => ({ fromMs: edges[index - 1] ?? 0, toMs, count: 0 }));
  for (const ms of samplesMs) (buckets.find(({ toMs }) => ms < toMs) as Bucket).count++;
  const isUsed = ({ count }: Bucket): boolean => count > 0;
  return buckets.slice(buckets.findIndex(isUsed), buckets.findLastIndex(isUsed) + 1);
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

export function p99(samplesMs: readonly number[]): number {
  return Float64Array.from(samplesMs).sort()[Math.ceil((99 * samplesMs.length) / 100) - 1] as number;
}

/** Who goes when in a round. Every second round is a mirror image, which cancels a steady drift, and each leads in turn. */
export function orderOf<Side>(sides: readonly Side[], round: number): Side[] {
  const lead = (round >> 1) % sides.length;
  const order = [...sides.slice(lead), ...sides.slice(0, lead)];
  return round % 2 === 0 ? order : order.reverse();
}

/** One side's figure: the geometric mean of its batches. The quotient of two such figures is their `pairedRatio`. */
export function figureOf(rounds: Rounds, summary: Summary): number {
  return Math.exp(mean(logsOf(rounds, summary)));
}

/**
 * Ours over theirs, from the same rounds. Undefined with only one round. If several ratios are read together, give their
 * number as `among`: each interval is then wider, so that all of them hold at once at 95% (Bonferroni's rule).
 */
export function pairedRatio(ours: Rounds, theirs: Rounds, summary: Summary, among = 1): Interval | undefined {
  const logs = logRatios(ours, theirs, summary);
  return intervalAround(mean(logs), logs, among);
}

/**
 * The same for the p99, and undefined without enough samples. A batch is too small to place a tail, so the ratio is
 * that of all samples together, and the batches only say how far it may be off.
 */
export function tailRatio(ours: Rounds, theirs: Rounds, among = 1): Interval | undefined {
  const [own, other] = [ours.flat(), theirs.flat()];
  if (Math.min(own.length, other.length) < LEAST_FOR_P99) return undefined;
  return intervalAround(Math.log(p99(own) / p99(other)), logRatios(ours, theirs, p99), among);
}

function logsOf(rounds: Rounds, summary: Summary): number[] {
  return cut(rounds, Math.min(rounds.length, MOST_BATCHES)).map((batch) => Math.log(summary(batch.flat())));
}

function logRatios(ours: Rounds, theirs: Rounds, summary: Summary): number[] {
  if (ours.length !== theirs.length) throw new RangeError('the two sides of a ratio must have the same rounds');
  const others = logsOf(theirs, summary);
  return logsOf(ours, summary).map((log, batch) => log - (others[batch] as number));
}

function intervalAround(centre: number, logs: readonly number[], among: number): Interval | undefined {
  const freedom = logs.length - 1;
  if (freedom < 1) return undefined;
  const standardError = Math.sqrt(mean(logs.map((log) => (log - centre) ** 2)) / freedom);
  const margin = studentT(1 - 0.05 / among, freedom) * standardError;
  return { ratio: Math.exp(centre), low: Math.exp(centre - margin), high: Math.exp(centre + margin) };
}

/** The t for which Student's distribution has the share `confidence` between -t and t. */
export function studentT(confidence: number, freedom: number): number {
  // With t = sqrt(freedom) * tan(angle), the density is in proportion to cos(angle) ^ (freedom - 1).
  function area(angle: number, power: number): number {
    if (power < 2) return power === 0 ? angle : Math.sin(angle);
    return (Math.cos(angle) ** (power - 1) * Math.sin(angle) + (power - 1) * area(angle, power - 2)) / power;
  }
  let [low, high] = [0, Math.PI / 2];
  const wanted = confidence * area(high, freedom - 1);
  while (high - low > 1e-12) {
    const middle = (low + high) / 2;
    if (area(middle, freedom - 1) < wanted) low = middle;
    else high = middle;
  }
  return Math.sqrt(freedom) * Math.tan(low);
}

/**
 * Half the distance between the lowest and the highest part of a run, as a share. The values are in the order of time,
 * so a drift counts as well as scatter. Null if a part has nothing in it.
 */
export function noiseOf(values: readonly number[], summary: Summary): number | null {
  if (values.length < PARTS) return null;
  const parts = cut(values, PARTS).map(summary);
  const [low, high] = [Math.min(...parts), Math.max(...parts)];
  return low > 0 ? (high - low) / (high + low) : null;
}

function cut<Item>(items: readonly Item[], count: number): Item[][] {
  const edge = (part: number): number => Math.round((part * items.length) / count);
  return Array.from({ length: count }, (_, part) => items.slice(edge(part), edge(part + 1)));
}
