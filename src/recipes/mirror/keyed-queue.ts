/** A FIFO with at most one item for each key. An item that is replaced keeps its place. */
export class KeyedQueue<Item> {
  readonly #items = new Map<string, Item>();
  /** Stays ahead of the items that were taken. A fresh iterator would step over all of their holes each time. */
  #cursor = this.#items.keys();
  /** The key that the cursor gave last, while it is still queued. */
  #first: string | undefined;

  get size(): number {
    return this.#items.size;
  }

  get(key: string): Item | undefined {
    return this.#items.get(key);
  }

  set(key: string, item: Item): void {
    this.#items.set(key, item);
  }

  peek(): Item | undefined {
    if (this.#items.size === 0) return undefined;
    this.#first ??= this.#cursor.next().value as string;
    return this.#items.get(this.#first);
  }

  shift(): Item | undefined {
    const item = this.peek();
    if (this.#first !== undefined) this.#items.delete(this.#first);
    this.#first = undefined;
    return item;
  }

  delete(key: string): void {
    if (!this.#items.delete(key)) return;
    // An iterator that is never moved keeps alive every table that its map has outgrown.
    this.#cursor = this.#items.keys();
    this.#first = undefined;
  }

  /** Removes and returns every item, oldest first. */
  drain(): Item[] {
    const items = [...this.#items.values()];
    this.#items.clear();
    this.#cursor = this.#items.keys();
    this.#first = undefined;
    return items;
  }
}
