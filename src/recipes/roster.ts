// When one client has many waiters in a deep queue, a listing for each of them would make the queue's cost quadratic.
// But nobody can enter ahead of a live node, so one listing names everyone who can ever be ahead of the waiters that
// it shows. Once one of them holds, all before it are gone, and the next need only ask after the few names in between.
import type { Link } from '../client/link.js';
import { childOf } from '../client/paths.js';
import { exists } from '../protocol/operations.js';

/** A roster costs a string for each name and a sort, which must be shared among this many waiters to be worth it. */
export const ROSTER_MIN_WAITERS = 32;
/** Asking after one node costs about as much as this many names in a listing. */
const NAMES_PER_QUESTION = 32;

export interface RosterEntry {
  readonly sequence: number;
  readonly name: string;
  readonly isPlain: boolean;
}

export class Roster {
  readonly #entries: RosterEntry[];
  /** Every entry before this one is gone. */
  #start = 0;

  constructor(entries: RosterEntry[]) {
    this.#entries = entries.sort((a, b) => a.sequence - b.sequence);
  }

  /** One of the roster's own waiters has been granted. */
  granted(sequence: number): void {
    while ((this.#entries[this.#start]?.sequence ?? Infinity) < sequence) this.#start++;
  }

  /** Everyone who may still be ahead, nearest first, or null if a listing would be the cheaper or the safer way. */
  ahead(sequence: number, ownName: string): string[] | null {
    const most = (this.#entries.length - this.#start) / NAMES_PER_QUESTION;
    const names: string[] = [];
    for (let index = this.#start; ; index++) {
      const entry = this.#entries[index];
      if (!entry || entry.sequence > sequence) return names.reverse();
      if (!entry.isPlain || names.length >= most) return null;
      if (entry.name !== ownName) names.push(entry.name);
    }
  }
}

/** Calls back with those of the children that are still there, in the same order. An unreadable one counts as there. */
export function findSurvivors(
  link: Link,
  directory: string,
  names: string[],
  done: (survivors: string[]) => void,
): void {
  const survivors: string[] = [];
  let unanswered = names.length;
  if (unanswered === 0) done(survivors);
  for (const name of names) {
    link.send(exists, { path: childOf(directory, name), watch: false }, (failure) => {
      if (failure?.code !== 'NO_NODE') survivors.push(name);
      if (--unanswered === 0) done(survivors);
    });
  }
}
