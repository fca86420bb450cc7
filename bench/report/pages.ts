// Writes figures into docs/benchmarks.md and README.md, between their markers, and draws the chart.
import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Result } from '../results.js';
import { ROOT } from '../worker.js';
import { toChart } from './chart.js';
import { toHeadline } from './headline.js';
import { BLOCKS } from './tables.js';

const [MANUAL, README, CHART] = ['docs/benchmarks.md', 'README.md', 'docs/handoff.svg'];

/** Throws what `publish` would, before a run has cost its time. */
export function checkPages(root: string, trial: string | undefined): void {
  if (trial && realpathSync(root) === realpathSync(ROOT)) {
    throw new Error(`the results are not fit to publish, since ${trial}; --root names a copy to try them on`);
  }
  for (const name of Object.keys(BLOCKS)) fill(root, MANUAL, { [name]: '' });
  fill(root, README, { headline: '' });
}

/** The pages then show these results and no others. */
export function publish(results: Result[], root: string): void {
  if (results.length === 0) throw new Error('there are no results; run npm run bench first');
  checkPages(root, results.find(({ environment }) => environment.trial)?.environment.trial);
  const blocks = Object.entries(BLOCKS).map(([name, { make }]) => [
    name,
    make(results).join('\n\n') || 'Not measured.',
  ]);
  // Everything is made before anything is written, so that a failure leaves the pages in step.
  const files = {
    [MANUAL]: fill(root, MANUAL, Object.fromEntries(blocks)),
    [README]: fill(root, README, { headline: toHeadline(results) }),
    [CHART]: toChart(results),
  };
  for (const [file, text] of Object.entries(files)) {
    writeFileSync(join(root, file), text);
    console.error(`wrote ${join(root, file)}`);
  }
}

function fill(root: string, file: string, blocks: Record<string, string>): string {
  let page = readFileSync(join(root, file), 'utf8');
  for (const [name, text] of Object.entries(blocks)) {
    const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
    const [from, to] = [page.indexOf(open), page.indexOf(close)];
    if (from === -1 || to < from) throw new Error(`${file} needs the lines ${open} and ${close}`);
    page = `${page.slice(0, from)}${open}\n\n${text}\n\n${page.slice(to)}`;
  }
  return page;
}
