// How one run differs from another, whether that is a baseline in the same run or an earlier result.
import { UsageError } from '../command.js';
import { style } from '../terminal.js';
import { FIGURES, type FigureName } from './figures.js';
import type { Interval } from './statistics.js';
import { formatMs, formatNumber } from './timing.js';

export interface Change {
  figure: FigureName;
  /** The depth, for a figure of a sweep. */
  waiters?: number;
  before: number;
  after: number;
  /** `after` over `before`. */
  ratio: number;
  /** The range of the true ratio. Null, like `noise`, if there are too few samples to say. */
  low: number | null;
  high: number | null;
  /** As a share of `before`. */
  change: number;
  /** How large a change in this direction chance may bring about, also as a share of `before`. */
  noise: number | null;
  verdict: 'better' | 'worse' | 'within the noise' | 'too few samples';
}

export function changeOf(
  { figure, waiters, before, after }: Pick<Change, 'figure' | 'waiters' | 'before' | 'after'>,
  interval: Pick<Interval, 'low' | 'high'> | undefined,
): Change {
  const ratio = after / before;
  const known = { figure, waiters, before, after, ratio, change: ratio - 1 };
  if (!interval) return { ...known, low: null, high: null, noise: null, verdict: 'too few samples' };
  const { low, high } = interval;
  const noise = ratio > 1 ? ratio / low - 1 : 1 - ratio / high;
  const direction = ratio > 1 === (FIGURES[figure].isRate ?? false) ? 'better' : 'worse';
  return { ...known, low, high, noise, verdict: low > 1 || high < 1 ? direction : 'within the noise' };
}

/** As a share. A bare number is refused, since 0.1 could be a tenth or a thousandth. */
export function parseLimit(text: string): number {
  const percent = Number(/^(\d+\.?\d*|\.\d+)\s*%$/.exec(text.trim())?.[1]);
  if (!(percent < 100))
    throw new UsageError(`--fail-if-worse takes a percentage under 100, such as 10%, not "${text}"`);
  return percent / 100;
}

/** Those whose whole interval says that a time is longer, or a rate lower, by more than `limit`. */
export function worseThan(limit: number, changes: Change[]): Change[] {
  return changes.filter(({ figure, low, high }) => {
    const { isRate, isBackground } = FIGURES[figure];
    if (isBackground || low === null || high === null) return false;
    return isRate ? high < 1 - limit : low > 1 + limit;
  });
}

export function titleOf({ figure, waiters }: Change): string {
  return FIGURES[figure].title + (waiters === undefined ? '' : ` at ${waiters}`);
}

export function formatInterval({ low, high }: Change): string {
  return low === null || high === null ? '-' : `${low.toFixed(2)}–${high.toFixed(2)}`;
}

export function formatChanges(changes: Change[]): string {
  const percent = (share: number): string => `${Math.round(100 * share)}%`;
  return table(['Compared', 'before', 'now', 'change', 'noise'], changes, ({ change, noise }) => [
    (change > 0 ? '+' : '') + percent(change),
    noise === null ? '-' : percent(noise),
  ]);
}

export function formatRatios(changes: Change[]): string {
  return table(['Against', 'baseline', 'server', 'ratio', 'interval'], changes, (change) => [
    `${change.ratio.toFixed(2)}×`,
    formatInterval(change),
  ]);
}

function table(header: string[], changes: Change[], cellsOf: (change: Change) => string[]): string {
  const width = Math.max(16, ...changes.map((change) => titleOf(change).length));
  const row = ([name = '', ...cells]: string[], verdict = ''): string =>
    `${name.padEnd(width)}${cells.map((cell) => ` ${cell.padStart(10)}`).join('')}  ${verdict}`.trimEnd();
  const rows = changes.map((change) => {
    const { figure, before, after, verdict } = change;
    const figures = [before, after].map(FIGURES[figure].isRate ? formatNumber : formatMs);
    const words = verdict === 'better' || verdict === 'worse' ? `${verdict}, beyond the noise` : verdict;
    return row([titleOf(change), ...figures, ...cellsOf(change)], words);
  });
  return [style('bold', row(header)), ...rows].join('\n');
}
