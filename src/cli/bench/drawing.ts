// What --svg draws: a run, with its baseline or an earlier run if it has one.
import { type Distribution, depthChart, distributionChart, type Line } from './chart.js';
import { type Earlier, isFigure } from './compare.js';
import { depthsOf, describeRun, type Report } from './report.js';
import type { DepthSamples, Samples } from './samples.js';
import { type Bucket, histogramOf, type Latency, summarize } from './statistics.js';
import { formatMs } from './timing.js';

export interface Other {
  name: 'baseline' | 'earlier';
  report: Earlier;
  /** An earlier run has only its report. */
  samples?: Samples;
}

const FINE_DIGITS = Array.from({ length: 30 }, (_, step) => 10 ** (step / 30));

export function toSvg(report: Report, samples: Samples, other?: Other): string {
  if (report.sweep) {
    const lines = [
      ...linesOf(report, '', ['blue', 'orange']),
      ...(other ? linesOf(other.report, `${other.name} `, ['green', 'purple']) : []),
    ];
    return depthChart(describeRun(report), lines);
  }
  // An earlier run has kept only coarse buckets, and shapes can be compared only on the same edges.
  const digits = other && !other.samples ? undefined : FINE_DIGITS;
  const drawn = (name: string, colour: Distribution['colour'], samplesMs: number[]): Distribution =>
    distributionOf(name, colour, summarize(samplesMs), histogramOf(samplesMs, digits));
  const own = samples.queues[0] as DepthSamples;
  const series = [drawn('floor', 'orange', own.floorMs), drawn('handoff', 'blue', own.handoffs.samplesMs)];
  const theirs = other?.samples?.queues[0];
  if (theirs) {
    series.push(
      drawn('baseline floor', 'purple', theirs.floorMs),
      drawn('baseline handoff', 'green', theirs.handoffs.samplesMs),
    );
  } else if (other) {
    const { floor, handoff, histogram } =
      depthsOf(other.report).find(({ waiters }) => waiters === own.waiters) ?? other.report;
    const buckets = Array.isArray(histogram) && histogram.every(isBucket) ? histogram : [];
    if (isFigure(floor?.p50Ms)) series.push(distributionOf('earlier floor', 'purple', floor, []));
    series.push(distributionOf('earlier handoff', 'green', handoff as Latency, buckets));
  }
  return distributionChart(describeRun(report), series);
}

function isBucket(bucket: Partial<Bucket> | null): boolean {
  return [bucket?.fromMs, bucket?.toMs, bucket?.count].every((value) => value === 0 || isFigure(value));
}

function distributionOf(
  name: string,
  colour: Distribution['colour'],
  { p50Ms, p99Ms, samples }: Latency,
  buckets: Bucket[],
): Distribution {
  const more = isFigure(p99Ms) && isFigure(samples) ? `, p99 ${formatMs(p99Ms)}, ${samples} samples` : '';
  return { label: `${name}: p50 ${formatMs(p50Ms)}${more}`, colour, medianMs: p50Ms, buckets };
}

function linesOf(report: Earlier, prefix: string, [solid, dashed]: [Line['colour'], Line['colour']]): Line[] {
  return (['handoff', 'floor'] as const).map((name) => ({
    label: prefix + name,
    colour: name === 'floor' ? dashed : solid,
    isDashed: name === 'floor',
    points: depthsOf(report).flatMap(({ waiters, [name]: times }) =>
      isFigure(waiters) && isFigure(times?.p50Ms) ? [{ waiters, ms: times.p50Ms }] : [],
    ),
  }));
}
