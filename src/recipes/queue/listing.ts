import { nameOf } from '../../client/paths.js';
import type { NameVisitor } from '../../protocol/reader.js';
import type { NameMatcher } from './layouts.js';
import type { Line } from './line.js';

/** Another client's node. */
export interface Other {
  readonly name: string;
  readonly sequence: number;
  readonly isReader: boolean;
  /** Its owner may add a reader with the same number before it goes. */
  readonly mayDowngrade: boolean;
}

interface Contender extends Other {
  isOurs: boolean;
}

type Named = Pick<Other, 'name' | 'sequence'>;

/** One pass over a directory's children. Only the contenders up to our last node become strings. */
export class Listing implements NameVisitor {
  /** How many children there are, contenders or not. */
  size = 0;
  /** Some contender's number is negative, and other clients will sort it first. */
  isOverflowed = false;
  /** Read only for a keyed lock, whose names come again in a new directory. */
  directoryCzxid: bigint | null = null;
  /** They are found by their numbers, since hashing their names would cost more than reading them. */
  readonly #contenders: Contender[] = [];
  #isSorted = true;
  readonly #matcher: NameMatcher;
  readonly #line: Line;

  /** What a listing would have shown at the moment when this node was made together with its directory. */
  static ofOnly({ name, czxid }: Named & { czxid: bigint }, matcher: NameMatcher, line: Line): Listing {
    const listing = new Listing(matcher, line);
    const bytes = Buffer.from(name);
    listing.visit(bytes, 0, bytes.length);
    if (matcher.isKeyed) listing.directoryCzxid = czxid;
    return listing;
  }

  constructor(matcher: NameMatcher, line: Line) {
    this.#matcher = matcher;
    this.#line = line;
  }

  visit(bytes: Buffer, start: number, end: number): void {
    this.size++;
    const role = this.#matcher.match(bytes, start, end);
    if (!role) return;
    const { sequence, mayDowngrade } = this.#matcher;
    if (sequence < 0) this.isOverflowed = true;
    // Every create that went before this listing has had its reply by now.
    else if (sequence <= (this.#line.live.last?.sequence ?? -1)) {
      const name = bytes.toString('utf8', start, end);
      this.#contenders.push({ name, sequence, isReader: role === 'reader', mayDowngrade, isOurs: false });
      this.#isSorted = this.#contenders.length === 1;
    }
  }

  /** Whether the directory was made after this node, which has therefore gone, whatever the names say. */
  postdates({ czxid }: { czxid: bigint }): boolean {
    return this.directoryCzxid !== null && czxid < this.directoryCzxid;
  }

  /** Takes a node of ours out of the listing. False if it is not there. */
  claim(node: Named): boolean {
    const contender = this.#find(node);
    if (contender) contender.isOurs = true;
    return contender !== undefined;
  }

  claimPath(path: string): void {
    const name = nameOf(path);
    if (this.#matcher.matchName(name)) this.claim({ name, sequence: this.#matcher.sequence });
  }

  /** The unclaimed contenders up to this number, the last one first. */
  othersThrough(last: number): Other[] {
    return this.#lastFirst().filter(({ isOurs, sequence }) => !isOurs && sequence <= last);
  }

  #find({ name, sequence }: Named): Contender | undefined {
    const contenders = this.#lastFirst();
    let low = 0;
    for (let high = contenders.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((contenders[middle] as Contender).sequence > sequence) low = middle + 1;
      else high = middle;
    }
    // A writer that downgrades has two nodes with one number.
    for (; low < contenders.length; low++) {
      const contender = contenders[low] as Contender;
      if (contender.sequence !== sequence) break;
      if (contender.name === name && !contender.isOurs) return contender;
    }
    return undefined;
  }

  #lastFirst(): Contender[] {
    if (!this.#isSorted) this.#contenders.sort((a, b) => b.sequence - a.sequence);
    this.#isSorted = true;
    return this.#contenders;
  }
}
