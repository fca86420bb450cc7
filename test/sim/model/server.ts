// One member of the model ensemble. It serves clients for as long as it believes that it has a leader, or is one.

import type { Random } from '../../../rig/random.js';
import { closeSession } from '../../../src/protocol/operations.js';
import type { Clock } from '../clock.js';
import type { ServerConnection } from './connection.js';
import { Leader } from './leader.js';
import { type Holds, PeerLink } from './peer-link.js';
import { type Outcome, type Session, type Transaction, Tree, type Write } from './tree.js';

export interface Config {
  readonly voters: 1 | 3;
  /** One more server, which has no vote and is served by a follower. */
  readonly hasObserver: boolean;
  /** The voters' configuration does not name it. */
  readonly isObserverUnlisted?: boolean;
  /** No client may read the configuration. */
  readonly hidesConfig?: boolean;
  readonly tickMs: number;
  /** In ticks. */
  readonly syncLimit: number;
  /** For a standalone server, the time to write its log. */
  readonly peerLatencyMs: number;
}

export interface Entry extends Transaction {
  /** The server that calls `done` when it applies the entry. */
  readonly origin: Server | null;
  readonly done: ((outcome: Outcome) => void) | null;
}

export interface Cluster {
  readonly clock: Clock;
  readonly random: Random;
  readonly config: Config;
  /** How the servers meet a request for a container, if they have none. */
  readonly onContainer: 'refuse' | 'hang up' | undefined;
  /** Until then no write reaches a disk, though all other traffic flows. */
  readonly logsStalledUntil: number;
  newSession(name: string, askedTimeoutMs: number): Session;
  find(id: bigint): Session | undefined;
  /** A server is about to apply the entry at this index of the log. */
  applying(index: number, entry: Entry): void;
  /** A server has no leader. */
  seekLeader(server: Server): void;
}

type Message = () => void;

export class Server {
  readonly name: string;
  readonly cluster: Cluster;
  readonly isObserver: boolean;
  readonly connections = new Set<ServerConnection>();
  readonly heldUntil: Holds = { up: 0, down: 0, all: 0 };
  downUntil = 0;
  /** When it next calls for news. On every other such beat a leader also expires sessions. */
  nextBeatAt: number;
  tree: Tree;
  /** What it has accepted. Only the first `applied` entries are known to be committed. */
  log: Entry[] = [];
  applied = 0;
  epoch = 0;
  zxid = 0n;
  leader: Leader | null = null;
  uplink: PeerLink<Server> | null = null;
  downlinks: PeerLink<Server>[] = [];
  /** The sessions that were heard from since the last report. */
  #touched: Session[] = [];
  #beats = 0;

  constructor(name: string, cluster: Cluster, isObserver: boolean) {
    this.name = name;
    this.cluster = cluster;
    this.isObserver = isObserver;
    this.tree = this.emptyTree();
    this.nextBeatAt = cluster.clock.now + (cluster.random.next() * cluster.config.tickMs) / 2;
    cluster.clock.at(this.nextBeatAt, this.#beat);
  }

  get isServing(): boolean {
    return this.leader !== null || this.uplink !== null;
  }

  /** Whether it can take part in an election, or be joined. */
  get isReachable(): boolean {
    const { up, down, all } = this.heldUntil;
    return this.cluster.clock.now >= Math.max(this.downUntil, up, down, all);
  }

  /** A standalone server lists nobody, and an observer always lists itself. */
  emptyTree(): Tree {
    const { voters, hasObserver, isObserverUnlisted, hidesConfig } = this.cluster.config;
    if (voters === 1) return new Tree();
    const roles = Array<string>(voters).fill('participant');
    if (this.isObserver || (hasObserver && !isObserverUnlisted)) roles.push('observer');
    const lines = roles.map((role, index) => `server.${index + 1}=10.0.0.1:2888:3888:${role};10.0.0.1:${index + 1}`);
    return new Tree([...lines, 'version=0'].join('\n'), hidesConfig);
  }

  // For its clients.

  touch(session: Session): void {
    if (this.leader) this.leader.touch(session);
    else if (!this.#touched.includes(session)) this.#touched.push(session);
  }

  submit(write: Write, done: (outcome: Outcome) => void): void {
    const reporter = this.#reporter;
    this.#ask((leader) => leader.propose(write, this, done, reporter), runNow);
  }

  sync(done: () => void): void {
    this.#ask((leader, reply) => leader.sync(() => reply(done)), runNow);
  }

  revalidate(session: Session, done: (isLive: boolean) => void): void {
    const reporter = this.#reporter;
    this.#ask((leader, reply) => {
      const isLive = leader.revalidate(session, reporter);
      reply(() => done(isLive));
    }, runNow);
  }

  /** The leader knows a session's owner only as the follower that reports it, so a late write may pass for that one's. */
  get #reporter(): Server {
    return this.isObserver ? (this.uplink?.parent ?? this) : this;
  }

  // For its peers.

  /** Events go out before the reply to the write that caused them. */
  applyThrough(length: number): void {
    while (this.applied < length) {
      const entry = this.log[this.applied] as Entry;
      this.cluster.applying(this.applied++, entry);
      const outcome = this.tree.apply(entry);
      this.zxid = entry.zxid;
      for (const change of outcome.changes) {
        for (const { watches } of this.connections) watches.trigger(change, this.tree);
      }
      if (entry.origin === this) entry.done?.(outcome);
      if (entry.write.opcode === closeSession.opcode) {
        for (const connection of this.connections) if (connection.session === entry.write.session) connection.close();
      }
      if (this.leader) continue;
      for (const link of this.downlinks) link.send('down', () => link.child.applyThrough(link.child.log.push(entry)));
    }
  }

  /** All that it has accepted becomes committed. */
  lead(epoch: number): void {
    this.cluster.clock.note?.(this.name, 'leads');
    this.applyThrough(this.log.length);
    this.epoch = epoch;
    this.zxid = BigInt(epoch) << 32n;
    this.leader = new Leader(this);
  }

  follow(parent: Server): void {
    const { clock, random, config } = this.cluster;
    clock.note?.(this.name, `follows ${parent.name}`);
    this.log = parent.log.slice(0, this.isObserver ? parent.applied : undefined);
    this.applyThrough(parent.applied);
    this.epoch = parent.epoch;
    this.zxid = parent.zxid;
    this.uplink = new PeerLink<Server>(parent, this, clock, random, config.peerLatencyMs);
    this.uplink.acknowledged = this.log.length;
    parent.downlinks.push(this.uplink);
    parent.leader?.commit();
  }

  /** A server with no leader hangs up on everyone, and forgets the touches that it has not reported. */
  stopServing(): void {
    if (!this.isServing) return;
    const { uplink, downlinks } = this;
    this.cluster.clock.note?.(this.name, 'stops serving');
    this.leader = null;
    this.uplink = null;
    this.downlinks = [];
    this.#touched = [];
    for (const connection of this.connections) connection.close();
    uplink?.close('up', () => uplink.parent.#drop(uplink));
    for (const link of downlinks) link.close('down', () => link.child.uplink === link && link.child.stopServing());
    this.cluster.seekLeader(this);
  }

  #ask(question: (leader: Leader, reply: (message: Message) => void) => void, reply: (message: Message) => void): void {
    const link = this.uplink;
    if (this.leader) question(this.leader, reply);
    else link?.send('up', () => link.parent.#ask(question, (message) => link.send('down', () => reply(message))));
  }

  #drop(link: PeerLink<Server>): void {
    if (!this.downlinks.includes(link)) return;
    this.downlinks = this.downlinks.filter((other) => other !== link);
    link.close('down', () => link.child.uplink === link && link.child.stopServing());
    if (this.leader && this.downlinks.length === 0) this.stopServing();
  }

  /** Every half tick. A child's answer to the ping carries its touches one hop nearer to the leader. */
  readonly #beat = (): void => {
    const { clock, config } = this.cluster;
    const silentSince = clock.now - config.syncLimit * config.tickMs;
    this.nextBeatAt = clock.now + config.tickMs / 2;
    clock.at(this.nextBeatAt, this.#beat);
    if (this.uplink && this.uplink.heardAt.down < silentSince) this.stopServing();
    for (const link of this.downlinks) {
      if (link.heardAt.up < silentSince) this.#drop(link);
      else {
        link.send('down', () => {
          const touched = link.child.#touched;
          link.child.#touched = [];
          link.send('up', () => {
            for (const session of touched) this.touch(session);
          });
        });
      }
    }
    if (++this.#beats % 2 === 0) this.leader?.expireSessions();
  };
}

function runNow(message: Message): void {
  message();
}
