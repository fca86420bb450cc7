// The ratios between two ensembles that were measured in the same rounds. A figure here is the geometric mean of its
// rounds, so on a noisy machine it differs from the report's own, which is for all samples together.
import { type Change, changeOf } from './changes.js';
import { DEPTH_FIGURES, entriesOf, FIGURES, type FigureName, RUN_FIGURES } from './figures.js';
import type { DepthSamples, Rate, Samples } from './samples.js';
import { figureOf, p99, pairedRatio, tailRatio } from './statistics.js';

interface Row {
  figure: FigureName;
  waiters?: number;
  of(round: Samples): number[] | Rate | undefined;
}

/** The intervals hold all at once at 95%, so a longer table is no more likely to show a change that is not there. */
export function changesAgainst(baseline: Samples[], ours: Samples[]): Change[] {
  const first = ours[0] as Samples;
  const rows: Row[] = [
    ...first.queues.flatMap(({ waiters }, depth) =>
      entriesOf(DEPTH_FIGURES).map(([figure, { of }]) => ({
        figure,
        waiters: first.queues.length > 1 ? waiters : undefined,
        of: ({ queues }: Samples) => of(queues[depth] as DepthSamples),
      })),
    ),
    ...entriesOf(RUN_FIGURES).flatMap(([figure, { of }]) => (of(first) ? [{ figure, of }] : [])),
  ];
  return rows.map(({ figure, waiters, of }) => {
    const valuesOf = (round: Samples): number[] => {
      const values = of(round) as number[] | Rate;
      return 'perSecond' in values ? [values.perSecond] : values;
    };
    const [theirs, own] = [baseline.map(valuesOf), ours.map(valuesOf)];
    const { summary } = FIGURES[figure];
    if (summary === p99) {
      const figures = { figure, waiters, before: p99(theirs.flat()), after: p99(own.flat()) };
      return changeOf(figures, tailRatio(own, theirs, rows.length));
    }
    const figures = { figure, waiters, before: figureOf(theirs, summary), after: figureOf(own, summary) };
    return changeOf(figures, pairedRatio(own, theirs, summary, rows.length));
  });
}
