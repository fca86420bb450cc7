import { mkdirSync, readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { basename, resolve } from 'node:path';
import type { Worker } from './worker.js';
import type { ProfileOrder } from './workers/serve.js';

const TOP = 25;

/** Resolves to a function that saves the profile and prints its top. Without a directory, neither does anything. */
export async function startProfile(
  worker: Worker,
  directory: string | undefined,
  name: string,
): Promise<() => Promise<void>> {
  if (directory === undefined || !worker.isNode) return async () => {};
  mkdirSync(directory, { recursive: true });
  const file = resolve(directory, `${name}.cpuprofile`);
  await worker.ask({ profile: 'start' } satisfies ProfileOrder);
  return async () => {
    await worker.ask({ profile: 'save', file } satisfies ProfileOrder);
    printProfile(file);
  };
}

/** Prints the functions with the most samples of their own, as shares of the time that the process was not idle. */
function printProfile(file: string): void {
  const { nodes }: Profiler.Profile = JSON.parse(readFileSync(file, 'utf8'));
  const hits = new Map<string, number>();
  let busy = 0;
  for (const { callFrame, hitCount = 0 } of nodes) {
    if (callFrame.functionName === '(idle)') continue;
    const place = callFrame.url && `${basename(callFrame.url)}:${callFrame.lineNumber + 1}`;
    const name = `${callFrame.functionName || '(anonymous)'}  ${place}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
    busy += hitCount;
  }
  console.error(`  ${file}`);
  for (const [name, count] of [...hits].sort((a, b) => b[1] - a[1]).slice(0, TOP)) {
    console.error(`  ${((100 * count) / busy).toFixed(1).padStart(5)}%  ${name}`);
  }
}
