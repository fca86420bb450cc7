import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { MAX_IN_FLIGHT } from '../../src/cli/connection.js';
import { digestId, Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { freshPath, proxyFor, untilChildren, useServer } from '../support/fixture.js';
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

test('--recursive shows every lock of any layout with its path, and nothing that is no lock', async () => {
  const [zk, root] = [await rig.connect(), freshPath()];
  await new Lock(zk, `${root}/a`, { identity: 'first' }).acquire();
  new Lock(zk, `${root}/a`, { identity: 'second' }).acquire().catch(() => {});
  await untilChildren(zk, `${root}/a`, 2);
  await new Lock(zk, `${root}/a/nested`, { identity: 'python', layout: 'kazoo' }).acquire();
  await new Lock(zk, `${root}/b\u202e`, { identity: 'x\x1b[2J', key: 'k' }).acquire();
  await new ReadWriteLock(zk, `${root}/c_0000000001/rw`, { identity: 'reader' }).read.acquire();
  await new OwnerLock(zk, `${root}/d/task_0000000001`, { owner: 'owner' }).acquire();
  for (const name of ['leases', 'locks']) await new Lock(zk, `${root}/e/${name}`, { identity: name }).acquire();
  await new Semaphore(zk, `${root}/f`, 1, { identity: 'permit' }).acquire();
  await untilChildren(zk, `${root}/f/locks`, 0);
  for (const [place, identity] of ['next', 'last'].entries()) {
    new Semaphore(await rig.connect(), `${root}/f`, 1, { identity }).acquire().catch(() => {});
    await untilChildren(zk, `${root}/f/locks`, place + 1);
  }
  await untilChildren(zk, `${root}/f/leases`, 2);
  await zk.create(`${root}/service`, 'a registration', { ephemeral: true });

  const [rows, json, keyed, owner] = await Promise.all([
    table([root, '--recursive'], 'PATH', 'KEY', 'STATE', 'IDENTITY'),
    queue(root, '-r', '--json'),
    table([root, '-r', '--key', 'k'], 'KEY'),
    table([`${root}/d/task_0000000001`, '-r'], 'IDENTITY'),
  ]);
  expect(rows.map((row) => row.slice(root.length))).toEqual([
    '/a - holding first',
    '/a - waiting second',
    '/a/nested - holding python',
    '/b\\u202e k holding x\\u001b[2J',
    '/c_0000000001/rw - holding reader',
    '/d/task_0000000001 - holding owner',
    '/e/leases - holding leases',
    '/e/locks - holding locks',
    '/f - lease permit',
    '/f - lease next',
    '/f - waiting last',
  ]);
  expect([keyed, owner]).toEqual([['k'], ['owner']]);
  expect(json).toMatchObject({ code: 0, stderr: '', stdout: expect.stringMatching(/^[ -~\n]+$/) });
  expect(JSON.parse(json.stdout)).toHaveLength(rows.length);
  expect(JSON.parse(json.stdout).slice(0, 2)).toEqual(JSON.parse((await queue(`${root}/a`, '--json')).stdout));
});

test('--recursive names what it may not read, shows the rest, and takes no waiter for a hidden holder', async () => {
  const [zk, root] = [await rig.connect(), freshPath()];
  const acl = [{ perms: 31, scheme: 'digest', id: digestId('bob', 'secret') }];
  await new Lock(zk, `${root}/open`, { identity: 'seen' }).acquire();
  await zk.create(`${root}/shut\u202e`, null, { acl });
  const hidden = await zk.create(`${root}/open/k_`, 'holder', { acl, ephemeral: true, sequential: true });
  await zk.create(`${root}/open/k_`, 'waiter', { ephemeral: true, sequential: true });
  const { code, stdout, stderr } = await queue(root, '-r', '--json');
  expect([code, JSON.parse(stdout)]).toMatchObject([77, [{ identity: 'seen' }]]);
  expect(stderr.match(/(?<=to read )[^,]+/g)).toEqual([hidden.path, `${root}/shut\\u202e`]);
});

test('--recursive costs one request a node, keeps few in flight, and outlasts a dropped connection', async () => {
  const [zk, proxy, root] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  const locks = Array.from({ length: 400 }, (_, n) => `${root}/${n}`);
  const contender = (lock) => ({ op: 'create', path: `${lock}/k_`, ephemeral: true, sequential: true });
  await zk.multi([root, ...locks].map((path) => ({ op: 'create', path })));
  await zk.multi([...locks, ...locks.map(() => root)].map(contender));
  const count = async () => JSON.parse((await queue(root, '-r', '--json', '--server', proxy.address)).stdout).length;

  proxy.delay(5, 'toServer');
  expect(await count()).toBe(800);
  const reads = proxy
    .takeFrames()
    .filter(({ opcode }) => opcode === Op.getData || opcode === Op.getChildren)
    .filter((frame) => (frame.request ?? frame).path.startsWith(root));
  let inFlight = 0;
  const depths = reads.map(({ direction }) => (inFlight += direction === 'toServer' ? 1 : -1));
  // The root is both read and listed.
  expect(reads.length / 2).toBe(2 + 400 + 800);
  expect(Math.max(...depths)).toBeLessThanOrEqual(MAX_IN_FLIGHT);

  const dropped = proxy.drop(({ path }) => path === locks[200]);
  expect(await count()).toBe(800);
  await dropped;
});
