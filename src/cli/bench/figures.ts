// The figures by which two runs are compared: where each is in the samples, and where in a report.
import type { DepthSamples, Rate, Samples } from './samples.js';
import { type Latency, mean, median, noiseOf, p99, type Summary } from './statistics.js';

export interface Figure<From, Stored> {
  title: string;
  summary: Summary;
  /** More is better. */
  isRate?: true;
  /** It explains a change, but is not what a user of locks gets, so it cannot fail a run. */
  isBackground?: true;
  of(samples: From): number[] | Rate | undefined;
  /** The file of an earlier run may hold anything. */
  in(report: Stored): unknown;
}

type Times = Partial<Latency> | undefined;
interface StoredDepth {
  handoff?: Times;
  floor?: Times;
}
interface StoredRun {
  ping?: Times;
  cyclesPerSecond?: number;
  linger?: { cyclesPerSecond?: number; takeover?: Times };
  newPaths?: { alonePerSecond?: number; togetherPerSecond?: number };
}

export type DepthFigureName = 'handoffP50' | 'handoffP99' | 'floorP50';
export type RunFigureName = 'pingP50' | 'cycles' | 'lingerCycles' | 'takeoverP50' | 'newPathAlone' | 'newPathTogether';
export type FigureName = DepthFigureName | RunFigureName;

const RATE = { summary: mean, isRate: true } as const;
const BACKGROUND = { summary: median, isBackground: true } as const;

/** A sweep has these at each depth. */
export const DEPTH_FIGURES: Record<DepthFigureName, Figure<DepthSamples, StoredDepth>> = {
  handoffP50: { title: 'handoff p50', summary: median, of: (s) => s.handoffs.samplesMs, in: (r) => r.handoff?.p50Ms },
  handoffP99: { title: 'handoff p99', summary: p99, of: (s) => s.handoffs.samplesMs, in: (r) => r.handoff?.p99Ms },
  floorP50: { title: 'floor p50', ...BACKGROUND, of: (s) => s.floorMs, in: (r) => r.floor?.p50Ms },
};

export const RUN_FIGURES: Record<RunFigureName, Figure<Samples, StoredRun>> = {
  pingP50: { title: 'ping p50', ...BACKGROUND, of: (s) => s.pingMs, in: (r) => r.ping?.p50Ms },
  cycles: { title: 'cycles/s', ...RATE, of: (s) => s.cycles, in: (r) => r.cyclesPerSecond },
  lingerCycles: {
    title: 'linger cycles/s',
    ...RATE,
    of: (s) => s.linger?.cycles,
    in: (r) => r.linger?.cyclesPerSecond,
  },
  takeoverP50: {
    title: 'takeover p50',
    summary: median,
    of: (s) => s.linger?.takeovers.samplesMs,
    in: (r) => r.linger?.takeover?.p50Ms,
  },
  newPathAlone: { title: 'new paths/s', ...RATE, of: (s) => s.newPaths?.alone, in: (r) => r.newPaths?.alonePerSecond },
  newPathTogether: {
    title: 'new paths/s ×64',
    ...RATE,
    of: (s) => s.newPaths?.together,
    in: (r) => r.newPaths?.togetherPerSecond,
  },
};

export const FIGURES: Record<FigureName, Omit<Figure<never, never>, 'of' | 'in'>> = {
  ...DEPTH_FIGURES,
  ...RUN_FIGURES,
};

export type Noise = Partial<Record<FigureName, number | null>>;

export function entriesOf<Name extends string, Value>(figures: Record<Name, Value>): [Name, Value][] {
  return Object.entries(figures) as [Name, Value][];
}

export function noiseIn<From>(figures: Record<string, Figure<From, never>>, samples: From): Noise {
  return Object.fromEntries(
    Object.entries(figures).flatMap(([name, { of, summary }]) => {
      const values = of(samples);
      return values ? [[name, noiseOf('parts' in values ? values.parts : values, summary)]] : [];
    }),
  );
}
