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

/**
 * Splits the unanswered calls of a connection that was given up for the lease's sake, into those that are lost and the
 * user's reads that can be sent again. A read from before an unanswered write cannot: it might see that write.
 */
export function salvageReads(unanswered: Call[]): { lost: Call[]; salvaged: Call[] } {
  const lastWrite = unanswered.findLastIndex(({ op, lane }) => op.isWrite && lane === 'ordinary');
  const lost: Call[] = [];
  const salvaged: Call[] = [];
  for (const [index, call] of unanswered.entries()) {
    if (index <= lastWrite || call.isBound || call.wasShed) lost.push(call);
    else {
      call.wasShed = true;
      call.xid = 0;
      call.since = undefined;
      salvaged.push(call);
    }
  }
  return { lost, salvaged };
}
