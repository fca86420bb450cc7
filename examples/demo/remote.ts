import { type ChildProcess, fork } from 'node:child_process';
import { on, once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Order, Report } from './worker.js';

export type ReportOf<Kind extends Report['kind']> = Extract<Report, { kind: Kind }>;

/** The main process's handle on one worker.ts. */
export class Remote {
  readonly name: string;
  readonly #child: ChildProcess;
  readonly #reports: AsyncIterator<unknown[]>;
  readonly #exited: Promise<unknown>;

  /** `signal` ends every wait for a report. */
  constructor(name: string, connectString: string, signal: AbortSignal) {
    this.name = name;
    this.#child = fork(fileURLToPath(new URL('worker.ts', import.meta.url)), [connectString], {
      serialization: 'advanced',
    });
    this.#reports = on(this.#child, 'message', { signal, close: ['exit'] });
    this.#exited = once(this.#child, 'exit');
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  async next<Kind extends Report['kind']>(kind: Kind): Promise<ReportOf<Kind>> {
    const { done, value } = await this.#reports.next();
    if (done) throw new Error(`${this.name} ended before it was ${kind}`);
    const report = value[0] as Report;
    if (report.kind === kind) return report as ReportOf<Kind>;
    throw new Error(`${this.name}: ${report.kind === 'failed' ? report.message : `${report.kind}, not ${kind}`}`);
  }

  acquire(order: Extract<Order, { kind: 'lock' | 'own' }>): Promise<ReportOf<'granted'>> {
    this.#child.send(order);
    const granted = this.next('granted');
    granted.catch(() => {}); // If the demo stops early, nobody awaits those still in the queue.
    return granted;
  }

  letGo(kind: 'release' | 'close'): Promise<ReportOf<'released'>> {
    this.#child.send({ kind } satisfies Order);
    return this.next('released');
  }

  /** Resolves when the process has closed its session and ended. */
  async dismiss(): Promise<void> {
    if (this.#child.connected) this.#child.disconnect();
    await this.#exited;
  }
}
