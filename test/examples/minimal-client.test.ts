import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { openSession, withLock } from '../../examples/minimal-client/client.js';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import { childrenOf, freshPath, proxyFor, track, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ tickTime: 250 });
const EXAMPLE = 'examples/minimal-client';

async function sessionFor({ port } = rig.server, timeoutMs?) {
  const session = await openSession(LOOPBACK, port, timeoutMs);
  onTestFinished(() => session.close());
  return session;
}

const watchSet = (proxy) => proxy.nextFrame(({ opcode, request }) => opcode === Op.getData && request !== undefined);

test.each(readdirSync(EXAMPLE))('the steps of the course add up to %s, which needs only Node', (name) => {
  const course = readFileSync('docs/protocol.md', 'utf8');
  const steps = [...course.matchAll(/^(?:<!-- code: (\S+) -->\n)?```typescript\n(.*?)^```$/gms)];
  expect(steps.filter(([, file]) => !readdirSync(EXAMPLE).includes(file))).toEqual([]);
  const source = readFileSync(`${EXAMPLE}/${name}`, 'utf8');
  expect(steps.flatMap(([, file, code]) => (file === name ? [code] : [])).join('\n')).toBe(source);
  expect(source.match(/from '(?!node:|\.\/client\.js).*/g)).toBeNull();
});

test('its lock and Lock take turns with rising tokens, even if frames arrive in pieces', async () => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), `${freshPath()}/a/b`];
  proxy.split(7, 'toClient');
  const [direct, split] = [await sessionFor(), await sessionFor(proxy)];
  const tokens = [];
  let holders = 0;
  const work = async (token) => {
    expect(++holders).toBe(1);
    tokens.push(token);
    await zk.ping();
    holders--;
  };
  const contenders = [direct, direct, split].map((session) => () => withLock(session, path, work));
  contenders.push(() => new Lock(zk, path).withLock(({ token }) => work(token)));
  await Promise.all(
    contenders.map(async (takeTurn) => {
      for (let turn = 0; turn < 10; turn++) await takeTurn();
    }),
  );
  expect(new Set(tokens).size).toBe(40);
  expect(tokens).toEqual(tokens.toSorted((a, b) => Number(a - b)));
  await untilChildren(zk, path, 0);
});

test('a waiter goes on waiting when the one ahead gives up, and releases when its work throws', async () => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  const grant = await new Lock(zk, path).acquire();
  const quitter = await sessionFor();
  const quit = expect(withLock(quitter, path, async () => {})).rejects.toThrow();
  await untilChildren(zk, path, 2);
  const [session, watching] = [await sessionFor(proxy), watchSet(proxy)];
  const waiter = track(withLock(session, path, () => Promise.reject(new Error('my bug'))));
  await watching;
  await Promise.all([watchSet(proxy), quitter.close(), quit]);
  expect(waiter.state).toBe('pending');
  await grant.release();
  await expect(waiter).rejects.toThrow('my bug');
  expect(await childrenOf(zk, path)).toEqual([]);
});

test('an idle session pings, and a waiter fails when the server goes silent', async () => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  await new Lock(zk, path).acquire();
  const waiter = track(withLock(await sessionFor(proxy, 1500), path, async () => {}));
  await proxy.nextFrame(({ opcode, request }) => opcode === Op.ping && request !== undefined);
  proxy.silence();
  await expect(waiter).rejects.toThrow('the server went silent');
});

test('a handshake that is not answered, and a path that the server refuses, are errors', async () => {
  const proxy = await proxyFor(rig.server.port);
  proxy.silence();
  await expect(sessionFor(proxy, 50)).rejects.toThrow('the handshake was not answered');
  await expect(withLock(await sessionFor(), 'no/slash', async () => {})).rejects.toThrow('error -8');
});

test('the program waits for a Lock, holds until Enter, and leaves nothing behind', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const lock = new Lock(zk, path);
  const grant = await lock.acquire();
  const child = spawn(process.execPath, ['--import', 'tsx', `${EXAMPLE}/main.ts`, rig.server.address, path]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  expect((await lines.next()).value).toContain(`is waiting for ${path}`);
  await untilChildren(zk, path, 2);
  await grant.release();
  expect(BigInt(/token (\d+)/.exec((await lines.next()).value)[1])).toBeGreaterThan(grant.token);
  expect(await lock.tryAcquire()).toBeNull();
  child.stdin.write('\n');
  expect(await once(child, 'exit')).toEqual([0, null]);
  expect(await childrenOf(zk, path)).toEqual([]);
});
