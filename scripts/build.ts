import { rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { bundle } from './bundle.js';
import { publicTypes } from './public-types.js';

process.chdir(resolve(import.meta.dirname, '..'));
rmSync('dist', { recursive: true, force: true });
bundle('dist');
writeFileSync('dist/index.d.ts', publicTypes());
