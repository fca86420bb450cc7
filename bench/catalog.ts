// What is measured, on whom, and what zk-baton must reach.

export const PEERS = ['node-zookeeper-client', 'zookeeper', 'curator', 'go-zookeeper'] as const;
export const CONTENDERS = ['zk-baton', 'linger', 'first-release', 'textbook', ...PEERS, 'floor'] as const;
export type ContenderName = (typeof CONTENDERS)[number];

export const LABELS: Record<ContenderName, string> = {
  'zk-baton': 'zk-baton',
  linger: 'zk-baton, lingering',
  'first-release': 'zk-baton, first release',
  textbook: 'zk-baton, textbook path',
  'node-zookeeper-client': 'node-zookeeper-client',
  zookeeper: 'zookeeper (native)',
  curator: 'Curator',
  'go-zookeeper': 'go-zookeeper',
  floor: 'floor',
};

/** A hold has to outlast the write and two reads with which a textbook waiter takes its place. */
export const SETTINGS = {
  disk: { title: 'Log on a disk', phrase: 'one server with its log on a disk', leastHoldMs: 5 },
  memory: { title: 'Log in memory', phrase: 'one server with its log in memory', leastHoldMs: 3 },
  ensemble: { title: 'Three servers on a disk', phrase: 'three servers with their logs on one disk', leastHoldMs: 10 },
};
export type SettingName = keyof typeof SETTINGS;

export type Load =
  | { kind: 'handoff'; sessions: number; waiters: number; holdMs: number }
  | { kind: 'cycles'; sessions: number; tasks: number }
  | { kind: 'reads'; sessions: 1; inFlight: number }
  | { kind: 'held'; sessions: number; tasks: number; holdMs: number }
  | { kind: 'idle'; sessions: 2 }
  | { kind: 'rival'; sessions: 1 };

export interface Workload {
  name: string;
  title: string;
  load: Load;
  /** What the contender connects to, if not the real server. */
  via?: 'delay' | 'canned';
  /** Its length, in units of `--seconds`. Slow workloads run longer, to have enough samples. */
  length?: number;
  /** It takes long to set up, so it runs in every second round only. */
  isDeep?: boolean;
  /** The server's log has little or no part in it, so the other settings leave it out. */
  isMemoryOnly?: boolean;
  /**
   * Of the strict lock, with the log in memory. For a handoff, zk-baton's most as a multiple of the other's. Otherwise
   * the least factor by which it is better.
   */
  targets?: { floor?: number; peer?: number };
  /** Its targets hold in every setting. */
  isJudgedEverywhere?: boolean;
}

export const PROXY_DELAY_MS = 2;
export const DATA_BYTES = 100;
/** The default of a lingering lock. */
export const SLICE_MS = 20;

const queue = (waiters: number, holdMs: number, sessions = 8): Load => ({ kind: 'handoff', sessions, waiters, holdMs });
const tasks = (count: number, sessions: number): Load => ({ kind: 'cycles', sessions, tasks: count });
const READS: Load = { kind: 'reads', sessions: 1, inFlight: 256 };

export const WORKLOADS: readonly Workload[] = [
  { name: 'handoff-1', title: '1 waiter', load: queue(1, 3), targets: { floor: 1.2, peer: 0.65 } },
  { name: 'handoff-10', title: '10 waiters', load: queue(10, 3) },
  { name: 'handoff-100', title: '100 waiters', load: queue(100, 3), targets: { floor: 1.25, peer: 0.6 } },
  {
    name: 'handoff-1000',
    title: '1,000 waiters',
    load: queue(1000, 12),
    length: 2,
    isDeep: true,
    targets: { floor: 1.7, peer: 0.3 },
  },
  {
    name: 'handoff-10000',
    title: '10,000 waiters',
    load: queue(10_000, 25),
    length: 6,
    isDeep: true,
    targets: { floor: 1.25 },
    isJudgedEverywhere: true,
  },
  { name: 'no-hold', title: '100 waiters, no hold time', load: queue(100, 0), length: 0.75 },
  { name: 'one-session', title: '100 waiters, one session', load: queue(100, 3, 1), length: 0.75 },
  // The hold outlasts the three round trips that a textbook waiter needs to take its place.
  {
    name: 'delayed',
    title: `10 waiters, ${PROXY_DELAY_MS} ms each way`,
    load: queue(10, 20),
    via: 'delay',
    length: 1.5,
    isMemoryOnly: true,
  },
  { name: 'cycles-alone', title: 'alone', load: tasks(1, 1), targets: { peer: 1.5 } },
  { name: 'cycles-sessions', title: '8 sessions on one lock', load: tasks(8, 8), targets: { peer: 1.5 } },
  { name: 'cycles-tasks', title: '64 tasks on one session', load: tasks(64, 1), targets: { peer: 3 } },
  { name: 'cycles-crowd', title: '64 tasks on 8 sessions', load: tasks(64, 8) },
  { name: 'reads-real', title: 'real server', load: READS, isMemoryOnly: true, targets: { peer: 1.5 } },
  {
    name: 'reads-canned',
    title: 'canned replies',
    load: READS,
    via: 'canned',
    isMemoryOnly: true,
    targets: { peer: 12 },
  },
  {
    name: 'linger-held',
    title: '64 tasks on 8 sessions that each hold for 1 ms',
    load: { kind: 'held', sessions: 8, tasks: 64, holdMs: 1 },
    length: 3,
  },
  { name: 'linger-idle', title: 'Another client takes an idle lock', load: { kind: 'idle', sessions: 2 }, length: 2 },
  {
    name: 'linger-curator',
    title: 'A tight loop, and Curator asking too',
    load: { kind: 'rival', sessions: 1 },
    length: 20,
  },
];

export function workloadNamed(name: string): Workload {
  return WORKLOADS.find((workload) => workload.name === name) as Workload;
}

export function takesPart(contender: ContenderName, load: Load): boolean {
  if (load.kind === 'idle') return contender === 'linger';
  if (load.kind === 'held' || load.kind === 'rival') return contender === 'linger' || contender === 'zk-baton';
  if (contender === 'zk-baton' || contender === 'first-release') return true;
  if (contender === 'linger') return load.kind === 'cycles';
  if (contender === 'floor') return load.kind === 'handoff' && load.sessions > 1;
  if (load.kind === 'reads') return contender === 'zookeeper' || contender === 'node-zookeeper-client';
  // Each textbook waiter lists the whole queue as it joins, so a deeper one would take minutes to fill.
  return load.kind === 'cycles' || load.waiters <= 1000;
}

export function loadIn(setting: SettingName, load: Load): Load {
  if (load.kind !== 'handoff' || load.holdMs === 0) return load;
  return { ...load, holdMs: Math.max(load.holdMs, SETTINGS[setting].leastHoldMs) };
}

/** One measurement, as a worker is asked for it. */
export type Job = Load & {
  /** Of one server, or of several with commas between them. Sessions take them in turn. */
  address: string;
  directory: string;
  durationMs: number;
  counterFile?: string;
  profileTo?: string;
};

export const GROWTH = {
  waiters: { title: 'Waiters on one lock, one session', sizes: [1000, 10_000] },
  'waiters-spread': { title: 'Waiters on one lock, 8 sessions in turn', sizes: [1000, 10_000] },
  locks: { title: 'Locks held by one client', sizes: [1000, 10_000] },
  watches: { title: 'Watches', sizes: [10_000, 100_000] },
  requests: { title: 'Requests in flight', sizes: [10_000, 100_000] },
};
export type GrowthName = keyof typeof GROWTH;
