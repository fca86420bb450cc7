// The model is evidence only while it agrees with the real server. Both get the same bytes here, and must answer alike.
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { seededRandom } from '../../rig/random.js';
import { watcherEvent } from '../../src/protocol/events.js';
import { FrameSplitter } from '../../src/protocol/frames.js';
import { connectRequest, connectResponse } from '../../src/protocol/handshake.js';
import { replyHeader, writeRequest, Xid } from '../../src/protocol/headers.js';
import { entry, multi, multiRead } from '../../src/protocol/multi.js';
import * as op from '../../src/protocol/operations.js';
import { OPEN_ACL, Permission } from '../../src/protocol/records.js';
import { Writer } from '../../src/protocol/writer.js';
import { useServer } from '../support/fixture.js';
import { Clock } from './clock.js';
import { ServerConnection } from './model/connection.js';
import { Ensemble } from './model/ensemble.js';

// No sweep of containers and no expiry may come in between.
const rig = useServer({ tickTime: 2000, containerSweepMs: 3_600_000, config: ['maxSessionTimeout=40000'] });

function realServer() {
  return (onBytes, onClose) => {
    const socket = connect({ port: rig.server.port, host: '127.0.0.1', noDelay: true });
    onTestFinished(() => void socket.destroy());
    socket
      .on('data', onBytes)
      .on('close', onClose)
      .on('error', () => {});
    return async (bytes) => socket.write(bytes);
  };
}

function modelServer() {
  const clock = new Clock();
  const config = { voters: 1, hasObserver: false, tickMs: 2000, syncLimit: 5, peerLatencyMs: 0.1 };
  const server = new Ensemble(clock, seededRandom(1), config).server(1);
  return (send, hangUp) => {
    const connection = new ServerConnection(server, { name: 'test', send, hangUp });
    return (bytes) => {
      for (let at = 0; at < bytes.length; at += 4 + bytes.readInt32BE(at)) {
        connection.receive(bytes, at + 4, at + 4 + bytes.readInt32BE(at));
      }
      clock.after(1, () => clock.stop());
      return clock.run(Infinity);
    };
  };
}

/** One connection, which notes every frame that it gets. */
function open(dial, name, heard) {
  const writer = new Writer();
  const waiting = [];
  let [xid, isClosed] = [0, false];
  const frames = new FrameSplitter(2 ** 24, (frame) => {
    if (waiting[0] && !waiting[0].operation) return waiting.shift().resolve(connectResponse.read(frame));
    const header = replyHeader.read(frame);
    if (header.xid === Xid.EVENT) return heard.push({ name, event: watcherEvent.read(frame) });
    const { operation, request, resolve } = waiting.shift();
    const body = header.err === 0 ? operation.response.read(frame) : null;
    heard.push({ name, call: `${operation.name} ${request?.path ?? ''}`, ...header, body });
    return resolve(header);
  });
  const write = dial(
    (bytes) => frames.push(bytes),
    () => {
      isClosed = true;
      for (const { resolve } of waiting.splice(0)) resolve('closed');
    },
  );
  const exchange = async (calls) => {
    if (isClosed) return ['closed'];
    const answers = calls.map(
      ([operation, request]) => new Promise((resolve) => waiting.push({ operation, request, resolve })),
    );
    await write(writer.take());
    return Promise.all(answers);
  };
  return {
    async greet({ sessionId = 0n, passwd = Buffer.alloc(16), lastZxidSeen = 0n, timeOut = 90_000 } = {}) {
      writer.beginFrame();
      connectRequest.write(writer, { protocolVersion: 0, lastZxidSeen, timeOut, sessionId, passwd, readOnly: false });
      writer.endFrame();
      const [answer] = await exchange([[]]);
      heard.push({ name, handshake: answer.timeOut ?? answer });
      return answer;
    },
    /** In one write. */
    send(...calls) {
      for (const [operation, request] of calls) writeRequest(writer, operation.xid || ++xid, operation, request);
      return exchange(calls);
    },
  };
}

function callsFrom(random, root) {
  const anyPath = () =>
    root + random.pick(['/a', '/a', '/b', '/a/x', '/a/x', '/a/y', '/b/x', '/a/x/z', '/a/n-0000000001']);
  const version = () => random.pick([-1, -1, -1, 0, 1]);
  const data = () => random.pick([null, Buffer.alloc(0), Buffer.from(`v${random.int(99)}`)]);
  const withheld = () => random.pick([Permission.WRITE, Permission.CREATE, Permission.DELETE, 0, 0, 0]);
  const acl = () => [{ ...OPEN_ACL[0], perms: Permission.ALL - withheld() }];
  const creation = (flags = random.pick([0, 0, 0, 1, 2, 3])) => {
    const path = flags === 2 || flags === 3 ? `${root}/a/n-` : anyPath();
    return { path, data: data(), acl: random.next() < 0.15 ? acl() : OPEN_ACL, flags };
  };
  const reading = () => ({ path: anyPath(), watch: random.next() < 0.7 });
  const members = [
    () => [op.create, creation()],
    () => [op.remove, { path: anyPath(), version: version() }],
    () => [op.setData, { path: anyPath(), data: data(), version: version() }],
  ];
  const inMulti = [...members, () => [op.check, { path: anyPath(), version: version() }]];
  const makers = [
    ...members,
    ...members,
    () => [op.create2, creation()],
    () => [op.createContainer, creation(4)],
    () => [op.setACL, { path: anyPath(), acl: acl(), version: version() }],
    () => [multi, { ops: Array.from({ length: 1 + random.int(3) }, () => entry(...random.pick(inMulti)())) }],
    () => [multiRead, { ops: [entry(op.getData, reading()), entry(op.getChildren, reading())] }],
    ...[op.exists, op.getData, op.getChildren, op.getChildren2].map((operation) => () => [operation, reading()]),
    () => [random.pick([op.getACL, op.sync, op.getAllChildrenNumber]), { path: anyPath() }],
    () => [op.getEphemerals, { prefixPath: `${root}/a` }],
    () => [op.removeWatches, { path: anyPath(), type: 1 + random.int(3) }],
  ];
  return { anyPath, next: () => random.pick(makers)() };
}

/** Two sessions take turns. Two more only watch, since before 3.9 kinds of watch on one path overwrite each other. */
async function converse(dial, seed) {
  const random = seededRandom(seed);
  const root = `/model-${seed}`;
  const { anyPath, next } = callsFrom(random, root);
  const heard = [];
  const peers = ['one', 'two', 'persistent', 'recursive'].map((name) => ({ name, link: open(dial, name, heard) }));
  const sessionIds = [];
  for (const peer of peers) peer.session = await peer.link.greet();
  const [{ zxid: base }] = await peers[0].link.send([op.create, { path: root, data: null, acl: OPEN_ACL, flags: 0 }]);
  await peers[2].link.send([op.addWatch, { path: `${root}/a`, mode: 0 }]);
  await peers[3].link.send([op.addWatch, { path: root, mode: 1 }]);
  const steps = [heard.splice(0)];

  for (let step = 0; step < 100; step++) {
    const peer = peers[random.int(2)];
    const kind = random.next();
    const reopen = () => {
      peer.link = open(dial, peer.name, heard);
      return peer.link;
    };
    sessionIds.push(...peers.map(({ session }) => session.sessionId));
    if (kind < 0.88) await peer.link.send(...Array.from({ length: 1 + random.int(4) }, next));
    else if (kind < 0.96) {
      const [{ zxid }] = await peer.link.send([op.ping, null]);
      const tooLong = { path: root, data: Buffer.alloc(2 ** 20), version: -1 };
      if (kind < 0.89) heard.push({ name: peer.name, oversized: await peer.link.send([op.setData, tooLong]) });
      await reopen().greet({ lastZxidSeen: zxid + 1000n });
      await reopen().greet({ ...peer.session, lastZxidSeen: zxid });
      const lists = { dataWatches: [anyPath(), anyPath()], existWatches: [anyPath()], childWatches: [anyPath()] };
      const relativeZxid = zxid - BigInt(random.int(Math.min(Number(zxid - base), 20) + 1));
      await peer.link.send([op.setWatches, { relativeZxid, ...lists }]);
    } else {
      await peer.link.send([op.closeSession, null]);
      await reopen().greet({ ...peer.session, timeOut: 90_000 });
      peer.session = await reopen().greet();
    }
    // The answer to a ping comes behind every event so far.
    for (const { link } of peers) await link.send([op.ping, null]);
    const isClose = kind >= 0.96;
    // A closing session's nodes go in no order, and whether it hears of them itself is a race.
    const frames = heard.splice(0).filter(({ name, event }) => !(isClose && event && name === peer.name));
    const key = ({ name, event }) => name + (isClose ? `${event?.path} ${event?.type}` : '');
    const counted = frames.filter(({ event }) => !(isClose && event?.type === 4));
    steps.push(counted.sort((a, b) => key(a).localeCompare(key(b))));
  }
  for (const { link } of peers) await link.send([op.closeSession, null]);

  const comparable = (key, value) => {
    if (key === 'ctime' || key === 'mtime') return undefined;
    if (key === 'ephemeralOwner') return sessionIds.indexOf(value);
    if (typeof value === 'bigint') return Number(value - base);
    return key === 'children' || key === 'ephemerals' ? value.toSorted() : value;
  };
  return JSON.parse(JSON.stringify(steps, comparable));
}

test.each([1, 2, 3, 4])('the model gives the replies and events of a real server, from seed %i', async (seed) => {
  const real = await converse(realServer(), seed);
  const model = await converse(modelServer(), seed);
  for (const [step, frames] of real.entries()) expect(model[step], `step ${step}`).toEqual(frames);

  const frames = real.flat();
  expect(new Set(frames.flatMap(({ event }) => event?.type ?? []))).toEqual(new Set([1, 2, 3, 4]));
  expect(new Set(frames.flatMap(({ err }) => err || [])).size).toBeGreaterThan(4);
});

test('a standalone server has an empty configuration that anyone may read, and so has the model', async () => {
  for (const dial of [realServer(), modelServer()]) {
    const heard = [];
    const link = open(dial, 'reader', heard);
    await link.greet();
    await link.send([op.getData, { path: '/zookeeper/config', watch: false }], [op.closeSession, null]);
    expect(heard[1]).toMatchObject({ err: 0, body: { data: Buffer.alloc(0) } });
  }
});
