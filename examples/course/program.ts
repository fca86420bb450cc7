// The reader's program: lines in, lines out, and the reason if it can no longer be talked to.
import { type ChildProcess, spawn } from 'node:child_process';
import { ProcessTree } from '../../src/cli/process-tree.js';

export interface Launch {
  readonly command: readonly string[];
  readonly cwd?: string;
  /** Default: it goes where ours goes. */
  readonly stderr?: 'inherit' | 'ignore';
}

const MAX_OUTPUT_BYTES = 2 ** 20;

export class Program {
  /** Whole lines that no stage has taken yet, trimmed. Blank ones are left out. */
  readonly lines: string[] = [];
  /** Output after the last newline. */
  unfinished = '';
  /** Why no more lines will come. */
  fault: string | undefined;
  readonly #tree = new ProcessTree();
  readonly #child: ChildProcess;
  #outputBytes = 0;

  constructor({ command: [file = '', ...args], cwd = process.cwd(), stderr = 'inherit' }: Launch) {
    const env = { ...process.env, PWD: cwd, ZK_BATON_RUN: this.#tree.mark };
    this.#child = spawn(file, args, { cwd, env, stdio: ['pipe', 'pipe', stderr], detached: this.#tree.isDetached });
    if (this.#child.pid) this.#tree.adopt(this.#child.pid);
    this.#child.stdin?.on('error', () => {}); // A program that has ended is reported by 'close'.
    this.#child.stdout?.setEncoding('utf8').on('data', (text: string) => this.#read(text));
    this.#child.on('error', ({ code, message }: NodeJS.ErrnoException) => {
      if (code === 'ENOENT') this.fault = `There is no program "${file}", on the PATH or from ${cwd}.`;
      else if (code === 'EACCES') this.fault = `"${file}" is not executable. Put its interpreter before it.`;
      else this.fault = `"${file}" could not be started: ${message}.`;
    });
    this.#child.on('close', (status, signal) => {
      this.fault ??= `The program ${signal ? `was killed by ${signal}` : `exited with status ${status}`} before the stage was over.`;
    });
  }

  tell(line: string): void {
    this.#child.stdin?.write(`${line}\n`);
  }

  /** Ends the program and all that it has started. */
  async stop(): Promise<void> {
    if (this.#child.pid) await this.#tree.terminate(0);
    this.#tree.dismiss();
    this.#child.stdin?.destroy();
    this.#child.stdout?.destroy();
  }

  #read(text: string): void {
    this.#outputBytes += Buffer.byteLength(text);
    if (this.#outputBytes > MAX_OUTPUT_BYTES) {
      this.fault ??= 'The program flooded stdout with over 1 MiB. Only answers go there; use stderr for the rest.';
      this.#child.stdout?.pause();
      return;
    }
    const parts = (this.unfinished + text).split('\n');
    this.unfinished = parts.pop() ?? '';
    for (const part of parts) if (part.trim()) this.lines.push(part.trim());
  }
}
