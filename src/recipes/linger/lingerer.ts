// A lock that keeps its node between turns. To the queue, and to everyone else, this is one ordinary contender that
// holds for a while. Inside, it hands that one node to this client's callers in turn, from memory.

import { ignore } from '../../client/callbacks.js';
import type { Failure } from '../../client/errors.js';
import type { Link, LinkObserver } from '../../client/link.js';
import type { Timer } from '../../client/session/host.js';
import type { Acquisition } from '../acquisition.js';
import type { Released } from '../grant.js';
import { type Holder, lossFor, lossOf } from '../grant.js';
import type { RequeueReason } from '../lock-report.js';
import { PerLink } from '../per-link.js';
import { Chain, type Linked } from '../queue/chain.js';
import { isTaken, placeFor } from '../queue/join.js';
import { KAZOO } from '../queue/layouts.js';
import type { Place, Waiter } from '../queue/place.js';
import { MAX_RUN_MS, type Rule } from '../queue/rule.js';
import { inOneStep } from '../queue/step.js';
import type { LingerTimes } from './options.js';
import { watchForRivals } from './rivals.js';

interface Caller extends Linked<Caller> {
  readonly acquisition: Acquisition;
  readonly rule: Rule;
  readonly times: LingerTimes;
}

/** One node's time with us. */
interface Tenure {
  readonly node: Place;
  /** Null while the node waits in the queue. */
  grantedAt: number | null;
  /** Those of the latest caller to be served. */
  times: LingerTimes;
  hasRival: boolean;
  turn: Holder | null;
  idleTimer: Timer | null;
}

const lingerers = new PerLink<Lingerer>();

/** One acquire of a lingering lock on `directory`, a server path. */
export function lingerFor(directory: string, rule: Rule, times: LingerTimes, acquisition: Acquisition): void {
  const caller: Caller = { acquisition, rule, times, previous: null, next: null };
  // Each layout has a node of its own, since other libraries see only theirs.
  const id = rule.layout === KAZOO ? `${directory}\nkazoo` : directory;
  (lingerers.get(acquisition.link, id) ?? new Lingerer(directory, id, acquisition)).call(caller);
}

class Lingerer implements Waiter, LinkObserver {
  /** The call that the present node was made for. */
  acquisition: Acquisition;
  readonly #link: Link;
  readonly #directory: string;
  readonly #id: string;
  readonly #callers = new Chain<Caller>();
  #tenure: Tenure | null = null;
  /** When the sockets were last known to be read. Null while we wait for that. */
  #heardAt: number | null = 0;
  #isIdleCheckDue = false;

  constructor(directory: string, id: string, acquisition: Acquisition) {
    this.acquisition = acquisition;
    this.#link = acquisition.link;
    this.#directory = directory;
    this.#id = id;
    lingerers.add(this.#link, id, this);
  }

  call(caller: Caller): void {
    const { acquisition } = caller;
    if (acquisition.isTry && this.#isTaken(caller.rule)) acquisition.decline();
    else {
      this.#callers.append(caller);
      acquisition.standing = this;
      acquisition.withdraw = (): void => {
        this.#callers.remove(caller);
        this.#decide();
      };
    }
    this.#decide();
  }

  /** With the node held, free, watched and the sockets read, only the lease can be keeping a caller waiting. */
  get isUnproven(): boolean {
    const tenure = this.#tenure;
    if (!tenure || tenure.grantedAt === null) return tenure?.node.isUnproven ?? false;
    return tenure.turn === null && tenure.node.isWatched && this.#heardAt !== null;
  }

  #isTaken(rule: Rule): boolean {
    if (this.#tenure) return this.#tenure.turn !== null || this.#callers.first !== null;
    return isTaken(this.#link, this.#directory, rule);
  }

  /** Does whatever the state calls for. After the queue has admitted the node, only this grants. */
  #decide(): void {
    const tenure = this.#tenure;
    const caller = this.#callers.first;
    if (!tenure) {
      if (caller) this.#join(caller);
      else lingerers.remove(this.#link, this.#id, this);
    } else if (tenure.grantedAt === null) {
      if (!caller) this.#letGo(tenure);
    } else if (!tenure.turn) {
      if (!caller) this.#checkIdleAfterTurn();
      else if (this.#mayGrantFromMemory(tenure.node)) this.#serve(tenure, caller);
      // Nobody here can use the node until the lease is proven, and that may be never.
      else if (tenure.hasRival && !this.#link.lease.allowsGrant()) this.#letGo(tenure);
    }
  }

  #join({ acquisition, rule, times }: Caller): void {
    this.acquisition = acquisition;
    const node = placeFor(this, this.#directory, rule);
    this.#tenure = { node, grantedAt: null, times, hasRival: false, turn: null, idleTimer: null };
    node.enter();
  }

  /** Any waiters here join at the back. */
  #letGo(tenure: Tenure, released?: Released): void {
    inOneStep(() => {
      tenure.idleTimer?.cancel();
      this.#tenure = null;
      tenure.node.leave(released);
      this.#decide();
    });
  }

  /** If not, `stillHolds`, `displaced` or the next read of the sockets will come. */
  #mayGrantFromMemory(node: Place): boolean {
    const { host, lease, isConnected } = this.#link;
    if (this.#heardAt === null || !isConnected || !node.isWatched) return false;
    if (host.monotonic() - this.#heardAt <= MAX_RUN_MS) return lease.allowsGrant();
    // Only between two ends of a turn is there sure to be a read.
    this.#heardAt = null;
    host.afterTurn(() => host.afterTurn(() => this.#heard()));
    return false;
  }

  #heard(): void {
    // Ahead of the clock for this one decision, or a slow machine could yield for ever.
    this.#heardAt = Infinity;
    if (this.#tenure) this.#decide();
    this.#heardAt = this.#link.host.monotonic();
  }

  #serve(tenure: Tenure, caller: Caller): void {
    const { path, czxid } = tenure.node;
    this.#callers.remove(caller);
    tenure.times = caller.times;
    tenure.turn = caller.acquisition.grant(path, czxid, (released) => this.#endTurn(tenure, released));
  }

  #endTurn(tenure: Tenure, released: Released): void {
    const isSpoilt = tenure.turn?.isLost;
    tenure.turn = null;
    if (tenure !== this.#tenure) released();
    else if (isSpoilt || this.#isSliceOver(tenure)) this.#letGo(tenure, released);
    else {
      released();
      this.#decide();
    }
  }

  #isSliceOver({ hasRival, grantedAt, times }: Tenure): boolean {
    return hasRival && this.#link.host.monotonic() - (grantedAt as number) >= times.sliceMs;
  }

  /** A caller in a loop asks again before the event loop's turn ends, so only then is the node idle. */
  #checkIdleAfterTurn(): void {
    if (this.#isIdleCheckDue) return;
    this.#isIdleCheckDue = true;
    this.#link.host.afterTurn(() => {
      this.#isIdleCheckDue = false;
      const tenure = this.#tenure;
      if (!tenure || !this.#isIdle(tenure)) return;
      if (tenure.hasRival) this.#letGo(tenure);
      else this.#restartIdleTimer(tenure);
    });
  }

  #restartIdleTimer(tenure: Tenure): void {
    const { idleMs } = tenure.times;
    tenure.idleTimer?.cancel();
    if (idleMs === Infinity) return;
    tenure.idleTimer = this.#link.host.setTimer(() => this.#isIdle(tenure) && this.#letGo(tenure), idleMs);
    tenure.idleTimer.unref();
  }

  #isIdle({ turn }: Tenure): boolean {
    return !turn && !this.#callers.first;
  }

  #noteRival(tenure: Tenure | null): void {
    if (!tenure || tenure !== this.#tenure || tenure.grantedAt === null) return;
    tenure.hasRival = true;
    this.#decide();
  }

  /** Each failure takes its caller out of the chain. */
  #failCallers(failure: Failure, path?: string): void {
    for (let caller = this.#callers.first; caller; caller = this.#callers.first) caller.acquisition.fail(failure, path);
  }

  // What the queue tells.

  admitted(node: Place): void {
    const tenure = this.#tenure as Tenure;
    tenure.grantedAt = this.#link.host.monotonic();
    if (this.#heardAt !== null) this.#heardAt = tenure.grantedAt;
    this.#serve(tenure, this.#callers.first as Caller);
    node.watch();
    watchForRivals(this.#link, this.#directory, node.sequence, () => this.#noteRival(tenure));
  }

  stillHolds(): void {
    if (this.#callers.first) this.#decide();
  }

  /** A try is only ever the first caller. */
  turnedAway(): void {
    const caller = this.#callers.first;
    if (!caller?.acquisition.isTry) return;
    const { acquisition } = caller;
    this.#callers.remove(caller);
    acquisition.withdraw = undefined;
    if (this.#callers.first) acquisition.decline();
    else this.#letGo(this.#tenure as Tenure, () => acquisition.decline());
  }

  displaced(reason: RequeueReason | null): void {
    const tenure = this.#tenure as Tenure;
    tenure.turn?.lose(lossFor(reason));
    // A lost holder may still be at work, so its node stays until the release, if it is there at all.
    if (tenure.turn && tenure.node.isWanted) return;
    for (let caller = this.#callers.first; reason && caller; caller = caller.next)
      caller.acquisition.report.requeued(reason);
    this.#letGo(tenure);
  }

  failed(failure: Failure, path?: string): void {
    const tenure = this.#tenure as Tenure;
    if (tenure.grantedAt === null || this.#link.closedBy) this.#failCallers(failure, path);
    if (tenure.turn) tenure.turn.lose(lossOf(failure, this.#link));
    else if (tenure === this.#tenure) this.#letGo(tenure);
  }

  // What the link tells. The queue passes on the rest.

  readonly connected = ignore;
  readonly expired = ignore;
  readonly closed = ignore;

  /** The directory's watch has gone with the connection. */
  disconnected(): void {
    this.#noteRival(this.#tenure);
  }
}
