// A grant's commits. Each attempt also checks the grant's nodes, so the server refuses a holder that has lost them.
import type { CallOptions, Data } from '../client/api/arguments.js';
import type { MultiOperation } from '../client/api/transactions.js';
import { ignore } from '../client/callbacks.js';
import type { Commit, Fence } from '../client/commits/commit.js';
import { type Change, type UpdateOptions, writesOf } from '../client/commits/writes.js';
import type { Failure } from '../client/errors.js';
import type { Link, LinkObserver } from '../client/link.js';
import { exists } from '../protocol/operations.js';

export interface FencedNodes {
  readonly sessionId: bigint;
  /** Server paths. */
  readonly paths: readonly string[];
  /** The czxid of the first node, where its name can return. */
  readonly token: bigint;
  /** A later node may have the same name, as with a keyed lock or an OwnerLock. */
  readonly nameCanReturn: boolean;
  /** The server path of an OwnerLock's marker, which is checked too. */
  readonly marker?: string | undefined;
}

function lost(why: string, cause?: unknown): Failure {
  return { code: 'LOCK_LOST', reason: `${why}, so nothing was applied`, cause };
}

const RELEASED = lost('the grant has been released');

export class FencedWrites implements Fence, LinkObserver {
  readonly connected = ignore;
  readonly expired = ignore;
  /** A close ends every commit, and the last of them ends the wait. */
  readonly closed = ignore;
  readonly sessionId: bigint;
  readonly paths: readonly string[];
  refusal: Failure | null = null;
  readonly #link: Link;
  readonly #nodes: FencedNodes;
  readonly #underWay = new Set<Commit>();
  /** The releases that wait for those commits. */
  readonly #releases: (() => void)[] = [];

  constructor(link: Link, nodes: FencedNodes) {
    this.#link = link;
    this.#nodes = nodes;
    this.sessionId = nodes.sessionId;
    this.paths = nodes.marker === undefined ? nodes.paths : [...nodes.paths, nodes.marker];
  }

  commit(operations: readonly MultiOperation[], options?: CallOptions): Promise<void> {
    return writesOf(this.#link).commit(operations, options, this);
  }

  update<Result extends Data | undefined>(
    path: string,
    change: Change<Result>,
    options?: UpdateOptions,
  ): Promise<Result> {
    return writesOf(this.#link).update(path, change, options, this);
  }

  /**
   * The release. Nothing new starts, and no attempt is sent again. `then` is called once the commits under way are
   * decided or the client is disconnected, which may be at once.
   */
  close(then: () => void): void {
    this.refusal = RELEASED;
    this.#releases.push(then);
    for (const commit of this.#underWay) commit.lastWord ??= RELEASED;
    if (this.#underWay.size > 0 && this.#link.isConnected) this.#link.observe(this);
    else this.disconnected();
  }

  /**
   * The node may go on to serve another turn, so whatever is unsent must stay so. An attempt that is out is decided
   * first thing on the next connection, before any write of that turn.
   */
  disconnected(): void {
    for (const commit of [...this.#underWay]) writesOf(this.#link).committer.withdraw(commit, RELEASED);
    this.#letReleasesGo();
  }

  /**
   * A check sees only a name, so a name that can return is read first. So is any node while the lease has lapsed: the
   * session has probably ended, and an attempt sent into a dead connection could never be decided.
   */
  confirm(done: (refusal: Failure | null) => void): void {
    const { paths, token, nameCanReturn } = this.#nodes;
    if (!nameCanReturn && this.#link.lease.isValid()) {
      done(null);
      return;
    }
    this.#link.send(exists, { path: paths[0] as string, watch: false }, (failure, node) => {
      if (failure) done(failure.code === 'NO_NODE' ? lost('its node is gone') : failure);
      else done(nameCanReturn && node.stat.czxid !== token ? lost("its node's name is someone else's now") : null);
    });
  }

  explain(failure: Failure): Failure {
    if (failure.code === 'SESSION_EXPIRED') return lost('its session has expired');
    if (failure.code !== 'CONNECT_FAILED' || this.#link.lease.isValid()) return failure;
    return lost(`its session could not be proven alive in time (${failure.reason})`, failure.cause);
  }

  started(commit: Commit): void {
    this.#underWay.add(commit);
  }

  ended(commit: Commit): void {
    this.#underWay.delete(commit);
    if (this.#underWay.size === 0 && this.refusal) this.#letReleasesGo();
  }

  #letReleasesGo(): void {
    this.#link.unobserve(this);
    for (const release of this.#releases.splice(0)) release();
  }
}
