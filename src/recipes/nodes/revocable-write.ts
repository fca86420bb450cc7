// A version keeps a late write off this client's next node at a path, but not off another session's, which starts at the
// same version. So at two hops such a write goes as a commit, whose attempt is cancelled first thing on the next connection.
import { ignore } from '../../client/callbacks.js';
import { Commit } from '../../client/commits/commit.js';
import { writesOf } from '../../client/commits/writes.js';
import type { Failure } from '../../client/errors.js';
import type { Link, LinkObserver, Priority, Recallable } from '../../client/link.js';
import type { MultiEntry } from '../../protocol/multi.js';

/** Whoever hears this reads the node again. */
const TAKEN_BACK: Failure = { code: 'BAD_VERSION', reason: 'the write was taken back', index: 0 };

/**
 * Like a request of `link.send`, the write belongs to one connection. It is never applied once the next has answered a read.
 * `sendPlainly` sends the same write. That is enough at one hop, and is all that a client with no receipt can do.
 */
export function sendRevocably(
  link: Link,
  ops: MultiEntry[],
  done: (failure: Failure | null) => void,
  sendPlainly: () => Recallable,
  priority: Priority = 'ordinary',
): Recallable {
  return link.lease.hasTwoHops ? new RevocableWrite(link, ops, done, sendPlainly, priority) : sendPlainly();
}

class RevocableWrite implements Recallable, LinkObserver {
  readonly connected = ignore;
  readonly expired = ignore;
  readonly closed = ignore;
  readonly #link: Link;
  readonly #commit: Commit;
  #plain: Recallable | undefined;
  /** `recalled`: too late, so its sender still hears. `dropped`: nobody hears. */
  #fate: 'wanted' | 'recalled' | 'dropped' = 'wanted';

  constructor(
    link: Link,
    ops: MultiEntry[],
    done: (failure: Failure | null) => void,
    sendPlainly: () => Recallable,
    priority: Priority,
  ) {
    const { committer } = writesOf(link);
    this.#link = link;
    this.#commit = new Commit(ops, link.sessionId, undefined, (failure) => {
      link.unobserve(this);
      if (this.#fate === 'dropped' || link.closedBy) return;
      if (!failure || failure.index !== undefined) done(failure);
      else if (this.#fate === 'recalled' || failure.code === 'THROTTLED') done(TAKEN_BACK);
      else this.#plain = sendPlainly();
    });
    this.#commit.priority = priority;
    // After the committer, which must have heard of a drop by the time that this does.
    link.observe(this);
    committer.start(this.#commit);
  }

  recall(): boolean {
    if (this.#plain) return this.#plain.recall();
    if (this.#hasEnded) return false;
    this.#withdraw();
    // An attempt that is out still gets its answer.
    if (!this.#hasEnded) this.#fate = 'recalled';
    return this.#hasEnded;
  }

  disconnected(): void {
    this.#link.unobserve(this);
    this.#withdraw();
  }

  get #hasEnded(): boolean {
    return this.#commit.state.kind === 'ended';
  }

  #withdraw(): void {
    this.#fate = 'dropped';
    writesOf(this.#link).committer.withdraw(this.#commit, TAKEN_BACK);
  }
}
