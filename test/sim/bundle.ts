// Bundles the simulator with the library's source, which is much quicker to run than modules under tsx.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build, type Plugin } from 'esbuild';
import type { Edit } from './mutants/mutant.js';

export type Simulator = typeof import('./run.js');

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The edits change only what is bundled, never a file. */
export async function loadSimulator(edits: readonly Edit[] = []): Promise<Simulator> {
  const sources = new Map<string, string>();
  for (const { file, from, to } of edits) {
    const parts = (sources.get(file) ?? readFileSync(join(ROOT, file), 'utf8')).split(from);
    if (parts.length !== 2)
      throw new Error(`the mutant is out of date: ${file} must hold this text exactly once: ${from}`);
    sources.set(file, parts.join(to));
  }
  const module = { exports: {} };
  const code = await bundle('test/sim/run.ts', sources);
  compileFunction(code, ['module', 'require'], { filename: 'simulator.js' })(module, createRequire(import.meta.url));
  return module.exports as Simulator;
}

/** As CommonJS. `sources` take the place of the files that they name. */
export async function bundle(entry: string, sources = new Map<string, string>()): Promise<string> {
  const replacing: Plugin = {
    name: 'replace',
    setup({ onLoad }): void {
      onLoad({ filter: /[\\/]src[\\/].*\.ts$/ }, ({ path }) => {
        const contents = sources.get(relative(ROOT, path).replaceAll(sep, '/'));
        return contents === undefined ? undefined : { contents, loader: 'ts' };
      });
    },
  };
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    bundle: true,
    write: false,
    platform: 'node',
    target: 'node20',
    format: 'cjs',
    logLevel: 'silent',
    plugins: sources.size > 0 ? [replacing] : [],
  });
  return outputFiles[0]?.text ?? '';
}
