// All that watches a run.

import type { ZooKeeper } from '../../../src/index.js';
import type { MultiResult } from '../../../src/protocol/multi.js';
import { check, type LockRule } from '../../soak/checker.js';
import type { Eviction, History } from '../../soak/history.js';
import type { Contest } from '../contests.js';
import { Err } from '../model/tree.js';
import { RECEIPTS } from '../roots.js';
import { type Client, T, type World } from '../world.js';
import { Channels } from './channels.js';
import { Progress } from './progress.js';
import { Tenures } from './tenures.js';
import { Writes } from './writes.js';

/** The longest that a close takes, beside the time that it gives to work. */
const CLOSE_MS = 3000;

export class Referee {
  readonly tenures: Tenures;
  readonly progress: Progress;
  readonly channels: Channels;
  readonly writes: Writes;
  /** The callers that wait with no limit, in the order of their calls. */
  readonly patient = new Set<{ readonly id: string; readonly line: string }>();
  /** The identities whose `withLock` callback is running. */
  readonly callbacks = new Set<string>();
  /** The locks of an activity. */
  readonly otherLocks: LockRule[] = [];
  /** The clients whose create has failed for want of its directory. */
  readonly hasMissedDirectory = new Set<string>();
  readonly #world: World;
  readonly #contest: Contest;

  constructor(world: World, contest: Contest) {
    this.#world = world;
    this.#contest = contest;
    this.tenures = new Tenures(world);
    this.progress = new Progress(world, contest.locks);
    this.channels = new Channels(world);
    this.writes = new Writes(world, this.tenures);
    world.ensemble.commitListeners.add(({ write }, { err, response }) => {
      const results = (response as { results?: MultiResult[] } | null)?.results;
      const isMissing =
        err === Err.NO_NODE || results?.some((result) => result.err === Err.NO_NODE || result.err === Err.NODE_EXISTS);
      if (isMissing) this.hasMissedDirectory.add(write.session.name);
    });
  }

  watch(client: Client): void {
    client.machine.route.onDeletionRead = (...news): void => this.tenures.deletionRead(client, ...news);
  }

  /** Closes a client, which takes a limited time whatever the servers do. */
  close(client: Client, zk: ZooKeeper): void {
    const { machine, name } = client;
    const calledAt = this.#world.clock.now;
    const checkTime = (): void => {
      const tookMs = (this.#world.clock.now - calledAt) * machine.rate;
      if (tookMs > CLOSE_MS + T / 10 + 10 && machine.loop.pausedUntil < calledAt)
        this.#world.fail('unsettled', `the close of ${name} took ${tookMs} ms`);
    };
    if (!client.closed.has(zk)) client.closed.set(zk, calledAt);
    client.closings.push(this.progress.settles(name, 'the close', zk.close()).then(checkTime));
    this.tenures.closed(client);
  }

  /** The nodes and watches that the servers still keep for any client. */
  leftovers(): string[] {
    const { truth, servers } = this.#world.ensemble;
    const found: string[] = [];
    for (const [{ name }, paths] of truth.sessions) {
      // A delete that may yet arrive has its directory pinned until the session ends.
      const { route } = this.#world.clients.find((client) => client.name === name)?.machine ?? {};
      const mayPin = route?.hasLostWrite || this.#world.hasStruck('reply-malformed');
      for (const path of paths) {
        if (!path.includes(RECEIPTS) && !(mayPin && path.includes('/pin-'))) found.push(`${name}'s node ${path}`);
      }
    }
    for (const { connections } of servers) {
      for (const { session, watches, peer } of connections) {
        if (peer.isAbandoned) continue;
        // A create that may yet arrive is looked out for, in its directory, until the session ends.
        const { route } = this.#world.clients.find(({ name }) => name === peer.name)?.machine ?? {};
        const mayLookOut = route?.hasLostCreate || this.#world.hasStruck('reply-malformed');
        for (const path of watches.paths) {
          if (!mayLookOut || /\d{10}$/.test(path)) found.push(`${session?.name}'s watch on ${path}`);
        }
      }
    }
    return found;
  }

  /** Once every client has been closed. */
  checkClosed(): void {
    for (const { name, machine, isKilled } of this.#world.clients) {
      const { liveTimers, route } = machine;
      if (isKilled || liveTimers + route.openSockets === 0) continue;
      this.#world.fail('leak', `${name} is closed, and keeps ${liveTimers} timers and ${route.openSockets} sockets`);
    }
    this.channels.checkAllTold();
  }

  /** The soak's rules. Its rule on progress is left out, since `Progress` has a stricter one. */
  checkHistory(): void {
    const world = this.#world;
    const rules = {
      locks: [...this.#contest.locks, ...this.otherLocks],
      workers: world.clients.length,
      noticeMs: T,
      progressMs: Infinity,
    };
    const evictions = world.history.evictions.map((eviction) => pastStalls(eviction, world.history));
    for (const { rule, message } of check({ ...world.history, evictions }, rules)) world.fail(rule, message);
  }
}

/** A process can hear of an eviction only while it runs. A stall of over a session timeout ends its lease anyway. */
function pastStalls(eviction: Eviction, { holds, faults }: History): Eviction {
  const { victim, from } = eviction;
  const holder = holds.find(({ path, token }) => 'path' in victim && path === victim.path && token === victim.token);
  let { until } = eviction;
  for (const fault of faults) {
    const isStall = fault.worker === holder?.worker && (fault.kind === 'stalled' || fault.kind === 'suspended');
    if (isStall && fault.from < until + T) until += Math.max(0, fault.until - Math.max(from, fault.from));
  }
  return { ...eviction, until: Math.min(until, eviction.until + T) };
}

/** What the workloads and the faults of a run share. */
export interface Stage {
  readonly world: World;
  readonly contest: Contest;
  readonly referee: Referee;
}
