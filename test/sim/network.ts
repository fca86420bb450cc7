// TCP between a client and a server: in order, late, slow or cut, but never with a hole in it.

import { Op } from '../../rig/frames.js';
import type { Random } from '../../rig/random.js';
import type { Wire, WireListener } from '../../src/client/session/host.js';
import { OPERATIONS } from '../../src/protocol/catalog.js';
import type { Clock } from './clock.js';
import { type EventLoop, Phase } from './event-loop.js';
import { HANDSHAKE, type Peer, ServerConnection } from './model/connection.js';
import type { Server } from './model/server.js';

export type Direction = 'toServer' | 'toClient';

/** One direction of a client's network. */
export class Lane {
  /** Nothing passes before this moment. */
  heldUntil = 0;
  delayMs = 0;
  bytesPerMs = Infinity;
}

/** Of one frame. */
const MAX_PIECES = 200;
const CREATES: number[] = [Op.create, Op.create2, Op.multi];

/** The state of the network between one client and all servers. */
export class Route {
  latencyMs = 0.2;
  readonly toServer = new Lane();
  readonly toClient = new Lane();
  /** The most that one packet carries to the client. */
  pieceBytes = 64 * 1024;
  /** What the kernel takes before a write has to wait in the process. */
  sendBufferBytes = 64 * 1024;
  /** The latest one. */
  socket: Socket | undefined;
  openSockets = 0;
  /** Every address leads here, as behind a balancer with one server left. */
  forcedServer: Server | undefined;
  /** Nothing passes to or from it, and nobody is told. */
  darkServer: Server | undefined;
  /** Connections are refused until then. */
  refusesUntil = 0;
  /** A connection has ended while the client had not read the answer to a create or a multi. */
  hasLostCreate = false;
  /** The same for any write. */
  hasLostWrite = false;
  /** Called before a frame sets out, so that a fault can take that very frame. */
  onFrame: ((direction: Direction, opcode: number) => void) | undefined;
  /** Called once the client has read that a node is gone. */
  onDeletionRead: ((path: string, czxid: bigint, sentAt: number) => void) | undefined;
  /** Replaces the next frame to the client. */
  spoil: ((frame: Buffer) => Buffer) | undefined;
}

interface Surroundings {
  readonly name: string;
  readonly clock: Clock;
  readonly random: Random;
  readonly loop: EventLoop;
  readonly route: Route;
}

/** One direction of one socket. */
class Stream {
  isSevered = false;
  /** When the last byte so far will have left the sender, and when it will have arrived. */
  sentAt = 0;
  arrivesAt = 0;
}

export class Socket implements Wire, Peer {
  readonly localAddress: string;
  readonly distrustsServer = false;
  readonly name: string;
  readonly server: Server;
  isAbandoned = false;
  /** Nothing can be read from a garbled frame, or from those behind it. */
  #isGarbled = false;
  readonly #around: Surroundings;
  readonly #listener: WireListener;
  readonly connection: ServerConnection;
  readonly #streams = { toServer: new Stream(), toClient: new Stream() };
  #unread: Buffer[] = [];
  #unsentBytes = 0;
  #hasWritten = false;
  /** The xids of the latest create or multi, of the latest write, and of the latest replies to have arrived and to have been read. */
  readonly #xids = { create: 0, write: 0, arrived: 0, read: 0 };

  constructor(around: Surroundings, server: Server, listener: WireListener) {
    this.name = around.name;
    this.localAddress = around.name;
    this.server = server;
    this.#around = around;
    this.#listener = listener;
    this.connection = new ServerConnection(server, this);
    around.route.socket = this;
    around.route.openSockets++;
    // TCP's own handshake.
    this.#streams.toServer.sentAt = around.clock.now + 2 * around.route.latencyMs;
    if (around.clock.now < around.route.refusesUntil) this.cut();
  }

  // The client's end.

  /** A client writes whole frames. */
  write(bytes: Buffer): boolean {
    const { clock, route, loop } = this.#around;
    const stream = this.#streams.toServer;
    const sentAt = clock.now;
    if (stream.sentAt <= clock.now) this.#unsentBytes = 0;
    for (let at = 0; at < bytes.length; ) {
      const [start, end] = [at + 4, at + 4 + bytes.readInt32BE(at)];
      const opcode = this.#hasWritten ? bytes.readInt32BE(start + 4) : HANDSHAKE;
      if (CREATES.includes(opcode)) this.#xids.create = bytes.readInt32BE(start);
      if (OPERATIONS.get(opcode)?.isWrite) this.#xids.write = bytes.readInt32BE(start);
      route.onFrame?.('toServer', opcode);
      this.#hasWritten = true;
      this.#transmit('toServer', end - at, () => this.connection.receive(bytes, start, end, sentAt));
      at = end;
    }
    if (stream.sentAt <= clock.now) return true;
    const { bytesPerMs } = route.toServer;
    const roomAt = Math.max(route.toServer.heldUntil, stream.sentAt - route.sendBufferBytes / bytesPerMs);
    this.#unsentBytes += bytes.length;
    if (this.#unsentBytes <= route.sendBufferBytes || roomAt <= clock.now) return true;
    clock.at(roomAt, () => loop.post(Phase.SOCKETS, () => this.isAbandoned || this.#listener.drained()));
    return false;
  }

  /** What was written before still arrives. */
  destroy(): void {
    if (this.isAbandoned) return;
    this.isAbandoned = true;
    this.#around.route.openSockets--;
    if (this.#xids.create > this.#xids.read) this.#around.route.hasLostCreate = true;
    if (this.#xids.write > this.#xids.read) this.#around.route.hasLostWrite = true;
    this.#around.clock.note?.(this.name, `closes its socket to ${this.server.name}`);
    this.#transmit('toServer', 0, () => this.connection.close());
  }

  // The server's end.

  send(frame: Buffer, opcode: number): void {
    const { route } = this.#around;
    if (this.isAbandoned) return;
    route.onFrame?.('toClient', opcode);
    const bytes = route.spoil?.(frame) ?? frame;
    this.#isGarbled ||= bytes !== frame;
    // A megabyte in pieces of three bytes would use up a run's steps.
    const pieceBytes = Math.max(route.pieceBytes, Math.ceil(bytes.length / MAX_PIECES));
    for (let at = 0; at < bytes.length; at += pieceBytes) {
      const piece = bytes.length <= pieceBytes ? bytes : bytes.subarray(at, at + pieceBytes);
      const isWhole = bytes === frame && opcode > 0 && at + pieceBytes >= bytes.length;
      this.#transmit('toClient', piece.length, () => this.#arrive(piece, isWhole ? frame.readInt32BE(4) : 0));
    }
  }

  toldOfDeletion(path: string, czxid: bigint): void {
    const { route, loop, clock } = this.#around;
    const sentAt = clock.now;
    const report = (): void => {
      if (this.#unread.length > 0) loop.post(Phase.SOCKETS, report);
      else if (!this.isAbandoned) route.onDeletionRead?.(path, czxid, sentAt);
    };
    if (!this.#streams.toClient.isSevered && !this.#isGarbled) clock.at(this.#streams.toClient.arrivesAt, report);
  }

  hangUp(): void {
    this.#transmit('toClient', 0, () => this.#tellClosed());
  }

  // Faults.

  /** Nothing more passes, and neither end is told. */
  sever(direction: Direction): void {
    this.#streams[direction].isSevered = true;
  }

  /** Both ends are told, after what is already on its way. */
  cut(): void {
    this.#transmit('toServer', 0, () => this.connection.close());
    this.#streams.toClient.isSevered = false;
    this.hangUp();
    this.sever('toServer');
    this.sever('toClient');
  }

  /** The client is told at once that the socket is closed. What it is writing reaches the server much later. */
  strand(delayMs: number): void {
    this.hangUp();
    this.sever('toClient');
    const stream = this.#streams.toServer;
    stream.arrivesAt = Math.max(stream.arrivesAt, this.#around.clock.now + delayMs);
  }

  #transmit(direction: Direction, length: number, arrive: () => void): void {
    const { clock, route, random } = this.#around;
    const [lane, stream] = [route[direction], this.#streams[direction]];
    if (stream.isSevered || route.darkServer === this.server) return;
    stream.sentAt = Math.max(stream.sentAt, clock.now, lane.heldUntil) + length / lane.bytesPerMs;
    const earliest = stream.sentAt + lane.delayMs + route.latencyMs;
    // Frames that follow each other closely share a packet.
    if (earliest > stream.arrivesAt) stream.arrivesAt = earliest + random.next() * route.latencyMs * 0.5;
    clock.at(stream.arrivesAt, arrive);
  }

  #arrive(piece: Buffer, xid: number): void {
    if (xid > 0) this.#xids.arrived = xid;
    if (this.#unread.push(piece) === 1) this.#around.loop.post(Phase.SOCKETS, this.#read);
  }

  readonly #read = (): void => {
    const { route, loop } = this.#around;
    const unread = this.#unread;
    let count = 1;
    for (let length = 0; count < unread.length; count++) {
      length += (unread[count - 1] as Buffer).length;
      if (length >= route.pieceBytes) break;
    }
    const chunk = count === 1 ? (unread[0] as Buffer) : Buffer.concat(unread.slice(0, count));
    this.#unread = unread.slice(count);
    // Node reads a socket until it is empty, and runs the promise jobs after each chunk.
    if (this.#unread.length > 0) loop.postFirst(this.#read);
    if (!this.isAbandoned) this.#listener.data(chunk, chunk.length);
    if (this.#unread.length === 0) this.#xids.read = this.#xids.arrived;
  };

  #tellClosed(): void {
    this.#around.loop.post(Phase.SOCKETS, () => {
      if (this.#unread.length > 0) this.#tellClosed();
      else if (!this.isAbandoned) this.#listener.closed('the server closed the connection');
    });
  }
}
