import { randomInt } from 'node:crypto';
import { isIP, type Socket, connect as tcpConnect } from 'node:net';
import { connect as tlsConnect } from 'node:tls';
import { type Endpoint, formatEndpoint } from '../../client/connect-string.js';
import { toError } from '../../client/errors.js';
import type { Settings } from '../../client/options.js';
import { credentialsFor, startLogin, takeStep } from '../../client/session/credentials.js';
import { serverError } from '../../protocol/error-codes.js';
import { FrameSplitter } from '../../protocol/frames.js';
import { connectRequest } from '../../protocol/handshake.js';
import { replyHeader, writeRequest, Xid } from '../../protocol/headers.js';
import * as op from '../../protocol/operations.js';
import type { Reader } from '../../protocol/reader.js';
import { Writer } from '../../protocol/writer.js';

const readBuffer = Buffer.allocUnsafeSlow(64 * 1024);
const CLOSE_TIMEOUT_MS = 3000;

/** A session with no client around it: no queue, watch table, lease, pings or reconnects. */
export class BareSocket {
  /** Gets the time of the read that brought a watch event, taken before any of it was decoded. */
  onEvent: (readAt: number) => void = () => {};
  /** Rejects when the socket closes. */
  readonly lost: Promise<never>;
  readonly #socket: Socket;
  readonly #writer = new Writer();
  readonly #expected: ((frame: Reader) => void)[] = [];
  #isOpen = false;

  /** Tries each server once, from a random one on. */
  static async open(settings: Settings): Promise<BareSocket> {
    const { endpoints } = settings;
    const first = randomInt(endpoints.length);
    for (let tried = 1; ; tried++) {
      const endpoint = endpoints[(first + tried) % endpoints.length] as Endpoint;
      const fresh = await credentialsFor(settings, endpoint);
      const socket = new BareSocket(endpoint, fresh);
      const timer = setTimeout(() => socket.#giveUp(), settings.connectTimeoutMs / endpoints.length);
      try {
        await Promise.race([socket.#greet(fresh, endpoint), socket.lost]);
        return socket;
      } catch (error) {
        socket.#giveUp();
        if (tried === endpoints.length) throw error;
      } finally {
        clearTimeout(timer);
      }
    }
  }

  private constructor(endpoint: Endpoint, { tls, maxResponseBytes, sessionTimeoutMs }: Settings) {
    let readAt = 0;
    const frames = new FrameSplitter(maxResponseBytes, (frame) => {
      if (this.#isOpen && frame.bytes.readInt32BE(frame.offset) === Xid.EVENT) this.onEvent(readAt);
      else this.#expected.shift()?.(frame);
    });
    const callback = (length: number): boolean => {
      readAt = performance.now();
      try {
        frames.push(readBuffer, length);
      } catch (error) {
        this.#socket.destroy(error as Error);
      }
      return true;
    };
    const target = { ...endpoint, onread: { buffer: readBuffer, callback } };
    const servername = isIP(endpoint.host) ? undefined : endpoint.host;
    this.#socket = (tls ? tlsConnect({ servername, ...tls, ...target }) : tcpConnect(target)).setNoDelay(true);
    this.#socket.setTimeout(sessionTimeoutMs, () => this.#giveUp());
    this.lost = new Promise((_, reject) => {
      const lose = (reason: string): void =>
        reject(toError({ code: 'CONNECTION_LOSS', reason }, `the floor's socket to ${formatEndpoint(endpoint)}`));
      this.#socket.on('error', (error) => lose(error.message)).on('close', () => lose('the server closed it'));
    });
  }

  /** Builds the request's bytes now. `send` only writes them. */
  prepare<Request, Response>(
    operation: op.Operation<Request, Response>,
    request: Request,
  ): { send(): void; reply: Promise<Response> } {
    // Replies come in order and the server only echoes the xid, so one number serves for all.
    writeRequest(this.#writer, operation.xid || 1, operation, request);
    const bytes = this.#writer.take();
    const reply = new Promise<Response>((resolve, reject) => {
      this.#expected.push((frame) => {
        const { err } = replyHeader.read(frame);
        if (err === 0) resolve(operation.response.read(frame));
        else reject(toError(serverError(err), `the floor's ${operation.name}`));
      });
    });
    return { send: () => void this.#socket.write(bytes), reply };
  }

  call<Request, Response>(operation: op.Operation<Request, Response>, request: Request): Promise<Response> {
    const { send, reply } = this.prepare(operation, request);
    send();
    return reply;
  }

  async close(): Promise<void> {
    const timer = setTimeout(() => this.#giveUp(), CLOSE_TIMEOUT_MS);
    await Promise.race([this.call(op.closeSession, null), this.lost]).catch(() => {});
    clearTimeout(timer);
    this.#socket.destroy();
  }

  #giveUp(): void {
    this.#socket.destroy(new Error('no answer'));
  }

  async #greet({ sessionTimeoutMs, sasl, auth }: Settings, endpoint: Endpoint): Promise<void> {
    const fresh = { protocolVersion: 0, lastZxidSeen: 0n, sessionId: 0n, passwd: Buffer.alloc(16), readOnly: false };
    this.#writer.beginFrame();
    connectRequest.write(this.#writer, { ...fresh, timeOut: sessionTimeoutMs });
    this.#writer.endFrame();
    this.#socket.write(this.#writer.take());
    await new Promise((resolve) => this.#expected.push(resolve));
    this.#isOpen = true;
    if (sasl) {
      const { mechanism, firstToken } = await startLogin(sasl, endpoint);
      let token: Uint8Array | null = firstToken ?? Buffer.alloc(0);
      while (token) {
        const reply: { token: Buffer | null } = await this.call(op.sasl, { token: Buffer.from(token) });
        token = reply.token && !mechanism.isComplete ? await takeStep(mechanism, reply.token) : null;
      }
    }
    for (const entry of auth) await this.call(op.auth, { type: 0, ...entry });
  }
}
