import dns from 'node:dns';
import { once } from 'node:events';
import { connect as connectSocket, createServer, isIP } from 'node:net';
import { pipeline } from 'node:stream';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { readSettings } from '../../src/client/options.js';
import { Dialer } from '../../src/client/session/dialer.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { connect, Lock } from '../../src/index.js';
import { LOOPBACK, reservePort } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';
import {
  connectFor,
  failureOf,
  freshPath,
  proxyFor,
  quiet,
  reconnected,
  untilState,
  useServer,
} from '../support/fixture.js';

const rig = useServer();
const SECOND_LOOPBACK = '127.0.0.2';
/** Names and their addresses. A name with null never gets an answer. No query leaves the process. */
let names: Record<string, string[] | null>;
let onLookup: (host: string) => void;

beforeEach(() => {
  names = {};
  onLookup = () => {};
  const { lookup } = dns;
  vi.spyOn(dns, 'lookup').mockImplementation((host, ...rest) => {
    if (isIP(host)) return lookup(host, ...rest);
    onLookup(host);
    const found = names[host]?.map((address) => ({ address, family: 4 }));
    const unknown = Object.assign(new Error(`getaddrinfo ENOTFOUND ${host}`), { code: 'ENOTFOUND' });
    if (names[host] !== null) setImmediate(rest.at(-1), found ? null : unknown, found);
  });
});
afterEach(() => vi.restoreAllMocks());

async function deadPort() {
  const { port, release } = await reservePort();
  onTestFinished(release);
  return `${LOOPBACK}:${port}`;
}

async function muteListener() {
  const proxy = await proxyFor(rig.server.port);
  proxy.silence();
  return proxy.address;
}

/** Accepts connections at the second loopback address, on the same port as `proxy`. */
async function listenBeside(proxy, onConnection) {
  const listener = createServer(onConnection);
  await once(listener.listen(proxy.port, SECOND_LOOPBACK), 'listening');
  onTestFinished(() => void listener.close());
}

const BAD_SERVERS = {
  'a dead port': deadPort,
  'a mute listener': muteListener,
  'an unknown name': () => 'unknown.test:2181',
  'a name whose lookup hangs': () => {
    names['hanging.test'] = null;
    return 'hanging.test:2181';
  },
};

// Servers are tried in turn, so a reconnect has to pass the bad one wherever the shuffle put it.
test.for(Object.keys(BAD_SERVERS))('the client moves on from %s and keeps its session', async (kind) => {
  const proxy = await proxyFor(rig.server.port);
  const bad = await BAD_SERVERS[kind]();
  const zk = await connectFor(`${bad},${proxy.address}`, { sessionTimeoutMs: 3000, connectTimeoutMs: Infinity });
  const { sessionId } = zk;
  dns.lookup.mockClear();
  proxy.cut();
  await quiet(zk);
  expect(dns.lookup.mock.calls.slice(0, 2).map(([host]) => host)).toEqual([bad.split(':')[0], LOOPBACK]);
  expect(zk.sessionId).toBe(sessionId);
});

test('a name is resolved again at each attempt, so a session and its lock follow a new address', async () => {
  const proxy = await proxyFor(rig.server.port);
  let arrivals = 0;
  await listenBeside(proxy, (client) => {
    arrivals++;
    pipeline(client, connectSocket(rig.server.port, LOOPBACK), client, () => {});
  });
  names['moving.test'] = [LOOPBACK];
  const zk = await connectFor(`moving.test:${proxy.port}`);
  const grant = await new Lock(zk, freshPath()).acquire();

  let lookups = 0;
  onLookup = () => lookups++;
  proxy.refuse();
  await until('two attempts at the old address', () => lookups >= 2);
  names['moving.test'] = [SECOND_LOOPBACK];
  await quiet(zk);
  expect([arrivals, grant.held]).toEqual([1, true]);
});

test('each address of a name is tried, and named if it fails', async () => {
  const proxy = await proxyFor(rig.server.port);
  await listenBeside(proxy, (client) => client.destroy());
  names['pool.test'] = [LOOPBACK, SECOND_LOOPBACK];
  const zk = await connectFor(`pool.test:${proxy.port}`, { connectTimeoutMs: 2000 });
  proxy.refuse();
  await untilState(zk, 'reconnecting');
  const { code, message } = await failureOf(zk.exists('/'));
  expect(code).toBe('CONNECT_FAILED');
  expect(message).toContain(`at ${LOOPBACK}, connect ECONNREFUSED`);
  expect(message).toContain(`at ${SECOND_LOOPBACK}, `);
});

test('CONNECT_FAILED names each address and its cause', async () => {
  const [dead, mute] = [await deadPort(), await muteListener()];
  const error = await failureOf(connect(`${dead},${mute},unknown.test:2181`, { connectTimeoutMs: 2000 }));
  expect(error.code).toBe('CONNECT_FAILED');
  expect(error.message).toContain(`${dead}: connect ECONNREFUSED`);
  expect(error.message).toContain(`${mute}: no answer`);
  expect(error.message).toContain('unknown.test:2181: getaddrinfo ENOTFOUND');
  expect(error.cause).toBeInstanceOf(Error);
});

test('the pause between attempts grows, and differs from one client to the next', async () => {
  // The pause that was asked for, which a busy machine cannot change.
  let firingAfterMs: number;
  const { setTimer } = nodeHost;
  vi.spyOn(nodeHost, 'setTimer').mockImplementation((callback, delayMs) =>
    setTimer(() => {
      firingAfterMs = delayMs;
      callback();
    }, delayMs),
  );
  const pauses = { 'a.test': [], 'b.test': [], 'c.test': [] };
  onLookup = (host) => pauses[host].push(firingAfterMs);
  const stop = new AbortController();
  const attempts = Object.keys(pauses).map((host) => failureOf(connect(host, { signal: stop.signal })));
  await until('five attempts by each', () => Object.values(pauses).every(({ length }) => length >= 5));
  stop.abort();
  await Promise.all(attempts);

  for (const [first, second, , fourth, fifth] of Object.values(pauses)) {
    expect(first).toBe(0);
    expect(second).toBeGreaterThan(10);
    expect(fourth).toBeGreaterThan(2 * second);
    expect(fifth).toBeGreaterThan(fourth);
  }
  expect(new Set(Object.values(pauses).map((series) => series[4])).size).toBe(3);
});

test('the pause between rounds shrinks with the time that a lease has left', () => {
  const setTimer = vi.fn(() => ({ cancel() {} }));
  const dialer = new Dialer(readSettings(rig.server.address, {}, { ...nodeHost, random: () => 1, setTimer }));
  for (const leftMs of [Infinity, 800, 1]) dialer.dial({ maxDelayMs: 1000, rounds: 6, leftMs: () => leftMs });
  expect(setTimer.mock.calls.map(([, delayMs]) => delayMs)).toEqual([1000, 200, 50]);
});

test('a client whose last handshake was slow gives the next one time, and does not spend a round in vain', async () => {
  const { zk, proxy } = await rig.connectProxied({ sessionTimeoutMs: 30_000, connectTimeoutMs: 2000 });
  proxy.delay(550);
  await Promise.all([reconnected(zk), proxy.cut()]);
  const before = proxy.connectionCount;
  await Promise.all([reconnected(zk), proxy.cut()]);
  expect([before > 2, proxy.connectionCount - before]).toEqual([true, 1]);
  await proxy.heal();
});
