// When callers with one timeout arrive faster than a lock can serve them, the first in line is always about to give up.
// A handoff through the server takes a round trip, by which time that waiter has gone, and so has the next: the lock
// would go to nobody at all. So a first waiter that times out takes with it those of ours whose time is nearly up too.
// Each of them is still told at its own deadline.
import type { Line } from './line.js';
import type { OwnNode } from './own-node.js';

/** A waiter is hopeless within this many round trips of its deadline, but never before this share of its timeout. */
const MARGIN_IN_ROUND_TRIPS = 24;
const MARGIN_OF_TIMEOUT = 1 / 3;

export function shedHopeless(line: Line, timedOut: OwnNode): void {
  const first = line.front ?? line.unsent.first;
  if (!first) return;
  // A create that outlasted its caller has measured nothing, and then the share of the timeout is the margin.
  const roundTripMs = first.joinMs || timedOut.joinMs || Infinity;
  const isHopeless = (node: OwnNode | null): boolean => {
    const call = node?.waiter?.acquisition;
    // A try waits for nobody, and a lingering node stands for many calls.
    if (!call || call.deadline === Infinity || call.isTry || node.rule.mode === 'lingering') return false;
    const marginMs = Math.min(MARGIN_IN_ROUND_TRIPS * roundTripMs, MARGIN_OF_TIMEOUT * call.timeoutMs);
    return call.deadline <= call.link.host.monotonic() + marginMs;
  };
  // With nobody behind them there is no crowd, and their chance costs nobody anything.
  if (!isHopeless(first) || isHopeless(line.unsent.last ?? line.live.last)) return;
  // Those that wait for room in the session would otherwise get their nodes only when it is too late.
  while (isHopeless(line.unsent.first)) line.unsent.first?.waiter?.acquisition.abandon();
  // A handoff inside a client takes no time. But behind a semaphore's gate there is a round trip, for the permit.
  if (first.sequence === timedOut.sequence + 1 && first.rule.mode !== 'gate') return;
  while (isHopeless(line.front)) line.front?.waiter?.acquisition.abandon();
}
