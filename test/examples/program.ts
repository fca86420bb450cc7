import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { until } from '../../src/testing/until.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** One of the examples as a process of its own. */
export function startProgram(file, args = [], env = {}) {
  const child = spawn(process.execPath, ['--import', 'tsx', `examples/${file}`, ...args], {
    cwd: ROOT,
    env: { ...process.env, ZK_CONNECT: '', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let hasEnded = false;
  const program = {
    lines: [],
    stderr: '',
    signal: (name) => child.kill(name),
    /** Resolves to the exit status, once everything that shares its output has ended too. */
    ended: once(child, 'close').then(([status, signal]) => {
      hasEnded = true;
      return status ?? signal;
    }),
    /** The first truthy result of `probe`, which looks at `lines`. */
    until: (what, probe) =>
      until(what, () => {
        const found = probe();
        if (!found && hasEnded) throw new Error(`${file} ended before ${what}: ${program.stderr}`);
        return found;
      }),
    async kill() {
      child.kill('SIGKILL');
      await program.ended;
    },
  };
  createInterface({ input: child.stdout }).on('line', (line) => program.lines.push(line));
  child.stderr.on('data', (chunk) => {
    program.stderr += chunk;
  });
  return program;
}
