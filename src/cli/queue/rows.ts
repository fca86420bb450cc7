// Who holds and who waits, told from the nodes alone, whatever recipe or library made them.
import { nameOf } from '../../client/paths.js';
import type { Contender } from '../../recipes/contenders.js';
import { type Family, type ParsedName, parseName } from '../../recipes/queue/layouts.js';

export interface Row {
  /** The path that the lock's users give. */
  readonly lock: string;
  readonly contender: Contender;
  readonly state: 'holding' | 'waiting' | 'lease';
  readonly mode?: 'shared' | 'exclusive';
  readonly key?: string;
  /** An OwnerLock has none. */
  readonly family?: Family;
  /** A lease that may still be waiting for room. Only the number of permits could tell, and that is not stored. */
  readonly mayBeWaiting?: boolean;
}

/** A warning, and the rows that it is about. */
export interface Trouble {
  readonly message: string;
  readonly rows: readonly Row[];
}

export function groupRows<Key>(rows: readonly Row[], keyOfRow: (row: Row) => Key): Map<Key, Row[]> {
  const groups = new Map<Key, Row[]>();
  for (const row of rows) if (!groups.get(keyOfRow(row))?.push(row)) groups.set(keyOfRow(row), [row]);
  return groups;
}

/** Such a name has a random part, so no later node ever has it. */
export function isUniqueName(name: string): boolean {
  const parsed = parseName(name);
  return parsed !== null && parsed.key === undefined;
}

export function isLeaseName(name: string): boolean {
  return parseName(name)?.family === 'semaphore';
}

export function keyOf(name: string): string | undefined {
  return parseName(name)?.key;
}

/** The lock without a key first, then the keys in order. */
export function groupByKey(children: readonly string[]): Map<string | undefined, string[]> {
  const groups = new Map<string | undefined, string[]>([[undefined, []]]);
  for (const name of children.toSorted()) {
    const key = keyOf(name);
    if (!groups.get(key)?.push(name)) groups.set(key, [name]);
  }
  return groups;
}

/** The first holds, and so do all the readers before the first who is none. */
export function queueRows(lock: string, key: string | undefined, contenders: Contender[]): Row[] {
  const line = contenders
    .map((contender) => ({ contender, ...(parseName(nameOf(contender.path)) as ParsedName) }))
    // A Curator writer that takes the read lock too gives that node its own number.
    .sort((a, b) => a.sequence - b.sequence || Number(a.contender.token - b.contender.token));
  const hasModes = line.some(({ role }) => role !== 'plain');
  let areAllReaders = true;
  return line.map(({ contender, role, family }, place) => {
    areAllReaders &&= role === 'reader';
    const mode = hasModes ? (role === 'reader' ? 'shared' : 'exclusive') : undefined;
    return { lock, contender, key, family, mode, state: place === 0 || areAllReaders ? 'holding' : 'waiting' };
  });
}

/** False for an ordinary lock that happens to be called `leases`. */
export function areLeases(rows: Row[]): boolean {
  return rows.every(({ contender }) => isLeaseName(nameOf(contender.path)));
}

/** Whoever is first in the line adds a lease, and stays first until there is room for it. */
export function semaphoreRows(lock: string, leases: Row[], line: Row[]): Row[] {
  const first = line[0]?.contender;
  const isOfFirst = ({ sessionId, token }: Contender): boolean => sessionId === first?.sessionId && token > first.token;
  const waiters = leases.some(({ contender }) => isOfFirst(contender)) ? line.slice(1) : line;
  return [
    ...leases.map(({ contender }, place): Row => {
      return { lock, contender, family: 'semaphore', state: 'lease', mayBeWaiting: place > 0 && isOfFirst(contender) };
    }),
    ...waiters.map(({ contender }): Row => ({ lock, contender, family: 'semaphore', state: 'waiting' })),
  ];
}
