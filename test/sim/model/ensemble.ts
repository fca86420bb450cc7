// The model ensemble: what a client can observe of ZooKeeper. Elections are decided here, from outside, and not by Zab.
import type { Random } from '../../../rig/random.js';
import type { Clock } from '../clock.js';
import { type Cluster, type Config, type Entry, Server } from './server.js';
import { type Outcome, type Session, type Transaction, Tree, type Write } from './tree.js';

const MIN_TICKS = 2;
const MAX_TICKS = 20;

export class Ensemble implements Cluster {
  readonly clock: Clock;
  readonly random: Random;
  readonly config: Config;
  readonly servers: Server[] = [];
  logsStalledUntil = 0;
  onContainer: Cluster['onContainer'];
  /** All that is committed, which no server may know yet. */
  truth = new Tree();
  readonly commitListeners = new Set<(transaction: Transaction, outcome: Outcome) => void>();
  readonly #sessions: Session[] = [];
  /** The outside writes that are not committed yet. Each new leader is given them again. */
  readonly #outside = new Map<Write, ((outcome: Outcome) => void) | undefined>();
  #committed = 0;
  #epoch = 1;
  #latestLeader: Server;

  constructor(clock: Clock, random: Random, config: Config) {
    this.clock = clock;
    this.random = random;
    this.config = config;
    for (let index = 0; index < config.voters + Number(config.hasObserver); index++) {
      this.servers.push(new Server(`s${index + 1}`, this, index === config.voters));
    }
    this.#latestLeader = this.server(1);
    this.#latestLeader.lead(this.#epoch);
    for (const server of this.servers) this.#join(server);
  }

  /** It may be cut off, or down. */
  get latestLeader(): Server {
    return this.#latestLeader;
  }

  /** They count from 1. */
  server(number: number): Server {
    return this.servers[number - 1] as Server;
  }

  /** A write from outside the clients under test. It is committed exactly once, as soon as there is a quorum. */
  submit(session: Session, opcode: number, request: unknown, done?: (outcome: Outcome) => void): void {
    const write = { session, opcode, request, isOutside: true };
    this.#outside.set(write, done);
    this.#latestLeader.leader?.propose(write, null, null);
  }

  crash(server: Server, durationMs: number): void {
    server.downUntil = Math.max(server.downUntil, this.clock.now + durationMs);
    server.stopServing();
  }

  /** Every server must be down. */
  wipe(): void {
    for (const server of this.servers)
      Object.assign(server, { tree: server.emptyTree(), log: [], applied: 0, epoch: 0 });
    this.truth = new Tree();
    this.#outside.clear();
    this.#committed = 0;
    this.#epoch = 0;
  }

  newSession(name: string, askedTimeoutMs: number): Session {
    const { tickMs } = this.config;
    const timeoutMs = Math.min(Math.max(askedTimeoutMs, MIN_TICKS * tickMs), MAX_TICKS * tickMs);
    const session = { id: BigInt(this.#sessions.length + 1), timeoutMs, name };
    this.#sessions.push(session);
    return session;
  }

  find(id: bigint): Session | undefined {
    return this.#sessions[Number(id) - 1];
  }

  applying(index: number, entry: Entry): void {
    if (index < this.#committed) return;
    this.#committed++;
    const outcome = this.truth.apply(entry);
    for (const listener of this.commitListeners) listener(entry, outcome);
    const done = this.#outside.get(entry.write);
    this.#outside.delete(entry.write);
    if (done) this.clock.after(0, () => done(outcome));
  }

  seekLeader(server: Server): void {
    this.clock.after(this.config.tickMs * (0.02 + 0.3 * this.random.next()), () => {
      if (!server.isServing && server.isReachable) this.#join(server);
      if (!server.isServing) this.seekLeader(server);
    });
  }

  #join(server: Server): void {
    if (server.isServing) return;
    const voters = this.servers.filter((other) => !other.isObserver && other.isReachable);
    if (server.isObserver) {
      const masters = voters.filter(({ uplink, applied }) => uplink && applied >= server.applied);
      if (masters.length > 0) server.follow(this.random.pick(masters));
    } else if (this.#latestLeader.leader && this.#latestLeader.isReachable) server.follow(this.#latestLeader);
    else this.#elect(voters.filter(({ isServing }) => !isServing));
  }

  /** The latest log of a quorum holds all that was ever committed. */
  #elect(quorum: Server[]): void {
    if (2 * quorum.length <= this.config.voters) return;
    const [winner, ...rest] = quorum.sort((a, b) => b.epoch - a.epoch || b.log.length - a.log.length);
    this.#latestLeader = winner as Server;
    this.#latestLeader.lead(++this.#epoch);
    for (const server of rest) server.follow(this.#latestLeader);
    for (const write of this.#outside.keys()) this.#latestLeader.leader?.propose(write, null, null);
  }
}
