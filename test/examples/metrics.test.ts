import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Lock, OwnerLock, Permission } from 'zk-baton';
import { startServer } from 'zk-baton/testing';
import { serveMetrics } from '../../examples/metrics/metrics.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, settle, track } from '../support/fixture.js';
import { startProgram } from './program.js';

let server = null;
beforeAll(async () => {
  server = await startServer();
});
afterAll(() => server?.stop());

/** The value of each series, by its name without the prefix and its labels as they are written. */
async function scrape(url) {
  const response = await fetch(url);
  expect(response.headers.get('content-type')).toMatch(/^text\/plain; version=0\.0\.4/);
  const lines = (await response.text()).split('\n').filter((line) => line && !line.startsWith('#'));
  const samples = lines.map((line) => /^zk_baton_(\w+\{(?:\w+="(?:[^"\\]|\\[\\"n])*",?)*\}) (\S+)$/.exec(line));
  expect(samples).not.toContain(null);
  return Object.fromEntries(samples.map(([, series, value]) => [series, Number(value)]));
}

async function setUp(options?) {
  const metrics = await serveMetrics(options);
  onTestFinished(() => metrics[Symbol.asyncDispose]());
  const zk = await connectFor(server.address);
  return { zk, url: metrics.url, read: () => settle(zk).then(() => scrape(metrics.url)) };
}

test.for([
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['OwnerLock', (zk, path, taskId) => new OwnerLock(zk, path, { taskId })],
])('the gauges of a %s follow each way that a wait can end, and return to zero', async ([, open]) => {
  const { zk, read } = await setUp();
  const path = freshPath();
  const lock = `lock="${path}"`;
  const controller = new AbortController();
  const first = await open(zk, path, 1).acquire();
  const second = open(zk, path, 2).acquire();
  track(open(zk, path, 3).acquire({ signal: controller.signal }));
  expect(await read()).toMatchObject({ [`lock_waiters{${lock}}`]: 2, [`lock_holders{${lock}}`]: 1 });

  controller.abort();
  await open(zk, path, 4).tryAcquire();
  await expect(open(zk, path, 5).acquire({ timeoutMs: 30 })).rejects.toThrow();
  await first.release();
  await (await second).release();
  const samples = await read();
  expect(samples).toMatchObject({
    [`lock_waiters{${lock}}`]: 0,
    [`lock_holders{${lock}}`]: 0,
    [`lock_acquires_total{${lock},outcome="granted"}`]: 2,
    [`lock_acquires_total{${lock},outcome="aborted"}`]: 1,
    [`lock_acquires_total{${lock},outcome="taken"}`]: 1,
    [`lock_acquires_total{${lock},outcome="timeout"}`]: 1,
    [`lock_wait_seconds_bucket{${lock},le="+Inf"}`]: 2,
    [`lock_hold_seconds_count{${lock}}`]: 2,
  });
  // The first grant outlasted a timeout of 30 ms.
  expect(samples[`lock_hold_seconds_bucket{${lock},le="0.025"}`]).toBeLessThan(2);
  expect(samples['request_seconds_count{operation="ping"}']).toBeGreaterThan(0);
});

test('an expiry shows as a loss, a requeue and a change of state, and a refused release is counted', async () => {
  const { zk, read } = await setUp();
  const { path } = await zk.create(freshPath());
  const lock = `lock="${path}"`;
  const lost = await new Lock(zk, path).acquire();
  const waiting = new Lock(zk, path).acquire();
  await settle(zk);
  await server.expire(zk);
  await lost.release();
  const next = await waiting;
  await zk.setACL(path, [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }]);
  await next.release();
  expect(await read()).toMatchObject({
    [`lock_losses_total{${lock}}`]: 1,
    [`lock_requeues_total{${lock},reason="expired"}`]: 1,
    [`lock_refused_releases_total{${lock}}`]: 1,
    [`lock_holders{${lock}}`]: 0,
    'state_changes_total{state="expired"}': 1,
  });
});

test('names are escaped, and those past the limit share one label', async () => {
  const { zk, read } = await setUp({ maxNames: 2, nameOf: (lock) => lock.replace(/\d+$/, '\n') });
  for (const path of ['/a"} 1\\é', '/order1', '/order2', '/b', '/c']) await new Lock(zk, path).acquire();
  expect(Object.entries(await read()).filter(([series]) => series.startsWith('lock_holders'))).toEqual([
    ['lock_holders{lock="/a\\"} 1\\\\é"}', 1],
    ['lock_holders{lock="/order\\n"}', 2],
    ['lock_holders{lock="(other)"}', 2],
  ]);
});

test('an acquire that began before the endpoint did is not counted', async () => {
  const { zk } = await setUp();
  const early = await new Lock(zk, freshPath()).acquire();
  const { read, url } = await setUp();
  await early.release();
  expect(Object.keys(await read()).filter((series) => series.startsWith('lock_'))).toEqual([]);
  expect((await fetch(new URL('/other', url))).status).toBe(404);
});

test('the program serves its waiters on loopback, and ends cleanly', async () => {
  const program = startProgram('metrics/main.ts', ['--port', '0', '--zookeeper', server.address]);
  onTestFinished(program.kill);
  const url = await program.until('its address', () => program.lines[0]);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/metrics$/);
  await until('two waiters', async () => (await scrape(url))['lock_waiters{lock="/metrics-example/lock"}'] === 2);
  program.signal('SIGINT');
  expect([await program.ended, program.stderr]).toEqual([0, '']);
});
