// One term of a leader: it orders the writes, commits what a quorum has, and is the only judge of sessions.
import { closeSession } from '../../../src/protocol/operations.js';
import type { Entry, Server } from './server.js';
import { CREATE_SESSION, Err, type Session, type Write } from './tree.js';

interface Tracked {
  expiresAt: number;
  /** The server that may forward its writes. The first to do so, after an election. */
  owner: Server | null;
}

export class Leader {
  readonly #server: Server;
  readonly #sessions = new Map<Session, Tracked>();
  /** Each waits for the log to be committed up to its length. */
  #syncs: { length: number; done: () => void }[] = [];
  #zxid: bigint;
  /** How much of the log is on the leader's own disk. */
  #logged: number;

  /** Every session gets a fresh timeout. */
  constructor(server: Server) {
    this.#server = server;
    this.#zxid = BigInt(server.epoch) << 32n;
    this.#logged = server.log.length;
    for (const session of server.tree.sessions.keys()) this.#track(session, null);
  }

  touch(session: Session): void {
    const tracked = this.#sessions.get(session);
    if (tracked) tracked.expiresAt = this.#server.cluster.clock.now + session.timeoutMs;
  }

  /** The earliest moment at which it may end the session, if it hears no more of it. */
  deadlineOf(session: Session): number | undefined {
    return this.#sessions.get(session)?.expiresAt;
  }

  /** Moves the session to that server. False if it has ended. */
  revalidate(session: Session, owner: Server): boolean {
    if (this.#sessions.has(session)) this.#track(session, owner);
    return this.#sessions.has(session);
  }

  /** Runs once a tick, so a session ends up to a tick after its timeout. */
  expireSessions(): void {
    const { clock } = this.#server.cluster;
    for (const [session, { expiresAt }] of this.#sessions) {
      if (expiresAt > clock.now) continue;
      clock.note?.(this.#server.name, `finds that session ${session.id} of ${session.name} has timed out`);
      this.propose(
        { session, opcode: closeSession.opcode, request: null, isOutside: false, isExpiry: true },
        null,
        null,
      );
    }
  }

  /** No quorum is asked. */
  sync(done: () => void): void {
    const { log, applied } = this.#server;
    if (applied === log.length) done();
    else this.#syncs.push({ length: log.length, done });
  }

  /** A forwarded write does not touch its session. */
  propose(write: Write, origin: Server | null, done: Entry['done'], reporter = origin): void {
    const server = this.#server;
    const { clock, config } = server.cluster;
    const err = this.#admit(write, reporter);
    const entry = { write, zxid: ++this.#zxid, time: Math.floor(clock.now), err, origin, done };
    const length = server.log.push(entry);
    for (const link of server.downlinks) {
      link.send('down', () => {
        link.child.log.push(entry);
        const acknowledge = (): void =>
          link.send('up', () => {
            link.acknowledged = Math.max(link.acknowledged, length);
            this.commit();
          });
        if (clock.now < server.cluster.logsStalledUntil) clock.at(server.cluster.logsStalledUntil, acknowledge);
        else acknowledge();
      });
    }
    if (config.voters > 1) this.#logged = length;
    else {
      clock.at(Math.max(clock.now + config.peerLatencyMs, server.cluster.logsStalledUntil), () => {
        this.#logged = length;
        this.commit();
      });
    }
  }

  /** With at most three voters, a quorum is the leader and its most advanced follower. */
  commit(): void {
    const server = this.#server;
    let confirmed = server.cluster.config.voters === 1 ? this.#logged : 0;
    for (const { acknowledged } of server.downlinks) confirmed = Math.max(confirmed, acknowledged);
    while (server.leader === this && server.applied < confirmed) {
      const length = server.applied + 1;
      for (const link of server.downlinks) link.send('down', () => link.child.applyThrough(length));
      server.applyThrough(length);
      while (this.#syncs[0]?.length === length) this.#syncs.shift()?.done();
    }
  }

  #admit({ session, opcode, isOutside }: Write, origin: Server | null): number {
    if (opcode === CREATE_SESSION) this.#track(session, origin);
    else if (opcode === closeSession.opcode) this.#sessions.delete(session);
    else if (!isOutside) {
      const tracked = this.#sessions.get(session);
      if (!tracked) return Err.SESSION_EXPIRED;
      tracked.owner ??= origin;
      if (tracked.owner !== origin) return Err.SESSION_MOVED;
    }
    return 0;
  }

  #track(session: Session, owner: Server | null): void {
    this.#sessions.set(session, { expiresAt: this.#server.cluster.clock.now + session.timeoutMs, owner });
  }
}
