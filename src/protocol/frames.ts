import { ProtocolError, Reader } from './reader.js';

const NOTHING = Buffer.alloc(0);

export function overLimit(length: number, limit: number): string {
  return `a frame of ${length} bytes is over the receive limit of ${limit} (maxResponseBytes)`;
}

/** A reply's header, which says whose the frame is. */
const HEAD_BYTES = 16;

/** What to do about frames that are over the limit. */
export interface LargeFrames {
  /** If not, the stream is broken, and there is no need to wait for more of it. */
  isPossible(length: number): boolean;
  /** Given the frame's first 16 bytes. It may also throw. */
  judge(length: number, head: Reader): 'read' | 'skip';
}

/**
 * Cuts a byte stream into frames: a 4-byte length, then that many bytes.
 * A frame that lies within one chunk is read where it is. Only a frame that spans chunks is copied.
 */
export class FrameSplitter {
  readonly #maxPayloadBytes: number;
  readonly #onFrame: (payload: Reader) => void;
  readonly #large: LargeFrames | undefined;
  readonly #reader = new Reader(NOTHING);
  /** The start of a frame, length included, whose end has not arrived. */
  #partial = NOTHING;
  #partialLength = 0;
  /** What is still to come of a frame that is being skipped. */
  #bytesToSkip = 0;

  /** The reader handed to `onFrame` is only valid during the call. Without `large`, a frame over the limit is an error. */
  constructor(maxPayloadBytes: number, onFrame: (payload: Reader) => void, large?: LargeFrames) {
    this.#maxPayloadBytes = maxPayloadBytes;
    this.#onFrame = onFrame;
    this.#large = large;
  }

  get isMidFrame(): boolean {
    return this.#partialLength > 0 || this.#bytesToSkip > 0;
  }

  /** How much has been kept of a frame whose end has not arrived. */
  get partialLength(): number {
    return this.#partialLength;
  }

  /** That frame's payload so far. */
  peek(): Reader {
    return new Reader(this.#partial, Math.min(4, this.#partialLength), this.#partialLength);
  }

  /** Keeps no part of `chunk`, so the caller may read into it again. */
  push(chunk: Buffer, length: number = chunk.length): void {
    for (let at = 0; at < length; ) {
      const size = this.isMidFrame || length - at < 4 ? Infinity : this.#frameSize(chunk, at);
      if (at + size <= length && size <= 4 + this.#maxPayloadBytes) {
        this.#deliver(chunk, at, at + size);
        at += size;
      } else at = this.#bytesToSkip > 0 ? this.#skip(at, length) : this.#continuePartial(chunk, at, length);
    }
  }

  /** Like the next two methods, it returns the offset of the first byte that it did not use. */
  #skip(start: number, end: number): number {
    const count = Math.min(this.#bytesToSkip, end - start);
    this.#bytesToSkip -= count;
    return start + count;
  }

  #continuePartial(chunk: Buffer, start: number, end: number): number {
    let at = this.#fillTo(4, chunk, start, end);
    if (this.#partialLength < 4) return at;
    const size = this.#frameSize(this.#partial, 0);
    if (size > 4 + this.#maxPayloadBytes && this.#partialLength < 4 + HEAD_BYTES) {
      at = this.#fillTo(4 + HEAD_BYTES, chunk, at, end);
      if (this.#partialLength < 4 + HEAD_BYTES) return at;
      if (this.#large?.judge(size - 4, this.peek()) === 'skip') {
        this.#bytesToSkip = size - this.#takePartial().length;
        return at;
      }
    }
    at = this.#fillTo(size, chunk, at, end);
    if (this.#partialLength === size) this.#deliver(this.#takePartial(), 0, size);
    return at;
  }

  #fillTo(size: number, chunk: Buffer, start: number, end: number): number {
    const count = Math.min(size - this.#partialLength, end - start);
    if (count <= 0) return start;
    const needed = this.#partialLength + count;
    if (needed > this.#partial.length) {
      // Doubling keeps the copying linear, and memory follows the bytes that came, not the length they claim.
      const grown = Buffer.allocUnsafe(Math.min(size, 2 * needed));
      this.#partial.copy(grown, 0, 0, this.#partialLength);
      this.#partial = grown;
    }
    this.#partialLength += chunk.copy(this.#partial, this.#partialLength, start, start + count);
    return start + count;
  }

  #takePartial(): Buffer {
    const bytes = this.#partial.subarray(0, this.#partialLength);
    this.#partial = NOTHING;
    this.#partialLength = 0;
    return bytes;
  }

  #frameSize(bytes: Buffer, at: number): number {
    const length = bytes.readInt32BE(at);
    if (length < 0) throw new ProtocolError(`a frame has the negative length ${length}`);
    if (length > this.#maxPayloadBytes && !this.#large?.isPossible(length))
      throw new ProtocolError(overLimit(length, this.#maxPayloadBytes));
    return 4 + length;
  }

  #deliver(bytes: Buffer, start: number, end: number): void {
    this.#reader.reset(bytes, start + 4, end);
    this.#onFrame(this.#reader);
  }
}
