// Which grant, if any, a call enters. `within` names one, and for a reentrant lock the async context supplies a default.
import { AsyncLocalStorage } from 'node:async_hooks';
import { wrongType } from '../client/api/arguments.js';
import type { Grant } from './grant.js';
import type { Holding } from './holding.js';
import { LeasedGrant } from './leased-grant.js';
import { seatsOf } from './nested-turns.js';
import { locksOf, type Terms } from './terms.js';

export interface Nesting {
  /** The grants that enclose the call, the innermost last. */
  readonly enclosing: readonly LeasedGrant[];
  /** The nodes that it enters. Without any it queues like anyone else. */
  readonly holding: Holding | undefined;
}

/** The grants whose callbacks the running code descends from, the innermost last. It costs nothing until first run. */
const context = new AsyncLocalStorage<readonly LeasedGrant[]>();

/** Runs the callback of a reentrant lock, so that the calls that descend from it find its grant. */
export function runEnterable<Granted extends Grant, Result>(
  work: (grant: Granted) => Result,
  grant: Granted & LeasedGrant,
): Result {
  // Released grants are dropped, or a callback that schedules the next call would build a list without end.
  const unreleased = context.getStore()?.filter(({ isReleased }) => !isReleased) ?? [];
  return context.run([...unreleased, grant], work, grant);
}

export function findNesting(terms: Terms, within: Grant | undefined, mayUseContext: boolean): Nesting {
  const enclosing = within === undefined ? [] : lineageOf(within);
  const named = enclosing.findLast((grant) => covers(grant, terms));
  if (named) return { enclosing, holding: LeasedGrant.holdingOf(named) };
  if (enclosing.some((grant) => holdsSameLock(grant, terms))) {
    throw new TypeError(
      `the write lock on ${terms.subject.lock} cannot be taken within its read lock, since it would wait for itself; ` +
        'take the write lock first',
    );
  }
  const inherited = mayUseContext && context.getStore()?.findLast((grant) => !grant.isReleased && covers(grant, terms));
  if (!inherited) return { enclosing, holding: undefined };
  // The named grants stay in the lineage, so that a call within this one can still enter their locks.
  // Each keeps its first position, which is before those that are nested in it.
  const lineage = new Set([...LeasedGrant.lineageOf(inherited), ...enclosing]);
  return { enclosing: [...lineage], holding: LeasedGrant.holdingOf(inherited) };
}

function lineageOf(within: Grant): LeasedGrant[] {
  if (within instanceof LeasedGrant) return LeasedGrant.lineageOf(within);
  // A grant from another copy of this package is another client's.
  if (typeof within?.release === 'function') return [];
  throw wrongType('within', 'a grant', within);
}

function covers(grant: LeasedGrant, asked: Terms): boolean {
  const isEnough = asked.traits.isShared || !LeasedGrant.holdingOf(grant).terms.traits.isShared;
  return isEnough && holdsSameLock(grant, asked);
}

/** A nested grant stands on the nodes of the first one, so it holds all that those do. */
function holdsSameLock(grant: LeasedGrant, asked: Terms): boolean {
  const holding = LeasedGrant.holdingOf(grant);
  const { link, traits, subject } = holding.terms;
  if (link !== asked.link || traits.family !== asked.traits.family || subject.key !== asked.subject.key) return false;
  const seats = seatsOf(holding);
  return locksOf(asked).every((lock) => seats.has(lock));
}
