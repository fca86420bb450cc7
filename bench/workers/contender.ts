// The process of one Node.js contender. Arguments: its name, and the repository's root.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { floor } from '../../src/cli/bench/floor.js';
import { cycles, handoff } from '../../src/cli/bench/workloads.js';
import { readSettings } from '../../src/client/options.js';
import type { ContenderName, Job } from '../catalog.js';
import { openBaton } from './baton.js';
import { openNative, openPure } from './peers.js';
import { type ReadingClient, reads } from './reads.js';
import { serve } from './serve.js';

const [name, root] = process.argv.slice(2) as [ContenderName, string];
const require = createRequire(join(root, 'bench/peers/package.json'));
const isPeer = name === 'zookeeper' || name === 'node-zookeeper-client';
const peer = isPeer ? require(name) : undefined;

function open(address: string): Promise<ReadingClient> {
  if (name === 'zookeeper') return openNative(peer, address);
  if (name === 'node-zookeeper-client') return openPure(peer, address);
  return openBaton(address, name !== 'textbook');
}

await serve<Job>(require(join(isPeer ? name : root, 'package.json')).version, async (job, onTimed) => {
  const connect = (): Promise<ReadingClient> => open(job.address);
  if (job.kind === 'reads') return reads(connect, { ...job, onTimed });
  if (job.kind === 'cycles') return { perSecond: await cycles(connect, { ...job, onTimed }) };
  if (name !== 'floor') return handoff(connect, { ...job, onTimed });
  return { samplesMs: await floor(readSettings(job.address, {}), { ...job, sessions: 2, onTimed }) };
});
