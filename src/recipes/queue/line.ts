import { Chain } from './chain.js';
import type { NodeState, OwnNode } from './own-node.js';
import type { Mode } from './rule.js';

/** Our nodes in one queue, filed by their state. It sends nothing and decides nothing. */
export class Line {
  /** All but the unsent, of which there may be far more. */
  readonly sent = new Set<OwnNode>();
  /** In the order of their calls. */
  readonly unsent = new Chain<OwnNode>();
  /** How many creates are in flight. */
  creating = 0;
  /** How many creates have an unknown outcome. */
  unanswered = 0;
  /** The holders and then the waiters, in the order of their numbers. */
  readonly live = new Chain<OwnNode>();
  /** The first waiter. No later node of ours can hold before it does, so it alone is followed. */
  front: OwnNode | null = null;
  readonly holders: Record<Mode, number> = { exclusive: 0, shared: 0, lingering: 0, gate: 0 };
  /** The waiters that are tries, with a node and without. */
  readonly tries = new Set<OwnNode>();
  readonly unsentTries = new Set<OwnNode>();
  /** How many nodes have a waiter, a lingering one apart. */
  wanted = 0;

  /** Where the latest node went that was not the last. Such nodes come back in order, and in crowds. */
  #insertedLast: OwnNode | null = null;

  get isEmpty(): boolean {
    return this.sent.size === 0 && this.unsent.first === null;
  }

  refile(node: OwnNode, from: NodeState['kind'] | null): void {
    const to = node.state.kind;
    if (to === from) return;
    if (from === 'waiting') {
      if (this.front === node) this.front = node.next;
      if (this.tries.size > 0) this.tries.delete(node);
      if (to !== 'holding') this.live.remove(node);
    } else if (from === 'holding') {
      this.holders[node.rule.mode]--;
      this.live.remove(node);
    } else if (from === 'creating') this.creating--;
    else if (from === 'unanswered') this.unanswered--;
    else if (from === 'unsent') {
      this.unsent.remove(node);
      if (this.unsentTries.size > 0) this.unsentTries.delete(node);
    } else if (from === null && node.rule.mode !== 'lingering') this.wanted++;

    if (to === 'unsent' || to === 'ended') this.sent.delete(node);
    else if (from === 'unsent') this.sent.add(node);

    if (to === 'waiting') {
      // Replies come in the order of the creates, which is the order of the numbers.
      this.live.append(node);
      this.front ??= node;
      if (node.waiter?.acquisition.isTry) this.tries.add(node);
    } else if (to === 'holding') this.holders[node.rule.mode]++;
    else if (to === 'creating') this.creating++;
    else if (to === 'unanswered') this.unanswered++;
    else if (to === 'unsent') this.#insertUnsent(node);
  }

  abandoned(node: OwnNode): void {
    if (node.rule.mode !== 'lingering') this.wanted--;
  }

  /** Copied, so that the nodes may move meanwhile. */
  inState(...kinds: NodeState['kind'][]): OwnNode[] {
    const nodes = [...this.sent].filter(({ state }) => kinds.includes(state.kind));
    for (let node = kinds.includes('unsent') ? this.unsent.first : null; node; node = node.next) nodes.push(node);
    return nodes;
  }

  #insertUnsent(node: OwnNode): void {
    const { unsent } = this;
    let previous = unsent.last;
    if (previous && previous.order > node.order) {
      const hint = this.#insertedLast;
      previous = hint !== node && hint?.state.kind === 'unsent' && hint.order <= node.order ? hint : null;
      for (let next = previous ? previous.next : unsent.first; next && next.order <= node.order; next = next.next) {
        previous = next;
      }
      this.#insertedLast = node;
    }
    unsent.insertAfter(previous, node);
    if (node.waiter?.acquisition.isTry) this.unsentTries.add(node);
  }
}
