import { once } from 'node:events';
import { connect, createServer, isIP, type Socket } from 'node:net';
import { finished, Transform } from 'node:stream';
import { connect as connectTls, type SecureContext } from 'node:tls';
import { type Endpoint, formatEndpoint } from '../../client/connect-string.js';
import { warn } from '../terminal.js';
import { type DecodedFrame, Decoder, type Direction } from './decoder.js';

export interface Upstream {
  readonly endpoints: readonly Endpoint[];
  readonly connectTimeoutMs: number;
  /** Asked for each attempt, since certificates are renewed. */
  readonly newSecureContext: (() => SecureContext) | undefined;
}

/** Is told what happens on each connection. They are numbered from 1. */
export interface Observer {
  opened(connection: number, client: string, server: string): void;
  /** The fields' bytes are only valid during the call. */
  frame(connection: number, frame: DecodedFrame): void;
  closed(connection: number, by: 'client' | 'server'): void;
}

/** Half-open, since `echo ruok | nc` closes its side before the answer comes. */
const SOCKET_OPTIONS = { noDelay: true, allowHalfOpen: true };

/**
 * Passes on every byte as it came, and tells its observers what it makes of them. TLS is only towards the server, which
 * therefore sees the tracer's certificate for every client.
 */
export class Tracer {
  readonly listener = createServer(SOCKET_OPTIONS, (client) => void this.#accept(client));
  readonly #upstream: Upstream;
  readonly #observers: readonly Observer[];
  readonly #sockets = new Set<Socket>();
  #connections = 0;
  /** Moves on at each failure, so that a server that is down delays only one client. */
  #preferred = 0;
  #drained: Promise<unknown> | undefined;

  constructor(upstream: Upstream, observers: readonly Observer[]) {
    this.#upstream = upstream;
    this.#observers = observers;
  }

  close(): void {
    this.listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #accept(client: Socket): Promise<void> {
    const { remoteAddress: host = '', remotePort: port = 0 } = client;
    const isOwn = (s: Socket): boolean => s.localPort === port && host.endsWith(s.localAddress ?? '?');
    if ([...this.#sockets].some(isOwn)) {
      warn('--server leads back to this tracer: give it the address of ZooKeeper');
      client.destroy();
      return;
    }
    const id = ++this.#connections;
    this.#track(client);
    const dialed = await this.#dial(client);
    if (!dialed) {
      client.destroy();
      return;
    }
    const [server, address] = dialed;
    for (const observer of this.#observers) observer.opened(id, formatEndpoint({ host, port }), address);
    let isOpen = true;
    const closedBy = (side: 'client' | 'server') => (): void => {
      if (isOpen && this.listener.listening) for (const observer of this.#observers) observer.closed(id, side);
      isOpen = false;
    };
    finished(client, { writable: false }, closedBy('client'));
    finished(server, { writable: false }, closedBy('server'));
    const decoder = new Decoder();
    join(client, this.#tap(decoder, 'toServer', id), server);
    join(server, this.#tap(decoder, 'toClient', id), client);
  }

  async #dial(client: Socket): Promise<[Socket, string] | undefined> {
    const { endpoints, connectTimeoutMs, newSecureContext } = this.#upstream;
    const first = this.#preferred;
    for (let index = first; index < first + endpoints.length && !client.destroyed; index++) {
      const endpoint = endpoints[index % endpoints.length] as Endpoint;
      const options = { ...endpoint, ...SOCKET_OPTIONS };
      const servername = isIP(endpoint.host) ? undefined : endpoint.host;
      const secureContext = newSecureContext?.();
      const server = secureContext ? connectTls({ ...options, secureContext, servername }) : connect(options);
      this.#track(server.setNoDelay());
      try {
        const signal = AbortSignal.timeout(Math.ceil(connectTimeoutMs / endpoints.length));
        await once(server, secureContext ? 'secureConnect' : 'connect', { signal });
        // A server without a quorum accepts, and hangs up without a word.
        server.once('close', () => {
          if (server.bytesRead === 0) this.#preferred = index + 1;
        });
        return [server, formatEndpoint(endpoint)];
      } catch (error) {
        server.destroy();
        this.#preferred = index + 1;
        const { name, message } = error as Error;
        warn(
          `cannot reach ${formatEndpoint(endpoint)}: ${name === 'AbortError' ? 'no answer in time' : message || name}`,
        );
      }
    }
    return undefined;
  }

  /** Takes no more while stdout is behind, so a slow reader slows the traffic and fills no memory. */
  #tap(decoder: Decoder, direction: Direction, id: number): Transform {
    const tap = new Transform({
      transform: (chunk: Buffer, _, done): void => {
        const arrivedAt = performance.now();
        tap.push(chunk);
        for (const frame of decoder.push(direction, chunk, arrivedAt))
          for (const observer of this.#observers) observer.frame(id, frame);
        if (process.stdout.writableNeedDrain) void this.#untilDrained().then(() => done());
        else done();
      },
    });
    return tap;
  }

  #untilDrained(): Promise<unknown> {
    this.#drained ??= new Promise((resolve) => process.stdout.once('drain', resolve)).finally(() => {
      this.#drained = undefined;
    });
    return this.#drained;
  }

  #track(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on('error', () => {}).once('close', () => this.#sockets.delete(socket));
  }
}

/** When `from` closes, even by a reset, what it had sent is still delivered before `to` is closed. */
function join(from: Socket, tap: Transform, to: Socket): void {
  from.pipe(tap).pipe(to);
  finished(from, () => {
    from.unpipe(tap);
    tap.end();
    finished(to, { readable: false }, () => to.destroy());
  });
}
