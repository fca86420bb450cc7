// What a fault has to work with, and the steps that several faults share.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ensemble, Member } from '../../rig/ensemble.js';
import type { Random } from '../../rig/random.js';
import type { ZooKeeper } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import type { Activities } from './activities.js';
import type { History, Hold } from './history.js';
import { ACCOUNTS, LOCKS, SESSION_MS } from './locks.js';
import type { WorkerHandle } from './worker-handle.js';

export interface Scene {
  readonly ensemble: Ensemble;
  /** A client past all proxies, for what is done from outside. It sets no watch. */
  readonly outsider: ZooKeeper;
  readonly history: History;
  readonly activities: Activities;
  readonly workers: readonly WorkerHandle[];
  readonly victim: WorkerHandle;
  readonly random: Random;
  /** Waits until `missing` finds nobody without a grant among the holds from now on. If that is too long, it is a violation. */
  demandProgress(during: string, missing: (holds: readonly Hold[]) => string[]): Promise<void>;
}

/** Resolves to false if it found nothing to strike. The caller heals the network afterwards. */
export type Strike = (scene: Scene) => Promise<boolean>;

/** Time for the server to expire a session, which takes up to a tick more, and for the next waiter to be granted. */
export const PAST_SESSION_MS = SESSION_MS + 1300;

export function shortMs(random: Random): number {
  return 100 + random.int(SESSION_MS / 2);
}

export function shortOrLongMs(random: Random): number {
  return random.next() < 0.3 ? shortMs(random) : PAST_SESSION_MS;
}

/** Makes the victim hold about half of the locks. The others stay busy. */
export function cling({ victim, random }: Scene): Promise<Hold[]> {
  const surely = random.pick(LOCKS);
  // To wait for one account while holding another would deadlock with a MultiLock that names both.
  const account = surely.isAccount ? surely : random.pick(ACCOUNTS);
  const locks = LOCKS.filter((lock) => random.next() < 0.4 || lock === surely).filter(
    (lock) => !lock.isAccount || lock === account,
  );
  return victim.call(
    'cling',
    locks.map(({ name }) => name),
  );
}

/** Moves the victim's session to this server, by refusing it everywhere else until it is there. */
export async function steer({ victim }: Scene, target: Member): Promise<void> {
  const others = [...victim.proxies].filter(([member]) => member !== target).map(([, proxy]) => proxy);
  for (const proxy of others) proxy.refuse();
  await until(`worker ${victim.index} to reach server ${target.id}`, () => victim.member === target);
  for (const proxy of others) await proxy.heal();
}

export async function inTime(promise: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  return Promise.race([promise.then(() => true), sleep(timeoutMs, false, { ref: false })]);
}
