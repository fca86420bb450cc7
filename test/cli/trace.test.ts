import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { int, sized } from '../../rig/bytes.js';
import { Op } from '../../rig/proxy.js';
import { handshake } from '../../rig/session.js';
import { Decoder } from '../../src/cli/trace/decoder.js';
import { formatFrame } from '../../src/cli/trace/format.js';
import { digestId } from '../../src/index.js';
import { findJava } from '../../src/testing/jars.js';
import { reservePort } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';
import { connectFor, freshPath, proxyFor, track, useServer } from '../support/fixture.js';
import { fileWith, launch, start, startInTerminal, stateOf } from './cli.js';

const rig = useServer({ saslUsers: { bob: 'sasl-secret' } });
const text = (value) => sized(Buffer.from(value));

async function trace(server, ...flags) {
  const run = start(['trace', '--server', server, '--listen', '0', ...flags]);
  const [, port] = await run.sees(/listening on 127\.0\.0\.1:(\d+),/);
  return Object.assign(run, { port: Number(port), address: `127.0.0.1:${port}` });
}

/** The hex column of a listing, joined. */
const hexOf = (output) =>
  [...output.matchAll(/^ {4}([\da-f* ]{1,35})/gm)].map(([, row]) => row.replaceAll(' ', '')).join('');

test('each frame is a line with its time, connection, direction, fields and latency', async () => {
  const dead = await proxyFor(rig.server.port);
  dead.refuse();
  const [run, path] = [await trace(`${dead.address},${rig.server.address}`), freshPath()];
  const zk = await connectFor(run.address);
  await zk.exists(path, { watch: () => {} });
  await zk.create(path, 'a\x1b[2J\x9b\u202e', { ephemeral: true });
  await zk.close();
  await run.sees(/#1 - closed by/);
  run.child.kill('SIGINT');
  const { code, stdout, stderr } = await run.ended;
  expect(code).toBe(0);
  expect(stderr).toContain(`cannot reach ${dead.address}`);
  expect(stdout).toMatch(/^(\d\d:\d\d:\d\d\.\d{3}Z #1 [<>-] [ -~]+\n)+$/);
  expect(stdout).toContain(`> exists xid=2 path="${path}" watch=true\n`);
  expect(stdout).toMatch(/< exists \d+\.\d\dms xid=2 zxid=0x\w+ err=-101\(NO_NODE\)\n/);
  expect(stdout).toContain(
    'data="a\\u001b[2J\\u009b\\u202e" acl[1] perms=31 scheme="world" id="anyone" flags=1(EPHEMERAL)',
  );
  expect(stdout).toContain(`type=1(created) state=3 path="${path}"`);
});

test('--hex shows every byte but those of passwords, credentials and hashes', async () => {
  const proxy = await proxyFor(rig.server.port);
  const [run, path, id] = [await trace(proxy.address, '--hex'), freshPath(), digestId('amy', 'digest-secret')];
  const auth = [{ scheme: 'digest', credentials: 'amy:digest-secret' }];
  const zk = await connectFor(run.address, { auth, sasl: { username: 'bob', password: 'sasl-secret' } });
  await zk.multi([{ op: 'create', path, acl: [{ perms: 31, scheme: 'digest', id }] }]);
  expect((await zk.getACL(path)).acl[0].id).toBe(id);
  await zk.setData(path, Buffer.alloc(300, 0xfe));
  await run.sees(/< setData.*pzxid/s);

  const hex = hexOf(run.stdout);
  for (const { bytes } of proxy.frames.filter((frame) => frame.opcode === 5))
    expect(hex).toContain(bytes.toString('hex'));
  for (const secret of ['digest-secret', id.slice(4), 'response=', 'rspauth', 'nonce', proxy.session.password]) {
    expect(proxy.frames.some(({ bytes }) => bytes.includes(secret))).toBe(true);
    expect(hex).not.toContain(Buffer.from(secret).toString('hex'));
    expect(run.stdout).not.toContain(secret.toString(typeof secret === 'string' ? undefined : 'hex'));
  }
  for (const field of ['passwd', 'auth', 'token', 'id']) expect(run.stdout).toContain(` ${field}=<hidden>`);
});

/** A session with a ping, a proof, a failure, a watch and binary data. Resolves to how the tracer ended. */
async function traceSession(...flags) {
  const run = await trace(rig.server.address, ...flags);
  const [zk, path] = [await connectFor(run.address), freshPath()];
  await zk.ping();
  await zk.sync('/');
  await zk.exists(path, { watch: () => {} });
  await zk.create(path, Buffer.of(0xff, 0));
  await zk.multi([{ op: 'check', path, version: 0 }]);
  await zk.multi([
    { op: 'check', path, version: 0 },
    { op: 'setData', path, data: 'a\x9b' },
  ]);
  await zk.close();
  await run.sees(/closed by|"closed"/);
  run.child.kill('SIGTERM');
  return { ...(await run.ended), path };
}

test('--json prints an object a line, and marks the heartbeats', async () => {
  const { stdout, path } = await traceSession('--json', '--hex');
  expect(stdout).toMatch(/^([ -~]+\n)+$/);
  const lines = stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines[0]).toMatchObject({ type: 'opened', connection: 1, server: rig.server.address });
  expect(Date.now() - Date.parse(lines[0].time)).toBeLessThan(60_000);
  expect(lines.at(-1).type).toBe('closed');
  const fields = lines.flatMap((line) => line.fields ?? []);
  expect(fields).toContainEqual({ name: 'passwd', hiddenBytes: 16, hex: '00000010' });
  expect(fields).toContainEqual({ name: 'data', base64: '/wA=', hex: '00000002ff00' });
  expect(fields).toContainEqual({ name: 'err', value: -101, meaning: 'NO_NODE', hex: 'ffffff9b' });
  expect(fields.map(({ value }) => value)).toEqual(expect.arrayContaining([path, 'a\x9b']));
  const heartbeats = lines.filter(({ latencyMs, heartbeat }) => latencyMs > 0 && heartbeat).map(({ name }) => name);
  expect(heartbeats).toEqual(expect.arrayContaining(['ping', 'sync', 'multi']));
});

test('--no-heartbeats leaves out pings and proofs, and the summary on stderr still counts them', async () => {
  const { code, stdout, stderr } = await traceSession('--no-heartbeats');
  expect(code).toBe(0);
  expect(stdout.match(/(?<= > )\w+/g)).toEqual(['connect', 'exists', 'create2', 'multi', 'closeSession']);
  const [frames, heartbeats] = /(\d+) frames on 1 connection, with (\d+) heartbeats and 1 event/.exec(stderr).slice(1);
  expect(frames - heartbeats).toBe(stdout.match(/#1 [<>]/g).length);
  expect(stderr).toMatch(/ exists +1 answered, median [\d.]+ms, slowest [\d.]+ms, 1 NO_NODE\n/);
});

test.each(['SIGINT', 'SIGTERM'])('--html replaces its file at %s, with nothing of any secret', async (signal) => {
  const [proxy, file] = [await proxyFor(rig.server.port), fileWith('an earlier trace')];
  const [run, path, id] = [await trace(proxy.address, '--html', file), freshPath(), digestId('amy', 'digest-secret')];
  const auth = [{ scheme: 'digest', credentials: 'amy:digest-secret' }];
  const zk = await connectFor(run.address, { auth, sasl: { username: 'bob', password: 'sasl-secret' } });
  await zk.create(path, 'plain data', { acl: [{ perms: 31, scheme: 'digest', id }] });
  await zk.getACL(path);
  expect(readFileSync(file, 'utf8')).toBe('an earlier trace');
  run.child.kill(signal);
  expect(await run.ended).toMatchObject({ code: 0, stderr: expect.stringContaining(`wrote ${file}\n`) });

  const page = readFileSync(file, 'utf8');
  const isInPage = (bytes) =>
    ['utf8', 'hex', 'base64'].some((form) => page.includes(Buffer.from(bytes).toString(form)));
  expect(page).toMatch(/^<!doctype html>/);
  expect(page).toContain(Buffer.from('plain data').toString('hex'));
  for (const secret of ['digest-secret', id.slice(4), 'response=', 'rspauth', 'nonce', proxy.session.password]) {
    expect(proxy.frames.some(({ bytes }) => bytes.includes(secret))).toBe(true);
    expect(isInPage(secret), String(secret)).toBe(false);
  }
});

test('--html refuses a file that it cannot write before it listens', async () => {
  const file = fileWith('');
  for (const [path, code, cause] of [
    [`${file}/page.html`, 70, 'ENOTDIR'],
    [dirname(file), 70, 'EISDIR'],
    ['', 64, 'the name of a file'],
  ]) {
    const ended = await start(['trace', '--server', rig.server.address, '--listen', '0', '--html', path]).ended;
    expect(ended).toMatchObject({ code, stderr: expect.stringContaining(cause) });
    expect(ended.stderr).not.toContain('listening');
  }
});

test('the official Java client works through it, and all of its frames decode', async () => {
  const [run, { java, classPath }] = await Promise.all([trace(rig.server.address), findJava()]);
  const jaas = fileWith(
    'Client { org.apache.zookeeper.server.auth.DigestLoginModule required username="bob" password="sasl-secret"; };',
  );
  const flags = ['-XX:TieredStopAtLevel=1', '-Dzookeeper.fips-mode=false', `-Djava.security.auth.login.config=${jaas}`];
  const shell = launch([
    java,
    ...flags,
    '-cp',
    classPath,
    'org.apache.zookeeper.ZooKeeperMain',
    '-server',
    run.address,
  ]);
  shell.child.stdin.end(
    ['addauth digest amy:java-secret', 'create /java hello auth:amy:java-secret:cdrwa', 'get -w /java', 'set /java bye']
      .concat(
        'getAcl /java',
        'create -c /java/box',
        'ls -s /java',
        'addWatch /java',
        'whoami',
        'deleteall /java',
        'quit\n',
      )
      .join('\n'),
  );
  expect((await shell.ended).stdout).toContain('hello');
  await run.sees(/< closeSession/);
  const names = 'connect sasl auth create getData setData getACL createContainer getChildren2 addWatch whoAmI multi';
  for (const name of names.split(' ')) expect(run.stdout).toMatch(new RegExp(`> ${name} .*< ${name} \\d`, 's'));
  expect(run.stdout).toMatch(/< getData .* data="hello".*type=3\(dataChanged\)/s);
  expect(run.stdout).not.toMatch(/undecoded|unknown|secret/);
});

test('what does not decode is passed on unchanged, and not shown', async () => {
  const echo = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket));
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void echo.close());
  const run = await trace(`127.0.0.1:${echo.address().port}`, '--hex');
  const sent = Buffer.concat([
    handshake(),
    sized(int(1), int(999), text('hunter2')),
    // The scheme's length is wrong, so that it takes in the credentials.
    sized(int(-4), int(100), int(0), int(17), Buffer.from('digest'), text('hunter2')),
    sized(int(2), int(11), text('hunter2')),
    sized(),
    int(-5),
    text('hunter2'),
  ]);
  expect(await buffer(connect(run.port, '127.0.0.1').end(sent))).toEqual(sent);
  await run.sees(/#1 < /);
  expect(run.stdout).toMatch(/> unknown.*type=999.*undecoded=<11 bytes>.*> auth.*undecoded=<25 bytes>.*> no frame/s);
  expect(run.stdout).not.toContain('hunter2');
  expect(hexOf(run.stdout)).not.toContain(Buffer.from('hunt').toString('hex'));
});

test('a four-letter word is named, and answered after the client has closed its side', async () => {
  const run = await trace(rig.server.address);
  expect(String(await buffer(connect(run.port, '127.0.0.1').end('srvr')))).toContain('Mode: standalone');
  await run.sees(/> four-letter word srvr/);
});

test('frames decode the same wherever the stream is split', () => {
  const stream = Buffer.concat([handshake(), sized(int(1), int(4), text('/a'), Buffer.of(1))]);
  for (let cut = 0; cut < stream.length; cut++) {
    const decoder = new Decoder();
    const frames = [stream.subarray(0, cut), stream.subarray(cut)].flatMap((part) => decoder.push('toServer', part, 0));
    expect(frames.map((frame) => formatFrame(frame))).toEqual([
      '> connect protocolVersion=0 lastZxidSeen=0x0 timeOut=30000 sessionId=0x0 passwd=<hidden> readOnly=false',
      '> getData xid=1 path="/a" watch=true',
    ]);
  }
});

test('a reader that stalls holds the traffic back and loses nothing, and one that leaves ends the trace', async () => {
  const [run, direct, path] = [await trace(rig.server.address, '--hex'), await rig.connect(), freshPath()];
  const zk = await connectFor(run.address);
  await zk.create(path);
  run.child.stdout.pause();
  const writes = track(Promise.all(Array.from({ length: 20 }, () => zk.setData(path, Buffer.alloc(100_000)))));
  // Time enough, by the same server's pace, to have done them all several times.
  for (let i = 0; i < 100; i++) await direct.setData('/', Buffer.alloc(100_000));
  expect(writes.state).toBe('pending');
  expect((await direct.exists(path)).version).toBeLessThan(10);
  run.child.stdout.resume();
  await writes;
  await run.sees(/ version=20\n/);
  expect(run.stdout.match(/> setData/g)).toHaveLength(20);

  run.child.stdout.destroy();
  zk.ping().catch(() => {});
  expect(await run.ended).toMatchObject({ code: 0, stderr: expect.stringMatching(/^[^\n]*listening[^\n]*\n$/) });
});

test('a tracer in front of itself says so, and a port in use gives 70', async () => {
  const reserved = await reservePort();
  onTestFinished(() => reserved.release());
  const address = `127.0.0.1:${reserved.port}`;
  const run = await trace(address, '--listen', address);
  await buffer(connect(run.port, '127.0.0.1'));
  await run.sees(/leads back to this tracer/);
  const second = await start(['trace', '--server', rig.server.address, '--listen', address]).ended;
  expect(second).toMatchObject({ code: 70, stderr: expect.stringMatching(/EADDRINUSE.*--listen\n$/) });
});

/** Traffic that prints far more than a pipe or a terminal holds. Resolves when the tracer has stopped taking it. */
async function flood(address, proxy) {
  const zk = await connectFor(address);
  for (let n = 0; n < 400; n++) zk.exists(`/${'x'.repeat(4000)}`).catch(() => {});
  await proxy.nextFrame(({ opcode }) => opcode === Op.exists);
  for (let seen = -1; seen < proxy.frames.length; await sleep(200)) seen = proxy.frames.length;
  expect(proxy.frames.filter(({ opcode }) => opcode === Op.exists).length).toBeLessThan(800);
}

test('SIGTERM ends it while its reader is stuck', async () => {
  const proxy = await proxyFor(rig.server.port);
  const run = await trace(proxy.address, '--hex');
  run.child.stdout.pause();
  await flood(run.address, proxy);
  run.child.kill('SIGTERM');
  await until('the tracer to exit', () => run.child.exitCode === 0, 5000);
});

test('SIGTERM ends it while its terminal is stopped by Ctrl-S', async () => {
  const proxy = await proxyFor(rig.server.port);
  const run = startInTerminal(['trace', '--server', proxy.address, '--listen', '0', '--hex']);
  const [, address] = await run.sees(/listening on (\S+),/);
  const childOf = (pid) => Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'), 10);
  const pid = childOf(childOf(run.child.pid));
  run.child.stdin.write('\x13');
  await flood(address, proxy);
  process.kill(pid, 'SIGTERM');
  await until('the tracer to exit', () => stateOf(pid) === null, 5000);
});
