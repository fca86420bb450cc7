// Holds one lock of every recipe and waits for another, then stalls until the parent lets it go on.
import { once } from 'node:events';
import { readSync } from 'node:fs';
import { connect } from '../../../src/index.js';
import { RECIPES } from '../recipes.js';

const [address, how, paths] = process.argv.slice(2);
const { held, awaited } = JSON.parse(paths);
const zk = await connect(address, { sessionTimeoutMs: 3000 });
const grants = await Promise.all(RECIPES.map(({ open }, index) => open(zk, held[index]).acquire()));
const granted = [];
const waiters = RECIPES.map(async ({ name, open }, index) => {
  await open(zk, awaited[index]).acquire();
  granted.push(name);
});
process.send({ sessionId: String(zk.sessionId) });

async function whenAsked() {
  await once(process, 'message');
  for (let trip = 0; trip < 8; trip++) await zk.ping();
}

await whenAsked();
const expired = once(zk, 'expired');
process.send({ held: grants.map((grant) => grant.held) });
if (how === 'stopped') process.kill(process.pid, 'SIGSTOP');
else readSync(0, Buffer.alloc(1));
// No timer and no socket has had a turn since the stall.
const firstRead = grants.map((grant) => grant.held);

await expired;
await zk.ping();
process.send({ firstRead, granted, sessionId: String(zk.sessionId) });
await whenAsked();
process.send({ granted });
await Promise.all(waiters);
process.send({ granted });
await zk.close();
process.disconnect();
