// One client's part in one lock's queue: the engine under every recipe that queues.
//
// What is known about a queue is true for all of a client's waiters, so one object owns it. Everything that happens
// comes in through `apply`. `#record` notes what is now known, and gives a node that nobody wants to the remover.
// `decide` is the only place that grants or sends, and it looks at the state alone, so the way back from any fault is
// the ordinary way forward.
import type { Failure } from '../../client/errors.js';
import type { LeaseUser, Link, LinkObserver } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { Timer } from '../../client/session/host.js';
import { Remover } from '../nodes/remover.js';
import { PerLink } from '../per-link.js';
import { Ahead } from './ahead.js';
import { Entrance, type EntranceEvent } from './entrance.js';
import { watchLater } from './late-watch.js';
import { NameMatcher, SEQUENCE_EXHAUSTED } from './layouts.js';
import { Line } from './line.js';
import { Listing, type Other } from './listing.js';
import { lookAhead } from './look-ahead.js';
import { Lookout, type LookoutEvent } from './lookout.js';
import { type NodeEvent, OwnNode } from './own-node.js';
import type { Waiter } from './place.js';
import { countBlockers, MAX_RUN_MS, type Rule } from './rule.js';
import { shedHopeless } from './shedding.js';
import type { Site } from './site.js';
import { inOneStep, isInStep, noteNews, type Stepper } from './step.js';

type QueueEvent =
  | NodeEvent
  | LookoutEvent
  | EntranceEvent
  | { readonly kind: 'connected' | 'disconnected' | 'expired' | 'proven' | 'lapsed' | 'turnEnded' | 'stuck' }
  | { readonly kind: 'closed'; readonly failure: Failure };

const queues = new PerLink<Queue>();

export class Queue implements Site<QueueEvent>, Stepper, LinkObserver, LeaseUser {
  readonly link: Link;
  readonly directory: string;
  readonly id: string;
  readonly matcher: NameMatcher;
  hasNews = false;

  readonly #line = new Line();
  readonly #ahead = new Ahead();
  readonly #lookout: Lookout;
  readonly #entrance: Entrance;
  /** The nodes that have a watch to set. Repeats do no harm. */
  #due: OwnNode[] = [];
  /** The event of this step is a listing, which vouches for all that it shows. */
  #isJustListed = false;
  #hasJustAdmitted = false;
  /** When a run of grants began in this turn of the event loop. Looking ahead waits for the turn to end. */
  #runSince: number | null = null;
  /** The first waiter, once nothing but the proof of the lease keeps it from holding. */
  #stuck: { readonly node: OwnNode; readonly timer: Timer } | null = null;
  #usesLease = false;

  /** A queue lasts while it has a node, so the caller must enter one. */
  static of(link: Link, directory: string, key?: string): Queue {
    return Queue.find(link, directory, key) ?? new Queue(link, directory, key);
  }

  static find(link: Link, directory: string, key?: string): Queue | undefined {
    return queues.get(link, idOf(directory, key));
  }

  private constructor(link: Link, directory: string, key: string | undefined) {
    this.link = link;
    this.directory = directory;
    this.id = idOf(directory, key);
    this.matcher = new NameMatcher(key);
    this.#lookout = new Lookout(this, this.#line);
    this.#entrance = new Entrance(this, this.#line);
    queues.add(link, this.id, this);
  }

  apply(event: QueueEvent): void {
    if (isInStep()) {
      noteNews(this);
      this.#record(event);
    } else inOneStep(() => this.apply(event));
  }

  stepEnded(): void {
    this.hasNews = false;
    this.#isJustListed = false;
    this.#hasJustAdmitted = false;
    if (!this.#line.isEmpty) return;
    this.#entrance.retire();
    queues.remove(this.link, this.id, this);
  }

  #record(event: QueueEvent): void {
    const line = this.#line;
    switch (event.kind) {
      case 'moved':
        this.#recordMove(event);
        break;
      case 'confirmed':
        this.#ahead.extendFrom(event.node.next);
        break;
      case 'unwatched':
        this.#due.push(event.node);
        break;
      case 'left': {
        const { node, waiter } = event;
        const { kind } = node.state;
        const wasFirst = node === line.front || kind === 'holding' || (kind === 'creating' && !line.front);
        line.abandoned(node);
        node.abandon();
        if (wasFirst && waiter.acquisition.hasTimedOut) shedHopeless(line, node);
        break;
      }
      case 'vanished':
        this.#recordVanished(event.node, 'deleted');
        break;
      case 'refused': {
        // That node blocks us as it blocks everyone, so the next listing counts it. It may have outlasted this object.
        const present = queues.get(this.link, this.id);
        if (present === this) this.#ahead.forget();
        else present?.apply(event);
        break;
      }
      case 'listed':
        this.#recordListing(event.listing, event.failure);
        break;
      case 'founded':
        this.#recordListing(Listing.ofOnly(event.node, this.matcher, line), null);
        break;
      case 'gone':
        this.#ahead.strike(event.name);
        // The same delete may have freed the node before ours, whose waiter may be in this process and goes first.
        if (this.#ahead.isStale) this.#beginRun(false);
        break;
      case 'answered':
        this.#ahead.isStale = false;
        break;
      case 'disconnected':
        // Events were missed, and none that the server could replay is trusted.
        this.#ahead.forget();
        this.#lookout.disconnected();
        this.#entrance.disconnected();
        for (const node of [...line.sent]) node.disconnected();
        this.#due = [...line.sent];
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
      case 'stuck':
        // Our first waiter blocks a free lock. All of ours go to the back, and keep their order among themselves.
        for (const node of line.inState('waiting', 'creating', 'unanswered')) node.waiter?.displaced('unproven');
        break;
      case 'turnEnded':
        this.#runSince = null;
    }
  }

  #recordMove({ node, from }: NodeEvent & { kind: 'moved' }): void {
    const line = this.#line;
    const to = node.state.kind;
    // Waiters often give up in a crowd, and each next one would look ahead only to leave too.
    if (to === 'ended' && node === line.front && node.next) this.#beginRun(false);
    line.refile(node, from);
    if (!line.live.first) this.#ahead.forget();
    // If the new node gets the next number, this watch shows that both are in the same directory.
    if (to === 'unsent' && line.live.last && !line.live.last.isWatched) this.#due.push(line.live.last);
    else if (to === 'waiting') {
      // A number that is not new means that the directory is.
      if (this.#ahead.covers(node)) this.#ahead.forget();
      // Then our earlier nodes went with the old one, and the line must stay in the order of its numbers.
      if (node.isKeyed && node.previous && node.previous.sequence >= node.sequence)
        while (node.previous) this.#recordVanished(node.previous, 'deleted');
      this.#ahead.extendFrom(node);
      // The first waiter is watched only if it has to wait: a free lock is often released before it needs a watch.
      if (node !== line.front) this.#due.push(node);
    } else if (to === 'holding') {
      this.#hasJustAdmitted = true;
      if (line.front) this.#beginRun(true);
      if (node.isWatched) return;
      if (line.front || line.creating > 0 || line.unsent.first) this.#due.push(node);
      else watchLater(this.link, node);
    }
  }

  #recordVanished(node: OwnNode, reason: 'deleted' | 'expired'): void {
    const { waiter } = node;
    // Its directory may have gone with it.
    this.#ahead.forget();
    node.end();
    waiter?.displaced(reason);
  }

  #recordListing(listing: Listing, failure: Failure | null): void {
    const line = this.#line;
    const fault = failure?.code === 'NO_NODE' ? null : (failure ?? (listing.isOverflowed ? SEQUENCE_EXHAUSTED : null));
    if (fault) {
      for (const node of line.inState('waiting')) node.waiter?.failed(fault);
      return;
    }
    const knownThrough = line.live.last?.sequence ?? -1;
    const missing: OwnNode[] = [];
    for (let node = line.live.first; node; node = node.next) {
      if (listing.postdates(node) || !listing.claim(node)) missing.push(node);
    }
    let vouches = true;
    for (const { node, isDeleting, wasRefused } of Remover.of(this.link).removalsOf(this.id)) {
      // Its delete is behind the listing, and may yet remove a namesake that is ours.
      if (listing.postdates(node)) vouches &&= !isDeleting;
      // A node that we gave up guards no work, so it blocks none of ours.
      else if (!wasRefused) listing.claimPath(node.path);
    }
    for (const node of missing) this.#recordVanished(node, 'deleted');
    if (!line.live.first) return;
    this.#ahead.learn(listing, knownThrough);
    this.#isJustListed = vouches;
  }

  decide(): void {
    const line = this.#line;
    if (this.link.isConnected) {
      if (this.#due.length > 0) for (const node of this.#due.splice(0)) node.ensureWatch();
      this.#entrance.createNodes();
      if (line.creating > 0) this.#listWithJoin();
      const isOverdue = this.#runSince !== null && this.link.host.monotonic() - this.#runSince > MAX_RUN_MS;
      while (!isOverdue && line.front && this.#admitOrBlock(line.front));
      if (!line.front) this.#lookout.watchNobody();
      else if (!this.#lookout.isAsking) {
        line.front.ensureWatch();
        // Until they are settled, a listing would take the nodes of unanswered creates for another client's.
        if (this.#runSince === null && line.unanswered === 0) lookAhead(line.front, line, this.#ahead, this.#lookout);
      }
      if (line.holders.lingering > 0) line.live.first?.waiter?.stillHolds?.();
    }
    if (line.live.first !== line.front || !line.front) this.#useLease(line.live.first !== null);
    if (this.#stuck && this.#stuck.node !== line.front) {
      this.#stuck.timer.cancel();
      this.#stuck = null;
    }
  }

  /** The listing goes out in the same write as the create, unless the node may well follow a holder of ours directly. */
  #listWithJoin(): void {
    const { front, live } = this.#line;
    if (front || this.#lookout.isAsking || !this.#entrance.isOpen) return;
    const holder = live.last?.rule;
    // Past half of the session's budget a crowd comes one by one, and a listing for each would be quadratic.
    const isCrowd = (holder?.mode === 'shared' || (holder?.permits ?? 1) > 1) && !this.link.ephemerals.isPastHalf;
    if (!holder || isCrowd) this.#lookout.list('join', false);
  }

  /** Settles what can be settled about the first waiter. True if there is a new one. */
  #admitOrBlock(front: OwnNode): boolean {
    const { link } = this;
    const line = this.#line;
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
      const isSure = this.#isJustListed || this.#lookout.vouchesFor(permits > 1 ? null : (others.at(-1)?.name ?? ''));
      return (own >= permits || isSure) && this.#turnAwayTries(null);
    }
    if (waiter.mayEnter && !waiter.mayEnter(front)) return this.#turnAwayTries(front);
    if (!front.isWatched && !this.#isJustListed) return false;
    // This reads the clock, so an event that sat in the socket through a stall grants nothing.
    if (!link.lease.allowsGrant()) {
      if (this.#stuck?.node === front) return false;
      this.#stuck?.timer.cancel();
      this.#stuck = {
        node: front,
        timer: link.host.setTimer(() => this.apply({ kind: 'stuck' }), link.lease.patienceMs),
      };
      return false;
    }
    front.moveTo({ kind: 'holding' });
    waiter.admitted(front);
    return true;
  }

  /** Whoever blocks the first waiter blocks all behind it. True if the first waiter was among the tries. */
  #turnAwayTries(spared: OwnNode | null): boolean {
    const { front, tries } = this.#line;
    if (tries.size > 0) for (const node of tries) if (node !== spared) node.waiter?.turnedAway();
    return this.#line.front !== front;
  }

  #failOnUnwatchable(front: OwnNode, others: readonly Other[]): boolean {
    for (const { name } of others.slice(-2).reverse()) {
      const fault = this.#lookout.faultOf(name);
      if (fault) front.waiter?.failed(fault, childOf(this.directory, name));
    }
    return this.#line.front !== front;
  }

  /** Lets a new holder's code run before its successor is prepared. */
  #beginRun(hasGranted: boolean): void {
    if (this.#runSince !== null) return;
    const { host } = this.link;
    this.#runSince = host.monotonic();
    const endTurn = (): void => this.apply({ kind: 'turnEnded' });
    // Ask for the end of the turn only after the new holder's code has run. The asking is a measurable share of a handoff.
    if (hasGranted) host.afterMicrotasks(() => host.afterTurn(endTurn));
    else host.afterTurn(endTurn);
  }

  #useLease(isNeeded: boolean): void {
    if (isNeeded === this.#usesLease) return;
    this.#usesLease = isNeeded;
    if (isNeeded) this.link.lease.use(this);
    else this.link.lease.stopUsing(this);
  }

  // What join.ts and joint-turn.ts ask.

  newNode(rule: Rule, waiter: Waiter, order: number = waiter.acquisition.report.id): OwnNode {
    return new OwnNode(this, rule, waiter, order);
  }

  isTaken({ mode, permits }: Rule): boolean {
    return mode !== 'shared' && this.#line.wanted >= permits;
  }

  isNextToCreate(node: OwnNode): boolean {
    return this.#line.unsent.first === node && this.#entrance.mayCreate(node);
  }

  /** Whether an exclusive waiter is known to be there, with nobody before it. */
  isFirst(node: OwnNode): boolean {
    if (this.#line.live.first !== node || !node.isWatched) return false;
    return this.#ahead.covers(node) && this.#ahead.blockersOf(node).length === 0;
  }

  get occupancy(): number {
    return this.#hasJustAdmitted ? this.#line.wanted + this.#ahead.count : Infinity;
  }

  get isUnproven(): boolean {
    return this.#stuck !== null;
  }

  // What the link tells and asks.

  get probePath(): string {
    return this.#line.live.first?.path ?? this.directory;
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

/** No path holds a line break, so no two locks share an id. */
function idOf(directory: string, key: string | undefined): string {
  return key === undefined ? directory : `${directory}\n${key}`;
}
