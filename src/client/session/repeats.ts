// Which requests are sent a second time: after a server has throttled them, and after a connection has ended.
import { WatcherType } from '../../protocol/events.js';
import { Xid } from '../../protocol/headers.js';
import type { Failure } from '../errors.js';
import type { Call } from './call.js';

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
    if (index <= lastWrite || call.isBound || isCulprit(index, failure)) continue;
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
