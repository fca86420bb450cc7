// How much may be in flight on one connection.
//
// Replies come in order, so whatever is in flight delays the next probe of the lease. The window is therefore a number
// of bytes: as many as this connection was lately seen to move in T/32. One more request may start below that limit, so
// a probe waits for about T/16 at most, unless a single request takes longer.
//
// The size of a read's reply is not known until it comes, and is guessed from the replies before it. A session that
// others may be waiting for has more to lose by a wrong guess, so it is wary: it starts each run of calls with a
// small window and only a few reads. Any other session may fill a server's queue with small calls from the start.
import { multiRead } from '../../protocol/multi.js';
import { getACL, getChildren, getChildren2, getData, getEphemerals } from '../../protocol/operations.js';
import type { Call } from './call.js';
import { CHECKS_PER_TIMEOUT, type Instant } from './clock.js';

/** As a fraction of T, on top of the round trip of an empty connection. */
const TARGET_DELAY = 1 / 32;
/** Before anything is measured. A slow link needs less, or this alone would use up the time for a proof. */
const FIRST_BYTES = 64 * 1024;
const MIN_BYTES = 8 * 1024;
/** About all that TCP keeps in flight. More would gain nothing, and would hurt if the link slowed down. */
const MAX_BYTES = 4 * 1024 * 1024;
/** A short burst can cross a link faster than a long one, so the window is at most this many times what was measured. */
const MAX_GROWTH = 4;
/** The least that a call counts for: it has a reply too, and makes work for the server. */
const BYTES_PER_CALL = 256;
/** An exchange of this size takes a round trip and no more. */
const SMALL_BYTES = 1024;
/** Twice what a server takes in at once. */
const MAX_CALLS = 2048;
const FIRST_READS = 2;
/** A multi of short writes comes closest, since each result has a Stat. */
const MAX_REPLY_RATIO = 4;

const UNSIZED_OPCODES = new Set(
  [getData, getChildren, getChildren2, getACL, getEphemerals, multiRead].map(({ opcode }) => opcode),
);

export class Window {
  /** Of the requests in flight, those that went past the user's calls. */
  passing = 0;
  /** The guess at the size of the next read's reply. */
  replyBytes = 0;
  /** Since the latest tick, a large exchange has taken longer than the window aims for. */
  isSlow = false;

  #targetMs = Infinity;
  #tickMs = Infinity;
  #roundTripMs = 0;
  #limitBytes = FIRST_BYTES;
  #calls = 0;
  #ownCalls = 0;
  /** Of the calls in flight, apart from the replies to `#reads`. */
  #knownBytes = 0;
  #reads = 0;
  /** In this run. Each reply vouches for more reads than the one before it. */
  #replies = 0;
  #trustedReads = FIRST_READS;
  /** Counts all that was answered. It wraps around, and only differences are used. */
  #movedBytes = 0;
  /** When the latest reply came, or the connection ceased to be empty. */
  #movedAt: Instant | undefined;
  /** When this process was last seen to run, and how long it has been stalled in all: up to then, and up to `#movedAt`. */
  #awakeAt = Infinity;
  #stalledMs = 0;
  #movedStalledMs = 0;
  /** The latest call that was answered and has not been measured. */
  #answered: Call | null = null;
  #wasUsed = false;

  /** The session's own requests do not count, since on a slow link one of them is always in flight. */
  get isDrained(): boolean {
    return this.#calls === this.#ownCalls;
  }

  get hasSpareBytes(): boolean {
    return this.#calls < MAX_CALLS && this.#bytes() < this.#limitBytes;
  }

  get hasReads(): boolean {
    return this.#reads > 0;
  }

  open(timeoutMs: number, replyBytes: number): void {
    this.#targetMs = timeoutMs * TARGET_DELAY;
    this.#tickMs = timeoutMs / CHECKS_PER_TIMEOUT;
    this.replyBytes = replyBytes;
  }

  hasRoom(call: Call, isWary: boolean): boolean {
    if (this.#calls >= MAX_CALLS) return false;
    if (!isWary) return this.#bytes() < Math.max(this.#limitBytes, MAX_CALLS * BYTES_PER_CALL);
    return this.#bytes() < this.#limitBytes && this.#reads + (isUnsizedRead(call) ? 1 : 0) <= this.#trustedReads;
  }

  sent(call: Call, requestBytes: number): void {
    if (this.#calls++ === 0) this.#noteMove(call.since as Instant);
    call.knownBytes = Math.max(requestBytes, BYTES_PER_CALL);
    call.movedBytes = this.#movedBytes;
    call.movedAt = this.#movedAt;
    call.stalledMs = this.#movedStalledMs;
    this.#knownBytes += call.knownBytes;
    if (call.lane === 'ahead') this.#ownCalls++;
    else if (isPassing(call)) this.passing++;
    else if (isUnsizedRead(call)) this.#reads++;
  }

  answered(call: Call, replyBytes: number, at: Instant): void {
    this.#calls--;
    this.#knownBytes -= call.knownBytes;
    this.#movedBytes = (this.#movedBytes + call.knownBytes + replyBytes) | 0;
    this.#noteMove(at);
    this.#answered = call;
    if (call.lane === 'ahead') this.#ownCalls--;
    else this.#wasUsed = true;
    if (isPassing(call)) this.passing--;
    else if (isUnsizedRead(call)) {
      this.#reads--;
      if (this.#trustedReads < MAX_CALLS) this.#trustedReads += ++this.#replies;
      // Quick to expect more, and slow to expect less.
      this.replyBytes += (replyBytes - this.replyBytes) >> (replyBytes > this.replyBytes ? 1 : 3);
    }
  }

  /** The latest reply has only begun to arrive, so its time says nothing about the link. */
  forgetAnswer(): void {
    this.#answered = null;
  }

  /** Once for each chunk of replies. The time runs from the reply before the send, since a request may be half across. */
  measure(at: Instant): void {
    const call = this.#answered;
    if (!call) return;
    this.#answered = null;
    const bytes = (this.#movedBytes - call.movedBytes) | 0;
    const tookMs = at.monotonic - (call.movedAt as Instant).monotonic;
    // It rises only by steps, since a stall of our own would pass for a long link, and a full one never corrects that.
    const stepMs = bytes <= SMALL_BYTES ? this.#targetMs / 2 : 0;
    this.#roundTripMs = Math.min(tookMs, this.#roundTripMs + stepMs);
    const allowedMs = this.#roundTripMs + this.#targetMs;
    const fitting = bytes * Math.min(allowedMs / tookMs, MAX_GROWTH);
    // A stall of our own shows nothing about the link. If it narrowed the window, a process that runs long jobs would
    // send only a few calls between two of them, and a release would wait behind the rest for many session timeouts.
    const isSlow = tookMs - (this.#stalledMs - call.stalledMs) > allowedMs;
    this.isSlow ||= isSlow;
    if (isSlow) this.#limitBytes = Math.max(Math.min(this.#limitBytes, fitting), MIN_BYTES);
    else if (fitting > this.#limitBytes) this.#limitBytes = Math.min(fitting, MAX_BYTES);
  }

  /** What one run of calls showed does not hold for the next, so a tick with none starts afresh. */
  tick(isWary: boolean, at: Instant): void {
    this.#noteAwake(at);
    if (!this.#wasUsed && this.#reads === 0) {
      this.#replies = 0;
      this.#trustedReads = FIRST_READS;
      if (isWary) this.#limitBytes = FIRST_BYTES;
    }
    this.#wasUsed = false;
    this.isSlow = false;
  }

  #noteMove(at: Instant): void {
    this.#noteAwake(at);
    this.#movedAt = at;
    this.#movedStalledMs = this.#stalledMs;
  }

  /** A process that runs is seen at every tick, so one that has missed a whole tick was stalled. */
  #noteAwake({ monotonic }: Instant): void {
    const unseenMs = monotonic - this.#awakeAt;
    if (unseenMs > 2 * this.#tickMs) this.#stalledMs += unseenMs;
    this.#awakeAt = monotonic;
  }

  #bytes(): number {
    return this.#knownBytes + this.#reads * this.replyBytes;
  }
}

export function isPassing({ lane }: Call): boolean {
  return lane === 'urgent' || lane === 'removal';
}

/** Any other reply is about as long as its request, so a longer frame in its place is garbage and not that reply. */
export function couldHaveReplyOf(call: Call, bytes: number): boolean {
  return UNSIZED_OPCODES.has(call.op.opcode) || bytes <= MAX_REPLY_RATIO * call.knownBytes;
}

/** A recipe's own reads are left out: they are few, and say nothing about the size of the user's nodes. */
function isUnsizedRead({ lane, op }: Call): boolean {
  return lane === 'ordinary' && (op === getData || UNSIZED_OPCODES.has(op.opcode));
}
