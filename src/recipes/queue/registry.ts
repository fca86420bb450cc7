import type { Link, LinkObserver } from '../../client/link.js';
import { PerLink } from '../per-link.js';

export interface Registered extends LinkObserver {
  readonly link: Link;
  readonly id: string;
  readonly line: { readonly isEmpty: boolean };
}

/** Each client's queues. A lock is often taken again at once, so the one that it emptied last may stay as a spare. */
export class Registry<Queue extends Registered> extends PerLink<Queue> {
  /** A spare does not observe its link. */
  readonly #spares = new WeakMap<Link, Queue | undefined>();

  /** For a caller that is about to enter a node. */
  take(link: Link, id: string): Queue | undefined {
    const queue = this.get(link, id);
    if (queue && this.#spares.get(link) === queue) {
      this.#spares.set(link, undefined);
      link.observe(queue);
    }
    return queue;
  }

  /** For a queue that is empty. It stays only if it knows no more than a new one would. */
  retire(queue: Queue, isAsNew: boolean): void {
    const { link, id } = queue;
    const spare = this.#spares.get(link);
    if (spare && spare !== queue && spare.line.isEmpty) this.remove(link, spare.id, spare);
    const stays = isAsNew && this.get(link, id) === queue;
    if (stays) link.unobserve(queue);
    else this.remove(link, id, queue);
    this.#spares.set(link, stays ? queue : undefined);
  }
}
