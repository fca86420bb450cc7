import { OPERATIONS } from '../../protocol/catalog.js';
import { serverError } from '../../protocol/error-codes.js';
import { CHANGE_TYPES, type ChangeType, watcherEvent } from '../../protocol/events.js';
import { FrameSplitter, overLimit } from '../../protocol/frames.js';
import {
  type ConnectRequest,
  type ConnectResponse,
  connectRequest,
  connectResponse,
} from '../../protocol/handshake.js';
import { nextXid, replyHeader, writeRequest, Xid } from '../../protocol/headers.js';
import { ProtocolError, type Reader } from '../../protocol/reader.js';
import { Writer } from '../../protocol/writer.js';
import { type Endpoint, formatEndpoint } from '../connect-string.js';
import type { Failure } from '../errors.js';
import { Fifo } from '../fifo.js';
import type { Settings } from '../options.js';
import type { Call } from './call.js';
import { type Instant, now } from './clock.js';
import type { Host, Wire } from './host.js';
import { couldHaveReplyOf, Window } from './window.js';

export interface ConnectionListener {
  handshake?(response: ConnectResponse): void;
  reply(call: Call, failure: Failure | null, response: unknown, zxid: bigint): void;
  event(type: ChangeType, path: string): void;
  /** There may be room for more requests. */
  room(): void;
  /** The last thing heard from a connection. The server may or may not have run the unanswered calls. */
  closed(failure: Failure, unanswered: Call[]): void;
}

const FLUSH_BYTES = 32 * 1024;
/** More than an event has besides its path. */
const HEADER_BYTES = 64;
const UNIMPLEMENTED = -6;
/** NO_AUTH and INVALID_ACL. */
const EAGER_REFUSALS = [-102, -114];
/** So much more of an unfinished frame shows that the server is sending it. Replies to pings do not add up to this. */
const PROGRESS_BYTES = 512;
/** A frame that stays unfinished is examined after this many ticks, and again after as many more. */
const SLOW_FRAME_TICKS = 4;

/** One socket to one server: frames requests, and matches replies to them. It knows nothing of sessions. */
export class Connection {
  listener: ConnectionListener;
  readonly server: string;
  /** When the current or latest batch was opened, which is no later than its write. */
  sentAt: Instant;
  /** Like `readAt`, but events do not count: they do not show that the server hears us. */
  answeredAt: Instant;
  /** The latest xid given out. */
  xid = 0;
  readonly window = new Window();
  /** Written bytes are waiting in this process. */
  isCongested = false;
  /** Bound reads will be sent again, so their replies are not decoded: a decoder may keep what it sees. */
  skipsBoundReads = false;
  /** It was the other side that ended the connection. */
  wasHungUp = false;

  readonly #host: Host;
  readonly #wire: Wire;
  readonly #writer: Writer;
  readonly #frames: FrameSplitter;
  readonly #maxResponseBytes: number;
  readonly #maxEventBytes: number;
  readonly #inFlight = new Fifo<Call>();
  /** Writes in flight whose refusal has come already, with its number. The listener hears of each in its turn. */
  readonly #refusedEarly = new Map<Call, number>();
  /** Of the frame that is arriving: its length when it last counted as progress, and the ticks that it has lasted. */
  #progressBytes = 0;
  #frameTicks = 0;
  #readAt: Instant | null = null;
  #phase: 'handshake' | 'open' | 'closed' = 'handshake';
  #isFlushScheduled = false;
  /** A chunk is being handled, and has answered no ordinary call, whose caller might send more in this turn. */
  #isInQuietChunk = false;
  /** The server is not to blame for a stall of our own: not before a batch is written, and not after. */
  #blamelessUntil = 0;
  /** By a write, since the latest chunk or scheduled flush. So a loop that releases a thousand locks makes two writes. */
  #hasHurried = false;

  /** `address` is one of the IP addresses of the endpoint's host. */
  constructor(endpoint: Endpoint, address: string, settings: Settings, listener: ConnectionListener) {
    this.listener = listener;
    this.#host = settings.host;
    this.sentAt = now(this.#host);
    this.answeredAt = this.sentAt;
    this.server = formatEndpoint(endpoint);
    this.#writer = new Writer(settings.maxRequestBytes);
    this.#maxResponseBytes = settings.maxResponseBytes;
    this.#maxEventBytes = settings.maxRequestBytes + HEADER_BYTES;
    this.#frames = new FrameSplitter(settings.maxResponseBytes, (frame) => this.#onFrame(frame), {
      isPossible: (length) => length <= this.#maxEventBytes || this.#couldBeNextReply(length),
      judge: (length, head) => this.#onLargeFrame(length, head),
    });
    this.#wire = this.#host.dial(endpoint, address, settings.tls, {
      data: (bytes, length) => this.#onChunk(bytes, length),
      closed: (reason, cause) => {
        this.wasHungUp ||= this.#phase === 'open';
        this.drop(reason, cause);
      },
      drained: () => {
        this.isCongested = false;
        this.listener.room();
      },
    });
  }

  /** No earlier than the arrival of the latest chunk. An event needs no time, and a handoff need not wait for the clocks. */
  get readAt(): Instant {
    this.#readAt ??= now(this.#host);
    return this.#readAt;
  }

  get localAddress(): string {
    return this.#wire.localAddress;
  }

  /** A write of any kind is in flight. */
  get hasWrites(): boolean {
    return this.#inFlight.find(({ op }) => op.isWrite) !== undefined;
  }

  get distrustsServer(): boolean {
    return this.#wire.distrustsServer;
  }

  /** Since when the server has owed an answer and given none, or null if it owes none. */
  get silentSince(): number | null {
    const oldest = this.#inFlight.peek()?.since;
    return oldest ? Math.max(oldest.monotonic, this.#blamelessUntil, this.answeredAt.monotonic) : null;
  }

  /** This process could not have heard the server for that long, so it does not count as silence. */
  excuse(deafMs: number, at: number): void {
    const { silentSince } = this;
    if (silentSince !== null) this.#blamelessUntil = Math.min(silentSince + deafMs, at);
  }

  /**
   * A length prefix that is too long swallows the replies after it, and their bytes look like progress. It gives itself
   * away: the frame is unfinished, and yet holds a whole message.
   */
  tick(): void {
    if (this.#frames.partialLength === 0 || ++this.#frameTicks % SLOW_FRAME_TICKS !== 0) return;
    if (holdsWholeMessage(this.#frames.peek(), this.#inFlight.peek())) {
      this.#unreadable(new ProtocolError('a frame is longer than the message in it'));
    }
  }

  /** Nothing else may be sent until the listener has had the answer. */
  sendHandshake(request: ConnectRequest): void {
    this.#writer.beginFrame();
    connectRequest.write(this.#writer, request);
    this.#writer.endFrame();
    this.#flush();
  }

  /** Adds the call to the current batch. Throws FrameTooLargeError, and then leaves no trace. */
  send(call: Call): void {
    const batchBytes = this.#writer.length;
    if (batchBytes === 0) this.sentAt = now(this.#host);
    if (call.op.xid === 0) this.xid = nextXid(this.xid);
    call.xid = call.op.xid || this.xid;
    call.since = this.sentAt;
    writeRequest(this.#writer, call.xid, call.op, call.request);
    this.#inFlight.push(call);
    const requestBytes = this.#writer.length - batchBytes;
    if (call.isHurried && !this.#hasHurried) {
      this.#hasHurried = call.op.isWrite;
      this.#flush();
    } else if (this.#writer.length >= FLUSH_BYTES) this.#flush();
    else if (!(this.#isInQuietChunk && isLookup(call))) this.#scheduleFlush();
    this.window.sent(call, requestBytes);
  }

  /** Every task that is woken in this turn shares the write. */
  #scheduleFlush(): void {
    if (this.#isFlushScheduled || this.#writer.length === 0) return;
    this.#isFlushScheduled = true;
    this.#host.afterMicrotasks(this.#scheduledFlush);
  }

  #flush(): void {
    if (this.#writer.length === 0 || this.#phase === 'closed') return;
    if (!this.#wire.write(this.#writer.take())) this.isCongested = true;
    if (this.#inFlight.peek()?.since === this.sentAt) this.#blamelessUntil = this.#host.monotonic();
  }

  drop(reason: string, cause?: unknown): void {
    this.close({ code: 'CONNECTION_LOSS', reason, cause });
  }

  readonly #scheduledFlush = (): void => {
    this.#isFlushScheduled = false;
    this.#hasHurried = false;
    this.#flush();
  };

  close(failure: Failure): void {
    if (this.#phase === 'closed') return;
    this.#phase = 'closed';
    this.#wire.destroy();
    this.listener.closed(failure, this.#inFlight.drain());
  }

  #onChunk(bytes: Buffer, length: number): void {
    this.#readAt = null;
    this.#hasHurried = false;
    this.#isInQuietChunk = true;
    try {
      this.#frames.push(bytes, length);
    } catch (cause) {
      if (!(cause instanceof ProtocolError)) throw cause;
      this.#unreadable(cause);
    } finally {
      if (!this.#isInQuietChunk) this.#scheduleFlush();
      else if (!this.#isFlushScheduled) this.#flush();
      this.#isInQuietChunk = false;
    }
    if (this.#frames.partialLength >= this.#progressBytes + PROGRESS_BYTES) {
      this.#progressBytes = this.#frames.partialLength;
      this.answeredAt = this.readAt;
    }
    if (this.#readAt) this.window.measure(this.#readAt);
    if (this.#phase === 'open') this.listener.room();
  }

  #unreadable(cause: ProtocolError): void {
    this.close({ code: 'PROTOCOL_ERROR', reason: `unreadable reply: ${cause.message}`, cause });
  }

  #couldBeNextReply(length: number): boolean {
    const call = this.#inFlight.peek();
    return call !== undefined && couldHaveReplyOf(call, length);
  }

  /**
   * A reply over the limit fails its call at once, and the rest of it is skipped. Skipped bytes are no progress, so a
   * false length ends as silence does.
   */
  #onLargeFrame(length: number, head: Reader): 'read' | 'skip' {
    const { xid, zxid, err } = replyHeader.read(head);
    const call = this.#inFlight.peek();
    const reason = overLimit(length, this.#maxResponseBytes);
    // An event holds a path that once fitted in a request, and would be replayed on every connection.
    if (xid === Xid.EVENT && length <= this.#maxEventBytes) return 'read';
    if (call?.xid !== xid || err !== 0 || !this.#couldBeNextReply(length)) throw new ProtocolError(reason);
    // These have bounds of their own: the request's size, or for a recount the budget. The client must know their outcome.
    if (call.isBound && (call.op.isWrite || call.lane === 'ahead')) return 'read';
    const outcome = call.op.isWrite ? '; the write may have been applied' : '';
    this.#progressBytes = this.#frameTicks = 0;
    this.#answer(
      call,
      length,
      { code: 'PROTOCOL_ERROR', reason: `its reply was skipped: ${reason}${outcome}` },
      undefined,
      zxid,
    );
    this.window.forgetAnswer();
    return 'skip';
  }

  #onFrame(frame: Reader): void {
    this.#progressBytes = this.#frameTicks = 0;
    if (this.#phase === 'open') {
      this.#onReply(frame);
    } else if (this.#phase === 'handshake') {
      const response = connectResponse.read(frame);
      this.#phase = 'open';
      this.answeredAt = this.readAt;
      this.listener.handshake?.(response);
    }
  }

  #onReply(frame: Reader): void {
    const length = frame.remaining;
    const { xid, zxid, err } = replyHeader.read(frame);
    if (xid === Xid.EVENT) {
      const { type, path } = watcherEvent.read(frame);
      const change = CHANGE_TYPES[type];
      if (change !== undefined && path !== null) this.listener.event(change, path);
      return;
    }
    // The server answers in the order it was asked, so this reply belongs to the oldest request in flight.
    const call = this.#inFlight.peek();
    if (call?.xid !== xid) {
      this.#onReplyOutOfTurn(xid, err);
      return;
    }
    // Decoded before it leaves the queue, so that a malformed body leaves the call among the unanswered.
    const isSkipped = this.skipsBoundReads && call.isBound && !call.op.isWrite && call.lane !== 'ahead';
    const response = err === 0 && !isSkipped ? call.op.response.read(frame) : undefined;
    this.#answer(call, length, err === 0 ? null : serverError(err), response, zxid);
  }

  /** `call` is the oldest in flight. */
  #answer(call: Call, replyBytes: number, failure: Failure | null, response: unknown, zxid: bigint): void {
    this.#inFlight.shift();
    if (call.lane === 'ordinary') this.#isInQuietChunk = false;
    this.window.answered(call, replyBytes, this.readAt);
    this.answeredAt = this.readAt;
    this.listener.reply(call, failure, response, zxid);
    while (this.#refusedEarly.size > 0 && this.#refusedEarly.has(this.#inFlight.peek() as Call)) {
      const refused = this.#inFlight.shift() as Call;
      const err = this.#refusedEarly.get(refused) as number;
      this.#refusedEarly.delete(refused);
      this.window.answered(refused, 0, this.readAt);
      this.listener.reply(refused, serverError(err), undefined, 0n);
    }
  }

  /**
   * Two refusals may jump the queue. One is that of a write, on a server with `enableEagerACLCheck`. The other is that
   * of an unknown opcode, after which the server hangs up.
   */
  #onReplyOutOfTurn(xid: number, err: number): void {
    const refused = this.#inFlight.find((call) => call.xid === xid);
    if (refused?.op.isWrite && EAGER_REFUSALS.includes(err)) {
      this.#refusedEarly.set(refused, err);
      return;
    }
    if (!refused || err !== UNIMPLEMENTED) {
      throw new ProtocolError(`expected the reply to xid ${this.#inFlight.peek()?.xid ?? '(none)'}, got ${xid}`);
    }
    for (const call of this.#inFlight.drain()) if (call !== refused) this.#inFlight.push(call);
    this.listener.reply(refused, serverError(err), undefined, -1n);
    this.drop(`the server does not know ${refused.op.name}`);
  }
}

/** A recipe's read of its queue. One that a chunk calls for is seen to when that chunk ends. */
function isLookup({ lane, op }: Call): boolean {
  return lane === 'urgent' && !op.isWrite;
}

/** A start that is nobody's reply counts too: no more bytes can make sense of it. */
function holdsWholeMessage(frame: Reader, oldest: Call | undefined): boolean {
  try {
    const { xid, err } = replyHeader.read(frame);
    if (xid === Xid.EVENT) watcherEvent.read(frame);
    // Not by the call's own decoder, which may keep what it sees.
    else if (xid === oldest?.xid && err === 0) OPERATIONS.get(oldest.op.opcode)?.response.read(frame);
    return true;
  } catch (error) {
    if (error instanceof ProtocolError) return false;
    throw error;
  }
}
