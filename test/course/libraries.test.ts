// Keeps the table in docs/checker.md true.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, test } from 'vitest';
import { type Checker, startChecker } from '../../examples/course/checker.js';
import { cutOff } from '../../examples/course/lock-stages.js';
import { STAGES } from '../../examples/course/stages.js';
import { makeScratch } from '../../src/testing/scratch.js';
import { curatorCommand, kazooCommand } from '../interop/peers.js';

const run = promisify(execFile);
const adapter = (file) => resolve('examples/course/adapters', file);
const built = makeScratch();
const PACKAGES = {
  Curator: 'libcurator-recipes-java',
  kazoo: 'python3-kazoo',
  'go-zookeeper': 'golang-github-samuel-go-zookeeper-dev',
};
const HANGS_UP = { ...STAGES[9], run: (trial) => cutOff(trial, 1000) };
const commands = {};
let checker: Checker;

beforeAll(async () => {
  const java = (await curatorCommand(built.path)).slice(0, -1);
  await run(`${java[0]}c`, ['-proc:none', '-cp', java.at(-1), '-d', built.path, adapter('CuratorLock.java')]);
  commands.Curator = [...java, 'CuratorLock'];
  commands.kazoo = [(await kazooCommand())[0], adapter('kazoo_lock.py')];
  commands['go-zookeeper'] = [join(built.path, 'go-lock')];
  const env = { ...process.env, GO111MODULE: 'off', GOPATH: '/usr/share/gocode', CGO_ENABLED: '0' };
  await run('go', ['build', '-o', commands['go-zookeeper'][0], adapter('go_lock.go')], { env });
  checker = await startChecker();
}, 180_000);
afterAll(async () => {
  await checker?.stop();
  built.remove();
});

const rows = Object.keys(PACKAGES).flatMap((library) => ['defaults', 'tuned'].map((setting) => [library, setting]));

test.concurrent.for(rows)('%s, %s, does what the table says', { timeout: 240_000 }, async (row, { expect }) => {
  const [library, setting] = row;
  const { stdout } = await run('dpkg-query', ['-W', '-f', `\${Version}`, PACKAGES[library]]);
  const cells = [library, stdout.replace(/-[^-]*$/, ''), setting];
  const failures = [];
  for (const stage of [...STAGES.slice(5), HANGS_UP]) {
    const failure = await checker.check(stage, { command: [...commands[library], setting], stderr: 'ignore' });
    cells.push(failure ? 'fails' : 'passes');
    if (failure) failures.push(failure.split('\n')[0]);
  }
  const table = readFileSync('docs/checker.md', 'utf8').split('\n');
  const published = table.find((line) => line.startsWith(`| ${library} |`) && line.includes(`| ${setting} |`));
  expect(published, failures.join('\n')).toBe(`| ${cells.join(' | ')} |`);
});
