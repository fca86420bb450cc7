// What the installed package holds, and that it works in plain Node. Other tools are in test/toolchains.
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import * as library from '../src/index.js';
import { installedApp } from './cli/install.js';
import { useServer } from './support/fixture.js';
import { ROOT, run, writeReadmeExample } from './support/packed.js';

const rig = useServer();
const scratch = mkdtempSync(join(tmpdir(), 'zk-baton-package-'));
const app = join(scratch, 'app');
const installed = join(app, 'node_modules/zk-baton');
const evaluate = async (script) => JSON.parse(await run(app, ['node', '-e', script]));
const filesBelow = (directory, pattern) =>
  readdirSync(directory, { recursive: true })
    .filter((name) => pattern.test(name))
    .sort();

// The script of the trace's page is shipped inside that page.
const sources = filesBelow(join(ROOT, 'src'), /^(?!cli\/trace\/viewer\/).*\.ts$/);
const shippedAs = (source) => source.replace(/ts$/, source.startsWith('cli/') ? 'js' : 'cjs');

// Copied out of the checkout, so that nothing can be found in its node_modules.
beforeAll(() => cpSync(installedApp(), app, { recursive: true, verbatimSymlinks: true }), 180_000);
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

test('it brings no dependency and no install script, and is at most 1.5 MB unpacked', () => {
  const { scripts } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  expect(readdirSync(join(app, 'node_modules')).filter((name) => !name.startsWith('.'))).toEqual(['zk-baton']);
  expect(Object.keys(scripts).filter((name) => name.endsWith('install'))).toEqual([]);
  const files = filesBelow(installed, /./).map((name) => statSync(join(installed, name)));
  expect(files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0)).toBeLessThanOrEqual(1_500_000);
});

test('it has the manual, and a changelog that begins with its version', () => {
  const { version } = JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8'));
  expect(/^## (.*)/m.exec(readFileSync(join(installed, 'CHANGELOG.md'), 'utf8'))[1]).toBe(version);
  expect(filesBelow(join(installed, 'docs'), /./)).toEqual(filesBelow(join(ROOT, 'docs'), /./));
});

test('it has one file for each source file, and beside them only an ES module for each entry', () => {
  const expected = [...sources.map(shippedAs), 'index.js', 'testing/index.js'];
  expect(filesBelow(join(installed, 'dist'), /js$/)).toEqual(expected.sort());
});

test('every function and class keeps its name and its comment', () => {
  const documented = /^\/\*\*((?:(?!\*\/).)*)\*\/\n(?:export )?((?:async )?(?:function|class) \w+)/gms;
  const words = (text) => text.replace(/\s+/g, ' ');
  let found = 0;
  for (const source of sources) {
    const shipped = words(readFileSync(join(installed, 'dist', shippedAs(source)), 'utf8').replace(/^export /gm, ''));
    for (const [, comment, declaration] of readFileSync(join(ROOT, 'src', source), 'utf8').matchAll(documented)) {
      expect(shipped, source).toContain(words(`/**${comment}*/ ${declaration}`));
      found++;
    }
  }
  expect(found).toBeGreaterThan(100);
});

test("the README's example runs as it stands, and exits by itself", async () => {
  expect(await run(app, ['node', writeReadmeExample(app, rig.server.address)])).toMatch(/token \d+/);
});

test.each([
  ['zk-baton', Object.keys(library).sort()],
  ['zk-baton/testing', ['startServer']],
])('require and import of %s give the very same values', async (entry, names) => {
  const shared = await evaluate(`const required = require('${entry}');
    import('${entry}').then((imported) =>
      console.log(JSON.stringify(Object.keys(imported).filter((name) => imported[name] === required[name]))))`);
  expect(shared).toEqual(names);
});

test('importing the library loads neither the command nor the test server', async () => {
  const loaded = await evaluate(
    "import('zk-baton').then(() => console.log(JSON.stringify(Object.keys(require.cache))))",
  );
  expect(loaded).toContainEqual(expect.stringContaining('/dist/recipes/lock.cjs'));
  expect(loaded.filter((file) => /\/dist\/(cli|testing)\//.test(file))).toEqual([]);
});

test('the installed command takes a lock', async () => {
  const command = [join(app, 'node_modules/.bin/zk-baton'), 'lock', '--server', rig.server.address, '/packed'];
  expect(await run(app, [...command, '--', 'printenv', 'ZK_BATON_TOKEN'])).toMatch(/^\d+\n$/);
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
  const typeRoots = ['--typeRoots', join(ROOT, 'node_modules/@types')];
  expect(await run(app, [join(ROOT, 'node_modules/.bin/tsc'), ...flags, ...typeRoots, 'types.mts'])).toBe('');
});
