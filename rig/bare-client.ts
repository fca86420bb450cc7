import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { int, sized } from './bytes.js';
import { frameSplitter, Op } from './frames.js';
import { handshake, type Session, sessionOf } from './session.js';

export const EPHEMERAL = 1;
export const SEQUENTIAL = 2;
export const NO_NODE = -101;

const OPEN_ACL = [int(1), int(31), sized('world'), sized('anyone')];

/** Just enough of a client to test the rig without the library that the rig is there to test. */
export class BareClient {
  session: Session | undefined;
  readonly closed: Promise<unknown>;
  readonly chunks: Buffer[] = [];
  readonly #waiting: ((frame: Buffer | undefined) => void)[] = [];
  #xid = 0;

  constructor(readonly socket: Socket) {
    const split = frameSplitter();
    socket.on('error', () => {});
    socket.on('data', (chunk) => {
      this.chunks.push(chunk);
      for (const frame of split(chunk)) if (frame.readInt32BE(4) !== -1) this.#waiting.shift()?.(frame);
    });
    this.closed = new Promise((resolve) => socket.on('close', resolve));
  }

  static async open(port: number, session?: Partial<Session>): Promise<BareClient> {
    const client = new BareClient(connect({ port, host: '127.0.0.1', noDelay: true }));
    await once(client.socket, 'connect');
    return client.greet(session);
  }

  async greet(session?: Partial<Session>): Promise<this> {
    const reply = await this.#exchange(handshake(session));
    this.session = reply && sessionOf(reply);
    return this;
  }

  /** The reply's error code and body, or 'closed' if the connection ends first. */
  async request(opcode: number, ...body: Buffer[]) {
    const reply = await this.#exchange(sized(int(opcode === Op.ping ? -2 : ++this.#xid), int(opcode), ...body));
    return reply ? { err: reply.readInt32BE(16), body: reply.subarray(20) } : 'closed';
  }

  /** The created path, an error code or 'closed'. */
  async create(path: string, flags = 0, opcode: number = Op.create, ...rest: Buffer[]) {
    const reply = await this.request(opcode, sized(path), sized(), ...OPEN_ACL, int(flags), ...rest);
    return reply === 'closed' ? reply : reply.err || reply.body.toString('utf8', 4, 4 + reply.body.readInt32BE(0));
  }

  async exists(path: string, watch = false) {
    const reply = await this.request(Op.exists, sized(path), Buffer.of(Number(watch)));
    return reply === 'closed' ? reply : reply.err !== NO_NODE;
  }

  #exchange(frame: Buffer): Promise<Buffer | undefined> {
    this.socket.write(frame);
    const reply = new Promise<Buffer | undefined>((resolve) => this.#waiting.push(resolve));
    return Promise.race([reply, this.closed.then(() => undefined)]);
  }
}
