// What is measured, on whom, and what zk-baton must reach.

export const PEERS = ['node-zookeeper-client', 'zookeeper', 'curator'] as const;
export const CONTENDERS = ['zk-baton', 'textbook', ...PEERS, 'floor'] as const;
export type ContenderName = (typeof CONTENDERS)[number];

export const LABELS: Record<ContenderName, string> = {
  'zk-baton': 'zk-baton',
  textbook: 'zk-baton, textbook path',
  'node-zookeeper-client': 'node-zookeeper-client',
  zookeeper: 'zookeeper (native)',
  curator: 'Curator',
  floor: 'floor',
};

export type Load =
  | { kind: 'handoff'; sessions: number; waiters: number; holdMs: number }
  | { kind: 'cycles'; sessions: number; tasks: number }
  | { kind: 'reads'; inFlight: number };

export interface Workload {
  name: string;
  title: string;
  load: Load;
  /** What the contender connects to, if not the real server. */
  via?: 'delay' | 'canned';
  /** Its length, in units of `--seconds`. Slow workloads run longer, to have enough samples. */
  length?: number;
  /** For a handoff, zk-baton's most as a multiple of the other's. Otherwise the least factor by which it is better. */
  targets?: { floor?: number; peer: number };
}

export const PROXY_DELAY_MS = 2;
export const DATA_BYTES = 100;

const queue = (waiters: number, holdMs: number, sessions = 8): Load => ({ kind: 'handoff', sessions, waiters, holdMs });
const tasks = (count: number, sessions: number): Load => ({ kind: 'cycles', sessions, tasks: count });
const READS: Load = { kind: 'reads', inFlight: 256 };

export const WORKLOADS: readonly Workload[] = [
  { name: 'handoff-1', title: '1 waiter', load: queue(1, 3), targets: { floor: 1.2, peer: 0.65 } },
  { name: 'handoff-10', title: '10 waiters', load: queue(10, 3) },
  { name: 'handoff-100', title: '100 waiters', load: queue(100, 3), targets: { floor: 1.25, peer: 0.6 } },
  {
    name: 'handoff-1000',
    title: '1,000 waiters',
    load: queue(1000, 12),
    length: 2,
    targets: { floor: 1.7, peer: 0.3 },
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
  },
  { name: 'cycles-alone', title: 'alone', load: tasks(1, 1), targets: { peer: 1.5 } },
  { name: 'cycles-sessions', title: '8 sessions on one lock', load: tasks(8, 8), targets: { peer: 1.5 } },
  { name: 'cycles-tasks', title: '64 tasks on one session', load: tasks(64, 1), targets: { peer: 3 } },
  { name: 'reads-real', title: 'real server', load: READS, targets: { peer: 1.5 } },
  { name: 'reads-canned', title: 'canned replies', load: READS, via: 'canned', targets: { peer: 12 } },
];

export function takesPart(contender: ContenderName, load: Load): boolean {
  if (contender === 'floor') return load.kind === 'handoff' && load.sessions > 1;
  return load.kind !== 'reads' || (contender !== 'curator' && contender !== 'textbook');
}

/** One measurement, as a worker is asked for it. */
export type Job = Load & { address: string; directory: string; durationMs: number; profileTo?: string };

export const GROWTH = {
  waiters: { title: 'Waiters on one lock, one session', sizes: [1000, 10_000] },
  'waiters-spread': { title: 'Waiters on one lock, 8 sessions in turn', sizes: [1000, 10_000] },
  locks: { title: 'Locks held by one client', sizes: [1000, 10_000] },
  watches: { title: 'Watches', sizes: [10_000, 100_000] },
  requests: { title: 'Requests in flight', sizes: [10_000, 100_000] },
};
export type GrowthName = keyof typeof GROWTH;
