// What a round of the soak leaves behind about the state that it keeps in ZooKeeper. Times are readings of `clock`.
import type { Hold } from './history.js';

export const STATE_ROOT = '/soak-state';
export const JOURNAL = `${STATE_ROOT}/journal`;
export const COUNTER = `${STATE_ROOT}/counter`;
export const QUEUE = `${STATE_ROOT}/queue`;
export const SHARDS = ['shard-0', 'shard-1', 'shard-2', 'shard-3', 'shard-4'];

/** A call that promises to be applied once or not at all, and what its caller was told. */
export interface Write {
  readonly id: string;
  /** A commit makes the journal's entry with its id. So does whoever is done with the item of a put. */
  readonly kind: 'commit' | 'put' | 'add';
  readonly outcome: 'applied' | 'refused' | 'unknown';
  /** What an add resolved to. */
  readonly sum?: bigint | undefined;
  readonly from: number;
  readonly until: number;
}

/** The grant that a commit was made through. */
export interface Fence {
  /** Those of its locks whose holders have an order. */
  readonly locks: readonly string[];
  readonly token: bigint;
  readonly isReader: boolean;
  /** Rises from one turn on a lingering node to the next. Zero for any other grant. */
  readonly turn: number;
}

/** A sequential node in the journal. Its name says all, so it counts even if its worker was killed before it could tell. */
export interface Entry extends Fence {
  readonly id: string;
}

/** A time in which a Barrier was surely shut, or a `wait` that resolved. */
export interface GateSpan {
  readonly path: string;
  readonly kind: 'shut' | 'wait';
  readonly from: number;
  readonly until: number;
}

/** One member's part in one round of a DoubleBarrier. */
export interface Visit {
  readonly path: string;
  readonly worker: number;
  readonly from: number;
  enteredAt?: number;
  leavingAt?: number;
  leftAt?: number;
  /** Its session outlasted the visit, so its node did not go behind its back. */
  keptSession?: boolean;
}

export interface StateRecords {
  readonly writes: Write[];
  readonly gates: GateSpan[];
  readonly visits: Visit[];
  /** Apart from the locks' holds, since a shard need not change hands after every fault. */
  readonly shardHolds: Hold[];
}

export function noStateRecords(): StateRecords {
  return { writes: [], gates: [], visits: [], shardHolds: [] };
}

export const UNFENCED: Fence = { locks: [], token: 0n, isReader: false, turn: 0 };

/** The server adds the number. */
export function entryPrefix({ id, locks, token, isReader, turn }: Entry): string {
  return `${encodeURIComponent(id)}~${locks.join('+')}~${token}~${isReader ? 'read' : ''}~${turn}~`;
}

/** The entries in the order in which they were applied. */
export function parseJournal(names: readonly string[]): Entry[] {
  return names
    .map((name) => name.split('~') as [string, string, string, string, string, string])
    .sort((a, b) => Number(a[5]) - Number(b[5]))
    .map(([id, locks, token, side, turn]) => ({
      id: decodeURIComponent(id),
      locks: locks ? locks.split('+') : [],
      token: BigInt(token),
      isReader: side === 'read',
      turn: Number(turn),
    }));
}
