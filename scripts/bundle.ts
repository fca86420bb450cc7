import { resolve } from 'node:path';
import { buildSync } from 'esbuild';

/** Bundled, because a hundred small files would take twice their size on disk, and load slowly. */
export function bundle(outdir: string): void {
  buildSync({
    absWorkingDir: resolve(import.meta.dirname, '..'),
    entryPoints: ['src/index.ts', 'src/cli/main.ts'],
    outdir,
    bundle: true,
    splitting: true,
    chunkNames: '[name]-[hash]',
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    charset: 'utf8',
  });
}
