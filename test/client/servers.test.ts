import { once } from 'node:events';
import { expect, test } from 'vitest';
import { int, sized } from '../../rig/bytes.js';
import { isConfigRead } from '../../rig/frames.js';
import { formatEndpoint } from '../../src/client/connect-string.js';
import { linkOf } from '../../src/client/link.js';
import { clientEndpoints } from '../../src/client/session/membership.js';
import { connect } from '../../src/index.js';
import {
  connectFor,
  failureOf,
  freshPath,
  proxyFor,
  reconnected,
  settle,
  untilState,
  useServer,
} from '../support/fixture.js';

const rig = useServer();

/** The next read of the configuration through this proxy finds this text. */
function showConfig(proxy, text) {
  void proxy.rewrite(
    ({ request }) => request !== undefined && isConfigRead(request),
    ({ bytes }) => sized(bytes.subarray(4, 16), int(0), sized(Buffer.from(text)), bytes.subarray(-68)),
  );
}

test('setServers keeps the chroot, the session and a working connection', async () => {
  const { path: chroot } = await (await rig.connect()).create(freshPath(), 'inside');
  const { zk, proxy } = await rig.connectProxied({}, chroot);
  const { sessionId } = zk;
  const other = await proxyFor(rig.server.port);
  await zk.setServers(other.address);
  await settle(zk);
  expect([proxy.connectionCount, other.connectionCount]).toEqual([1, 0]);

  await Promise.all([reconnected(zk), proxy.cut()]);
  expect([proxy.connectionCount, other.connectionCount, zk.sessionId]).toEqual([1, 1, sessionId]);
  expect(String((await zk.getData('/')).data)).toBe('inside');
  await zk.setServers(other.address + chroot);
  expect((await failureOf(zk.setServers(`${other.address}/elsewhere`))).message).toMatch(/cannot change the chroot/);
  expect((await failureOf(zk.setServers(' , '))).message).toMatch(/names no server/);
});

test('setServers rescues a client that is reconnecting', async () => {
  const { zk, proxy } = await rig.connectProxied();
  const { sessionId } = zk;
  proxy.refuse();
  await untilState(zk, 'reconnecting');
  await Promise.all([reconnected(zk), zk.setServers(rig.server.address)]);
  expect(zk.sessionId).toBe(sessionId);
});

test('setServers before every attempt does not keep a client from giving up its session', async () => {
  let zk = null;
  const auth = () => {
    void zk?.setServers(proxy.address);
    return [];
  };
  const proxy = await proxyFor(rig.server.port);
  zk = await connectFor(proxy.address, { sessionTimeoutMs: 1000, connectTimeoutMs: 500, auth });
  proxy.refuse();
  await once(zk, 'expired');
  expect((await failureOf(zk.exists('/'))).message).not.toContain('not tried yet');
});

test('followConfig adds to the given servers, and takes only a higher version', async () => {
  const [given, listed, outdated] = await Promise.all([1, 2, 3].map(() => proxyFor(rig.server.port)));
  const config = ({ port }, version) => `server.1=127.0.0.1:1:2:participant;0.0.0.0:${port}\nversion=${version}`;
  showConfig(given, config(listed, 'b'));
  const zk = await connectFor(given.address, { followConfig: true });
  showConfig(listed, config(outdated, 'a'));
  for (const proxy of [given, listed, given]) {
    await Promise.all([reconnected(zk), proxy.cut()]);
    await settle(zk);
  }
  expect([given, listed, outdated].map(({ connectionCount }) => connectionCount)).toEqual([2, 2, 0]);
});

test('a configuration that cannot be read means two hops, on that connection only', async () => {
  const proxy = await proxyFor(rig.server.port);
  void proxy.fail(isConfigRead, -102);
  const zk = await connectFor(proxy.address);
  expect(linkOf(zk).lease.hasTwoHops).toBe(true);
  await Promise.all([reconnected(zk), proxy.cut()]);
  await settle(zk);
  expect(linkOf(zk).lease.hasTwoHops).toBe(false);
});

test.for([
  ['a:1:2:participant;b:2181', undefined, 'b:2181'],
  ['a:1:2|c:1:2:observer;0.0.0.0:2181', undefined, 'a:2181'],
  ['[0:0:0:0:0:0:0:1]:1:2:participant;[0:0:0:0:0:0:0:0]:2181', undefined, '[::1]:2181'],
  ['a:1:2:participant', undefined, ''],
  ['a:1:2:participant;;b:2281', undefined, ''],
  ['a:1:2:participant;b:99999', undefined, ''],
  ['a:1:2:participant;b:2181;c:2282', 2281, 'c:2282'],
  ['a:1:2:participant;0.0.0.0:2181', 2281, 'a:2281'],
  ['a:1:2:participant', 2281, 'a:2281'],
])('the line %s, with the TLS port %s, gives %j', ([line, tlsPort, address]) => {
  expect(
    clientEndpoints([`server.1=${line}`], tlsPort)
      .map(formatEndpoint)
      .join(),
  ).toBe(address);
});

test.for([
  ['/prod zk2/prod', /more than one thing was pasted/],
  ['/staging # note', /ends in a comment/],
  ['/test#note', /ends in a comment/],
])('the chroot %j is refused with the cause, unless that node exists', async ([chroot, cause]) => {
  const error = await failureOf(connect(rig.server.address + chroot));
  expect(error).toMatchObject({ code: 'NO_NODE', message: expect.stringMatching(cause) });
  await (await rig.connect()).create(chroot, 'meant', { parents: true });
  expect(String((await (await rig.connect({}, chroot)).getData('/')).data)).toBe('meant');
});
