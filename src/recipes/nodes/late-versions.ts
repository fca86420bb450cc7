// A write that a connection of two hops left unanswered can still be applied, after any number of later ones. So an
// update or delete of a name that we use again carries a version, and the node is kept from having that version again.
import type { Link } from '../../client/link.js';
import { entry, type MultiEntry } from '../../protocol/multi.js';
import { setData } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';

/** The versions at which a late write would succeed, by path. The end of their session disarms them all. */
const armed = new WeakMap<Link, { sessionId: bigint; byPath: Map<string, Set<number>> }>();

/** For a write that was unanswered, while observers hear that its connection is lost. */
export function noteLateWrite(link: Link, { path, version }: { path: string; version: number }): void {
  if (version === ANY_VERSION || !link.lease.hasTwoHops) return;
  const byPath = armedPaths(link) ?? new Map<string, Set<number>>();
  byPath.set(path, (byPath.get(path) ?? new Set<number>()).add(version));
  armed.set(link, { sessionId: link.sessionId, byPath });
}

/** What to add to a transaction that leaves the node with this data at `version`. Nearly always nothing. */
export function stepsPastLateWrites(link: Link, path: string, version: number, data: Uint8Array | null): MultiEntry[] {
  const versions = armedPaths(link)?.get(path);
  const steps: MultiEntry[] = [];
  for (let at = version; versions?.has(at); at++) steps.push(entry(setData, { path, data, version: at }));
  return steps;
}

function armedPaths(link: Link): Map<string, Set<number>> | undefined {
  const known = armed.get(link);
  return known?.sessionId === link.sessionId ? known.byPath : undefined;
}
