// The trace's page must be one file, so its script and style are put into its markup. Nothing is minified.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';

export const VIEWER = resolve(import.meta.dirname, '../src/cli/trace/viewer');

/** The page, with the place for a trace still empty. Its policy lets this script run, and nothing load. */
export function bundleViewer(): string {
  const read = (name: string): string => readFileSync(join(VIEWER, name), 'utf8');
  const { outputFiles } = buildSync({ absWorkingDir: VIEWER, entryPoints: ['main.ts'], bundle: true, write: false });
  const script = outputFiles.map(({ text }) => text).join('');
  return read('index.html')
    .replace('SCRIPT_HASH', createHash('sha256').update(script).digest('base64'))
    .replace('<style></style>', () => `<style>\n${read('style.css')}</style>`)
    .replace('<script></script>', () => `<script>${script}</script>`);
}
