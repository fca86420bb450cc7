// What the workloads under load share.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ZooKeeper } from '../../../src/index.js';
import type { LoadName } from '../../scenario-catalog.js';

export interface LoadJob {
  name: LoadName;
  direct: string;
  /** The same server, through the workload's link. */
  linked: string;
  bytesPerSecond: number | undefined;
  directory: string;
}

export interface Scene extends LoadJob {
  /** The path of the workload's lock. */
  lock: string;
  /** The session is closed when the workload ends. */
  open(address: string, sessionTimeoutMs?: number): Promise<ZooKeeper>;
}

export function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** The seconds from now until `event`, or null if it takes longer than `limitMs`. */
export function secondsUntil(event: Promise<unknown>, limitMs: number): Promise<number | null> {
  const startedAt = performance.now();
  return Promise.race([event.then(() => (performance.now() - startedAt) / 1000), sleep(limitMs, null)]);
}

export async function untilQueued(zk: ZooKeeper, lock: string, nodes: number): Promise<void> {
  const giveUpAt = performance.now() + 30_000;
  while (((await zk.exists(lock))?.numChildren ?? 0) < nodes) {
    if (performance.now() > giveUpAt) throw new Error(`the queue did not reach ${nodes} nodes within 30 s`);
    await sleep(2);
  }
}

/** Blocks the event loop as a job would, but leaves the processor to the server. */
export function stall(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}
