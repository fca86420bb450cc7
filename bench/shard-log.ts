// Who owned which shard when, from the events of all members.

export interface ShardEvent {
  member: number;
  shard: string;
  /** The work began, or else it ended. */
  isStart: boolean;
  atMs: number;
}

/** One clock for all processes of a machine. */
export const machineMs = (): number => Number(process.hrtime.bigint()) / 1e6;

export interface History {
  /** Of the shards that have an owner at the end. */
  owners: Map<string, number>;
  /** Each time that a shard was taken up again, and how long it had had no owner. */
  moves: { atMs: number; gapMs: number }[];
  lastAtMs: number;
}

/** Throws if a shard had two owners. A member that is yet to report may make it seem so, so pass a complete log. */
export function replay(events: readonly ShardEvent[]): History {
  const history: History = { owners: new Map(), moves: [], lastAtMs: 0 };
  const endedAt = new Map<string, number>();
  for (const { member, shard, isStart, atMs } of events.toSorted((a, b) => a.atMs - b.atMs)) {
    history.lastAtMs = atMs;
    if (!isStart) {
      history.owners.delete(shard);
      endedAt.set(shard, atMs);
      continue;
    }
    if (history.owners.has(shard)) throw new Error(`shard ${shard} had two owners`);
    history.owners.set(shard, member);
    const since = endedAt.get(shard);
    if (since !== undefined) history.moves.push({ atMs, gapMs: atMs - since });
  }
  return history;
}

/** Whether all shards are with these members, whose loads differ by at most one. */
export function isSettled({ owners }: History, shards: number, members: number[]): boolean {
  const loads = members.map((member) => [...owners.values()].filter((owner) => owner === member).length);
  return loads.reduce((sum, load) => sum + load, 0) === shards && Math.max(...loads) - Math.min(...loads) <= 1;
}
