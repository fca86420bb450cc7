import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { onTestFinished } from 'vitest';
import { Lock, MultiLock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { track } from '../support/fixture.js';

/** Each kind of lock that has one holder at a time, for `describe.each`. Only an OwnerLock heeds `owner`. */
export const EXCLUSIVE_LOCKS = [
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['keyed Lock', (zk, path) => new Lock(zk, path, { key: 'k' })],
  ['lingering Lock', (zk, path) => new Lock(zk, path, { linger: { idleMs: 0 } })],
  ['write lock', (zk, path) => new ReadWriteLock(zk, path).write],
  ['Semaphore', (zk, path) => new Semaphore(zk, path, 1)],
  ['MultiLock', (zk, path) => new MultiLock(zk, [`${path}/a`, `${path}/b`])],
  ['OwnerLock', (zk, path, owner = 'me') => new OwnerLock(zk, `${path}/job`, { owner })],
];

/** The messages of one lock channel, until the test ends. */
export function messagesOf(kind) {
  const messages = [];
  const listener = (message) => messages.push(message);
  subscribe(`zk-baton:lock:${kind}`, listener);
  onTestFinished(() => void unsubscribe(`zk-baton:lock:${kind}`, listener));
  return messages;
}

/** A promise that the test resolves with `open()`. */
export function latch() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

/** A counter that loses an update if two calls of `add` overlap. */
export function racyCounter(zk) {
  const counter = {
    value: 0,
    async add() {
      const before = counter.value;
      await zk.ping();
      counter.value = before + 1;
    },
  };
  return counter;
}

/** Starts a withLock. Resolves once its callback runs, with its grant, and with `finish` to let the callback return. */
export function occupy(lock, options?) {
  const finished = latch();
  return new Promise((resolve) => {
    const call = track(lock.withLock((grant) => resolve({ grant, call, finish: finished.open }) ?? finished, options));
  });
}
