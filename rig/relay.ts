import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK, type ReservedPort, reservePort } from '../src/testing/ports.js';
import type { Direction } from './frames.js';
import { type Conditions, HEALTHY, Pipe } from './pipe.js';

export interface RelayOptions {
  /** How long to keep trying a target that refuses. Default 0: the client's connection is closed at once. */
  retryMs?: number;
  /** Changes the first chunk that each client sends. */
  rewriteGreeting?: (chunk: Buffer) => Buffer;
}

/** Sees one connection's chunks as they arrive, before any fault applies to them. */
export type Tap = (direction: Direction, chunk: Buffer) => void;

/** One client's connection and the onward one that belongs to it. */
export interface Link extends Record<Direction, Pipe> {
  readonly client: Socket;
  readonly server: Socket;
}

const BOTH: readonly Direction[] = ['toServer', 'toClient'];

// Without half-open sockets Node would answer a FIN by itself, even on a silent link.
const SOCKET_OPTIONS = { noDelay: true, allowHalfOpen: true };

/**
 * A faulty network between loopback ports, for any protocol. A fault applies to current and future connections
 * until `heal`, and in both directions unless one is named.
 */
export class Relay {
  readonly port: number;
  /** `127.0.0.1:port` */
  readonly address: string;
  /** Called for each new connection. */
  newTap: (() => Tap) | undefined;
  protected targetPort: number;
  protected readonly links = new Set<Link>();
  /** New connections wait for this before they go on to the target. */
  protected gate: Promise<unknown> | undefined;
  readonly #reserved: ReservedPort;
  readonly #options: RelayOptions;
  readonly #listener = createServer(SOCKET_OPTIONS, (client) => void this.#accept(client));
  readonly #sockets = new Set<Socket>();
  readonly #conditions = { toServer: { ...HEALTHY }, toClient: { ...HEALTHY } };
  #listening: Promise<unknown> | undefined;
  #accepted = 0;
  #stopped = false;

  constructor(reserved: ReservedPort, targetPort: number, options: RelayOptions = {}) {
    this.port = reserved.port;
    this.address = `${LOOPBACK}:${this.port}`;
    this.targetPort = targetPort;
    this.#reserved = reserved;
    this.#options = options;
  }

  /** How many connections have been accepted so far. */
  get connectionCount(): number {
    return this.#accepted;
  }

  /** Closes the current connections. New ones are accepted. */
  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Closes the current connections and the port, so that new ones are refused. */
  refuse(): void {
    this.#listener.close();
    this.#listening = undefined;
    this.cut();
  }

  /** A black hole: bytes and closes vanish, and sockets stay open. `heal` cuts the connections that lost any. */
  silence(direction?: Direction): void {
    this.#set({ silent: true }, direction);
  }

  /** Keeps bytes and closes back until `release`. Unlike `silence` it loses nothing. */
  hold(direction?: Direction): void {
    this.#set({ held: true }, direction);
  }

  release(direction?: Direction): void {
    this.#set({ held: false }, direction);
  }

  /** Delays each way by `delayMs`, keeping the order. */
  delay(delayMs: number, direction?: Direction): void {
    this.#set({ delayMs }, direction);
  }

  /** Limits each way to a bandwidth that all connections share. A sender that is faster feels back-pressure. */
  limit(bytesPerSecond: number, direction?: Direction): void {
    if (!(bytesPerSecond > 0)) throw new RangeError(`a bandwidth is above zero, not ${bytesPerSecond}`);
    this.#set({ bytesPerSecond }, direction);
  }

  /** Delivers at most `pieceSize` bytes in a write. */
  split(pieceSize: number, direction?: Direction): void {
    if (!(pieceSize >= 1)) throw new RangeError(`a piece has at least one byte, not ${pieceSize}`);
    this.#set({ pieceSize }, direction);
  }

  /** Sends new connections to another port. */
  retarget(targetPort: number): void {
    this.targetPort = targetPort;
  }

  /** Ends every fault at once. The promise tells when the port is open again after `refuse`. */
  async heal(): Promise<void> {
    if (this.#stopped) return;
    for (const { client, server, toServer, toClient } of this.links) {
      if (!toServer.broken && !toClient.broken) continue;
      client.destroy();
      server.destroy();
    }
    this.#set(HEALTHY);
    this.#listening ??= once(this.#listener.listen(this.port, LOOPBACK), 'listening');
    await this.#listening;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    const closed = [...this.#sockets].map(untilClosed);
    this.refuse();
    this.#reserved.release();
    await Promise.all(closed);
  }

  /** Returns the function that forwards a new connection's chunks. */
  protected forwarder(_connection: number): (link: Link, direction: Direction, chunk: Buffer) => void {
    let rewrite = this.#options.rewriteGreeting;
    return (link, direction, chunk) => {
      link[direction].send(rewrite && direction === 'toServer' ? rewrite(chunk) : chunk);
      if (direction === 'toServer') rewrite = undefined;
    };
  }

  #set(change: Partial<Conditions>, only?: Direction): void {
    for (const direction of only ? [only] : BOTH) {
      Object.assign(this.#conditions[direction], change);
      for (const link of this.links) link[direction].pump();
    }
  }

  async #accept(client: Socket): Promise<void> {
    const tap = this.newTap?.();
    const pass = this.forwarder(this.#accepted++);
    const forward: typeof pass = (link, direction, chunk) => {
      tap?.(direction, chunk);
      pass(link, direction, chunk);
    };
    const clientClosed = this.#track(client);
    await this.gate;
    const giveUpAt = performance.now() + (this.#options.retryMs ?? 0);
    while (!client.destroyed) {
      const server = connect({ port: this.targetPort, host: LOOPBACK, ...SOCKET_OPTIONS });
      const serverClosed = this.#track(server);
      await Promise.race([new Promise((resolve) => server.once('connect', resolve)), serverClosed]);
      if (server.destroyed && performance.now() < giveUpAt) {
        await sleep(25);
        continue;
      }
      const { toServer, toClient } = this.#conditions;
      const link: Link = {
        client,
        server,
        toServer: new Pipe(client, server, toServer, (chunk) => forward(link, 'toServer', chunk)),
        toClient: new Pipe(server, client, toClient, (chunk) => forward(link, 'toClient', chunk)),
      };
      this.links.add(link);
      await Promise.all([clientClosed, serverClosed]);
      this.links.delete(link);
    }
  }

  async #track(socket: Socket): Promise<void> {
    socket.on('error', () => {}); // 'close' follows, and the pipe passes that on.
    this.#sockets.add(socket);
    await untilClosed(socket);
    this.#sockets.delete(socket);
  }
}

function untilClosed(socket: Socket): Promise<unknown> {
  return new Promise((resolve) => socket.once('close', resolve));
}

/** A proxy that does not look into the bytes: for TLS and for the links between servers. */
export async function startRelay(targetPort: number, options?: RelayOptions): Promise<Relay> {
  const relay = new Relay(await reservePort(), targetPort, options);
  await relay.heal();
  return relay;
}
