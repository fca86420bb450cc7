import { expect, onTestFinished, test } from 'vitest';
import { reservePort } from '../../src/testing/ports.js';
import { useServer } from '../support/fixture.js';
import { startProgram } from './program.js';

const rig = useServer();
const NAMES = Array.from({ length: 10 }, (_, index) => `worker-${String(index + 1).padStart(2, '0')}`);
const nodeOf = (index) => `...lock-${String(index).padStart(10, '0')}`;

function startDemo(env?) {
  const demo = startProgram('demo/main.ts', [], env);
  onTestFinished(demo.kill);
  return demo;
}

function matches(demo, pattern) {
  return demo.lines.flatMap((line) => pattern.exec(line)?.groups ?? []);
}

test('the demo starts a server, passes one lock through ten processes in order, then shows an OwnerLock', async () => {
  const demo = startDemo();
  expect([await demo.ended, demo.stderr]).toEqual([0, '']);
  expect(demo.lines[0]).toMatch(/throwaway ZooKeeper/);

  const joins = matches(demo, /(?<name>worker-\d+) \(pid (?<pid>\d+)\) +made (?<node>\S+) +(waits on (?<ahead>\S+))?/);
  expect(joins.map(({ name, node, ahead }) => [name, node, ahead])).toEqual(
    NAMES.map((name, index) => [name, nodeOf(index), index === 0 ? undefined : nodeOf(index - 1)]),
  );
  expect(new Set(joins.map(({ pid }) => pid)).size).toBe(10);

  const turns = matches(demo, /(?<name>worker-\d+) holds (?<node>\S+) +token (?<token>\d+)( +handoff (?<ms>\S+) ms)?/);
  expect(turns.map(({ name, node }) => [name, node])).toEqual(NAMES.map((name, index) => [name, nodeOf(index)]));
  for (const [index, { token, ms }] of turns.slice(1).entries()) {
    expect(BigInt(token)).toBeGreaterThan(BigInt(turns[index].token));
    expect(Number(ms)).toBeGreaterThan(0);
  }

  expect(matches(demo, /^ +executor (?<step>.*)/).map(({ step }) => step)).toEqual([
    expect.stringMatching(/^A holds it.*"127\.0\.0\.1:task-A"$/),
    'B waits on nightly-report',
    expect.stringMatching(/^A enters again/),
    expect.stringMatching(/^A releases one.*"127\.0\.0\.1:task-A"$/),
    'A releases the other',
    expect.stringMatching(/^B holds it.*handoff.*"127\.0\.0\.1:task-B"$/),
    expect.stringMatching(/^B closes its client.*the node is gone$/),
  ]);
});

test('with ZK_CONNECT the demo works under one scratch path of that ensemble, and leaves nothing', async () => {
  const zk = await rig.connect();
  await zk.create('/team/invoices', 'not the demo’s', { parents: true });
  const demo = startDemo({ ZK_CONNECT: ` zk://${rig.server.address}/team/ ` });
  const touched = [];
  for await (const { type, path } of zk.watch('/team', { recursive: true })) {
    touched.push({ type, path });
    if (type === 'deleted' && path === touched[0].path) break;
  }
  expect([await demo.ended, demo.stderr]).toEqual([0, '']);
  expect(demo.lines.join('\n')).not.toMatch(/throwaway/);

  const scratch = touched[0].path;
  expect(scratch).toMatch(/^\/team\/zk-baton-demo-[0-9a-f]+$/);
  expect(touched.filter(({ path }) => !path.startsWith(scratch))).toEqual([]);
  // The server's own account of the order, which does not depend on what the demo prints.
  const lockEvents = touched.filter(({ path }) => path.startsWith(`${scratch}/invoices/`));
  expect(lockEvents.map(({ type, path }) => [type, `...${path.slice(-15)}`])).toEqual(
    ['created', 'deleted'].flatMap((type) => NAMES.map((_, i) => [type, nodeOf(i)])),
  );
  expect(await zk.getChildren('/team')).toEqual(['invoices']);
  expect(await rig.server.sessionCount()).toBe(1);
});

test('an interrupted demo removes its scratch path and ends its sessions', async () => {
  const zk = await rig.connect();
  const before = await zk.getChildren('/');
  const demo = startDemo({ ZK_CONNECT: rig.server.address });
  await demo.until('a queue has formed', () => demo.lines.some((line) => line.includes('waits on ...lock')));
  demo.signal('SIGINT');
  expect([await demo.ended, demo.stderr]).toEqual([1, 'The demo was interrupted.\n']);
  expect(await zk.getChildren('/')).toEqual(before);
  expect(await rig.server.sessionCount()).toBe(1);
});

test('a ZK_CONNECT where nothing listens ends the demo with one line that names it', async () => {
  const { port, release } = await reservePort();
  const demo = startProgram('demo/main.ts', [], { ZK_CONNECT: `127.0.0.1:${port}` });
  expect(await demo.ended.finally(release)).toBe(1);
  expect(demo.stderr).toMatch(new RegExp(`^The demo stopped: .*127.0.0.1:${port}.*ECONNREFUSED.*\n$`));
});
