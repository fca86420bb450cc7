// Everything here has been released. Add to these lists; never remove from them.
import { expect, test } from 'vitest';
import * as library from '../src/index.js';
import { serverError } from '../src/protocol/error-codes.js';
import { SURFACE } from './support/public-surface.js';

const words = (text) => text.trim().split(/\s+/).sort();
const namesOf = (symbols) => symbols.map(({ name }) => name).sort();
const membersOf = (exports) => Object.fromEntries(exports.map(({ name, members }) => [name, namesOf(members)]));
const wordsOf = (lists) => Object.fromEntries(Object.entries(lists).map(([name, text]) => [name, words(text)]));
const OPTIONS = SURFACE.filter(({ name, members }) => name.endsWith('Options') && members.length > 0);
const CLASSES = SURFACE.filter(({ isValue, members }) => isValue && members.length > 0);
/** What a call hands out to be used, as opposed to a record of plain data. */
const HANDLES = SURFACE.filter(({ name }) =>
  words('Grant Mirror Registration TestServer WatchStream WorkItem').includes(name),
);

test('the values that the package exports', () => {
  expect(Object.keys(library).sort()).toEqual(
    words(`connect digestId Permission ZooKeeperError Lock OwnerLock ReadWriteLock Semaphore Election
      register mirror MultiLock Shards Counter Barrier DoubleBarrier WorkQueue`),
  );
  expect(library.Permission).toEqual({ READ: 1, WRITE: 2, CREATE: 4, DELETE: 8, ADMIN: 16, ALL: 31 });
});

test('the types that the package exports', () => {
  expect(namesOf(SURFACE.filter(({ name }) => !(name in library) && name !== 'startServer'))).toEqual(
    words(`AcquireOptions Acl CallOptions ClientState ConfigChange ConnectOptions Contender CreateOptions Data
      DeleteOptions EnsembleConfig ErrorCode Grant LockOptions Lockable MultiOperation MultiResult NodeData
      OwnerLockOptions QueueOptions ReadOperation ReadOptions ReadResult Stat VersionOptions WatchEvent WatchStream
      WatchStreamEvent WatchStreamOptions ZooKeeper
      Mirror MirrorChange RegisterOptions Registration ElectionOptions LingerOptions MultiGrant TestServer TestServerOptions
      AuthEntry BarrierOptions Change CounterOptions DigestOptions Endpoint EnsureOptions MirrorOptions PutOptions Renewable
      SaslMechanism SaslOptions UpdateOptions WorkItem WorkQueueOptions`),
  );
});

test('the members of the classes, and of what they hand out', () => {
  const lockable = 'acquire tryAcquire withLock';
  expect(membersOf([...CLASSES, ...HANDLES])).toEqual(
    wordsOf({
      ZooKeeper: `state sessionId sessionTimeoutMs create exists getData getChildren setData delete multi multiRead getACL
        setACL sync getEphemerals getAllChildrenNumber whoAmI getConfig reconfig watch followData followChildren ping close
        commit update ensure setServers isStale`,
      ZooKeeperError: 'name code path index',
      Lockable: lockable,
      Lock: `${lockable} contenders`,
      MultiLock: lockable,
      OwnerLock: lockable,
      Semaphore: lockable,
      ReadWriteLock: 'read write contenders',
      Election: 'run leader observe',
      Shards: 'run owners',
      Counter: 'add get',
      Barrier: 'set remove wait',
      DoubleBarrier: 'enter leave',
      WorkQueue: 'put take',
      Grant: 'path token held signal release commit update',
      Mirror: 'size isCurrent error get children changes close caughtUp',
      Registration: 'path error update close isRegistered',
      TestServer: 'address expire silence heal restart stop',
      WatchStream: 'ready',
      WorkItem: 'path data signal done release',
    }),
  );
});

test('the names of the options', () => {
  expect(membersOf(OPTIONS)).toEqual(
    wordsOf({
      ConnectOptions: `sessionTimeoutMs tickTimeMs connectTimeoutMs signal auth sasl tls maxRequestBytes maxResponseBytes
        maxEphemeralBytes receiptsPath readOnly followConfig`,
      CallOptions: 'signal',
      ReadOptions: 'watch watchSignal signal',
      CreateOptions: 'parents ephemeral sequential container ttlMs acl signal',
      DeleteOptions: 'recursive version signal',
      VersionOptions: 'version signal',
      EnsureOptions: 'acl signal',
      UpdateOptions: 'acl signal',
      DigestOptions: 'digestAlg',
      WatchStreamOptions: 'recursive maxBuffered signal',
      AcquireOptions: 'timeoutMs signal within',
      QueueOptions: 'identity acl',
      LockOptions: 'identity acl layout key linger reentrant',
      LingerOptions: 'idleMs sliceMs',
      OwnerLockOptions: 'taskId owner reclaim acl',
      ElectionOptions: 'identity acl layout',
      RegisterOptions: 'acl signal timeoutMs',
      MirrorOptions: 'signal depth',
      BarrierOptions: 'acl',
      CounterOptions: 'layout acl',
      WorkQueueOptions: 'acl',
      PutOptions: 'priority signal',
      TestServerOptions: 'tickTimeMs config saslUsers',
    }),
  );
});

test('every function, class, method and option has a doc comment', () => {
  const members = [...CLASSES, ...HANDLES, ...OPTIONS].flatMap(({ name: owner, members }) =>
    members.map(({ name, comment }) => ({ name: `${owner}.${name}`, comment })),
  );
  expect(namesOf([...SURFACE.filter(({ isValue }) => isValue), ...members].filter(({ comment }) => !comment))).toEqual(
    [],
  );
});

test("the codes that the client adds to the server's", () => {
  const servers = Array.from({ length: 130 }, (_, index) => serverError(-index - 1).code);
  const { literals } = SURFACE.find(({ name }) => name === 'ErrorCode');
  expect(literals.filter((code) => !servers.includes(code)).sort()).toEqual(
    words(`CONNECT_FAILED CLOSED INVALID_PATH REQUEST_TOO_LARGE PROTOCOL_ERROR LOCK_TIMEOUT LOCK_LOST SEQUENCE_EXHAUSTED
      SESSION_FULL`),
  );
});

test("the codes of the server's errors", () => {
  const codes = Array.from({ length: 130 }, (_, index) => [index + 1, serverError(-index - 1)])
    .filter(([, { reason }]) => !reason.includes('unknown error'))
    .map(([number, { code }]) => `${number}:${code}`);
  expect(codes.sort()).toEqual(
    words(`1:SYSTEM_ERROR 2:RUNTIME_INCONSISTENCY 3:DATA_INCONSISTENCY 4:CONNECTION_LOSS 5:MARSHALLING_ERROR 6:UNIMPLEMENTED
      7:OPERATION_TIMEOUT 8:BAD_ARGUMENTS 12:UNKNOWN_SESSION 13:NEW_CONFIG_NO_QUORUM 14:RECONFIG_IN_PROGRESS 100:API_ERROR
      101:NO_NODE 102:NO_AUTH 103:BAD_VERSION 108:NO_CHILDREN_FOR_EPHEMERALS 110:NODE_EXISTS 111:NOT_EMPTY 112:SESSION_EXPIRED
      113:INVALID_CALLBACK 114:INVALID_ACL 115:AUTH_FAILED 118:SESSION_MOVED 119:NOT_READ_ONLY 120:EPHEMERAL_ON_LOCAL_SESSION
      121:NO_WATCHER 122:REQUEST_TIMEOUT 123:RECONFIG_DISABLED 124:SESSION_CLOSED_REQUIRE_AUTH 125:QUOTA_EXCEEDED 127:THROTTLED`),
  );
});
