// The first release, built from git history, for whatever must go on working beside it or be as fast as it was.
import { execFile } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const FIRST_RELEASE = '204ca29';

const run = promisify(execFile);
const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** Compiles `sources` with tsc to one ES module for each file, laid out under `directory` as they are under `root`. */
export async function compile(root: string, sources: string, directory: string): Promise<void> {
  const compilerOptions = { noEmit: false, noCheck: true, types: [], rootDir: root, outDir: directory };
  const project = { extends: join(ROOT, 'tsconfig.json'), compilerOptions, include: [join(root, sources)] };
  await mkdir(directory, { recursive: true });
  await writeFile(join(directory, 'package.json'), '{"type":"module"}');
  await writeFile(join(directory, 'tsconfig.json'), JSON.stringify(project));
  await run(process.execPath, [createRequire(import.meta.url).resolve('typescript/bin/tsc'), '-p', directory]);
}

/** Resolves to the path of the release's entry point, an ES module inside `directory`. */
export async function buildFirstRelease(directory: string): Promise<string> {
  const [archive, checkout] = [join(directory, 'first-release.tar'), join(directory, 'first-release')];
  await mkdir(checkout, { recursive: true });
  await run('git', ['archive', '-o', archive, FIRST_RELEASE, 'src', 'package.json'], { cwd: ROOT }).catch((cause) => {
    throw new Error(`git cannot find commit ${FIRST_RELEASE}; in a shallow clone, run git fetch --unshallow`, {
      cause,
    });
  });
  await run('tar', ['-xf', archive, '-C', checkout]);
  await compile(checkout, 'src', join(checkout, 'dist'));
  return join(checkout, 'dist/src/index.js');
}
