import { ignore } from '../client/callbacks.js';
import type { Failure } from '../client/errors.js';
import type { Link, LinkObserver } from '../client/link.js';
import type { Acquisition } from './acquisition.js';
import { PerLink } from './per-link.js';

const lines = new PerLink<CallbackLine>();

/**
 * The `withLock` calls of one identity on one OwnerLock. The lock itself would let them all in together, so they go to
 * it one at a time, in the order of their arrival. Each is an acquire of its own, and outwaits the loss of the one before.
 */
export class CallbackLine implements LinkObserver {
  readonly #link: Link;
  readonly #id: string;
  /** Each with its way of asking for the lock. */
  readonly #waiting = new Map<Acquisition, () => void>();
  /** It also yields what is added later. A new one for each turn would first pass over all that has been deleted. */
  readonly #arrivals = this.#waiting.entries();

  /** Calls `contend` when no earlier call with this id is still asking for the lock or holding it. */
  static join(id: string, acquisition: Acquisition, contend: () => void): void {
    const line = lines.get(acquisition.link, id);
    if (!line) new CallbackLine(acquisition.link, id).#serve(acquisition, contend);
    else if (acquisition.isTry) acquisition.decline();
    else {
      line.#waiting.set(acquisition, contend);
      acquisition.withdraw = (): void => void line.#waiting.delete(acquisition);
    }
  }

  private constructor(link: Link, id: string) {
    this.#link = link;
    this.#id = id;
    lines.add(link, id, this);
  }

  #serve(acquisition: Acquisition, contend: () => void): void {
    this.#waiting.delete(acquisition);
    acquisition.whenOver = (): void => {
      const next = this.#arrivals.next().value;
      if (next) this.#serve(...next);
      else lines.remove(this.#link, this.#id, this);
    };
    contend();
  }

  readonly connected = ignore;
  readonly disconnected = ignore;
  readonly expired = ignore;

  closed(failure: Failure): void {
    for (const acquisition of this.#waiting.keys()) acquisition.fail(failure);
  }
}
