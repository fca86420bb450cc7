// Closes a client that holds and waits in every recipe, at an awkward moment, and then does nothing to end the process.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../../src/index.js';
import { RECIPES } from '../recipes.js';

const [address, moment, root] = process.argv.slice(2);
const HOUR_MS = 3_600_000;
const zk = await connect(address, { sessionTimeoutMs: 60_000, connectTimeoutMs: HOUR_MS });
const states = [];
zk.on('state', (state) => states.push(state));

const grants = [];
const leaders = [];
const waiters = [];
for (const [index, { name, open, openRival, sparePermits }] of RECIPES.entries()) {
  const path = `${root}/${index}`;
  for (let taken = 0; taken <= sparePermits; taken++) grants.push(await openRival(zk, path).acquire());
  if (name === 'Election') leaders.push(grants.at(-1));
  const acquire = open(zk, path).acquire({ timeoutMs: HOUR_MS });
  waiters.push(acquire.catch((error) => error.code));
}
const signals = grants.map(({ signal }) => signal);
// A close waits for a leader's function, which ends when it is told to. The other grants are never released.
for (const grant of leaders) grant.signal.addEventListener('abort', () => grant.release());

/** Has the parent do something to the network. */
async function ask(request) {
  process.send({ request });
  await once(process, 'message');
}

/** Timers fire in order however late they are, so a busy machine does not decide this race. */
async function close(times = 1) {
  const closed = Promise.all(Array.from({ length: times }, () => zk.close()));
  return Promise.race([closed.then(() => 'in time'), sleep(3000, 'too late', { ref: false })]);
}

const closeOn = (event) => new Promise((resolve) => zk.once(event, () => resolve(close())));
const alongside = async (closing, cause) => (await Promise.all([closing, cause]))[0];

const MOMENTS = {
  'in a state listener': () => alongside(closeOn('state'), ask('cut')),
  'in an expired listener': () => alongside(closeOn('expired'), ask('expire')),
  'in a watch listener': () =>
    new Promise((resolve) => {
      zk.exists(root, { watch: () => resolve(close()) });
      zk.setData(root, 'changed').catch(() => {});
    }),
  'in back-off': () => ask('turnAway').then(() => close()),
  'in the handshake': () => ask('stallHandshake').then(() => close()),
  'on a silent link': () => ask('silence').then(() => close()),
  twice: () => close(2),
};

const settled = await MOMENTS[moment]();
await ask('noteClosed');
await zk.close();
process.send({
  settled,
  statesFromClose: states.slice(states.indexOf('closed')),
  state: zk.state,
  laterCall: await zk.exists('/').catch((error) => error.code),
  waiters: [...new Set(await Promise.all(waiters))],
  grants: [...new Set(signals.map(({ reason }) => reason?.code))],
});
process.disconnect();
