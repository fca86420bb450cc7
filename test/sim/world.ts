// Everything that one run consists of. A seed fixes all of it.

import { type Random, seededRandom } from '../../rig/random.js';
import { connectOn } from '../../src/client/connect.js';
import type { ConnectOptions, ZooKeeper } from '../../src/index.js';
import { emptyHistory } from '../soak/history.js';
import { Clock } from './clock.js';
import { EventLoop } from './event-loop.js';
import { BALANCER, ENSEMBLE_NAME, Machine } from './machine.js';
import { Ensemble } from './model/ensemble.js';
import type { Config } from './model/server.js';
import type { Session } from './model/tree.js';
import { THEME_DECK, THEMES, type Theme } from './themes.js';

/** The session timeout. */
export const T = 4000;
/** The other half of such a budget has room for a lock's first waiter. */
export const ROOMY_BYTES = 500;
export const OPERATOR: Session = { id: 1000n, timeoutMs: Infinity, name: 'operator' };

export interface Finding {
  readonly rule: string;
  readonly message: string;
}

export class World {
  readonly clock = new Clock();
  readonly random: Random;
  readonly clients: Client[] = [];
  readonly history = emptyHistory();
  readonly findings: Finding[] = [];
  readonly ensemble: Ensemble;
  readonly theme: Theme;
  /** They hold on while anyone who need not wait for them is still waiting, so no release hides a hang. */
  readonly hasStubbornHolders: boolean;
  /** Empty, or what the servers have before each of the clients' paths. */
  readonly chroot: string;
  /** When the last of the faults so far ends. */
  healedAt = -Infinity;
  /** A fault has struck the servers, or nodes that every client depends on. */
  isDisturbed = false;
  hasForeigners = false;
  /** That a holder writes, at the start of its turn and again at the end. */
  readonly writeChance: number;
  /** Nobody subscribes to the lock channels. */
  readonly isUnobserved: boolean;
  /** What the clients do beside taking locks, or in its place. */
  activity: string | undefined;
  /** The clients have no small limits, and the servers keep their data. */
  isRoomy = false;
  /** The script that is run in place of the callers. */
  errand: string | undefined;
  readonly isCramped: boolean;
  /** A session has room for just two nodes. That is enough for a plain lock, and the clients use nothing else. */
  readonly isTight: boolean;
  /** The lock's directory has so many other children that a waiter asks after single nodes, as in a long queue.
   * Curator would take them for contenders, so such a run has no foreigners. */
  isCluttered = false;
  /** A client whose every turn is long. It is slow until then, but may not hold the others up. */
  busy: { readonly name: string; readonly until: number; readonly isLockedOut?: boolean } | undefined;
  /** For the simulator's own asynchronous code. */
  readonly #loop = new EventLoop(this.clock);

  constructor(seed: number, theme: string | undefined, note?: (at: number, who: string, text: string) => void) {
    const random = seededRandom(Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d));
    const { clock } = this;
    this.random = random;
    clock.note = note && ((who, text): void => note(clock.now, who, text));
    const picked = random.pick(THEME_DECK);
    this.theme = THEMES[theme ?? picked] as Theme;
    clock.note?.('world', `the theme is ${theme ?? picked}`);
    this.isCramped = random.next() < (this.theme.cramped ?? 0);
    this.isTight = this.theme === THEMES['long-lines'] && seed % 2 === 1;
    const { hasObserver = false } = this.theme;
    const voters = random.next() < 0.4 && !hasObserver ? 1 : 3;
    const ticks = random.pick(this.theme.ticks ?? (hasObserver ? [2, 4, 4] : [2, 2, 4, 8]));
    this.hasStubbornHolders = random.next() < (this.theme.isDistant || this.isCramped ? 0.8 : 0.4);
    const isSlow = this.theme.isDistant || this.theme.crowd !== undefined;
    const config: Config = {
      voters,
      hasObserver: voters > 1 && (ticks >= 4 || !isSlow) && random.next() < (hasObserver ? 1 : 0.2),
      isObserverUnlisted: seed % 2 === 0,
      hidesConfig: random.next() < 0.04 && voters > 1 && (ticks >= 4 || !isSlow),
      tickMs: T / ticks,
      syncLimit: random.pick([5, 5, 10]),
      peerLatencyMs: random.pick([0.05, 0.3, 1]),
    };
    clock.note?.('world', `T is ${T} ms, and the ensemble has ${JSON.stringify(config)}`);
    this.ensemble = new Ensemble(clock, random, config);
    this.writeChance = random.pick(this.theme.writeChances ?? [0, 0, 0.1, 0.4]);
    this.isUnobserved = random.next() < 0.1;
    this.chroot = random.next() < 0.15 ? '/app' : '';
  }

  /** The first finding ends the run. */
  fail(rule: string, message: string): void {
    this.findings.push({ rule, message });
    this.clock.note?.('BROKEN', `${rule}: ${message}`);
    this.clock.stop();
  }

  /** Like `clock.after`, but the promise jobs that `action` starts run before anything else. */
  later(delayMs: number, action: () => void): void {
    this.clock.after(delayMs, () => this.#loop.postFirst(action));
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.later(delayMs, resolve));
  }

  get mayCountTwoHops(): boolean {
    const { hasObserver, hidesConfig } = this.ensemble.config;
    return hasObserver || hidesConfig === true;
  }

  /** A write may have been applied after its client had moved on. */
  get mayPassLateWrites(): boolean {
    return this.ensemble.config.hasObserver && this.history.faults.length > 0;
  }

  /** A create may have arrived late, and its client may not yet have had a second on a sound link to remove the node. */
  get mayHaveLateNodes(): boolean {
    return this.hasStruck('write-overtaken') && this.clock.now < this.healedAt + 1500;
  }

  hasStruck(...kinds: string[]): boolean {
    return this.history.faults.some(({ kind }) => kinds.includes(kind));
  }

  chance(probability: number): boolean {
    return this.random.next() < probability;
  }

  between(low: number, high: number): number {
    return low + (high - low) * this.random.next();
  }
}

/** One process with one zk-baton client at a time. */
export class Client {
  readonly index: number;
  readonly name: string;
  readonly machine: Machine;
  readonly options: ConnectOptions = { sessionTimeoutMs: T };
  /** The signals of its calls, for a fault to abort. */
  readonly controllers = new Set<AbortController>();
  /** A fault has struck it that may cost it a grant or a place. */
  isDisturbed = false;
  /** A fault has struck it that may cost it its connection. */
  mayReconnect = false;
  /** It may lose a grant with no fault, but must still be granted. */
  readonly isTooFar: boolean;
  isKilled = false;
  /** How many it has heard of. */
  expiries = 0;
  /** When `close` was last called. */
  /** Calls that nothing waits for but the end of the run. */
  readonly unawaited: Promise<unknown>[] = [];
  /** Those on which `close` has been called, and when. They may still be giving work its time to stop. */
  readonly closed = new Map<ZooKeeper, number>();
  readonly closings: Promise<void>[] = [];
  /** Its holders work until then, so that a long fault finds them still at it. */
  clingsUntil = 0;
  /** The most that the paths of its held nodes have come to at one time. */
  mostHeldBytes = 0;
  onGrant: (() => void) | undefined;
  onKilled: (() => void) | undefined;
  readonly death = new Promise<void>((resolve) => {
    this.onKilled = resolve;
  });
  /** The latest one, which may be closed. */
  zk: ZooKeeper | undefined;
  readonly #world: World;
  #connecting: Promise<void> | undefined;

  constructor(world: World) {
    const { clock, random, ensemble } = world;
    this.#world = world;
    this.index = world.clients.push(this) - 1;
    this.name = `c${this.index}`;
    this.machine = new Machine(this.name, clock, random, ensemble);
    this.machine.rate = world.between(0.97, 1.03);
    this.machine.wallGoesBack = world.chance(0.25);
    this.machine.hasUptime = world.chance(0.75);
    if (world.theme.hasCoarseUptime) this.machine.uptimeStepMs = 1000;
    this.machine.route.latencyMs = world.theme.isDistant
      ? world.between(T / 64, T / 35)
      : random.pick([0.05, 0.2, 0.2, 1, 4]);
    // The lease is promised only up to a round trip of T/16. With its jitter, one takes up to three latencies.
    this.isTooFar = 3 * this.machine.route.latencyMs > T / 16;
    this.isDisturbed = this.isTooFar;
    this.mayReconnect = this.isTooFar;
    if (world.theme.hasObserver && this.index === 0) this.machine.route.forcedServer = ensemble.servers.at(-1);
    const { tickMs } = ensemble.config;
    // Two hops of the worst tick leave too little of the lease for a slow link.
    const isTickNeeded = world.mayCountTwoHops && (world.theme.isDistant || world.theme.crowd !== undefined);
    if (T >= 4 * tickMs && (world.chance(0.4) || isTickNeeded)) this.options.tickTimeMs = tickMs;
    if (world.isTight) this.options.maxEphemeralBytes = 160;
    else if (world.isCramped) this.options.maxEphemeralBytes = 250 + random.int(250);
    else if (!world.isRoomy && world.chance(world.theme.budgeted ?? 0.1))
      this.options.maxEphemeralBytes = ROOMY_BYTES + random.int(400);
    if (world.chance(0.05)) {
      this.options.auth = async (): Promise<{ scheme: string; credentials: string }[]> => {
        await this.machine.sleep(world.between(0, 15));
        return [{ scheme: 'digest', credentials: 'user:password' }];
      };
    }
    // On a slow link that would be too short for the further round trip of a login.
    if (world.chance(0.15) && !this.options.auth) this.options.connectTimeoutMs = T / 8;
    if (world.theme.hasReplyLimit || (world.chance(0.04) && !world.isCluttered && !world.isRoomy)) {
      // A long listing is over this too.
      this.options.maxResponseBytes = 1024;
      this.isDisturbed = true;
      this.mayReconnect = true;
    }
    clock.note?.(
      this.name,
      `has ${JSON.stringify(this.options)}, and is ${this.machine.route.latencyMs} ms from the servers`,
    );
  }

  /** Receipts would use up a small budget. */
  get mayCommit(): boolean {
    return this.options.maxEphemeralBytes === undefined;
  }

  /** The latest client, once a `connect` that is under way has ended. */
  async latest(): Promise<ZooKeeper | undefined> {
    return this.#connecting ? this.open() : this.zk;
  }

  /** Connects again after a close. */
  async open(): Promise<ZooKeeper> {
    while (!this.zk || this.isClosed(this.zk)) {
      this.#connecting ??= this.#connect();
      await this.#connecting;
    }
    return this.zk;
  }

  isClosed(zk: ZooKeeper): boolean {
    return zk.state === 'closed' || this.closed.has(zk);
  }

  note(text: string): void {
    this.#world.clock.note?.(this.name, text);
  }

  #changed(state: string): void {
    this.note(`is ${state}`);
    // After a stall, a waiter may shake hands again to prove its session.
    const hasStalled = this.machine.loop.pausedUntil > this.#world.clock.now - T;
    if (state !== 'reconnecting' || hasStalled || this.mayReconnect || this.#world.isDisturbed) return;
    this.#world.fail('healthy', `no fault struck the connection of ${this.name}, but it left it`);
  }

  async #connect(): Promise<void> {
    const { ensemble, chroot } = this.#world;
    const all = ensemble.servers.map((_, index) => `10.0.0.1:${index + 1}`);
    const hosts = this.#world.random.pick(
      this.#world.theme.hasOneAddress ? [ENSEMBLE_NAME, BALANCER] : [all.join(',')],
    );
    const address = hosts + chroot;
    try {
      this.zk = await connectOn(this.machine, address, this.options);
      this.zk.on('state', (state) => this.#changed(state));
      this.zk.on('expired', () => {
        this.expiries++;
        this.note('learns that its session has expired');
      });
    } catch (error) {
      if (codeOf(error) !== 'CONNECT_FAILED') throw error;
    }
    this.#connecting = undefined;
  }
}

export function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code);
}
