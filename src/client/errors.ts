import type { ServerErrorCode } from '../protocol/error-codes.js';

export type ErrorCode =
  | ServerErrorCode
  | 'CONNECT_FAILED'
  | 'CLOSED'
  | 'INVALID_PATH'
  | 'REQUEST_TOO_LARGE'
  | 'PROTOCOL_ERROR'
  | 'LOCK_TIMEOUT'
  | 'LOCK_LOST'
  | 'SEQUENCE_EXHAUSTED'
  | 'SESSION_FULL';

/** Every failure of a call but a wrong argument or an abort. Branch on its `code`. */
export class ZooKeeperError extends Error {
  /** The same for every code. */
  override readonly name = 'ZooKeeperError';
  /** Stable across releases; the message is not. */
  readonly code: ErrorCode;
  /** The node at fault, relative to the chroot. */
  declare readonly path?: string;
  /** In a failed multi, the position of the operation that failed. */
  declare readonly index?: number;

  constructor(code: ErrorCode, message: string, details: { path?: string; index?: number; cause?: unknown } = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    if (details.path !== undefined) this.path = details.path;
    if (details.index !== undefined) this.index = details.index;
  }
}

/** How a request failed. Many failures are routine, so an Error and its stack are made only for a user. */
export interface Failure {
  readonly code: ErrorCode;
  readonly reason: string;
  readonly index?: number;
  readonly cause?: unknown;
}

export const CLOSED: Failure = { code: 'CLOSED', reason: 'the client is closed' };

export const SESSION_ENDED: Failure = {
  code: 'SESSION_EXPIRED',
  reason: 'the session in which it was called has ended, and its locks and ephemeral nodes with it, so it was not sent',
};

export const READ_ONLY: Failure = {
  code: 'NOT_READ_ONLY',
  reason: 'this client has the option readOnly, so it sends no writes and no syncs',
};

export const NO_PERSISTENT_WATCHES: Failure = {
  code: 'UNIMPLEMENTED',
  reason: 'the server is too old for persistent watches (3.6), or its watchManagerName is WatchManagerOptimized',
};

export function toError({ code, reason, index, cause }: Failure, action: string, path?: string): ZooKeeperError {
  const subject = path === undefined ? action : `${action} ${path}`;
  return new ZooKeeperError(code, `${subject}: ${reason}`, { path, index, cause });
}

/**
 * Resolve a caller's promise with this to reject it. An error that is made in a socket's callback knows nothing of the
 * caller. But from inside a promise job, V8 follows the chain of promises to the functions that await it.
 * The caller's promise must still be pending: a settled one ignores this, which leaves an unhandled rejection.
 */
export async function rejectionWith(error: Error): Promise<never> {
  // The caller's promise takes one job to attach itself to this one.
  await undefined;
  await undefined;
  Error.captureStackTrace(error);
  throw error;
}

/** For `.catch()`: the same for a promise that is already rejected. The reason of the caller's signal is left as it is. */
export function nameAwaiter(signal: AbortSignal | undefined): (error: Error) => Promise<never> {
  return (error) => (signal?.aborted ? Promise.reject(error) : rejectionWith(error));
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is ZooKeeperError {
  return error instanceof ZooKeeperError && codes.includes(error.code);
}

/**
 * For `.catch()`: turns the named failure into null, and passes on any other. It needs the call's signal, whose reason
 * may be another call's failure with the same code.
 */
export function nullIf(code: ErrorCode, signal?: AbortSignal): (error: unknown) => null {
  return (error) => {
    signal?.throwIfAborted();
    if (hasCode(error, code)) return null;
    throw error;
  };
}

/** Failures that say nothing about the request: the same request may succeed on the next connection. */
export function isTransient({ code }: { code: string }): boolean {
  return ['CONNECTION_LOSS', 'CONNECT_FAILED', 'SESSION_EXPIRED', 'SESSION_MOVED', 'THROTTLED'].includes(code);
}

export function isTransientError(error: unknown): boolean {
  return error instanceof ZooKeeperError && isTransient(error);
}
