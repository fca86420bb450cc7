// What has changed since an earlier run, and whether that is more than chance.
import { readFileSync } from 'node:fs';
import { UsageError } from '../command.js';
import { type Change, changeOf } from './changes.js';
import { DEPTH_FIGURES, entriesOf, type FigureName, type Noise, RUN_FIGURES } from './figures.js';
import { type PlanValues, readPlan } from './plan.js';
import { type DepthReport, depthsOf, type Report } from './report.js';
import { LEAST_FOR_P99 } from './statistics.js';

export interface Comparison {
  /** A sentence for each setting that differs. */
  differences: string[];
  changes: Change[];
}

/** Each release has added fields, so any may be missing. */
export type Earlier = Partial<Report>;

/** Two runs differ in ways that neither can see from inside, such as the servers that their sessions picked. */
const LEAST_NOISE = 0.1;

export const isFigure = (value: unknown): value is number => Number.isFinite(value) && (value as number) > 0;

export function readEarlier(file: string): Earlier {
  let text: string;
  try {
    // Unlike Buffer's own decoding, this drops a byte order mark.
    text = new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw new UsageError(`cannot read the file given to --compare: ${(error as Error).message}`);
  }
  const refusal = (why: string): UsageError =>
    new UsageError(`--compare takes the output of zk-baton bench --json, and ${file} ${why}`);
  if (text.trim() === '') throw refusal('is empty');
  let earlier: Earlier | null;
  try {
    earlier = JSON.parse(text);
  } catch {
    throw refusal('is not JSON in UTF-8');
  }
  if (!earlier || !isFigure(earlier.handoff?.p50Ms)) throw refusal('has no handoff.p50Ms');
  const { sweep = [earlier] } = earlier;
  if (!Array.isArray(sweep) || !sweep.every((depth) => isFigure(depth?.handoff?.p50Ms)))
    throw refusal('has a damaged sweep');
  try {
    readPlan(flagsOf(earlier));
  } catch (error) {
    throw refusal(`has a setting that cannot be used again: ${(error as Error).message}`);
  }
  return earlier;
}

/** The flags that would repeat a run. Its server is not among them: credentials go only where the command line says. */
export function flagsOf(earlier: Earlier): PlanValues {
  const text = (value: unknown, unit = ''): string | undefined => (value === undefined ? undefined : `${value}${unit}`);
  return {
    waiters: text(earlier.sweep?.map(({ waiters }) => waiters) ?? earlier.waiters),
    sessions: text(earlier.sessions),
    hold: text(earlier.holdMs, 'ms'),
    duration: text(earlier.durationMs, 'ms'),
    linger: Boolean(earlier.linger),
    'new-paths': Boolean(earlier.newPaths),
  };
}

export function compare(earlier: Earlier, now: Report): Comparison {
  const changes: Change[] = [];
  type Side = { value: unknown; noise: Noise | undefined };
  function add(figure: FigureName, then: Side, present: Side, waiters?: number, hasSamples = true): void {
    const [before, after] = [then.value, present.value];
    if (!isFigure(before) || !isFigure(after)) return;
    // A result that does not say how noisy it was is taken to be as noisy as this one.
    const factor = hasSamples && toleranceOf((then.noise ?? present.noise)?.[figure], present.noise?.[figure]);
    const interval = factor ? { low: after / before / factor, high: (after / before) * factor } : undefined;
    changes.push(changeOf({ figure, waiters, before, after }, interval));
  }

  const isSweep = Boolean(earlier.sweep ?? now.sweep);
  for (const depth of depthsOf(now)) {
    const then: Partial<DepthReport> | undefined = isSweep
      ? depthsOf(earlier).find(({ waiters }) => waiters === depth.waiters)
      : earlier;
    if (!then) continue;
    const hasTail = Math.min(then.handoff?.samples ?? 0, depth.handoff.samples) >= LEAST_FOR_P99;
    for (const [figure, { in: read }] of entriesOf(DEPTH_FIGURES)) {
      const sides = [then, depth].map((one) => ({ value: read(one), noise: one.noise })) as [Side, Side];
      add(figure, ...sides, isSweep ? depth.waiters : undefined, figure !== 'handoffP99' || hasTail);
    }
  }
  for (const [figure, { in: read }] of entriesOf(RUN_FIGURES)) {
    add(figure, { value: read(earlier), noise: earlier.noise }, { value: read(now), noise: now.noise });
  }
  return { differences: differencesOf(earlier, now), changes };
}

function differencesOf(earlier: Earlier, now: Report): string[] {
  const settingsOf = (run: Earlier): Record<string, unknown> => {
    const { sweep, waiters, sessions, holdMs, durationMs, parties = 1, server, tls } = run;
    return {
      waiters: sweep?.map((depth) => depth.waiters) ?? waiters,
      sessions,
      holdMs,
      durationMs,
      parties,
      server,
      tls,
    };
  };
  const present = settingsOf(now);
  const differences = Object.entries(settingsOf(earlier)).flatMap(([name, value]) => {
    const [was, is] = [JSON.stringify(value), JSON.stringify(present[name])];
    return value === undefined || was === is ? [] : [`${name} was ${was.slice(0, 200)} and is ${is}`];
  });
  for (const [field, flag] of [
    ['linger', '--linger'],
    ['newPaths', '--new-paths'],
  ] as const) {
    if (!earlier[field] !== !now[field])
      differences.push(`only ${now[field] ? 'this' : 'the earlier'} run has ${flag}`);
  }
  return differences;
}

/** Each figure has a band from its lowest part to its highest. At this factor, the two bands just stop overlapping. */
function toleranceOf(one: unknown, other: unknown): number | undefined {
  const widthOf = (noise: unknown): number =>
    typeof noise === 'number' && noise >= 0 && noise < 1 ? (1 + noise) / (1 - noise) : Number.NaN;
  return Math.max(1 + LEAST_NOISE, Math.sqrt(widthOf(one) * widthOf(other))) || undefined;
}
