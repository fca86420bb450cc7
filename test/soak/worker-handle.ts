import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Ensemble, Member } from '../../rig/ensemble.js';
import { type FrameProxy, startProxy } from '../../rig/proxy.js';
import { clock } from './history.js';
import type { Records } from './recorder.js';
import type { Commands, Order, Report, WorkerSettings } from './worker.js';

type Settings = Omit<WorkerSettings, 'connectString'>;

const ANSWER_MS = 60_000;

/** The soak's end of one worker: its process, and a proxy of its own in front of each server. */
export class WorkerHandle {
  readonly index: number;
  readonly proxies: ReadonlyMap<Member, FrameProxy>;
  readonly #settings: Settings;
  readonly #onRecords: (records: Records) => void;
  readonly #pending = new Map<number, (outcome: { result: unknown } | Error) => void>();
  #child: ChildProcess | undefined;
  #server: string | undefined;
  #orders = 0;
  #lives = 0;

  static async create(
    ensemble: Ensemble,
    settings: Settings,
    onRecords: (records: Records) => void,
  ): Promise<WorkerHandle> {
    const proxies = new Map<Member, FrameProxy>();
    for (const member of ensemble.members) proxies.set(member, await startProxy(member.port, { record: false }));
    return new WorkerHandle(proxies, settings, onRecords);
  }

  private constructor(proxies: Map<Member, FrameProxy>, settings: Settings, onRecords: (records: Records) => void) {
    this.index = settings.index;
    this.proxies = proxies;
    this.#settings = settings;
    this.#onRecords = onRecords;
  }

  /** The server that the worker last said it was connected to. */
  get member(): Member | undefined {
    return [...this.proxies].find(([, proxy]) => proxy.address === this.#server)?.[0];
  }

  /** Resolves once the new process has a session. */
  async spawn(): Promise<void> {
    const connectString = [...this.proxies.values()].map(({ address }) => address).join(',');
    const settings = { ...this.#settings, seed: this.#settings.seed + this.#lives++, connectString };
    const child = fork(new URL('worker.ts', import.meta.url), [JSON.stringify(settings)], {
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    this.#child = child;
    child.on('message', (report: Report) => {
      this.#server = report.server;
      this.#onRecords(report);
      if (report.answer) this.#pending.get(report.answer.id)?.(report.answer);
    });
    child.on('exit', (code, signal) => {
      const message = `the process ended with ${code ?? signal}`;
      for (const settle of this.#pending.values()) settle(new Error(`worker ${this.index}: ${message}`));
      if (child !== this.#child) return;
      this.#child = undefined;
      const failures = [{ worker: this.index, code: 'EXIT', message, at: clock() }];
      this.#onRecords({ holds: [], failures, findings: [], activities: [] });
    });
    await Promise.race([once(child, 'message'), once(child, 'exit')]);
  }

  /** By the time of its answer, all that the worker has recorded has arrived. */
  call<Name extends keyof Commands>(
    command: Name,
    ...[argument]: Parameters<Commands[Name]>
  ): Promise<Awaited<ReturnType<Commands[Name]>>> {
    return new Promise((resolve, reject) => {
      const id = ++this.#orders;
      const settle = (outcome: { result: unknown } | Error): void => {
        clearTimeout(timer);
        this.#pending.delete(id);
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome.result as Awaited<ReturnType<Commands[Name]>>);
      };
      const fail = (reason: string): void => settle(new Error(`worker ${this.index}: ${command} ${reason}`));
      const timer = setTimeout(fail, ANSWER_MS, `did not finish within ${ANSWER_MS} ms`);
      this.#pending.set(id, settle);
      if (!this.#child) fail('found no process');
      this.#child?.send({ id, command, argument } satisfies Order, (error) => error && fail(error.message));
    });
  }

  signal(signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#child?.kill(signal);
  }

  /** The signal is sent before this returns, so it also serves in an exit handler. */
  async kill(): Promise<void> {
    const child = this.#child;
    this.#child = undefined;
    this.#server = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async heal(): Promise<void> {
    for (const proxy of this.proxies.values()) {
      proxy.disarm();
      await proxy.heal();
    }
  }

  async stop(): Promise<void> {
    await this.kill();
    for (const proxy of this.proxies.values()) await proxy.stop();
  }
}
