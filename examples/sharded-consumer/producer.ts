// Appends an order to a random partition every few milliseconds, until it is stopped.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { append, PARTITIONS } from './partitions.js';

const { values: flags } = parseArgs({ options: { directory: { type: 'string', default: 'orders' } } });

for (;;) {
  await append(flags.directory, String(randomInt(PARTITIONS)), randomInt(1, 100));
  await sleep(10);
}
