// How a recipe reaches a queue. Each `directory` is a server path.
import type { Link } from '../../client/link.js';
import type { Place, Waiter } from './place.js';
import { Queue } from './queue.js';
import type { Rule } from './rule.js';

/** The caller must have it `enter` at once. Nodes are made by their `order`, which by default is that of the calls. */
export function placeFor(waiter: Waiter, directory: string, rule: Rule, order?: number): Place {
  return Queue.of(waiter.acquisition.link, directory, rule.layout.key).newNode(rule, waiter, order);
}

/** Whether a try would be turned away by this client's own callers, so that the server need not be asked. */
export function isTaken(link: Link, directory: string, rule: Rule): boolean {
  return Queue.find(link, directory, rule.layout.key)?.isTaken(rule) ?? false;
}

/** The most nodes that a queue has, with those that we have yet to make. Finite only in the step that admits one there. */
export function occupancyOf(link: Link, directory: string): number {
  return Queue.find(link, directory)?.occupancy ?? Infinity;
}
