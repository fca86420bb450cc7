// What the workers did besides taking plain turns, and whether that is enough to prove anything. Pure, like the checker.
import type { Violation } from './checker.js';

/** A broken rule: one of the checker's, or one that only the soak can see. */
export interface Finding {
  readonly rule:
    | Violation['rule']
    | 'channels'
    | 'nesting'
    | 'attempts'
    | 'register'
    | 'mirror'
    | 'load'
    | 'commit'
    | 'fence'
    | 'counter'
    | 'queue'
    | 'barrier'
    | 'shards';
  readonly message: string;
}

/** The workload does these all the time, whatever the faults. */
const EVERYDAY = [
  'lingering turns on a new node',
  'lingering turns from memory',
  'lingering turns on an idle node',
  'lingering turns in a tight loop',
  'MultiLock grants',
  'nested calls, awaited',
  'nested calls, side by side',
  'nested calls, not awaited',
  'stray calls that queued',
  'calls within a grant',
  'calls within a MultiLock',
  'plain commits',
  'commits under a lock',
  'counter adds',
  'queue items done',
  'barrier waits that were let through',
  'double barrier rounds',
  'single attempts granted',
  'single attempts refused',
  'registration updates',
  'mirror changes',
  'channel waits',
  'channel grants',
  'channel failures',
  'channel releases',
] as const;

/** These come once for each fault or round. */
const CHECKS = [
  'registrations checked',
  'mirrors checked',
  'attempts at a free lock',
  'shards taken up',
  'journal entries checked',
  'commits after being told to stop',
] as const;

/** Each comes with a kind of fault, and is demanded of a run that had that kind. */
const WITH_FAULT = {
  'registrations that came back': 'registration-deleted',
  'commits refused to a lost grant': 'holder-deleted',
  'big reads': 'holder-reads',
  'big writes': 'holder-writes',
  'long jobs': 'waiter-stalled',
  'crowd callers served': 'crowd',
  'crowd callers timed out': 'crowd',
} as const;

/**
 * What a client must achieve under load, and its opposite. A machine that keeps a process off the processor for most
 * of a session defeats any client, so one failure proves nothing. A client that cannot cope fails nearly every time.
 */
const TRIALS = [
  ['readers that kept their locks', 'readers that lost a lock'],
  ['writers that kept their locks', 'writers that lost a lock'],
  ['stalls without a reconnect', 'stalls with a reconnect'],
  ['crowds served to the end', 'crowds that starved'],
] as const;
const FAILURES_BY_CHANCE = 2;

const OTHERS = ['channel losses', 'channel requeues'] as const;

export type Activity =
  (typeof EVERYDAY | typeof CHECKS | typeof OTHERS)[number] | keyof typeof WITH_FAULT | (typeof TRIALS)[number][number];
export type Activities = Record<Activity, number>;

export function noActivities(): Activities {
  const names = [...EVERYDAY, ...OTHERS, ...CHECKS, ...Object.keys(WITH_FAULT), ...TRIALS.flat()];
  return Object.fromEntries(names.map((name) => [name, 0])) as Activities;
}

export function checkActivities(done: Activities, faults: Record<string, number>, seconds: number): Finding[] {
  const findings: Finding[] = [];
  const demand = (name: Activity, minimum: number): void => {
    const message = `too few ${name} to prove anything: ${done[name]}, and ${minimum} are needed`;
    if (done[name] < minimum) findings.push({ rule: 'idle', message });
  };
  for (const name of EVERYDAY) demand(name, Math.ceil(seconds / 20));
  for (const name of CHECKS) demand(name, Math.ceil(seconds / 120));
  for (const [name, kind] of Object.entries(WITH_FAULT)) if (faults[kind]) demand(name as Activity, 1);
  for (const [success, failure] of TRIALS) {
    if (done[failure] <= FAILURES_BY_CHANCE + done[success] / 3) continue;
    findings.push({ rule: 'load', message: `${done[failure]} ${failure}, against ${done[success]} ${success}` });
  }
  return findings;
}
