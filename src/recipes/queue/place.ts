// The two sides of one node in a queue. With join.ts, this is all that a recipe sees of the engine.
import type { Failure } from '../../client/errors.js';
import type { Acquisition } from '../acquisition.js';
import type { Released } from '../grant.js';
import type { RequeueReason } from '../lock-report.js';

/** What a recipe may do with its node. */
export interface Place {
  /** These three are known once the node is admitted. The path is the server's. */
  readonly path: string;
  readonly sequence: number;
  readonly czxid: bigint;
  /** It has not been left, and is not known to have gone. */
  readonly isWanted: boolean;
  /** The server has confirmed the node on this connection, and its watch has not fired. */
  readonly isWatched: boolean;
  /** No other node of this client is before it. */
  readonly isFirstOfOurs: boolean;
  /** Only the lease keeps this client from a lock that is free. */
  readonly isUnproven: boolean;
  enter(): void;
  /** Has the node watched now, where a holder's watch may otherwise be set a little later. */
  watch(): void;
  /** Has the node removed, however long that takes. Repeatable. */
  leave(released?: Released): void;
}

/** What the queue tells and asks a recipe. */
export interface Waiter {
  /** The call that the node is made for. */
  readonly acquisition: Acquisition;
  /** Nobody blocks the node, it is known to be there, and the lease is proven. */
  admitted(place: Place): void;
  /** For a try: somebody blocks the node. The waiter must leave. */
  turnedAway(): void;
  /** A holder has lost its grant. Anyone else must leave, and may join again. Null is for a create with no answer. */
  displaced(reason: RequeueReason | null): void;
  /** A holder has lost its grant. Anyone else must leave. */
  failed(failure: Failure, path?: string): void;
  /** A condition of the recipe's own, asked when nobody blocks the node. */
  mayEnter?(place: Place): boolean;
  /** Whether the node's order among ours was settled in another queue, so that it must be made in that order. */
  isOrderSettled?(place: Place): boolean;
  /** For a recipe that sends its own create. Called while that could go out in this queue. */
  createTogether?(): void;
  /** For a holder that serves callers of its own. Called in each decision, so also once its watch or lease is good. */
  stillHolds?(): void;
}
