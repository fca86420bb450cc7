// The contenders' processes. Each lives through all workloads and settings, unless it fails.
import { type ContenderName, type Load, type Order, takesPart, WORKLOADS } from './catalog.js';
import type { Stage } from './servers.js';
import { INSTALL, startContender, type Worker } from './worker.js';

/** These go through the code thousands of times a second, which a workload with a hold time does not. */
const BUSY = WORKLOADS.filter(({ name }) =>
  ['no-hold', 'cycles-alone', 'cycles-sessions', 'mixed-alone', 'commit-tasks'].includes(name),
);
/** The servers' compilers learn from all contenders' warm-ups together. */
const WARM_UP_MS = { servers: 10_000, curator: 5000, others: 1500 };

export class Field {
  readonly #workers = new Map<ContenderName, Worker>();
  readonly #compiled: string;
  readonly #warmth: number;
  #names: ContenderName[];

  /** `warmth` scales the warm-ups. */
  constructor(names: ContenderName[], compiled: string, warmth: number) {
    this.#names = names;
    this.#compiled = compiled;
    this.#warmth = warmth;
  }

  /** Resolves to a sentence for each peer that is not installed. Those are left out from then on. */
  async start(): Promise<string[]> {
    const missing: string[] = [];
    for (const name of this.#names) {
      try {
        this.#workers.set(name, await startContender(name, this.#compiled));
      } catch (error) {
        if (!INSTALL[name]) throw error;
        missing.push(`${name} is missing (${(error as Error).message}). Install it with: ${INSTALL[name]}`);
      }
    }
    this.#names = [...this.#workers.keys()];
    return missing;
  }

  /** Warms new servers, and the contenders that will be measured on them. */
  async warm(stage: Stage, loads: Load[]): Promise<void> {
    const names = this.#names.filter((name) => name === 'zk-baton' || loads.some((load) => takesPart(name, load)));
    for (const name of names) await this.#warm(stage, name, WARM_UP_MS.servers / names.length);
  }

  /** One that was dismissed gets a new process. */
  async workersFor(stage: Stage, load: Load): Promise<[ContenderName, Worker][]> {
    const names = this.#names.filter((name) => takesPart(name, load));
    for (const name of names) if (!this.#workers.has(name)) await this.#warm(stage, name, 0);
    return names.map((name) => [name, this.#workers.get(name) as Worker]);
  }

  /** After a failure, nobody knows what the process is still doing. */
  async dismiss(name: ContenderName): Promise<void> {
    await this.#workers.get(name)?.stop();
    this.#workers.delete(name);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#names.map((name) => this.dismiss(name)));
  }

  async #warm(stage: Stage, name: ContenderName, leastMs: number): Promise<void> {
    const worker = this.#workers.get(name) ?? (await startContender(name, this.#compiled));
    this.#workers.set(name, worker);
    const own = BUSY.filter(({ load }) => takesPart(name, load));
    const totalMs = this.#warmth * Math.max(leastMs, WARM_UP_MS[name === 'curator' ? name : 'others']);
    try {
      for (const { load } of own) {
        const orders: Order[] = [
          { step: 'open', ...load, address: stage.addresses.direct, directory: await stage.newDirectory() },
          { step: 'slice', durationMs: totalMs / own.length, leadInMs: 0 },
          { step: 'close' },
        ];
        for (const order of orders) await worker.ask(order);
      }
    } catch (error) {
      // Its workloads will show whether it can be measured at all.
      console.error(`warming ${name} FAILED: ${(error as Error).message}`);
    }
  }
}
