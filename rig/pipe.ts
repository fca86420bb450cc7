import type { Socket } from 'node:net';

/** The state of the network in one direction. All of a proxy's pipes in that direction share one. */
export interface Conditions {
  silent: boolean;
  held: boolean;
  delayMs: number;
  pieceSize: number;
  bytesPerSecond: number;
  /** When the last packet that any pipe has put on a limited link will have crossed it. */
  busyUntil: number;
}

export const HEALTHY: Readonly<Conditions> = {
  silent: false,
  held: false,
  delayMs: 0,
  pieceSize: Infinity,
  bytesPerSecond: Infinity,
  busyUntil: 0,
};

/** Beyond this backlog the pipe stops reading, so that the sender feels back-pressure. */
const MAX_BACKLOG = 8 * 1024 * 1024;
/** What a limited link buffers, besides the bytes that are on their way. */
const LINK_BUFFER = 64 * 1024;
/** Pipes take turns on a limited link, for this long each. */
const PACKET_MS = 2;
/** A timer that fires late must cost no bandwidth, but an idle link saves none up. */
const CATCH_UP_MS = 50;

/** A close travels in line behind the bytes sent before it. */
type Cargo = Buffer | 'end' | 'close';

/** One direction of one proxied connection. It delivers in order, whatever the conditions. */
export class Pipe {
  /** Something fell into the black hole, so the stream cannot go on. */
  broken = false;
  readonly #source: Socket;
  readonly #sink: Socket;
  readonly #conditions: Conditions;
  readonly #queue: { cargo: Cargo; dueAt: number }[] = [];
  #queuedBytes = 0;
  #waiting = false;
  /** The part of the first cargo that has its turn on a limited link. */
  #packet: { size: number; crossedAt: number } | undefined;

  /** `onData` decides what to `send`. */
  constructor(source: Socket, sink: Socket, conditions: Conditions, onData: (chunk: Buffer) => void) {
    this.#source = source;
    this.#sink = sink;
    this.#conditions = conditions;
    source.on('data', (chunk) => {
      sink.cork(); // Frames that came in one read leave in one write.
      onData(chunk);
      sink.uncork();
    });
    source.on('end', () => this.send('end'));
    source.on('close', () => this.send('close'));
    sink.on('drain', () => this.pump());
    if (source.destroyed) this.send('close');
  }

  send(cargo: Cargo): void {
    this.#queue.push({ cargo, dueAt: performance.now() + this.#conditions.delayMs });
    if (typeof cargo !== 'string') this.#queuedBytes += cargo.length;
    this.pump();
  }

  /** Delivers what the conditions allow. To be called whenever they change. */
  pump(): void {
    this.#sink.cork();
    while (!this.#waiting && !this.#conditions.held && this.#deliverNext());
    this.#sink.uncork();
    const { bytesPerSecond, delayMs } = this.#conditions;
    const capacity = Math.min(MAX_BACKLOG, LINK_BUFFER + (bytesPerSecond * (delayMs + CATCH_UP_MS)) / 1000);
    if (this.#queuedBytes + this.#sink.writableLength > capacity) this.#source.pause();
    else this.#source.resume();
  }

  #deliverNext(): boolean {
    const next = this.#queue[0];
    if (!next) return false;
    if (next.dueAt <= performance.now()) this.#packet ??= this.#takeTurn(next.cargo, next.dueAt);
    const early = (this.#packet?.crossedAt ?? next.dueAt) - performance.now();
    if (early > 0) {
      setTimeout(this.#wait(), early).unref();
      return false;
    }
    const { cargo } = next;
    const { silent, pieceSize } = this.#conditions;
    this.broken ||= silent;
    if (typeof cargo === 'string') {
      this.#queue.shift();
      if (this.broken) return true;
      if (cargo === 'end') this.#sink.end();
      else this.#sink.destroySoon();
      return true;
    }
    const piece = cargo.subarray(0, this.#packet?.size ?? pieceSize);
    this.#packet = undefined;
    if (piece.length < cargo.length) next.cargo = cargo.subarray(piece.length);
    else this.#queue.shift();
    this.#queuedBytes -= piece.length;
    if (this.broken || !this.#sink.writable) return true;
    this.#sink.write(piece);
    // The second immediate lets the event loop poll in between, so a reader in this process sees each piece alone.
    if (pieceSize !== Infinity) setImmediate(setImmediate, this.#wait());
    return true;
  }

  #takeTurn(cargo: Cargo, dueAt: number): { size: number; crossedAt: number } | undefined {
    const link = this.#conditions;
    if (link.bytesPerSecond === Infinity || typeof cargo === 'string') return undefined;
    const bytesPerMs = link.bytesPerSecond / 1000;
    const size = Math.min(cargo.length, link.pieceSize, Math.ceil(bytesPerMs * PACKET_MS));
    link.busyUntil = Math.max(link.busyUntil, dueAt, performance.now() - CATCH_UP_MS) + size / bytesPerMs;
    return { size, crossedAt: link.busyUntil };
  }

  /** Suspends delivery and returns the function that resumes it. */
  #wait(): () => void {
    this.#waiting = true;
    return () => {
      this.#waiting = false;
      this.pump();
    };
  }
}
