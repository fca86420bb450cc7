// One of our lock nodes, from before its create until nobody wants it. Then it is the remover's. A reply only changes
// the state and tells the queue, which decides what is sent.
//
//     unsent --> creating --> waiting --> holding
//       ^         |    |       ^
//       +---------+    v       |                      Any state can turn to `ended`.
//       +--------- unanswered -+
import type { Failure } from '../../client/errors.js';
import type { Link, Sending } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { NodeOwner, Notice } from '../../client/watches/table.js';
import type { CreateRequest } from '../../protocol/bodies.js';
import type { Origin } from '../../protocol/origin.js';
import { CreateMode } from '../../protocol/records.js';
import type { Released } from '../grant.js';
import { suspectLateWrite } from '../nodes/late-creates.js';
import { NodeWatch } from '../nodes/node-watch.js';
import { Remover } from '../nodes/remover.js';
import type { Linked } from './chain.js';
import { SEQUENCE_EXHAUSTED, SEQUENCE_LIMIT } from './layouts.js';
import type { Place, Waiter } from './place.js';
import type { Rule } from './rule.js';
import type { Site } from './site.js';

export type NodeState =
  /** If its directory is `missing` or just `made`, it is sent even with no waiter: a childless container is never swept. */
  | { readonly kind: 'unsent'; readonly directory: 'assumed' | 'missing' | 'made' }
  /** It has no `sending` while no create of its own can be on the way. */
  | { readonly kind: 'creating'; readonly prefix: string; sending: Sending | null }
  /** The reply to the create never came, so the node may or may not exist. If it `mayBeLate`, it may yet come to. */
  | { readonly kind: 'unanswered'; readonly prefix: string; readonly mayBeLate: () => boolean }
  | { readonly kind: 'waiting' | 'holding' | 'ended' };

export type NodeEvent =
  | { readonly kind: 'moved'; readonly node: OwnNode; readonly from: NodeState['kind'] | null }
  /** `unwatched` asks for a watch. */
  | { readonly kind: 'confirmed' | 'unwatched' | 'vanished'; readonly node: OwnNode }
  | { readonly kind: 'left'; readonly node: OwnNode; readonly waiter: Waiter }
  /** The server will not delete a node that we gave up. */
  | { readonly kind: 'refused' };

export class OwnNode implements Place, Linked<OwnNode>, NodeOwner {
  previous: OwnNode | null = null;
  next: OwnNode | null = null;
  readonly site: Site<NodeEvent>;
  readonly rule: Rule;
  /** Nodes are made in this order. */
  readonly order: number;
  /** Null once it has left. */
  waiter: Waiter | null;
  /** These four are known once the node exists, though a czxid of zero is known only from the first read. */
  path = '';
  name = '';
  sequence = -1;
  czxid = 0n;
  /** How long the create took. Measured only for a waiter with a deadline. */
  joinMs = 0;

  #state: NodeState = { kind: 'unsent', directory: 'assumed' };
  #watch: NodeWatch | undefined;
  /** Of a waiter that left before its node could be given to the remover. */
  #released: Released | undefined;

  /** Whether the node at this path, with this czxid if that is known, is in one of the client's queues. */
  static isInLine(link: Link, path: string, czxid: bigint): boolean {
    const owner = link.owners.get(path);
    return owner instanceof OwnNode && (czxid === 0n || owner.czxid === czxid);
  }

  constructor(site: Site<NodeEvent>, rule: Rule, waiter: Waiter, order: number) {
    this.site = site;
    this.rule = rule;
    this.waiter = waiter;
    this.order = order;
  }

  get state(): NodeState {
    return this.#state;
  }

  /** The only way in which the state changes, so the queue's books follow every change. */
  moveTo(state: NodeState): void {
    const from = this.#state.kind;
    this.#state = state;
    this.site.apply({ kind: 'moved', node: this, from });
  }

  /** A keyed name is used again if the directory is made anew. */
  get isKeyed(): boolean {
    return this.site.matcher.isKeyed;
  }

  get isWanted(): boolean {
    return this.waiter !== null;
  }

  get isWatched(): boolean {
    return this.#watch?.isSet === true;
  }

  /** Its read is in flight. */
  get isAwaitingWatch(): boolean {
    return this.#watch?.isSet === false;
  }

  get isFirstOfOurs(): boolean {
    return this.previous === null;
  }

  get isUnproven(): boolean {
    return this.site.isUnproven;
  }

  // What a recipe does.

  enter(): void {
    this.site.apply({ kind: 'moved', node: this, from: null });
  }

  watch(): void {
    if (this.waiter) this.site.apply({ kind: 'unwatched', node: this });
  }

  leave(released?: Released): void {
    if (!this.waiter) {
      released?.();
      return;
    }
    this.#released = released;
    this.site.apply({ kind: 'left', node: this, waiter: this.waiter });
  }

  // What the queue records.

  /** A create that is under way has to be settled first, and one that a new directory needs still goes out. */
  abandon(): void {
    const state = this.#state;
    this.waiter = null;
    if (state.kind === 'waiting' || state.kind === 'holding') this.#discard();
    else if (state.kind === 'unsent' && state.directory === 'assumed') this.end();
    else if (state.kind === 'unsent' || !this.site.link.isConnected) this.#settle();
  }

  /** The request for a name that this node has not had before. */
  beginCreate(): CreateRequest {
    const { layout, identity: data, acl } = this.rule;
    const prefix = layout.newPrefix(this.site.link.host.uuid());
    this.moveTo({ kind: 'creating', prefix, sending: null });
    return { path: childOf(this.site.directory, prefix), data, acl, flags: CreateMode.EPHEMERAL_SEQUENTIAL };
  }

  /** Null once the server has refused the create, if the node is not told `notCreated` at once. */
  awaitsCreate(sending: Sending | null): void {
    if (this.#state.kind === 'creating') this.#state.sending = sending;
  }

  created(path: string, czxid: bigint): void {
    const { prefix } = this.#state as { prefix: string };
    this.path = path;
    this.name = path.slice(childOf(this.site.directory, '').length);
    this.sequence = Number.parseInt(this.name.slice(prefix.length), 10);
    this.czxid = czxid;
    this.site.link.owners.set(path, this);
    if (this.sequence < 0 || this.sequence >= SEQUENCE_LIMIT) this.waiter?.failed(SEQUENCE_EXHAUSTED);
    if (this.waiter) this.moveTo({ kind: 'waiting' });
    else this.#discard();
  }

  /** The create made nothing, and is to be sent again. */
  notCreated(directory: 'assumed' | 'missing' | 'made'): void {
    if (this.waiter || directory !== 'assumed') this.moveTo({ kind: 'unsent', directory });
    else this.end();
  }

  disconnected(): void {
    const state = this.#state;
    this.#watch = undefined;
    this.#settle();
    if (state.kind !== 'creating') return;
    const mayBeLate = state.sending?.isOut ? suspectLateWrite(this.site.link) : (): boolean => false;
    this.moveTo({ kind: 'unanswered', prefix: state.prefix, mayBeLate });
    // A keyed name does not say which create made it, and of nodes made together some may have gone since.
    if (this.isKeyed || this.waiter?.createTogether) this.waiter?.displaced(null);
  }

  /** There is no node, or none that is still this one's concern. */
  end(): void {
    if (this.#state.kind === 'ended') return;
    this.site.link.owners.remove(this.path, this);
    this.#watch?.cancel();
    this.#watch = undefined;
    this.moveTo({ kind: 'ended' });
    this.leave();
    this.#settle();
  }

  overheardDeletion(): void {
    if (!this.isWatched) this.site.apply({ kind: 'vanished', node: this });
  }

  // What the queue decides.

  /** Reads and watches a node that exists, unless that is done or under way. */
  ensureWatch(): void {
    if (this.#watch || (this.#state.kind !== 'waiting' && this.#state.kind !== 'holding')) return;
    // Urgent, because a holder must not hear late when its client is busy.
    this.#watch = new NodeWatch(this.site.link, this.path, (notice) => this.#heard(notice));
    this.#watch.readOrigin('urgent', (failure, stat) => this.#read(failure, stat));
  }

  #read(failure: Failure | null, stat: Origin): void {
    if (this.#state.kind === 'ended') return;
    if (!failure) this.czxid ||= stat.czxid;
    if (failure && failure.code !== 'NO_NODE') this.waiter?.failed(failure, this.path);
    else this.site.apply({ kind: !failure && stat.czxid === this.czxid ? 'confirmed' : 'vanished', node: this });
  }

  /** Curator asks a holder to let go by writing to its node. That spends the watch, so it is set again. */
  #heard(notice: Notice): void {
    this.#watch = undefined;
    this.site.apply({ kind: notice === 'deleted' ? 'vanished' : 'unwatched', node: this });
  }

  /** The one route from a release, a timeout or an abort to the delete. */
  #discard(): void {
    const { site, next } = this;
    const { link } = site;
    const { kind } = this.#state;
    const guardedWork = kind === 'holding' && this.rule.mode !== 'gate';
    const isFollowedHere = next?.sequence === this.sequence + 1 && next.state.kind === 'waiting';
    const removal = Remover.of(link).take({
      path: this.path,
      group: site.id,
      czxid: this.czxid,
      name: this.isKeyed ? (this.#mayHaveUnreadNews() ? 'doubtful' : 'vouched') : 'unique',
      lateGuard: this.isKeyed ? 'pin' : undefined,
      priority: guardedWork ? 'ordinary' : 'urgent',
      // Waiters often give up in a crowd, whose deletes then share a write.
      mayWait: !guardedWork || isFollowedHere,
      watch: this.#watch,
      refused: () => site.apply({ kind: 'refused' }),
    });
    const released = this.#released;
    this.#released = undefined;
    this.#watch = undefined;
    this.end();
    removal.settle(released);
  }

  /** After a stall the socket may hold news of the node. Only a holder's lease shows that there was none. */
  #mayHaveUnreadNews(): boolean {
    const { kind } = this.#state;
    return kind !== 'creating' && (kind !== 'holding' || this.isAwaitingWatch || !this.site.link.lease.isValid());
  }

  #settle(): void {
    const released = this.#released;
    this.#released = undefined;
    released?.();
  }
}
