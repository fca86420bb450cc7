// Publishes the results that are saved, without measuring anything.
import { parseArgs } from 'node:util';
import { publish } from './report/pages.js';
import { RESULTS, readResults } from './store.js';
import { ROOT } from './worker.js';

try {
  const { values } = parseArgs({
    options: {
      results: { type: 'string', default: RESULTS },
      root: { type: 'string', default: ROOT },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) console.log('usage: npx tsx bench/publish.ts [--results DIR] [--root COPY]');
  else publish(readResults(values.results), values.root);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
