// Takes and releases locks of every recipe, and reports the heap and the handles after a warm-up and after each round.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { connect, Lock } from '../../../src/index.js';
import { OWNER_LOCK, RECIPES } from '../recipes.js';

const [address, rounds, cyclesPerRound] = process.argv.slice(2);
const clients = await Promise.all([0, 1].map(() => connect(address, { sessionTimeoutMs: 60_000 })));
const options = { signal: new AbortController().signal, timeoutMs: 3_600_000 };
let cycles = 0;

/** The two clients contend for each recipe. Most tasks never use a name twice, to show what is kept per lock. */
const tasks = [
  ...RECIPES.flatMap(({ open, openRival }, index) => [
    () => open(clients[0], `/contended/${index}`),
    () => open(clients[0], `/contended/${index}`),
    () => openRival(clients[1], `/contended/${index}`),
  ]),
  ...Array.from({ length: 32 }, () => () => OWNER_LOCK.open(clients[0], `/owners/${cycles}`)),
  ...Array.from({ length: 64 }, (_, task) => () => new Lock(clients[1], `/keys/${task}`, { key: `key-${cycles}` })),
  ...Array.from({ length: 256 }, (_, task) => () => new Lock(clients[task % 2], `/local/${task % 8}`)),
];

async function runAndReport(count) {
  const goal = cycles + count;
  const work = async (open) => {
    while (cycles < goal) {
      cycles++;
      await (await open().acquire(options)).release();
    }
  };
  await Promise.all(tasks.map(work));
  for (let trip = 0; trip < 8; trip++) await Promise.all(clients.map((zk) => zk.ping()));
  // The second pass frees the buffers whose wrappers the first one collected.
  for (let pass = 0; pass < 2; pass++) {
    globalThis.gc();
    await nextTurn();
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  const handles = process.getActiveResourcesInfo().filter((kind) => kind !== 'Immediate');
  process.send({ cycles, bytes: heapUsed + arrayBuffers, handles: handles.sort() });
}

await runAndReport(10_000);
for (let round = 0; round < Number(rounds); round++) await runAndReport(Number(cyclesPerRound));
await Promise.all(clients.map((zk) => zk.close()));
process.disconnect();
