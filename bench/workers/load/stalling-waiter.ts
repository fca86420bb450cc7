// A thread that waits for a lock while its event loop runs long jobs back to back.
import { workerData } from 'node:worker_threads';
import { connect, Lock } from '../../../src/index.js';
import { stall } from './scene.js';

export interface StallingWaiter {
  address: string;
  lock: string;
  sessionTimeoutMs: number;
  jobMs: number;
}

const { address, lock, sessionTimeoutMs, jobMs }: StallingWaiter = workerData;
const zk = await connect(address, { sessionTimeoutMs });
void new Lock(zk, lock).acquire().then((grant) => grant.release());
for (;;) {
  await new Promise(setImmediate);
  stall(jobMs);
}
