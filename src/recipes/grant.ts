import type { CallOptions, Data } from '../client/api/arguments.js';
import type { MultiOperation } from '../client/api/transactions.js';
import type { Change, UpdateOptions } from '../client/commits/writes.js';
import type { Failure } from '../client/errors.js';
import type { Link } from '../client/link.js';
import type { RequeueReason } from './lock-report.js';

/** The right to work, from any recipe. */
export interface Grant extends AsyncDisposable {
  /** The lock node. */
  readonly path: string;
  /** The fencing token: the node's czxid. It rises from one exclusive grant to the next. */
  readonly token: bigint;
  /** Reads the clock, so it is false at once after a stall. Once false, it stays false. */
  readonly held: boolean;
  /** Aborts with a LOCK_LOST error when the grant is lost or its holder should step down. A release does not abort it. */
  readonly signal: AbortSignal;
  /**
   * As `zk.commit`, but applied only while the grant's nodes stand. Otherwise, or after the release, it fails with
   * LOCK_LOST and changes nothing. The server decides, not `held`: work that was told to stop can write a last checkpoint.
   */
  commit(operations: readonly MultiOperation[], options?: CallOptions): Promise<void>;
  /** As `zk.update`, and fenced like `commit`. A release does not wait for `change`: the update then fails with LOCK_LOST. */
  update<Result extends Data | undefined>(
    path: string,
    change: Change<Result>,
    options?: UpdateOptions,
  ): Promise<Result>;
  /**
   * Repeatable, and never rejects. While connected, it first waits for the grant's commits that are under way.
   * A lost grant must be released too: until then its node may keep others out.
   */
  release(): Promise<void>;
}

/** Called once the node is gone or its removal has to wait, with the server's refusal if that is why. */
export type Released = (refusal?: Failure) => void;

/** A recipe's part of a release. */
export type GiveUp = (released: Released) => void;

/** What a recipe keeps of a grant. */
export interface Holder {
  /** Whether it is known to be lost. It reads no clock. */
  readonly isLost: boolean;
  lose(reason: string): void;
}

export const LOSS = {
  lapsed: 'the session could not be proven alive in time',
  expired: 'the session expired',
  deleted: 'its node was deleted or taken over by someone else',
  closed: 'the client was closed',
} as const;

/** What sends a waiter to the back costs a holder its grant. */
export function lossFor(reason: RequeueReason | null): string {
  return reason === 'expired' || reason === 'deleted' ? LOSS[reason] : LOSS.lapsed;
}

export function lossOf(failure: Failure, link: Link): string {
  return link.closedBy ? LOSS.closed : `its node cannot be watched, because ${failure.reason}`;
}
