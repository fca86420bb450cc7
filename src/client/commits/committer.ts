// A multi that is applied exactly once, whatever happens to connections.
//
//   attempt            One multi writes "committed" to a receipt at version n, and then runs the operations.
//   its reply is lost  Write "cancelled" to the receipt at version n. Only one of the two writes can ever succeed,
//                      so the receipt at n + 1 says which did.
//   it was cancelled   The attempt cannot be applied now, however late it arrives. Attempt again.
//
// The outcome is decided by the version, and never inferred from the order in which requests were sent.
import { entry, type MultiEntry, multi } from '../../protocol/multi.js';
import { check, getData, setData } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';
import { type ErrorCode, type Failure, READ_ONLY, SESSION_ENDED } from '../errors.js';
import type { LinkObserver } from '../link.js';
import type { Session } from '../session/session.js';
import type { Commit } from './commit.js';
import type { OutageDeadlines } from './outage-deadlines.js';
import { type Receipt, Receipts, receiptRefusal } from './receipts.js';

const COMMITTED = Buffer.from('committed');
const CANCELLED = Buffer.from('cancelled');
const UUID_LENGTH = 36;
/** So many are no accident: the server hangs up on this very request. */
const MAX_HANG_UPS = 16;
/** The client's own refusals of a request, which it then never sends. */
const UNSENT: readonly ErrorCode[] = ['REQUEST_TOO_LARGE', 'SESSION_FULL'];

const HUNG_UP: Failure = {
  code: 'CONNECT_FAILED',
  reason: `the server hung up on it ${MAX_HANG_UPS} times, and nothing was applied; is maxRequestBytes over its jute.maxbuffer?`,
};

function undecided(why: string, code: 'CONNECTION_LOSS' | 'CLOSED' = 'CONNECTION_LOSS'): Failure {
  return { code, reason: `${why} while an attempt was unanswered, so it may or may not have been applied` };
}

export class Committer implements LinkObserver {
  readonly #session: Session;
  readonly #deadlines: OutageDeadlines;
  /** For a receipt or for a connection, oldest first. */
  readonly #waiting = new Set<Commit>();
  /** Those that have a receipt, in the order in which they got it. */
  readonly #active = new Set<Commit>();
  /** Null until this session's first commit. */
  #receipts: Receipts | null = null;
  /** Those behind a request that ends a connection are lost with it, so only the first of them is blamed. */
  #isLossBlamed = false;

  constructor(session: Session, deadlines: OutageDeadlines) {
    this.#session = session;
    this.#deadlines = deadlines;
    session.observe(this);
    // Ahead of all that waits, so that no later read, write or release can come before a late attempt.
    session.dispatcher.onAttach = (): void => {
      for (const commit of this.#active)
        if (commit.state.kind === 'deciding') this.#decide(commit, commit.state.receipt);
    };
  }

  /** `done` may be called before this returns. */
  start(commit: Commit): void {
    const session = this.#session;
    commit.fence?.started(commit);
    const hasEnded = commit.sessionId !== null && !session.dispatcher.isLive(commit.sessionId);
    const refusal = session.closedBy ?? (session.isReadOnly ? READ_ONLY : hasEnded ? SESSION_ENDED : null);
    const receipt = !refusal && session.isConnected && this.#waiting.size === 0 && this.#receipts?.take();
    if (receipt) {
      this.#confirm(commit, receipt);
      return;
    }
    const failure = refusal ?? this.#checkSize(commit);
    if (failure) this.#end(commit, failure);
    else this.#wait(commit);
    this.#serve();
  }

  /** Ends the commit with `failure`, unless an attempt is out. That one is still decided, and is the last. */
  withdraw(commit: Commit, failure: Failure): void {
    const { state } = commit;
    commit.lastWord = failure;
    if (state.kind === 'deciding' || (state.kind === 'attempting' && !state.sending.recall())) return;
    if ('receipt' in state) this.#receipts?.giveBack(state.receipt);
    this.#end(commit, failure);
    this.#serve();
  }

  connected(): void {
    this.#serve();
  }

  disconnected(): void {
    this.#isLossBlamed = false;
    for (const commit of [...this.#active]) {
      const { state } = commit;
      if (state.kind === 'attempting' && !state.sending.recall()) {
        commit.state = { kind: 'deciding', receipt: state.receipt };
      } else if (state.kind === 'attempting' || state.kind === 'confirming') {
        this.#receipts?.giveBack(state.receipt);
        this.#wait(commit);
      }
    }
  }

  expired(): void {
    this.#receipts = null;
    for (const commit of [...this.#active]) this.#end(commit, undecided('the session ended'));
    for (const commit of [...this.#waiting]) if (commit.sessionId !== null) this.#end(commit, SESSION_ENDED);
  }

  closed(failure: Failure): void {
    for (const commit of [...this.#active]) {
      // Not the code of the close, such as AUTH_FAILED, which would say that nothing was applied.
      this.#end(commit, commit.state.kind === 'confirming' ? failure : undecided(failure.reason, 'CLOSED'));
    }
    for (const commit of [...this.#waiting]) this.#end(commit, failure);
  }

  /** A commit that can never be sent is refused before it waits, or has a receipt made. */
  #checkSize(commit: Commit): Failure | null {
    const { ephemerals, dispatcher } = this.#session;
    const receipt = { path: ephemerals.ledger.receiptPrefix + '-'.repeat(UUID_LENGTH), version: 0 };
    return dispatcher.backlog.checkSize(multi, { ops: attemptOf(commit, receipt) });
  }

  #wait(commit: Commit): void {
    commit.state = { kind: 'waiting' };
    this.#active.delete(commit);
    this.#waiting.add(commit);
    commit.giveUp ??= (failure): void => this.#end(commit, failure);
    this.#deadlines.add(commit.giveUp);
  }

  #stopWaiting(commit: Commit): void {
    if (this.#waiting.delete(commit) && commit.giveUp) this.#deadlines.delete(commit.giveUp);
  }

  #serve(): void {
    if (!this.#session.isConnected || (this.#waiting.size === 0 && !this.#receipts)) return;
    this.#receipts ??= new Receipts(this.#session, {
      supplied: () => this.#serve(),
      refused: (failure) => {
        for (const commit of [...this.#waiting]) this.#end(commit, failure);
      },
    });
    for (const commit of this.#waiting) {
      const receipt = this.#receipts.take();
      if (!receipt) break;
      this.#stopWaiting(commit);
      this.#confirm(commit, receipt);
    }
    this.#receipts.provideFor(this.#waiting.size);
  }

  #confirm(commit: Commit, receipt: Receipt): void {
    const confirming = { kind: 'confirming', receipt } as const;
    commit.state = confirming;
    this.#active.add(commit);
    if (!commit.fence) this.#attempt(commit, receipt);
    else {
      commit.fence.confirm((refusal) => {
        if (commit.state !== confirming) return;
        if (refusal) this.withdraw(commit, refusal);
        else this.#attempt(commit, receipt);
      });
    }
  }

  #attempt(commit: Commit, receipt: Receipt): void {
    const onReply = (failure: Failure | null): void => {
      // The refusal of an unsent request comes from a microtask, when the commit may have been withdrawn.
      if (commit.state.kind !== 'attempting') return;
      this.#answered(commit, receipt, failure);
      this.#serve();
    };
    const sending = this.#session.send(multi, { ops: attemptOf(commit, receipt) }, onReply, undefined, commit.priority);
    commit.state = { kind: 'attempting', receipt, sending };
  }

  #answered(commit: Commit, receipt: Receipt, failure: Failure | null): void {
    const receipts = this.#receipts as Receipts;
    if (failure && failure.index === undefined && !UNSENT.includes(failure.code)) {
      // Such an error does not say what the multi did.
      commit.lastWord ??= failure;
      this.#decide(commit, receipt);
    } else if (failure?.index === 0) {
      receipts.discard(receipt);
      // Someone has deleted or changed it. But if a new one cannot be written, the next could not be either.
      const isSpoilt = failure.code === 'NO_NODE' || failure.code === 'BAD_VERSION' || receipt.version > 0;
      if (isSpoilt) this.#attemptAgain(commit);
      else this.#end(commit, receiptRefusal(failure));
    } else {
      if (!failure) receipt.version++;
      receipts.giveBack(receipt);
      this.#end(commit, failure && locate(failure, commit));
    }
  }

  /** It starts over on each connection until it has an answer, however long that takes. */
  #decide(commit: Commit, receipt: Receipt): void {
    commit.state = { kind: 'deciding', receipt };
    const { dispatcher } = this.#session;
    const { path, version } = receipt;
    const cancel = { path, data: CANCELLED, version };
    let cancelFailure: Failure | null;
    dispatcher.sendFirst(setData, cancel, (failure) => {
      cancelFailure = failure;
    });
    dispatcher.sendFirst(getData, { path, watch: false }, (failure, node) => {
      const isIntact = cancelFailure?.code === 'BAD_VERSION' && !failure && node.stat.version === version + 1;
      this.#decided(commit, receipt, cancelFailure ? (isIntact ? node.data : null) : CANCELLED);
      this.#serve();
    });
  }

  #decided(commit: Commit, receipt: Receipt, verdict: Buffer | null): void {
    const receipts = this.#receipts as Receipts;
    const isCommitted = verdict?.equals(COMMITTED);
    if (!isCommitted && !verdict?.equals(CANCELLED)) {
      receipts.discard(receipt);
      this.#end(commit, undecided('someone deleted or changed its receipt'));
      return;
    }
    receipt.version++;
    receipts.giveBack(receipt);
    if (isCommitted) this.#end(commit, null);
    else {
      if (!this.#isLossBlamed && ++commit.hangUps >= MAX_HANG_UPS) commit.lastWord ??= HUNG_UP;
      this.#isLossBlamed = true;
      this.#attemptAgain(commit);
    }
  }

  #attemptAgain(commit: Commit): void {
    if (commit.lastWord) this.#end(commit, commit.lastWord);
    else this.#wait(commit);
  }

  #end(commit: Commit, failure: Failure | null): void {
    if (commit.state.kind === 'ended') return;
    commit.state = { kind: 'ended' };
    this.#stopWaiting(commit);
    this.#active.delete(commit);
    commit.done(failure);
    commit.fence?.ended(commit);
  }
}

function attemptOf({ fence, ops }: Commit, { path, version }: Receipt): MultiEntry[] {
  const checks = fence?.paths.map((node) => entry(check, { path: node, version: ANY_VERSION })) ?? [];
  return [entry(setData, { path, data: COMMITTED, version }), ...checks, ...ops];
}

/** Counts the `index` from the caller's first operation. Before that come the receipt and the fence. */
function locate(failure: Failure, { fence }: Commit): Failure {
  if (failure.index === undefined) return failure;
  const index = failure.index - 1 - (fence?.paths.length ?? 0);
  if (index >= 0) return { ...failure, index };
  if (failure.code === 'NO_NODE') return { code: 'LOCK_LOST', reason: 'its node is gone, so nothing was applied' };
  return { code: failure.code, reason: `the grant's node cannot be checked: ${failure.reason}; nothing was applied` };
}
