import { performance } from 'node:perf_hooks';

/** A reading of both clocks: the monotonic one stops while the machine is suspended, and the wall clock can be set. */
export interface Instant {
  readonly monotonic: number;
  readonly wall: number;
}

export function now(): Instant {
  return { monotonic: performance.now(), wall: Date.now() };
}

/** The most time that can have passed. */
export function elapsed(from: Instant, to: Instant): number {
  return Math.max(to.monotonic - from.monotonic, to.wall - from.wall);
}
