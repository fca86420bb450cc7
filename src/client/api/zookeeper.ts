import { EventEmitter } from 'node:events';
import type { NodeData, ReadRequest } from '../../protocol/bodies.js';
import * as op from '../../protocol/operations.js';
import type { Acl, Stat } from '../../protocol/records.js';
import { soon } from '../callbacks.js';
import { type Change, type UpdateOptions, writesOf } from '../commits/writes.js';
import { CLOSED, toError } from '../errors.js';
import { registerLink } from '../link.js';
import { checkPath } from '../paths.js';
import type { Session } from '../session/session.js';
import { followChildren, followData } from '../watches/follow.js';
import { PersistentWatch, type WatchStream, type WatchStreamOptions } from '../watches/stream.js';
import type { WatchKind } from '../watches/table.js';
import {
  type CallOptions,
  checkAcl,
  checkArray,
  checkFlag,
  checkOptions,
  checkVersion,
  type Data,
  toBytes,
} from './arguments.js';
import { creation, NODE_OPTIONS, type NodeOptions } from './create-request.js';
import {
  CONFIG_PATH,
  type ConfigChange,
  type EnsembleConfig,
  parseConfig,
  reconfigRequest,
} from './ensemble-config.js';
import { invoke, type ReadOptions, type Scope, UserWatch } from './invoke.js';
import {
  type MultiOperation,
  type MultiResult,
  type ReadOperation,
  type ReadResult,
  type ResultsOf,
  runMulti,
  runMultiRead,
} from './transactions.js';
import { deleteTree, makePath, withParents } from './trees.js';

export type ClientState = 'connected' | 'reconnecting' | 'closed';

export interface CreateOptions extends NodeOptions, CallOptions {
  /** Make missing parents, as persistent nodes with the same ACL. */
  parents?: boolean;
}

export interface EnsureOptions extends CallOptions {
  /** For each node that has to be made. By default anyone may do anything. */
  acl?: readonly Acl[];
}

export interface VersionOptions extends CallOptions {
  /** Fail with BAD_VERSION unless the node has this version. */
  version?: number;
}

export interface DeleteOptions extends VersionOptions {
  /** Delete everything below the node first. Fails with NOT_EMPTY if others keep adding to it. */
  recursive?: boolean;
}

const SIGNAL_ONLY = ['signal'];
const READ_OPTIONS = ['watch', 'watchSignal', 'signal'];
const VERSION_OPTIONS = ['version', 'signal'];
const CREATE_OPTIONS = [...NODE_OPTIONS, 'parents', 'signal'];

/** A client, from `connect()`. It outlives its sessions: after an expiry it opens a new one. */
export class ZooKeeper extends EventEmitter<{ state: [ClientState]; expired: [] }> implements AsyncDisposable {
  readonly #session: Session;

  /** @internal */
  constructor(session: Session) {
    super();
    this.#session = session;
    registerLink(this, session);
    const announce = (state: ClientState): void => soon(() => this.emit('state', state));
    session.observe({
      connected: () => announce('connected'),
      disconnected: () => announce('reconnecting'),
      expired: () => soon(() => this.emit('expired')),
      closed: () => announce('closed'),
    });
  }

  /** A client that is `'reconnecting'` still takes calls, and `'closed'` is final. */
  get state(): ClientState {
    return this.#session.closedBy ? 'closed' : this.#session.isConnected ? 'connected' : 'reconnecting';
  }

  /** The id of the current session, or of the last one until a new one is open. */
  get sessionId(): bigint {
    return this.#session.sessionId;
  }

  /** A `readOnly` client is connected to a server that has no quorum, so what it reads may be old. */
  get isStale(): boolean {
    return this.#session.isStale;
  }

  /** The timeout that the server agreed to. */
  get sessionTimeoutMs(): number {
    return this.#session.timeoutMs;
  }

  /** Makes a node. The result has its path, which for a sequential node ends in the server's number. */
  async create(path: string, data: Data = null, options: CreateOptions = {}): Promise<{ path: string; stat: Stat }> {
    checkOptions(options, CREATE_OPTIONS);
    const { chroot } = this.#session;
    const { op: operation, request } = creation(chroot, path, data, options);
    const scope = this.#writeScope(path, options);
    const create = (): Promise<{ path: string; stat: Stat }> => invoke(this.#session, operation, request, scope);
    const created = await (checkFlag('parents', options.parents)
      ? withParents(this.#session, request.path, checkAcl(options.acl), scope, create)
      : create());
    return { path: chroot.strip(created.path), stat: created.stat };
  }

  /** Makes the node and its parents where they are missing, the chroot included. They are persistent and hold null. */
  async ensure(path: string, options?: EnsureOptions): Promise<void> {
    checkOptions(options, ['acl', 'signal']);
    const kind = { acl: checkAcl(options?.acl), mayMakeChroot: true };
    const serverPath = this.#session.chroot.resolve(path);
    options?.signal?.throwIfAborted();
    await makePath(this.#session, serverPath, kind, this.#writeScope(path, options));
  }

  /** Null if there is no such node. A watch is set either way. */
  async exists(path: string, options?: ReadOptions): Promise<Stat | null> {
    const reply: { stat: Stat } | null = await this.#read(op.exists, 'exists', path, options);
    return reply?.stat ?? null;
  }

  /** Reads a node, and fails with NO_NODE if it is missing. */
  getData(path: string, options?: ReadOptions): Promise<NodeData> {
    return this.#read(op.getData, 'data', path, options);
  }

  /** Names, not paths, in no order. */
  async getChildren(path: string, options?: ReadOptions): Promise<string[]> {
    return (await this.#read(op.getChildren, 'children', path, options)).children;
  }

  /** Replaces a node's data. If the reply is lost the outcome is unknown, which `update` and `commit` avoid. */
  async setData(path: string, data: Data, options?: VersionOptions): Promise<Stat> {
    checkOptions(options, VERSION_OPTIONS);
    const fields = { data: toBytes(data), version: checkVersion(options?.version) };
    return (await this.#onPath(op.setData, path, fields, options)).stat;
  }

  /** Removes a node. One that has children fails with NOT_EMPTY, unless `recursive` is given. */
  async delete(path: string, options?: DeleteOptions): Promise<void> {
    checkOptions(options, [...VERSION_OPTIONS, 'recursive']);
    const version = checkVersion(options?.version);
    if (checkFlag('recursive', options?.recursive)) {
      await deleteTree(this.#session, this.#session.chroot.resolve(path), version, this.#writeScope(path, options));
    } else await this.#onPath(op.remove, path, { version }, options);
  }

  /** Applies all of the operations or none. The error's `index` says which one failed. */
  async multi<const Operations extends readonly MultiOperation[]>(
    operations: Operations,
    options?: CallOptions,
  ): Promise<ResultsOf<Operations, MultiResult>> {
    checkOptions(options, SIGNAL_ONLY);
    return (await runMulti(this.#session, operations, options?.signal)) as ResultsOf<Operations, MultiResult>;
  }

  /**
   * A `multi` that is applied exactly once, through any loss of connections. It resolves if the operations were applied,
   * and rejects if they were not. Only CONNECTION_LOSS, an abort and a close leave the outcome unknown.
   */
  commit(operations: readonly MultiOperation[], options?: CallOptions): Promise<void> {
    return writesOf(this.#session).commit(operations, options);
  }

  /**
   * Reads the node, and commits what `change` returns if nobody has written in between. Otherwise it starts again, so
   * `change` may run more than once. A missing node is made, with its parents. Resolves to what `change` last returned.
   */
  update<Result extends Data | undefined>(
    path: string,
    change: Change<Result>,
    options?: UpdateOptions,
  ): Promise<Result> {
    return writesOf(this.#session).update(path, change, options);
  }

  /** Many reads in one request. Needs ZooKeeper 3.6. */
  async multiRead<const Operations extends readonly ReadOperation[]>(
    operations: Operations,
    options?: CallOptions,
  ): Promise<ResultsOf<Operations, ReadResult>> {
    checkOptions(options, SIGNAL_ONLY);
    return (await runMultiRead(this.#session, operations, options?.signal)) as ResultsOf<Operations, ReadResult>;
  }

  /** Who may do what with a node. The `aversion` of the Stat is the version for `setACL`. */
  async getACL(path: string, options?: CallOptions): Promise<{ acl: Acl[]; stat: Stat }> {
    checkOptions(options, SIGNAL_ONLY);
    return this.#onPath(op.getACL, path, {}, options);
  }

  /** `version` is compared with the node's `aversion`. */
  async setACL(path: string, acl: readonly Acl[], options?: VersionOptions): Promise<Stat> {
    checkOptions(options, VERSION_OPTIONS);
    const fields = { acl: checkAcl(checkArray('acl', acl)), version: checkVersion(options?.version) };
    return (await this.#onPath(op.setACL, path, fields, options)).stat;
  }

  /** Lets the server catch up with its leader, so that the next read is no older than this call. */
  async sync(path = '/', options?: CallOptions): Promise<void> {
    checkOptions(options, SIGNAL_ONLY);
    await this.#onPath(op.sync, path, {}, options);
  }

  /** This session's ephemeral nodes whose paths start with the text `prefix`. Needs ZooKeeper 3.6. */
  async getEphemerals(prefix = '/', options?: CallOptions): Promise<string[]> {
    checkOptions(options, SIGNAL_ONLY);
    const { chroot } = this.#session;
    const request = { prefixPath: chroot.resolve(prefix, true) };
    const { ephemerals } = await invoke(this.#session, op.getEphemerals, request, {
      path: prefix,
      signal: options?.signal,
    });
    return ephemerals.map((path) => chroot.strip(path));
  }

  /** The number of descendants, at all depths. Needs ZooKeeper 3.6. */
  async getAllChildrenNumber(path: string, options?: CallOptions): Promise<number> {
    checkOptions(options, SIGNAL_ONLY);
    return (await this.#onPath(op.getAllChildrenNumber, path, {}, options)).totalNumber;
  }

  /** The identities that the server knows this connection by. Needs ZooKeeper 3.7. */
  async whoAmI(options?: CallOptions): Promise<{ scheme: string; id: string }[]> {
    checkOptions(options, SIGNAL_ONLY);
    const { clientInfo } = await invoke(this.#session, op.whoAmI, null, { signal: options?.signal });
    return clientInfo.map(({ authScheme, user }) => ({ scheme: authScheme, id: user }));
  }

  /** The ensemble's servers, whatever the chroot. */
  async getConfig(options?: ReadOptions): Promise<EnsembleConfig> {
    checkOptions(options, READ_OPTIONS);
    const path = CONFIG_PATH;
    const watch = UserWatch.from(this.#session, 'data', path, path, options);
    return parseConfig(
      await invoke(this.#session, op.getData, { path, watch: false }, { path, signal: options?.signal, watch }),
    );
  }

  /** Changes the ensemble's members. This client's own list follows only by `setServers` or the option `followConfig`. */
  async reconfig(change: ConfigChange, options?: CallOptions): Promise<EnsembleConfig> {
    checkOptions(options, SIGNAL_ONLY);
    return parseConfig(await invoke(this.#session, op.reconfig, reconfigRequest(change), { signal: options?.signal }));
  }

  /** Replaces the servers that were given to `connect`. It keeps the chroot, the session and a connection that works. */
  async setServers(connectString: string): Promise<void> {
    const { closedBy } = this.#session;
    if (closedBy) throw toError(closedBy, 'setServers');
    this.#session.setServers(connectString);
  }

  /** Every change at the path, from now until the loop is left, across reconnects and sessions. Needs ZooKeeper 3.6. */
  watch(path: string, options?: WatchStreamOptions): WatchStream {
    return new PersistentWatch(this.#session, path, options);
  }

  /** The node's value, now and after each change; null while there is no node. A slow consumer skips to the latest. */
  followData(path: string, options?: CallOptions): AsyncGenerator<NodeData | null, void> {
    checkOptions(options, SIGNAL_ONLY);
    return followData(this, checkPath(path), options?.signal);
  }

  /** Like `followData`, for the sorted names of the node's children. */
  followChildren(path: string, options?: CallOptions): AsyncGenerator<string[] | null, void> {
    checkOptions(options, SIGNAL_ONLY);
    return followChildren(this, checkPath(path), options?.signal);
  }

  /** The round trip to the server, in milliseconds. */
  async ping(options?: CallOptions): Promise<number> {
    checkOptions(options, SIGNAL_ONLY);
    const start = this.#session.host.monotonic();
    await invoke(this.#session, op.ping, null, { signal: options?.signal });
    return this.#session.host.monotonic() - start;
  }

  /**
   * Rejects waiters and aborts grants. Running `withLock` and `run` callbacks then get up to a tenth of the session
   * timeout to end, during which calls still work. Ending the session takes at most three seconds more. Final.
   */
  close(): Promise<void> {
    const end = (): Promise<void> => this.#session.close(CLOSED);
    return this.#session.drain()?.then(end) ?? end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #writeScope(path: string, options: CallOptions | undefined): Scope {
    return { path, signal: options?.signal, sessionId: this.#session.dispatcher.owningSessionId };
  }

  /** Not an async function, so that a read costs one promise. */
  #read<Response>(
    operation: op.Operation<ReadRequest, Response>,
    kind: WatchKind,
    path: string,
    options?: ReadOptions,
  ): Promise<Response> {
    try {
      checkOptions(options, READ_OPTIONS);
      const request = { path: this.#session.chroot.resolve(path), watch: false };
      const watch = UserWatch.from(this.#session, kind, request.path, path, options);
      return invoke(this.#session, operation, request, {
        path,
        signal: options?.signal,
        watch,
        allowsMissing: kind === 'exists',
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  #onPath<Request extends { path: string }, Response>(
    operation: op.Operation<Request, Response>,
    path: string,
    fields: Omit<Request, 'path'>,
    options: CallOptions | undefined,
  ): Promise<Response> {
    const request = { path: this.#session.chroot.resolve(path), ...fields } as Request;
    return invoke(this.#session, operation, request, { path, signal: options?.signal });
  }
}
