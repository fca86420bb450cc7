// Judges the commits of a round, and the recipes that stand on them. Pure, like the checker of the locks.
import type { Finding } from './activities.js';
import { check, type Rules } from './checker.js';
import { emptyHistory, type History } from './history.js';
import { type Entry, type GateSpan, SHARDS, type StateRecords, type Visit, type Write } from './state-records.js';

/** What the servers hold once all work has ended and the queue is empty. */
export interface Stored {
  readonly journal: readonly Entry[];
  readonly count: bigint;
}

/** A worker adds one at a time, so a killed one has told nothing of the add under way and perhaps the one before. */
const UNTOLD_ADDS = 2;

export function checkState(records: StateRecords, stored: Stored, history: History, rules: Rules): Finding[] {
  return [
    ...checkOutcomes(records.writes, stored.journal, history),
    ...checkFences(stored.journal, history),
    ...checkCounter(records.writes, stored.count, history),
    ...checkGates(records.gates, history),
    ...checkVisits(records.visits, history, rules),
    ...checkShardHolds(records, history, rules),
  ];
}

function checkOutcomes(writes: readonly Write[], journal: readonly Entry[], { wipes }: History): Finding[] {
  const counts = new Map<string, number>();
  for (const { id } of journal) counts.set(id, (counts.get(id) ?? 0) + 1);
  const items = new Set(writes.filter(({ kind }) => kind === 'put').map(({ id }) => id));
  const findings: Finding[] = [];
  const find = (id: string, what: string): void => {
    const [rule, noun] = items.has(id) ? (['queue', 'item'] as const) : (['commit', 'commit'] as const);
    findings.push({ rule, message: `the ${noun} ${id} ${what}` });
  };
  for (const [id, count] of counts) if (count > 1) find(id, `is in the journal ${count} times`);
  const wipedAt = Math.max(...wipes);
  for (const { id, kind, outcome, from } of writes) {
    if (kind === 'add') continue;
    if (outcome === 'refused' && counts.has(id)) find(id, 'was refused, and is in the journal');
    if (outcome === 'applied' && !counts.has(id) && from > wipedAt) find(id, 'resolved, and is not in the journal');
  }
  return findings;
}

/** No commit of a grant comes after the first write of a later holder. */
function checkFences(journal: readonly Entry[], { evictions }: History): Finding[] {
  // The one gap that is documented: an OwnerLock's node is deleted from outside and taken again while its marker stays.
  const isExcused = (lock: string, { token }: Entry): boolean =>
    lock === 'owner-lock' && evictions.some(({ victim }) => 'token' in victim && victim.token === token);
  const findings: Finding[] = [];
  const latest = new Map<string, { reader?: Entry; exclusive?: Entry }>();
  for (const entry of journal) {
    for (const lock of entry.locks) {
      const sides = latest.get(lock) ?? {};
      latest.set(lock, sides);
      const later = [sides.exclusive, entry.isReader ? undefined : sides.reader].find(
        (other) => other && isBefore(entry, other),
      );
      if (later && !isExcused(lock, entry)) {
        const message = `${lock}: the commit ${entry.id} (token ${entry.token}) came after ${later.id} (token ${later.token})`;
        findings.push({ rule: 'fence', message });
      }
      const side = entry.isReader ? 'reader' : 'exclusive';
      const highest = sides[side];
      if (!highest || entry.token > highest.token || (entry.token === highest.token && entry.turn > highest.turn))
        sides[side] = entry;
    }
  }
  return findings;
}

function isBefore(a: Entry, b: Entry): boolean {
  return a.token === b.token ? a.turn > 0 && a.turn < b.turn : a.token < b.token;
}

/** Every add is of one. */
function checkCounter(writes: readonly Write[], count: bigint, { wipes, faults }: History): Finding[] {
  const wipedAt = Math.max(...wipes);
  const possible = writes.filter(
    ({ kind, outcome, until }) => kind === 'add' && outcome !== 'refused' && until > wipedAt,
  );
  const certain = possible.filter(({ outcome, from }) => outcome === 'applied' && from > wipedAt);
  const most = possible.length + UNTOLD_ADDS * faults.filter(({ kind }) => kind === 'worker-killed').length;
  const findings: Finding[] = [];
  if (count < certain.length || count > most) {
    findings.push({ rule: 'counter', message: `the counter is at ${count}, after ${certain.length} to ${most} adds` });
  }
  if (new Set(certain.map(({ sum }) => sum)).size < certain.length) {
    findings.push({ rule: 'counter', message: 'two adds resolved to the same sum' });
  }
  return findings;
}

function checkGates(spans: readonly GateSpan[], { wipes }: History): Finding[] {
  const shutSpans = new Map(spans.filter(({ kind }) => kind === 'shut').map((span) => [span.path, span]));
  return spans.flatMap(({ kind, path, from, until }): Finding[] => {
    const shut = shutSpans.get(path);
    if (kind !== 'wait' || !shut || from < shut.from || until > shut.until) return [];
    if (wipes.some((at) => shut.from < at && at < until)) return [];
    return [{ rule: 'barrier', message: `a wait at ${path} ended at ${until.toFixed(1)}, while the barrier was set` }];
  });
}

/** A round opens only with every worker, and nobody is through `leave` while another is still inside. */
function checkVisits(visits: readonly Visit[], { faults }: History, { workers }: Rules): Finding[] {
  const kills = faults.filter(({ kind }) => kind === 'worker-killed');
  return visits.flatMap(({ path, worker, from, enteredAt, leavingAt = 0, leftAt = Infinity }) => {
    if (enteredAt === undefined) return [];
    const findings: Finding[] = [];
    const find = (what: string): void => void findings.push({ rule: 'barrier', message: `worker ${worker} ${what}` });
    const round = visits.filter((other) => other.path === path);
    const come = round.filter((other) => other.from <= enteredAt).length;
    // A killed worker never tells of its last visit.
    const untold = kills.filter(({ until }) => until >= from).length;
    if (come + untold < workers) find(`entered ${path} when only ${come} of ${workers} had come`);
    for (const other of round) {
      const wasInside = other.keptSession && (other.enteredAt ?? Infinity) < leavingAt;
      if (wasInside && leftAt < (other.leavingAt ?? 0)) find(`left ${path} while worker ${other.worker} was inside`);
    }
    return findings;
  });
}

/** A shard is a lock like any other: one owner at a time, and rising tokens. */
function checkShardHolds({ shardHolds }: StateRecords, { evictions, wipes }: History, rules: Rules): Finding[] {
  const locks = SHARDS.map((name) => ({ name, permits: 1 }));
  return check({ ...emptyHistory(), holds: shardHolds, evictions, wipes }, { ...rules, locks });
}

/** Once the faults are over, each shard has one owner, and no worker has two shards more than another. */
export function compareShares(shares: readonly (readonly string[])[]): Finding[] {
  const findings = SHARDS.flatMap((shard): Finding[] => {
    const owners = shares.filter((share) => share.includes(shard)).length;
    return owners === 1 ? [] : [{ rule: 'shards', message: `${shard} has ${owners} owners` }];
  });
  const loads = shares.map(({ length }) => length);
  const isEven = Math.max(...loads) - Math.min(...loads) <= 1;
  return isEven ? findings : [...findings, { rule: 'shards', message: `the workers have ${loads.join(', ')} shards` }];
}
