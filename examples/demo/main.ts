// npm run demo: ten processes pass one lock along, then two of them share a task. The calls to the locks are in
// worker.ts, and the story in scenes.ts. Set ZK_CONNECT to use your own ensemble instead of a throwaway server.
import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { connect, type ZooKeeper } from 'zk-baton';
import { startServer } from '../../rig/server.js';
import { Remote } from './remote.js';
import { showLock, showOwnerLock } from './scenes.js';

const PROCESSES = 10;

const interrupt = new AbortController();
const { signal } = interrupt;
setMaxListeners(2 * PROCESSES, signal);
for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => interrupt.abort());

async function perform(zk: ZooKeeper, connectString: string, scratch: string): Promise<void> {
  console.log(`Starting ${PROCESSES} processes, each with a session of its own...`);
  const workers = Array.from({ length: PROCESSES }, (_, index) => {
    return new Remote(`worker-${String(index + 1).padStart(2, '0')}`, connectString, signal);
  });
  try {
    await Promise.all(workers.map((worker) => worker.next('ready')));
    await showLock(zk, `${scratch}/invoices`, workers);
    await showOwnerLock(zk, `${scratch}/nightly-report`, ...(workers as [Remote, Remote]));
  } finally {
    await Promise.all(workers.map((worker) => worker.dismiss()));
  }
}

/** Everything happens below one new node, which is removed however the demo ends. */
async function performAt(connectString: string): Promise<void> {
  const zk = await connect(connectString, { connectTimeoutMs: 5000, signal });
  try {
    const { path: scratch } = await zk.create(`/zk-baton-demo-${randomBytes(4).toString('hex')}`);
    console.log(`Connected to ${connectString}, working under ${scratch}.`);
    try {
      await perform(zk, connectString, scratch);
    } finally {
      await zk.delete(scratch, { recursive: true });
      console.log(`\nRemoved ${scratch}.`);
    }
  } finally {
    await zk.close();
  }
}

async function performOnThrowawayServer(): Promise<void> {
  console.log('Starting a throwaway ZooKeeper (set ZK_CONNECT to use your own)...');
  const server = await startServer();
  try {
    await performAt(server.address);
  } finally {
    await server.stop();
  }
}

try {
  const ownEnsemble = process.env.ZK_CONNECT?.trim();
  await (ownEnsemble ? performAt(ownEnsemble) : performOnThrowawayServer());
  console.log('These handoffs were the first in each process, on cold code. `npm run bench` measures warm ones.');
} catch (error) {
  console.error(signal.aborted ? 'The demo was interrupted.' : `The demo stopped: ${(error as Error).message}`);
  process.exitCode = 1;
}
