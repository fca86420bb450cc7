// `commit` and `update` as users call them, on a client or on a grant.
import type { NodeData } from '../../protocol/bodies.js';
import { entry, type MultiEntry } from '../../protocol/multi.js';
import { create, getData, setData } from '../../protocol/operations.js';
import { type Acl, CreateMode } from '../../protocol/records.js';
import {
  type CallOptions,
  checkAcl,
  checkFunction,
  checkOptions,
  copyOf,
  type Data,
  toBytes,
} from '../api/arguments.js';
import { invoke, type Scope } from '../api/invoke.js';
import { checkOperations, type MultiOperation, operationError, writeEntry } from '../api/transactions.js';
import { isThere, repeatIfLost } from '../api/trees.js';
import { ignore, onAbort } from '../callbacks.js';
import { CLOSED, type Failure, hasCode, nullIf, READ_ONLY, toError, type ZooKeeperError } from '../errors.js';
import { oncePerLink } from '../link.js';
import { parentOf } from '../paths.js';
import type { Session } from '../session/session.js';
import { Commit, type Fence } from './commit.js';
import { Committer } from './committer.js';
import { OutageDeadlines } from './outage-deadlines.js';
import { PathTurns } from './path-turns.js';

export interface UpdateOptions extends CallOptions {
  /** For the node and its parents, if they have to be made. By default anyone may do anything. */
  acl?: readonly Acl[];
}

/** Gives a node's new data from what it holds, or `undefined` to leave it alone. `node` is null if it is missing. */
export type Change<Result extends Data | undefined = Data | undefined> = (
  node: NodeData | null,
) => Result | PromiseLike<Result>;

/** The pause after a conflict is random, up to a limit that doubles from the first of these to the second. */
const FIRST_PAUSE_MS = 2;
const LONGEST_PAUSE_MS = 250;

// Every Link is a Session. The interface only keeps recipes from its other members.
export const writesOf = oncePerLink((link) => new Writes(link as Session));

export class Writes {
  readonly committer: Committer;
  readonly #session: Session;
  readonly #turns: PathTurns;

  constructor(session: Session) {
    const deadlines = new OutageDeadlines(session);
    this.#session = session;
    this.committer = new Committer(session, deadlines);
    this.#turns = new PathTurns(deadlines);
  }

  async commit(operations: readonly MultiOperation[], options: CallOptions | undefined, fence?: Fence): Promise<void> {
    checkOptions(options, ['signal']);
    const asked = checkOperations(operations);
    // The bytes are copied, since a later attempt must write what the first one did.
    const ops = asked.map((operation) => withOwnData(writeEntry(this.#session.chroot, operation)));
    const failure = await this.#apply(ops, this.#scopeOf(options, fence), fence);
    if (!failure) return;
    throw failure.index === undefined
      ? this.#errorOf(failure, 'commit', fence)
      : operationError(failure, 'commit', asked);
  }

  async update<Result extends Data | undefined>(
    path: string,
    change: Change<Result>,
    options: UpdateOptions | undefined,
    fence?: Fence,
  ): Promise<Result> {
    checkOptions(options, ['acl', 'signal']);
    checkFunction('change', change);
    const session = this.#session;
    const serverPath = session.chroot.resolve(path);
    const acl = checkAcl(options?.acl);
    const scope = { ...this.#scopeOf(options, fence), path };
    const { signal } = scope;
    const failIf = (failure: Failure | null | undefined): void => {
      if (failure) throw this.#errorOf(failure, 'update', fence, path);
    };
    const readFailed = (error: unknown): never => {
      if (error !== signal?.reason && hasCode(error, 'SESSION_EXPIRED', 'CONNECT_FAILED') && fence) {
        failIf({ code: error.code, reason: error.message, cause: error.cause });
      }
      throw error;
    };

    signal?.throwIfAborted();
    failIf(fence?.refusal ?? session.closedBy ?? (session.isReadOnly ? READ_ONLY : null));
    failIf(await this.#turns.take(serverPath, signal));
    try {
      for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
        const node = await this.#read(serverPath, scope).catch(readFailed);
        // Noted first: `change` may do as it likes with the node.
        const version = node?.stat.version;
        failIf(fence?.refusal);
        const result = await orAbort(change(node), signal);
        failIf(fence?.refusal);
        if (result === undefined) return result;
        const data = toBytes(result, 'what change returns');
        const ops =
          version === undefined
            ? await this.#creating(serverPath, data, acl, scope).catch(readFailed)
            : [entry(setData, { path: serverPath, data, version })];
        const failure = await this.#apply(ops.map(withOwnData), scope, fence);
        if (!failure) return result;
        if (!isConflict(failure)) failIf({ ...failure, index: undefined });
        await orAbort(this.#pause(pauseMs), signal);
      }
    } finally {
      this.#turns.pass(serverPath);
    }
  }

  #scopeOf(options: CallOptions | undefined, fence: Fence | undefined): Scope {
    return { signal: options?.signal, sessionId: fence?.sessionId ?? this.#session.dispatcher.owningSessionId };
  }

  /** Rejects only with the signal's reason. */
  #apply(ops: MultiEntry[], { signal, sessionId }: Scope, fence: Fence | undefined): Promise<Failure | null> {
    signal?.throwIfAborted();
    if (fence?.refusal) return Promise.resolve(fence.refusal);
    return new Promise((resolve, reject) => {
      const commit = new Commit(ops, sessionId, fence, (failure) => {
        stopListening();
        resolve(failure);
      });
      const abort = (): void => {
        reject(signal?.reason);
        // The caller has its answer, so nobody sees this failure.
        this.committer.withdraw(commit, CLOSED);
      };
      const stopListening = signal ? onAbort(signal, abort) : ignore;
      this.committer.start(commit);
    });
  }

  #read(path: string, scope: Scope): Promise<NodeData | null> {
    return repeatIfLost(() => invoke(this.#session, getData, { path, watch: false }, scope)).catch(
      nullIf('NO_NODE', scope.signal),
    );
  }

  /** The missing parents are made in the same commit, so an update that is refused leaves nothing behind. */
  async #creating(path: string, data: Uint8Array | null, acl: readonly Acl[], scope: Scope): Promise<MultiEntry[]> {
    const { chroot } = this.#session;
    if (!chroot.contains(path)) throw toError(chroot.missing, 'update', scope.path);
    const parent = parentOf(path);
    const parents = (await isThere(this.#session, parent, scope)) ? [] : await this.#creating(parent, null, acl, scope);
    return [...parents, entry(create, { path, data, acl, flags: CreateMode.PERSISTENT })];
  }

  #pause(limitMs: number): Promise<void> {
    const { host } = this.#session;
    return new Promise((resolve) => void host.setTimer(resolve, host.random() * limitMs));
  }

  #errorOf(failure: Failure, action: string, fence: Fence | undefined, path?: string): ZooKeeperError {
    const explained = fence?.explain(failure) ?? failure;
    if (!fence || explained.code !== 'LOCK_LOST') return toError(explained, action, path);
    const subject = path === undefined ? action : `${action} ${path}`;
    return toError(explained, `${subject}, under the lock`, this.#session.chroot.strip(fence.paths[0] as string));
  }
}

/** Someone else wrote, made or deleted a node after it was read. */
function isConflict({ code, index }: Failure): boolean {
  return index !== undefined && (code === 'BAD_VERSION' || code === 'NODE_EXISTS' || code === 'NO_NODE');
}

function withOwnData({ type, body }: MultiEntry): MultiEntry {
  const { data } = body as { data?: Uint8Array | null };
  return { type, body: data ? { ...(body as object), data: copyOf(data) } : body };
}

/** Rejects as soon as the signal aborts, without waiting for `value`. */
function orAbort<Value>(value: Value | PromiseLike<Value>, signal: AbortSignal | undefined): Promise<Value> {
  const promise = Promise.resolve(value);
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const stopListening = onAbort(signal, () => reject(signal.reason));
    void promise.then(resolve, reject).finally(stopListening);
  });
}
