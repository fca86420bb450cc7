// The process of one member of a fleet that shares out shards. Argument: the server.
import { once } from 'node:events';
import { connect, type Grant, Shards } from '../../src/index.js';
import { machineMs, type ShardEvent } from '../shard-log.js';
import { serve } from './serve.js';

export type MemberOrder = { step: 'join'; path: string; shards: number } | { step: 'leave' } | { step: 'events' };

const zk = await connect(process.argv[2] as string);
const events: Omit<ShardEvent, 'member'>[] = [];
let leaving = new AbortController();
let failure: unknown;

/** It ends as soon as it is told to, so all of a move's time is the recipe's. */
async function work(shard: string, { signal }: Grant): Promise<void> {
  events.push({ shard, isStart: true, atMs: machineMs() });
  if (!signal.aborted) await once(signal, 'abort');
  events.push({ shard, isStart: false, atMs: machineMs() });
}

await serve<MemberOrder>('', async (order) => {
  if (failure) throw failure;
  if (order.step === 'events') return { events: events.splice(0) };
  if (order.step === 'leave') {
    leaving.abort();
    return {};
  }
  leaving = new AbortController();
  const { signal } = leaving;
  new Shards(zk, order.path, order.shards).run(work, { signal }).catch((error: unknown) => {
    if (error !== signal.reason) failure = error;
  });
  return {};
});
