import type { Failure } from '../../client/errors.js';
import type { Acquisition } from '../acquisition.js';
import { type Holder, lossFor, lossOf } from '../grant.js';
import type { RequeueReason } from '../lock-report.js';
import { isTaken, placeFor } from './join.js';
import type { Place, Waiter } from './place.js';
import type { Rule } from './rule.js';

/** One acquire that needs one node, from joining the queue of `directory`, a server path, to its release. */
export function takeTurn(directory: string, rule: Rule, acquisition: Acquisition): void {
  if (acquisition.isTry && isTaken(acquisition.link, directory, rule)) acquisition.decline();
  else new Turn(directory, rule, acquisition).join();
}

class Turn implements Waiter {
  readonly acquisition: Acquisition;
  readonly #directory: string;
  readonly #rule: Rule;
  #place!: Place;
  #holder: Holder | undefined;

  constructor(directory: string, rule: Rule, acquisition: Acquisition) {
    this.acquisition = acquisition;
    this.#directory = directory;
    this.#rule = rule;
    acquisition.withdraw = (): void => this.#place.leave();
  }

  join(): void {
    this.#place = placeFor(this, this.#directory, this.#rule);
    this.acquisition.standing = this.#place;
    this.#place.enter();
  }

  admitted(place: Place): void {
    this.#holder = this.acquisition.grant(place.path, place.czxid, (released) => place.leave(released));
  }

  turnedAway(): void {
    this.#place.leave(() => this.acquisition.decline());
  }

  displaced(reason: RequeueReason | null): void {
    if (this.#holder) {
      this.#holder.lose(lossFor(reason));
      return;
    }
    if (reason) this.acquisition.report.requeued(reason);
    this.#place.leave();
    this.join();
  }

  failed(failure: Failure, path?: string): void {
    if (this.#holder) this.#holder.lose(lossOf(failure, this.acquisition.link));
    else this.acquisition.fail(failure, path);
  }
}
