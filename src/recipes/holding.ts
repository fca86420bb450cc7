import type { GiveUp, Holder, Released } from './grant.js';
import type { Terms } from './terms.js';

/** Why the work under a lock must stop. */
export interface Stop {
  readonly reason: string;
  /** The lock is still ours, and is being handed over on purpose. */
  readonly isStepDown?: boolean;
  readonly cause?: unknown;
}

/** A grant, or a nested call that waits for its turn. */
export interface Sharer {
  /** May be called more than once. */
  stop(stop: Stop): void;
}

/**
 * The nodes that a recipe has granted, for as long as anyone uses them: the first grant, and all that is nested in it.
 * They share one fate, and the last to leave gives the nodes up. To the recipe, this is the holder.
 */
export class Holding implements Holder {
  readonly terms: Terms;
  /** The session in which the nodes were granted. */
  readonly sessionId: bigint;
  /** Server paths. */
  readonly paths: readonly string[];
  readonly token: bigint;
  isLost = false;
  readonly #giveUp: GiveUp;
  readonly #sharers = new Set<Sharer>();

  constructor(terms: Terms, paths: readonly string[], token: bigint, giveUp: GiveUp) {
    this.terms = terms;
    this.sessionId = terms.link.sessionId;
    this.paths = paths;
    this.token = token;
    this.#giveUp = giveUp;
    terms.roster.holders.add(this);
  }

  join(sharer: Sharer): void {
    this.#sharers.add(sharer);
  }

  leave(sharer: Sharer, released: Released): void {
    this.#sharers.delete(sharer);
    if (this.#sharers.size > 0) released();
    else {
      this.terms.roster.holders.delete(this);
      this.#giveUp(released);
    }
  }

  lose(reason: string): void {
    this.stop({ reason });
  }

  stop(stop: Stop): void {
    this.isLost = true;
    this.terms.roster.holders.delete(this);
    for (const sharer of this.#sharers) sharer.stop(stop);
  }
}
