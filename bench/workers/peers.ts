// The other Node.js clients, each through its callback API, which is its quickest. Both turn Nagle's algorithm off
// themselves. Their types are spelled out here, so that the repository compiles without them.
import { type EventEmitter, once } from 'node:events';
import { type Callback, NO_NODE, type Primitives, textbookLock } from './peer-lock.js';
import type { ReadingClient } from './reads.js';

const SESSION_TIMEOUT_MS = 30_000;
const EPHEMERAL_SEQUENTIAL = 3;
const PERSISTENT = 0;
const NODE_EXISTS = -110;
const EMPTY = Buffer.alloc(0);

interface Stat {
  numChildren: number;
}

interface PureClient extends EventEmitter {
  connect(): void;
  close(): void;
  create(path: string, data: Buffer, mode: number, done: Callback<string>): void;
  getChildren(path: string, done: Callback<string[]>): void;
  getData(path: string, watcher: (() => void) | undefined, done: Callback<Buffer>): void;
  exists(path: string, done: Callback<Stat>): void;
  remove(path: string, version: number, done: (error: Error | null) => void): void;
}

export interface PureModule {
  createClient(address: string, options: { sessionTimeout: number }): PureClient;
}

export async function openPure({ createClient }: PureModule, address: string): Promise<ReadingClient> {
  const zk = createClient(address, { sessionTimeout: SESSION_TIMEOUT_MS });
  zk.connect();
  await once(zk, 'connected');
  let isClosed = false;
  const primitives: Primitives = {
    createEphemeralSequential: (prefix, data, done) => zk.create(prefix, data, EPHEMERAL_SEQUENTIAL, done),
    createDirectory: (path, done) =>
      zk.create(path, EMPTY, PERSISTENT, (error) =>
        done((error as { code?: number } | null)?.code === NODE_EXISTS ? null : error),
      ),
    getChildren: (path, done) => zk.getChildren(path, done),
    watch: (path, changed, fail) =>
      zk.getData(path, changed, (error) => {
        if ((error as { code?: number } | null)?.code === NO_NODE) changed();
        else if (error) fail(error);
      }),
    delete: (path, done) => zk.remove(path, -1, done),
    isClosed: () => isClosed,
  };
  return {
    mutex: (directory) => textbookLock(primitives, directory),
    countChildren: (path) =>
      new Promise((resolve, reject) =>
        zk.exists(path, (error, stat) => (error ? reject(error) : resolve(stat.numChildren))),
      ),
    reader(path, onData, onError) {
      const onReply: Callback<Buffer> = (error, data) => (error ? onError(error) : onData(data));
      return () => zk.getData(path, undefined, onReply);
    },
    async close() {
      isClosed = true;
      const closed = once(zk, 'disconnected');
      zk.close();
      await closed;
    },
  };
}

type NativeCallback<Values extends unknown[]> = (code: number, message: string, ...values: Values) => void;

interface NativeClient extends EventEmitter {
  /** The package's own methods only pass on to these, after formatting a log line even when logging is off. */
  native: Binding;
  init(options: object): void;
  close(): void;
}

interface Binding {
  a_create(path: string, data: Buffer, flags: number, done: NativeCallback<[string]>): void;
  a_get_children(path: string, watch: false, done: NativeCallback<[string[]]>): void;
  a_get(path: string, watch: false, done: NativeCallback<[Stat, Buffer]>): void;
  aw_get(path: string, watcher: () => void, done: NativeCallback<[]>): void;
  a_exists(path: string, watch: false, done: NativeCallback<[Stat]>): void;
  a_delete_(path: string, version: number, done: NativeCallback<[]>): void;
}

export type NativeModule = new (options: object) => NativeClient;

export async function openNative(ZooKeeper: NativeModule, address: string): Promise<ReadingClient> {
  const zk = new ZooKeeper({ connect: address, timeout: SESSION_TIMEOUT_MS, debug_level: 0, data_as_buffer: true });
  zk.init({});
  await once(zk, 'connect');
  const { native } = zk;
  let isClosed = false;
  // A plain object, since an Error's stack would be paid for on each new path.
  const errorOf = (code: number, message: string): Error | null =>
    code === 0 ? null : ({ name: 'Error', message, code } as Error);
  const primitives: Primitives = {
    createEphemeralSequential: (prefix, data, done) =>
      native.a_create(prefix, data, EPHEMERAL_SEQUENTIAL, (code, message, path) => done(errorOf(code, message), path)),
    createDirectory: (path, done) =>
      native.a_create(path, EMPTY, PERSISTENT, (code, message) =>
        done(code === NODE_EXISTS ? null : errorOf(code, message)),
      ),
    getChildren: (path, done) =>
      native.a_get_children(path, false, (code, message, names) => done(errorOf(code, message), names)),
    watch: (path, changed, fail) =>
      native.aw_get(path, changed, (code, message) => {
        if (code === NO_NODE) changed();
        else if (code !== 0) fail(new Error(message));
      }),
    delete: (path, done) => native.a_delete_(path, -1, (code, message) => done(errorOf(code, message))),
    isClosed: () => isClosed,
  };
  return {
    mutex: (directory) => textbookLock(primitives, directory),
    countChildren: (path) =>
      new Promise((resolve, reject) =>
        native.a_exists(path, false, (code, message, stat) =>
          code === 0 ? resolve(stat.numChildren) : reject(new Error(message)),
        ),
      ),
    reader(path, onData, onError) {
      const onReply: NativeCallback<[Stat, Buffer]> = (code, message, _stat, data) =>
        code === 0 ? onData(data) : onError(new Error(message));
      return () => native.a_get(path, false, onReply);
    },
    async close() {
      isClosed = true;
      await new Promise(setImmediate); // The C library must not be closed from inside one of its callbacks.
      const closed = once(zk, 'close');
      zk.close();
      await closed;
    },
  };
}
