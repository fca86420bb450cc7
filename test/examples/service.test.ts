// One story, told in order: the same three replicas go through every fault, and none is ever restarted.
import { isDeepStrictEqual } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Lock } from 'zk-baton';
import { startServer } from 'zk-baton/testing';
import { Op, startProxy } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, connectFor, track, untilChildren } from '../support/fixture.js';
import { startProgram } from './program.js';

const cleanups = [];
let server = null;
let store = null;
let replicas = [];

const connect = () => connectFor(server.address);

async function startPart(file, args) {
  const program = startProgram(`service/${file}`, args);
  cleanups.push(program.kill);
  const events = (...names) => program.lines.map((line) => JSON.parse(line)).filter((e) => names.includes(e.event));
  const logged = (name, matches = (_event) => true) => program.until(`"${name}"`, () => events(name).find(matches));
  const { url } = await logged('listening');
  return Object.assign(program, { url, events, logged });
}

beforeAll(async () => {
  [server, store] = await Promise.all([startServer(), startPart('store.ts', ['--port', '0'])]);
  cleanups.push(() => server.stop());
  const starts = ['a', 'b', 'c'].map(async (name) => {
    // The test server's own silence is for all clients. This cuts off one.
    const proxy = await startProxy(Number(server.address.split(':')[1]), { record: false });
    cleanups.push(() => proxy.stop());
    const flags = ['--name', name, '--zookeeper', proxy.address, '--store', store.url, '--session-timeout-ms', '4000'];
    return Object.assign(await startPart('replica.ts', flags), { name, proxy });
  });
  replicas = await Promise.all(starts);
});
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

async function call(part, method, path, body?) {
  const response = await fetch(part.url + path, { method, body, headers: { connection: 'close' } });
  return { status: response.status, body: await response.json() };
}

const addItem = (replica, order, item) => call(replica, 'PUT', `/orders/${order}/items/${item}`);
const stored = async (key) => (await call(store, 'GET', key)).body;
const terms = (replica) => replica.events('leading', 'stopped leading');
const isLeading = (replica) => terms(replica).at(-1)?.event === 'leading';
const others = (replica) => replicas.filter((other) => other !== replica);

const statusOf = async (replica) => (await call(replica, 'GET', '/status')).body;

function untilAllShow(field, value, among = replicas) {
  const shows = (status) => isDeepStrictEqual(status[field], value);
  return until(`every replica to show its ${field}`, async () => (await Promise.all(among.map(statusOf))).every(shows));
}

function untilListed(among = replicas) {
  const entries = among.map(({ name, url }) => ({ name, url }));
  return untilAllShow('replicas', entries, among);
}

async function configure(packingMs) {
  await (await connect()).setData('/shop/live/config/packingMs', String(packingMs));
  await untilAllShow('config', { jobIntervalMs: 50, packingMs });
}

/** Waits until all stand for election and exactly one runs the job, and returns that one. */
async function settledRunner(standing = replicas) {
  const zk = await connect();
  const since = Date.now();
  return until('one job runner', async () => {
    const [runner, ...rivals] = standing.filter(isLeading);
    const isWorking = store.events('written').some(({ at, value }) => at > since && runner && value.by === runner.name);
    const candidates = await childrenOf(zk, '/shop/job-runner');
    return isWorking && rivals.length === 0 && candidates.length === standing.length && runner;
  });
}

async function expectNoItemLost(order) {
  const requests = replicas.flatMap((replica) => [1, 2, 3, 4, 5].map((n) => ({ replica, item: replica.name + n })));
  const answers = await Promise.all(requests.map(({ replica, item }) => addItem(replica, order, item)));
  // Overlapping handlers would show as a 409 from the store.
  expect(answers.filter(({ status }) => status !== 200)).toEqual([]);
  expect((await stored(`/orders/${order}`)).sort()).toEqual(requests.map(({ item }) => item));
}

test('every replica follows the configuration, and uses the default in place of a malformed setting', async () => {
  await untilAllShow('config', { jobIntervalMs: 1000, packingMs: 10 });
  const run = (...args) => startProgram('service/configure.ts', ['--zookeeper', server.address, ...args]);
  const [good, bad] = [run('jobIntervalMs', '50'), run('packingMs', 'soon')];
  expect([await good.ended, await bad.ended, bad.stderr]).toEqual([0, 2, expect.stringContaining('a whole number')]);
  const zk = await connect();
  await zk.create('/shop/live/config/packingMs', '20');
  await untilAllShow('config', { jobIntervalMs: 50, packingMs: 20 });
  await zk.setData('/shop/live/config/packingMs', 'soon');
  await untilAllShow('config', { jobIntervalMs: 50, packingMs: 10 });
});

test('every replica lists all three with their addresses', () => untilListed());

test('one replica runs the job, and all three name it', async () => {
  const runner = await settledRunner();
  for (const replica of replicas) expect((await call(replica, 'GET', '/status')).body.jobRunner).toBe(runner.name);
});

test('concurrent requests for one order on three replicas lose no item', () => expectNoItemLost('first'));

test('items that move between two orders in both directions at once all arrive, and each is in one order', async () => {
  const moves = replicas.flatMap((replica) => [
    { replica, item: `${replica.name}-west`, from: 'east', to: 'west' },
    { replica, item: `${replica.name}-east`, from: 'west', to: 'east' },
  ]);
  await Promise.all(moves.map(({ replica, item, from }) => addItem(replica, from, item)));
  await Promise.all(moves.map(({ replica, item, from, to }) => addItem(replica, to, `${item}?from=${from}`)));
  for (const order of ['east', 'west'])
    expect((await stored(`/orders/${order}`)).sort()).toEqual(replicas.map(({ name }) => `${name}-${order}`));
});

test('a request waits for the lock of its own order, and for no other', async () => {
  const zk = await connect();
  const grant = await new Lock(zk, '/shop/orders/busy').acquire();
  const waiting = track(addItem(replicas[0], 'busy', 'tea'));
  await untilChildren(zk, '/shop/orders/busy', 2);
  expect((await addItem(replicas[0], 'free', 'cup')).status).toBe(200);
  expect([waiting.state, await stored('/orders/busy')]).toEqual(['pending', null]);
  await grant.release();
  expect(await waiting).toEqual({ status: 200, body: ['tea'] });
});

test('the store refuses a write without a token, or with one below the highest it has seen', async () => {
  expect((await call(store, 'PUT', '/fenced', '1')).status).toBe(400);
  expect((await call(store, 'PUT', '/fenced?token=9', '1')).status).toBe(200);
  expect((await call(store, 'GET', '/fenced?token=10')).body).toBe(1);
  expect((await call(store, 'PUT', '/fenced?token=9', '2')).status).toBe(409);
  expect(await stored('/fenced')).toBe(1);
});

test('the job, the locks and the configuration work after a server restart', async () => {
  const restarted = server.restart();
  for (const replica of replicas) await replica.logged('reconnecting');
  const duringOutage = addItem(replicas[0], 'outage', 'tea');
  await restarted;

  expect(await duringOutage).toEqual({ status: 200, body: ['tea'] });
  await settledRunner();
  await untilListed();
  await configure(11);
  await expectNoItemLost('restarted');
});

test('a job runner that is cut off stops before the next starts, and rejoins after its session expires', async () => {
  const former = await settledRunner();
  const since = Date.now();
  former.proxy.silence();
  await until('another job runner', () => others(former).some(isLeading));
  expect(isLeading(former)).toBe(false);
  await untilListed(others(former));

  await former.proxy.heal();
  await former.logged('expired', ({ at }) => at > since);
  expect(await settledRunner()).not.toBe(former);
  await untilListed();
  await configure(12);
  await expectNoItemLost('expired');
});

test('through all of that, no two replicas ever led at once', () => {
  const spans = replicas.flatMap((replica) =>
    terms(replica).flatMap(({ event, at }, index, all) =>
      event === 'leading' ? { from: at, to: all[index + 1]?.at ?? Infinity } : [],
    ),
  );
  spans.sort((a, b) => a.from - b.from);
  expect(spans.length).toBeGreaterThan(1);
  for (const [index, { from }] of spans.slice(1).entries()) expect(from).toBeGreaterThanOrEqual(spans[index].to);
});

test('a replica that is paused past its session while it holds an order has its stale token refused', async () => {
  await configure(2000);
  const paused = await settledRunner();
  const [other] = others(paused);
  const late = addItem(paused, 'paused', 'stale');
  const { token } = await paused.logged('packing', ({ item }) => item === 'stale');
  paused.signal('SIGSTOP');

  expect(await addItem(other, 'paused', 'fresh')).toEqual({ status: 200, body: ['fresh'] });
  paused.signal('SIGCONT');
  expect(await late).toEqual({ status: 409, body: { error: expect.stringContaining(`token ${token} is stale`) } });
  const refusal = await store.logged('refused', ({ key }) => key === '/orders/paused');
  expect(refusal.token).toBe(token);
  expect(await stored('/orders/paused')).toEqual(['fresh']);
  expect(await settledRunner()).not.toBe(paused);
  expect(await childrenOf(await connect(), '/shop/orders/paused')).toEqual([]);
});

test('on SIGTERM a replica hands on the lead, answers the request under way, and ends its session', async () => {
  await configure(500);
  const leaving = await settledRunner();
  const underWay = addItem(leaving, 'last', 'tea');
  await leaving.logged('packing', ({ to }) => to === '/orders/last');
  const isClosed = ({ opcode, direction }) => opcode === Op.closeSession && direction === 'toClient';
  const sessionClosed = leaving.proxy.nextFrame(isClosed);
  leaving.signal('SIGTERM');
  expect(await underWay).toEqual({ status: 200, body: ['tea'] });
  expect([await leaving.ended, leaving.stderr]).toEqual([0, '']);
  expect(isLeading(leaving)).toBe(false);
  // At once, and not after the session timeout.
  const zk = await connect();
  expect(await childrenOf(zk, '/shop/live/replicas')).not.toContain(leaving.name);
  expect(String((await zk.getData('/shop/handed-over-by')).data)).toBe(leaving.name);
  expect(await sessionClosed).toMatchObject({ err: 0 });
  await settledRunner(others(leaving));

  for (const replica of others(leaving)) replica.signal('SIGTERM');
  for (const replica of others(leaving)) expect([await replica.ended, replica.stderr]).toEqual([0, '']);
  for (const path of ['/shop/live/replicas', '/shop/job-runner']) expect(await childrenOf(zk, path)).toEqual([]);
  store.signal('SIGTERM');
  expect(await store.ended).toBe(0);
});

test('no run of the job was lost or repeated, whoever ran it', () => {
  const reports = store.events('written').flatMap(({ key, value }) => (key === '/report' ? value : []));
  expect(reports.map(({ runs }) => runs)).toEqual(reports.map((_, index) => index + 1));
  expect(new Set(reports.map(({ by }) => by)).size).toBeGreaterThan(1);
});
