import type { Host, Timer } from './host.js';

/** A reading of two clocks: the monotonic one stops while the machine is suspended, and the other does not. */
export interface Instant {
  readonly monotonic: number;
  /** The wall clock, less the steps by which it is known to have been set. */
  readonly wall: number;
}

/** The wall clock counts whole milliseconds, and may drift. A smaller change in its lead is left as it is. */
const JUMP_MS = 10;
/** Node counts the uptime in hundredths of a second, and Bun and Deno in whole seconds. */
const FINE_UPTIME_MS = 10;
const COARSE_UPTIME_MS = 1000;
/** More than the round trips of a greeting, each of which may have to wait out a stall. */
const LISTENING_SLICES = 8;

/**
 * When the wall clock jumps, the machine was suspended or the clock was set. The uptime tells which. A machine that is
 * suspended for more than a few percent of the time may be granted no lock until that stops.
 */
class Clock {
  readonly host: Host;
  /** How far each clock was ahead of the monotonic one after the latest jump. */
  #wallLead: number;
  #uptimeLead: number | null;
  #stepsMs = 0;
  /** A reading has shown a fraction of a second. */
  #isUptimeFine = false;

  constructor(host: Host) {
    this.host = host;
    this.#uptimeLead = this.#readUptimeLead();
    this.#wallLead = host.wall() - host.monotonic();
  }

  now(): Instant {
    const monotonic = this.host.monotonic();
    const wall = this.host.wall();
    if (Math.abs(wall - monotonic - this.#wallLead) <= JUMP_MS) return { monotonic, wall: wall - this.#stepsMs };
    return this.#afterJump();
  }

  #afterJump(): Instant {
    // Read again: the process may only have been paused between the two clocks.
    const monotonic = this.host.monotonic();
    const wall = this.host.wall();
    const jumpMs = wall - monotonic - this.#wallLead;
    if (Math.abs(jumpMs) > JUMP_MS) {
      this.#wallLead += jumpMs;
      const suspendedMs = this.#readSuspendedMs() ?? Math.max(jumpMs, 0);
      // The uptime is too coarse to show a suspend this short, so the jump is taken for one.
      this.#stepsMs += jumpMs - Math.max(suspendedMs, jumpMs <= 3 * FINE_UPTIME_MS + 1 ? jumpMs : 0);
    }
    return { monotonic, wall: wall - this.#stepsMs };
  }

  /** The most that the machine can have been suspended since this last said so, or null if the platform cannot tell. */
  #readSuspendedMs(): number | null {
    const lead = this.#readUptimeLead();
    if (lead === null || this.#uptimeLead === null) return null;
    const suspendedMs = lead - this.#uptimeLead;
    if (this.#isUptimeFine && Math.abs(suspendedMs) <= 2 * FINE_UPTIME_MS) return 0;
    this.#uptimeLead = lead;
    return Math.max(suspendedMs + (this.#isUptimeFine ? FINE_UPTIME_MS : COARSE_UPTIME_MS), 0);
  }

  #readUptimeLead(): number | null {
    const uptime = this.host.uptime();
    if (uptime === null) return null;
    this.#isUptimeFine ||= uptime % COARSE_UPTIME_MS !== 0;
    return uptime - this.host.monotonic();
  }
}

const clocks = new WeakMap<Host, Clock>();

/** Outside the simulator there is only one host, and a handoff reads its clock twice. */
let latest: Clock | undefined;

export function now(host: Host): Instant {
  if (latest?.host !== host) {
    latest = clocks.get(host) ?? new Clock(host);
    clocks.set(host, latest);
  }
  return latest.now();
}

/** The most time that can have passed. */
export function elapsed(from: Instant, to: Instant): number {
  return Math.max(to.monotonic - from.monotonic, to.wall - from.wall);
}

/**
 * A deadline for an answer. Timers fire before sockets are read, so a stall of our own would pass for the other side's
 * silence. This waits in slices: a stall uses up only one of them, and the sockets are read before the next.
 */
export function setListeningTimer(host: Host, action: () => void, delayMs: number): Pick<Timer, 'cancel'> {
  let timer: Timer;
  const wait = (slices: number): void => {
    timer = host.setTimer(slices > 1 ? (): void => wait(slices - 1) : action, delayMs / LISTENING_SLICES);
  };
  wait(LISTENING_SLICES);
  return { cancel: () => timer.cancel() };
}

/** How often a session looks at its clock. */
export const CHECKS_PER_TIMEOUT = 32;
