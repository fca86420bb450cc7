// A client that fills its link with its own reads or writes, and holds or wants a lock meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Grant, Lock, type ZooKeeper } from '../../../src/index.js';
import type { Reading } from '../../results.js';
import { type Scene, secondsUntil, times, untilQueued } from './scene.js';

const TIMEOUT_MS = 10_000;
const BIG = Buffer.alloc(1_000_000, 'x');
const SMALL_READS = 60_000;

/** Keeps `inFlight` calls going for as long as `goesOn` says, and counts how they ended. */
async function keepBusy(
  inFlight: number,
  call: () => Promise<unknown>,
  goesOn: () => boolean,
): Promise<{ done: number; failed: number }> {
  const counts = { done: 0, failed: 0 };
  async function caller(): Promise<void> {
    while (goesOn())
      counts[
        await call()
          .then(() => 'done' as const)
          .catch(() => sleep(10, 'failed' as const))
      ]++;
  }
  await Promise.all(times(inFlight, caller));
  return counts;
}

async function bigNode({ open, direct, directory }: Scene): Promise<string> {
  return (await (await open(direct)).create(`${directory}/big`, BIG)).path;
}

/** Two session timeouts, so that the lease has to be renewed under load several times. */
async function holdWhileBusy(
  scene: Scene,
  inFlight: number,
  call: (zk: ZooKeeper, path: string) => Promise<unknown>,
): Promise<Reading[]> {
  const path = await bigNode(scene);
  const zk = await scene.open(scene.linked, TIMEOUT_MS);
  const grant = await new Lock(zk, scene.lock).acquire();
  const startedAt = performance.now();
  const goesOn = (): boolean => performance.now() < startedAt + 2 * TIMEOUT_MS;
  const { done, failed } = await keepBusy(inFlight, () => call(zk, path), goesOn);
  const capacity = ((scene.bytesPerSecond as number) * (performance.now() - startedAt)) / 1000;
  return [
    { what: 'Locks lost', value: grant.held ? 0 : 1, unit: '' },
    { what: 'Calls that failed', value: failed, unit: '' },
    { what: 'Share of the link used', value: (100 * done * BIG.length) / capacity, unit: '%' },
  ];
}

export const bigReads = (scene: Scene): Promise<Reading[]> => holdWhileBusy(scene, 20, (zk, path) => zk.getData(path));

export const bigWrites = (scene: Scene): Promise<Reading[]> =>
  holdWhileBusy(scene, 8, (zk, path) => zk.setData(path, BIG));

export async function busyAcquire(scene: Scene): Promise<Reading[]> {
  const path = await bigNode(scene);
  const [busy, next] = await Promise.all([scene.open(scene.linked, TIMEOUT_MS), scene.open(scene.direct)]);
  let isOver = false;
  void keepBusy(
    20,
    () => busy.getData(path),
    () => !isOver,
  );
  try {
    // By now, whatever the client proved about its session before the reads began has run out.
    await sleep(TIMEOUT_MS);
    const limitMs = 2 * TIMEOUT_MS;
    const asking = new Lock(busy, scene.lock).acquire();
    const granted = secondsUntil(asking, limitMs);
    const follow = async (): Promise<Grant> => {
      await untilQueued(next, scene.lock, 1);
      const following = new Lock(next, scene.lock).withLock((grant) => grant);
      asking.then((grant) => grant.release()).catch(() => {});
      return following;
    };
    const [first, second] = await Promise.all([granted, secondsUntil(follow(), limitMs)]);
    return [
      { what: 'Until it is granted', value: first, unit: ' s' },
      { what: 'Until the next client is granted', value: second, unit: ' s' },
    ];
  } finally {
    isOver = true;
  }
}

export async function releaseBehindReads(scene: Scene): Promise<Reading[]> {
  let passed = 0;
  async function time(holdsLock: boolean): Promise<number> {
    const zk = await scene.open(scene.linked);
    const grant = holdsLock ? await new Lock(zk, scene.lock).acquire() : undefined;
    const startedAt = performance.now();
    let answered = 0;
    const reads = Promise.all(times(SMALL_READS, () => zk.getData(scene.directory).then(() => answered++)));
    const release = grant?.release().then(() => {
      passed += SMALL_READS - answered;
    });
    await Promise.all([reads, release]);
    return (performance.now() - startedAt) / 1000;
  }
  // The first pass only warms up. The others are mirrored, so that a drift affects both kinds alike.
  await time(false);
  const [a, b, c, d] = [await time(false), await time(true), await time(true), await time(false)];
  return [
    { what: 'The reads with no lock held', value: (a + d) / 2, unit: ' s' },
    { what: 'The release, against those reads', value: (b + c) / (a + d), unit: '×' },
    { what: 'Reads that the release passed', value: passed, unit: '' },
  ];
}
