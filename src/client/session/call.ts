import type { AsyncResource } from 'node:async_hooks';
import type { Operation } from '../../protocol/operations.js';
import type { Failure } from '../errors.js';
import type { Watch } from '../watches/table.js';
import type { Instant } from './clock.js';

/** `response` and `zxid`, which is from the reply's header, are only meaningful when `failure` is null. */
export type Done<Response> = (failure: Failure | null, response: Response, zxid?: bigint) => void;

/**
 * What a request may pass while it waits for room. Requests of one priority keep their order.
 * - `ordinary` passes nothing. A release is ordinary: the next holder must see all that this one wrote.
 * - `join` may pass ordinary reads, but no ordinary write: that may make the lock's directory, or release the lock.
 * - `urgent` passes both of the others, and does not wait for the room that they have taken.
 */
export type Priority = 'ordinary' | 'join' | 'urgent';

/**
 * `ahead` is for the session's own few requests, which never wait. Watch removals go before all that does wait, because
 * one that followed a request for the same watch would silently undo it. Only bound calls are other than `ordinary`.
 */
export type Lane = 'ahead' | 'removal' | Priority;

/** One request on its way: in the backlog, then in flight. */
export class Call {
  readonly op: Operation<unknown, unknown>;
  readonly request: unknown;
  readonly done: Done<unknown>;
  /** A bound call belongs to one connection. If that drops, the call is forgotten and `done` never runs. */
  readonly isBound: boolean;
  /** The watch that this request sets. */
  readonly watch: Watch | undefined;
  lane: Lane = 'ordinary';
  /** It ends its batch, and does not wait for the calls that may follow in the same turn. */
  isHurried = false;
  /** What it adds to the session's ephemeral nodes, if it succeeds. */
  ephemeralBytes = 0;
  xid = 0;
  /** In the backlog, when the wait began. In flight, a moment no later than the send. */
  since: Instant | undefined;
  /** For the window: what it takes up in flight, and how much the connection had moved before it, and when. */
  knownBytes = 0;
  movedBytes = 0;
  movedAt: Instant | undefined;
  stalledMs = 0;
  /** Its caller has gone, so it need not be sent, or sent again. */
  isCancelled = false;
  /** It has already cost one connection, for the sake of the lease. */
  wasShed = false;
  /** Connections in a row that ended while it was in flight, without having answered any user's call. */
  vainConnections = 0;
  /** The session that a user's call belongs to. It fails, unsent, if that has ended. Null lets it go on into the next. */
  sessionId: bigint | null = null;
  /** The caller's async context, if the request channel had a subscriber when the call was made. */
  context: AsyncResource | undefined;

  private constructor(op: Call['op'], request: unknown, done: Done<never>, isBound: boolean, watch?: Watch) {
    this.op = op;
    this.request = request;
    this.done = done as Done<unknown>;
    this.isBound = isBound;
    this.watch = watch;
  }

  static onThisConnection<Req, Res>(op: Operation<Req, Res>, request: Req, done: Done<Res>, watch?: Watch): Call {
    return new Call(op, request, done, true, watch);
  }

  /** A user's call: it waits for a connection, and hears if that drops. */
  static acrossReconnects<Req, Res>(op: Operation<Req, Res>, request: Req, done: Done<Res>, watch?: Watch): Call {
    return new Call(op, request, done, false, watch);
  }

  get isOut(): boolean {
    return this.xid !== 0;
  }

  /** Takes the call back if it is still in the backlog, and says whether it was. */
  recall(): boolean {
    const wasWaiting = this.xid === 0 && !this.isCancelled;
    this.isCancelled = true;
    return wasWaiting;
  }
}
