// The Host of a simulated client: its clocks, its timers, its chance and its way to the servers.

import type { Random } from '../../rig/random.js';
import type { Endpoint } from '../../src/client/connect-string.js';
import type { Host, Timer, Wire, WireListener } from '../../src/client/session/host.js';
import type { Clock } from './clock.js';
import { EventLoop, Phase } from './event-loop.js';
import type { Ensemble } from './model/ensemble.js';
import { Route, Socket } from './network.js';

const WALL_AT_START = Date.UTC(2020, 0, 1);
/** Not a whole second, or Node's uptime would pass for Bun's. */
const UPTIME_AT_START = 86_400_370;
/** It has one address for each server. */
export const ENSEMBLE_NAME = 'ensemble.test';
/** It hands each connection to the next server. */
export const BALANCER = '10.0.2.1';
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

export class Machine implements Host {
  readonly name: string;
  readonly loop: EventLoop;
  readonly route = new Route();
  /** How fast its clocks run, beside the servers'. */
  rate = 1;
  wallOffsetMs = WALL_AT_START;
  /** Which way a fault steps its wall clock. */
  wallGoesBack = false;
  /** As on Linux. */
  hasUptime = true;
  /** Node's uptime counts hundredths of a second. Bun's and Deno's count whole seconds. */
  uptimeStepMs = 10;
  /** The library's timers that would keep a process alive. */
  liveTimers = 0;

  readonly #clock: Clock;
  readonly #random: Random;
  readonly #ensemble: Ensemble;
  #balanced = 0;
  #suspendedMs = 0;
  #suspendedUntil = 0;

  constructor(name: string, clock: Clock, random: Random, ensemble: Ensemble) {
    this.name = name;
    this.loop = new EventLoop(clock);
    this.#clock = clock;
    this.#random = random;
    this.#ensemble = ensemble;
  }

  monotonic(): number {
    return (Math.max(this.#clock.read(), this.#suspendedUntil) - this.#suspendedMs) * this.rate;
  }

  wall(): number {
    return Math.floor(this.wallOffsetMs + this.#clock.now * this.rate);
  }

  uptime(): number | null {
    return this.hasUptime
      ? Math.floor((UPTIME_AT_START + this.#clock.now * this.rate) / this.uptimeStepMs) * this.uptimeStepMs
      : null;
  }

  /** Stops the process and its monotonic clock. */
  suspend(durationMs: number): void {
    const { now } = this.#clock;
    this.#suspendedMs += Math.max(now + durationMs - Math.max(now, this.#suspendedUntil), 0);
    this.#suspendedUntil = Math.max(this.#suspendedUntil, now + durationMs);
    this.loop.pause(durationMs);
  }

  setTimer(action: () => void, delayMs: number): Timer {
    let isPending = true;
    let isCounted = true;
    this.liveTimers++;
    const unref = (): void => {
      if (isCounted) this.liveTimers--;
      isCounted = false;
    };
    const fire = (): void => {
      if (!isPending) return;
      unref();
      action();
    };
    // A suspend puts the timer off.
    const dueAt =
      Math.max(this.#clock.now, this.#suspendedUntil) - this.#suspendedMs + Math.max(delayMs, 1) / this.rate;
    const ring = (): void => {
      if (!isPending) return;
      if (this.#clock.now < dueAt + this.#suspendedMs) this.#clock.at(dueAt + this.#suspendedMs, ring);
      else this.loop.post(Phase.TIMERS, fire);
    };
    this.#clock.at(dueAt + this.#suspendedMs, ring);
    const cancel = (): void => {
      isPending = false;
      unref();
    };
    return { cancel, unref };
  }

  /** For the workload. `onStart` is given a way to end the sleep early. */
  sleep(delayMs: number, onStart?: (interrupt: () => void) => void): Promise<void> {
    return new Promise((resolve) => {
      const timer = this.setTimer(resolve, delayMs);
      timer.unref();
      onStart?.(() => this.loop.postFirst(resolve));
    });
  }

  afterMicrotasks(action: () => void): void {
    this.loop.postFirst(action);
  }

  afterTurn(action: () => void): void {
    this.loop.post(Phase.IMMEDIATES, action);
  }

  random(): number {
    return this.#random.next();
  }

  uuid(): string {
    return uuidFrom(this.#random);
  }

  resolve(name: string, done: (error: Error | null, addresses: string[]) => void): void {
    const addresses = name === ENSEMBLE_NAME ? this.#ensemble.servers.map((_, index) => `10.0.1.${index + 1}`) : [name];
    this.loop.post(Phase.SOCKETS, () => done(null, addresses));
  }

  /** The port is the server's number, or else the last part of an address of the ensemble's name. */
  dial({ port }: Endpoint, address: string, _tls: unknown, listener: WireListener): Wire {
    const { name, loop, route } = this;
    let number = address.startsWith('10.0.1.') ? Number(address.slice(-1)) : port;
    if (address === BALANCER) number = 1 + (this.#balanced++ % this.#ensemble.servers.length);
    const server = route.forcedServer ?? this.#ensemble.server(number);
    return new Socket({ name, loop, route, clock: this.#clock, random: this.#random }, server, listener);
  }
}

export function uuidFrom(random: Random): string {
  const four = (keep = 0xffff, set = 0): string => {
    const bits = (random.int(0x10000) & keep) | set;
    return `${HEX[bits >> 8]}${HEX[bits & 0xff]}`;
  };
  return `${four()}${four()}-${four()}-${four(0xfff, 0x4000)}-${four(0x3fff, 0x8000)}-${four()}${four()}${four()}`;
}
