import { serverError } from '../../protocol/error-codes.js';
import type { ChangeType } from '../../protocol/events.js';
import { Xid } from '../../protocol/headers.js';
import { entry, multi } from '../../protocol/multi.js';
import { check, type Operation, ping, removeWatches, setWatches2, sync } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';
import { ignore, soon } from '../callbacks.js';
import { type Failure, READ_ONLY, SESSION_ENDED } from '../errors.js';
import type { Settings } from '../options.js';
import { asLocal, CONNECTION_FAULTS, failureOf } from '../reply-failure.js';
import { restoreWatches } from '../watches/restore.js';
import { isLasting, silentWatch, WatchTable } from '../watches/table.js';
import { Backlog, tooLarge } from './backlog.js';
import { Call, type Done, type Lane } from './call.js';
import type { Instant } from './clock.js';
import type { Connection, ConnectionListener } from './connection.js';
import { EphemeralBudget } from './ephemeral-budget.js';
import { ephemeralBytesOf } from './ephemeral-ledger.js';
import { LeaseKeeper } from './lease-keeper.js';
import { lossOf, Repeats, STARVED, salvageReads, Unserved } from './repeats.js';
import { keepContext, reportRequest } from './request-report.js';
import { isPassing } from './window.js';

export interface DispatcherOwner {
  readonly sessionId: bigint;
  whyNotConnected(): Failure;
  dropped(connection: Connection, failure: Failure): void;
  /** The server will never serve this client. */
  refused(failure: Failure): void;
}

/**
 * Urgent calls are small, and a holder must not hear late because the user has filled the window. So they do not wait
 * for it. They have a limit of their own, which is lower while a crowd of them could delay a probe.
 */
const MAX_PASSING = 2048;
const MAX_PASSING_UNDER_LEASE = 256;

/**
 * The leader may have accepted a write that our next server has yet to apply. This multi queues behind it at the
 * leader, pass or fail, and our reads queue behind this multi.
 */
const BARRIER = { ops: [entry(check, { path: '/', version: ANY_VERSION })] };

/** Carries calls to the current connection, and each reply to the watch table, the lease and the caller, in that order. */
export class Dispatcher implements ConnectionListener {
  readonly watches: WatchTable = new WatchTable((path, type) => {
    const onReply = (failure: Failure | null): void => {
      if (failure?.code === 'THROTTLED') this.watches.notRemoved(path, type);
    };
    this.submit(Call.onThisConnection(removeWatches, { path, type }, onReply), 'removal');
  });
  readonly leaseKeeper: LeaseKeeper;
  readonly budget: EphemeralBudget;
  readonly backlog: Backlog;
  connection: Connection | null = null;
  lastZxidSeen = 0n;
  /** The lease counts only requests that succeed, so those that fail must not put off the next ping. */
  sampleSentAt = 0;
  /** Runs on each new connection, before any call that has been waiting is sent. */
  onAttach: () => void = ignore;

  readonly #settings: Settings;
  readonly #owner: DispatcherOwner;
  readonly #repeats = new Repeats();
  readonly #unserved: Unserved;
  #closedBy: Failure | null = null;
  /** The former connection's guess at the size of a reply. */
  #replyBytes = 0;
  /** The owner's `sessionId` is still that of the session that ended. */
  #isBetweenSessions = false;
  /** A connection has left a write unanswered, and no barrier has been answered since. */
  #needsBarrier = false;
  #hasAnsweredUser = false;
  /** The servers will not let this session own ephemeral nodes. */
  #isSessionLocal = false;

  constructor(settings: Settings, owner: DispatcherOwner) {
    this.#settings = settings;
    this.#owner = owner;
    this.#unserved = new Unserved(settings.host);
    this.leaseKeeper = new LeaseKeeper(settings, (call) => this.#sendAhead(call));
    this.budget = new EphemeralBudget(settings, {
      waitingBytes: () => this.backlog.ephemeralBytes,
      sendAhead: (call) => this.#sendAhead(call),
      recounted: () => this.room(),
    });
    this.backlog = new Backlog(
      settings,
      () => owner.whyNotConnected(),
      (call, failure) => this.#refuse(call, failure),
    );
  }

  /** The session that a write belongs to if it is called now. One that owns no node has nothing to lose by ending. */
  get owningSessionId(): bigint | null {
    return this.budget.ledger.bindsWrites ? this.#owner.sessionId : null;
  }

  isLive(sessionId: bigint): boolean {
    return sessionId === this.#owner.sessionId && !this.#isBetweenSessions;
  }

  submit(call: Call, lane: Lane = 'ordinary'): void {
    const { connection } = this;
    call.lane = lane;
    keepContext(call);
    if (call.op.isWrite) call.ephemeralBytes = ephemeralBytesOf(call.op.opcode, call.request);
    const refusal = this.#closedBy ?? this.#refusalOf(call);
    if (refusal) {
      if (connection || !call.isBound) this.#refuse(call, refusal);
    } else if (
      connection &&
      this.backlog.isClearFor(lane) &&
      this.#hasRoom(connection, call) &&
      this.budget.fits(call)
    ) {
      this.#transmit(connection, call);
    } else if (connection || !call.isBound) this.#wait(call);
  }

  ping(): void {
    this.sampleSentAt = this.#settings.host.monotonic();
    this.#sendAhead(Call.onThisConnection(ping, null, ignore));
  }

  /** For a request that those behind it rely on. It waits for nothing, and a server that will not run it is left. */
  sendFirst<Request, Response>(op: Operation<Request, Response>, request: Request, done: Done<Response>): void {
    const answered: Done<Response> = (failure, response) => {
      if (failure?.code === 'THROTTLED') this.connection?.drop(`${op.name} failed: ${failure.reason}`);
      else done(failure, response);
    };
    this.#sendAhead(Call.onThisConnection(op, request, answered));
  }

  /** Watches go first, so that no later request can show a change whose event is still to come. */
  attach(connection: Connection, timeoutMs: number): void {
    connection.window.open(timeoutMs, this.#replyBytes);
    this.connection = connection;
    connection.listener = this;
    this.#isBetweenSessions = false;
    this.#hasAnsweredUser = false;
    this.sampleSentAt = connection.sentAt.monotonic;
    const restored = (failure: Failure | null): void => {
      if (failure) connection.drop(`the watches could not be restored: ${failure.reason}`);
    };
    const batchBytes = Math.min(this.#settings.maxRequestBytes, this.#unserved.maxBytes / 4);
    for (const call of restoreWatches(this.watches.paths, this.lastZxidSeen, batchBytes, restored)) {
      this.#transmit(connection, call);
    }
    if (this.#needsBarrier) {
      this.sendFirst(multi, BARRIER, () => {
        this.#needsBarrier = false;
      });
    }
    this.onAttach();
    this.watches.tellMissed();
    this.backlog.connected();
    this.room();
  }

  expire(): void {
    this.lastZxidSeen = 0n;
    this.#unserved.expired();
    this.leaseKeeper.lease.expired();
    this.budget.expired();
    this.#isBetweenSessions = true;
    this.#isSessionLocal = false;
    this.backlog.failWhere(({ sessionId }) => sessionId !== null, SESSION_ENDED);
  }

  /**
   * Calls in flight may still be answered. There is no lease left to protect, so those that only waited for its sake go
   * too. But the window's bytes still bound them, or the end of the session would be stuck behind them.
   */
  close(failure: Failure): void {
    this.#closedBy = failure;
    const { connection } = this;
    for (let call = this.backlog.peek(); call && connection; call = this.backlog.peek()) {
      if (connection.isCongested || !connection.window.hasSpareBytes || !(call.isBound || this.budget.fits(call)))
        break;
      this.backlog.take(call);
      if (!call.isBound) this.#transmit(connection, call);
    }
    this.backlog.failAll(failure);
  }

  room(): void {
    if (this.connection && !this.#closedBy) this.leaseKeeper.shakeHandsIfDue(this.connection);
    if (this.#repeats.isPending && this.connection?.window.isDrained) this.#repeat(this.connection);
    for (let call = this.backlog.peek(); call; call = this.backlog.peek()) {
      const { connection } = this;
      if (!connection || !this.#hasRoom(connection, call)) break;
      const fits = this.budget.fits(call);
      const refusal = fits ? null : this.budget.judge(call);
      if (!fits && !refusal) break;
      this.backlog.take(call);
      if (refusal) this.#refuse(call, refusal);
      else this.#transmit(connection, call);
    }
    this.budget.checkHalf();
  }

  event(type: ChangeType, path: string): void {
    if (type === 'deleted') this.budget.ledger.heardDeleted(path);
    if (!this.#closedBy) this.watches.dispatch(type, path);
  }

  reply(call: Call, headerFailure: Failure | null, response: unknown, zxid: bigint): void {
    const connection = this.connection as Connection;
    let failure = failureOf(call.op, headerFailure, response);
    const mayBeLocal = failure?.code === 'SESSION_EXPIRED' && failure.index !== undefined && call.ephemeralBytes > 0;
    if (mayBeLocal && this.#isSessionLocal) failure = asLocal(failure as Failure);
    this.#unserved.answered(call);
    // Not from setWatches: if the connection drops between two batches, the second must be replayed from the old zxid.
    if (zxid > this.lastZxidSeen && call.xid !== Xid.SET_WATCHES) this.lastZxidSeen = zxid;
    if (!call.isBound) this.#hasAnsweredUser = true;
    if (call.op.isWrite) this.budget.ledger.answered(call, failure, response);
    reportRequest(this.#settings, connection.server, call, failure);
    if (mayBeLocal && !this.#isSessionLocal && !this.#closedBy) {
      this.#askIfSessionIsLocal(call, failure as Failure);
      if (!call.isBound) return;
      failure = serverError(-127);
    }
    const verdict = call.isBound && !this.#closedBy ? this.#repeats.judge(call, failure) : 'deliver';
    if (verdict === 'repeat') connection.skipsBoundReads = true;
    if (verdict === 'disconnect') connection.drop('the server is overloaded, and ran requests out of their order');
    if (verdict !== 'deliver') return;
    // A reply that was too large to read has still set the watch, which now has to be removed.
    if (call.watch && failure?.code === 'PROTOCOL_ERROR')
      this.watches.answered(silentWatch(call.watch.kind, call.watch.path), null);
    else if (call.watch) this.watches.answered(call.watch, failure);
    if (failure) {
      this.#failed(connection, call, failure, zxid);
      return;
    }
    const sentAt = call.since as Instant;
    // If the lease's own syncs were samples, each would call for two more.
    if (call.lane !== 'ahead' || call.op !== sync) {
      this.sampleSentAt = Math.max(this.sampleSentAt, sentAt.monotonic);
      this.leaseKeeper.answered(sentAt, connection.readAt);
    }
    if (call.op.isWrite) this.leaseKeeper.wrote(sentAt, connection.readAt);
    if (!this.#closedBy || !call.isBound) call.done(null, response, zxid);
  }

  closed(failure: Failure, unanswered: Call[]): void {
    const connection = this.connection as Connection;
    this.connection = null;
    this.#replyBytes = connection.window.replyBytes;
    this.watches.disconnected();
    if (connection.wasHungUp) this.#unserved.hungUp(unanswered);
    if (this.#unserved.has(setWatches2.opcode)) this.watches.end('refused');
    this.leaseKeeper.disconnected();
    this.budget.disconnected();
    this.#repeats.take();
    // The session's own writes change nothing, or are repeated by whoever sent them.
    this.#needsBarrier ||= unanswered.some(({ op, lane }) => op.isWrite && lane !== 'ahead');
    const salvaged = this.#closedBy ? new Set<Call>() : salvageReads(unanswered, failure, this.#hasAnsweredUser);
    if (!this.#closedBy) this.backlog.disconnected(salvaged);
    this.#owner.dropped(connection, failure);

    for (const [index, call] of unanswered.entries()) {
      if (salvaged.has(call)) continue;
      // It is the close, and not the drop, that keeps a read from being sent again.
      const loss = (!call.op.isWrite && this.#closedBy) || lossOf(call, index, failure, connection.server);
      reportRequest(this.#settings, connection.server, call, loss);
      if (!call.isBound) call.done(loss, undefined);
    }
  }

  tick(connection: Connection, at: Instant): void {
    connection.tick();
    if (connection !== this.connection) return;
    connection.window.tick(this.#isAwaited(), at);
    this.leaseKeeper.tick(at);
    // Replies that were far larger than the window guessed cannot be called back. But they can be left behind.
    if (this.leaseKeeper.isStarved(at) && connection.window.hasReads) connection.close(STARVED);
    else this.room();
  }

  /** The session has a node that others may be waiting for. */
  #isAwaited(): boolean {
    return this.budget.ledger.mayOwnNodes;
  }

  #refusalOf({ op, sessionId }: Call): Failure | null {
    // A server without a quorum would refuse these out of turn.
    if (this.#settings.readOnly && (op.isWrite || op.opcode === sync.opcode)) return READ_ONLY;
    return sessionId === null || this.isLive(sessionId) ? null : SESSION_ENDED;
  }

  #hasRoom(connection: Connection, call: Call): boolean {
    const { window } = connection;
    if (this.#repeats.isPending) return false;
    if (isPassing(call)) return window.passing < (this.leaseKeeper.isInUse ? MAX_PASSING_UNDER_LEASE : MAX_PASSING);
    if (this.budget.isRecounting || connection.isCongested) return false;
    // Where one request is already too slow, the two round trips of a proof must not each wait for one.
    if (window.isSlow && this.leaseKeeper.isProving) return false;
    // A node that was made while its reply is stuck behind large reads would block its queue for all that time.
    return window.hasRoom(call, this.#isAwaited() || call.ephemeralBytes > 0);
  }

  #wait(call: Call): void {
    if (call.ephemeralBytes > 0) this.budget.createWaits();
    // Each reply moves the backlog on. But a create that does not fit may find nothing in flight.
    if (!this.budget.fits(call) && this.backlog.isClearFor(call.lane)) soon(() => this.room());
    this.backlog.add(call);
  }

  #repeat(connection: Connection): void {
    connection.skipsBoundReads = false;
    for (const call of this.#repeats.take()) {
      if (!call.isCancelled && !this.#closedBy) this.#transmit(connection, call);
      // Only now is the first attempt over, so that no removal of the watch can come in between.
      if (call.watch) this.watches.answered(call.watch, serverError(-127));
    }
  }

  /** For pings and probes, which are few and must not wait for room. */
  #sendAhead(call: Call): boolean {
    if (!this.connection || this.#closedBy || this.#refusalOf(call)) return false;
    call.lane = 'ahead';
    this.#transmit(this.connection, call);
    return true;
  }

  #failed(connection: Connection, call: Call, failure: Failure, zxid: bigint): void {
    if (failure.code === 'SESSION_CLOSED_REQUIRE_AUTH') this.#owner.refused(failure);
    const isUnknownOpcode = failure.code === 'UNIMPLEMENTED' && (zxid === -1n || call.op === setWatches2);
    if (isUnknownOpcode) this.#unserved.unknown(call.op.opcode);
    const isConnectionFault = call.isBound && CONNECTION_FAULTS.includes(failure.code);
    if (isConnectionFault && call.op.isWrite) this.#needsBarrier = true;
    if (!isConnectionFault && !(call.isBound && this.#closedBy)) call.done(failure, undefined);
    // Other listeners on the path of a failed addWatch may be counting on it. A reconnect sets all watches afresh.
    const isCountedOn = call.watch && isLasting(call.watch) && this.watches.paths.has(call.watch.path);
    if (isConnectionFault || isUnknownOpcode || isCountedOn) {
      connection.drop(`${call.op.name} failed: ${failure.reason}`);
    }
  }

  /**
   * A follower refuses a multi that makes an ephemeral node in a local session as if the session had expired. A multi
   * that makes none tells the two apart. A user's call is held until then. A recipe needs its replies in order, so its
   * request is repeated behind that question, like a throttled one.
   */
  #askIfSessionIsLocal(call: Call, failure: Failure): void {
    const done = (outcome: Failure | null): void => {
      this.#isSessionLocal ||= !outcome || outcome.code === 'NO_AUTH';
      if (!call.isBound) call.done(this.#isSessionLocal ? asLocal(failure) : failure, undefined);
    };
    this.#sendAhead((call.isBound ? Call.onThisConnection : Call.acrossReconnects)(multi, BARRIER, done));
  }

  #transmit(connection: Connection, call: Call): void {
    const refusal = this.#unserved.refusalOf(call, this.backlog.sizeOf);
    if (refusal) {
      this.#refuse(call, refusal);
      return;
    }
    if (call.watch) this.watches.prepare(call.watch, call.request as object);
    try {
      connection.send(call);
      if (call.op.isWrite) this.budget.ledger.sent(call);
    } catch (error) {
      const failure = tooLarge(error);
      if (call.watch) this.watches.answered(call.watch, failure);
      this.#refuse(call, failure);
    }
  }

  /** A recipe is in the middle of a step when it sends, so it never hears of a failure from inside its own call. */
  #refuse(call: Call, failure: Failure): void {
    const { connection } = this;
    if (!call.isBound) call.done(failure, undefined);
    else soon(() => connection === this.connection && !this.#closedBy && call.done(failure, undefined));
  }
}
