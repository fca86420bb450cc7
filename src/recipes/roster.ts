// When one client has many waiters in a deep queue, a listing for each of them would make the queue's cost quadratic.
// But nobody can enter ahead of a live node, so one listing names everyone who can ever be ahead of the waiters that
// it shows. A name is struck off only once it is known to be gone, and a waiter asks after the few that are left.
import type { Link } from '../client/link.js';
import { childOf } from '../client/paths.js';
import { exists } from '../protocol/operations.js';
import { Chain, type Linked } from './chain.js';

/** A roster costs a string for each name and a sort, which must be shared among this many waiters to be worth it. */
export const ROSTER_MIN_WAITERS = 32;
/** Asking after one node costs about as much as this many names in a listing. */
const NAMES_PER_QUESTION = 128;
/** With many ahead, it is enough to find three of the nearest: two to watch, and one to show that there are more. */
const NEAREST_FEW = 8;

export interface RosterEntry {
  readonly sequence: number;
  readonly name: string;
  readonly isPlain: boolean;
}

interface Place extends RosterEntry, Linked<Place> {}

export class Roster {
  readonly #link: Link;
  readonly #directory: string;
  readonly #order = new Chain<Place>();
  readonly #places = new Map<string, Place>();

  constructor(link: Link, directory: string, entries: RosterEntry[]) {
    this.#link = link;
    this.#directory = directory;
    for (const entry of entries.sort((a, b) => a.sequence - b.sequence)) {
      const place: Place = { ...entry, previous: null, next: null };
      this.#order.append(place);
      this.#places.set(place.name, place);
    }
  }

  /** One of the roster's own waiters has been granted, so everyone before it is gone. */
  granted(name: string): void {
    const own = this.#places.get(name);
    while (own?.previous) this.#strike(own.previous);
  }

  /** The two names nearest ahead, if there may be more behind them. Either may be gone, which watching it will show. */
  nearestOfMany(name: string): string[] | null {
    const nearest = this.#places.get(name)?.previous;
    const second = nearest?.previous;
    return nearest?.isPlain && second?.isPlain && second.previous ? [nearest.name, second.name] : null;
  }

  /**
   * Gives the contenders still ahead of `name`, nearest first: all of them, or else at least three.
   * Gives null if only a listing can tell.
   */
  findAhead(name: string, done: (ahead: string[] | null) => void): void {
    const own = this.#places.get(name);
    const most = Math.max(NEAREST_FEW, this.#places.size / NAMES_PER_QUESTION);
    const candidates: Place[] = [];
    let further = own?.previous;
    for (; further && candidates.length < most; further = further.previous) candidates.push(further);
    const isEveryone = !further;
    const asked = isEveryone ? candidates : candidates.slice(0, NEAREST_FEW);
    // A writer may have added a reader that this roster does not have, so its going proves nothing.
    if (!own || own.next?.sequence === own.sequence || asked.some(({ isPlain }) => !isPlain)) done(null);
    else this.#askAfter(asked, (ahead) => done(isEveryone || ahead.length > 2 ? ahead : null));
  }

  /** An unreadable node counts as there. */
  #askAfter(places: Place[], done: (survivors: string[]) => void): void {
    const survivors: string[] = [];
    let unanswered = places.length;
    if (unanswered === 0) done(survivors);
    for (const place of places) {
      this.#link.send(exists, { path: childOf(this.#directory, place.name), watch: false }, (failure) => {
        if (failure?.code === 'NO_NODE') this.#strike(place);
        else survivors.push(place.name);
        if (--unanswered === 0) done(survivors);
      });
    }
  }

  #strike(place: Place): void {
    this.#order.remove(place);
    this.#places.delete(place.name);
  }
}
