// One of any number of consumers, which add up the orders in their share of the partitions.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { connect, type Grant, Shards } from 'zk-baton';
import { PARTITIONS, read } from './partitions.js';

/** The sum is stored with the offset that it belongs to. So orders that are read again after a crash count once. */
interface Checkpoint {
  offset: number;
  total: number;
}

const { values: flags } = parseArgs({
  options: {
    name: { type: 'string', default: `consumer-${process.pid}` },
    directory: { type: 'string', default: 'orders' },
    zookeeper: { type: 'string', default: '127.0.0.1:2181' },
    'session-timeout-ms': { type: 'string', default: '10000' },
    'checkpoint-ms': { type: 'string', default: '2000' },
  },
});
const log = (event: string, partition: string, checkpoint: Checkpoint): void =>
  console.log(JSON.stringify({ event, partition, ...checkpoint }));

const shutdown = new AbortController();
for (const name of ['SIGTERM', 'SIGINT']) process.once(name, () => shutdown.abort());

await using zk = await connect(flags.zookeeper, { sessionTimeoutMs: Number(flags['session-timeout-ms']) });

async function consume(partition: string, grant: Grant): Promise<void> {
  const path = `/consumers/orders/checkpoints/${partition}`;
  const stored = await grant.update(path, (node) => node?.data ?? JSON.stringify({ offset: 0, total: 0 }));
  const state: Checkpoint = JSON.parse(stored.toString());
  log('took', partition, state);

  // The server applies this only while our lock node stands, so a former owner cannot overwrite its successor's.
  const save = async (): Promise<void> => {
    await grant.commit([{ op: 'setData', path, data: JSON.stringify(state) }]);
    log('saved', partition, state);
  };

  for (let savedAt = performance.now(); grant.held; ) {
    const { amounts, next } = await read(flags.directory, partition, state.offset);
    for (const amount of amounts) state.total += amount;
    state.offset = next;
    if (amounts.length > 0) log('read', partition, state);
    else await sleep(50);
    if (performance.now() - savedAt < Number(flags['checkpoint-ms'])) continue;
    await save();
    savedAt = performance.now();
  }
  // In a handover the next owner waits for this. After a real loss it fails, and Shards ignores the error.
  await save();
  log('left', partition, state);
}

try {
  const shards = new Shards(zk, '/consumers/orders', PARTITIONS, { identity: flags.name });
  await shards.run(consume, { signal: shutdown.signal });
} catch (error) {
  if (error !== shutdown.signal.reason) throw error;
}
