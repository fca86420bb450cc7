// A client whose own event loop is blocked most of the time.
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { Lock } from '../../../src/index.js';
import type { Reading } from '../../results.js';
import { type Scene, secondsUntil, stall, untilQueued } from './scene.js';
import type { StallingWaiter } from './stalling-waiter.js';

export async function stalledWaiter({ open, direct, lock }: Scene): Promise<Reading[]> {
  const [holder, next] = await Promise.all([open(direct), open(direct)]);
  const grant = await new Lock(holder, lock).acquire();
  const workerData: StallingWaiter = { address: direct, lock, sessionTimeoutMs: 10_000, jobMs: 2000 };
  const waiter = new Worker(new URL('./stalling-waiter.js', import.meta.url), { workerData });
  try {
    await untilQueued(next, lock, 2);
    const following = new Lock(next, lock).acquire();
    // By now, whatever the waiter proved about its session before its jobs began has run out.
    await sleep(workerData.sessionTimeoutMs);
    await grant.release();
    const value = await secondsUntil(following, 25_000);
    return [{ what: 'From the release until the next client is granted', value, unit: ' s' }];
  } finally {
    await waiter.terminate();
  }
}

/** Whether a stall does harm depends on where in the client's rhythm it falls, so it comes after gaps of every size. */
export async function stalledHolder({ open, direct, lock }: Scene): Promise<Reading[]> {
  const zk = await open(direct, 4000);
  let reconnects = 0;
  const count = (state: string): void => {
    if (state === 'reconnecting') reconnects++;
  };
  for (const [burst, gapMs] of [50, 250, 450, 650, 850, 1050].entries()) {
    const grant = await new Lock(zk, lock).acquire();
    // An acquire after a stall may reconnect on purpose, as the quickest proof of its session. That is not counted.
    zk.on('state', count);
    await sleep(gapMs);
    for (let job = 0; job < 3; job++) {
      await (burst % 2 === 0 ? new Promise(setImmediate) : sleep(0));
      stall(700);
    }
    await sleep(100);
    await grant.release();
    zk.off('state', count);
  }
  return [{ what: 'Reconnects while holding, in six such stalls', value: reconnects, unit: '' }];
}
