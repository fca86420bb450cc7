// The result files: one for each workload in each setting, so that any can be measured again alone.
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Result } from './results.js';
import { ROOT } from './worker.js';

export const RESULTS: string = join(ROOT, 'bench/results');

/** A trial goes to a directory of its own, where it can do no harm to figures that are fit to publish. */
export function placeOf(directory: string, trial: string | undefined): string {
  return trial ? join(directory, 'trial') : directory;
}

export function saveResult(directory: string, result: Result): void {
  const place = placeOf(directory, result.environment.trial);
  const file = join(place, `${result.environment.setting}.${result.workload}.json`);
  mkdirSync(place, { recursive: true });
  // Renamed into place, so that a run that is killed leaves no half of a file.
  writeFileSync(`${file}.new`, JSON.stringify(result));
  renameSync(`${file}.new`, file);
}

export function readResults(directory: string): Result[] {
  const names = existsSync(directory) ? readdirSync(directory).filter((name) => /^\w+\.[\w-]+\.json$/.test(name)) : [];
  return names.map((name) => JSON.parse(readFileSync(join(directory, name), 'utf8')));
}
