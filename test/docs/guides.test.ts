// The first hour and the guides, as a reader follows them: each program is saved from its page, beside the installed
// package, and each command is typed as the page has it. The server is the one that the first hour starts.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { blocksOf, commandsOf } from '../../scripts/markdown.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { launch } from '../cli/cli.js';
import { installedApp } from '../cli/install.js';
import { childrenOf, connectFor, untilChildren } from '../support/fixture.js';

const PAGES = ['first-hour', ...readdirSync('docs/guides').map((name) => `guides/${name.replace(/\.md$/, '')}`)];
const blocks = (page, language) =>
  blocksOf(readFileSync(`docs/${page}.md`, 'utf8')).filter((block) => block.language === language);
const commands = (page) => blocks(page, 'console').flatMap(({ code }) => commandsOf(code));
const programs = PAGES.flatMap((page) => blocks(page, 'js'));

const home = mkdtempSync(join(tmpdir(), 'zk-baton-reader-'));
let server = null;
let address = '';

const type = (command) =>
  launch(['sh', '-c', `cd "$0" && exec ${command}`, home], { ZK_CONNECT: address, npm_config_offline: 'true' });

beforeAll(async () => {
  symlinkSync(join(installedApp(), 'node_modules'), join(home, 'node_modules'));
  for (const { fileName, code } of programs) writeFileSync(join(home, fileName), code);
  const [{ command }] = commands('first-hour');
  server = spawn('sh', ['-c', `exec ${command}`], { cwd: home, stdio: ['ignore', 'pipe', 'inherit'] });
  const [output] = await Promise.race([once(server.stdout, 'data'), once(server, 'exit')]);
  expect(`${output}`).toMatch(/^export ZK_CONNECT=127\.0\.0\.1:\d+\n$/);
  address = `${output}`.trim().split('=')[1];
});

afterAll(() => {
  server?.kill('SIGINT');
  rmSync(home, { recursive: true });
});

test('every program in the guides is one that this file runs', () => {
  const typed = PAGES.flatMap((page) => commands(page).map(({ command }) => command.split(' ')[1]));
  const others = programs.map(({ fileName }) => fileName).filter((name) => !typed.includes(name));
  expect(others.sort()).toEqual(['deposit.mjs', 'job.mjs', 'job.test.mjs', 'worker.mjs']);
  expect(PAGES.flatMap((page) => blocks(page, 'ts'))).toEqual([]);
});

test('the first hour shows what the page says that it will', async () => {
  const zk = await connectFor(address);
  const [, first, second, queue, breakLock, third] = commands('first-hour');
  const [adaLoses, bobHolds, cyHolds, bobLoses] = blocks('first-hour', 'text').map(({ code }) => code);
  const shape = (text) => text.replace(/_c_\S+|0x\w+|\d+/g, '_').replace(/ +/g, ' ');
  const shows = async (run, text) => {
    await until('the output', () => run.stdout.split('\n').length >= text.split('\n').length, 30_000);
    expect(shape(run.stdout + run.stderr)).toBe(shape(text));
  };
  const tokenOf = (run) => BigInt(/token (\d+)/.exec(run.stdout)[1]);

  const ada = type(first.command);
  await shows(ada, first.output);
  const bob = type(second.command);
  await untilChildren(zk, '/locks/first', 2);
  await shows(bob, second.output);
  await shows(type(queue.command), queue.output);

  await shows(type(breakLock.command.replace(/\d+$/, tokenOf(ada))), breakLock.output);
  await shows(ada, first.output + adaLoses);
  await shows(bob, second.output + bobHolds);

  const cy = type(third.command);
  await untilChildren(zk, '/locks/first', 2);
  bob.child.kill('SIGSTOP');
  await shows(cy, third.output + cyHolds);
  bob.child.kill('SIGCONT');
  await shows(bob, second.output + bobHolds + bobLoses);
  expect(tokenOf(cy)).toBeGreaterThan(tokenOf(bob));

  cy.child.stdin.write('\n');
  expect(await Promise.all([ada, bob, cy].map(async ({ ended }) => (await ended).code))).toEqual([0, 0, 0]);
  expect(cy.stdout).toMatch(/releasing\n$/);
  expect(await childrenOf(zk, '/locks/first')).toEqual([]);
});

test('the programs that run by themselves print what their pages show', async () => {
  const all = ['recipes', 'lost-lock', 'state'].flatMap((page) => commands(`guides/${page}`));
  expect(await Promise.all(all.map(({ command }) => type(command).ended))).toEqual(
    all.map(({ output }) => ({ code: 0, stdout: output, stderr: '' })),
  );
});

/** A real SQL engine. Node 20 has none, and Python's standard library does. */
function sqlite(text, values = []) {
  const script = `import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1]); db.row_factory = sqlite3.Row
values = {str(place + 1): value for place, value in enumerate(json.loads(sys.argv[3]))}
print(json.dumps({'rows': [dict(row) for row in db.execute(sys.argv[2], values)]})); db.commit()`;
  return JSON.parse(execFileSync('python3', ['-c', script, join(home, 'bank.db'), text, JSON.stringify(values)]));
}

test("the fence refuses a former holder's late write, whether the next holder has written or only read", async () => {
  const { deposit } = await import(join(home, 'deposit.mjs'));
  const zk = await connectFor(address);
  sqlite(blocks('guides/lost-lock', 'sql')[0].code);
  sqlite('INSERT INTO accounts (id, balance) VALUES (1, 100)');

  /** Deposits up to the write, which stays on its way until `arrive`. */
  async function stall(amount) {
    let deliver = null;
    const query = async (text, values) => {
      if (text.includes('SET balance')) await new Promise((resolve) => (deliver = resolve));
      return sqlite(text, values);
    };
    const outcome = deposit(zk, { query }, 1, amount).catch(({ message }) => message);
    await until('the write', () => deliver !== null);
    return { arrive: () => deliver() ?? outcome };
  }
  const breakLock = async () => zk.delete(`/locks/accounts/1/${await zk.getChildren('/locks/accounts/1')}`);

  const first = await stall(1);
  await breakLock();
  const second = await stall(2);
  await breakLock();
  const third = await stall(10);
  expect(await first.arrive()).toContain('a later holder');
  expect(await third.arrive()).toBe(110);
  expect(await second.arrive()).toContain('a later holder');
  expect(sqlite('SELECT balance FROM accounts').rows).toEqual([{ balance: 110 }]);
});

test('on SIGTERM a waiting worker leaves the queue, and a working one finishes its batch first', async () => {
  const zk = await connectFor(address);
  const command = JSON.parse(blocks('guides/shutdown', 'dockerfile')[0].code.replace('CMD', '')).join(' ');
  const grant = await new Lock(zk, '/locks/batches').acquire();
  const [waiting, working] = [type(command), type(command)];
  await untilChildren(zk, '/locks/batches', 3);
  waiting.child.kill('SIGTERM');
  expect(await waiting.ended).toEqual({ code: 0, stdout: 'stopped\n', stderr: '' });

  await grant.release();
  await working.sees(/batch started/);
  working.child.kill('SIGTERM');
  const { code, stdout } = await working.ended;
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^(batch started\nbatch finished\n)+stopped\n$/)]);
  expect(await childrenOf(zk, '/locks/batches')).toEqual([]);
});

test('the tests of the guide to testing pass', async () => {
  const { code, stdout } = await type(blocks('guides/testing', 'sh')[0].code).ended;
  expect([code, stdout]).toEqual([0, expect.stringMatching(/ pass 3\n/)]);
});
