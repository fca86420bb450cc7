// Which requests are sent a second time, after a server has throttled them or a connection has ended, and which never.
import { serverError } from '../../protocol/error-codes.js';
import { WatcherType } from '../../protocol/events.js';
import { Xid } from '../../protocol/headers.js';
import { create2 } from '../../protocol/operations.js';
import type { Failure } from '../errors.js';
import type { Call } from './call.js';
import type { Host } from './host.js';

/**
 * An overloaded server can refuse a request without running it. A user hears that as THROTTLED. A recipe should not,
 * and relies on its requests running in order. So its throttled request is sent again, with the reads that followed it,
 * once all that is in flight has been answered. Where that cannot restore the order, the connection has to go.
 */
export class Repeats {
  #calls: Call[] = [];

  /** Nothing else may be sent meanwhile. */
  get isPending(): boolean {
    return this.#calls.length > 0;
  }

  /** What becomes of the reply to a bound call. After `repeat` it is as if the reply had not come. */
  judge(call: Call, failure: Failure | null): 'deliver' | 'repeat' | 'disconnect' {
    const isThrottled = failure?.code === 'THROTTLED';
    if (call.lane === 'ahead' || !(isThrottled || this.isPending)) return 'deliver';
    // A repeated removal could undo a later watch, so the table decides on that. It cannot mend a persistent watch.
    if (call.lane === 'removal') {
      return isThrottled && (call.request as { type: number }).type === WatcherType.ANY ? 'disconnect' : 'deliver';
    }
    if (call.xid === Xid.SET_WATCHES || call.isCancelled || (call.op.isWrite && !isThrottled)) return 'disconnect';
    call.xid = 0;
    this.#calls.push(call);
    return 'repeat';
  }

  take(): Call[] {
    return this.#calls.splice(0);
  }
}

/** The reason for which the client itself leaves a connection that works. */
export const STARVED: Failure = {
  code: 'CONNECTION_LOSS',
  reason: "large replies were holding up the proof of a lock's lease",
};

/**
 * A server may hang up on a request every time. The oldest read is the suspect, so it is given up after this many
 * connections in a row that answered no call, and the reads behind it after twice as many.
 */
const MAX_VAIN_CONNECTIONS = 5;

/**
 * Of the calls that a connection left unanswered, the user's reads that can be sent again, oldest first. A read from
 * before an unanswered write cannot: it might see that write. A write may have run, so it is never sent again.
 */
export function salvageReads(unanswered: readonly Call[], failure: Failure, wasAnyAnswered: boolean): Set<Call> {
  const lastWrite = unanswered.findLastIndex(({ op, lane }) => op.isWrite && lane === 'ordinary');
  const oldest = unanswered.find(({ isBound }) => !isBound);
  const salvaged = new Set<Call>();
  for (const [index, call] of unanswered.entries()) {
    if (index <= lastWrite || call.isBound || call.op.isWrite || isCulprit(index, failure)) continue;
    if (failure === STARVED && call.wasShed) continue;
    call.vainConnections = wasAnyAnswered ? 0 : call.vainConnections + 1;
    if (call.vainConnections >= MAX_VAIN_CONNECTIONS * (call === oldest ? 1 : 2)) continue;
    call.wasShed ||= failure === STARVED;
    call.xid = 0;
    salvaged.add(call);
  }
  return salvaged;
}

/** How the call at `index` of the unanswered ones fails. */
export function lossOf(call: Call, index: number, failure: Failure, server: string): Failure {
  const advice = call.op.isWrite
    ? '; the write may have been applied, or may yet be, so do not just repeat it: commit and update write exactly once'
    : '';
  return {
    code: isCulprit(index, failure) ? failure.code : 'CONNECTION_LOSS',
    reason: `the connection to ${server} ended before the reply (${failure.reason})${advice}`,
    cause: failure.cause,
  };
}

/** Replies come in order, so one that could not be read was meant for the oldest call. */
function isCulprit(index: number, failure: Failure): boolean {
  return index === 0 && failure.code === 'PROTOCOL_ERROR';
}

/** Fewer may be the network's doing. */
const MAX_HANG_UPS = 10;
/** A verdict that rests on hang-ups alone may be wrong, so it lasts only long enough to end the loops that led to it. */
const VERDICT_MS = 10_000;
/** Any server takes a request of this size. */
const SAFE_BYTES = 1024;
/** In place of an opcode, as the thing that a server may be hanging up on. */
const SIZE = 0;

/**
 * Learns what the servers will not serve, so that the client can refuse it. A server may say so, or may just hang up, as
 * it does on a request over its `jute.maxbuffer`. Recipes and watches would then ask again on every connection.
 */
export class Unserved {
  readonly #host: Host;
  /** Until when each opcode, or SIZE, is refused. */
  readonly #verdicts = new Map<number, number>();
  readonly #hangUps = new Map<number, number>();
  readonly #answeredOpcodes = new Set<number>();
  #largestAnsweredBytes = SAFE_BYTES;
  /** Of the latest request that was suspected for its size. */
  #suspectBytes = Infinity;

  constructor(host: Host) {
    this.#host = host;
  }

  /** The largest request that is worth sending. */
  get maxBytes(): number {
    return this.has(SIZE) ? this.#suspectBytes - 1 : Infinity;
  }

  has(opcode: number): boolean {
    return this.#verdicts.size > 0 && (this.#verdicts.get(opcode) ?? -Infinity) > this.#host.monotonic();
  }

  /** `sizeOf` is only called while a size is refused. */
  refusalOf(call: Call, sizeOf: (call: Call) => number): Failure | null {
    if (this.#verdicts.size === 0) return null;
    const { opcode } = call.op;
    if (this.#verdicts.get(opcode) === Infinity) return serverError(-6);
    const hungUp = `the server has hung up ${MAX_HANG_UPS} times on a request`;
    if (this.has(opcode)) return { code: 'UNIMPLEMENTED', reason: `${hungUp} of this kind, so it was not sent` };
    if (!this.has(SIZE) || sizeOf(call) <= this.maxBytes) return null;
    const cure = "set maxRequestBytes to the server's jute.maxbuffer";
    return {
      code: 'REQUEST_TOO_LARGE',
      reason: `${hungUp} of ${this.#suspectBytes} bytes, so it was not sent; ${cure}`,
    };
  }

  /** The server has said that it does not know the opcode. That holds for the rest of the session. */
  unknown(opcode: number): void {
    this.#verdicts.set(opcode, Infinity);
  }

  answered({ op, knownBytes }: Call): void {
    this.#answeredOpcodes.add(op.opcode);
    if (knownBytes <= this.#largestAnsweredBytes) return;
    this.#largestAnsweredBytes = knownBytes;
    if (knownBytes >= this.#suspectBytes) this.#hangUps.delete(SIZE);
  }

  /** The suspect is the first request of a size or kind that has never been answered. Every server has the oldest kinds. */
  hungUp(unanswered: readonly Call[]): void {
    const isNewSize = ({ knownBytes }: Call): boolean => knownBytes > this.#largestAnsweredBytes;
    const isNewKind = ({ op }: Call): boolean => op.opcode >= create2.opcode && !this.#answeredOpcodes.has(op.opcode);
    const suspect = unanswered.find(isNewSize) ?? unanswered.find(isNewKind);
    if (!suspect) return;
    const charge = isNewSize(suspect) ? SIZE : suspect.op.opcode;
    if (charge === SIZE) this.#suspectBytes = suspect.knownBytes;
    const count = (this.#hangUps.get(charge) ?? 0) + 1;
    this.#hangUps.set(charge, count % MAX_HANG_UPS);
    if (count === MAX_HANG_UPS && !this.has(charge)) this.#verdicts.set(charge, this.#host.monotonic() + VERDICT_MS);
  }

  expired(): void {
    for (const [opcode, until] of this.#verdicts) if (until === Infinity) this.#verdicts.delete(opcode);
  }
}
