// Every export is a promise for all later releases. test/exports.test.ts pins them.

export type { CallOptions, Data } from './client/api/arguments.js';
export { type DigestOptions, digestId } from './client/api/digest-id.js';
export type { ConfigChange, EnsembleConfig } from './client/api/ensemble-config.js';
export type { ReadOptions, WatchEvent } from './client/api/invoke.js';
export type { MultiOperation, MultiResult, ReadOperation, ReadResult } from './client/api/transactions.js';
export type {
  ClientState,
  CreateOptions,
  DeleteOptions,
  EnsureOptions,
  VersionOptions,
  ZooKeeper,
} from './client/api/zookeeper.js';
export type { Change, UpdateOptions } from './client/commits/writes.js';
export { connect } from './client/connect.js';
export type { Endpoint } from './client/connect-string.js';
export { type ErrorCode, ZooKeeperError } from './client/errors.js';
export type { ConnectOptions } from './client/options.js';
export type { AuthEntry, Renewable, SaslOptions } from './client/session/credentials.js';
export type { SaslMechanism } from './client/session/sasl.js';
export type { WatchStream, WatchStreamEvent, WatchStreamOptions } from './client/watches/stream.js';
export type { NodeData } from './protocol/bodies.js';
export { type Acl, Permission, type Stat } from './protocol/records.js';
export type { AcquireOptions } from './recipes/acquisition.js';
export { Barrier, type BarrierOptions } from './recipes/barrier.js';
export type { Contender, QueueOptions } from './recipes/contenders.js';
export { Counter, type CounterOptions } from './recipes/counter.js';
export { DoubleBarrier } from './recipes/double-barrier.js';
export { Election, type ElectionOptions } from './recipes/election.js';
export type { Grant } from './recipes/grant.js';
export type { LingerOptions } from './recipes/linger/options.js';
export { Lock, type LockOptions } from './recipes/lock.js';
export type { Lockable } from './recipes/lockable.js';
export { type Mirror, type MirrorOptions, mirror } from './recipes/mirror/mirror.js';
export type { MirrorChange } from './recipes/mirror/node-tree.js';
export { type MultiGrant, MultiLock } from './recipes/multi-lock.js';
export { OwnerLock, type OwnerLockOptions } from './recipes/owner/owner-lock.js';
export { ReadWriteLock } from './recipes/read-write-lock.js';
export { type RegisterOptions, type Registration, register } from './recipes/register/register.js';
export { Semaphore } from './recipes/semaphore.js';
export { Shards } from './recipes/shards/shards.js';
export { type PutOptions, type WorkItem, WorkQueue, type WorkQueueOptions } from './recipes/work-queue.js';
