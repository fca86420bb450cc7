import { ignore } from '../callbacks.js';
import type { Failure } from '../errors.js';
import type { Link, LinkObserver } from '../link.js';
import type { Timer } from '../session/host.js';

type Fail = (failure: Failure) => void;

/** Gives work that waits outside the backlog the same limit as a call inside it: `connectTimeoutMs` of one outage. */
export class OutageDeadlines implements LinkObserver {
  readonly expired = ignore;
  readonly #link: Link;
  /** A timer runs only during an outage. */
  readonly #timers = new Map<Fail, Timer | undefined>();

  constructor(link: Link) {
    this.#link = link;
    link.observe(this);
  }

  add(fail: Fail): void {
    this.#timers.set(fail, this.#link.isConnected ? undefined : this.#startTimer(fail));
  }

  delete(fail: Fail): void {
    this.#timers.get(fail)?.cancel();
    this.#timers.delete(fail);
  }

  connected(): void {
    for (const [fail, timer] of this.#timers) {
      timer?.cancel();
      this.#timers.set(fail, undefined);
    }
  }

  disconnected(): void {
    for (const [fail, timer] of this.#timers) this.#timers.set(fail, timer ?? this.#startTimer(fail));
  }

  closed(failure: Failure): void {
    for (const fail of [...this.#timers.keys()]) this.#fail(fail, failure);
  }

  #startTimer(fail: Fail): Timer | undefined {
    const { host, connectTimeoutMs } = this.#link;
    if (connectTimeoutMs === Infinity) return undefined;
    return host.setTimer(() => this.#fail(fail, this.#link.whyNotConnected()), connectTimeoutMs);
  }

  #fail(fail: Fail, failure: Failure): void {
    this.delete(fail);
    fail(failure);
  }
}
