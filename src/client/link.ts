// All that a recipe may use of a client, besides the public methods.
import type { Operation } from '../protocol/operations.js';
import { wrongType } from './api/arguments.js';
import type { Failure } from './errors.js';
import type { Chroot } from './paths.js';
import type { Done, Priority } from './session/call.js';
import type { Host } from './session/host.js';
import type { NodeOwners, Watch } from './watches/table.js';

export type { Priority };

export interface LinkObserver {
  /** On the same session as before, unless `expired` came in between. */
  connected(): void;
  /** Every request and watch under way is forgotten: their callbacks will not run. */
  disconnected(): void;
  /** The session and its ephemeral nodes are no longer ours. Comes only while disconnected. */
  expired(): void;
  closed(failure: Failure): void;
}

/** Whoever holds a lock, or is about to. */
export interface LeaseUser {
  /** A node of the user's own, as a server path. */
  readonly probePath: string;
  /** The lease allows grants again, after `allowsGrant` said that it did not. */
  leaseProven(): void;
  leaseLapsed(): void;
}

export interface Recallable {
  /** Takes the request back if it is still waiting for room, and says whether it was. Its callback then never runs. */
  recall(): boolean;
}

export interface Sending extends Recallable {
  /** False while it waits for room, or to be repeated after the server throttled it. No server can run it then. */
  readonly isOut: boolean;
}

/** Paths are the server's, with the chroot. Callbacks run while the frame is handled, in the order of the wire. */
export interface Link {
  readonly host: Host;
  readonly chroot: Chroot;
  readonly isConnected: boolean;
  /** The option `readOnly`: this client never writes, holds or syncs. */
  readonly isReadOnly: boolean;
  /** Connected to a server that has no quorum, whose data may be old. It changes only with the connection. */
  readonly isStale: boolean;
  /** `close()` has been called. Calls still work until `closedBy` is set, but nothing is to be granted. */
  readonly isClosing: boolean;
  /** Why the client closed, once it has. */
  readonly closedBy: Failure | null;
  readonly sessionId: bigint;
  readonly localAddress: string;
  readonly connectTimeoutMs: number;
  /** The session timeout that the server agreed to. */
  readonly timeoutMs: number;
  readonly lease: {
    /**
     * True until this connection is known to be at most one hop from the leader. A write that such a connection left
     * unanswered can still arrive late. While observers hear `disconnected`, it describes the connection that was lost.
     */
    readonly hasTwoHops: boolean;
    /** How long a waiter that lacks only a proof may block its queue before it steps aside. */
    readonly patienceMs: number;
    isValid(): boolean;
    allowsGrant(): boolean;
    use(user: LeaseUser): void;
    stopUsing(user: LeaseUser): void;
  };
  /** The session's budget for ephemeral nodes. A create that does not fit in it fails, unsent, with SESSION_FULL. */
  readonly ephemerals: {
    /** A create counts from the moment it is given to `send`. */
    readonly isPastHalf: boolean;
    /** Calls `listener` once, from a microtask in which `isPastHalf` is false. Adding it again before that does nothing. */
    whenBelowHalf(listener: () => void): void;
    removeListener(listener: () => void): void;
  };
  readonly owners: NodeOwners;
  whyNotConnected(): Failure;
  /** Sends on the current connection, or does nothing if there is none. */
  send<Request, Response>(
    op: Operation<Request, Response>,
    request: Request,
    done: Done<Response>,
    watch?: Watch,
    priority?: Priority,
  ): Sending;
  /** Like `send`, for a request that a grant waits for, here or elsewhere. It is written now, and not at the end of the turn. */
  sendAtOnce<Request, Response>(
    op: Operation<Request, Response>,
    request: Request,
    done: Done<Response>,
    priority: Priority,
  ): Sending;
  unwatch(watch: Watch): void;
  /** Runs `action` after a pause, unless the connection has dropped by then. */
  retryLater(action: () => void): void;
  /** Calls `listener` when `close()` begins, which waits up to T/10 for its promise. It is never removed, so add it once. */
  whenClosing(listener: () => Promise<void> | undefined): void;
  observe(observer: LinkObserver): void;
  unobserve(observer: LinkObserver): void;
}

const links = new WeakMap<object, Link>();

export function registerLink(client: object, link: Link): void {
  links.set(client, link);
}

export function linkOf(client: object): Link {
  const link = links.get(client);
  if (!link) throw wrongType('the client', 'the result of `await connect()`', client);
  return link;
}

/** For what a client has one of. It is made at the first call, so a client that never needs it pays nothing. */
export function oncePerLink<Value extends object>(make: (link: Link) => Value): (link: Link) => Value {
  const made = new WeakMap<Link, Value>();
  return (link) => made.get(link) ?? (made.set(link, make(link)).get(link) as Value);
}

/** A one-shot watch that is forgotten with the connection, so that no replayed event can reach a recipe. */
export function boundWatch(kind: 'data' | 'children', path: string, notify: Watch['notify']): Watch {
  return { kind, path, isBound: true, isCancelled: false, notify };
}
