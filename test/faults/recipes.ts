// Every recipe behind one interface, so that a fault is written once. Child processes load this file too.
import { Election, Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';

let tasks = 0;

/** An election as a lock: the grant lasts until `release` lets the callback return. It knows no `timeoutMs`. */
function candidacy(zk, path) {
  const acquire = ({ signal }: { signal?: AbortSignal } = {}) =>
    new Promise((resolve, reject) => {
      const stepDown = new AbortController();
      const withdraw = () => stepDown.abort(signal.reason);
      signal?.throwIfAborted();
      signal?.addEventListener('abort', withdraw);
      const lead = (grant) =>
        new Promise<void>((finish) => {
          signal?.removeEventListener('abort', withdraw);
          const release = () => {
            if (!grant.held) stepDown.abort();
            finish();
            return ended;
          };
          const methods = { release, commit: grant.commit.bind(grant), update: grant.update.bind(grant) };
          resolve(new Proxy(grant, { get: (_, name) => methods[name] ?? grant[name] }));
        });
      const ended = new Election(zk, path).run(lead, { signal: stepDown.signal }).catch((error) => {
        signal?.removeEventListener('abort', withdraw);
        reject(error);
      });
    });
  return { acquire };
}

function recipe(name, open, traits = {}) {
  return {
    name,
    open,
    /** A lock that excludes this one, and that this one excludes. */
    openRival: open,
    /** How many nodes a holder has, and how many the first waiter has. */
    holderNodes: 1,
    waiterNodes: 1,
    /** Permits to take out of play, so that one holder is enough to block. */
    sparePermits: 0,
    /** Where its sequential nodes go, below the lock's path. */
    queues: [''],
    isShared: false,
    hasTimeout: true,
    ...traits,
  };
}

const reader = (zk, path) => new ReadWriteLock(zk, path).read;
const writer = (zk, path) => new ReadWriteLock(zk, path).write;

export const OWNER_LOCK = recipe('OwnerLock', (zk, path) => new OwnerLock(zk, path, { taskId: `task-${++tasks}` }), {
  holderNodes: 2,
  waiterNodes: 0,
  queues: [],
});

export const RECIPES = [
  recipe('Lock', (zk, path) => new Lock(zk, path)),
  recipe('kazoo Lock', (zk, path) => new Lock(zk, path, { layout: 'kazoo' })),
  recipe('keyed Lock', (zk, path) => new Lock(zk, path, { key: 'orders' })),
  OWNER_LOCK,
  recipe('read lock', reader, { openRival: writer, isShared: true }),
  recipe('write lock', writer, { openRival: reader }),
  recipe('Semaphore', (zk, path) => new Semaphore(zk, path, 2), {
    waiterNodes: 2,
    sparePermits: 1,
    queues: ['/locks', '/leases'],
  }),
  recipe('Election', candidacy, { hasTimeout: false }),
];

export const QUEUE_RECIPES = RECIPES.filter(({ queues }) => queues.length > 0);
