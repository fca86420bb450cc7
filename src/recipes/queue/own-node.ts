// The life of one of our lock nodes, from before its create until its delete is confirmed. It outlasts its waiter if it
// must. A reply only changes the state and tells the queue. Apart from a plain release, the queue decides what is sent.
//
//     unsent --> creating --> waiting --> holding
//       ^         |    |       ^  |          |
//       +---------+    v       |  v          v
//       +----------- lost -----+  unwanted <-+        Any state can turn to `ended`.
//                                  |     ^
//                                  v     |
//                     (checking,) deleting --> refused        A plain release goes from `holding` to `deleting`.
import type { Failure } from '../../client/errors.js';
import type { Link, Priority, Sending } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { NodeOwner, Notice, Watch } from '../../client/watches/table.js';
import type { CreateRequest } from '../../protocol/bodies.js';
import { remove } from '../../protocol/operations.js';
import { createForOrigin, type Origin } from '../../protocol/origin.js';
import { ANY_VERSION, CreateMode } from '../../protocol/records.js';
import type { Acquisition } from '../acquisition.js';
import type { Released } from '../grant.js';
import type { RequeueReason } from '../lock-report.js';
import { readOrigin } from '../watch-node.js';
import type { Linked } from './chain.js';
import { SEQUENCE_EXHAUSTED, SEQUENCE_LIMIT } from './layouts.js';
import type { Rule } from './rule.js';

/** A recipe's side of a node. */
export interface Waiter {
  /** The call that the node is made for. */
  readonly acquisition: Acquisition;
  /** Nobody blocks the node, it is known to be there, and the lease is proven. */
  admitted(node: OwnNode): void;
  /** For a try: somebody blocks the node. The waiter must leave. */
  turnedAway(): void;
  /** A holder has lost its grant. Anyone else must leave, and may join again. Null is for a create with no answer. */
  displaced(reason: RequeueReason | null): void;
  /** A holder has lost its grant. Anyone else must leave. */
  failed(failure: Failure, path?: string): void;
  /** A condition of the recipe's own, asked when nobody blocks the node. */
  mayEnter?(): boolean;
  /** For a recipe that sends its own create. Called while that could go out in this queue. */
  createTogether?(): void;
  /** The node's watch is set, or the lease is proven again. */
  reassured?(): void;
}

export type NodeState =
  /** If its directory is `missing` or just `made`, it is sent even with no waiter: a childless container is never swept. */
  | { readonly kind: 'unsent'; readonly directory: 'assumed' | 'missing' | 'made' }
  /** `lost`: the connection dropped before the reply, so the node may or may not exist. */
  | { readonly kind: 'creating' | 'lost'; readonly prefix: string }
  | { readonly kind: 'waiting' | 'holding' | 'checking' | 'deleting' | 'refused' | 'ended' }
  /** A keyed name is used again if the directory is made anew. One in doubt is read before it is deleted. */
  | { readonly kind: 'unwanted'; readonly isInDoubt: boolean; readonly priority: Priority };

export type NodeEvent =
  | { readonly kind: 'moved'; readonly node: OwnNode; readonly from: NodeState['kind'] | null }
  /** `unwatched` asks for a watch. */
  | { readonly kind: 'confirmed' | 'unwatched' | 'vanished'; readonly node: OwnNode }
  /** The waiter has left. If it `isReleased`, the node sees to its own delete. */
  | { readonly kind: 'abandoned'; readonly node: OwnNode; readonly waiter: Waiter; readonly isReleased: boolean };

export interface NodeQueue {
  readonly link: Link;
  /** A server path. */
  readonly directory: string;
  readonly isOpen: boolean;
  hasSuccessorOf(node: OwnNode): boolean;
  noteRelease(node: OwnNode, waiter: Waiter): void;
  strikeOff(node: OwnNode): void;
  apply(event: NodeEvent): void;
}

export class OwnNode implements Linked<OwnNode>, NodeOwner {
  previous: OwnNode | null = null;
  next: OwnNode | null = null;
  readonly queue: NodeQueue;
  readonly rule: Rule;
  /** Nodes are made in this order, which is that of the calls. */
  readonly order: number;
  /** Null once it has left. */
  waiter: Waiter | null;
  state: NodeState = { kind: 'unsent', directory: 'assumed' };
  /** These four are known once the node exists, though a czxid of zero is known only from the first read. */
  path = '';
  name = '';
  sequence = -1;
  czxid = 0n;
  /** The server has confirmed the node on this connection, and its watch has not fired. */
  isWatched = false;
  /** When the create was sent, and how long it took. Measured only for a waiter with a deadline. */
  sentAt: number | null = null;
  joinMs = 0;

  #watch: Watch | undefined;
  /** The delete of a node that guarded a user's work passes nothing that the user sent. */
  #deletePriority: Priority = 'urgent';
  #deletion: Sending | undefined;
  #released: Released | undefined;

  constructor(queue: NodeQueue, rule: Rule, waiter: Waiter | null) {
    this.queue = queue;
    this.rule = rule;
    this.waiter = waiter;
    this.order = waiter?.acquisition.report.id ?? 0;
  }

  get isKeyed(): boolean {
    return this.rule.layout.key !== undefined;
  }

  /** Its read is in flight. */
  get isAwaitingWatch(): boolean {
    return this.#watch !== undefined && !this.isWatched;
  }

  // What a recipe does.

  enter(): void {
    this.queue.apply({ kind: 'moved', node: this, from: null });
  }

  /** Removes the node, however long that takes. Repeatable. */
  leave(released?: Released): void {
    const { waiter, state, queue } = this;
    if (!waiter) {
      released?.();
      return;
    }
    this.#released = released;
    if (state.kind === 'holding' && this.rule.mode !== 'gate' && !this.isKeyed && queue.isOpen) {
      this.#release(waiter);
      return;
    }
    if (!queue.link.isConnected) this.#settle();
    queue.apply({ kind: 'abandoned', node: this, waiter, isReleased: false });
    if (state.kind === 'unsent') this.#settle();
  }

  /**
   * The delete of a held node with a name of its own needs no decision, and is never taken back. So the handoff need not
   * wait for both it and the queue's books: a successor elsewhere needs only the delete, and one here only the books.
   */
  #release(waiter: Waiter): void {
    const { queue } = this;
    if (queue.hasSuccessorOf(this)) {
      queue.link.postpone(
        () => this.#sendDelete('ordinary', false),
        () => queue.apply({ kind: 'abandoned', node: this, waiter, isReleased: true }),
      );
    } else {
      this.#sendDelete('ordinary', true);
      queue.noteRelease(this, waiter);
    }
  }

  // What the queue records.

  abandon(isReleased: boolean): void {
    const { state, queue } = this;
    this.waiter = null;
    if (state.kind === 'unsent' && state.directory === 'assumed') this.end();
    else if (state.kind === 'waiting') this.#unwant(true);
    else if (state.kind === 'holding') {
      if (this.rule.mode !== 'gate') this.#deletePriority = 'ordinary';
      if (isReleased) this.moveTo({ kind: 'deleting' });
      // After a lapse the socket may hold news of the node, and so it may while a read of it is unanswered.
      else
        this.#unwant(this.isKeyed && (this.isAwaitingWatch || !queue.link.isConnected || !queue.link.lease.isValid()));
    }
  }

  markReleased(): void {
    this.waiter = null;
    this.#deletePriority = 'ordinary';
    this.state = { kind: 'deleting' };
  }

  created(path: string, czxid: bigint): void {
    const { prefix } = this.state as { prefix: string };
    this.path = path;
    this.name = path.slice(childOf(this.queue.directory, '').length);
    this.sequence = Number.parseInt(this.name.slice(prefix.length), 10);
    this.czxid = czxid;
    this.queue.link.owners.set(path, this);
    if (this.sequence < 0 || this.sequence >= SEQUENCE_LIMIT) this.waiter?.failed(SEQUENCE_EXHAUSTED);
    if (this.waiter) this.moveTo({ kind: 'waiting' });
    else this.#unwant(false);
  }

  /** The create made nothing, and is to be sent again. */
  notCreated(needsDirectory: boolean): void {
    if (this.waiter || needsDirectory)
      this.moveTo({ kind: 'unsent', directory: needsDirectory ? 'missing' : 'assumed' });
    else this.end();
  }

  disconnected(): void {
    const { state, waiter } = this;
    this.#watch = undefined;
    this.isWatched = false;
    this.#settle();
    if (state.kind === 'creating') {
      this.moveTo({ kind: 'lost', prefix: state.prefix });
      // A keyed name does not say which create made it, and of nodes made together some may have gone since.
      if (this.isKeyed || waiter?.createTogether) waiter?.displaced(null);
    } else if (!waiter && this.path !== '') this.#unwant(true);
  }

  end(): void {
    if (this.state.kind === 'ended') return;
    this.queue.link.owners.remove(this.path, this);
    // The name may be someone else's by the time that a waiting delete goes out.
    if (this.state.kind === 'deleting') this.#deletion?.recall();
    if (this.#watch) this.queue.link.unwatch(this.#watch);
    this.#watch = undefined;
    this.isWatched = false;
    const { waiter } = this;
    if (waiter) this.queue.apply({ kind: 'abandoned', node: this, waiter, isReleased: false });
    if (this.state.kind === 'deleting') {
      this.state = { kind: 'ended' };
      this.queue.strikeOff(this);
    } else this.moveTo({ kind: 'ended' });
    this.#settle();
  }

  moveTo(state: NodeState): void {
    const from = this.state.kind;
    this.state = state;
    this.queue.apply({ kind: 'moved', node: this, from });
  }

  // What the queue decides.

  /** The request for a name that this node has not had before. */
  prepareCreate(): { prefix: string; request: CreateRequest } {
    const { layout, identity: data, acl } = this.rule;
    const prefix = layout.newPrefix(this.queue.link.host.uuid());
    const path = childOf(this.queue.directory, prefix);
    return { prefix, request: { path, data, acl, flags: CreateMode.EPHEMERAL_SEQUENTIAL } };
  }

  create(): void {
    const { link } = this.queue;
    const { waiter } = this;
    const { prefix, request } = this.prepareCreate();
    if (waiter && waiter.acquisition.deadline !== Infinity) this.sentAt = link.host.monotonic();
    const onReply = (failure: Failure | null, reply: { path: string; stat: Origin }): void => {
      if (this.sentAt !== null) this.joinMs = link.host.monotonic() - this.sentAt;
      if (!failure) this.created(reply.path, reply.stat.czxid);
      else if (failure.code === 'NO_NODE') this.notCreated(true);
      // The reply was over the receive limit. The node is lost, and is looked for like any other.
      else if (failure.code === 'PROTOCOL_ERROR') waiter?.acquisition.fail(failure);
      else {
        // A sequential name can only be taken if the counter is stuck.
        this.waiter?.failed(failure.code === 'NODE_EXISTS' ? SEQUENCE_EXHAUSTED : failure);
        this.end();
      }
    };
    link.send(createForOrigin, request, onReply, undefined, 'join');
    this.moveTo({ kind: 'creating', prefix });
  }

  /** Sends what the state calls for: the watch of a node that is wanted, or the next step in removing one that is not. */
  step(): void {
    const { state } = this;
    if (state.kind === 'unwanted') {
      if (state.isInDoubt) this.#check();
      else this.#delete(state.priority);
    } else if (!this.#watch && (state.kind === 'waiting' || state.kind === 'holding')) {
      // Urgent, because a holder must not hear late when its client is busy.
      this.#read('urgent', (failure) => {
        if (failure) this.waiter?.failed(failure, this.path);
        else this.queue.apply({ kind: 'confirmed', node: this });
      });
    }
  }

  /** `isThere` follows unless the node has gone. It gets a failure if the node is unreadable. */
  #read(priority: Priority, isThere: (failure: Failure | null) => void): void {
    const setsWatch = !this.#watch;
    const onReply = (failure: Failure | null, stat: Origin): void => {
      if (this.state.kind === 'ended') return;
      if (!failure) this.czxid ||= stat.czxid;
      if (failure ? failure.code === 'NO_NODE' : stat.czxid !== this.czxid) {
        this.queue.apply({ kind: 'vanished', node: this });
        return;
      }
      if (setsWatch) this.isWatched = !failure;
      isThere(failure);
    };
    const notify = setsWatch ? (notice: Notice): void => this.#onChange(notice) : undefined;
    this.#watch = readOrigin(this.queue.link, this.path, priority, onReply, notify) ?? this.#watch;
  }

  overheardDeletion(): void {
    if (this.waiter && !this.isWatched) this.queue.apply({ kind: 'vanished', node: this });
  }

  #onChange(notice: Notice): void {
    this.#watch = undefined;
    this.isWatched = false;
    if (notice !== 'deleted') {
      // Curator asks a holder to let go by writing to its node. That spends the watch, so it is set again.
      this.#recallUnwatchedDelete();
      this.queue.apply({ kind: 'unwatched', node: this });
    } else if (this.state.kind !== 'deleting') this.queue.apply({ kind: 'vanished', node: this });
    // A keyed delete that is on its way may hit a namesake, so the node stays on the books until the reply.
    else if (!this.isKeyed || this.#deletion?.recall()) this.end();
  }

  #check(): void {
    // This read has had the wait behind the holder's last requests, so the delete need not have it again.
    this.#read(this.#deletePriority, () => this.moveTo({ kind: 'unwanted', isInDoubt: false, priority: 'urgent' }));
    this.moveTo({ kind: 'checking' });
  }

  #delete(priority: Priority): void {
    this.#deletion = this.#sendDelete(priority, priority === 'ordinary' && !this.queue.hasSuccessorOf(this));
    this.moveTo({ kind: 'deleting' });
    this.#recallUnwatchedDelete();
  }

  /** The node's watch stays: the delete spends it, which is cheaper than removing it. */
  #sendDelete(priority: Priority, isAwaitedElsewhere: boolean): Sending {
    const { link } = this.queue;
    const onReply = (failure: Failure | null): void => {
      if (!failure || failure.code === 'NO_NODE') this.end();
      else if (this.state.kind !== 'ended') {
        // Refused, by an ACL for one. The node blocks everyone, so keep trying.
        this.#settle(failure);
        this.moveTo({ kind: 'refused' });
        link.retryLater(() => this.state.kind === 'refused' && this.#unwant(!this.isWatched));
      }
    };
    const request = { path: this.path, version: ANY_VERSION };
    if (isAwaitedElsewhere) return link.sendAtOnce(remove, request, onReply, priority);
    return link.send(remove, request, onReply, undefined, priority);
  }

  /** A keyed delete may wait in the backlog only under a watch, since nothing else would take it back in time. */
  #recallUnwatchedDelete(): void {
    if (this.isKeyed && !this.isWatched && this.state.kind === 'deleting' && this.#deletion?.recall()) {
      this.#unwant(true);
    }
  }

  #unwant(isInDoubt: boolean): void {
    this.moveTo({ kind: 'unwanted', isInDoubt: isInDoubt && this.isKeyed, priority: this.#deletePriority });
  }

  #settle(refusal?: Failure): void {
    const released = this.#released;
    this.#released = undefined;
    released?.(refusal);
  }
}
