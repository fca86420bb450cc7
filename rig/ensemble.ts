import { LOOPBACK, reservePort } from '../src/testing/ports.js';
import { until } from '../src/testing/until.js';
import { withFreshPorts, type ZooKeeperOptions, ZooKeeperProcess } from '../src/testing/zookeeper-process.js';
import { type FrameProxy, type ProxyOptions, startProxy } from './proxy.js';
import { type Relay, startRelay, type Tap } from './relay.js';

export interface EnsembleOptions extends ZooKeeperOptions, ProxyOptions {
  /** Ticks for which a server that is cut off goes on serving. Default 10, so 5 s: well above a 2 s session. */
  syncLimit?: number;
  /**
   * Allow reconfig. The servers then share one membership list, so they talk to each other directly and
   * `isolate` is not available.
   */
  reconfigEnabled?: boolean;
  /** Let followers serve observers, for `addObserver`. */
  observerMasters?: boolean;
  /** Check no ACLs, so that any client may reconfigure. */
  skipACL?: boolean;
  /** Called for each connection that one server makes to another. */
  newPeerTap?: (from: Member, to: Member, port: 'quorum' | 'election') => Tap;
}

const MAIN_CLASS = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';

/** One server of an ensemble. `port` and `address` reach it directly, `proxy` through a faulty network. */
export class Member extends ZooKeeperProcess {
  id!: number;
  proxy!: FrameProxy;
  quorumPort!: number;
  electionPort!: number;
  observerMasterPort!: number;

  static async create(id: number, options: EnsembleOptions): Promise<Member> {
    const member = new Member(await reservePort(), options);
    member.id = id;
    member.quorumPort = await member.reservePort();
    member.electionPort = await member.reservePort();
    member.observerMasterPort = await member.reservePort();
    member.proxy = await startProxy(member.port, options);
    member.writeFile('data/myid', `${id}\n`);
    return member;
  }

  /** Its line in a membership list, as reconfig takes it. */
  get serverLine(): string {
    return `${serverLine(this.id, this.quorumPort, this.electionPort)};${this.address}`;
  }

  /** Crashes the server. Its data stays. */
  kill(): Promise<void> {
    return this.end('SIGKILL');
  }

  /** Ends the server as a service manager would. Its data stays. */
  stop(): Promise<void> {
    return this.end('SIGTERM');
  }

  /** Resolves once the process answers. To serve it also needs a quorum: see `Ensemble.untilServing`. */
  async start(): Promise<void> {
    await this.launch();
    await until(`server ${this.id} to answer`, () => {
      this.assertAlive();
      return this.command('ruok', 1000).catch(() => '');
    });
  }

  async restart({ wipe = false } = {}): Promise<void> {
    await this.kill();
    if (wipe) this.wipe();
    await this.start();
  }
}

/** The two relays that carry the connections one server makes to another. */
interface Route {
  readonly from: Member;
  readonly to: Member;
  readonly quorum: Relay;
  readonly election: Relay;
}

/** Three real servers on loopback, with every link running through a proxy. */
export class Ensemble {
  readonly members: readonly [Member, Member, Member];
  readonly #routes: Route[] = [];
  readonly #isolated = new Set<Member>();
  readonly #observers: { observer: Member; uplink: Relay }[] = [];
  readonly #spares: Member[] = [];
  readonly #options: EnsembleOptions;

  private constructor(members: [Member, Member, Member], options: EnsembleOptions) {
    this.members = members;
    this.#options = options;
  }

  static async start(options: EnsembleOptions): Promise<Ensemble> {
    const create = (id: number): Promise<Member> => Member.create(id, options);
    const ensemble = new Ensemble(await Promise.all([create(1), create(2), create(3)]), options);
    try {
      if (!options.reconfigEnabled) await ensemble.#startRoutes();
      for (const member of ensemble.members) ensemble.#configure(member, options);
      for (const member of ensemble.members) await member.launch();
      await ensemble.untilServing();
      return ensemble;
    } catch (error) {
      await ensemble.stop();
      throw error;
    }
  }

  /** All members, through their proxies. */
  get connectString(): string {
    return this.members.map((member) => member.proxy.address).join(',');
  }

  /** All members, past the proxies. */
  get directConnectString(): string {
    return this.members.map((member) => member.address).join(',');
  }

  /** Waits until every member that runs and is not isolated serves, under one leader, and returns their roles. */
  untilServing(timeoutMs?: number): Promise<{ leader: Member; followers: Member[] }> {
    const probe = async (): Promise<{ leader: Member; followers: Member[] } | undefined> => {
      const reachable = this.members.filter((member) => member.running && !this.#isolated.has(member));
      for (const member of reachable) member.assertAlive();
      const modes = await Promise.all(reachable.map((member) => member.mode()));
      const leader = reachable[modes.indexOf('leader')];
      const followers = reachable.filter((_, index) => modes[index] === 'follower');
      return leader && followers.length > 0 && followers.length === reachable.length - 1
        ? { leader, followers }
        : undefined;
    };
    return until('the ensemble to serve', probe, timeoutMs);
  }

  /** The leader of the majority. An isolated server that still takes itself for the leader does not count. */
  async leader(): Promise<Member> {
    return (await this.untilServing()).leader;
  }

  async followers(): Promise<Member[]> {
    return (await this.untilServing()).followers;
  }

  /** Starts an observer that reaches the leader through this follower, over the relay `uplink`. */
  async addObserver(master: Member): Promise<{ observer: Member; uplink: Relay }> {
    const observer = await Member.create(4 + this.#observers.length, this.#options);
    const uplink = await startRelay(master.observerMasterPort, { retryMs: 2000 });
    this.#observers.push({ observer, uplink });
    const ownLine = observer.serverLine.replace('participant', 'observer');
    const membership = [...this.members.map(({ serverLine }) => serverLine), ownLine];
    const lines = [...limits(this.#options), 'peerType=observer', `observerMasterPort=${uplink.port}`, ...membership];
    observer.configure(MAIN_CLASS, lines);
    await observer.launch();
    await observer.untilServing();
    return { observer, uplink };
  }

  /** With `reconfigEnabled`: starts a server that follows these voters, and is ready for a reconfig to add it. */
  async addSpare(voters: readonly Member[]): Promise<Member> {
    const spare = await Member.create(100 + this.#spares.length, this.#options);
    this.#spares.push(spare);
    this.#configure(spare, this.#options, [...voters, spare]);
    await spare.launch();
    await spare.untilServing();
    return spare;
  }

  /** Silences a member's links to its peers, both ways. Clients still reach it. */
  isolate(member: Member): void {
    if (this.#routes.length === 0) throw new Error('with reconfigEnabled the links between servers have no proxies');
    this.#isolated.add(member);
    for (const relay of this.peerRelays(member)) relay.silence();
  }

  /** The relays between this member, or any, and its peers. */
  peerRelays(member?: Member): Relay[] {
    return this.#routes
      .filter(({ from, to }) => !member || member === from || member === to)
      .flatMap(({ quorum, election }) => [quorum, election]);
  }

  /** Ends every network fault, on client links too. It starts no server. */
  async heal(): Promise<void> {
    this.#isolated.clear();
    await Promise.all(this.#allRelays().map((relay) => relay.heal()));
  }

  async stop(): Promise<void> {
    const observers = this.#observers.map(({ observer }) => observer);
    await Promise.all([...this.members, ...observers, ...this.#spares].map((member) => member.dispose()));
    await Promise.all(this.#allRelays().map((relay) => relay.stop()));
  }

  #allRelays(): Relay[] {
    const ofObservers = this.#observers.flatMap(({ observer, uplink }) => [observer.proxy, uplink]);
    return [...this.peerRelays(), ...[...this.members, ...this.#spares].map(({ proxy }) => proxy), ...ofObservers];
  }

  async #startRoutes(): Promise<void> {
    for (const from of this.members) {
      for (const to of this.members.filter((member) => member !== from)) {
        // A new leader opens its quorum port late. A follower would retry a refusal, but not a close.
        const quorum = await startRelay(to.quorumPort, { retryMs: 2000 });
        const election = await startRelay(to.electionPort, {
          rewriteGreeting: (greeting) => this.#redirectCallBack(greeting, from, to),
        });
        const { newPeerTap } = this.#options;
        quorum.newTap = newPeerTap && (() => newPeerTap(from, to, 'quorum'));
        election.newTap = newPeerTap && (() => newPeerTap(from, to, 'election'));
        this.#routes.push({ from, to, quorum, election });
      }
    }
  }

  /**
   * An election connection opens with the caller's own address, and a server with a higher id hangs up and calls
   * that address back. Left as it is, it would lead past the proxies. Both ports have five digits.
   */
  #redirectCallBack(greeting: Buffer, caller: Member, callee: Member): Buffer {
    const wayBack = this.#route(callee, caller)?.election.port;
    return Buffer.from(greeting.toString('latin1').replace(`:${caller.electionPort}`, `:${wayBack}`), 'latin1');
  }

  #route(from: Member, to: Member): Route | undefined {
    return this.#routes.find((route) => route.from === from && route.to === to);
  }

  #configure(member: Member, options: EnsembleOptions, peers: readonly Member[] = this.members): void {
    const { reconfigEnabled = false, observerMasters, skipACL } = options;
    const masterLines = observerMasters ? [`observerMasterPort=${member.observerMasterPort}`] : [];
    const membership = peers.map((peer) => {
      const route = this.#route(member, peer);
      return route ? serverLine(peer.id, route.quorum.port, route.election.port) : peer.serverLine;
    });
    member.configure(
      MAIN_CLASS,
      [...limits(options), `reconfigEnabled=${reconfigEnabled}`, ...masterLines, ...membership],
      skipACL ? { 'zookeeper.skipACL': 'yes' } : {},
    );
  }
}

function limits({ syncLimit = 10 }: EnsembleOptions): string[] {
  return [`syncLimit=${syncLimit}`, `initLimit=${2 * syncLimit}`];
}

function serverLine(id: number, quorumPort: number, electionPort: number): string {
  return `server.${id}=${LOOPBACK}:${quorumPort}:${electionPort}:participant`;
}

export function startEnsemble(options: EnsembleOptions = {}): Promise<Ensemble> {
  return withFreshPorts(() => Ensemble.start(options));
}
