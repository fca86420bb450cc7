// multi and multiRead, between the operations that users write and the entries on the wire.
import type { NodeData } from '../../protocol/bodies.js';
import { serverError } from '../../protocol/error-codes.js';
import {
  ERROR_TYPE,
  entry,
  type MultiEntry,
  multi,
  multiRead,
  type MultiResult as WireResult,
} from '../../protocol/multi.js';
import * as op from '../../protocol/operations.js';
import type { Stat } from '../../protocol/records.js';
import { type Failure, toError, ZooKeeperError } from '../errors.js';
import type { Chroot } from '../paths.js';
import type { Session } from '../session/session.js';
import { checkArray, checkOptions, checkVersion, type Data, toBytes, wrongType } from './arguments.js';
import { creation, NODE_OPTIONS, type NodeOptions } from './create-request.js';
import { invoke } from './invoke.js';

export type MultiOperation =
  | ({ op: 'create'; path: string; data?: Data } & NodeOptions)
  | { op: 'setData'; path: string; data: Data; version?: number }
  | { op: 'delete'; path: string; version?: number }
  | { op: 'check'; path: string; version?: number };

/** A create has no Stat here, because older servers do not send one. */
export type MultiResult =
  | { op: 'create'; path: string }
  | { op: 'setData'; path: string; stat: Stat }
  | { op: 'delete'; path: string }
  | { op: 'check'; path: string };

export type ReadOperation = { op: 'getData'; path: string } | { op: 'getChildren'; path: string };

/** Each read fails by itself, and then has an `error` and nothing else. */
export type ReadResult =
  | ({ op: 'getData'; path: string } & Either<NodeData>)
  | ({ op: 'getChildren'; path: string } & Either<{ children: string[] }>);

type Either<Value> =
  (Value & { error?: undefined }) | ({ [Key in keyof Value]?: undefined } & { error: ZooKeeperError });

/** The result type of each operation, position by position. */
export type ResultsOf<Operations extends readonly { op: string }[], Result> = {
  -readonly [Index in keyof Operations]: Extract<Result, { op: Operations[Index]['op'] }>;
};

export async function runMulti(
  session: Session,
  operations: readonly MultiOperation[],
  signal?: AbortSignal,
): Promise<MultiResult[]> {
  const asked = checkOperations(operations);
  const ops = asked.map((operation) => writeEntry(session.chroot, operation));
  const { results } = await invoke(session, multi, { ops }, { signal }).catch((error: unknown) => {
    if (!(error instanceof ZooKeeperError) || error.index === undefined || error === signal?.reason) throw error;
    const { code, index, message } = error;
    throw operationError({ code, index, reason: message.slice('multi: '.length) }, 'multi', asked);
  });
  return pair(asked, results).map(([{ op: name, path }, { body }]) => {
    if (name === 'create') return { op: name, path: session.chroot.strip((body as { path: string }).path) };
    return name === 'setData' ? { op: name, path, stat: (body as { stat: Stat }).stat } : { op: name, path };
  });
}

export async function runMultiRead(
  session: Session,
  operations: readonly ReadOperation[],
  signal?: AbortSignal,
): Promise<ReadResult[]> {
  const asked = checkOperations(operations);
  const ops = asked.map((operation) => readEntry(session.chroot, operation));
  const { results } = await invoke(session, multiRead, { ops }, { signal });
  return pair(asked, results).map(([{ op: name, path }, { type, err, body }], index) => {
    const outcome = type === ERROR_TYPE ? { error: toError({ ...serverError(err), index }, name, path) } : body;
    return { op: name, path, ...(outcome as object) } as ReadResult;
  });
}

/** For a failure whose `index` names one of the operations. */
export function operationError(failure: Failure, action: string, asked: readonly MultiOperation[]): ZooKeeperError {
  const failed = asked[failure.index as number];
  const reason = `${failure.reason}; nothing was applied`;
  return toError({ ...failure, reason }, `${action}, at index ${failure.index}: ${failed?.op}`, failed?.path);
}

/** Copies, so that the results describe what was sent even if the caller reuses its objects. */
export function checkOperations<Operation extends object>(operations: readonly Operation[]): Operation[] {
  return checkArray('the operations', operations).map((operation) => {
    if (typeof operation !== 'object' || operation === null) throw wrongType('an operation', 'an object', operation);
    return { ...operation };
  });
}

export function writeEntry(chroot: Chroot, operation: MultiOperation): MultiEntry {
  switch (operation.op) {
    case 'create': {
      checkOptions(operation, ['op', 'path', 'data', ...NODE_OPTIONS]);
      const { op: variant, request } = creation(chroot, operation.path, operation.data ?? null, operation);
      return entry<typeof request>(variant === op.create2 ? op.create : variant, request);
    }
    case 'setData': {
      checkOptions(operation, ['op', 'path', 'data', 'version']);
      const { path, data, version } = operation;
      return entry(op.setData, { path: chroot.resolve(path), data: toBytes(data), version: checkVersion(version) });
    }
    case 'delete':
    case 'check': {
      checkOptions(operation, ['op', 'path', 'version']);
      const request = { path: chroot.resolve(operation.path), version: checkVersion(operation.version) };
      return entry(operation.op === 'delete' ? op.remove : op.check, request);
    }
    default:
      throw new TypeError('op must be "create", "setData", "delete" or "check"; reads go in multiRead');
  }
}

function readEntry(chroot: Chroot, operation: ReadOperation): MultiEntry {
  if (operation.op !== 'getData' && operation.op !== 'getChildren') {
    throw new TypeError('op must be "getData" or "getChildren"; writes go in multi');
  }
  checkOptions(operation, ['op', 'path']);
  const request = { path: chroot.resolve(operation.path), watch: false };
  return entry(operation.op === 'getData' ? op.getData : op.getChildren, request);
}

function pair<Operation>(asked: Operation[], results: WireResult[]): [Operation, WireResult][] {
  if (results.length !== asked.length) {
    throw new ZooKeeperError(
      'PROTOCOL_ERROR',
      `the server sent ${results.length} results for ${asked.length} operations`,
    );
  }
  return asked.map((operation, index) => [operation, results[index] as WireResult]);
}
