// One thread, which is replaced if a mutant hangs it or brings it down.
import { Worker } from 'node:worker_threads';
import type { Job, Report, Setup } from './worker.js';

/** Of CPU time for each thread, so that a busy machine does not pass for a hang. No run takes a second. */
const PATIENCE_MS = 4000;
const HEAP_MB = 700;

export class Runner {
  readonly #code: string;
  readonly #setup: Setup;
  readonly #threads: number;
  #worker: Worker | undefined;

  constructor(code: string, setup: Setup, threads: number) {
    this.#threads = threads;
    this.#code = code;
    this.#setup = setup;
  }

  /** A run that never ends, or that ends the thread, is reported as the last. */
  run(job: Job): Promise<Report[]> {
    const options = { eval: true, workerData: this.#setup, execArgv: [] };
    this.#worker ??= new Worker(this.#code, { ...options, resourceLimits: { maxOldGenerationSizeMb: HEAP_MB } });
    const worker = this.#worker;
    const reports: Report[] = [];
    let since = process.cpuUsage();
    return new Promise((resolve) => {
      const hear = (report: Report): void => {
        reports.push(report);
        since = process.cpuUsage();
        if (!report.isLast) return;
        clearInterval(timer);
        worker.off('message', hear).off('error', crashed);
        resolve(reports);
      };
      const giveUp = (rule: string): void => {
        hear({ seed: job.seeds[reports.length] as number, rule, reached: undefined, isLast: true });
        this.stop();
      };
      const crashed = (): void => giveUp('crash');
      const timer = setInterval(
        () => process.cpuUsage(since).user / 1000 > PATIENCE_MS * this.#threads && giveUp('endless'),
        500,
      );
      worker.on('message', hear).on('error', crashed).postMessage(job);
    });
  }

  stop(): void {
    void this.#worker?.on('error', () => {}).terminate();
    this.#worker = undefined;
  }
}
