// One replica of a small shop. Nothing here reconnects, retries or registers again: the client does all of that.
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { connect, Election, type Grant, Lock, MultiLock, mirror, register, ZooKeeperError } from 'zk-baton';
import { DEFAULTS, LIVE, parseSetting } from './config.js';
import { type Answer, log, serve, shutdownSignal } from './http.js';
import { callStore, StaleTokenError } from './store-client.js';

const { values: flags } = parseArgs({
  options: {
    name: { type: 'string', default: `replica-${process.pid}` },
    port: { type: 'string', default: '0' },
    zookeeper: { type: 'string', default: '127.0.0.1:2181' },
    store: { type: 'string', default: 'http://127.0.0.1:8700' },
    'session-timeout-ms': { type: 'string', default: '10000' },
  },
});
const { name: identity, store } = flags;
const LOCK_TIMEOUT_MS = 20_000;

await using zk = await connect(flags.zookeeper, { sessionTimeoutMs: Number(flags['session-timeout-ms']) });
zk.on('state', (state) => log(state)).on('expired', () => log('expired'));
const election = new Election(zk, '/shop/job-runner', { identity });
const live = await mirror(zk, LIVE);
const textAt = (path: string): string => live.get(`${LIVE}/${path}`)?.data?.toString() ?? '';
const setting = (name: keyof typeof DEFAULTS): number => parseSetting(textAt(`config/${name}`)) ?? DEFAULTS[name];

/** Runs on the elected replica only. `signal` aborts when it loses the lead, or shuts down. */
async function runJobs(grant: Grant): Promise<void> {
  const { token, signal } = grant;
  log('leading', { token: String(token) });
  try {
    for (;;) {
      await callStore<{ runs: number }>(store, '/report', token)
        .then((last) => callStore(store, '/report', token, { runs: (last?.runs ?? 0) + 1, by: identity }))
        .catch((error: Error) => log('job failed', { error: error.message }));
      await sleep(setting('jobIntervalMs'), undefined, { signal });
    }
  } finally {
    log('stopped leading');
    // A leader that steps down still has its node, so this last write succeeds. Had the node gone, it would be refused.
    if (shutdown.aborted)
      await grant.update('/shop/handed-over-by', () => identity, { signal: AbortSignal.timeout(2000) });
  }
}

/** Read, change, write, under the order's lock. A caller that already holds that lock passes its grant as `within`. */
function changeOrder(
  order: string,
  change: (items: string[], token: bigint) => Promise<string[]> | string[],
  within?: Grant,
): Promise<string[]> {
  const work = async ({ token }: Grant): Promise<string[]> => {
    const items = await change((await callStore<string[]>(store, order, token)) ?? [], token);
    await callStore(store, order, token, items);
    return items;
  };
  return new Lock(zk, `/shop${order}`, { identity }).withLock(work, { within, timeoutMs: LOCK_TIMEOUT_MS });
}

function addItem(item: string, to: string, within?: Grant): Promise<string[]> {
  const pack = async (items: string[], token: bigint): Promise<string[]> => {
    log('packing', { to, item, token: String(token) });
    // Stands for work that cannot be interrupted. If the lock has moved on by its end, the store refuses the token.
    await sleep(setting('packingMs'));
    return [...new Set(items).add(item)];
  };
  return changeOrder(to, pack, within);
}

/** Takes the locks of both orders at once, so two moves in opposite directions cannot deadlock. */
function moveItem(item: string, from: string, to: string): Promise<string[]> {
  const move = async (grant: Grant): Promise<string[]> => {
    const items = await addItem(item, to, grant);
    if (from !== to) await changeOrder(from, (rest) => rest.filter((each) => each !== item), grant);
    return items;
  };
  return new MultiLock(zk, [`/shop${from}`, `/shop${to}`], { identity }).withLock(move, { timeoutMs: LOCK_TIMEOUT_MS });
}

async function handle({ method, url = '' }: IncomingMessage): Promise<Answer> {
  const [, to, item, from] = /^(\/orders\/[\w-]{1,64})\/items\/([\w-]{1,64})(?:\?from=([\w-]{1,64}))?$/.exec(url) ?? [];
  try {
    if (method === 'PUT' && to && item)
      return [200, await (from ? moveItem(item, `/orders/${from}`, to) : addItem(item, to))];
    if (method !== 'GET' || url !== '/status')
      return [404, { error: 'use GET /status or PUT /orders/<id>/items/<id>[?from=<id>], with A-Z a-z 0-9 _ -' }];
    const replicas = live.children(`${LIVE}/replicas`).map((name) => ({ name, url: textAt(`replicas/${name}`) }));
    const config = { jobIntervalMs: setting('jobIntervalMs'), packingMs: setting('packingMs') };
    return [200, { name: identity, jobRunner: (await election.leader())?.identity ?? null, replicas, config }];
  } catch (error) {
    if (error instanceof StaleTokenError) return [409, { error: error.message }];
    if (error instanceof ZooKeeperError) return [503, { error: error.message, code: error.code }];
    throw error;
  }
}

// A shutdown hands on the lead, and then undoes the rest in reverse: registration, requests under way, session.
const shutdown = shutdownSignal();
await using server = await serve(Number(flags.port), handle);
try {
  await using _me = await register(zk, `${LIVE}/replicas/${identity}`, server.url, { signal: shutdown });
  await election.run(runJobs, { signal: shutdown });
} catch (error) {
  if (error !== shutdown.reason) throw error;
}
