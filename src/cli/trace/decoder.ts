import { OPERATIONS } from '../../protocol/catalog.js';
import { watcherEvent } from '../../protocol/events.js';
import { FrameSplitter } from '../../protocol/frames.js';
import { connectRequest, connectResponse } from '../../protocol/handshake.js';
import { replyHeader, requestHeader, Xid } from '../../protocol/headers.js';
import { ProtocolError, type Reader } from '../../protocol/reader.js';
import type { Codec } from '../../protocol/records.js';
import { type Field, FieldReader, unread } from './fields.js';

export type Direction = 'toServer' | 'toClient';

export interface DecodedFrame {
  readonly direction: Direction;
  /** The operation, `connect` or `event`; for anything else, what little is known. */
  readonly name: string;
  readonly fields: readonly Field[];
  readonly latencyMs?: number;
  /** Of a reply: the frame that it answers. */
  readonly request?: DecodedFrame;
}

/** A request that awaits its reply. It has no frame until its body has been read. */
interface Asked {
  readonly opcode?: number;
  readonly sentAt: number;
  frame?: DecodedFrame;
}

/** What a frame's header says about the rest. */
interface Heading {
  readonly name: string;
  readonly body?: Codec<unknown>;
  /** The request that this frame is, or answers. */
  readonly asked?: Asked;
}

const MAX_FRAME_BYTES = 64 * 2 ** 20;

/** Decodes both directions of one connection. The caller still passes on what this cannot read. */
export class Decoder {
  readonly #splitters = { toServer: this.#splitter('toServer'), toClient: this.#splitter('toClient') };
  readonly #hasBegun = { toServer: false, toClient: false };
  /** By xid, oldest first: pings, auth packets and setWatches reuse theirs. */
  readonly #unanswered = new Map<number, Asked[]>();
  #connect: Asked | undefined;
  /** A stream has no markers by which to find its place again. */
  #isOpaque = false;
  #frames: DecodedFrame[] = [];
  #now = 0;

  /** The frames that this chunk completes. Their fields point into it. */
  push(direction: Direction, chunk: Buffer, nowMs: number): DecodedFrame[] {
    this.#frames = [];
    this.#now = nowMs;
    let name = 'bytes';
    if (!this.#isOpaque) {
      this.#isOpaque = !succeeds(() => this.#splitters[direction].push(chunk));
      if (!this.#isOpaque) return this.#frames;
      const start = this.#hasBegun.toServer ? '' : chunk.toString('latin1', 0, 7);
      if (/^[a-z]{4}\s*$/.test(start)) name = `four-letter word ${start.trim()}`;
      else
        name = start.startsWith('\x16\x03') ? 'TLS (connect in the clear, and give --tls to the tracer)' : 'no frame';
    }
    return [...this.#frames, { direction, name, fields: [unread(chunk.length)] }];
  }

  #splitter(direction: Direction): FrameSplitter {
    return new FrameSplitter(MAX_FRAME_BYTES, (payload) => this.#frames.push(this.#decode(direction, payload)));
  }

  #decode(direction: Direction, { bytes, offset, end }: Reader): DecodedFrame {
    const r = new FieldReader(bytes, offset - 4, end);
    r.int('length');
    let heading: Heading = { name: 'unknown' };
    let trusted = r.fields.length;
    let unreadBytes = r.remaining;
    const step = (read: () => unknown): void => {
      if (!succeeds(read)) return;
      trusted = r.fields.length;
      unreadBytes = r.remaining;
    };
    step(() => {
      if (!this.#hasBegun[direction]) heading = this.#handshake(direction);
      else heading = direction === 'toServer' ? this.#request(r) : this.#reply(r);
    });
    step(() => heading.body?.read(r));
    // In a record that does not decode, any field may hold the bytes of a password.
    const fields = r.fields.slice(0, trusted);
    if (unreadBytes > 0) fields.push(unread(unreadBytes));
    const { name, asked } = heading;
    if (direction === 'toClient')
      return { direction, name, fields, latencyMs: asked && this.#now - asked.sentAt, request: asked?.frame };
    const frame = { direction, name, fields };
    if (asked) asked.frame = frame;
    return frame;
  }

  #handshake(direction: Direction): Heading {
    this.#hasBegun[direction] = true;
    if (direction === 'toClient') return { name: 'connect', body: connectResponse, asked: this.#connect };
    this.#connect = { sentAt: this.#now };
    return { name: 'connect', body: connectRequest, asked: this.#connect };
  }

  #request(r: Reader): Heading {
    const { xid, type } = requestHeader.read(r);
    const request = { opcode: type, sentAt: this.#now };
    if (!this.#unanswered.get(xid)?.push(request)) this.#unanswered.set(xid, [request]);
    const operation = OPERATIONS.get(type);
    return { name: operation?.name ?? 'unknown', body: operation?.request, asked: request };
  }

  #reply(r: Reader): Heading {
    const { xid, err } = replyHeader.read(r);
    if (xid === Xid.EVENT) return { name: 'event', body: watcherEvent };
    const waiting = this.#unanswered.get(xid);
    const request = waiting?.shift();
    if (!waiting?.length) this.#unanswered.delete(xid);
    const operation = request?.opcode === undefined ? undefined : OPERATIONS.get(request.opcode);
    const body = err === 0 || operation?.name === 'sasl' ? operation?.response : undefined;
    return { name: operation?.name ?? 'unknown', body, asked: request };
  }
}

/** False if the bytes are not the record that was read. */
export function succeeds(read: () => unknown): boolean {
  try {
    read();
    return true;
  } catch (error) {
    if (error instanceof ProtocolError) return false;
    throw error;
  }
}
