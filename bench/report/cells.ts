// What the tables, the headline and the chart share.
import type { Interval } from '../../src/cli/bench/statistics.js';
import { formatMs, formatNumber } from '../../src/cli/bench/timing.js';
import { type ContenderName, SETTINGS, type SettingName, WORKLOADS, workloadNamed } from '../catalog.js';
import { type Comparison, figureIn, type Result } from '../results.js';

/** In the order of the settings, and then of the catalog. */
export function comparisonsIn(results: Result[], setting?: SettingName): Comparison[] {
  return (setting ? [setting] : Object.keys(SETTINGS)).flatMap((place) =>
    WORKLOADS.flatMap(({ name }) =>
      results.filter((one): one is Comparison => one.workload === name && one.environment.setting === place),
    ),
  );
}

export const titleOf = ({ workload }: Comparison): string => workloadNamed(workload)?.title ?? workload;

export function formatFigure(result: Comparison, contender: ContenderName | undefined): string {
  const figure = contender && figureIn(result, contender);
  if (figure === undefined) return '';
  return result.load.kind === 'handoff' ? formatMs(figure) : formatNumber(figure);
}

export function formatRatio(interval: Interval | undefined): string {
  if (!interval) return '';
  const format = (value: number): string => (value >= 0.1 && value < 10 ? value.toFixed(2) : formatNumber(value));
  return `${format(interval.ratio)}× (${format(interval.low)}–${format(interval.high)})`;
}

export function formatHold({ load }: Comparison): string {
  if (load.kind !== 'handoff') return '';
  return load.holdMs === 0 ? 'none' : `${load.holdMs} ms`;
}
