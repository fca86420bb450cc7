// The package as a user gets it: packed from a copy of the checkout, and installed somewhere else.
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { useServer } from './support/fixture.js';

const rig = useServer();
const root = resolve(import.meta.dirname, '..');
const scratch = mkdtempSync(join(tmpdir(), 'zk-baton-package-'));
const app = join(scratch, 'app');
const installed = join(app, 'node_modules/zk-baton');
const run = async (cwd, command, ...args) => (await promisify(execFile)(command, args, { cwd })).stdout;

beforeAll(async () => {
  const copy = join(scratch, 'checkout');
  for (const name of [
    'src',
    'scripts',
    'package.json',
    'tsconfig.json',
    'tsconfig.build.json',
    'README.md',
    'LICENSE',
  ]) {
    cpSync(join(root, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
  await run(copy, 'npm', 'pack', '--pack-destination', scratch);
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{ "private": true }');
  const tarball = readdirSync(scratch).find((name) => name.endsWith('.tgz'));
  await run(app, 'npm', 'install', '--offline', '--no-audit', join(scratch, tarball));
}, 120_000);

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test('it brings no dependency and no install script, and takes at most 400 kB on disk', async () => {
  const { scripts } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  expect(readdirSync(join(app, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['zk-baton']);
  expect(Object.keys(scripts).filter((name) => name.endsWith('install'))).toEqual([]);
  expect(Number.parseInt(await run(app, 'du', '-sk', installed), 10) * 1024).toBeLessThanOrEqual(400_000);
});

test("the README's example runs as it stands, and exits by itself", async () => {
  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync(join(root, 'README.md'), 'utf8'));
  expect(example).toContain('localhost:2181');
  writeFileSync(join(app, 'example.mjs'), example.replace('localhost:2181', rig.server.address));
  expect(await run(app, 'node', 'example.mjs')).toMatch(/token \d+/);
});

test('require gives the same classes as import', async () => {
  const script =
    "const { Lock } = require('zk-baton'); import('zk-baton').then((m) => console.log(Lock.name, m.Lock === Lock))";
  expect(await run(app, 'node', '-e', script)).toBe('Lock true\n');
});

test('importing the library does not load the command', () => {
  const loaded = new Set(['./index.js']);
  for (const file of loaded) {
    const code = readFileSync(join(installed, 'dist', file), 'utf8');
    expect(code).not.toContain('src/cli/');
    for (const [, imported] of code.matchAll(/(?:from|import) "(\.[^"]+)"/g)) loaded.add(imported);
  }
  expect(loaded.size).toBeGreaterThan(1);
});

test('the installed command takes a lock', async () => {
  const command = join(app, 'node_modules/.bin/zk-baton');
  const output = await run(
    app,
    command,
    'lock',
    '--server',
    rig.server.address,
    '/packed',
    '--',
    'printenv',
    'ZK_BATON_TOKEN',
  );
  expect(output).toMatch(/^\d+\n$/);
});

test('the types stand alone, and catch a mistake', async () => {
  const source = `import { connect, Lock, type Grant } from 'zk-baton';
    const zk = await connect('a', { tls: { ca: '' } });
    const [, changed] = await zk.multi([{ op: 'check', path: '/' }, { op: 'setData', path: '/', data: null }]);
    const grant: Grant = await new Lock(zk, '/a').acquire();
    export const facts: [bigint, number] = [grant.token, changed.stat.version];
    // @ts-expect-error
    await new Lock(zk, '/a').acquire({ timeout: 1 });`;
  writeFileSync(join(app, 'types.mts'), source);
  const flags = ['--strict', '--noEmit', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  const typeRoots = ['--typeRoots', join(root, 'node_modules/@types')];
  expect(await run(app, join(root, 'node_modules/.bin/tsc'), ...flags, ...typeRoots, 'types.mts')).toBe('');
});
