// How zk-baton's time and memory grow with the number of things that it keeps. Run with --expose-gc.
import { connect as tcpConnect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { withSessions } from '../../src/cli/bench/client.js';
import { connect, type Grant, Lock, type ZooKeeper } from '../../src/index.js';
import type { Reading } from '../results.js';
import type { GrowthName } from '../scenario-catalog.js';
import { serve } from './serve.js';

export interface GrowthJob {
  name: GrowthName;
  size: number;
  address: string;
  directory: string;
  isWarmUp: boolean;
}

/** For each item. */
interface Step {
  name: string;
  wallUs: number;
  cpuUs: number;
}

interface Growth {
  heapBytes: number;
  steps: [up: Step, down: Step];
  /** What an otherwise idle holder sends in one session timeout. */
  lease?: { requests: number; writes: number; timeoutMs: number };
}

const LEASE_TIMEOUT_MS = 6000;
/** A deep queue is only sampled, to keep the run short. */
const MAX_DRAIN_MS = 3000;
const CREATES_PER_MULTI = 1000;

/** Buffers count too, though they lie outside V8's heap. */
function memory(): number {
  for (let pass = 0; pass < 2; pass++) (globalThis.gc as () => void)();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

function stopwatch(name: string): (items: number) => Step {
  const [startedAt, cpu] = [performance.now(), process.cpuUsage()];
  return (items) => {
    const { user, system } = process.cpuUsage(cpu);
    return { name, wallUs: (1000 * (performance.now() - startedAt)) / items, cpuUs: (user + system) / items };
  };
}

function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index));
}

/** Replies come in order, so each ping outlasts one more step of whatever the client is still doing. */
async function settle(zk: ZooKeeper): Promise<void> {
  for (let trip = 0; trip < 4; trip++) await zk.ping();
}

async function waiters(clients: ZooKeeper[], { size, directory, isWarmUp }: GrowthJob): Promise<Growth> {
  const locks = clients.map((zk) => new Lock(zk, directory));
  let holder = await (locks.at(-1) as Lock).acquire();
  const before = memory();
  const joining = stopwatch('join');
  const queue: Promise<Grant>[] = [];
  for (let index = 0; index < size; index++) {
    const session = index % clients.length;
    queue.push((locks[session] as Lock).acquire());
    // Otherwise the creates would arrive grouped by session.
    if (clients.length > 1) await clients[session]?.ping();
  }
  await Promise.all(clients.map(settle));
  const join = joining(size);
  const heapBytes = (memory() - before) / size;
  void Promise.allSettled(queue);
  const nodes = (await clients[0]?.exists(directory))?.numChildren;
  if (nodes !== size + 1) throw new Error(`the queue has ${nodes} nodes, not ${size + 1}`);

  const draining = stopwatch('hand over');
  const stopAt = performance.now() + MAX_DRAIN_MS / (isWarmUp ? 10 : 1);
  let granted = 0;
  while (granted < size && performance.now() < stopAt) {
    void holder.release();
    holder = await (queue[granted++] as Promise<Grant>);
  }
  await holder.release();
  return { heapBytes, steps: [join, draining(granted)] };
}

async function locks(zk: ZooKeeper, { size, directory, address, isWarmUp }: GrowthJob): Promise<Growth> {
  const before = memory();
  const acquiring = stopwatch('acquire');
  const grants = await Promise.all(times(size, (index) => new Lock(zk, `${directory}/${index}`).acquire()));
  const acquire = acquiring(size);
  await sleep(100); // A holder of a free lock sets its own node's watch a little later.
  await settle(zk);
  const heapBytes = (memory() - before) / size;
  const lease = isWarmUp ? undefined : await leaseTraffic(address, zk.sessionTimeoutMs);
  const lost = grants.filter((grant) => !grant.held).length;
  if (lost > 0) throw new Error(`${lost} of ${size} locks were lost`);
  const releasing = stopwatch('release');
  await Promise.all(grants.map((grant) => grant.release()));
  return { heapBytes, steps: [acquire, releasing(size)], lease };
}

/** By the server's own counters. No other client is connected. */
async function leaseTraffic(address: string, timeoutMs: number): Promise<Growth['lease']> {
  async function counters(): Promise<{ received: number; zxid: number }> {
    const { hostname, port } = new URL(`zk://${address}`);
    const socket = tcpConnect(Number(port), hostname);
    socket.write('srvr');
    const answer = await text(socket);
    return { received: Number(/^Received: (.+)/m.exec(answer)?.[1]), zxid: Number(/^Zxid: (.+)/m.exec(answer)?.[1]) };
  }
  const first = await counters();
  await sleep(timeoutMs);
  const last = await counters();
  // The server counts the second question too.
  return { requests: last.received - first.received - 1, writes: last.zxid - first.zxid, timeoutMs };
}

async function watches(zk: ZooKeeper, { size, directory }: GrowthJob): Promise<Growth> {
  const pathOf = (index: number): string => `${directory}/${index}`;
  let fired = 0;
  const before = memory();
  const setting = stopwatch('set');
  await Promise.all(times(size, (index) => zk.exists(pathOf(index), { watch: () => void fired++ })));
  const set = setting(size);
  await settle(zk);
  const heapBytes = (memory() - before) / size;
  const firing = stopwatch('create and fire');
  for (let start = 0; start < size; start += CREATES_PER_MULTI) {
    const count = Math.min(CREATES_PER_MULTI, size - start);
    await zk.multi(times(count, (index) => ({ op: 'create', path: pathOf(start + index) }) as const));
  }
  await settle(zk);
  if (fired !== size) throw new Error(`${fired} of ${size} watches fired`);
  return { heapBytes, steps: [set, firing(size)] };
}

async function requests(zk: ZooKeeper, { size, directory }: GrowthJob): Promise<Growth> {
  const before = memory();
  const calling = stopwatch('call');
  const replies = times(size, () => zk.getData(directory));
  const call = calling(size);
  const heapBytes = (memory() - before) / size;
  const answering = stopwatch('answer');
  await Promise.all(replies);
  return { heapBytes, steps: [call, answering(size)] };
}

await serve<GrowthJob>('', async (job) => {
  const { name, address } = job;
  const open = (): Promise<ZooKeeper> =>
    connect(address, name === 'locks' ? { sessionTimeoutMs: LEASE_TIMEOUT_MS } : {});
  const { heapBytes, steps, lease } = await withSessions(
    open,
    { sessions: name === 'waiters-spread' ? 8 : 1 },
    (clients) => {
      if (name === 'waiters' || name === 'waiters-spread') return waiters(clients, job);
      return { locks, watches, requests }[name](clients[0] as ZooKeeper, job);
    },
  );
  const readings: Reading[] = [
    { what: 'Heap for each', value: heapBytes, unit: ' B' },
    ...steps.flatMap(({ name: step, wallUs, cpuUs }): Reading[] => [
      { what: `Time for each: ${step}`, value: wallUs, unit: ' µs' },
      { what: `CPU for each: ${step}`, value: cpuUs, unit: ' µs' },
    ]),
  ];
  if (lease) {
    readings.push(
      { what: `The lease's requests in ${lease.timeoutMs / 1000} s`, value: lease.requests, unit: '' },
      { what: 'Writes among them', value: lease.writes, unit: '' },
    );
  }
  return { readings };
});
