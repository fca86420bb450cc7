import type { Link } from '../../client/link.js';
import type { NameMatcher } from './layouts.js';

/** Which queue its parts belong to, and how they tell it what has happened. */
export interface Site<Event> {
  readonly link: Link;
  /** A server path. */
  readonly directory: string;
  /** Tells it from the directory's other queues, which have other keys. */
  readonly id: string;
  readonly matcher: NameMatcher;
  readonly isUnproven: boolean;
  apply(event: Event): void;
}
