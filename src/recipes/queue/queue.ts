// One client's part in one lock's queue: the engine under every recipe that queues.
//
// What is known about a queue is true for all of a client's waiters, so one object owns it. Everything that happens
// comes in through `apply`. `#record` only notes what is now known. `decide` is the only place that sends or grants,
// and it looks at the state alone, so the way back from any fault is the ordinary way forward. The one request that
// needs no decision is the delete of a plain release, which own-node.ts sends.
import type { Failure } from '../../client/errors.js';
import type { LeaseUser, Link, LinkObserver } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { Timer } from '../../client/session/host.js';
import { Ahead } from './ahead.js';
import { Crowd } from './crowd.js';
import { Entrance, type EntranceEvent } from './entrance.js';
import { watchLater } from './late-watch.js';
import { NameMatcher, SEQUENCE_EXHAUSTED } from './layouts.js';
import { Line } from './line.js';
import type { Listing, Other } from './listing.js';
import { lookAhead } from './look-ahead.js';
import { Lookout, type LookoutEvent } from './lookout.js';
import type { NodeEvent, OwnNode, Waiter } from './own-node.js';
import { Registry } from './registry.js';
import { countBlockers, MAX_RUN_MS, type Rule } from './rule.js';
import { inOneStep, isInStep, noteNews, type Stepper } from './step.js';

type QueueEvent =
  | NodeEvent
  | LookoutEvent
  | EntranceEvent
  | { readonly kind: 'connected' | 'disconnected' | 'expired' | 'proven' | 'lapsed' | 'turnEnded' | 'stuck' }
  | { readonly kind: 'closed'; readonly failure: Failure };

const queues = new Registry<Queue>();

export class Queue implements Stepper, LinkObserver, LeaseUser {
  readonly link: Link;
  readonly id: string;
  /** A server path. */
  readonly directory: string;
  readonly line = new Line();
  readonly crowd: Crowd = new Crowd(this.line);
  readonly matcher: NameMatcher;
  hasNews = false;

  readonly #ahead = new Ahead();
  readonly #lookout: Lookout = new Lookout(this);
  readonly #entrance: Entrance = new Entrance(this);
  /** The nodes that have a watch or a delete to send. Repeats do no harm. */
  #due: OwnNode[] = [];
  /** The event of this step is a listing, which vouches for all that it shows. */
  #isJustListed = false;
  #hasJustAdmitted = false;
  /** When a run of grants began in this turn of the event loop. Looking ahead waits for the turn to end. */
  #runSince: number | null = null;
  /** The first waiter, once nothing but the proof of the lease keeps it from holding. */
  #stuck: { readonly node: OwnNode; readonly timer: Timer } | null = null;
  #usesLease = false;

  /** The caller must enter a node, unless `isTaken`. */
  static of(link: Link, directory: string, key?: string): Queue {
    // No path holds a line break, so no two locks share an id.
    const id = key === undefined ? directory : `${directory}\n${key}`;
    let queue = queues.take(link, id);
    if (!queue) {
      queue = new Queue(link, directory, key, id);
      queues.add(link, id, queue);
    }
    return queue;
  }

  static find(link: Link, directory: string): Queue | undefined {
    return queues.get(link, directory);
  }

  private constructor(link: Link, directory: string, key: string | undefined, id: string) {
    this.link = link;
    this.directory = directory;
    this.matcher = new NameMatcher(key);
    this.id = id;
  }

  apply(event: QueueEvent): void {
    if (isInStep()) {
      noteNews(this);
      this.#record(event);
    } else this.#applyAsStep(event);
  }

  #applyAsStep(event: QueueEvent): void {
    inOneStep(() => this.apply(event));
  }

  /** A plain release leaves nothing to decide, and only the books to do, unless a caller of ours could move up. */
  noteRelease(node: OwnNode, waiter: Waiter): void {
    const { line } = this;
    const { front } = line;
    if (isInStep() || line.unsent.first || line.creating > 0 || (front && !this.#isFarBack(front))) {
      this.apply({ kind: 'abandoned', node, waiter, isReleased: true });
      return;
    }
    line.abandoned(node);
    node.markReleased();
    line.refile(node, 'holding');
    if (!line.live.first) this.#ahead.forget();
    this.#useLease(line.live.first !== front);
  }

  /** Too far from its grant to need the lease yet. */
  #isFarBack(front: OwnNode): boolean {
    return this.#ahead.covers(front) && this.#ahead.blockersOf(front).length >= front.rule.permits + 2;
  }

  /** A node blocks none of ours once it is given up, so the end of its delete leaves nothing to decide. */
  strikeOff(node: OwnNode): void {
    this.line.refile(node, 'deleting');
    if (isInStep()) noteNews(this);
    else if (this.line.isEmpty) this.#retire();
  }

  stepEnded(): void {
    this.hasNews = false;
    this.#isJustListed = false;
    this.#hasJustAdmitted = false;
    if (this.line.isEmpty) this.#retire();
  }

  #retire(): void {
    const isAsNew = this.#entrance.isAsNew && this.crowd.isAsNew && !this.#lookout.isAsking;
    queues.retire(this, isAsNew && this.link.isConnected);
  }

  #record(event: QueueEvent): void {
    const { line } = this;
    switch (event.kind) {
      case 'moved':
        this.#recordMove(event);
        break;
      case 'confirmed':
        this.#ahead.extendFrom(event.node.waiter && event.node.next);
        event.node.waiter?.reassured?.();
        break;
      case 'unwatched':
        this.#due.push(event.node);
        break;
      case 'abandoned': {
        const { node, waiter } = event;
        const { kind } = node.state;
        const wasFirst = node === line.front || kind === 'holding' || (kind === 'creating' && !line.front);
        // Waiters often give up in a crowd, and each next one would look ahead only to leave too.
        if (node === line.front && node.next) this.#beginRun(false);
        line.abandoned(node);
        node.abandon(event.isReleased);
        if (wasFirst && waiter.acquisition.hasTimedOut) this.crowd.firstTimedOut(node, waiter.acquisition);
        break;
      }
      case 'vanished':
        this.#recordVanished(event.node, 'deleted');
        break;
      case 'listed':
        this.#recordListing(event.listing, event.failure);
        break;
      case 'gone':
        this.#ahead.strike(event.name);
        // The same delete may have freed the node before ours, whose waiter may be in this process and goes first.
        if (this.#ahead.isStale) this.#beginRun(false);
        break;
      case 'rollCalled':
        this.#ahead.strikeAbsent(event.listing);
        break;
      case 'answered':
        this.#ahead.isStale = false;
        break;
      case 'disconnected':
        // Events were missed, and none that the server could replay is trusted.
        this.#ahead.forget();
        this.#lookout.disconnected();
        for (const node of [...line.sent]) node.disconnected();
        for (const node of line.sent) this.#due.push(node);
        this.#entrance.disconnected();
        break;
      case 'expired':
        for (const node of [...line.sent]) this.#recordVanished(node, 'expired');
        break;
      case 'closed':
        for (const node of [...line.sent, ...line.inState('unsent')]) {
          node.waiter?.failed(event.failure);
          node.end();
        }
        break;
      case 'lapsed':
        for (const node of line.inState('holding')) node.waiter?.displaced('unproven');
        break;
      case 'proven':
        line.live.first?.waiter?.reassured?.();
        break;
      case 'stuck':
        // Our first waiter blocks a free lock. All of ours go to the back, and keep their order among themselves.
        for (const node of line.inState('waiting', 'creating', 'lost')) node.waiter?.displaced('unproven');
        break;
      case 'turnEnded':
        this.#runSince = null;
    }
  }

  #recordMove({ node, from }: NodeEvent & { kind: 'moved' }): void {
    const { line } = this;
    const to = node.state.kind;
    line.refile(node, from);
    // A node that cannot be deleted blocks us as it blocks everyone, so the next listing counts it among the others.
    if (to === 'refused' || !line.live.first) this.#ahead.forget();
    if (to === 'unwanted') this.#due.push(node);
    // If the new node gets the next number, this watch shows that both are in the same directory.
    else if (to === 'unsent' && line.live.last && !line.live.last.isWatched) this.#due.push(line.live.last);
    else if (to === 'waiting') {
      // A number that is not new means that the directory is.
      if (this.#ahead.covers(node)) this.#ahead.forget();
      // Then our earlier nodes went with the old one, and the line must stay in the order of its numbers.
      if (node.isKeyed && node.previous && node.previous.sequence >= node.sequence)
        while (node.previous) this.#recordVanished(node.previous, 'deleted');
      this.#ahead.extendFrom(node);
      // A free lock is granted on the listing that follows its create, and is often released before it needs a watch.
      if (node !== line.front || !this.#lookout.isAsking) this.#due.push(node);
    }
  }

  #recordVanished(node: OwnNode, reason: 'deleted' | 'expired'): void {
    const { waiter, state } = node;
    // Our own delete fires the watch too. Any other may have taken the directory with it.
    if (state.kind !== 'deleting') this.#ahead.forget();
    node.end();
    waiter?.displaced(reason);
  }

  #recordListing(listing: Listing, failure: Failure | null): void {
    const { line } = this;
    const { isOverflowed, directoryCzxid } = listing;
    const fault = failure?.code === 'NO_NODE' ? null : (failure ?? (isOverflowed ? SEQUENCE_EXHAUSTED : null));
    if (fault) {
      for (const node of line.inState('waiting')) node.waiter?.failed(fault);
      return;
    }
    const knownThrough = line.live.last?.sequence ?? -1;
    const missing: OwnNode[] = [];
    let vouches = true;
    for (const node of line.sent) {
      const { kind } = node.state;
      const isOutdated = directoryCzxid !== null && node.czxid < directoryCzxid;
      if (kind === 'waiting' || kind === 'holding') {
        if (isOutdated || !listing.claim(node)) missing.push(node);
      } else if (isOutdated) {
        // Its delete is behind the listing, and may yet remove a namesake that is ours.
        if (kind === 'deleting') vouches = false;
      }
      // A node that we gave up guards no work, so it blocks none of ours.
      else if (kind !== 'refused') listing.claim(node);
    }
    for (const node of missing) this.#recordVanished(node, 'deleted');
    if (!line.live.first) return;
    this.#ahead.learn(listing, knownThrough);
    this.#isJustListed = vouches;
  }

  decide(): void {
    const { line, link } = this;
    if (link.isConnected) {
      this.#entrance.recover();
      if (this.#due.length > 0) {
        for (const node of this.#due) node.step();
        this.#due = [];
      }
      this.#entrance.createNodes();
      if (line.creating > 0) this.#listWithJoin();
      const isOverdue = this.#runSince !== null && link.host.monotonic() - this.#runSince > MAX_RUN_MS;
      while (!isOverdue && line.front && this.#admitOrBlock(line.front));
      if (line.front && !this.#lookout.isAsking) line.front.step();
      if (!line.front) this.#lookout.watchNobody();
      else if (this.#runSince === null && !this.#lookout.isAsking && !this.#entrance.isSearching) {
        lookAhead(line.front, line, this.#ahead, this.#lookout);
      }
    }
    if (!line.live.first) this.#useLease(false);
    if (this.#stuck && this.#stuck.node !== line.front) {
      this.#stuck.timer.cancel();
      this.#stuck = null;
    }
  }

  /** The listing goes out in the same write as the create, unless the node may well follow a holder of ours directly. */
  #listWithJoin(): void {
    const { front, live } = this.line;
    if (front || this.#lookout.isAsking || !this.#entrance.isOpen) return;
    const holder = live.last?.rule;
    // Past half of the session's budget a crowd comes one by one, and a listing for each would be quadratic.
    const isCrowd = (holder?.mode === 'shared' || (holder?.permits ?? 1) > 1) && !this.link.ephemerals.isPastHalf;
    if (!holder || isCrowd) this.#lookout.list('join', false);
  }

  /** Settles what can be settled about the first waiter. True if there is a new one. */
  #admitOrBlock(front: OwnNode): boolean {
    const { line, link } = this;
    const waiter = front.waiter as Waiter;
    const { permits, mode } = front.rule;
    const own = countBlockers(mode, line.holders);
    if (!this.#ahead.covers(front)) return own >= permits && this.#turnAwayTries(null);
    // The new holder's code comes first. The end of the turn brings another decision.
    if (this.#hasJustAdmitted && own >= permits && line.tries.size === 0) return false;

    const others = this.#ahead.blockersOf(front);
    // The lease is proven while the predecessors work, so that the handoff need not wait for it.
    this.#useLease(line.live.first !== front || own + others.length < permits + 2);
    if (own + others.length >= permits) {
      if (permits === 1 && this.#lookout.hasFault && this.#failOnUnwatchable(front, others)) return true;
      if (line.tries.size === 0) return false;
      // The list may be old. A try is turned away only by a node that is known to be there now.
      const isSure = this.#isJustListed || this.#lookout.vouchesFor(permits > 1 ? null : nearestName(others));
      return (own >= permits || isSure) && this.#turnAwayTries(null);
    }
    if (waiter.mayEnter && !waiter.mayEnter()) return this.#turnAwayTries(front);
    if (!front.isWatched && !this.#isJustListed) return false;
    // This reads the clock, so an event that sat in the socket through a stall grants nothing.
    if (!link.lease.allowsGrant()) {
      if (this.#stuck?.node === front) return false;
      this.#stuck?.timer.cancel();
      this.#stuck = { node: front, timer: link.host.setTimer(() => this.apply({ kind: 'stuck' }), link.timeoutMs / 2) };
      return false;
    }
    this.#hasJustAdmitted = true;
    if (mode !== 'gate') this.crowd.granted(front);
    front.moveTo({ kind: 'holding' });
    waiter.admitted(front);
    if (line.front) this.#beginRun(true);
    if (front.isWatched) return true;
    if (line.front || line.creating > 0 || line.unsent.first) this.#due.push(front);
    else watchLater(front);
    return true;
  }

  /** Whoever blocks the first waiter blocks all behind it. True if the first waiter was among the tries. */
  #turnAwayTries(spared: OwnNode | null): boolean {
    const { front, tries } = this.line;
    if (tries.size > 0) for (const node of tries) if (node !== spared) node.waiter?.turnedAway();
    return this.line.front !== front;
  }

  #failOnUnwatchable(front: OwnNode, others: readonly Other[]): boolean {
    for (const { name } of others.slice(-2).reverse()) {
      const fault = this.#lookout.faultOf(name);
      if (fault) front.waiter?.failed(fault, childOf(this.directory, name));
    }
    return this.line.front !== front;
  }

  /** Lets a new holder's code run before its successor is prepared. */
  #beginRun(hasGranted: boolean): void {
    if (this.#runSince !== null) return;
    const { host } = this.link;
    this.#runSince = host.monotonic();
    const endTurn = (): void => this.apply({ kind: 'turnEnded' });
    // Even asking for the turn's end can wait: it is a good part of a local handoff.
    if (hasGranted) host.afterMicrotasks(() => host.afterTurn(endTurn));
    else host.afterTurn(endTurn);
  }

  #useLease(isNeeded: boolean): void {
    if (isNeeded === this.#usesLease) return;
    this.#usesLease = isNeeded;
    if (isNeeded) this.link.lease.use(this);
    else this.link.lease.stopUsing(this);
  }

  // What a recipe or a node may ask.

  /** Connected, and with nothing left to clear up from the connection before. */
  get isOpen(): boolean {
    return this.link.isConnected && this.#entrance.isOpen;
  }

  /** Whether a try would be turned away by this client's own callers, so that the server need not be asked. */
  isTaken({ mode, permits }: Rule): boolean {
    return mode !== 'shared' && this.line.wanted >= permits;
  }

  /** Whether our first waiter stands directly behind this node. */
  hasSuccessorOf(node: OwnNode): boolean {
    return this.line.front?.sequence === node.sequence + 1;
  }

  isNextToCreate(node: OwnNode): boolean {
    return this.line.unsent.first === node && this.#entrance.mayCreate(node);
  }

  /** Whether an exclusive node is known to be there, with nobody before it. */
  isFirst(node: OwnNode): boolean {
    if (this.line.live.first !== node || !node.isWatched) return false;
    return node.state.kind === 'holding' || (this.#ahead.covers(node) && this.#ahead.blockersOf(node).length === 0);
  }

  /** The most nodes that the queue has, with those that we have yet to make. Known only in the step that admits a node. */
  get occupancy(): number {
    return this.#hasJustAdmitted ? this.line.wanted + this.#ahead.count : Infinity;
  }

  // What the link tells and asks.

  get probePath(): string {
    return this.line.live.first?.path ?? this.directory;
  }

  connected(): void {
    this.apply({ kind: 'connected' });
  }

  disconnected(): void {
    this.apply({ kind: 'disconnected' });
  }

  expired(): void {
    this.apply({ kind: 'expired' });
  }

  closed(failure: Failure): void {
    this.apply({ kind: 'closed', failure });
  }

  leaseProven(): void {
    this.apply({ kind: 'proven' });
  }

  leaseLapsed(): void {
    this.apply({ kind: 'lapsed' });
  }
}

function nearestName(others: readonly Other[]): string {
  return others.at(-1)?.name ?? '';
}
