// What zk-baton is measured on by itself, once: shards, load and growth.
import type { SettingName } from './catalog.js';

export interface Scenario {
  family: 'shards' | 'load' | 'growth';
  /** Within its family. */
  key: string;
  title: string;
  /** Where a whole run measures it. Without one, it runs only when named. */
  setting?: SettingName;
  /** How many shards or items. */
  size?: number;
  bytesPerSecond?: number;
  roundTripMs?: number;
  /** It waits for timers or a slow link and leaves the processor free, so several such run side by side. */
  isLight?: boolean;
}

type Load = Omit<Scenario, 'family' | 'key'>;

const overload = (sessions: string): Load => ({
  title: `Callers on ${sessions} outnumber the grants, hold for 5 ms and give up after 500 ms`,
  roundTripMs: 10,
});
const rush = (sessions: string): Load => ({
  title: `500 callers on ${sessions} ask for 500 free permits and give up after 2 s`,
  roundTripMs: 10,
});
const light = (title: string, bytesPerSecond?: number): Load => ({ title, bytesPerSecond, isLight: true });

const LOAD = {
  'big-reads': light('A holder reads 1 MB nodes, 20 at a time; T = 10 s', 10e6),
  'big-writes': light('A holder writes 1 MB nodes, 8 at a time; T = 10 s', 2e6),
  'busy-acquire': light('A client that reads 1 MB nodes asks for a free lock; T = 10 s', 10e6),
  'stalled-waiter': light("The first waiter's event loop runs 2 s jobs back to back; T = 10 s"),
  'stalled-holder': light('A holder stalls for three 700 ms jobs in a row; T = 4 s'),
  'late-release': { title: 'A release is called behind 60,000 small reads', roundTripMs: 50 },
  'overload-1': overload('one session'),
  'overload-8': overload('8 sessions'),
  'slow-holder': { title: '300 callers a second give up after 500 ms, and one holder takes 700 ms', roundTripMs: 50 },
  'semaphore-1': rush('one session'),
  'semaphore-10': rush('10 sessions'),
  'drain-writers': { title: '10,000 writers on one session take their turns' },
  'drain-sessions': { title: '10,000 waiters on 50 sessions take their turns' },
} satisfies Record<string, Load>;
export type LoadName = keyof typeof LOAD;

const GROWTH = {
  waiters: { title: 'Waiters on one lock, one session', size: 10_000 },
  'waiters-spread': { title: 'Waiters on one lock, 8 sessions in turn', size: 10_000 },
  locks: { title: 'Locks held by one client', size: 10_000 },
  watches: { title: 'Watches', size: 100_000 },
  requests: { title: 'Requests in flight', size: 100_000 },
};
export type GrowthName = keyof typeof GROWTH;

export const SCENARIOS: readonly Scenario[] = [
  ...[1024, 10_240].map((size): Scenario => {
    return { family: 'shards', key: `${size}`, title: `${size.toLocaleString('en-US')} shards`, setting: 'disk', size };
  }),
  ...Object.entries(LOAD).map(([key, load]): Scenario => ({ family: 'load', key, setting: 'memory', ...load })),
  ...Object.entries(GROWTH).map(([key, growth]): Scenario => ({ family: 'growth', key, ...growth })),
];

export const nameOf = ({ family, key }: Scenario): string => `${family}-${key}`;
