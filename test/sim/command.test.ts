import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { MUTANTS } from './mutants/all.js';
import { addSwitches, SWITCH } from './mutation/sites.js';

const ROOT = resolve(import.meta.dirname, '../..');

function sim(...args) {
  return new Promise((done) => {
    const options = { cwd: ROOT, timeout: 55_000, maxBuffer: 2 ** 26 };
    execFile(process.execPath, ['--import', 'tsx', 'test/sim/main.ts', ...args], options, (error, stdout, stderr) =>
      done({ status: error ? error.code : 0, stdout, stderr }),
    );
  });
}

test.each(Object.entries(MUTANTS))('the mutant %s still fits the source', (_, { edits }) => {
  for (const { file, from } of edits) {
    expect(readFileSync(resolve(ROOT, file), 'utf8').split(from).length - 1, `${file}: ${from}`).toBe(1);
  }
});

test('a transcript is the same byte for byte, also after other runs', async () => {
  const all = await sim('--runs', '12', '--seed', '1', '--transcript');
  const last = await sim('--runs', '4', '--seed', '9', '--transcript');
  const runs = ({ stdout }) => stdout.slice(stdout.indexOf('Seed 9\n'), stdout.search(/^\d+ runs from seed/m));
  expect([all.status, last.status]).toEqual([0, 0]);
  expect(runs(all)).toMatch(/FAULT.*is granted/s);
  expect(runs(last)).toBe(runs(all));
});

test('a failure exits non-zero, and names a seed that shows it again only with the mutant', async () => {
  const { status, stdout } = await sim('--mutant', 'any-event', '--seed', '1');
  expect(status).toBe(1);
  const [, seed, finding] = stdout.match(/^FAILED at seed (\d+) .*\n {2}(.*)/m);
  const [, command] = stdout.match(/^To read the run: npm run sim -- (.*)/m);
  const replay = await sim(...command.split(' '));
  expect([replay.status, replay.stdout]).toEqual([1, expect.stringContaining(`BROKEN  ${finding}`)]);
  expect((await sim('--runs', '1', '--seed', seed)).status).toBe(0);
});

test('a client that trusts pings is caught holding a lock whose session could expire', async () => {
  const { status, stdout } = await sim('--mutant', 'trusts-pings', '--seed', '1', '--theme', 'partitions');
  expect([status, stdout]).toEqual([1, expect.stringMatching(/^ {2}(margin|warning): /m)]);
});

test('a wrong argument is refused, and is not taken for a finding', async () => {
  const { status, stderr } = await sim('--mutant', 'none');
  expect([status, stderr]).toEqual([2, expect.stringContaining('there is no mutant "none"')]);
});

test('a mechanical mutant changes its one site, and with none the source does what it did', () => {
  const sites = [];
  const body =
    'const log = []; if (x > 0) log.push("a"); else log.push("b"); log.push(x ? "c" : "d"); return log.join("");';
  const switched = new Function('x', SWITCH, addSwitches('file.ts', body, sites));
  const resultWith = (site) => switched(1, (each) => each === site);
  expect(resultWith(null)).toBe('ac');
  expect(sites.map(({ edit }, site) => [edit, resultWith(site)])).toEqual([
    ['flip x > 0', 'bc'],
    ['drop log.push("a");', 'c'],
    ['drop log.push("b");', 'ac'],
    ['drop log.push(x ? "c" : "d");', 'a'],
    ['flip x', 'ad'],
  ]);
});
