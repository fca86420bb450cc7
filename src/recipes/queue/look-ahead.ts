import type { Ahead } from './ahead.js';
import type { Line } from './line.js';
import type { Lookout } from './lookout.js';
import type { OwnNode } from './own-node.js';
import { countBlockers } from './rule.js';

/** A question about one node costs the server about as much as this many names in a listing. */
const NAMES_PER_QUESTION = 8;
/** A listing of this many names is still quicker than a handful of questions. */
const SHORT_LISTING = 200;

/** The last part of a decision: finds out, and keeps finding out, what stands between the first waiter and its grant. */
export function lookAhead(front: OwnNode, line: Line, ahead: Ahead, lookout: Lookout): void {
  if (!ahead.covers(front)) {
    const willBeCovered = ahead.isNextInTurn(front) && front.previous?.isAwaitingWatch;
    if (!willBeCovered) lookout.list('urgent', false);
    return;
  }
  const others = ahead.blockersOf(front);
  if (front.rule.permits > 1) {
    // Any holder's leaving can make room. We hear of our own without a watch.
    const isBlocked = others.length + countBlockers(front.rule.mode, line.holders) >= front.rule.permits;
    if (isBlocked && others.length > 0 && !lookout.vouchesFor(null)) lookout.list('urgent', true);
  }
  // We watch the nearest two. When the further one goes, the nearer one is about to hold, and while it works we
  // make sure that all before it have gone. Its delete is then our grant, with no request in between.
  else if (ahead.isStale && others.length > 2) {
    if (ahead.listingSize < SHORT_LISTING + others.length * NAMES_PER_QUESTION) lookout.list('urgent', false);
    else lookout.askAfter(others.filter(({ name }) => !lookout.vouchesFor(name)).reverse());
  } else {
    lookout.watchNearestTwo(others);
    // A node of ours that joins behind another client's will need a listing, and a long one would hold up the turn that
    // it falls in. So it is made now, while that turn is far off. Each covers twice as much as the last, so they are few.
    const last = line.live.last as OwnNode;
    const followsOther = last.previous?.sequence !== last.sequence - 1;
    if (followsOther && ahead.isHalfKnown(front, last, SHORT_LISTING)) lookout.list('urgent', false);
  }
}
