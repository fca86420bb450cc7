// Checks on what callers pass. Messages name the argument and its type, never its value, which may be a secret.
import { isUint8Array } from 'node:util/types';
import { type Acl, ANY_VERSION, OPEN_ACL, Permission } from '../../protocol/records.js';

export type Data = string | Uint8Array | null;

export interface CallOptions {
  /** Rejects the call with the signal's reason. A write that was already sent may still apply. */
  signal?: AbortSignal;
}

/** Beyond this, setTimeout fires at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export function wrongType(name: string, expected: string, value: unknown): TypeError {
  const actual =
    value === null ? 'null' : typeof value === 'object' ? (value.constructor?.name ?? 'object') : typeof value;
  return new TypeError(`${name} must be ${expected}, not ${actual}`);
}

/** By its shape: under Jest or jsdom a real signal may come from another realm, with a class of its own. */
function isSignal(value: unknown): boolean {
  const signal = value as Partial<AbortSignal> | null;
  return typeof signal?.throwIfAborted === 'function' && typeof signal.addEventListener === 'function';
}

/** A misspelt option would silently do nothing: `timeout` for `timeoutMs` would wait for ever. */
export function checkOptions(options: object | undefined, known: readonly string[]): void {
  if (options === undefined) return;
  if (typeof options !== 'object' || options === null) throw wrongType('options', 'an object', options);
  if (isSignal(options)) throw new TypeError('a signal goes inside the options: { signal }');
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!known.includes(name)) throw new TypeError(`unknown option "${name}"; the options are ${known.join(', ')}`);
    if (name === 'signal' || name === 'watchSignal') {
      if (!isSignal(value)) throw wrongType(name, 'an AbortSignal', value);
    }
  }
}

export function checkInteger(name: string, value: number, min: number, max: number): number {
  if (typeof value !== 'number') throw wrongType(name, 'a number', value);
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw new RangeError(`${name} must be a whole number from ${min} to ${max}, not ${value}`);
}

export function checkTimeout(name: string, value: number): number {
  if (typeof value !== 'number') throw wrongType(name, 'a number of milliseconds', value);
  if (value === Infinity || (value >= 0 && value <= MAX_TIMER_MS)) return value;
  throw new RangeError(`${name} must be from 0 to ${MAX_TIMER_MS}, or Infinity, not ${value}`);
}

export function checkString(name: string, value: string): string {
  if (typeof value !== 'string') throw wrongType(name, 'a string', value);
  return value;
}

export function checkFlag(name: string, value: boolean | undefined): boolean {
  if (value !== undefined && typeof value !== 'boolean') throw wrongType(name, 'a boolean', value);
  return value === true;
}

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') throw wrongType(name, 'a function', value);
}

export function checkArray<Item>(name: string, value: readonly Item[]): readonly Item[] {
  if (!Array.isArray(value)) throw wrongType(name, 'an array', value);
  return value;
}

export function checkVersion(version: number = ANY_VERSION): number {
  return checkInteger('version', version, -(2 ** 31), 2 ** 31 - 1);
}

export function checkAcl(acl: readonly Acl[] | undefined): readonly Acl[] {
  if (acl === undefined) return OPEN_ACL;
  return checkArray('acl', acl).map((entry) => ({
    perms: checkInteger("an ACL entry's perms", entry?.perms, 0, Permission.ALL),
    scheme: checkString("an ACL entry's scheme", entry.scheme),
    id: checkString("an ACL entry's id", entry.id),
  }));
}

export function toBytes(data: Data, name = 'data'): Uint8Array | null {
  if (typeof data === 'string') return Buffer.from(data);
  if (data === null || isUint8Array(data)) return data;
  throw wrongType(name, 'a string, a Uint8Array or null', data);
}

/** For data that may be sent again later, when the caller has reused its buffer. */
export function copyOf(data: Data): Uint8Array | null {
  const bytes = toBytes(data);
  return bytes && new Uint8Array(bytes);
}
