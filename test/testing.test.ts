// `zk-baton/testing`, used as a user's own tests would use it.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Lock } from 'zk-baton';
import { startServer, type TestServer } from 'zk-baton/testing';
import { findJava } from '../src/testing/jars.js';
import { makeScratch } from '../src/testing/scratch.js';
import { until } from '../src/testing/until.js';
import { aborted, connectFor, freshPath } from './support/fixture.js';

let server: TestServer;
beforeAll(async () => {
  server = await startServer({ tickTimeMs: 100, config: ['maxSessionTimeout=20000'] });
});
afterAll(() => server.stop());

const command = (address, word) =>
  text(
    dial(Number(address.split(':')[1]), '127.0.0.1').on('connect', function () {
      this.write(word);
    }),
  );

async function holding(options?) {
  const zk = await connectFor(server.address, options);
  const path = freshPath();
  const expired = vi.fn();
  zk.on('expired', expired);
  return { zk, path, expired, grant: await new Lock(zk, path).acquire() };
}

test('the options reach the server', async () => {
  expect((await connectFor(server.address, { sessionTimeoutMs: 50_000 })).sessionTimeoutMs).toBe(20_000);
  expect(await command(server.address, 'conf')).toContain('tickTime=100\n');
});

test('expire resolves once that client knows, and leaves other clients alone', async () => {
  const [victim, bystander] = [await holding(), await holding()];
  await server.expire(victim.zk);
  expect([victim.expired.mock.calls.length, victim.grant.held, bystander.grant.held]).toEqual([1, false, true]);
  expect(await bystander.zk.exists(victim.grant.path)).toBeNull();
});

test('each of several calls of expire ends a session, under fake timers too', async () => {
  const { zk, expired } = await holding();
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  await server.expire(zk);
  await Promise.all([server.expire(zk), server.expire(zk)]);
  expect(expired).toHaveBeenCalledTimes(3);
});

test('a silence loses a lock, and after heal the lock can be taken again', async () => {
  const { zk, path, grant } = await holding({ sessionTimeoutMs: 1000 });
  server.silence();
  expect(await aborted(grant.signal)).toMatchObject({ code: 'LOCK_LOST' });
  server.heal();
  await grant.release();
  expect((await new Lock(zk, path).acquire()).token).toBeGreaterThan(grant.token);
});

test('expire works in a silence, also for a client that already knows', async () => {
  const { zk, expired } = await holding();
  server.silence();
  onTestFinished(() => server.heal());
  await server.expire(zk);
  await server.expire(zk);
  expect([expired.mock.calls.length, zk.state]).toEqual([1, 'reconnecting']);
  server.heal();
});

test('a restart keeps the address, the nodes and the sessions', async () => {
  const zk = await connectFor(server.address, { sessionTimeoutMs: 20_000 });
  const { stat } = await zk.create('/kept', 'x', { ephemeral: true });
  const dropped = once(zk, 'state');
  await server.restart();
  expect(await dropped).toEqual(['reconnecting']);
  expect(await zk.exists('/kept')).toEqual(stat);
  await server.expire(zk);
  expect(await zk.exists('/kept')).toBeNull();
});

test('a wrong call is refused by name', async () => {
  await expect(startServer({ tickTime: 1 })).rejects.toThrow('unknown option "tickTime"');
  await expect(startServer({ config: 'a=b' })).rejects.toThrow('config must be an array');
  for (const port of ['http', '70000', '2181 # usual', ''])
    await expect(startServer({ config: [`clientPort=${port}`] })).rejects.toThrow('clientPort in config must be');
  await expect(startServer({ config: ['clientPortAddress=zk1.invalid'] })).rejects.toThrow('listens on 127.0.0.1');
  for (const saslUsers of [['a', 'b'], 'a:b', new Map([['a', 'b']]), null])
    await expect(startServer({ saslUsers })).rejects.toThrow('saslUsers must be an object');
  await expect(startServer({ saslUsers: { a: 1 } })).rejects.toThrow('a password in saslUsers must be a string');
  await expect(server.expire(undefined)).rejects.toThrow('the client must be the result of `await connect()`');
  const direct = await connectFor(`127.0.0.1:${/clientPort=(\d+)/.exec(await command(server.address, 'conf'))[1]}`);
  await expect(server.expire(direct)).rejects.toThrow('not connected to the server at');
  await direct.close();
  await expect(server.expire(direct)).rejects.toThrow('this client is closed');
});

test('disposal during a restart ends the server for good', async () => {
  const restarting = server.restart();
  await Promise.all([server[Symbol.asyncDispose](), server.stop(), restarting]);
  await expect(command(server.address, 'ruok')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await expect(server.restart()).rejects.toThrow('has been stopped');
});

const START = `
  const { startServer } = await import(${JSON.stringify(new URL('../src/testing/index.ts', import.meta.url))});
  console.log((await startServer()).address);
  process.stdin.resume();`;
const NODE_ARGS = ['--import', 'tsx', '--input-type=module', '-e', START];

/** The environment of a machine with neither Java nor Docker. Its PATH is a directory that the test may add to. */
function bareMachine() {
  const scratch = makeScratch('node_modules');
  onTestFinished(() => scratch.remove());
  const PATH = join(process.cwd(), scratch.path, 'bin');
  mkdirSync(PATH);
  for (const name of ['sh', 'rm', 'sleep']) symlinkSync(`/bin/${name}`, join(PATH, name));
  return { PATH };
}

test('without a server the error says how to get one', async () => {
  const starting = promisify(execFile)(process.execPath, NODE_ARGS, { env: bareMachine() });
  await expect(starting).rejects.toThrow(/ZOOKEEPER_HOME.*apt-get install libzookeeper-java.*Java: .*Docker: /s);
});

test('without Java the docker command runs the server, which does not outlive a test that is killed', async () => {
  const { java, classPath } = await findJava();
  const env = bareMachine();
  // A stand-in for Docker, which runs the container's script here, with this machine's Java and jars.
  const docker = `#!/bin/sh
    [ "$1" = run ] || exit 0
    while [ "$1" != -c ]; do shift; done
    PATH='${env.PATH}/image' exec /bin/sh "$@"`;
  const imageJava = `#!/bin/sh\nshift 2\nPATH='${process.env.PATH}' exec '${java}' -cp '${classPath}' "$@"`;
  mkdirSync(join(env.PATH, 'image'));
  writeFileSync(join(env.PATH, 'docker'), docker, { mode: 0o755 });
  writeFileSync(join(env.PATH, 'image/java'), imageJava, { mode: 0o755 });
  const parent = spawn(process.execPath, NODE_ARGS, { env, stdio: ['pipe', 'pipe', 'inherit'] });
  onTestFinished(() => void parent.kill('SIGKILL'));
  const address = String(await once(parent.stdout, 'data')).trim();
  const port = /clientPort=(\d+)/.exec(await command(address, 'conf'))[1];
  parent.kill('SIGKILL');
  await until('the server to go', () =>
    command(`:${port}`, 'ruok').then(
      () => false,
      ({ code }) => code === 'ECONNREFUSED',
    ),
  );
});
