// Turns the JSON of `npm run bench -- --json` into the chart, and prints the tables for docs/benchmarks.md.
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { toChart } from './chart.js';
import type { Run } from './results.js';
import { toMarkdown } from './tables.js';

try {
  const { values, positionals } = parseArgs({ options: { svg: { type: 'string' } }, allowPositionals: true });
  if (positionals.length !== 1) throw new Error('usage: npx tsx bench/publish.ts RUN.json [--svg FILE]');
  const text = readFileSync(positionals[0] as string, 'utf8');
  // Without --silent, npm writes its own lines ahead of the JSON.
  const run: Run = JSON.parse(text.slice(Math.max(0, text.search(/^\{/m))));
  console.log(toMarkdown(run));
  if (run.kind === 'comparison') {
    const file = values.svg ?? fileURLToPath(new URL('../docs/handoff.svg', import.meta.url));
    writeFileSync(file, toChart(run));
    console.error(`wrote ${file}`);
  }
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
