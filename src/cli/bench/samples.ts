// What a run has measured, in the order of time.
import { mean } from './statistics.js';
import { type Handoffs, joinHandoffs } from './steady-queue.js';
import type { Takeovers } from './takeover.js';

export interface Rate {
  perSecond: number;
  /** In proportion to the rate in each of several equal stretches of the time. */
  parts: number[];
}

export interface DepthSamples {
  waiters: number;
  handoffs: Handoffs;
  floorMs: number[];
}

export interface Samples {
  holdMs: number;
  pingMs: number[];
  cycles: Rate;
  /** One for each depth of the plan. */
  queues: DepthSamples[];
  linger?: { cycles: Rate; takeovers: Takeovers };
  newPaths?: { alone: Rate; together: Rate };
}

/** Of stretches that are equally long, one after another. */
export function joinRates(rates: Rate[]): Rate {
  return { perSecond: mean(rates.map(({ perSecond }) => perSecond)), parts: rates.flatMap(({ parts }) => parts) };
}

export function joinTakeovers(all: Takeovers[]): Takeovers {
  return {
    samplesMs: all.flatMap(({ samplesMs }) => samplesMs),
    freeSamplesMs: all.flatMap(({ freeSamplesMs }) => freeSamplesMs),
  };
}

/** Of rounds with one plan. */
export function joinRounds(rounds: Samples[]): Samples {
  const first = rounds[0] as Samples;
  const all = <Part>(partOf: (round: Samples) => Part | undefined): Part[] => rounds.map(partOf) as Part[];
  return {
    holdMs: first.holdMs,
    pingMs: rounds.flatMap(({ pingMs }) => pingMs),
    cycles: joinRates(all(({ cycles }) => cycles)),
    queues: first.queues.map(({ waiters }, depth) => ({
      waiters,
      handoffs: joinHandoffs(all(({ queues }) => queues[depth]?.handoffs)),
      floorMs: all(({ queues }) => queues[depth]?.floorMs).flat(),
    })),
    linger: first.linger && {
      cycles: joinRates(all(({ linger }) => linger?.cycles)),
      takeovers: joinTakeovers(all(({ linger }) => linger?.takeovers)),
    },
    newPaths: first.newPaths && {
      alone: joinRates(all(({ newPaths }) => newPaths?.alone)),
      together: joinRates(all(({ newPaths }) => newPaths?.together)),
    },
  };
}
