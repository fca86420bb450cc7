// Bundles the simulator with the library's source, which is much quicker to run than modules under tsx.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { relative, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import { build, type Plugin } from 'esbuild';
import type { Edit } from './mutants/mutant.js';

export type Simulator = typeof import('./run.js');

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The edits change only what is bundled, never a file. */
export async function loadSimulator(edits: readonly Edit[] = []): Promise<Simulator> {
  const unapplied = new Set(edits);
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['test/sim/run.ts'],
    bundle: true,
    write: false,
    platform: 'node',
    target: 'node20',
    format: 'cjs',
    logLevel: 'silent',
    plugins: edits.length > 0 ? [editing(unapplied)] : [],
  });
  for (const { file, from } of unapplied) {
    throw new Error(`the mutant is out of date: ${file} must hold this text exactly once: ${from}`);
  }
  const module = { exports: {} };
  const load = compileFunction(outputFiles[0]?.text ?? '', ['module', 'require'], { filename: 'simulator.js' });
  load(module, createRequire(import.meta.url));
  return module.exports as Simulator;
}

function editing(unapplied: Set<Edit>): Plugin {
  return {
    name: 'mutant',
    setup({ onLoad }): void {
      onLoad({ filter: /[\\/]src[\\/].*\.ts$/ }, ({ path }) => {
        const edits = [...unapplied].filter(({ file }) => file === relative(ROOT, path).replaceAll(sep, '/'));
        if (edits.length === 0) return undefined;
        let contents = readFileSync(path, 'utf8');
        for (const edit of edits) {
          const parts = contents.split(edit.from);
          if (parts.length === 2) unapplied.delete(edit);
          contents = parts.join(edit.to);
        }
        return { contents, loader: 'ts' };
      });
    },
  };
}
