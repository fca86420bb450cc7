import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { isHeartbeat } from '../../rig/frames.js';
import { Op, startProxy } from '../../rig/proxy.js';
import { startServer } from '../../rig/server.js';
import { connect } from '../../src/index.js';
import { until } from '../../src/testing/until.js';

let paths = 0;

/** A path that no other test of this file uses. */
export function freshPath(name = 'test') {
  return `/${name}-${++paths}`;
}

/** A client that is closed when the test ends. */
export async function connectFor(connectString, options?) {
  const zk = await connect(connectString, options);
  onTestFinished(() => zk.close());
  return zk;
}

/** A proxy that is stopped when the test ends. */
export async function proxyFor(port, options?) {
  const proxy = await startProxy(port, options);
  onTestFinished(() => proxy.stop());
  return proxy;
}

/** One real server for the whole file. */
export function useServer(serverOptions?) {
  const rig = {
    server: undefined,
    connect: (options?, chroot = '') => connectFor(rig.server.address + chroot, options),
    /** A client behind a proxy of its own. */
    async connectProxied(options?, chroot = '') {
      const proxy = await proxyFor(rig.server.port);
      return { proxy, zk: await connectFor(proxy.address + chroot, options) };
    },
  };
  beforeAll(async () => {
    rig.server = await startServer(serverOptions);
  });
  afterAll(() => rig.server?.stop());
  return rig;
}

/** Adds `state`, so that a test can assert that a promise has not settled. */
export function track(promise) {
  const tracked = Object.assign(promise, { state: 'pending' });
  promise.then(
    () => void Object.assign(tracked, { state: 'fulfilled' }),
    () => void Object.assign(tracked, { state: 'rejected' }),
  );
  return tracked;
}

/** Resolves to the signal's reason. */
export function aborted(signal) {
  if (signal.aborted) return Promise.resolve(signal.reason);
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason), { once: true }));
}

/** Lets each client finish whatever chain of requests it has started: none is longer than this many round trips. */
export async function settle(...clients) {
  for (let trip = 0; trip < 8; trip++) await Promise.all(clients.map((zk) => zk.ping()));
  await new Promise(setImmediate);
}

/** The children of a directory that may not exist. */
export function childrenOf(zk, path) {
  return zk.getChildren(path).catch((error) => (error.code === 'NO_NODE' ? [] : Promise.reject(error)));
}

export function untilChildren(zk, path, count) {
  return until(`${path} to have ${count} children`, async () => (await childrenOf(zk, path)).length === count);
}

/** Like `settle`, but it starts again if the connection drops. */
export async function quiet(zk) {
  await until('the client to fall quiet', () =>
    settle(zk).then(
      () => true,
      (error) => (error.code === 'CONNECTION_LOSS' ? false : Promise.reject(error)),
    ),
  );
}

/** A request that a recipe or a user made, as opposed to the session's own upkeep. */
export function isWork(frame) {
  return frame.direction === 'toServer' && !isHeartbeat(frame) && frame.opcode !== Op.handshake;
}

/** The request that makes a lock node. */
export function isLockCreate({ direction, opcode }) {
  return direction === 'toServer' && (opcode === Op.create2 || opcode === Op.multi);
}

/** Matches only the frame that `matches` accepts after `skipped` others. */
export function nth(skipped, matches) {
  let seen = 0;
  return (frame) => matches(frame) && seen++ === skipped;
}

export function countEvents(zk, name) {
  const counter = { count: 0 };
  zk.on(name, () => counter.count++);
  return counter;
}

export function untilState(zk, state) {
  return until(`the client to be ${state}`, () => zk.state === state);
}

export function failureOf(promise) {
  return promise.then(
    () => expect.unreachable('the call succeeded'),
    (error) => error,
  );
}

/** Resolves when the client is next connected. Call it before the fault. */
export function reconnected(zk) {
  return new Promise((resolve) => zk.on('state', (state) => state === 'connected' && resolve(state)));
}
