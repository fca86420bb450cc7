// The options and the environment of `startServer`. Each needs a server of its own.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Permission } from 'zk-baton';
import { startServer } from 'zk-baton/testing';
import { reservePort } from '../src/testing/ports.js';
import { connectFor } from './support/fixture.js';

async function serverFor(options?) {
  const server = await startServer(options);
  onTestFinished(() => server.stop());
  return server;
}

test('a clientPort in config is the port of the address, where the faults work, and a busy one is named', async () => {
  const { port, release } = await reservePort();
  onTestFinished(release);
  const config = [`# pasted\r\nclientPort=1\r\n clientPort = ${port} \r\nmaxSessionTimeout=7000\r\n`];
  const server = await serverFor({ config });
  const zk = await connectFor(`127.0.0.1:${port}`, { sessionTimeoutMs: 20_000 });
  expect([server.address, zk.sessionTimeoutMs]).toEqual([`127.0.0.1:${port}`, 7000]);
  await zk.create('/mine', null, { ephemeral: true });
  await server.expire(zk);
  expect(await zk.exists('/mine')).toBeNull();
  await expect(startServer({ config })).rejects.toThrow(new RegExp(`clientPort, ${port}: .*EADDRINUSE`));
});

test.for([
  ['JAVA_TOOL_OPTIONS', '-Xms512m -XX:+UseG1GC'],
  ['JDK_JAVA_OPTIONS', '-XX:+UseParallelGC'],
  ['_JAVA_OPTIONS', '-XX:+UseParallelGC'],
])('the server starts with %s=%s', async ([name, flags]) => {
  vi.stubEnv(name, flags);
  onTestFinished(() => void vi.unstubAllEnvs());
  const zk = await connectFor((await serverFor()).address);
  expect(await zk.getChildren('/')).toEqual(['zookeeper']);
});

test('SASL users are let in under their names, whatever their passwords hold, and a wrong password is not', async () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: JAAS would replace this
  const saslUsers = { alice: 'secret', 'svc+bob@example.org': 'a"b\\c ${user.home} $& ;\té\n' };
  const server = await serverFor({ saslUsers });
  const stranger = await connectFor(server.address);
  for (const [username, password] of Object.entries(saslUsers)) {
    const zk = await connectFor(server.address, { sasl: { username, password } });
    const acl = [{ perms: Permission.ALL, scheme: 'sasl', id: username }];
    const { path } = await zk.create('/own-', username, { acl, sequential: true });
    await server.expire(zk);
    expect(`${(await zk.getData(path)).data}`).toBe(username);
    await expect(stranger.getData(path)).rejects.toMatchObject({ code: 'NO_AUTH' });
  }
  const wrong = connectFor(server.address, { sasl: { username: 'alice', password: 'wrong' } });
  await expect(wrong).rejects.toMatchObject({ code: 'AUTH_FAILED' });
});
