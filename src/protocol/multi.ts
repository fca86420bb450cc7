// Both directions of a multi are a run of (header, body) pairs, ended by a header whose `done` is true.
import { errOnly } from './bodies.js';
import * as op from './operations.js';
import { ProtocolError, type Reader } from './reader.js';
import type { Codec } from './records.js';
import type { Writer } from './writer.js';

/** The `type` of a result that failed, and of the closing header. */
export const ERROR_TYPE = -1;

export interface MultiEntry {
  type: number;
  body: unknown;
}

export interface MultiResult extends MultiEntry {
  err: number;
}

const MEMBERS: readonly op.Operation<unknown, unknown>[] = [
  op.create,
  op.create2,
  op.createContainer,
  op.createTTL,
  op.remove,
  op.setData,
  op.check,
  op.getData,
  op.getChildren,
];

function member(type: number): op.Operation<unknown, unknown> {
  const found = MEMBERS.find(({ opcode }) => opcode === type);
  if (!found) throw new ProtocolError(`a multi cannot hold the opcode ${type}`);
  return found;
}

/** A result is read by its own type, which need not be the request's: older servers answer create2 as create. */
function resultCodec(type: number): Codec<unknown> {
  return type === ERROR_TYPE ? errOnly : member(type).response;
}

function writeHeader(w: Writer, type: number, done: boolean, err: number): void {
  w.int(type);
  w.bool(done);
  w.int(err);
}

function readEntries<Entry>(r: Reader, readEntry: (type: number, err: number) => Entry): Entry[] {
  const entries: Entry[] = [];
  for (;;) {
    const type = r.int('type');
    const done = r.bool('done');
    const err = r.int('err');
    if (done) return entries;
    entries.push(readEntry(type, err));
  }
}

const request: Codec<{ ops: readonly MultiEntry[] }> = {
  write(w, { ops }) {
    for (const { type, body } of ops) {
      writeHeader(w, type, false, -1);
      member(type).request.write(w, body);
    }
    writeHeader(w, ERROR_TYPE, true, -1);
  },
  read: (r) => ({ ops: readEntries(r, (type) => ({ type, body: member(type).request.read(r) })) }),
};

const response: Codec<{ results: MultiResult[] }> = {
  write(w, { results }) {
    for (const { type, err, body } of results) {
      writeHeader(w, type, false, err);
      resultCodec(type).write(w, body);
    }
    writeHeader(w, ERROR_TYPE, true, -1);
  },
  read: (r) => ({ results: readEntries(r, (type, err) => ({ type, err, body: resultCodec(type).read(r) })) }),
};

/** All or nothing. A multi that failed still has err 0 in its reply header: see `failedIndex`. */
export const multi = op.write('multi', 14, request, response);
/** Each read succeeds or fails by itself. */
export const multiRead = op.local('multiRead', 22, request, response);

export function entry<Request>(operation: op.Operation<Request, unknown>, body: Request): MultiEntry {
  return { type: operation.opcode, body };
}

/** The operation that made a multi fail, or -1. Those before it report 0, and those after it -2. */
export function failedIndex(results: readonly MultiResult[]): number {
  return results.findIndex(({ type, err }) => type === ERROR_TYPE && err !== 0);
}
