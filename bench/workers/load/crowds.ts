// Callers that arrive whether or not the lock keeps up, and give up after a time.
import { setTimeout as sleep } from 'node:timers/promises';
import { Lock, type Lockable, Semaphore, type ZooKeeperError } from '../../../src/index.js';
import type { Reading } from '../../results.js';
import { type Scene, times } from './scene.js';

const PATIENCE_MS = 500;
const HOLD_MS = 5;

function openLocks({ open, linked, lock }: Scene, sessions: number): Promise<Lockable[]> {
  return Promise.all(times(sessions, async () => new Lock(await open(linked), lock)));
}

function ignoreTimeout(error: ZooKeeperError): void {
  if (error.code !== 'LOCK_TIMEOUT') throw error;
}

/** Runs `work` under the lock for each caller that does not give up. Resolves to when each was granted, in ms. */
async function arrive(
  locks: Lockable[],
  perSecond: number,
  durationMs: number,
  work: (atMs: number) => unknown,
): Promise<number[]> {
  const startedAt = performance.now();
  const clock = (): number => performance.now() - startedAt;
  const grantedAt: number[] = [];
  const calls: Promise<unknown>[] = [];
  const failures: unknown[] = [];
  const enter = (): unknown => {
    if (clock() >= durationMs) return undefined;
    grantedAt.push(clock());
    return work(clock());
  };
  for (; clock() < durationMs; await sleep(1)) {
    while (calls.length < (perSecond * clock()) / 1000) {
      const call = (locks[calls.length % locks.length] as Lockable).withLock(enter, { timeoutMs: PATIENCE_MS });
      calls.push(call.catch(ignoreTimeout).catch((error: unknown) => failures.push(error)));
    }
  }
  await Promise.all(calls);
  if (failures.length > 0) throw failures[0];
  return grantedAt;
}

function rateOf(grantedAt: number[], fromMs: number, toMs: number): number {
  return (1000 * grantedAt.filter((at) => at >= fromMs && at < toMs).length) / (toMs - fromMs);
}

/** Grants a second to sixteen callers that never give up and always come back. */
async function capacityOf(locks: Lockable[]): Promise<number> {
  const startedAt = performance.now();
  const grantedAt: number[] = [];
  async function caller(index: number): Promise<void> {
    while (performance.now() < startedAt + 3000) {
      await (locks[index % locks.length] as Lockable).withLock(() => {
        grantedAt.push(performance.now() - startedAt);
        return sleep(HOLD_MS);
      });
    }
  }
  await Promise.all(times(16, caller));
  return rateOf(grantedAt, 1000, 3000);
}

export async function overload(scene: Scene, sessions: number): Promise<Reading[]> {
  const locks = await openLocks(scene, sessions);
  const capacity = await capacityOf(locks);
  const readings: Reading[] = [{ what: 'Capacity', value: capacity, unit: '/s' }];
  for (const factor of [2, 10]) {
    // The first seconds do not count, since the queue is still short and its callers still have time.
    const rate = rateOf(await arrive(locks, factor * capacity, 6000, () => sleep(HOLD_MS)), 2000, 6000);
    const what = `Grants at ${factor}× the capacity, as a share of it`;
    readings.push({ what, value: (100 * rate) / capacity, unit: '%' });
  }
  return readings;
}

/** The callers share one session: between sessions, this link allows only twenty handoffs a second. */
export async function slowHolder(scene: Scene): Promise<Reading[]> {
  const [perSecond, slowFromMs, endMs] = [300, 2000, 9000];
  let slowUntil: number | undefined;
  const grantedAt = await arrive(await openLocks(scene, 1), perSecond, endMs, (atMs) => {
    if (atMs < slowFromMs || slowUntil !== undefined) return undefined;
    slowUntil = atMs + 700;
    return sleep(700);
  });
  if (slowUntil === undefined) throw new Error('the grants stopped before any holder was slow');
  let recoveredAt: number | undefined;
  for (let end = endMs; end - 1000 >= slowUntil && rateOf(grantedAt, end - 1000, end) >= 0.9 * perSecond; end -= 50) {
    recoveredAt = end;
  }
  const value = recoveredAt === undefined ? null : (recoveredAt - slowUntil) / 1000;
  return [
    { what: 'Grants before the slow holder', value: rateOf(grantedAt, 1000, slowFromMs), unit: '/s' },
    { what: 'Until the last second has 90% of the arrivals, for good', value, unit: ' s' },
  ];
}

export async function semaphoreRush({ open, linked, lock }: Scene, sessions: number): Promise<Reading[]> {
  const permits = 500;
  const semaphores = await Promise.all(times(sessions, async () => new Semaphore(await open(linked), lock, permits)));
  const startedAt = performance.now();
  const grants = await Promise.all(
    times(permits, (index) => semaphores[index % sessions]?.acquire({ timeoutMs: 2000 }).catch(ignoreTimeout)),
  );
  return [
    {
      what: 'Callers that are inside',
      value: grants.filter((grant) => grant?.held).length,
      unit: '',
    },
    { what: 'Until the last has its answer', value: (performance.now() - startedAt) / 1000, unit: ' s' },
  ];
}
