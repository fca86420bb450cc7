import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import { BareClient, EPHEMERAL } from '../../rig/bare-client.js';
import { int, long, sized } from '../../rig/bytes.js';
import { type FrameProxy, Op, startProxy } from '../../rig/proxy.js';
import { type Server, startServer } from '../../rig/server.js';
import { until } from '../../src/testing/until.js';

let server: Server;
let direct: BareClient;
let proxy: FrameProxy;
let client: BareClient;

beforeAll(async () => {
  server = await startServer();
  direct = await BareClient.open(server.port);
});
afterAll(() => server.stop());
beforeEach(async () => {
  proxy = await startProxy(server.port);
  client = await BareClient.open(proxy.port);
});
afterEach(() => proxy.stop());

test('frames are recorded with their read, and replies with the opcode and path of their request', async () => {
  proxy.takeFrames();
  client.socket.cork();
  const replies = Promise.all([client.exists('/seen', true), client.create('/seen')]);
  client.socket.uncork();
  await replies;
  expect(proxy.frames).toMatchObject([
    { direction: 'toServer', chunk: 1, xid: 1, opcode: Op.exists, path: '/seen' },
    { direction: 'toServer', chunk: 1, xid: 2, opcode: Op.create, path: '/seen' },
    { direction: 'toClient', xid: 1, opcode: Op.exists, path: '/seen', err: -101 },
    { direction: 'toClient', xid: -1, opcode: Op.event, path: '/seen', eventType: 1 },
    { direction: 'toClient', xid: 2, opcode: Op.create, path: '/seen', err: 0 },
  ]);
  proxy.recording = false;
  await client.exists('/');
  expect(proxy.frames).toHaveLength(5);
});

test('a cut closes the connection and leaves the session to be resumed', async () => {
  proxy.cut();
  await client.closed;
  expect((await BareClient.open(proxy.port, client.session)).session).toEqual(client.session);
});

test('a refusing proxy stays down until it is healed', async () => {
  proxy.refuse();
  await client.closed;
  await expect(BareClient.open(proxy.port)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await proxy.heal();
  expect((await BareClient.open(proxy.port)).session).toBeDefined();
});

test('a silent link passes on neither bytes nor a close, and is cut by the heal', async () => {
  proxy.silence();
  const arrived = proxy.nextFrame((frame) => frame.path === '/swallowed');
  const created = client.create('/swallowed');
  await arrived;
  await proxy.expireSession(); // The server closes its end.
  expect(await direct.exists('/swallowed')).toBe(false);
  expect(client.socket.readyState).toBe('open');
  await proxy.heal();
  expect(await created).toBe('closed');
});

test('silence towards the client still lets its requests through', async () => {
  proxy.silence('toClient');
  const replied = proxy.nextFrame((frame) => frame.direction === 'toClient');
  const created = client.create('/unheard');
  await replied;
  expect(await direct.exists('/unheard')).toBe(true);
  await proxy.heal();
  expect(await created).toBe('closed');
});

test('a hold starts at the chosen frame and loses nothing', async () => {
  const held = proxy.holdFrom((frame) => frame.path === '/held');
  const first = client.create('/before-hold');
  const second = client.create('/held');
  await Promise.all([held, first]);
  expect(await direct.exists('/held')).toBe(false);
  proxy.release();
  expect(await second).toBe('/held');
});

test('a delay applies each way, and later frames do not overtake when it ends', async () => {
  proxy.delay(60);
  const start = performance.now();
  await client.exists('/');
  expect(performance.now() - start).toBeGreaterThanOrEqual(120);
  const arrived = proxy.nextFrame((frame) => frame.path === '/slow');
  const parent = client.create('/slow');
  await arrived;
  proxy.delay(0);
  expect(await Promise.all([parent, client.create('/slow/child')])).toEqual(['/slow', '/slow/child']);
});

test('a split reply arrives a byte at a time', async () => {
  proxy.split(1);
  client.chunks.length = 0;
  expect(await client.create('/split')).toBe('/split');
  expect(client.chunks.map((chunk) => chunk.length)).toEqual(Array(30).fill(1));
});

test('a dropped request never reaches the server, nor does anything after it', async () => {
  const dropped = proxy.drop((frame) => frame.path === '/lost');
  client.socket.cork();
  const replies = Promise.all([client.create('/lost'), client.create('/after-lost')]);
  client.socket.uncork();
  expect(await replies).toEqual(['closed', 'closed']);
  expect(await dropped).toMatchObject({ opcode: Op.create });
  expect([await direct.exists('/lost'), await direct.exists('/after-lost')]).toEqual([false, false]);
});

test('a request whose reply is dropped has taken effect', async () => {
  const dropped = proxy.drop((frame) => frame.path === '/applied', 'reply');
  expect(await Promise.all([client.exists('/'), client.create('/applied')])).toEqual([true, 'closed']);
  await dropped;
  expect(await direct.exists('/applied')).toBe(true);
});

test('a reply can be rewritten, and one can be made up', async () => {
  const noNode = (xid: number) => sized(int(xid), long(0n), int(-101));
  void proxy.rewrite(
    (frame) => frame.opcode === Op.exists,
    (frame) => noNode(frame.xid),
  );
  expect([await client.exists('/'), await client.exists('/')]).toEqual([false, true]);
  proxy.hold('toServer');
  const reply = client.exists('/');
  proxy.inject(noNode(3));
  expect(await reply).toBe(false);
});

test('an expired session loses its ephemerals and cannot be resumed', async () => {
  await client.create('/mine', EPHEMERAL);
  await proxy.expireSession();
  await client.closed;
  await until('the ephemeral to go', async () => !(await direct.exists('/mine')));
  expect((await BareClient.open(proxy.port, client.session)).session).toBeUndefined();
});

test('a retargeted proxy sends only new connections to the new port', async () => {
  const other = await startProxy(server.port);
  proxy.retarget(other.port);
  await client.create('/old-way');
  await (await BareClient.open(proxy.port)).create('/new-way');
  expect(new Set(other.frames.flatMap((frame) => frame.path ?? []))).toEqual(new Set(['/new-way']));
  await other.stop();
  expect((await BareClient.open(proxy.port)).session).toBeUndefined();
});
