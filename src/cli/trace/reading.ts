// What a decoded frame amounts to: its operations, whether it failed, and whether it only keeps a session alive.
import { OPERATIONS } from '../../protocol/catalog.js';
import { serverError } from '../../protocol/error-codes.js';
import type { DecodedFrame } from './decoder.js';
import { type Field, fieldValue } from './fields.js';

/** One operation or its result. A failed result in a multi has the name `error`. */
export interface Part {
  readonly name: string;
  readonly fields: readonly Field[];
}

/** The entries of a multi, each from its own header on. Any other frame is its only part. */
export function partsOf(frame: DecodedFrame): Part[] {
  const { name, fields } = frame;
  if (!name.startsWith('multi')) return [frame];
  const starts = fields.flatMap((field, index) => (field.name === 'done' ? [index - 1] : []));
  return starts.slice(0, -1).map((start, index) => ({
    name: OPERATIONS.get(fields[start]?.value as number)?.name ?? 'error',
    fields: fields.slice(start, starts[index + 1]),
  }));
}

/** The code of a reply's error. That of a multi is its first failed result, since its header says 0. */
export function failureOf(frame: DecodedFrame): string | undefined {
  if (frame.direction === 'toServer') return undefined;
  if (frame.name === 'connect') return fieldValue(frame.fields, 'timeOut') === 0 ? 'SESSION_EXPIRED' : undefined;
  const err = [frame, ...partsOf(frame)].map(({ fields }) => fieldValue(fields, 'err')).find(Boolean);
  return typeof err === 'number' ? serverError(err).code : undefined;
}

/** A ping, a request with which zk-baton proves a lease, or the reply to either. */
export function isHeartbeat(frame: DecodedFrame): boolean {
  const request = frame.request ?? frame;
  const path = fieldValue(request.fields, 'path');
  if (request.name === 'multi') {
    const parts = partsOf(request);
    return parts.length > 0 && parts.every(({ name }) => name === 'check');
  }
  if (request.name === 'sync') return path === '/';
  return request.name === 'ping' || (request.name === 'getData' && path === '/zookeeper/config');
}
