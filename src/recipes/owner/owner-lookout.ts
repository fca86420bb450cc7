import type { Failure } from '../../client/errors.js';
import type { Link, Priority } from '../../client/link.js';
import type { Notice } from '../../client/watches/table.js';
import type { Stat } from '../../protocol/records.js';
import { NOT_EPHEMERAL, NodeWatch } from '../nodes/node-watch.js';

export interface Taken {
  readonly kind: 'taken';
  readonly sessionId: bigint;
  readonly czxid: bigint;
  /** Undefined if the node's data is over the receive limit. */
  readonly identity: string | undefined;
}

/** What is at the path. A watch vouches for `taken`. Nothing vouches for `free`, which only ever leads to a create. */
export type View =
  | { readonly kind: 'unknown' | 'reading' | 'free' }
  | Taken
  /** `mayBeOurs` is false for a node that is persistent. */
  | { readonly kind: 'unreadable'; readonly failure: Failure; readonly mayBeOurs: boolean };

export interface LookoutEvent {
  /** `seen`: a read has given a new view. The others come from the watch. */
  readonly kind: 'seen' | 'deleted' | 'changed';
}

/** Reads and watches an OwnerLock's path. */
export class Lookout {
  view: View;
  readonly #link: Link;
  readonly #path: string;
  readonly #tell: (event: LookoutEvent) => void;
  #watch: NodeWatch | undefined;

  constructor(link: Link, path: string, tell: (event: LookoutEvent) => void) {
    this.#link = link;
    this.#path = path;
    this.#tell = tell;
    // Worth a try: if the path is taken the create fails, and the read that goes with it is needed anyway.
    this.view = { kind: link.isConnected ? 'free' : 'unknown' };
  }

  /** Each read sets a watch of its own, so its reply is good whatever news came before it. */
  read(priority: Priority): void {
    const reading: View = { kind: 'reading' };
    const previous = this.#watch;
    this.view = reading;
    this.#watch = new NodeWatch(this.#link, this.#path, (notice) => this.#heard(notice));
    this.#watch.readStat(priority, (failure, stat, data) => {
      previous?.cancel();
      if (this.view !== reading) return;
      this.view = viewOf(failure, stat, data);
      this.#tell({ kind: 'seen' });
    });
  }

  /** Forgets the view, disowns a read that is under way, and gives up the watch. */
  handOver(): NodeWatch | undefined {
    const watch = this.#watch;
    this.#watch = undefined;
    this.view = { kind: 'unknown' };
    return watch;
  }

  #heard(notice: Notice): void {
    const isDeleted = notice === 'deleted';
    if (this.view.kind !== 'reading') this.view = { kind: isDeleted ? 'free' : 'unknown' };
    this.#tell({ kind: isDeleted ? 'deleted' : 'changed' });
  }
}

function viewOf(failure: Failure | null, stat: Stat, data: Buffer | null | undefined): View {
  if (failure?.code === 'NO_NODE') return { kind: 'free' };
  // Only a persistent node can have both its data and its listing over the receive limit.
  if (failure) return { kind: 'unreadable', failure, mayBeOurs: failure.code !== 'PROTOCOL_ERROR' };
  if (stat.ephemeralOwner === 0n) return { kind: 'unreadable', failure: NOT_EPHEMERAL, mayBeOurs: false };
  const identity = data === null ? '' : data?.toString();
  return { kind: 'taken', sessionId: stat.ephemeralOwner, czxid: stat.czxid, identity };
}
