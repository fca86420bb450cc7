import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readResults } from '../../bench/store.js';
import { fileWith, launch } from '../cli/cli.js';

const bench = (args) => launch([process.execPath, '--import', 'tsx', 'bench/main.ts', ...args.split(' ')]).ended;

test('a run measures the chosen contenders and scenarios, and saves each result', { timeout: 180_000 }, async () => {
  const out = dirname(fileWith(''));
  const { code, stdout, stderr } = await bench(
    `--smoke --settings memory -w handoff-100,commit-alone,reads-canned,load-semaphore-1 -c zk-baton,floor,multi --out ${out}`,
  );
  expect(code, stderr).toBe(0);
  expect(readResults(out)).toEqual([]);
  const saved = readResults(join(out, 'trial')).map(({ workload, rounds, readings }) => [
    workload,
    readings?.length ?? Object.keys(rounds),
  ]);
  expect(Object.fromEntries(saved)).toEqual({
    'handoff-100': ['zk-baton', 'floor'],
    'commit-alone': ['zk-baton', 'multi'],
    'reads-canned': ['zk-baton'],
    'load-semaphore-1': 2,
  });
  expect(stdout).toMatch(/\| 100 waiters +\| 3 ms .*× \(.+–.+\).*not fit to publish/s);
});

test('a trial that would be published is refused before anything is measured', async () => {
  expect(await bench('--smoke --publish')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not fit to publish'),
  });
});
