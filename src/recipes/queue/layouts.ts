// The names of lock nodes. They are a stored format: every release, and Curator and kazoo, must read them alike.
//
//   _c_<uuid>-lock-0000000007      Curator's mutex and election (go-zookeeper has 32 hex digits for the uuid)
//   _c_<uuid>-__READ__0000000007   Curator's read-write lock, with __WRIT__ for a writer
//   _c_<uuid>-lease-0000000007     Curator's semaphore, in <path>/leases; its waiters queue in <path>/locks
//   _c_<uuid>-latch-0000000007     Curator's leader latch, which we only read
//   <32 hex>__lock__0000000007     kazoo's lock, with __rlock__ for a reader
//   <key>_0000000007               a keyed lock: many locks in one directory
//
// A Curator writer may downgrade, which adds a reader ahead of those who wait. Ours never do, and say so with a UUID of
// version 8, where Curator and zk-baton 0.1 write version 4.

import type { Failure } from '../../client/errors.js';

/** All but a reader are exclusive. */
export type Role = 'plain' | 'reader' | 'writer';

/** The kind of lock that writes a name. Within a family, every client is sure to see the others' nodes in one order. */
export type Family = 'mutex' | 'read-write' | 'semaphore' | 'latch' | 'kazoo' | 'keyed';

/** The two directories of a semaphore. */
export const SEMAPHORE_LEASES = 'leases';
export const SEMAPHORE_LINE = 'locks';

/** The server's counter is a signed 32-bit number. Here it sticks, or on 3.5 wraps, and order is lost. */
export const SEQUENCE_LIMIT = 2 ** 31 - 1;
export const DIGITS = 10;

export const SEQUENCE_EXHAUSTED: Failure = {
  code: 'SEQUENCE_EXHAUSTED',
  reason:
    `the directory's sequence counter has reached ${SEQUENCE_LIMIT}, so numbers no longer give the order of arrival; ` +
    'delete the directory while nobody holds the lock, as "zk-baton rm" does, and it will be made anew',
};

/** Where a UUID has its version digit, and the version that marks a writer that never downgrades. */
const VERSION_AT = 14;
const NEVER_DOWNGRADES = '8';

export interface Layout {
  /** The name without its number. Unless keyed it is unique, so a create whose reply is lost can be found again. */
  newPrefix(uuid: string): string;
  readonly role: Role;
  readonly key?: string;
  /**
   * Whether the directory must not be a container, which the server sweeps away once it is empty. A keyed name would
   * come round again in a new directory, and kazoo makes a lock's directory only once.
   */
  readonly hasPersistentDirectory: boolean;
}

function curator(marker: string, role: Role): Layout {
  return { newPrefix: (uuid) => `_c_${uuid}-${marker}`, role, hasPersistentDirectory: false };
}

export const MUTEX = curator('lock-', 'plain');
export const READER = curator('__READ__', 'reader');
export const WRITER: Layout = {
  newPrefix: (uuid) => `_c_${uuid.slice(0, VERSION_AT)}${NEVER_DOWNGRADES}${uuid.slice(VERSION_AT + 1)}-__WRIT__`,
  role: 'writer',
  hasPersistentDirectory: false,
};
export const PERMIT = curator('lease-', 'writer');
export const KAZOO: Layout = {
  newPrefix: (uuid) => `${uuid.replaceAll('-', '')}__lock__`,
  role: 'plain',
  hasPersistentDirectory: true,
};

export function keyed(key: string): Layout {
  return { newPrefix: () => `${key}_`, role: 'plain', key, hasPersistentDirectory: true };
}

/** What stands before the number: `head`, then any token of the right length, then `marker`. */
interface Pattern {
  readonly head: Buffer;
  readonly marker: Buffer;
  readonly minLength: number;
  readonly maxLength: number;
  readonly role: Role;
  readonly family: Family;
}

function pattern(
  head: string,
  minToken: number,
  maxToken: number,
  marker: string,
  role: Role,
  family: Family,
): Pattern {
  const fixed = Buffer.byteLength(head + marker);
  return {
    head: Buffer.from(head),
    marker: Buffer.from(marker),
    minLength: fixed + minToken,
    maxLength: fixed + maxToken,
    role,
    family,
  };
}

const WRITER_PATTERN = pattern('_c_', 32, 36, '-__WRIT__', 'writer', 'read-write');
const UNKEYED = [
  pattern('_c_', 32, 36, '-lock-', 'plain', 'mutex'),
  pattern('', 32, 32, '__lock__', 'plain', 'kazoo'),
  pattern('_c_', 32, 36, '-__READ__', 'reader', 'read-write'),
  WRITER_PATTERN,
  pattern('_c_', 32, 36, '-lease-', 'writer', 'semaphore'),
  pattern('_c_', 32, 36, '-latch-', 'plain', 'latch'),
  pattern('', 32, 32, '__rlock__', 'reader', 'kazoo'),
];

const MINUS = 0x2d;
const ZERO = 0x30;

/** Tells a lock's contenders from the directory's other children, by the bytes of their names. */
export class NameMatcher {
  /** The number of the name last matched. Negative if the counter has overflowed. */
  sequence = 0;
  /** Whether that name is a writer's, and is not marked as one that never downgrades. */
  mayDowngrade = false;
  /** That name's family. */
  family: Family = 'mutex';
  readonly isKeyed: boolean;
  readonly #patterns: readonly Pattern[];

  constructor(key: string | undefined) {
    this.isKeyed = key !== undefined;
    this.#patterns = key === undefined ? UNKEYED : [pattern('', 0, 0, `${key}_`, 'plain', 'keyed')];
  }

  /** Null for a child that is no contender. */
  match(bytes: Buffer, start: number, end: number): Role | null {
    const digitsAt = end - DIGITS;
    if (digitsAt < start) return null;
    // The padding counts the sign, so a negative number has nine digits or ten.
    const hasSignInside = bytes[digitsAt] === MINUS;
    let value = 0;
    for (let at = hasSignInside ? digitsAt + 1 : digitsAt; at < end; at++) {
      const digit = (bytes[at] as number) - ZERO;
      if (digit < 0 || digit > 9) return null;
      value = value * 10 + digit;
    }
    this.sequence = hasSignInside ? -value : value;
    const role = this.#roleOf(bytes, start, digitsAt);
    if (role !== null || hasSignInside || bytes[digitsAt - 1] !== MINUS) return role;
    this.sequence = -value;
    return this.#roleOf(bytes, start, digitsAt - 1);
  }

  matchName(name: string): Role | null {
    const bytes = Buffer.from(name);
    return this.match(bytes, 0, bytes.length);
  }

  #roleOf(bytes: Buffer, start: number, end: number): Role | null {
    for (const pattern of this.#patterns) {
      const { head, marker, minLength, maxLength } = pattern;
      const fits = end - start >= minLength && end - start <= maxLength;
      if (!fits || !hasAt(bytes, end - marker.length, marker) || !hasAt(bytes, start, head)) continue;
      const isMarked =
        end - start === maxLength && bytes[start + head.length + VERSION_AT] === NEVER_DOWNGRADES.charCodeAt(0);
      this.mayDowngrade = pattern === WRITER_PATTERN && !isMarked;
      this.family = pattern.family;
      return pattern.role;
    }
    return null;
  }
}

/** What a contender's name says. */
export interface ParsedName {
  readonly family: Family;
  readonly role: Role;
  readonly sequence: number;
  /** Only a keyed name has one. Any other has a random part instead, so no later node ever has that name. */
  readonly key?: string;
}

const ANY_UNKEYED = new NameMatcher(undefined);

/** For one who does not know what lock a directory holds, or its keys. Null for a name that no lock writes. */
export function parseName(name: string): ParsedName | null {
  const key = ANY_UNKEYED.matchName(name) ? undefined : name.slice(0, Math.max(0, name.lastIndexOf('_')));
  if (key === '') return null;
  const matcher = key === undefined ? ANY_UNKEYED : new NameMatcher(key);
  const role = matcher.matchName(name);
  return role && { family: matcher.family, role, sequence: matcher.sequence, key };
}

function hasAt(bytes: Buffer, at: number, part: Buffer): boolean {
  for (let i = 0; i < part.length; i++) if (bytes[at + i] !== part[i]) return false;
  return true;
}
