import { mkdirSync, readFileSync } from 'node:fs';
import type { Profiler } from 'node:inspector';
import { basename, resolve } from 'node:path';

const TOP = 25;

export function profilePath(directory: string | undefined, name: string): string | undefined {
  if (directory === undefined) return undefined;
  mkdirSync(directory, { recursive: true });
  return resolve(directory, `${name}.cpuprofile`);
}

/** Prints the functions with the most samples of their own, as shares of the time that the process was not idle. */
export function printProfile(file: string): void {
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
