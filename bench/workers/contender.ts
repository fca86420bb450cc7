// The process of one Node.js contender. Arguments: its name, and the repository's root.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { BareSocket } from '../../src/cli/bench/bare-socket.js';
import type { Closable } from '../../src/cli/bench/client.js';
import { floorOn } from '../../src/cli/bench/floor.js';
import { turnsOnPaths } from '../../src/cli/bench/paths.js';
import { SteadyQueue } from '../../src/cli/bench/steady-queue.js';
import type { Timing } from '../../src/cli/bench/timing.js';
import { cyclesOn } from '../../src/cli/bench/workloads.js';
import { readSettings } from '../../src/client/options.js';
import { connect, type ZooKeeper } from '../../src/index.js';
import type { ContenderName, Job, Order } from '../catalog.js';
import { openBaton } from './baton.js';
import { commitsOn } from './commits.js';
import { openNative, openPure } from './peers.js';
import { type ReadingClient, reads } from './reads.js';
import { serve } from './serve.js';

type Measure = (timing: Timing) => Promise<object>;

const [name, root] = process.argv.slice(2) as [ContenderName, string];
const require = createRequire(join(root, 'bench/peers/package.json'));
const peer = name === 'zookeeper' || name === 'node-zookeeper-client' ? require(name) : undefined;
const opened: Closable[] = [];

function openClient(address: string): Promise<ReadingClient> {
  if (name === 'zookeeper') return openNative(peer, address);
  if (name === 'node-zookeeper-client') return openPure(peer, address);
  return openBaton(address, name === 'textbook' || name === 'linger' ? name : 'strict');
}

async function prepare(job: Job): Promise<Measure> {
  const servers = job.address.split(',');
  async function sessions<Session extends Closable>(
    open: (address: string) => Promise<Session>,
    count = job.sessions,
  ): Promise<Session[]> {
    const all = await Promise.all(
      Array.from({ length: count }, (_, index) => open(servers[index % servers.length] as string)),
    );
    opened.push(...all);
    return all;
  }
  const asValue =
    (measure: (timing: Timing) => Promise<number>): Measure =>
    async (timing) => ({ value: await measure(timing) });

  if (name === 'floor' && job.kind === 'handoff') {
    // Two sockets are the quickest. In an ensemble the time depends on the servers, so they lie as the sessions do.
    const sockets = await sessions(
      (server) => BareSocket.open(readSettings(server, {})),
      servers.length > 1 ? job.sessions : 2,
    );
    const measure = await floorOn(sockets, job);
    return async (timing) => ({ samplesMs: await measure(timing) });
  }
  if (job.kind === 'commits') {
    const [zk] = await sessions((server) => connect(server));
    return asValue(await commitsOn(zk as ZooKeeper, job, name === 'multi' ? 'multi' : 'commit'));
  }
  const clients = await sessions(openClient);
  const first = clients[0] as ReadingClient;
  switch (job.kind) {
    case 'handoff': {
      const queue = await SteadyQueue.fill(clients, job);
      return (timing) => queue.measure(timing);
    }
    case 'cycles':
      return asValue((timing) => cyclesOn(clients, { ...job, ...timing, lingers: name === 'linger' }));
    case 'paths':
      return asValue(turnsOnPaths(first, job));
    case 'reads':
      return asValue((timing) => reads(first, { ...job, ...timing }));
  }
}

let measure: Measure;
await serve<Order>(require(join(peer ? name : root, 'package.json')).version, async (order) => {
  if (order.step === 'slice') return measure(order);
  await Promise.all(opened.splice(0).map((session) => session.close()));
  if (order.step === 'open') measure = await prepare(order);
  return {};
});
