import { writeRequest } from '../protocol/headers.js';
import { FrameTooLargeError, Writer } from '../protocol/writer.js';
import type { Call } from './call.js';
import { now } from './clock.js';
import type { Failure } from './errors.js';
import type { Settings } from './options.js';
import { Queue } from './queue.js';

/** Calls not yet sent, because there is no connection or no room on it. They keep their order. */
export class Backlog {
  readonly #calls = new Queue<Call>();
  readonly #settings: Settings;
  readonly #whyNotConnected: () => Failure;
  readonly #fail: (call: Call, failure: Failure) => void;
  readonly #scratch: Writer;
  /** Null while connected: waiting for room has no deadline. */
  #disconnectedAt: number | null = null;
  #timer: NodeJS.Timeout | undefined;

  constructor(settings: Settings, whyNotConnected: () => Failure, fail: (call: Call, failure: Failure) => void) {
    this.#settings = settings;
    this.#whyNotConnected = whyNotConnected;
    this.#fail = fail;
    this.#scratch = new Writer(settings.maxRequestBytes);
  }

  get isEmpty(): boolean {
    return this.#calls.length === 0;
  }

  add(call: Call): void {
    try {
      // A write that can never be sent is refused now, not after its wait.
      if (call.op.isWrite) writeRequest(this.#scratch, 0, call.op, call.request);
      this.#scratch.take();
    } catch (error) {
      this.#fail(call, tooLarge(error));
      return;
    }
    this.#calls.push(call);
    if (this.#disconnectedAt === null) return;
    call.since = now();
    if (!this.#timer) this.#expire();
  }

  next(): Call | undefined {
    while (this.#calls.peek()?.isCancelled) this.#calls.shift();
    return this.#calls.shift();
  }

  connected(): void {
    this.#disconnectedAt = null;
    this.#stopTimer();
  }

  disconnected(): void {
    for (const call of this.#calls.drain()) if (!call.isBound) this.#calls.push(call);
    this.#disconnectedAt = now().monotonic;
    this.#expire();
  }

  failAll(failure: Failure): void {
    this.#stopTimer();
    for (const call of this.#calls.drain()) if (!call.isBound) this.#fail(call, failure);
  }

  /** The oldest call has the earliest deadline, so one timer serves them all. */
  #expire(): void {
    this.#stopTimer();
    let failure: Failure | undefined;
    for (let call = this.#calls.peek(); call && this.#disconnectedAt !== null; call = this.#calls.peek()) {
      const waitedMs = now().monotonic - (call.since?.monotonic ?? this.#disconnectedAt);
      const leftMs = this.#settings.connectTimeoutMs - waitedMs;
      if (leftMs > 0 && !call.isCancelled) {
        if (leftMs !== Infinity) this.#timer = setTimeout(() => this.#expire(), leftMs);
        return;
      }
      this.#calls.shift();
      failure ??= this.#whyNotConnected();
      this.#fail(call, failure);
    }
  }

  #stopTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}

/** The server would hang up on such a request without a word, and take every other request in flight with it. */
export function tooLarge(error: unknown): Failure {
  if (!(error instanceof FrameTooLargeError)) throw error;
  const cure = "send less, or raise maxRequestBytes along with the server's jute.maxbuffer";
  return { code: 'REQUEST_TOO_LARGE', reason: `${error.message}, so it was not sent; ${cure}` };
}
