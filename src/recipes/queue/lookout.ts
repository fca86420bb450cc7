// A queue's requests and watches about other clients' nodes. Every answer goes back to the queue as an event.
import type { Failure } from '../../client/errors.js';
import { boundWatch, type Priority } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { ReadRequest } from '../../protocol/bodies.js';
import { exists, type Operation, visitChildren } from '../../protocol/operations.js';
import { type Origin, visitChildrenForOrigin } from '../../protocol/origin.js';
import { NOT_EPHEMERAL, NodeWatch } from '../nodes/node-watch.js';
import type { Line } from './line.js';
import { Listing, type Other } from './listing.js';
import type { Site } from './site.js';

export type LookoutEvent =
  | { readonly kind: 'listed'; readonly listing: Listing; readonly failure: Failure | null }
  | { readonly kind: 'gone'; readonly name: string }
  /** The last of a round of questions is answered, or a watch is confirmed, refused or spent. */
  | { readonly kind: 'answered' | 'watchChanged' };

interface Sight {
  /** The child's name, or null for the directory. */
  readonly name: string | null;
  watch: { cancel(): void };
  /** Undefined until the server has answered. */
  failure: Failure | null | undefined;
}

export class Lookout {
  readonly #site: Site<LookoutEvent>;
  readonly #line: Line;
  #sights: Sight[] = [];
  /** How many listings and questions are in flight. */
  #unanswered = 0;

  constructor(site: Site<LookoutEvent>, line: Line) {
    this.#site = site;
    this.#line = line;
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
    const { link, directory, matcher } = this.#site;
    const listing = new Listing(matcher, this.#line);
    const spend = (): void => this.#spend(sight, { kind: 'watchChanged' });
    const watch = watchesDirectory ? boundWatch('children', directory, spend) : undefined;
    const sight: Sight = { name: null, watch: { cancel: () => watch && link.unwatch(watch) }, failure: undefined };
    if (watch) this.#keepOnly([sight]);
    const onReply = (failure: Failure | null, origin: Origin | null): void => {
      this.#unanswered--;
      if (!failure && origin) listing.directoryCzxid = origin.czxid;
      sight.failure = failure;
      this.#site.apply({ kind: 'listed', listing, failure });
    };
    this.#unanswered++;
    const operation: Operation<ReadRequest, Origin | null> = matcher.isKeyed
      ? visitChildrenForOrigin(listing)
      : visitChildren(listing);
    link.send(operation, { path: directory, watch: false }, onReply, watch, priority);
  }

  /** Asks in one write whether these nodes are still there. An unreadable one counts as there. */
  askAfter(others: readonly Other[]): void {
    const { link, directory } = this.#site;
    this.#unanswered += others.length;
    for (const { name } of others) {
      const onReply = (failure: Failure | null): void => {
        if (failure?.code === 'NO_NODE') this.#site.apply({ kind: 'gone', name });
        if (--this.#unanswered === 0) this.#site.apply({ kind: 'answered' });
      };
      link.send(exists, { path: childOf(directory, name), watch: false }, onReply, undefined, 'urgent');
    }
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
    for (const sight of before) if (!sights.includes(sight)) sight.watch.cancel();
  }

  #sightOf(name: string | null): Sight | undefined {
    for (const sight of this.#sights) if (sight.name === name) return sight;
    return undefined;
  }

  #watchNode(name: string): Sight {
    const { link, directory } = this.#site;
    // Only a delete frees the way. Any other event just spends the watch.
    const watch = new NodeWatch(link, childOf(directory, name), (notice) =>
      this.#spend(sight, notice === 'deleted' ? { kind: 'gone', name } : { kind: 'watchChanged' }),
    );
    const sight: Sight = { name, watch, failure: undefined };
    watch.readOrigin('urgent', (failure, stat) => {
      // It went between the listing and this read, which is as good as its event.
      if (failure?.code === 'NO_NODE') this.#spend(sight, { kind: 'gone', name });
      else {
        sight.failure = failure ?? (stat.ephemeralOwner === 0n ? NOT_EPHEMERAL : null);
        // That the node is still there is news only to a try.
        if (sight.failure || this.#line.tries.size > 0) this.#site.apply({ kind: 'watchChanged' });
      }
    });
    return sight;
  }

  #spend(sight: Sight, event: LookoutEvent): void {
    // There are at most two.
    if (this.#sights[0] === sight) this.#sights.shift();
    else if (this.#sights[1] === sight) this.#sights.pop();
    this.#site.apply(event);
  }
}
