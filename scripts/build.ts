// Builds dist/. Code and types are bundled because a hundred small files would take twice their size on disk, and load slowly.
import { rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { publicTypes } from './public-types.js';

process.chdir(resolve(import.meta.dirname, '..'));
rmSync('dist', { recursive: true, force: true });

buildSync({
  entryPoints: ['src/index.ts', 'src/cli/main.ts'],
  outdir: 'dist',
  chunkNames: '[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  charset: 'utf8',
});

writeFileSync('dist/index.d.ts', publicTypes());
