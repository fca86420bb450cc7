export type Direction = 'toServer' | 'toClient';

/** The opcodes of the protocol. A handshake has none and is given that of createSession. */
export const Op = {
  handshake: -10,
  closeSession: -11,
  event: 0,
  create: 1,
  delete: 2,
  exists: 3,
  getData: 4,
  setData: 5,
  getACL: 6,
  setACL: 7,
  getChildren: 8,
  sync: 9,
  ping: 11,
  getChildren2: 12,
  multi: 14,
  create2: 15,
  reconfig: 16,
  checkWatches: 17,
  removeWatches: 18,
  createContainer: 19,
  createTTL: 21,
  multiRead: 22,
  auth: 100,
  setWatches: 101,
  sasl: 102,
  getEphemerals: 103,
  getAllChildrenNumber: 104,
  setWatches2: 105,
  addWatch: 106,
  whoAmI: 107,
} as const;

const STARTS_WITH_PATH = new Set([1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 17, 18, 19, 21, 103, 104, 106]);
const EVENT_XID = -1;

export interface Frame {
  /** Which of the proxy's connections it came on, from 0. */
  readonly connection: number;
  readonly direction: Direction;
  /** Which TCP read of that connection and direction completed it. Frames written together share one. */
  readonly chunk: number;
  /** 0 for a handshake and its reply. */
  readonly xid: number;
  /** A reply has its request's. NaN for a reply that answers nothing. */
  readonly opcode: number;
  /** Of a request, its reply or an event. A multi has that of its first operation. */
  readonly path?: string | undefined;
  /** Of a reply or an event. */
  readonly err?: number;
  /** Of an event: 1 created, 2 deleted, 3 data changed, 4 children changed. */
  readonly eventType?: number;
  /** Of a reply: the frame it answers. */
  readonly request?: Frame | undefined;
  /** The whole frame, length prefix included. */
  readonly bytes: Buffer;
}

/** Returns a function that takes a stream's chunks and gives the frames each one completes. */
export function frameSplitter(): (chunk: Buffer) => Buffer[] {
  let parts: Buffer[] = [];
  let length = 0;
  let needed = 4;
  return (chunk) => {
    parts.push(chunk);
    length += chunk.length;
    if (length < needed) return [];
    const frames: Buffer[] = [];
    let rest = parts.length === 1 ? chunk : Buffer.concat(parts);
    for (;;) {
      needed = rest.length < 4 ? 4 : 4 + rest.readUInt32BE(0);
      if (rest.length < needed) break;
      frames.push(rest.subarray(0, needed));
      rest = rest.subarray(needed);
    }
    parts = rest.length > 0 ? [rest] : [];
    length = rest.length;
    return frames;
  };
}

/** Reads the headers of one connection's frames and pairs replies with requests. */
export class Conversation {
  readonly #connection: number;
  readonly #split = { toServer: frameSplitter(), toClient: frameSplitter() };
  readonly #chunks = { toServer: 0, toClient: 0 };
  readonly #greeted = { toServer: false, toClient: false };
  /** Oldest first, since pings, auth packets and setWatches reuse their xids. */
  readonly #unanswered = new Map<number, Frame[]>();

  constructor(connection: number) {
    this.#connection = connection;
  }

  read(direction: Direction, data: Buffer): Frame[] {
    const chunk = this.#chunks[direction]++;
    return this.#split[direction](data).map((bytes) => {
      const origin = { connection: this.#connection, direction, chunk, bytes };
      const isHandshake = !this.#greeted[direction];
      this.#greeted[direction] = true;
      if (direction === 'toClient') return { ...origin, ...this.#describeReply(bytes, isHandshake) };
      const frame = { ...origin, ...describeRequest(bytes, isHandshake) };
      this.#unanswered.set(frame.xid, [...(this.#unanswered.get(frame.xid) ?? []), frame]);
      return frame;
    });
  }

  #describeReply(bytes: Buffer, isHandshake: boolean): Header {
    const xid = isHandshake ? 0 : intAt(bytes, 4);
    const err = isHandshake ? 0 : intAt(bytes, 16);
    if (xid === EVENT_XID)
      return { xid, err, opcode: Op.event, eventType: intAt(bytes, 20), path: stringAt(bytes, 28) };
    const waiting = this.#unanswered.get(xid);
    const request = waiting?.shift();
    if (waiting?.length === 0) this.#unanswered.delete(xid);
    return { xid, err, opcode: request?.opcode ?? Number.NaN, path: request?.path, request };
  }
}

type Header = Omit<Frame, 'connection' | 'direction' | 'chunk' | 'bytes'>;

function describeRequest(bytes: Buffer, isHandshake: boolean): Header {
  if (isHandshake) return { xid: 0, opcode: Op.handshake };
  const xid = intAt(bytes, 4);
  const opcode = intAt(bytes, 8);
  if (opcode === Op.multi || opcode === Op.multiRead) return { xid, opcode, path: stringAt(bytes, 21) };
  return { xid, opcode, path: STARTS_WITH_PATH.has(opcode) ? stringAt(bytes, 12) : undefined };
}

function intAt(bytes: Buffer, offset: number): number {
  return offset + 4 <= bytes.length ? bytes.readInt32BE(offset) : Number.NaN;
}

function stringAt(bytes: Buffer, offset: number): string | undefined {
  const length = intAt(bytes, offset);
  return length >= 0 ? bytes.toString('utf8', offset + 4, offset + 4 + length) : undefined;
}

/** A session sends these at any time, whatever its user does: pings, syncs, and its read of the configuration. */
export function isHeartbeat(frame: Frame): boolean {
  const { opcode, path } = frame;
  return opcode === Op.ping || (opcode === Op.sync && path === '/') || isConfigRead(frame);
}

export function isConfigRead({ opcode, path }: Frame): boolean {
  return opcode === Op.getData && path === '/zookeeper/config';
}
