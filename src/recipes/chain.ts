export interface Linked<Item> {
  previous: Item | null;
  next: Item | null;
}

/** A doubly linked list, so that any waiter can leave a long line at no cost. */
export class Chain<Item extends Linked<Item>> {
  first: Item | null = null;
  #last: Item | null = null;

  append(item: Item): void {
    item.previous = this.#last;
    if (this.#last) this.#last.next = item;
    else this.first = item;
    this.#last = item;
  }

  /** Does nothing if the item is not in the chain. */
  remove(item: Item): void {
    if (item.previous) item.previous.next = item.next;
    else if (this.first === item) this.first = item.next;
    else return;
    if (item.next) item.next.previous = item.previous;
    else this.#last = item.previous;
    item.previous = null;
    item.next = null;
  }
}
