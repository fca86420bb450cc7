// A command that runs under a grant. It is over only when its last process is, and the lock is kept until then.
import { type StdioOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { getSystemErrorMap } from 'node:util';
import type { Grant } from '../recipes/grant.js';
import { Exit, exitCodeOfSignal } from './command.js';
import { SECRET_VARIABLES } from './credentials.js';
import { inheritedDescriptors } from './inherited.js';
import { ProcessTree, send } from './process-tree.js';
import { warn } from './terminal.js';

export const PASSED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;

/** Each descriptor keeps its number. */
function inheritedStdio(): StdioOptions {
  const passed = new Set([0, 1, 2, ...inheritedDescriptors]);
  return Array.from({ length: Math.max(...passed) + 1 }, (_, fd) => (passed.has(fd) ? fd : 'ignore'));
}

export class Job {
  readonly #grant: Grant;
  readonly #graceMs: number;
  readonly #maxTimeMs: number | undefined;
  readonly #tree = new ProcessTree();
  #isRunning = false;
  #isOverdue = false;
  #ending: Promise<void> | undefined;

  constructor(grant: Grant, graceMs: number, maxTimeMs: number | undefined) {
    this.#grant = grant;
    this.#graceMs = graceMs;
    this.#maxTimeMs = maxTimeMs;
  }

  /** Resolves to the exit code. */
  async run([file, ...args]: [string, ...string[]]): Promise<number> {
    const grant = this.#grant;
    const tree = this.#tree;
    grant.signal.throwIfAborted();
    const env: NodeJS.ProcessEnv = { ...process.env, ZK_BATON_TOKEN: String(grant.token), ZK_BATON_RUN: tree.mark };
    for (const name of SECRET_VARIABLES) delete env[name];

    const onLoss = (): void => {
      this.#terminate();
      warn(grant.signal.reason.message.replace(/stop its work$/, 'ending the command'));
    };
    const suspend = (): void => {
      // A stopped process renews no lease, so the command must not run meanwhile.
      tree.signal('SIGSTOP');
      process.off('SIGTSTP', suspend).kill(process.pid, 'SIGTSTP');
      process.on('SIGTSTP', suspend);
      if (grant.held) tree.signal('SIGCONT');
    };
    grant.signal.addEventListener('abort', onLoss);
    process.on('SIGTSTP', suspend);
    const limit = this.#maxTimeMs && setTimeout(() => this.#endOverdue(file), this.#maxTimeMs);
    try {
      const child = spawn(file, args, { stdio: inheritedStdio(), env, detached: tree.isDetached });
      if (child.pid === undefined) throw (await once(child, 'error'))[0];
      tree.adopt(child.pid);
      this.#isRunning = true;
      const [code, signal] = await once(child, 'exit');
      this.#isRunning = false;
      // With no group to keep it reserved, the pid that the watchdog knows may now go to a stranger.
      if (!tree.isDetached) tree.dismiss();
      await this.#outwaitChildren();
      if (!grant.held) return Exit.LOST;
      return this.#isOverdue ? Exit.TIMED_OUT : (code ?? exitCodeOfSignal(signal));
    } catch (error) {
      const { syscall, code, errno = 0 } = error as NodeJS.ErrnoException;
      if (!syscall?.startsWith('spawn')) throw error;
      const hint = /\s/.test(file) ? `; there is no shell, so for a command line use: sh -c '...'` : '';
      warn(`cannot run ${file}: ${getSystemErrorMap().get(errno)?.[1] ?? code}${hint}`);
      return code === 'ENOENT' ? Exit.NOT_FOUND : Exit.CANNOT_RUN;
    } finally {
      clearTimeout(limit);
      process.off('SIGTSTP', suspend);
      grant.signal.removeEventListener('abort', onLoss);
    }
  }

  pass(signal: NodeJS.Signals): void {
    if (signal === 'SIGUSR1' || signal === 'SIGUSR2') {
      if (this.#isRunning) send(this.#tree.leader, signal);
    } else if (!this.#isRunning) this.#terminate();
    else if (!this.#tree.hasHeard(signal)) this.#tree.signal(signal);
  }

  async #outwaitChildren(): Promise<void> {
    for (let round = 0; this.#tree.isAlive; round++) {
      if (round === 10 && !this.#ending) {
        warn('the command has ended, but keeps the lock until its children do; Ctrl-C or SIGTERM ends them');
      }
      await sleep(round < 20 ? 25 : 200);
    }
    await this.#ending;
    this.#tree.dismiss();
  }

  #endOverdue(file: string): void {
    if (this.#ending || !this.#tree.isAlive) return;
    this.#isOverdue = true;
    this.#terminate();
    warn(`${file} has run for longer than --max-time: ending the command`);
  }

  #terminate(): void {
    this.#ending ??= this.#tree.terminate(this.#graceMs);
  }
}
