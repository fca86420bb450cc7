// What the command does about work that hangs: lock --max-time, and the warnings of lock and queue.
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, MultiLock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { childrenOf, freshPath, proxyFor, untilChildren, useServer } from '../support/fixture.js';
import { start, stateOf } from './cli.js';

const rig = useServer();
const begin = (...args) => start(args, { ZK_CONNECT: rig.server.address });
const run = (...args) => begin(...args).ended;
const sh = (script) => ['--', 'sh', '-c', script];

describe('lock', () => {
  test.each([
    ['exits with 0 on SIGTERM', 'trap "exit 0" TERM; sleep 60 & echo $!; wait'],
    ['ignores SIGTERM', 'trap "" TERM; sleep 60 & echo $!; wait'],
    ['has left a child running', 'sleep 60 & echo $!'],
  ])('--max-time ends a job that %s, frees the lock, and records no success', async (_, script) => {
    const [zk, path] = [await rig.connect(), freshPath()];
    const flags = ['--max-time', '1s', '--grace', '200ms', '--skip-within', '1h', '--quiet'];
    const { code, stdout, stderr } = await run('lock', path, ...flags, ...sh(script));
    expect([code, stdout, stderr]).toEqual([
      124,
      expect.stringMatching(/^\d+\n$/),
      expect.stringMatching('--max-time'),
    ]);
    expect(stateOf(Number(stdout))).toBeNull();
    expect(await childrenOf(zk, path)).toEqual([]);
    expect((await zk.getData(`${path}.last-run`)).data).toBeNull();
  });

  test('--max-time does not count the wait, and does not delay a job that ends in time', async () => {
    const path = freshPath();
    const grant = await new Lock(await rig.connect(), path).acquire();
    const waiter = begin('lock', path, '--max-time', '2s', ...sh('exit 3'));
    await waiter.sees(/waiting/);
    expect((await run('lock', path, '--timeout', '2s', '--', 'true')).code).toBe(75);
    await grant.release();
    expect((await waiter.ended).code).toBe(3);
    expect(await run('lock', path, '--max-time', '1h', '--', 'true')).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test('--quiet does not hide giving up behind a holder that is older than --skip-within', async () => {
    const path = freshPath();
    await new Lock(await rig.connect(), path, { identity: 'hung' }).acquire();
    const flags = ['-n --skip-within 1ms', '-w 100ms --skip-within 1ms', '-n --skip-within 1h'];
    const said = expect.stringMatching(/^zk-baton: .*held by hung .*older than --skip-within 1ms.*\n$/);
    expect(await Promise.all(flags.map((line) => run('lock', path, '-q', ...line.split(' '), '--', 'true')))).toEqual(
      [said, said, ''].map((stderr) => ({ code: 75, stdout: '', stderr })),
    );
  });
});

describe('queue', () => {
  const clients = (count) => Promise.all(Array.from({ length: count }, () => rig.connect()));
  const warningsAt = async (...args) => {
    const { code, stderr } = await run('queue', '-r', ...args);
    expect(code).toBe(0);
    return stderr.split('\n').slice(0, -1);
  };

  /** Leaves the acquire waiting, as the node number `place` in `directory`. */
  async function wait(zk, lock, directory, place) {
    lock.acquire().catch(() => {});
    await untilChildren(zk, directory, place);
  }

  test('nested locks beside a MultiLock are a possible deadlock, unless the circle has opened meanwhile', async () => {
    const [[a, b, c], root] = [await clients(3), freshPath()];
    const [x, y] = [`${root}/x`, `${root}/y`];
    const outer = await new Lock(a, x, { identity: 'nested\x1b' }).acquire();
    await wait(b, new MultiLock(b, [x, y], { identity: 'multi' }), x, 2);
    await wait(c, new Lock(c, x, { identity: 'bystander' }), x, 3);
    expect(await warningsAt(root)).toEqual([]);
    await wait(a, new Lock(a, y, { identity: 'nested\x1b' }), y, 2);
    const [warning, ...others] = await warningsAt(root, '--json');
    expect(others).toEqual([]);
    expect(warning).toMatch(`possible deadlock: multi (session 0x${b.sessionId.toString(16)}`);
    expect(warning).toMatch(new RegExp(`at ${x} for token ${outer.token}; nested\\\\u001b .* waits at ${y} for token`));
    expect(warning).not.toContain('bystander');

    const proxy = await proxyFor(rig.server.port);
    const read = new Set();
    const isSecondRead = ({ direction, opcode, path }) =>
      direction === 'toServer' && opcode === Op.getData && read.size === read.add(path).size;
    const rereading = proxy.holdFrom(isSecondRead);
    const warnings = warningsAt(root, '--server', proxy.address);
    await rereading;
    await outer.release();
    proxy.release();
    expect(await warnings).toEqual([]);
  });

  test('a circle may pass through keys, readers and a semaphore', async () => {
    const [[a, b, c], root] = [await clients(3), freshPath()];
    const [keys, rw, pool] = ['keys', 'rw', 'pool'].map((name) => `${root}/${name}`);
    await new Lock(a, keys, { key: 'k' }).acquire();
    await new ReadWriteLock(b, rw).read.acquire();
    await new Semaphore(c, pool, 1).acquire();
    await wait(a, new ReadWriteLock(a, rw).write, rw, 2);
    await wait(b, new Semaphore(b, pool, 1), `${pool}/leases`, 2);
    await wait(c, new Lock(c, keys, { key: 'k' }), keys, 2);
    const [warnings, ofKey, ofOther] = await Promise.all(
      [[], ['--key', 'k'], ['--key', 'other']].map((flags) => warningsAt(root, '--json', ...flags)),
    );
    expect(warnings.map((line) => line.match(/(?<=waits at ).*?(?= for)/g).sort())).toEqual([
      [pool, rw, `key k of ${keys}`],
    ]);
    expect([ofKey.length, ofOther.length]).toEqual([1, 0]);
  });

  test('sessions that share one busy queue, hold other keys, or can get another permit are in no circle', async () => {
    const [[a, b, c], root] = [await clients(3), freshPath()];
    const [busy, keys, pool] = ['busy', 'keys', 'pool'].map((name) => `${root}/${name}`);
    await new Lock(a, busy).acquire();
    await wait(b, new Lock(b, busy), busy, 2);
    await wait(a, new Lock(a, busy), busy, 3);
    await new Lock(b, keys, { key: 'one' }).acquire();
    await new Lock(c, keys, { key: 'two' }).acquire();
    await wait(a, new Lock(a, keys, { key: 'two' }), keys, 3);
    for (const zk of [b, c]) await new Semaphore(zk, pool, 2).acquire();
    await wait(a, new Semaphore(a, pool, 2), `${pool}/leases`, 3);
    expect(await warningsAt(root)).toEqual([]);
  });

  test('a directory with contenders of several layouts gets a warning', async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    const [mixed, rw, keys] = ['mixed', 'rw', 'keys'].map((name) => `${root}/${name}`);
    await new Lock(zk, mixed).acquire();
    await wait(zk, new Lock(zk, mixed, { layout: 'kazoo' }), mixed, 2);
    await new ReadWriteLock(zk, rw).read.acquire();
    await wait(zk, new ReadWriteLock(zk, rw).write, rw, 2);
    for (const key of ['a', 'b']) await new Lock(zk, keys, { key }).acquire();
    expect(await warningsAt(root)).toEqual([
      `zk-baton: ${mixed} has contenders in layouts that may not exclude each other: Curator's mutex, kazoo's lock`,
    ]);
  });

  test('an empty path hints at --recursive only if there are locks below it, or too much to look at', async () => {
    const zk = await rig.connect();
    const roots = Array.from({ length: 5 }, () => freshPath());
    await new Lock(zk, `${roots[0]}/a/b`).acquire();
    await new Lock(zk, `${roots[1]}/a`, { key: 'k' }).acquire();
    await new OwnerLock(zk, `${roots[2]}/a`, { owner: 'me' }).acquire();
    await zk.create(`${roots[3]}/a/data_0000000001`, 'x', { parents: true });
    await zk.create(roots[4]);
    await zk.multi(Array.from({ length: 1100 }, (_, n) => ({ op: 'create', path: `${roots[4]}/${n}` })));
    const hint = (verb) => `, but there ${verb} locks below it: use --recursive`;
    expect(await Promise.all(roots.map((root) => run('queue', root)))).toEqual(
      [hint('are'), hint('are'), hint('are'), '', hint('may be')].map((text, index) => ({
        code: 0,
        stdout: '',
        stderr: `zk-baton: nobody holds ${roots[index]}${text}\n`,
      })),
    );
  });
});
