import { type Link, type LinkObserver, oncePerLink } from '../../client/link.js';
import { Removal, type Unwanted } from './removal.js';

const NONE: ReadonlySet<Removal> = new Set();

/**
 * A client's one way to be rid of an ephemeral node, for every recipe. It owns the node until that is gone or the
 * session ends. On a new connection the client's barrier goes first, so a read here shows what a lost write did.
 */
export class Remover implements LinkObserver {
  readonly #link: Link;
  readonly #byGroup = new Map<string, Set<Removal>>();

  static readonly of = oncePerLink((link) => new Remover(link));

  private constructor(link: Link) {
    this.#link = link;
    link.observe(this);
  }

  /** The first request is sent before this returns. */
  take(node: Unwanted): Removal {
    const removal = new Removal(this.#link, node, this.#forget);
    removal.start();
    const group = this.#byGroup.get(node.group);
    if (group) group.add(removal);
    else if (!this.#link.closedBy) this.#byGroup.set(node.group, new Set<Removal>().add(removal));
    return removal;
  }

  /** For a node that a search has come upon, which may be on its way out already. */
  takeFound(node: Unwanted): void {
    for (const { node: known } of this.removalsOf(node.group)) {
      if (known.path === node.path && (known.czxid === node.czxid || node.czxid === 0n)) return;
    }
    this.take(node);
  }

  removalsOf(group: string): ReadonlySet<Removal> {
    return this.#byGroup.get(group) ?? NONE;
  }

  readonly #forget = (removal: Removal): void => {
    const group = this.#byGroup.get(removal.node.group);
    if (group?.delete(removal) && group.size === 0) this.#byGroup.delete(removal.node.group);
  };

  #all(): Removal[] {
    return [...this.#byGroup.values()].flatMap((group) => [...group]);
  }

  connected(): void {
    for (const removal of this.#all()) removal.connected();
  }

  disconnected(): void {
    for (const removal of this.#all()) removal.disconnected();
  }

  expired(): void {
    for (const removal of this.#all()) removal.end();
  }

  closed(): void {
    this.expired();
  }
}
