import { closeSession, type Operation } from '../../protocol/operations.js';
import { ignore } from '../callbacks.js';
import { type Endpoint, parseConnectString } from '../connect-string.js';
import { channels, publish } from '../diagnostics.js';
import type { Failure } from '../errors.js';
import type { Link, LinkObserver, Priority, Sending } from '../link.js';
import type { Settings } from '../options.js';
import { type Chroot, quote } from '../paths.js';
import type { NodeOwners, Watch } from '../watches/table.js';
import { Call, type Done } from './call.js';
import { CHECKS_PER_TIMEOUT, now } from './clock.js';
import { ConfigReader } from './config-reader.js';
import type { Connection } from './connection.js';
import { Dialer } from './dialer.js';
import { Dispatcher, type DispatcherOwner } from './dispatcher.js';
import { type ClosingListener, Drain } from './drain.js';
import type { EphemeralBudget } from './ephemeral-budget.js';
import type { Established, Greeting } from './greeting.js';
import type { Host, Timer } from './host.js';
import { type LeaseKeeper, SHAKING_HANDS } from './lease-keeper.js';
import { refuseShortSession } from './lease-policy.js';
import { clientEndpoints } from './membership.js';
import { ServerList } from './rota.js';
import { scout } from './scout.js';
import { type Effect, INITIAL, type Input, type Policy, type SessionState, step } from './session-state.js';

const CLOSE_TIMEOUT_MS = 2000;
const RETRY_MS = 1000;

/** Runs the state machine of session-state.ts against real timers and sockets, for one session after another. */
export class Session implements Link, DispatcherOwner {
  readonly host: Host;
  readonly chroot: Chroot;
  readonly connectTimeoutMs: number;
  readonly dispatcher: Dispatcher;
  readonly lease: LeaseKeeper;
  readonly ephemerals: EphemeralBudget;
  readonly isReadOnly: boolean;
  isStale = false;
  sessionId = 0n;
  timeoutMs = 0;
  /** That of the first connection. An OwnerLock's identity is made from it, and must not change under a holder. */
  localAddress = '';
  closedBy: Failure | null = null;

  readonly #policy: Policy;
  readonly #settings: Settings;
  readonly #servers: ServerList;
  readonly #dialer: Dialer;
  readonly #drain: Drain;
  readonly #config: ConfigReader;
  readonly #observers = new Set<LinkObserver>();
  #state: SessionState = INITIAL;
  #tickTimer: Timer | undefined;
  #tickedAt: number;
  #scout: { cancel(): void } | undefined;
  #closing: Promise<void> | undefined;
  #onDropped: () => void = ignore;

  constructor(settings: Settings) {
    const { endpoints, sessionTimeoutMs, connectTimeoutMs } = settings;
    this.host = settings.host;
    this.#tickedAt = this.host.monotonic();
    this.chroot = settings.chroot;
    this.connectTimeoutMs = connectTimeoutMs;
    this.#policy = { isReadOnly: settings.readOnly, sessionTimeoutMs, connectTimeoutMs };
    this.#settings = settings;
    this.#servers = new ServerList(this.host, endpoints);
    this.isReadOnly = settings.readOnly;
    this.#drain = new Drain(this.host);
    this.#dialer = new Dialer(settings, this.#servers);
    this.dispatcher = new Dispatcher(settings, this);
    this.lease = this.dispatcher.leaseKeeper;
    this.ephemerals = this.dispatcher.budget;
    this.#config = new ConfigReader(this, {
      foundOneHop: () => this.lease.lease.foundOneHop(),
      membersChanged: settings.followConfig ? (lines): void => this.#follow(lines) : undefined,
    });
  }

  get isConnected(): boolean {
    return this.#state.kind === 'connected';
  }

  get isClosing(): boolean {
    return this.#drain.hasBegun;
  }

  whenClosing(listener: ClosingListener): void {
    this.#drain.add(listener);
  }

  /** Goes before `close`, when the user closes. Undefined if there is nothing to wait for. */
  drain(): Promise<void> | undefined {
    return this.closedBy ? undefined : this.#drain.run(this.timeoutMs / 10);
  }

  start(): void {
    this.#advance({ kind: 'start' });
  }

  /** Observers hear first, so that holders are told before the session's nodes go. */
  close(failure: Failure): Promise<void> {
    if (this.closedBy) return this.#closing as Promise<void>;
    this.closedBy = failure;
    this.#advance({ kind: 'close' });
    this.#dialer.cancel();
    this.#scout?.cancel();
    this.#tickTimer?.cancel();
    this.dispatcher.close(failure);
    this.#report('closed', failure);
    this.#tell((observer) => observer.closed(failure));
    this.#observers.clear();
    const { connection } = this.dispatcher;
    const ending = connection ? this.#endSession(connection) : Promise.resolve();
    // No listener is called any more, but a watch that is not ended stays on its signal.
    this.#closing = ending.then(() => this.dispatcher.watches.end('expired'));
    return this.#closing;
  }

  send<Request, Response>(
    op: Operation<Request, Response>,
    request: Request,
    done: Done<Response>,
    watch?: Watch,
    priority: Priority = 'ordinary',
  ): Sending {
    const call = Call.onThisConnection(op, request, done, watch);
    this.dispatcher.submit(call, priority);
    return call;
  }

  sendAtOnce<Request, Response>(
    op: Operation<Request, Response>,
    request: Request,
    done: Done<Response>,
    priority: Priority,
  ): Sending {
    const call = Call.onThisConnection(op, request, done);
    call.isHurried = true;
    this.dispatcher.submit(call, priority);
    return call;
  }

  get owners(): NodeOwners {
    return this.dispatcher.watches.owners;
  }

  unwatch(watch: Watch): void {
    this.dispatcher.watches.cancel(watch);
  }

  retryLater(action: () => void): void {
    const { connection } = this.dispatcher;
    this.host
      .setTimer(() => this.isConnected && connection === this.dispatcher.connection && action(), RETRY_MS)
      .unref();
  }

  observe(observer: LinkObserver): void {
    this.#observers.add(observer);
  }

  unobserve(observer: LinkObserver): void {
    this.#observers.delete(observer);
  }

  /** Calls `action` when the read of the configuration that is under way has been answered. */
  afterConfigRead(action: () => void): void {
    this.#config.onAnswer = action;
  }

  /** A connection that works is kept, even to a server that is no longer listed. */
  setServers(connectString: string): void {
    const { endpoints, chroot } = parseConnectString(connectString);
    if (chroot.prefix !== '' && chroot.prefix !== this.chroot.prefix) {
      throw new TypeError(`setServers cannot change the chroot, which is ${quote(this.chroot.prefix || '/')}`);
    }
    this.#servers.give(endpoints);
    this.#dialer.rota.skipUnlisted();
  }

  whyNotConnected(): Failure {
    return this.#dialer.failure;
  }

  dropped(connection: Connection, failure: Failure): void {
    this.#onDropped();
    if (!this.isConnected) return;
    this.isStale = false;
    this.#scout?.cancel();
    if (failure === SHAKING_HANDS) this.#dialer.rota.stay();
    else this.#dialer.rota.startRound();
    this.#advance({ kind: 'dropped', heardAt: connection.answeredAt.monotonic });
    this.#report('reconnecting', failure, connection.server);
    this.#tell((observer) => observer.disconnected());
  }

  refused(failure: Failure): void {
    void this.close(failure);
  }

  #advance(input: Input): void {
    const [state, effects] = step(this.#state, input, this.host.monotonic(), this.#policy);
    this.#state = state;
    for (const effect of effects) this.#carryOut(effect);
  }

  #carryOut(effect: Effect): void {
    switch (effect.kind) {
      case 'dial': {
        const resume = effect.session && { session: effect.session, lastZxidSeen: this.dispatcher.lastZxidSeen };
        const done = (greeting: Greeting): void => this.#greeted(greeting, resume !== null);
        this.#dialer.dial({ ...effect, resume, leftMs: () => this.#leftMs(), done });
        break;
      }
      case 'ping':
        this.dispatcher.ping();
        break;
      case 'drop':
        this.lease.fellSilent();
        this.dispatcher.connection?.drop(`the server was silent for ${Math.round(effect.silentMs)} ms`);
        break;
      case 'expire':
        this.dispatcher.expire();
        this.#config.expired();
        this.#report('expired');
        this.#tell((observer) => observer.expired());
        // Last, since what a listener writes goes into the next session, and the program must have heard of that.
        this.dispatcher.watches.end('expired');
    }
  }

  /** How long a reconnect can still save the locks, or failing that the session. */
  #leftMs(): number {
    const at = now(this.host);
    const state = this.#state;
    if (state.kind !== 'reconnecting' || !state.session) return Infinity;
    const leaseMs = this.lease.isInUse ? this.lease.lease.remainingMs(at) : 0;
    const sessionMs = state.heardAt + state.session.timeoutMs - at.monotonic;
    return [leaseMs, sessionMs].find((ms) => ms > 0) ?? Infinity;
  }

  #greeted(greeting: Greeting, isResume: boolean): void {
    const { rota } = this.#dialer;
    if (greeting.kind === 'established') this.#established(greeting, isResume);
    else if (greeting.kind === 'refused') this.refused(greeting.failure);
    else if (greeting.kind === 'expired') {
      rota.stay();
      this.#advance({ kind: 'expired' });
    } else if (this.#state.kind === 'connecting' && this.#dialer.hasOnlyCertificateFaults) {
      this.refused(this.#dialer.failure);
    } else {
      if (rota.isRoundOver) this.#report('unreachable', this.#dialer.failure);
      this.#advance({ kind: 'failed', endsRound: rota.isRoundOver });
    }
  }

  #established({ connection, session, sentAt, isStale }: Established, isResume: boolean): void {
    this.sessionId = session.id;
    this.timeoutMs = session.timeoutMs;
    this.localAddress ||= connection.localAddress;
    this.isStale = isStale;
    // A lapse during the outage must be told before the new connection can mend it.
    this.lease.checkLapse();
    if (isResume) this.lease.lease.resumed(sentAt, session.timeoutMs);
    else this.lease.lease.opened(sentAt, session.timeoutMs);
    this.#advance({ kind: 'established', session });
    this.dispatcher.attach(connection, session.timeoutMs);
    const refusal = refuseShortSession(session.timeoutMs, this.#settings.tickTimeMs);
    if (refusal) {
      this.refused(refusal);
      return;
    }
    if (isStale) this.#scout = scout(this.#settings, this.#servers, (better) => this.#leaveFor(better));
    this.#config.read();
    this.lease.connected(sentAt, session.timeoutMs);
    this.#scheduleTick();
    this.#report('connected', undefined, connection.server);
    this.#tell((observer) => observer.connected());
  }

  /** The session of a server without a quorum is unknown to the others, so the scout's new one takes its place. */
  #leaveFor(better: Established): void {
    this.dispatcher.connection?.drop(`${better.connection.server} has a quorum`);
    this.#advance({ kind: 'expired' });
    this.#dialer.cancel();
    if (this.closedBy) better.connection.drop('the client was closed');
    else this.#established(better, false);
  }

  #follow(serverLines: readonly string[]): void {
    const { tls, functions } = this.#settings;
    const { port } = this.#servers.all[0] as Endpoint;
    this.#servers.learn(clientEndpoints(serverLines, tls || functions.tls ? port : undefined));
  }

  /** The client's one steady timer. It runs while disconnected too, and never sleeps past the end of the lease. */
  #scheduleTick(): void {
    this.#tickTimer?.cancel();
    const leaseMs = this.lease.lease.remainingMs(now(this.host));
    const delayMs = Math.min(this.timeoutMs / CHECKS_PER_TIMEOUT, leaseMs > 0 ? leaseMs + 1 : Infinity);
    this.#tickTimer = this.host.setTimer(() => {
      this.#scheduleTick();
      this.lease.checkLapse();
      // After a stall the answers may be waiting in the socket, so silence is judged only once it has been read.
      this.host.afterTurn(() => this.#tick());
    }, delayMs);
  }

  #tick(): void {
    const at = now(this.host);
    const lateMs = at.monotonic - this.#tickedAt - this.timeoutMs / CHECKS_PER_TIMEOUT;
    this.#tickedAt = at.monotonic;
    const { connection } = this.dispatcher;
    if (!connection) return;
    // A late tick means that this process was stalled, perhaps even after it last read the socket.
    if (lateMs > 0) connection.excuse(lateMs, at.monotonic);
    this.dispatcher.tick(connection, at);
    if (this.ephemerals.ledger.mayOwnNodes) this.lease.keepInContact(at);
    this.#advance({
      kind: 'tick',
      sentAt: this.dispatcher.sampleSentAt,
      silentSince: connection.silentSince,
      isLeaseInUse: this.lease.isInUse,
      mayMove: this.lease.mayMove,
      hasTwoHops: this.lease.hasTwoHops,
    });
  }

  /** Merely closing the socket would leave the session, and its locks, until the timeout. */
  #endSession(connection: Connection): Promise<void> {
    return new Promise((resolve) => {
      const hangUp = (): void => connection.drop('the client was closed');
      const timer = this.host.setTimer(hangUp, CLOSE_TIMEOUT_MS);
      this.#onDropped = (): void => {
        timer.cancel();
        resolve();
      };
      connection.send(Call.acrossReconnects(closeSession, null, hangUp));
    });
  }

  /** An observer that arrives meanwhile already sees the new state, and one that leaves is not told. */
  #tell(news: (observer: LinkObserver) => void): void {
    for (const observer of [...this.#observers]) if (this.#observers.has(observer)) news(observer);
  }

  #report(state: string, failure?: Failure, server?: string): void {
    if (!channels.state.hasSubscribers) return;
    const { sessionId } = this;
    publish(channels.state, { state, sessionId, server, reason: failure?.reason, cause: failure?.cause });
  }
}
