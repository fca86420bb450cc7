import { multi, multiRead } from './multi.js';
import * as operations from './operations.js';

/** Every operation by its opcode, for reading a stream that someone else wrote. */
export const OPERATIONS: ReadonlyMap<number, operations.Operation<unknown, unknown>> = new Map(
  [...Object.values(operations), multi, multiRead]
    .filter((candidate) => typeof candidate !== 'function')
    .map((operation) => [operation.opcode, operation]),
);
