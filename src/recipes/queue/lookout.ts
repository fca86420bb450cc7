// A queue's requests and watches about other clients' nodes. Every answer goes back to the queue as an event.
import type { Failure } from '../../client/errors.js';
import { boundWatch, type Link, type Priority } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { Watch } from '../../client/watches/table.js';
import type { ReadRequest } from '../../protocol/bodies.js';
import { exists, type Operation, visitChildren } from '../../protocol/operations.js';
import { type Origin, visitChildrenForOrigin } from '../../protocol/origin.js';
import { NOT_EPHEMERAL, readOrigin } from '../watch-node.js';
import type { NameMatcher } from './layouts.js';
import type { Line } from './line.js';
import { Listing, type Other } from './listing.js';

export type LookoutEvent =
  | { readonly kind: 'listed'; readonly listing: Listing; readonly failure: Failure | null }
  | { readonly kind: 'gone'; readonly name: string }
  | { readonly kind: 'rollCalled'; readonly listing: Listing }
  /** The last of a round of questions is answered, or a watch is confirmed, refused or spent. */
  | { readonly kind: 'answered' | 'watchChanged' };

export interface LookoutQueue {
  readonly link: Link;
  readonly directory: string;
  readonly line: Line;
  readonly matcher: NameMatcher;
  apply(event: LookoutEvent): void;
}

interface Sight {
  /** The child's name, or null for the directory. */
  readonly name: string | null;
  watch: Watch | undefined;
  /** Undefined until the server has answered. */
  failure: Failure | null | undefined;
}

export class Lookout {
  readonly #queue: LookoutQueue;
  #sights: Sight[] = [];
  /** How many listings and questions are in flight. */
  #unanswered = 0;

  constructor(queue: LookoutQueue) {
    this.#queue = queue;
  }

  get isAsking(): boolean {
    return this.#unanswered > 0;
  }

  /** Whether a watch that has not fired vouches for this node, or with null for the list of children. */
  vouchesFor(name: string | null): boolean {
    return this.#sightOf(name)?.failure === null;
  }

  get hasFault(): boolean {
    for (const { failure } of this.#sights) if (failure) return true;
    return false;
  }

  /** Why this node cannot be waited for, if that is known. */
  faultOf(name: string): Failure | null | undefined {
    return this.#sightOf(name)?.failure;
  }

  list(priority: Priority, watchesDirectory: boolean): void {
    const { link, directory, matcher, line } = this.#queue;
    const listing = new Listing(matcher, line);
    const sight: Sight = { name: null, watch: undefined, failure: undefined };
    if (watchesDirectory) {
      this.watchNobody();
      this.#sights = [sight];
      sight.watch = boundWatch('children', directory, () => this.#spend(sight, { kind: 'watchChanged' }));
    }
    const onReply = (failure: Failure | null, origin: Origin | null): void => {
      // A reply over the receive limit is told after the disconnect, which has reset the count.
      if (link.isConnected) this.#unanswered--;
      if (!failure && origin) listing.directoryCzxid = origin.czxid;
      sight.failure = failure;
      this.#queue.apply({ kind: 'listed', listing, failure });
    };
    this.#unanswered++;
    const operation: Operation<ReadRequest, Origin | null> = matcher.isKeyed
      ? visitChildrenForOrigin(listing)
      : visitChildren(listing);
    link.send(operation, { path: directory, watch: false }, onReply, sight.watch, priority);
  }

  /** Asks in one write whether these nodes are still there. An unreadable one counts as there. */
  askAfter(others: readonly Other[]): void {
    const { link, directory } = this.#queue;
    this.#unanswered += others.length;
    for (const { name } of others) {
      const onReply = (failure: Failure | null): void => {
        if (failure?.code === 'NO_NODE') this.#queue.apply({ kind: 'gone', name });
        if (--this.#unanswered === 0) this.#queue.apply({ kind: 'answered' });
      };
      link.send(exists, { path: childOf(directory, name), watch: false }, onReply, undefined, 'urgent');
    }
  }

  /** Asks the same with one listing, from which nothing else is learnt. */
  callRoll(others: readonly Other[]): void {
    const { link, directory, matcher, line } = this.#queue;
    const listing = new Listing(matcher, line, others.at(-1)?.sequence);
    const onReply = (failure: Failure | null): void => {
      if (link.isConnected) this.#unanswered--;
      this.#queue.apply(failure ? { kind: 'listed', listing, failure } : { kind: 'rollCalled', listing });
    };
    this.#unanswered++;
    // In a quick queue the grant waits for this answer.
    link.sendAtOnce(visitChildren(listing), { path: directory, watch: false }, onReply, 'urgent');
  }

  /** Keeps the watches that are still wanted, sets the missing ones, and removes the rest. */
  watchNearestTwo(others: readonly Other[]): void {
    const sights: Sight[] = [];
    for (let index = Math.max(others.length - 2, 0); index < others.length; index++) {
      const { name } = others[index] as Other;
      sights.push(this.#sightOf(name) ?? this.#watchNode(name));
    }
    this.#keepOnly(sights);
  }

  watchNobody(): void {
    if (this.#sights.length > 0) this.#keepOnly([]);
  }

  disconnected(): void {
    this.#sights = [];
    this.#unanswered = 0;
  }

  #keepOnly(sights: Sight[]): void {
    const before = this.#sights;
    this.#sights = sights;
    for (const sight of before)
      if (sight.watch && !sights.some((kept) => kept === sight)) this.#queue.link.unwatch(sight.watch);
  }

  #sightOf(name: string | null): Sight | undefined {
    for (const sight of this.#sights) if (sight.name === name) return sight;
    return undefined;
  }

  #watchNode(name: string): Sight {
    const { link, directory } = this.#queue;
    const sight: Sight = { name, watch: undefined, failure: undefined };
    sight.watch = readOrigin(
      link,
      childOf(directory, name),
      'urgent',
      (failure, stat) => {
        // It went between the listing and this read, which is as good as its event.
        if (failure?.code === 'NO_NODE') this.#spend(sight, { kind: 'gone', name });
        // The connection fell over this reply, and the queue must hear of it on the next.
        else if (!link.isConnected) this.#sights = [{ name, watch: undefined, failure }];
        else {
          sight.failure = failure ?? (stat.ephemeralOwner === 0n ? NOT_EPHEMERAL : null);
          // That the node is still there is news only to a try.
          if (sight.failure || this.#queue.line.tries.size > 0) this.#queue.apply({ kind: 'watchChanged' });
        }
      },
      // Only a delete frees the way. Any other event just spends the watch.
      (notice) => this.#spend(sight, notice === 'deleted' ? { kind: 'gone', name } : { kind: 'watchChanged' }),
    );
    return sight;
  }

  #spend(sight: Sight, event: LookoutEvent): void {
    // There are at most two.
    if (this.#sights[0] === sight) this.#sights.shift();
    else if (this.#sights[1] === sight) this.#sights.pop();
    this.#queue.apply(event);
  }
}
