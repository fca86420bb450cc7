// One thread, which is replaced if a mutant hangs it or brings it down.
import { Worker } from 'node:worker_threads';
import type { Job, Report, Setup } from './worker.js';

/** The longest run takes well under a second. */
const PATIENCE_MS = 10_000;
const HEAP_MB = 700;

export class Runner {
  readonly #code: string;
  readonly #setup: Setup;
  #worker: Worker | undefined;

  constructor(code: string, setup: Setup) {
    this.#code = code;
    this.#setup = setup;
  }

  /** A run that never ends, or that ends the thread, is reported as the last. */
  run(job: Job): Promise<Report[]> {
    const options = { eval: true, workerData: this.#setup, execArgv: [] };
    this.#worker ??= new Worker(this.#code, { ...options, resourceLimits: { maxOldGenerationSizeMb: HEAP_MB } });
    const worker = this.#worker;
    const reports: Report[] = [];
    return new Promise((resolve) => {
      const hear = (report: Report): void => {
        reports.push(report);
        timer.refresh();
        if (!report.isLast) return;
        clearTimeout(timer);
        worker.off('message', hear).off('error', crashed);
        resolve(reports);
      };
      const giveUp = (rule: string): void => {
        hear({ seed: job.seeds[reports.length] as number, rule, reached: undefined, isLast: true });
        this.stop();
      };
      const crashed = (): void => giveUp('crash');
      const timer = setTimeout(() => giveUp('endless'), PATIENCE_MS);
      worker.on('message', hear).on('error', crashed).postMessage(job);
    });
  }

  stop(): void {
    void this.#worker?.on('error', () => {}).terminate();
    this.#worker = undefined;
  }
}
