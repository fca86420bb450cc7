import type { Link } from '../client/link.js';
import type { Subject } from './lock-report.js';
import type { Roster } from './roster.js';

/** How one recipe's grants differ from another's. */
export interface Traits {
  /** Two lock objects are the same lock if they agree on this, and on their client, path and key. */
  readonly family: string;
  /** Its holders work side by side, as readers do. */
  readonly isShared?: boolean;
  /** A call with no `within` takes it from the async context. */
  readonly isReentrant?: boolean;
  /** Only `withLock` callbacks take turns. A bare acquire passes at once while the client holds the lock. */
  readonly admitsBareCalls?: boolean;
  /** Its node's name may be someone else's once the node has gone. */
  readonly nameCanReturn?: boolean;
  /** The server path of the marker that stands beside its node in this session. */
  readonly markerIn?: (sessionId: bigint) => string;
}

/** What all the calls on one lock object have in common. */
export interface Terms {
  readonly link: Link;
  readonly roster: Roster;
  readonly subject: Subject;
  readonly traits: Traits;
}

/** The paths that the user gave, in the order of a grant's nodes. */
export function locksOf({ subject }: Terms): readonly string[] {
  return subject.locks ?? [subject.lock];
}
