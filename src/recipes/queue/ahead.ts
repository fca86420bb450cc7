// What is known of the other clients' nodes that may still stand before ours.
//
// Numbers only rise, so a listing that shows our node lists everyone who can ever be ahead of it. From then on the
// list only shrinks, and the event that empties it is the grant. There is one exception: a Curator writer that
// downgrades adds a reader with its own number. When such a writer goes, all is forgotten and listed again.
import type { Listing, Other } from './listing.js';
import type { OwnNode } from './own-node.js';

export class Ahead {
  /** A node in the way has gone, so those before it, which nobody watches, may well have gone too. */
  isStale = false;
  /** How many children the latest listing had, which is about what the next would cost. */
  listingSize = 0;

  /** Every contender up to this number is ours or is in one of the lists. Negative while nothing is known. */
  #knownThrough = -1;
  /** Those that no first waiter of ours has reached yet, the last one first. */
  #behind: Other[] = [];
  /** Those before our first waiter, in order, and the ones among them that are not readers. */
  #before: Other[] = [];
  #writersBefore: Other[] = [];

  /** How many there are, at most. Infinite while nothing is known. */
  get count(): number {
    return this.#knownThrough < 0 ? Infinity : this.#behind.length + this.#before.length;
  }

  /** Whether our nodes after the last one that is covered span more numbers than those up to it, and at least `least`. */
  isHalfKnown(front: OwnNode, last: OwnNode, least: number): boolean {
    return last.sequence - this.#knownThrough >= Math.max(this.#knownThrough - front.sequence, least);
  }

  covers(node: OwnNode): boolean {
    return node.sequence <= this.#knownThrough;
  }

  /** The nodes that block our first waiter, the nearest last. The waiter must be covered. */
  blockersOf(front: OwnNode): readonly Other[] {
    for (let next = this.#behind.at(-1); next && next.sequence <= front.sequence; next = this.#behind.at(-1)) {
      this.#behind.pop();
      this.#before.push(next);
      if (!next.isReader) this.#writersBefore.push(next);
    }
    return front.rule.mode === 'shared' ? this.#writersBefore : this.#before;
  }

  learn(listing: Listing, knownThrough: number): void {
    this.forget();
    this.#behind = listing.othersThrough(knownThrough);
    this.#knownThrough = knownThrough;
    this.listingSize = listing.size;
  }

  /**
   * Whether the node needs no listing, because it has the next number after one of ours that is covered. Readers do
   * without this while they can come in crowds, since one listing admits them all.
   */
  isNextInTurn(node: OwnNode): boolean {
    const isNext = node.previous?.sequence === this.#knownThrough && node.sequence === this.#knownThrough + 1;
    return isNext && (node.rule.mode !== 'shared' || node.site.link.ephemerals.isPastHalf);
  }

  /** Numbers restart with the directory. The earlier node's watch shows that it was there when the later was made. */
  extendFrom(first: OwnNode | null): void {
    for (let node = first; node?.previous?.isWatched && this.isNextInTurn(node); node = node.next) this.#knownThrough++;
  }

  strike(name: string): void {
    const other = takeOut(this.#before, name);
    if (!other) return;
    if (!other.isReader) takeOut(this.#writersBefore, name);
    this.isStale = this.#before.length > 0;
    if (other.mayDowngrade) this.forget();
  }

  forget(): void {
    if (this.#knownThrough < 0) return;
    this.#knownThrough = -1;
    this.#behind = [];
    this.#before = [];
    this.#writersBefore = [];
    this.isStale = false;
  }
}

/** In place, and from the end. On the way to a grant, `findLast` and `splice` cost several times as much. */
function takeOut(others: Other[], name: string): Other | undefined {
  let index = others.length - 1;
  while (index >= 0 && (others[index] as Other).name !== name) index--;
  if (index < 0) return undefined;
  const other = others[index];
  for (; index < others.length - 1; index++) others[index] = others[index + 1] as Other;
  others.pop();
  return other;
}
