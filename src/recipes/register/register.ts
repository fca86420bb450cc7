import {
  type CallOptions,
  checkAcl,
  checkOptions,
  checkTimeout,
  copyOf,
  type Data,
} from '../../client/api/arguments.js';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { CLOSED, toError, ZooKeeperError } from '../../client/errors.js';
import { linkOf } from '../../client/link.js';
import type { Acl } from '../../protocol/records.js';
import { NodeKeeper } from './node-keeper.js';

export interface RegisterOptions extends CallOptions {
  /** For the node and any parents that are made. It must let this client read the node. */
  acl?: readonly Acl[];
  /**
   * Bounds the first wait, which then fails with its cause: NODE_EXISTS if another session has the path. Zero does not
   * wait for that session. By default there is no end.
   */
  timeoutMs?: number;
}

/** An ephemeral node that comes back. It ends with `close()`, or with its client. */
export interface Registration extends AsyncDisposable {
  /** The path of the node. */
  readonly path: string;
  /** Whether this session is known to have the node. False in an outage, and until a node that has gone is back. */
  readonly isRegistered: boolean;
  /** Why the node cannot come back, for as long as that lasts: NODE_EXISTS while another session has the path. */
  readonly error: ZooKeeperError | null;
  /** Resolves once the node holds this data, or that of a later call. If it rejects, the former data stands. */
  update(data: Data, options?: CallOptions): Promise<void>;
  /** Deletes the node. In an outage it resolves at once, and the delete follows. Rejects if the server refuses. */
  close(): Promise<void>;
}

/**
 * Keeps an ephemeral node at the path, and resolves once this session has it. Another session's node is waited out.
 * The signal and the timeout end only that first wait. Missing parents are made persistent. It fails with NODE_EXISTS
 * if a persistent node is at the path, or this client has registered it already.
 */
export async function register(
  zk: ZooKeeper,
  path: string,
  data: Data = null,
  options?: RegisterOptions,
): Promise<Registration> {
  checkOptions(options, ['acl', 'signal', 'timeoutMs']);
  const link = linkOf(zk);
  const serverPath = link.chroot.resolve(path);
  if (path === '/') throw new ZooKeeperError('INVALID_PATH', 'register needs a node of its own, not "/"', { path });
  const acl = checkAcl(options?.acl);
  const timeoutMs = options?.timeoutMs === undefined ? Infinity : checkTimeout('timeoutMs', options.timeoutMs);
  const first = copyOf(data);
  options?.signal?.throwIfAborted();
  if (link.closedBy) throw toError(link.closedBy, 'register', path);
  if (link.isReadOnly)
    throw toError({ code: 'NOT_READ_ONLY', reason: 'a readOnly client owns no node' }, 'register', path);
  const keeper = NodeKeeper.of(link, serverPath);
  if (keeper.isWanted) {
    const reason = 'this client has already registered it; update or close that registration';
    throw toError({ code: 'NODE_EXISTS', reason }, 'register', path);
  }
  await keeper.keep(first, acl, options?.signal, timeoutMs);

  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= keeper.drop());
  return {
    path,
    get isRegistered(): boolean {
      return !closing && keeper.isRegistered;
    },
    get error(): ZooKeeperError | null {
      return closing ? null : keeper.error;
    },
    async update(next: Data, updateOptions?: CallOptions): Promise<void> {
      checkOptions(updateOptions, ['signal']);
      const bytes = copyOf(next);
      updateOptions?.signal?.throwIfAborted();
      const ended = link.closedBy ?? (closing && { ...CLOSED, reason: 'the registration is closed' });
      if (ended) throw toError(ended, 'register', path);
      return keeper.keep(bytes, acl, updateOptions?.signal);
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

/** A `register` that is aborted rejects at once. This waits, as `close` does, until a node that was on its way has gone. */
export async function untilUnregistered(zk: ZooKeeper, path: string): Promise<void> {
  const link = linkOf(zk);
  await NodeKeeper.find(link, link.chroot.resolve(path))?.drop();
}
