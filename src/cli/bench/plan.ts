import { type FlagValues, parseDuration, parseInteger, UsageError } from '../command.js';

export const PLAN_FLAGS = {
  waiters: { type: 'string' },
  sessions: { type: 'string' },
  hold: { type: 'string' },
  duration: { type: 'string' },
  linger: { type: 'boolean' },
  'new-paths': { type: 'boolean' },
  join: { type: 'string' },
  parties: { type: 'string' },
  'join-timeout': { type: 'string' },
} as const;

/** All parties of a run must have the same. Waiters and sessions are those of all of them together. */
export interface Plan {
  parties: number;
  /** The depths of the queue, rising. More than one make a sweep. */
  waiters: number[];
  sessions: number;
  /** Null to go by the ping. */
  holdMs: number | null;
  durationMs: number;
  linger: boolean;
  newPaths: boolean;
}

export interface Invitation {
  name: string;
  timeoutMs: number;
}

/** Of the duration. Those of further depths and workloads come on top, and then all are scaled to fit. */
const SHARES = {
  ping: 0.05,
  cycles: 0.25,
  floor: 0.25,
  handoff: 0.45,
  linger: 0.25,
  takeover: 0.1,
  'new-path': 0.15,
  'new-paths': 0.15,
};
export type StepName = keyof typeof SHARES;

export function durationOf(step: StepName, plan: Plan): number {
  const steps: StepName[] = ['ping', 'cycles', ...plan.waiters.flatMap(() => ['floor', 'handoff'] as const)];
  if (plan.linger) steps.push('linger', 'takeover');
  if (plan.newPaths) steps.push('new-path', 'new-paths');
  return (plan.durationMs * SHARES[step]) / steps.reduce((sum, name) => sum + SHARES[name], 0);
}

/** A waiter needs a few round trips to take its place, and should have it before the holder releases. */
export function holdFor({ holdMs }: Plan, pingMs: number): number {
  return holdMs ?? Math.min(1000, Math.max(3, Math.ceil(4 * pingMs)));
}

export type PlanValues = FlagValues<typeof PLAN_FLAGS>;

const MOST_DEPTHS = 10;

export function readPlan(values: PlanValues): Plan {
  const parties = values.parties === undefined ? 1 : parseInteger('--parties', values.parties, 2, 64);
  const evenly = (count: number): number => parties * Math.ceil(count / parties);
  // A thousands separator would otherwise turn 1,000 into a sweep.
  const text = (values.waiters ?? '8').trim();
  if (/,0\d\d\b/.test(text)) throw new UsageError('in --waiters a comma separates depths, so write 1000 and not 1,000');
  const depths = text.split(/\s*,\s*|\s+/).map((depth) => evenly(parseInteger('--waiters', depth, 1, 10_000)));
  const plan: Plan = {
    parties,
    waiters: [...new Set(depths)].sort((a, b) => a - b),
    sessions: evenly(parseInteger('--sessions', values.sessions ?? (parties > 1 ? '1' : '8'), 1, 256)),
    holdMs: parseDuration('--hold', values.hold) ?? null,
    durationMs: parseDuration('--duration', values.duration ?? '12s'),
    linger: values.linger ?? false,
    newPaths: values['new-paths'] ?? false,
  };
  if (plan.waiters.length > MOST_DEPTHS) throw new UsageError(`--waiters takes up to ${MOST_DEPTHS} depths`);
  if ((plan.holdMs ?? 0) > 1000) throw new UsageError('--hold cannot be over 1s');
  if (!Number.isInteger(plan.holdMs ?? 0)) throw new UsageError('--hold takes whole milliseconds');
  if (plan.durationMs < 100 || plan.durationMs > 600_000) throw new UsageError('--duration must be from 100ms to 10m');
  return plan;
}

/** Undefined for a run in one process. */
export function readInvitation(values: PlanValues): Invitation | undefined {
  if (values.join === undefined) {
    const stray = (['parties', 'join-timeout'] as const).find((flag) => values[flag] !== undefined);
    if (stray) throw new UsageError(`--${stray} needs --join NAME`);
    return undefined;
  }
  if (values.parties === undefined) throw new UsageError('--join needs --parties N, the number of commands that meet');
  const name = values.join.trim().normalize();
  if (name === '' || name.length > 100 || /[/\p{C}\u{fff0}-\u{10ffff}]/u.test(name)) {
    throw new UsageError('--join takes a name of 1 to 100 characters, without slashes, emoji or control characters');
  }
  const timeoutMs = parseDuration('--join-timeout', values['join-timeout'] ?? '60s');
  if (timeoutMs === 0) throw new UsageError('--join-timeout must be above 0');
  return { name, timeoutMs: Math.ceil(timeoutMs) };
}
