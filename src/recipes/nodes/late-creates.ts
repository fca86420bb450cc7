// Behind an ObserverMaster, a create that was unanswered and then not found can still be applied, at any time until its
// session ends. Nobody would know of that node, so its directory is watched for it.
import { ignore } from '../../client/callbacks.js';
import type { Link, LinkObserver } from '../../client/link.js';
import type { Watch } from '../../client/watches/table.js';
import { exists } from '../../protocol/operations.js';
import { PerLink } from '../per-link.js';
import { type Found, searchOwnNodes } from './search.js';

const lookouts = new PerLink<LateCreates>();

/**
 * For a write that is unanswered, while observers hear that its connection is lost. The result tells, on the next
 * connection, whether it can still be applied. The leader cannot tell an observer's clients from its master's, so a move
 * between the two, in either direction, is not enough to have the write refused.
 */
export function suspectLateWrite(link: Link): () => boolean {
  const hadTwoHops = link.lease.hasTwoHops;
  return () => hadTwoHops || link.lease.hasTwoHops;
}

/**
 * Until the session ends, calls `turnedUp` for each of its nodes in `directory` whose name starts with `prefix`, after
 * each change there. A name that is used again can also be that of a node that is wanted.
 */
export function lookOutForLateCreate(
  link: Link,
  directory: string,
  prefix: string,
  turnedUp: (node: Found) => void,
): void {
  (lookouts.get(link, directory) ?? new LateCreates(link, directory)).add(prefix, turnedUp);
}

export function isLookingOutFor(link: Link, directory: string, prefix: string): boolean {
  return lookouts.get(link, directory)?.has(prefix) ?? false;
}

class LateCreates implements LinkObserver {
  readonly #link: Link;
  readonly #directory: string;
  readonly #byPrefix = new Map<string, (node: Found) => void>();
  /** Stands for the latest look. What an earlier one set off is void. */
  #watch: Watch | undefined;

  constructor(link: Link, directory: string) {
    this.#link = link;
    this.#directory = directory;
    lookouts.add(link, directory, this);
  }

  has(prefix: string): boolean {
    return this.#byPrefix.has(prefix);
  }

  /** A crowd of creates is lost together, and one look serves them all. */
  add(prefix: string, turnedUp: (node: Found) => void): void {
    this.#byPrefix.set(prefix, turnedUp);
    const { size } = this.#byPrefix;
    this.#link.host.afterMicrotasks(() => size === this.#byPrefix.size && this.#look());
  }

  #look(): void {
    const link = this.#link;
    if (!link.isConnected || lookouts.get(link, this.#directory) !== this) return;
    const watch = this.#newWatch('children');
    searchOwnNodes(
      link,
      this.#directory,
      new Set(this.#byPrefix.keys()),
      (failure, found) => {
        for (const node of found ?? []) this.#byPrefix.get(node.prefix)?.(node);
        if (watch !== this.#watch || !failure) return;
        if (failure.code === 'NO_NODE') this.#awaitDirectory();
        else this.#lookLater(watch);
      },
      watch,
    );
  }

  #awaitDirectory(): void {
    const watch = this.#newWatch('exists');
    const request = { path: this.#directory, watch: false };
    this.#link.send(
      exists,
      request,
      (failure) => failure?.code === 'NO_NODE' || this.#lookLater(watch),
      watch,
      'urgent',
    );
  }

  #newWatch(kind: 'children' | 'exists'): Watch {
    if (this.#watch) this.#link.unwatch(this.#watch);
    const notify = (): void => this.#lookLater(watch);
    const watch: Watch = { kind, path: this.#directory, isBound: true, isCancelled: false, notify };
    this.#watch = watch;
    return watch;
  }

  /** Not at once, or a busy lock would be listed for each of its turns. */
  #lookLater(watch: Watch): void {
    this.#link.retryLater(() => watch === this.#watch && this.#look());
  }

  connected(): void {
    this.#look();
  }

  readonly disconnected = ignore;
  readonly closed = ignore;

  expired(): void {
    lookouts.remove(this.#link, this.#directory, this);
  }
}
