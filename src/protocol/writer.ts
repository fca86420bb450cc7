const SLAB_BYTES = 32 * 1024;
/** Up to this length, copying a string's characters is cheaper than the call into Node's encoder. */
const SHORT_STRING = 96;

export class FrameTooLargeError extends Error {
  override readonly name = 'FrameTooLargeError';
}

/**
 * Encodes frames back to back into one batch.
 *
 *     slab:  | taken earlier | finished frames | open frame | free |
 *                            ^ batchStart      ^ frameStart ^ offset
 *
 * A socket may keep a batch after write() returns, so taken bytes are never reused: a full slab is left to the collector.
 */
export class Writer {
  readonly #maxPayloadBytes: number;
  #slab = Buffer.alloc(0);
  #view = new DataView(this.#slab.buffer);
  #batchStart = 0;
  #frameStart = 0;
  #offset = 0;

  constructor(maxPayloadBytes: number = 2 ** 31 - 1) {
    this.#maxPayloadBytes = maxPayloadBytes;
  }

  /** The size of the batch so far. */
  get length(): number {
    return this.#offset - this.#batchStart;
  }

  /** Leaves room for the length, which is known only at the end. */
  beginFrame(): void {
    this.#frameStart = this.#offset;
    this.#reserve(4);
  }

  /** Fills in the length, which does not count itself. */
  endFrame(): void {
    this.#refuseOversized(0);
    this.#view.setInt32(this.#frameStart, this.#offset - this.#frameStart - 4);
  }

  take(): Buffer {
    const batch = this.#slab.subarray(this.#batchStart, this.#offset);
    this.#batchStart = this.#offset;
    return batch;
  }

  bool(value: boolean): void {
    const at = this.#reserve(1);
    this.#slab[at] = value ? 1 : 0;
  }

  int(value: number): void {
    const at = this.#reserve(4);
    this.#view.setInt32(at, value);
  }

  long(value: bigint): void {
    const at = this.#reserve(8);
    this.#view.setBigInt64(at, value);
  }

  millis(value: number): void {
    this.long(BigInt(value));
  }

  buffer(value: Uint8Array | null): void {
    this.int(value === null ? -1 : value.length);
    if (value === null) return;
    const at = this.#reserve(value.length);
    this.#slab.set(value, at);
  }

  string(value: string | null): void {
    if (value === null) {
      this.int(-1);
    } else if (value.length > SHORT_STRING || !this.#ascii(value)) {
      const length = Buffer.byteLength(value);
      this.int(length);
      const at = this.#reserve(length);
      this.#slab.write(value, at);
    }
  }

  vector<Item>(items: readonly Item[] | null, writeItem: (w: Writer, item: Item) => void): void {
    this.int(items === null ? -1 : items.length);
    for (const item of items ?? []) writeItem(this, item);
  }

  strings(items: readonly string[]): void {
    this.vector(items, (w, item) => w.string(item));
  }

  /** Writes the string if it is all ASCII, where a character is a byte. */
  #ascii(value: string): boolean {
    const at = this.#reserve(4 + value.length);
    const slab = this.#slab;
    let allBits = 0;
    for (let i = 0; i < value.length; i++) {
      const code = value.charCodeAt(i);
      allBits |= code;
      slab[at + 4 + i] = code;
    }
    if (allBits < 0x80) this.#view.setInt32(at, value.length);
    else this.#offset = at;
    return allBits < 0x80;
  }

  /** May replace the slab, so call it before reading `#slab` or `#view`. */
  #reserve(size: number): number {
    if (this.#offset + size > this.#slab.length) this.#grow(size);
    const at = this.#offset;
    this.#offset = at + size;
    return at;
  }

  #grow(size: number): void {
    this.#refuseOversized(size);
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, 2 * this.length + size + 256));
    this.#slab.copy(slab, 0, this.#batchStart, this.#offset);
    this.#frameStart -= this.#batchStart;
    this.#offset -= this.#batchStart;
    this.#batchStart = 0;
    this.#slab = slab;
    this.#view = new DataView(slab.buffer);
  }

  /** Takes the open frame back out of the batch, which stays valid. */
  #refuseOversized(bytesToCome: number): void {
    if (this.#offset + bytesToCome - this.#frameStart - 4 <= this.#maxPayloadBytes) return;
    this.#offset = this.#frameStart;
    throw new FrameTooLargeError(`the request is larger than the limit of ${this.#maxPayloadBytes} bytes`);
  }
}
