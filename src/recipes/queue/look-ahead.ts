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
    // Our later nodes will need a listing, and a long one would hold up the turn that it falls in. So it is made as they
    // join, while that turn is far off. Each covers at least twice as much as the last, which keeps them few.
    if (others.length > 0 && ahead.isHalfKnown(front, line.live.last as OwnNode, SHORT_LISTING))
      lookout.list('urgent', false);
  }
}
