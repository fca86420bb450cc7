// What a workload yields, which is also its file, and the figures that are drawn from it.
import { figureOf, type Interval, mean, median, pairedRatio, type Summary } from '../src/cli/bench/statistics.js';
import { type ContenderName, type Load, PEERS, type SettingName } from './catalog.js';

export interface Environment {
  date: string;
  cpu: string;
  cores: number;
  memoryGiB: number;
  system: string;
  /** The load average when the setting began. */
  load: number;
  node: string;
  java: string;
  server: string;
  setting: SettingName;
  /** A small write and its sync, where the log is. */
  syncMs: number;
  /** Why the figures are not fit to publish, if they are not. */
  trial: string | undefined;
}

interface Outcome {
  workload: string;
  environment: Environment;
  failures: string[];
}

export interface Comparison extends Outcome {
  kind: 'comparison';
  load: Load;
  versions: Partial<Record<ContenderName, string>>;
  /** For each round, the times of the slice's handoffs, or its one rate or cost. A contender that failed is absent. */
  rounds: Partial<Record<ContenderName, number[][]>>;
}

/** The value is null if what was to be timed never happened. */
export interface Reading {
  what: string;
  value: number | null;
  unit: '' | '%' | '×' | ' s' | ' ms' | ' µs' | ' B' | ' kB' | '/s';
}

export interface Readings extends Outcome {
  kind: 'readings';
  readings: Reading[];
}

export type Result = Comparison | Readings;

export const isRate = ({ kind }: Load): boolean => kind !== 'handoff' && kind !== 'reads';
const summaryOf = ({ kind }: Load): Summary => (kind === 'handoff' ? median : mean);

export function figureIn({ rounds, load }: Comparison, contender: ContenderName): number | undefined {
  return rounds[contender] && figureOf(rounds[contender], summaryOf(load));
}

export function ratioIn(
  { rounds, load }: Comparison,
  rival: ContenderName | undefined,
  subject: ContenderName = 'zk-baton',
): Interval | undefined {
  const [ours, theirs] = [rounds[subject], rival && rounds[rival]];
  return ours && theirs && pairedRatio(ours, theirs, summaryOf(load));
}

/** It is picked after the fact, so whatever luck the peers had counts against zk-baton. */
export function bestPeerIn(result: Comparison): ContenderName | undefined {
  return PEERS.filter((peer) => result.rounds[peer])
    .sort((a, b) => (figureIn(result, a) as number) - (figureIn(result, b) as number))
    .at(isRate(result.load) ? -1 : 0);
}
