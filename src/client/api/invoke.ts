// Where a user's call, with its promise and signals, meets the callbacks inside the client.

import { AsyncResource } from 'node:async_hooks';
import type { Operation } from '../../protocol/operations.js';
import { onAbort, soon } from '../callbacks.js';
import { rejectionWith, toError } from '../errors.js';
import { Call, type Done } from '../session/call.js';
import type { Session } from '../session/session.js';
import { keepAwaiting } from '../watches/awaited-nodes.js';
import type { Notice, Watch, WatchKind } from '../watches/table.js';
import { type CallOptions, checkFunction } from './arguments.js';

export interface WatchEvent {
  type: 'created' | 'deleted' | 'dataChanged' | 'childrenChanged' | 'expired';
  path: string;
}

export interface ReadOptions extends CallOptions {
  /**
   * Called once, at the next change, in this call's async context. It survives a reconnect, and gets `'expired'` if
   * the session ends first.
   */
  watch?: (event: WatchEvent) => void;
  /** Cancels the watch, on the server too. */
  watchSignal?: AbortSignal;
}

/** What all the requests of one public call share. It is settled when that call is made. */
export interface Scope {
  /** The user's path, for errors. */
  path?: string | undefined;
  signal?: AbortSignal | undefined;
  /** The session that they belong to, or null if they may go on into a new one. */
  sessionId: bigint | null;
}

/** Without a `sessionId`, the request is a public call of its own. */
export interface Invocation extends Partial<Scope> {
  watch?: UserWatch | undefined;
  /** NO_NODE is an answer, null, and not an error. */
  allowsMissing?: boolean;
}

export function invoke<Request, Response>(
  session: Session,
  op: Operation<Request, Response>,
  request: Request,
  { path, signal, sessionId, watch, allowsMissing }: Invocation,
): Promise<Response> {
  return new Promise((resolve, reject) => {
    let stopListening: (() => void) | undefined;
    const done: Done<Response> = (failure, response) => {
      if (call.isCancelled) return;
      stopListening?.();
      if (!failure) resolve(response);
      else if (allowsMissing && failure.code === 'NO_NODE') {
        if (watch) keepAwaiting(session, watch.path);
        resolve(null as Response);
      } else {
        watch?.cancel();
        resolve(rejectionWith(toError(failure, op.name, path)));
      }
    };
    const call = Call.acrossReconnects(op, request, done, watch);
    if (sessionId !== undefined) call.sessionId = sessionId;
    else if (op.isWrite) call.sessionId = session.dispatcher.owningSessionId;
    if (signal) {
      signal.throwIfAborted();
      stopListening = onAbort(signal, () => {
        call.isCancelled = true;
        stopListening?.();
        watch?.cancel();
        reject(signal.reason);
      });
    }
    watch?.listen();
    session.dispatcher.submit(call);
  });
}

/** A one-shot watch with a user's listener. */
export class UserWatch implements Watch {
  readonly kind: WatchKind;
  readonly path: string;
  readonly isBound = false;
  isCancelled = false;
  readonly #session: Session;
  readonly #userPath: string;
  readonly #listener: (event: WatchEvent) => void;
  readonly #signal: AbortSignal | undefined;
  /** The async context of the call that set the watch, in which the listener runs. */
  readonly #context = new AsyncResource('ZooKeeperWatch');
  #stopListening: (() => void) | undefined;

  static from(
    session: Session,
    kind: WatchKind,
    serverPath: string,
    path: string,
    options?: ReadOptions,
  ): UserWatch | undefined {
    if (options?.watch === undefined) return undefined;
    checkFunction('watch', options.watch);
    if (options.watchSignal?.aborted) return undefined;
    return new UserWatch(session, kind, serverPath, path, options.watch, options.watchSignal);
  }

  private constructor(
    session: Session,
    kind: WatchKind,
    serverPath: string,
    path: string,
    listener: (event: WatchEvent) => void,
    signal: AbortSignal | undefined,
  ) {
    this.kind = kind;
    this.path = serverPath;
    this.#session = session;
    this.#userPath = path;
    this.#listener = listener;
    this.#signal = signal;
  }

  listen(): void {
    if (this.#signal) this.#stopListening = onAbort(this.#signal, () => this.cancel());
  }

  cancel(): void {
    this.#stopListening?.();
    this.#session.unwatch(this);
  }

  /** From a microtask, so a listener that throws, or calls the client, never finds it in the middle of a frame. */
  notify(notice: Notice): void {
    this.#stopListening?.();
    soon(() => {
      if (this.#signal?.aborted || this.#session.closedBy) return;
      this.#context.runInAsyncScope(this.#listener, undefined, { type: notice, path: this.#userPath });
    });
  }
}
