import type { MultiEntry } from '../../protocol/multi.js';
import type { Failure } from '../errors.js';
import type { Priority, Sending } from '../link.js';
import type { Receipt } from './receipts.js';

/** Ties commits to nodes of the caller's own: an attempt is applied only while all of them exist. */
export interface Fence {
  readonly sessionId: bigint;
  /** Server paths. */
  readonly paths: readonly string[];
  /** Why nothing new may start, once that is so. */
  readonly refusal: Failure | null;
  /** Comes before each attempt. It may ask the server, and need not answer if the connection drops. */
  confirm(done: (refusal: Failure | null) => void): void;
  /** What a failure means to the owner of the nodes. */
  explain(failure: Failure): Failure;
  started(commit: Commit): void;
  /** The commit is decided, or never will be. */
  ended(commit: Commit): void;
}

export type CommitState =
  | { readonly kind: 'waiting' | 'ended' }
  /** The fence is being asked. */
  | { readonly kind: 'confirming'; readonly receipt: Receipt }
  | { readonly kind: 'attempting'; readonly receipt: Receipt; readonly sending: Sending }
  /** The attempt may have been applied, or may yet be. */
  | { readonly kind: 'deciding'; readonly receipt: Receipt };

/** One set of operations on its way to being applied once. Only the Committer changes it. */
export class Commit {
  readonly ops: readonly MultiEntry[];
  /** The session that it belongs to, or null if it may go on into a new one. */
  readonly sessionId: bigint | null;
  readonly fence: Fence | undefined;
  /** A failure has an `index` only if one of `ops` failed. */
  readonly done: (failure: Failure | null) => void;
  priority: Priority = 'ordinary';
  state: CommitState = { kind: 'waiting' };
  /** Once this is set, an attempt that turns out not to be applied is the last, and the commit fails with this. */
  lastWord: Failure | undefined;
  /** Connections that ended with this commit's attempt as the first that the server did not run. */
  hangUps = 0;
  /** Its entry among the outage deadlines, while it waits. */
  giveUp: ((failure: Failure) => void) | undefined;

  constructor(ops: readonly MultiEntry[], sessionId: bigint | null, fence: Fence | undefined, done: Commit['done']) {
    this.ops = ops;
    this.sessionId = sessionId;
    this.fence = fence;
    this.done = done;
  }
}
