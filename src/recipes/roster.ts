import { CLOSED, type Failure } from '../client/errors.js';
import { type Link, oncePerLink } from '../client/link.js';
import { type Holder, LOSS } from './grant.js';

/** Who waits for, holds or works under a lock on one client, so that closing the client can stop them in good order. */
export class Roster {
  readonly waiters = new Set<{ fail(failure: Failure): void }>();
  readonly holders = new Set<Holder>();
  #callbacks = 0;
  #onIdle: (() => void) | undefined;

  static readonly of = oncePerLink((link) => new Roster(link));

  private constructor(link: Link) {
    link.whenClosing(() => this.#drain());
  }

  /** A callback of `withLock` or `run` is about to start. Closing waits for its `callbackEnded`. */
  callbackBegan(): void {
    this.#callbacks++;
  }

  callbackEnded(): void {
    if (--this.#callbacks === 0) this.#onIdle?.();
  }

  #drain(): Promise<void> | undefined {
    // With nothing to wait for the session ends at once. That tells everyone, and takes all the nodes in one request.
    if (this.#callbacks === 0) return undefined;
    // From the back, so that no waiter moves up only to leave too.
    for (const waiter of [...this.waiters].reverse()) waiter.fail(CLOSED);
    for (const holder of this.holders) holder.lose(LOSS.closed);
    return new Promise((resolve) => {
      this.#onIdle = resolve;
    });
  }
}
