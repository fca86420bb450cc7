import { serverError } from '../protocol/error-codes.js';
import { failedIndex, type MultiResult, multi } from '../protocol/multi.js';
import { addWatch, type Operation, setWatches2 } from '../protocol/operations.js';
import { type ErrorCode, type Failure, NO_PERSISTENT_WATCHES } from './errors.js';

/** These say nothing about the request, only that this connection is no use. */
export const CONNECTION_FAULTS: readonly ErrorCode[] = [
  'SESSION_EXPIRED',
  'SESSION_MOVED',
  'UNKNOWN_SESSION',
  'CONNECTION_LOSS',
  'OPERATION_TIMEOUT',
  'NOT_READ_ONLY',
];

/** What a reply says went wrong, which is not always in its header, and not always under its true name. */
export function failureOf(
  op: Operation<unknown, unknown>,
  inHeader: Failure | null,
  response: unknown,
): Failure | null {
  if (inHeader?.code === 'MARSHALLING_ERROR' && (op === addWatch || op === setWatches2)) return NO_PERSISTENT_WATCHES;
  if (inHeader || op !== multi) return inHeader;
  const { results } = response as { results: MultiResult[] };
  const index = failedIndex(results);
  return index === -1 ? null : { ...serverError((results[index] as MultiResult).err), index };
}

/** The true name of a SESSION_EXPIRED in a session that lives. */
export function asLocal(failure: Failure): Failure {
  return { ...failure, ...serverError(-120) };
}
