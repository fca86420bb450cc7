// A server's side of one client connection: bytes in, bytes out, and replies in the order of the requests.
import { OPERATIONS } from '../../../src/protocol/catalog.js';
import { watcherEvent } from '../../../src/protocol/events.js';
import { connectRequest, connectResponse } from '../../../src/protocol/handshake.js';
import { replyHeader, requestHeader, Xid } from '../../../src/protocol/headers.js';
import type { MultiEntry } from '../../../src/protocol/multi.js';
import { closeSession, createContainer, type Operation, ping, sync } from '../../../src/protocol/operations.js';
import { Reader } from '../../../src/protocol/reader.js';
import type { Codec } from '../../../src/protocol/records.js';
import { Writer } from '../../../src/protocol/writer.js';
import { describeEvent, describeReply, describeRequest } from './describe.js';
import { read } from './reads.js';
import type { Server } from './server.js';
import { CREATE_SESSION, Err, EventType, type Node, type Session } from './tree.js';
import { Watches } from './watches.js';

/** What stands for an opcode in the frames that have none. */
export const HANDSHAKE = CREATE_SESSION;
export const EVENT = 0;
const MAX_REQUEST_BYTES = 0xfffff;
const SYNC_CONNECTED = 3;
const PASSWORD = Buffer.alloc(16, 7);
const writer = new Writer();
const reader = new Reader(Buffer.alloc(0));

export interface Peer {
  readonly name: string;
  /** The client has closed its end, though the server may never learn of it. */
  readonly isAbandoned?: boolean;
  /** `opcode` is that of the request that the frame answers. */
  send(frame: Buffer, opcode: number): void;
  hangUp(): void;
  /** The frame just sent says that this node is gone. */
  toldOfDeletion?(path: string, czxid: bigint): void;
}

interface Pending {
  readonly xid: number;
  readonly operation: Operation<unknown, unknown>;
  readonly request: unknown;
  /** A read is run when it reaches the head of the queue. Anything else waits there for the leader. */
  state: 'read' | 'forwarded' | 'done';
  result: unknown;
}

export class ServerConnection {
  session: Session | undefined;
  readonly watches = new Watches((type, path, node) => this.#notify(type, path, node));
  /** Whether each of the next requests is to be throttled. */
  readonly throttles: boolean[] = [];
  readonly #server: Server;
  readonly peer: Peer;
  readonly #queue: Pending[] = [];
  #openedAt = 0;
  #phase: 'new' | 'greeting' | 'open' | 'closed' = 'new';

  constructor(server: Server, peer: Peer) {
    this.#server = server;
    this.peer = peer;
  }

  /** One frame, without its length. */
  receive(bytes: Buffer, start: number, end: number, sentAt?: number): void {
    reader.reset(bytes, start, end);
    if (this.#phase === 'new') this.#greet();
    else if (this.#phase !== 'open' || end - start > MAX_REQUEST_BYTES) this.close();
    else this.#accept(this.session as Session, sentAt);
  }

  /** Writes that have been forwarded go on. */
  close(): void {
    if (this.#phase === 'closed') return;
    this.#phase = 'closed';
    this.#server.connections.delete(this);
    this.#note?.('the connection ends');
    this.peer.hangUp();
  }

  #greet(): void {
    const server = this.#server;
    const { sessionId, lastZxidSeen, timeOut } = connectRequest.read(reader);
    this.#phase = 'greeting';
    if (!server.isServing || lastZxidSeen > server.zxid) {
      this.close();
      return;
    }
    const session =
      sessionId === 0n ? server.cluster.newSession(this.peer.name, timeOut) : server.cluster.find(sessionId);
    for (const other of server.connections) if (other.session === session) other.close();
    server.connections.add(this);
    this.session = session;
    if (!session) this.#welcome(undefined);
    else if (sessionId !== 0n) server.revalidate(session, (isLive) => this.#welcome(isLive ? session : undefined));
    else
      server.submit({ session, opcode: CREATE_SESSION, request: null, isOutside: false }, () => this.#welcome(session));
  }

  #welcome(session: Session | undefined): void {
    if (this.#phase === 'closed') return;
    this.#phase = 'open';
    this.#openedAt = this.#server.cluster.clock.now;
    this.#note?.(session ? `session ${session.id} is open` : 'the session has expired');
    writer.beginFrame();
    connectResponse.write(writer, {
      protocolVersion: 0,
      timeOut: session?.timeoutMs ?? 0,
      sessionId: session?.id ?? 0n,
      passwd: session ? PASSWORD : Buffer.alloc(16),
      readOnly: false,
    });
    writer.endFrame();
    this.peer.send(writer.take(), HANDSHAKE);
    if (!session) this.close();
  }

  #accept(session: Session, sentAt: number | undefined): void {
    const server = this.#server;
    const { xid, type: opcode } = requestHeader.read(reader);
    const operation = OPERATIONS.get(opcode);
    if (!operation) throw new Error(`the model does not know the opcode ${opcode}`);
    const request = operation.request.read(reader);
    const pending: Pending = { xid, operation, request, state: 'forwarded', result: null };
    this.#note?.(`gets ${describeRequest(xid, operation, request)}`);
    server.touch(session);
    this.#queue.push(pending);
    const done = (result: unknown): void => {
      pending.state = 'done';
      pending.result = result;
      this.#answer();
    };
    const { onContainer } = server.cluster;
    const opcodes = (request as { ops?: MultiEntry[] } | null)?.ops?.map(({ type }) => type) ?? [opcode];
    if (onContainer === 'refuse' && operation === createContainer) done(Err.UNIMPLEMENTED);
    else if (onContainer && opcodes.includes(createContainer.opcode)) this.close();
    else if (operation !== ping && operation !== closeSession && this.throttles.shift()) done(Err.THROTTLED);
    else if (operation === sync) server.sync(() => done(request));
    else if (operation.isWrite || operation === closeSession) {
      server.submit(
        { session, opcode, request, isOutside: false, openedAt: this.#openedAt, sentAt },
        ({ err, response }) => done(err || response),
      );
    } else {
      pending.state = 'read';
      this.#answer();
    }
  }

  #answer(): void {
    const { tree } = this.#server;
    while (this.#phase === 'open' && this.#queue[0] && this.#queue[0].state !== 'forwarded') {
      const { xid, operation, request, state, result: given } = this.#queue.shift() as Pending;
      const { opcode } = operation;
      const result = state === 'read' ? read(opcode, request, tree, this.session as Session, this.watches) : given;
      if (result === Err.SESSION_MOVED) {
        this.close();
        return;
      }
      this.#note?.(`answers ${describeReply(xid, operation, result)}`);
      this.#send(xid, this.#server.zxid, operation.response, result, opcode);
    }
  }

  #notify(type: number, path: string, node?: Node): void {
    this.#note?.(`sends ${describeEvent(type, path)}`);
    this.#send(Xid.EVENT, -1n, watcherEvent, { type, state: SYNC_CONNECTED, path }, EVENT);
    if (node && type === EventType.DELETED) this.peer.toldOfDeletion?.(path, node.stat.czxid);
  }

  #send(xid: number, zxid: bigint, codec: Codec<unknown>, result: unknown, opcode: number): void {
    const err = typeof result === 'number' ? result : 0;
    writer.beginFrame();
    replyHeader.write(writer, { xid, zxid, err });
    if (err === 0) codec.write(writer, result);
    writer.endFrame();
    this.peer.send(writer.take(), opcode);
  }

  get #note(): ((text: string) => void) | undefined {
    const { note } = this.#server.cluster.clock;
    return note && ((text) => note(`${this.#server.name}:${this.peer.name}`, text));
  }
}
