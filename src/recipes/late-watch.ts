// A holder must hear if someone deletes its node. But a lock that was free is often released within a millisecond, and
// a watch would then be one more request and one more event for nothing. So such a holder's watch is set a little later.
import type { Ticket } from './ticket.js';

const DELAY_MS = 20;
const unwatched = new Set<Ticket>();
let isScheduled = false;

export function watchLater(ticket: Ticket): void {
  unwatched.add(ticket);
  if (isScheduled) return;
  isScheduled = true;
  setTimeout(() => {
    isScheduled = false;
    for (const late of unwatched) late.watch();
    unwatched.clear();
  }, DELAY_MS).unref();
}
