// The locks that every worker contends for: each recipe, and each layout.
import {
  type Contender,
  Election,
  Lock,
  type Lockable,
  type LockOptions,
  OwnerLock,
  ReadWriteLock,
  Semaphore,
  type ZooKeeper,
} from '../../src/index.js';
import type { LockRule } from './checker.js';

/** Well below the five seconds for which a server that is cut off goes on answering. */
export const SESSION_MS = 2000;

/** How one call uses a lock. */
export interface Manner extends Pick<LockOptions, 'linger' | 'reentrant'> {
  readonly identity: string;
  readonly isReader: boolean;
}

export interface SoakLock extends LockRule {
  /** Where its callers wait in line. An OwnerLock has no such place. */
  readonly queue?: { readonly path: string; readonly key?: string };
  readonly hasReaders?: boolean;
  /** Callers on one client that share an identity hold it together. */
  readonly isSharedByOwner?: boolean;
  /** Some of its callers use `linger`, some `reentrant`, or some a MultiLock. The rest use a plain Lock beside them. */
  readonly hasLingerers?: boolean;
  readonly hasNesting?: boolean;
  readonly isAccount?: boolean;
  open(zk: ZooKeeper, manner: Manner): Lockable | Election;
}

const PERMITS = 3;

function mutex(name: string, path: string, options: { layout?: 'kazoo'; key?: string } = {}): SoakLock {
  return {
    name,
    permits: 1,
    queue: { path, key: options.key },
    open: (zk, { identity, linger, reentrant }) => new Lock(zk, path, { ...options, identity, linger, reentrant }),
  };
}

export const LOCKS: readonly SoakLock[] = [
  mutex('lock-curator', '/soak/curator'),
  mutex('lock-kazoo', '/soak/kazoo', { layout: 'kazoo' }),
  // Two keys in one directory, one a prefix of the other.
  mutex('lock-keyed-a', '/soak/keyed', { key: 'a' }),
  mutex('lock-keyed-a_b', '/soak/keyed', { key: 'a_b' }),
  { ...mutex('lock-lingering', '/soak/lingering'), hasLingerers: true },
  { ...mutex('lock-reentrant', '/soak/reentrant', { key: 'r' }), hasNesting: true },
  { ...mutex('lock-lingering-reentrant', '/soak/both', { layout: 'kazoo' }), hasLingerers: true, hasNesting: true },
  // In the order of their paths, which is that of a MultiGrant's nodes.
  { ...mutex('account-a', '/soak/accounts/a'), isAccount: true },
  { ...mutex('account-b', '/soak/accounts/b'), isAccount: true },
  { ...mutex('account-c', '/soak/accounts/c'), isAccount: true, hasLingerers: true },
  {
    name: 'owner-lock',
    permits: 1,
    isSharedByOwner: true,
    open: (zk, { identity }) => new OwnerLock(zk, '/soak/owner/task', { owner: identity }),
  },
  {
    name: 'read-write-lock',
    permits: 1,
    queue: { path: '/soak/read-write' },
    hasReaders: true,
    open: (zk, { identity, isReader }) =>
      new ReadWriteLock(zk, '/soak/read-write', { identity })[isReader ? 'read' : 'write'],
  },
  {
    name: 'semaphore',
    permits: PERMITS,
    queue: { path: '/soak/semaphore/locks' },
    open: (zk, { identity }) => new Semaphore(zk, '/soak/semaphore', PERMITS, { identity }),
  },
  {
    name: 'election',
    permits: 1,
    queue: { path: '/soak/election' },
    open: (zk, { identity }) => new Election(zk, '/soak/election', { identity }),
  },
];

export const ACCOUNTS = LOCKS.filter(({ isAccount }) => isAccount);

export function lockNamed(name: string): SoakLock {
  return LOCKS.find((lock) => lock.name === name) as SoakLock;
}

/** The directories that the server may sweep when they are empty, children first. A keyed lock's is not one. */
export const CONTAINERS = [
  'curator',
  'kazoo',
  'lingering',
  'both',
  'accounts/a',
  'accounts/b',
  'accounts/c',
  'accounts',
  'owner',
  'read-write',
  'semaphore/locks',
  'semaphore/leases',
  'semaphore',
  'election',
].map((name) => `/soak/${name}`);

export async function readQueue(zk: ZooKeeper, { queue }: SoakLock): Promise<Contender[]> {
  if (!queue) return [];
  return new Lock(zk, queue.path, queue.key === undefined ? {} : { key: queue.key }).contenders();
}
