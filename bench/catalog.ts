// What is compared, on whom, and for how long. The rounds are cut so that a whole run takes a quarter of an hour.
import { seededRandom, shuffled } from '../rig/random.js';

export const PEERS = ['node-zookeeper-client', 'zookeeper', 'curator', 'go-zookeeper'] as const;
export const CONTENDERS = ['zk-baton', 'linger', 'multi', 'textbook', ...PEERS, 'floor'] as const;
export type ContenderName = (typeof CONTENDERS)[number];

export const LABELS: Record<ContenderName, string> = {
  'zk-baton': 'zk-baton',
  linger: 'zk-baton, lingering',
  multi: 'plain multi',
  textbook: 'zk-baton, textbook path',
  'node-zookeeper-client': 'node-zookeeper-client',
  zookeeper: 'zookeeper (native)',
  curator: 'Curator',
  'go-zookeeper': 'go-zookeeper',
  floor: 'floor',
};

/** A hold has to outlast the write and two reads with which a textbook waiter takes its place. */
export const SETTINGS = {
  disk: { title: 'One server', phrase: 'one server with its log on a disk', leastHoldMs: 5 },
  ensemble: { title: 'Three servers', phrase: 'three servers with their logs on one disk', leastHoldMs: 10 },
  memory: { title: 'Log in memory', phrase: 'one server with its log in memory', leastHoldMs: 3 },
};
export type SettingName = keyof typeof SETTINGS;

export type Load =
  | { kind: 'handoff'; sessions: number; waiters: number; holdMs: number }
  | { kind: 'cycles'; sessions: number; tasks: number }
  | { kind: 'paths'; sessions: 1; tasks: number; pattern: string }
  | { kind: 'commits'; sessions: 1; tasks: number }
  | { kind: 'reads'; sessions: 1; inFlight: number };

export interface Workload {
  name: string;
  title: string;
  load: Load;
  /** The settings in which a whole run measures it, and the rounds in each. With none, it runs only when named. */
  rounds: Partial<Record<SettingName, number>>;
  sliceMs: number;
  /** On one server, rounds are added until every contender has enough samples for a p99. */
  hasTail?: boolean;
  /**
   * It is set up anew so many times, and timed from the first turn on. A session's first turn in a deep queue may be its
   * slowest, and a lead-in would hide that.
   */
  coldStarts?: number;
  /** What the contender connects to, if not the real server. */
  via?: 'delay' | 'canned';
}

export const PROXY_DELAY_MS = 2;
export const DATA_BYTES = 100;

/** A third of the turns are of each kind, in an order that a client cannot learn. */
const MIX = shuffled([...'ntl'.repeat(33)], seededRandom(1)).join('');
const READS: Load = { kind: 'reads', sessions: 1, inFlight: 256 };

const queue = (waiters: number, holdMs: number, sessions = 8): Load => ({ kind: 'handoff', sessions, waiters, holdMs });
const cycles = (tasks: number, sessions: number): Load => ({ kind: 'cycles', sessions, tasks });
const paths = (tasks: number, pattern: string): Load => ({ kind: 'paths', sessions: 1, tasks, pattern });
const commits = (tasks: number): Load => ({ kind: 'commits', sessions: 1, tasks });

function workload(
  name: string,
  title: string,
  load: Load,
  rounds: Workload['rounds'],
  more: Partial<Workload> = {},
): Workload {
  return { name, title, load, rounds, sliceMs: 100, ...more };
}

/** Many tasks need a while to get going and to stop, which a longer slice makes up for. */
const LONG = { sliceMs: 250 };
const BOTH = { disk: 36, ensemble: 24 };
const BOTH_LONG = { disk: 12, ensemble: 8 };

export const WORKLOADS: readonly Workload[] = [
  workload('handoff-1', '1 waiter', queue(1, 3), { disk: 24 }),
  workload('handoff-100', '100 waiters', queue(100, 3), { disk: 48, ensemble: 12 }, { sliceMs: 200, hasTail: true }),
  workload('handoff-1000', '1,000 waiters', queue(1000, 12), { disk: 12 }, { sliceMs: 150 }),
  workload(
    'handoff-10000',
    '10,000 waiters',
    queue(10_000, 3),
    { disk: 48 },
    { ...LONG, hasTail: true, coldStarts: 4 },
  ),
  workload('no-hold', '100 waiters, no hold', queue(100, 0), BOTH, { hasTail: true }),
  workload('one-session', '100 waiters on one session', queue(100, 3, 1), { disk: 12 }),
  workload('cycles-alone', 'One lock, alone', cycles(1, 1), BOTH),
  workload('cycles-sessions', 'One lock, 8 sessions', cycles(8, 8), BOTH),
  workload('cycles-tasks', 'One lock, 64 tasks on one session', cycles(64, 1), { disk: 6, ensemble: 4 }, LONG),
  workload('cycles-crowd', 'One lock, 64 tasks on 8 sessions', cycles(64, 8), BOTH_LONG, LONG),
  workload('new-alone', 'A new path for each turn, alone', paths(1, 'n'), { disk: 36, ensemble: 12 }),
  workload('new-tasks', 'A new path for each turn, 64 tasks on one session', paths(64, 'n'), BOTH_LONG, LONG),
  workload('mixed-alone', 'Mixed paths, alone', paths(1, MIX), { disk: 24 }),
  workload('mixed-tasks', 'Mixed paths, 64 tasks on one session', paths(64, MIX), { disk: 12 }, LONG),
  workload('commit-alone', 'Alone', commits(1), BOTH),
  workload('commit-tasks', '64 side by side', commits(64), BOTH),
  // The hold outlasts the three round trips that a textbook waiter needs to take its place.
  workload('delayed', `10 waiters, ${PROXY_DELAY_MS} ms each way`, queue(10, 20), {}, { ...LONG, via: 'delay' }),
  workload('reads-real', 'Real server', READS, {}),
  workload('reads-canned', 'Canned replies', READS, {}, { via: 'canned' }),
];

export function workloadNamed(name: string): Workload | undefined {
  return WORKLOADS.find((one) => one.name === name);
}

export function takesPart(contender: ContenderName, load: Load): boolean {
  if (contender === 'zk-baton') return true;
  if (contender === 'multi' || load.kind === 'commits') return contender === 'multi' && load.kind === 'commits';
  if (contender === 'linger') return load.kind === 'cycles';
  if (contender === 'floor') return load.kind === 'handoff' && load.sessions > 1;
  if (load.kind === 'reads') return contender === 'zookeeper' || contender === 'node-zookeeper-client';
  if (load.kind === 'paths') return contender !== 'textbook';
  // Each textbook waiter lists the whole queue as it joins, so a deeper one would take minutes to fill.
  return load.kind === 'cycles' || load.waiters <= 1000;
}

export function loadIn(setting: SettingName, load: Load): Load {
  if (load.kind !== 'handoff' || load.holdMs === 0) return load;
  return { ...load, holdMs: Math.max(load.holdMs, SETTINGS[setting].leastHoldMs) };
}

/** A workload, as a contender's process is asked to set it up. */
export type Job = Load & {
  /** Of one server, or of several with commas between them. Sessions take them in turn. */
  address: string;
  directory: string;
};

/** A contender sets a job up, measures it a slice at a time, and closes its sessions. Between slices it is idle. */
export type Order =
  ({ step: 'open' } & Job) | { step: 'slice'; durationMs: number; leadInMs?: number } | { step: 'close' };
