import { expect, test } from 'vitest';
import { Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { freshPath, untilChildren, useServer } from '../support/fixture.js';
import { start, startInTerminal } from './cli.js';

const rig = useServer();
const queue = (...args) => start(['queue', '--server', rig.server.address, ...args]).ended;

/** The named columns of each row. */
async function table(args, ...titles) {
  const [header, ...rows] = (await queue(...args)).stdout
    .trimEnd()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
  return rows.map((cells) => titles.map((title) => cells[header.indexOf(title)]).join(' '));
}

async function directoryWith(zk, nodes) {
  const { path } = await zk.create(freshPath());
  for (const [name, data] of nodes) await zk.create(`${path}/${name}`, data, { ephemeral: true, sequential: true });
  return path;
}

test("the holder comes first, among Curator's and kazoo's nodes too, and the JSON is contenders()", async () => {
  const zk = await rig.connect();
  const path = await directoryWith(zk, [
    [`${'f'.repeat(32)}__lock__`, 'kazoo'],
    ['_c_00000000-0000-4000-8000-000000000000-lock-', '10.0.0.7'],
    ['unrelated-', 'no contender'],
  ]);
  const [first, second] = await new Lock(zk, path).contenders();
  const session = `0x${zk.sessionId.toString(16)}`;
  const [rows, json] = await Promise.all([
    table([path], 'STATE', 'TOKEN', 'SESSION', 'IDENTITY', 'AGE'),
    queue(path, '--json'),
  ]);
  expect(rows).toEqual([
    expect.stringMatching(`^holding ${first.token} ${session} kazoo \\d+s$`),
    expect.stringMatching(`^waiting ${second.token} ${session} 10.0.0.7 \\d+s$`),
  ]);
  expect(JSON.parse(json.stdout)).toEqual(
    [first, second].map((c) => ({
      ...c,
      token: `${c.token}`,
      sessionId: `${c.sessionId}`,
      createdAt: c.createdAt.toISOString(),
    })),
  );
});

test('a keyed directory shows each key with its own holder, or only the key asked for', async () => {
  const path = await directoryWith(await rig.connect(), [
    ['b_', 'one'],
    ['a_1_', 'two'],
    ['b_', 'three'],
    ['a_', 'four'],
  ]);
  expect(
    await Promise.all([table([path], 'KEY', 'STATE', 'IDENTITY'), table([path, '--key', 'a'], 'IDENTITY')]),
  ).toEqual([['a holding four', 'a_1 holding two', 'b holding one', 'b waiting three'], ['four']]);
});

test('the readers before the first writer all hold', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const { read, write } = new ReadWriteLock(zk, path);
  for (const [place, side] of [read, read, write, read].entries()) {
    side.acquire().catch(() => {});
    await untilChildren(zk, path, place + 1);
  }
  expect(await table([path], 'STATE', 'MODE')).toEqual([
    'holding shared',
    'holding shared',
    'waiting exclusive',
    'waiting shared',
  ]);
});

test('an owner lock shows its owner, and a semaphore each contender once', async () => {
  const [zk, owned, limited] = [await rig.connect(), freshPath(), freshPath()];
  await new OwnerLock(zk, owned, { owner: 'task' }).acquire();
  for (const [identity, directory, count] of [
    ['a', 'leases', 1],
    ['b', 'leases', 2],
    ['c', 'locks', 2],
  ]) {
    new Semaphore(zk, limited, 1, { identity }).acquire().catch(() => {});
    await untilChildren(zk, `${limited}/${directory}`, count);
  }
  expect(await Promise.all([owned, limited].map((path) => table([path], 'STATE', 'IDENTITY')))).toEqual([
    ['holding task'],
    ['lease a', 'lease b', 'waiting c'],
  ]);
});

test('a free lock is no failure', async () => {
  expect(await Promise.all([queue('/missing'), queue('/missing', '--json')])).toEqual([
    { code: 0, stdout: '', stderr: 'zk-baton: nobody holds /missing (there is no such node)\n' },
    { code: 0, stdout: '[]\n', stderr: '' },
  ]);
});

test('control characters are escaped, and the JSON still parses to the original', async () => {
  const identity = 'a\x1b[2J\n\x9b\u202e\u2066é';
  const path = await directoryWith(await rig.connect(), [['k\u202e_', identity]]);
  const [rows, json] = await Promise.all([table([path], 'KEY', 'IDENTITY'), queue(path, '--json')]);
  expect(rows).toEqual(['k\\u202e a\\u001b[2J\\u000a\\u009b\\u202e\\u2066é']);
  expect(json.stdout).toMatch(/^[ -~é\n]+$/);
  expect(JSON.parse(json.stdout)[0].identity).toBe(identity);
});

test('a terminal gets colour unless NO_COLOR is set, and a closed pipe is no error', async () => {
  const args = ['queue', '--server', rig.server.address, await directoryWith(await rig.connect(), [['k_', 'me']])];
  const piped = start(args);
  piped.child.stdout.destroy();
  const [colour, plain] = await Promise.all([{}, { NO_COLOR: '1' }].map((env) => startInTerminal(args, env).ended));
  expect(colour.stdout).toContain('\x1b[32m');
  expect(plain.stdout).toContain('holding');
  expect(plain.stdout).not.toContain('\x1b');
  expect(await piped.ended).toEqual({ code: 0, stdout: '', stderr: '' });
});
