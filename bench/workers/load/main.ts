// The process of one workload under load. The link is in the parent, so a stall here does not stop the network.
import { connect, type ZooKeeper } from '../../../src/index.js';
import type { Reading } from '../../results.js';
import type { LoadName } from '../../scenario-catalog.js';
import { serve } from '../serve.js';
import { bigReads, bigWrites, busyAcquire, releaseBehindReads } from './busy-link.js';
import { overload, semaphoreRush, slowHolder } from './crowds.js';
import { drainSessions, drainWriters } from './drains.js';
import type { LoadJob, Scene } from './scene.js';
import { stalledHolder, stalledWaiter } from './stalls.js';

const WORKLOADS: Record<LoadName, (scene: Scene) => Promise<Reading[]>> = {
  'big-reads': bigReads,
  'big-writes': bigWrites,
  'busy-acquire': busyAcquire,
  'stalled-waiter': stalledWaiter,
  'stalled-holder': stalledHolder,
  'late-release': releaseBehindReads,
  'overload-1': (scene) => overload(scene, 1),
  'overload-8': (scene) => overload(scene, 8),
  'slow-holder': slowHolder,
  'semaphore-1': (scene) => semaphoreRush(scene, 1),
  'semaphore-10': (scene) => semaphoreRush(scene, 10),
  'drain-writers': drainWriters,
  'drain-sessions': drainSessions,
};

await serve<LoadJob>('', async (job) => {
  const clients: ZooKeeper[] = [];
  async function open(address: string, sessionTimeoutMs = 30_000): Promise<ZooKeeper> {
    const zk = await connect(address, { sessionTimeoutMs });
    clients.push(zk);
    return zk;
  }
  try {
    return {
      readings: await WORKLOADS[job.name]({ ...job, open, lock: `${job.directory}/lock` }),
    };
  } finally {
    await Promise.all(clients.map((zk) => zk.close()));
  }
});
