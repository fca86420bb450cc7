#!/usr/bin/env node
import { createRequire } from 'node:module';
import { type Command, Exit, exitCodeOf, UsageError } from './command.js';
import './inherited.js';
import { guardOutput, print, warn } from './terminal.js';

/** Loaded on demand, so that a cron job's `lock` does not pay for the rest. */
const COMMANDS = new Map<string, () => Promise<{ command: Command }>>([
  ['lock', () => import('./lock.js')],
  ['queue', () => import('./queue/command.js')],
  ['break', () => import('./break/command.js')],
  ['ls', () => import('./nodes/ls.js')],
  ['get', () => import('./nodes/get.js')],
  ['set', () => import('./nodes/set.js')],
  ['mkdir', () => import('./nodes/mkdir.js')],
  ['rm', () => import('./nodes/rm.js')],
  ['watch', () => import('./nodes/watch.js')],
  ['bench', () => import('./bench/command.js')],
  ['trace', () => import('./trace/command.js')],
]);

const HELP = `Usage: zk-baton COMMAND [options]

Commands:
  lock PATH -- COMMAND...   Run a command while holding a lock
  queue PATH                Show who holds a lock and who waits
  break PATH --token N      Remove a holder that hangs
  ls [PATH]                 List a node's children
  get PATH                  Print a node's data
  set PATH DATA             Write a node's data, and create the node if need be
  mkdir PATH...             Create nodes, their parents and the chroot
  rm PATH...                Delete nodes
  watch PATH                Print each change to a node
  bench                     Measure lock handoff on your ensemble
  trace                     Print every frame between clients and a server

  -h, --help                Show help, also after a command
  -V, --version             Show the version

Example:
  zk-baton lock --server zk1:2181 /locks/backup -- ./backup.sh`;

const isHelp = (arg: string | undefined): boolean => arg === '--help' || arg === '-h';

async function main([name, ...args]: string[]): Promise<number> {
  if (name === 'help' && args[0] !== undefined) return main([args[0], '--help']);
  if (name === 'help' || isHelp(name)) print(HELP);
  else if (name === '--version' || name === '-V') print(createRequire(import.meta.url)('../../package.json').version);
  else {
    const load = COMMANDS.get(name ?? '');
    if (!load) {
      const fault = name === undefined || name.startsWith('-') ? 'a command comes first' : `unknown command "${name}"`;
      throw new UsageError(`${fault}: use one of ${[...COMMANDS.keys()].join(', ')}`);
    }
    const { command } = await load();
    // What follows "--" belongs to another program.
    if (!args.slice(0, args.includes('--') ? args.indexOf('--') : undefined).some(isHelp)) return command.run(args);
    print(command.help);
  }
  return Exit.OK;
}

const argv = process.argv.slice(2);
guardOutput();
main(argv).then(
  (status) => {
    // A failed write to stdout may have set it already.
    if (status !== Exit.OK) process.exitCode = status;
  },
  (error: unknown) => {
    const topic = COMMANDS.has(argv[0] ?? '') ? `${argv[0]} ` : '';
    const hint = error instanceof UsageError ? ` (see zk-baton ${topic}--help)` : '';
    warn((error instanceof Error ? error.message : String(error)) + hint);
    process.exitCode = exitCodeOf(error);
  },
);
