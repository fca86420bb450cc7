// What a run yields, which is also its JSON, and how the targets are judged.
import { median } from '../src/cli/bench/timing.js';
import { type ContenderName, type GrowthName, type Load, PEERS, takesPart, type Workload } from './catalog.js';
import type { Growth } from './workers/growth.js';

export interface Environment {
  date: string;
  cpu: string;
  cores: number;
  memoryGiB: number;
  system: string;
  /** The load average when the run began. */
  load: number;
  node: string;
  java: string;
  server: string;
  log: 'tmpfs' | 'disk';
}

export type Metric = 'p50Ms' | 'p90Ms' | 'p99Ms' | 'maxMs' | 'samples' | 'depth' | 'perSecond' | 'cpuUs';
export type Figures = Partial<Record<Metric, number>>;

export interface Measurement extends Figures {
  workload: string;
  contender: ContenderName;
  round: number;
}

export interface Spread {
  median: number;
  min: number;
  max: number;
}

export interface Verdict {
  workload: string;
  against: 'floor' | 'peer';
  /** The floor, or the peer with the best median. */
  rival: ContenderName;
  /** Of the ratios within each round, so that a machine whose speed drifts affects both sides alike. */
  ratio: Spread;
  bound: 'at most' | 'at least';
  target: number;
  isMet: boolean;
  /** Peers without a figure, any of which might have been the best. */
  without: ContenderName[];
}

export interface Comparison {
  kind: 'comparison';
  environment: Environment;
  rounds: number;
  seconds: number;
  versions: Partial<Record<ContenderName, string>>;
  missing: { contender: ContenderName; reason: string; install: string }[];
  failures: string[];
  measurements: Measurement[];
  verdicts: Verdict[];
}

export interface GrowthRun {
  kind: 'growth';
  environment: Environment;
  failures: string[];
  measurements: (Growth & { name: GrowthName; size: number })[];
}

export type Run = Comparison | GrowthRun;

export const HEADLINE: Record<Load['kind'], Metric> = { handoff: 'p50Ms', cycles: 'perSecond', reads: 'cpuUs' };

function roundsOf(measurements: readonly Measurement[], workload: string, contender: ContenderName): Measurement[] {
  return measurements.filter((one) => one.workload === workload && one.contender === contender);
}

export function spreadOf(
  measurements: readonly Measurement[],
  workload: string,
  contender: ContenderName,
  metric: Metric,
): Spread | undefined {
  const values = roundsOf(measurements, workload, contender).flatMap((one) => one[metric] ?? []);
  return values.length > 0 ? { median: median(values), min: Math.min(...values), max: Math.max(...values) } : undefined;
}

/** A target whose two sides were not both measured gets no verdict. */
export function judge(measurements: readonly Measurement[], { name, load, targets }: Workload): Verdict[] {
  const metric = HEADLINE[load.kind];
  const medianOf = (contender: ContenderName): number | undefined =>
    spreadOf(measurements, name, contender, metric)?.median;
  const ratioOf = (ours: number, theirs: number): number => (load.kind === 'reads' ? theirs / ours : ours / theirs);
  const peers = PEERS.filter((peer) => takesPart(peer, load));
  const without = peers.filter((peer) => medianOf(peer) === undefined);
  const ascending = peers
    .filter((peer) => !without.includes(peer))
    .sort((a, b) => (medianOf(a) as number) - (medianOf(b) as number));
  const rivals = { floor: 'floor', peer: ascending.at(load.kind === 'cycles' ? -1 : 0) } as const;

  return (['floor', 'peer'] as const).flatMap((against): Verdict[] => {
    const [target, rival] = [targets?.[against], rivals[against]];
    if (target === undefined || !rival) return [];
    const ratios = roundsOf(measurements, name, 'zk-baton').flatMap((own) => {
      const other = roundsOf(measurements, name, rival).find(({ round }) => round === own.round);
      return other ? ratioOf(own[metric] as number, other[metric] as number) : [];
    });
    if (ratios.length === 0) return [];
    const ratio = median(ratios);
    const isCeiling = load.kind === 'handoff';
    return [
      {
        workload: name,
        against,
        rival,
        ratio: { median: ratio, min: Math.min(...ratios), max: Math.max(...ratios) },
        bound: isCeiling ? 'at most' : 'at least',
        target,
        isMet: isCeiling ? ratio <= target : ratio >= target,
        without: against === 'peer' ? without : [],
      },
    ];
  });
}
