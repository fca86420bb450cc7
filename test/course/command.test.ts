import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { makeScratch } from '../../src/testing/scratch.js';
import { until } from '../../src/testing/until.js';

function launch(file, args, cwd?) {
  const child = spawn(file, args, { cwd });
  onTestFinished(() => void child.kill());
  const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
  return { child, ended: ended.then(([[status], stdout, stderr]) => ({ status, stdout, stderr })) };
}

const direct = (...args) => launch(process.execPath, ['--import', 'tsx', 'examples/course/main.ts', ...args]);

function makeDirectory() {
  const scratch = makeScratch();
  onTestFinished(() => scratch.remove());
  return scratch.path;
}

function isRunning(pidFile) {
  const stat = `/proc/${Number(readFileSync(pidFile, 'utf8'))}/stat`;
  return existsSync(stat) && !readFileSync(stat, 'utf8').includes(') Z ');
}

test('it runs the command where it was typed, stops at the first failure, and leaves nothing running', async () => {
  const directory = makeDirectory();
  const client = `${process.execPath} ${resolve('test/course/flawed-client.mjs')} asked-timeout`;
  writeFileSync(join(directory, 'my client.sh'), `sleep 100 & echo $! > pid; echo my note >&2; ${client}`);
  const args = ['--prefix', resolve(), 'run', '--silent', 'course', '--', '--', 'sh', 'my client.sh'];
  const { status, stdout, stderr } = await launch('npm', args, directory).ended;
  expect(stdout.match(/^Stage.*?\./gm), stderr).toEqual(['Stage 1 (handshake) passed.', 'Stage 2 (ping) failed.']);
  expect(stderr).toContain('my note');
  expect(status).toBe(1);
  expect(isRunning(join(directory, 'pid'))).toBe(false);
});

test('--stage runs that stage alone', async () => {
  const { ended } = direct('--stage', '3', '--', process.execPath, 'test/course/flawed-client.mjs');
  expect(await ended).toMatchObject({ status: 0, stdout: 'Stage 3 (create and list) passed.\n' });
});

test('an interrupt ends the program too', async () => {
  const pidFile = join(makeDirectory(), 'pid');
  const { child, ended } = direct('--', 'sh', '-c', 'sleep 100 & echo $! > "$0"; wait', pidFile);
  await until('the program to start', () => existsSync(pidFile) && readFileSync(pidFile, 'utf8'));
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ status: 130, stdout: '' });
  expect(isRunning(pidFile)).toBe(false);
});

test.each([
  [['--stage', '11', '--', 'true'], 'a number from 1 to 10'],
  [['--stage', '2'], 'Give the command'],
])('%j is refused', async (args, cause) => {
  expect(await direct(...args).ended).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
});
