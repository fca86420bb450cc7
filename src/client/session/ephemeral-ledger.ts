import type { CreateRequest } from '../../protocol/bodies.js';
import { type MultiEntry, type MultiResult, multi } from '../../protocol/multi.js';
import { create, create2, remove } from '../../protocol/operations.js';
import { CreateMode } from '../../protocol/records.js';
import type { ErrorCode, Failure } from '../errors.js';
import type { Settings } from '../options.js';
import { childOf } from '../paths.js';
import type { Call } from './call.js';

const LENGTH_BYTES = 4;
const SEQUENCE_DIGITS = 10;

/** After these, a create may have made its node, or may yet. */
const UNKNOWN_OUTCOMES: readonly ErrorCode[] = [
  'CONNECTION_LOSS',
  'OPERATION_TIMEOUT',
  'REQUEST_TIMEOUT',
  'PROTOCOL_ERROR',
];

/** A stored format: a receipt's server path is this, and then a UUID. */
export function receiptPrefixOf({ chroot, receiptsPath }: Settings): string {
  return chroot.resolve(childOf(receiptsPath, 'receipt-'));
}

/** What a request would add to the transaction that ends the session. */
export function ephemeralBytesOf(opcode: number, request: unknown): number {
  if (opcode === multi.opcode) {
    return (request as { ops: MultiEntry[] }).ops.reduce(
      (sum, { type, body }) => sum + ephemeralBytesOf(type, body),
      0,
    );
  }
  if (!makesEphemeral(opcode, request)) return 0;
  const { path, flags } = request as CreateRequest;
  return sizeOf(path) + (flags === CreateMode.EPHEMERAL_SEQUENTIAL ? SEQUENCE_DIGITS : 0);
}

/** The ephemeral nodes that a session may own. It can count a node that is gone, but never misses one. */
export class EphemeralLedger {
  /** The size of each known node, by its path. */
  readonly #sizes = new Map<string, number>();
  #knownBytes = 0;
  #inFlightBytes = 0;
  /** Creates whose outcome is unknown. Only a recount tells. */
  #lostBytes = 0;
  #changesInFlight = 0;
  /** The part of `#knownBytes` that is receipts. Their names are known, so each counts from the moment it is sent. */
  #receiptBytes = 0;
  /** An event has told of a node's end, and no write has shown since that the session outlived it. */
  #mayHaveEnded = false;
  readonly receiptPrefix: string;

  constructor(receiptPrefix: string) {
    this.receiptPrefix = receiptPrefix;
  }

  /** The session may own a node that matters to others. The receipts of commits do not. */
  get mayOwnNodes(): boolean {
    return this.bytes > this.#receiptBytes;
  }

  /** An expiry deletes the nodes, and their events can come before the connection drops. Their holder is still at work. */
  get bindsWrites(): boolean {
    return this.mayOwnNodes || this.#mayHaveEnded;
  }

  get bytes(): number {
    return this.#knownBytes + this.#inFlightBytes + this.#lostBytes;
  }

  /** No reply is still to come that could lower the count. */
  get isSettled(): boolean {
    return this.#changesInFlight === 0;
  }

  sent(call: Call): void {
    if (!mayChangeCount(call)) return;
    this.#changesInFlight++;
    const receipt = this.#receiptMadeBy(call);
    if (receipt) this.#add(receipt);
    else this.#inFlightBytes += call.ephemeralBytes;
  }

  answered(call: Call, failure: Failure | null, response: unknown): void {
    if (!failure) this.#mayHaveEnded = false;
    if (!mayChangeCount(call)) return;
    this.#changesInFlight--;
    const receipt = this.#receiptMadeBy(call);
    if (receipt) {
      if (failure && !UNKNOWN_OUTCOMES.includes(failure.code)) this.#deleted(receipt);
      return;
    }
    this.#inFlightBytes -= call.ephemeralBytes;
    if (!failure || (failure.code === 'NO_NODE' && call.op.opcode === remove.opcode)) {
      this.#apply(call.op.opcode, call.request, response);
    } else if (UNKNOWN_OUTCOMES.includes(failure.code)) this.#lostBytes += call.ephemeralBytes;
  }

  /** An event comes before any reply that shows its change, so it is never about an earlier node of the same name. */
  heardDeleted(path: string): void {
    if (this.#sizes.has(path) && !path.startsWith(this.receiptPrefix)) this.#mayHaveEnded = true;
    this.#deleted(path);
  }

  #deleted(path: string): void {
    const size = this.#sizes.get(path);
    if (size === undefined) return;
    this.#sizes.delete(path);
    this.#knownBytes -= size;
    if (path.startsWith(this.receiptPrefix)) this.#receiptBytes -= size;
  }

  disconnected(): void {
    this.#lostBytes += this.#inFlightBytes;
    this.#inFlightBytes = 0;
    this.#changesInFlight = 0;
  }

  /** `paths` are all that the session owns, apart from the creates still in flight. */
  recounted(paths: readonly string[]): void {
    this.#sizes.clear();
    this.#mayHaveEnded = false;
    this.#knownBytes = 0;
    this.#receiptBytes = 0;
    this.#lostBytes = 0;
    for (const path of paths) this.#add(path);
  }

  #apply(opcode: number, request: unknown, response: unknown): void {
    if (opcode === remove.opcode) this.#deleted((request as { path: string }).path);
    else if (makesEphemeral(opcode, request)) this.#add((response as { path: string }).path);
    else if (opcode === multi.opcode) {
      const { ops } = request as { ops: MultiEntry[] };
      for (const [index, result] of (response as { results: MultiResult[] }).results.entries()) {
        const asked = ops[index];
        if (asked) this.#apply(asked.type, asked.body, result.body);
      }
    }
  }

  #add(path: string): void {
    const [count, size] = [this.#sizes.size, sizeOf(path)];
    if (this.#sizes.set(path, size).size === count) return;
    this.#knownBytes += size;
    if (path.startsWith(this.receiptPrefix)) this.#receiptBytes += size;
  }

  #receiptMadeBy({ op, request, ephemeralBytes }: Call): string | undefined {
    const { path, flags } = request as CreateRequest;
    const isPlainCreate = ephemeralBytes > 0 && op.opcode === create2.opcode && flags === CreateMode.EPHEMERAL;
    return isPlainCreate && path.startsWith(this.receiptPrefix) ? path : undefined;
  }
}

function sizeOf(path: string): number {
  return LENGTH_BYTES + Buffer.byteLength(path);
}

function makesEphemeral(opcode: number, request: unknown): boolean {
  if (opcode !== create2.opcode && opcode !== create.opcode) return false;
  const { flags } = request as CreateRequest;
  return flags === CreateMode.EPHEMERAL_SEQUENTIAL || flags === CreateMode.EPHEMERAL;
}

/** A probe is a multi too, but changes nothing, and on a slow link one is always in flight. */
function mayChangeCount({ op, ephemeralBytes, lane }: Call): boolean {
  return ephemeralBytes > 0 || op.opcode === remove.opcode || (op.opcode === multi.opcode && lane !== 'ahead');
}
