// The package as a user gets it: packed from a copy of the checkout, and installed somewhere else.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

export const ROOT = resolve(import.meta.dirname, '../..');

export const NEEDED_TO_PACK = [
  ...['src', 'scripts', 'package.json', 'package-lock.json', 'tsconfig.json', 'tsconfig.build.json'],
  ...['docs', 'README.md', 'CHANGELOG.md', 'SECURITY.md', 'LICENSE'],
];
/** No tool may call home, or colour what a test reads. */
const QUIET = { NO_COLOR: '1', DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1', npm_config_update_notifier: 'false' };

/** Resolves to what the program printed. It must end by itself, and with success. */
export async function run(cwd, [command, ...args], env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VITEST|NODE_PATH$|FORCE_COLOR$)/.test(name));
  const options = { cwd, env: { ...Object.fromEntries(inherited), ...QUIET, ...env }, timeout: 170_000 };
  const { stdout } = await promisify(execFile)(command, args, options).catch((error) => {
    throw new Error(`${error.message}${error.stdout ?? ''}`);
  });
  return stdout;
}

export function copyCheckout(directory) {
  for (const name of NEEDED_TO_PACK) cpSync(join(ROOT, name), join(directory, name), { recursive: true });
}

/** Resolves to the path of the tarball, inside `directory`. */
export async function pack(directory) {
  const copy = join(directory, 'checkout');
  copyCheckout(copy);
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  await run(copy, ['npm', 'pack', '--pack-destination', directory]);
  const tarball = readdirSync(directory).find((name) => name.endsWith('.tgz'));
  return join(directory, tarball);
}

/** Makes `app` a new CommonJS project, and runs `npm install` with these arguments in it. */
export async function install(app, ...args) {
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{ "private": true }');
  await run(app, ['npm', 'install', '--no-audit', '--no-fund', ...args]);
}

/** Writes the README's first example into `app`, changed only in its address, and returns the file's name. */
export function writeReadmeExample(app, address) {
  const [, example] = /```[tj]s\n(.*?)```/s.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  if (!example.includes('localhost:2181')) throw new Error("the README's first example names no server");
  writeFileSync(join(app, 'example.mjs'), example.replace('localhost:2181', address));
  return 'example.mjs';
}
