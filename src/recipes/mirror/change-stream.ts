import { ignore, onAbort } from '../../client/callbacks.js';
import { Fifo } from '../../client/fifo.js';
import type { Host } from '../../client/session/host.js';
import { KeyedQueue } from './keyed-queue.js';
import type { MirrorChange } from './node-tree.js';

type Next = IteratorResult<MirrorChange, undefined>;
const END: Next = { done: true, value: undefined };

/** A loop over changes that are ready awaits only promises. After this long, timers and sockets get their turn. */
const MAX_BUSY_MS = 20;

/**
 * One consumer's changes. Those that wait are merged by path, so a slow consumer misses no difference, and holds at
 * most one entry for each node that it may have seen or that exists now.
 */
export class ChangeStream implements AsyncIterableIterator<MirrorChange> {
  readonly #waiting = new KeyedQueue<MirrorChange>();
  /** The path of the delete that the consumer has in hand. It may look, and find that the node is back. */
  #justDeleted: string | undefined;
  /** So that node's return waits here, where another delete does not cancel it. */
  #returned: MirrorChange | undefined;
  /** When the first change of this turn of the event loop was handed out. */
  #busySince: number | undefined;
  readonly #readers = new Fifo<(next: Next | Promise<Next>) => void>();
  readonly #host: Host;
  readonly #streams: Set<ChangeStream>;
  readonly #stopListening: () => void;
  /** Thrown to the next reader. */
  #error: { reason: unknown } | undefined;

  /** The stream is open for as long as it is in `streams`. */
  constructor(host: Host, streams: Set<ChangeStream>, signal: AbortSignal | undefined) {
    this.#host = host;
    this.#streams = streams.add(this);
    this.#stopListening = signal ? onAbort(signal, () => this.end({ reason: signal.reason })) : ignore;
    if (signal?.aborted) this.end({ reason: signal.reason });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Next> {
    if (this.#streams.has(this)) {
      return new Promise((resolve) => {
        this.#justDeleted = undefined;
        this.#readers.push(resolve);
        this.#serve();
      });
    }
    const error = this.#error;
    this.#error = undefined;
    return error ? Promise.reject(error.reason) : Promise.resolve(END);
  }

  async return(): Promise<Next> {
    this.end();
    return END;
  }

  push(change: MirrorChange): void {
    if (change.path === this.#justDeleted) {
      this.#justDeleted = undefined;
      this.#returned = change;
    } else this.#merge(change);
    this.#serve();
  }

  /** A merged change keeps the earlier one's `previous`, which is what the consumer may have seen. */
  #merge(change: MirrorChange): void {
    const { type, path } = change;
    const earlier = this.#waiting.get(path);
    if (!earlier) {
      if (type !== 'dataChanged' || path !== this.#returned?.path) this.#waiting.set(path, change);
    } else if (type === 'deleted') {
      // A delete takes its place at the back, behind those of the node's children.
      this.#waiting.delete(path);
      if (earlier.type !== 'created') this.#waiting.set(path, { ...earlier, type });
    } else if (earlier.type === 'deleted') this.#waiting.set(path, { ...earlier, type: 'dataChanged' });
  }

  #serve(): void {
    while (this.#readers.length > 0 && (this.#returned || this.#waiting.size > 0) && this.#hasTimeLeft()) {
      const change = this.#returned ?? (this.#waiting.shift() as MirrorChange);
      this.#returned = undefined;
      this.#justDeleted = change.type === 'deleted' ? change.path : undefined;
      // Each consumer has a record of its own.
      this.#readers.shift()?.({ done: false, value: { ...change } });
    }
  }

  #hasTimeLeft(): boolean {
    const now = this.#host.monotonic();
    if (this.#busySince !== undefined) return now - this.#busySince < MAX_BUSY_MS;
    this.#busySince = now;
    this.#host.afterTurn(() => {
      this.#busySince = undefined;
      this.#serve();
    });
    return true;
  }

  end(error?: { reason: unknown }): void {
    if (!this.#streams.delete(this)) return;
    this.#error = error;
    this.#stopListening();
    this.#waiting.drain();
    this.#returned = undefined;
    for (const reader of this.#readers.drain()) reader(this.next());
  }
}
