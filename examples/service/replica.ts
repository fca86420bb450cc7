// One replica of a small shop. Nothing here reconnects, retries or registers again: the client does all of that.
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { connect, Election, type Grant, Lock, ZooKeeperError } from 'zk-baton';
import { CONFIG_PATH, DEFAULTS, parseConfig } from './config.js';
import { type Answer, drain, log, serve, shutdownSignal } from './http.js';
import { StaleTokenError, StoreClient } from './store-client.js';

const { values: flags } = parseArgs({
  options: {
    name: { type: 'string', default: `replica-${process.pid}` },
    port: { type: 'string', default: '0' },
    zookeeper: { type: 'string', default: '127.0.0.1:2181' },
    store: { type: 'string', default: 'http://127.0.0.1:8700' },
    'session-timeout-ms': { type: 'string', default: '10000' },
  },
});
const identity = flags.name;

const zk = await connect(flags.zookeeper, { sessionTimeoutMs: Number(flags['session-timeout-ms']) });
zk.on('state', (state) => log(state)).on('expired', () => log('expired'));
const shutdown = shutdownSignal();
const election = new Election(zk, '/shop/job-runner', { identity });
const store = new StoreClient(flags.store);
let config = DEFAULTS;

async function followConfig(): Promise<void> {
  for await (const node of zk.followData(CONFIG_PATH, { signal: shutdown })) {
    try {
      config = parseConfig(node?.data?.toString() ?? '');
      log('configured', { config });
    } catch (error) {
      log('configuration ignored', { error: (error as Error).message });
    }
  }
}

/** Runs on the elected replica only. `signal` aborts when it loses the lead, or shuts down. */
async function runJobs({ token, signal }: Grant): Promise<void> {
  log('leading', { token: String(token) });
  try {
    for (;;) {
      await writeReport(token).catch((error: Error) => log('job failed', { error: error.message }));
      await sleep(config.jobIntervalMs, undefined, { signal });
    }
  } finally {
    log('stopped leading');
  }
}

async function writeReport(token: bigint): Promise<void> {
  const last = await store.read<{ runs: number }>('/report', token);
  await store.write('/report', token, { runs: (last?.runs ?? 0) + 1, by: identity });
}

/** Read, change, write: without the lock, two replicas would overwrite each other's items. */
function addItem(order: string, item: string): Promise<string[]> {
  const key = `/orders/${order}`;
  return new Lock(zk, `/shop${key}`, { identity }).withLock(
    async ({ token }) => {
      const items = new Set(await store.read<string[]>(key, token)).add(item);
      log('packing', { order, item, token: String(token) });
      // Stands for work that cannot be interrupted. If the lock has moved on by its end, the store refuses the token.
      await sleep(config.packingMs);
      await store.write(key, token, [...items]);
      return [...items];
    },
    { timeoutMs: 20_000 },
  );
}

async function handle({ method, url = '' }: IncomingMessage): Promise<Answer> {
  const [, order, item] = /^\/orders\/([\w-]{1,64})\/items\/([\w-]{1,64})$/.exec(url) ?? [];
  try {
    if (method === 'PUT' && order && item) return [200, await addItem(order, item)];
    if (method === 'GET' && url === '/status') {
      return [200, { name: identity, jobRunner: (await election.leader())?.identity ?? null, config }];
    }
    return [404, { error: 'use GET /status or PUT /orders/<order>/items/<item>, with letters, digits, _ and -' }];
  } catch (error) {
    if (error instanceof StaleTokenError) return [409, { error: error.message }];
    if (error instanceof ZooKeeperError) return [503, { error: error.message, code: error.code }];
    throw error;
  }
}

/** Both loops end only by rejecting. Any reason but our own shutdown ends the process. */
function unlessShutdown(error: unknown): void {
  if (error !== shutdown.reason) throw error;
}

const server = await serve(Number(flags.port), handle);
await Promise.all([
  followConfig().catch(unlessShutdown),
  election.run(runJobs, { signal: shutdown }).catch(unlessShutdown),
]);
// The lead has been handed on. Requests under way still need their locks, so the session ends last.
await drain(server);
await zk.close();
