import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { until } from '../../src/testing/until.js';
import { installedApp } from './install.js';

/** Where npm has put the command. */
export const BIN = join(installedApp(), 'node_modules/.bin');
export const CLI = [join(BIN, 'zk-baton')];

/** Starts a program that is killed when the test ends. It sees none of the developer's own ZK_ variables. */
export function launch([file, ...args], env = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(ZK_|NO_COLOR|FORCE_COLOR|CI$|_$)/.test(name));
  const child = spawn(file, args, { env: { ...Object.fromEntries(inherited), ...env } });
  const run = {
    child,
    stdout: '',
    stderr: '',
    ended: once(child, 'close').then(([code]) => ({ code, stdout: run.stdout, stderr: run.stderr })),
    /** Resolves to the match. */
    sees: (pattern) =>
      until(`the output ${pattern}`, () => pattern.exec(run.stdout + run.stderr)).catch((error) => {
        throw new Error(`${error.message}, in:\n${run.stdout}${run.stderr}`);
      }),
  };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      run[name] += text;
    });
  }
  onTestFinished(() => void child.kill('SIGKILL'));
  return run;
}

export const start = (args, env?) => launch([...CLI, ...args], env);

export function commandLine(args) {
  return [...CLI, ...args].map((arg) => `'${arg.replaceAll("'", `'\\''`)}'`).join(' ');
}

/** On a pseudo-terminal, whose keyboard is `child.stdin`. The shell stays, or `script` would stop when zk-baton does. */
export function startInTerminal(args, env = {}) {
  return launch(['script', '-qec', `trap : INT; ${commandLine(args)}; exit $?`, '/dev/null'], {
    SHELL: '/bin/sh',
    TERM: 'xterm',
    ...env,
  });
}

export function fileWith(text) {
  const directory = mkdtempSync(join(tmpdir(), 'zk-baton-cli-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, 'file'), text);
  return join(directory, 'file');
}

/** The state letter of proc(5), or null once the process is dead, reaped or not. */
export function stateOf(pid) {
  try {
    return /\) ([^ZX]) /.exec(readFileSync(`/proc/${pid}/stat`, 'utf8'))?.[1] ?? null;
  } catch {
    return null;
  }
}
