import { writeRequest } from '../../protocol/headers.js';
import type { Operation } from '../../protocol/operations.js';
import { FrameTooLargeError, Writer } from '../../protocol/writer.js';
import type { Failure } from '../errors.js';
import { Fifo } from '../fifo.js';
import type { Settings } from '../options.js';
import type { Call, Lane } from './call.js';
import { now } from './clock.js';
import type { Timer } from './host.js';

/** Calls not yet sent, because there is no connection or no room on it. They keep their order within a lane. */
export class Backlog {
  /** Of the creates that wait here. */
  ephemeralBytes = 0;
  #length = 0;
  readonly #removals = new Fifo<Call>();
  readonly #urgent = new Fifo<Call>();
  /** Each has its turn once `#writesTaken` has reached `afterWrites`. */
  readonly #joins = new Fifo<{ call: Call; afterWrites: number }>();
  readonly #calls = new Fifo<Call>();
  /** Running counts of the writes among `#calls`. */
  #writesAdded = 0;
  #writesTaken = 0;
  readonly #settings: Settings;
  readonly #whyNotConnected: () => Failure;
  readonly #fail: (call: Call, failure: Failure) => void;
  readonly #scratch: Writer;
  /** Null while connected: waiting for room has no deadline. */
  #disconnectedAt: number | null = null;
  #timer: Timer | undefined;

  constructor(settings: Settings, whyNotConnected: () => Failure, fail: (call: Call, failure: Failure) => void) {
    this.#settings = settings;
    this.#whyNotConnected = whyNotConnected;
    this.#fail = fail;
    this.#scratch = new Writer(settings.maxRequestBytes);
  }

  get isEmpty(): boolean {
    return this.#length === 0;
  }

  /** Whether a call added to this lane would be the next to be sent. */
  isClearFor(lane: Lane): boolean {
    if (this.isEmpty) return true;
    if (lane === 'ordinary') return false;
    if (this.#urgent.length + this.#removals.length > 0) return false;
    return lane !== 'join' || (this.#joins.length === 0 && this.#writesTaken === this.#writesAdded);
  }

  /** Why the request could never be sent, if it is too large. */
  checkSize<Request>(op: Operation<Request, unknown>, request: Request): Failure | null {
    try {
      writeRequest(this.#scratch, 0, op, request);
      this.#scratch.take();
      return null;
    } catch (error) {
      return tooLarge(error);
    }
  }

  /** As it would be on the wire, or Infinity if it is over `maxRequestBytes`. */
  readonly sizeOf = ({ op, request }: Call): number => {
    try {
      writeRequest(this.#scratch, 0, op, request);
      return this.#scratch.take().length;
    } catch (error) {
      if (error instanceof FrameTooLargeError) return Infinity;
      throw error;
    }
  };

  add(call: Call): void {
    // A write that can never be sent is refused now, not after its wait.
    const refusal = call.op.isWrite && this.checkSize(call.op, call.request);
    if (refusal) {
      this.#fail(call, refusal);
      return;
    }
    this.#push(call);
    if (this.#disconnectedAt === null) return;
    call.since = now(this.#settings.host);
    if (!this.#timer) this.#expire();
  }

  /** The call whose turn it is. */
  peek(): Call | undefined {
    while (!this.isEmpty) {
      const call = this.#removals.peek() ?? this.#urgent.peek() ?? this.#nextJoin() ?? this.#calls.peek();
      if (!call?.isCancelled) return call;
      this.take(call);
    }
    return undefined;
  }

  /** `call` is the first of its lane. */
  take(call: Call): void {
    this.#length--;
    this.ephemeralBytes -= call.ephemeralBytes;
    if (call.lane === 'removal') this.#removals.shift();
    else if (call.lane === 'urgent') this.#urgent.shift();
    else if (call.lane === 'join') this.#joins.shift();
    else {
      this.#calls.shift();
      if (call.op.isWrite) this.#writesTaken++;
    }
  }

  connected(): void {
    this.#disconnectedAt = null;
    this.#stopTimer();
  }

  /** `salvaged` were in flight, so they go first. */
  disconnected(salvaged: Iterable<Call>): void {
    for (const call of [...salvaged, ...this.#takeUnbound()]) {
      // Each outage is timed from its own start: what the call has waited so far was mostly for room.
      call.since = undefined;
      this.#push(call);
    }
    this.#disconnectedAt = this.#settings.host.monotonic();
    this.#expire();
  }

  /** Only between connections. */
  failWhere(isDoomed: (call: Call) => boolean, failure: Failure): void {
    const doomed: Call[] = [];
    for (const call of this.#takeUnbound()) {
      if (isDoomed(call)) doomed.push(call);
      else this.#push(call);
    }
    for (const call of doomed) this.#fail(call, failure);
  }

  failAll(failure: Failure): void {
    this.#stopTimer();
    for (const call of this.#takeUnbound()) this.#fail(call, failure);
  }

  #push(call: Call): void {
    this.#length++;
    this.ephemeralBytes += call.ephemeralBytes;
    if (call.lane === 'removal') this.#removals.push(call);
    else if (call.lane === 'urgent') this.#urgent.push(call);
    else if (call.lane === 'join') this.#joins.push({ call, afterWrites: this.#writesAdded });
    else {
      this.#calls.push(call);
      if (call.op.isWrite) this.#writesAdded++;
    }
  }

  #nextJoin(): Call | undefined {
    const join = this.#joins.peek();
    return join && join.afterWrites <= this.#writesTaken ? join.call : undefined;
  }

  /** Empties the backlog. */
  #takeUnbound(): Call[] {
    this.#removals.drain();
    this.#urgent.drain();
    this.#joins.drain();
    this.#length = 0;
    this.ephemeralBytes = 0;
    this.#writesTaken = this.#writesAdded;
    return this.#calls.drain().filter(({ isBound }) => !isBound);
  }

  /** The oldest call has the earliest deadline, so one timer serves them all. */
  #expire(): void {
    this.#stopTimer();
    let failure: Failure | undefined;
    for (let call = this.#calls.peek(); call && this.#disconnectedAt !== null; call = this.#calls.peek()) {
      const waitedMs = this.#settings.host.monotonic() - (call.since?.monotonic ?? this.#disconnectedAt);
      const leftMs = this.#settings.connectTimeoutMs - waitedMs;
      if (leftMs > 0 && !call.isCancelled) {
        if (leftMs !== Infinity) this.#timer = this.#settings.host.setTimer(() => this.#expire(), leftMs);
        return;
      }
      this.take(call);
      failure ??= this.#whyNotConnected();
      this.#fail(call, failure);
    }
  }

  #stopTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }
}

/** The server would hang up on such a request without a word, and take every other request in flight with it. */
export function tooLarge(error: unknown): Failure {
  if (!(error instanceof FrameTooLargeError)) throw error;
  const cure = "send less, or raise maxRequestBytes along with the server's jute.maxbuffer";
  return { code: 'REQUEST_TOO_LARGE', reason: `${error.message}, so it was not sent; ${cure}` };
}
