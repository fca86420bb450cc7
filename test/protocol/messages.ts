// Whole frames to and from the field layout of wire-vectors.json, using only the product's codecs.
import { OPERATIONS } from '../../src/protocol/catalog.js';
import { watcherEvent } from '../../src/protocol/events.js';
import { FrameSplitter } from '../../src/protocol/frames.js';
import { connectRequest, connectResponse } from '../../src/protocol/handshake.js';
import { replyHeader, requestHeader } from '../../src/protocol/headers.js';
import { ProtocolError } from '../../src/protocol/reader.js';
import { Writer } from '../../src/protocol/writer.js';

const byName = new Map([...OPERATIONS.values()].map((operation) => [operation.name, operation]));

function operationOf(type) {
  const operation = OPERATIONS.get(type);
  if (!operation) throw new ProtocolError(`unknown opcode ${type}`);
  return operation;
}

export function codecOf({ direction, op }) {
  if (op === 'connect') return direction === 'request' ? connectRequest : connectResponse;
  if (direction === 'request') {
    return {
      write(w, message) {
        requestHeader.write(w, message);
        operationOf(message.type).request.write(w, message.body);
      },
      read(r) {
        const header = requestHeader.read(r);
        return { ...header, body: operationOf(header.type).request.read(r) };
      },
    };
  }
  const body = direction === 'event' ? watcherEvent : byName.get(op).response;
  const hasBody = (err) => err === 0 || op === 'sasl';
  return {
    write(w, message) {
      replyHeader.write(w, message);
      if (hasBody(message.err)) body.write(w, message.body);
    },
    read(r) {
      const header = replyHeader.read(r);
      return { ...header, body: hasBody(header.err) ? body.read(r) : null };
    },
  };
}

export function encode(codec, message, w = new Writer()) {
  w.beginFrame();
  codec.write(w, message);
  w.endFrame();
  return w.take();
}

/** Each chunk goes through one reused buffer, which is then overwritten, as the socket's is. */
export function decode(codecAt, chunks, limit = 2 ** 20) {
  const messages = [];
  const splitter = new FrameSplitter(limit, (r) => messages.push(codecAt(messages.length).read(r)));
  const shared = Buffer.alloc(Math.max(...chunks.map(({ length }) => length)) + 8);
  for (const chunk of chunks) {
    splitter.push(shared, chunk.copy(shared));
    shared.fill(0xee);
  }
  return messages;
}

const LONGS = /zxid|^sessionId$|^ephemeralOwner$|^curConfigId$/i;

/** The vectors write longs and buffers as strings, and nest an ACL's id. */
export function fromVector(value, key = '') {
  if (Array.isArray(value)) return value.map((item) => fromVector(item));
  if (typeof value === 'string') {
    if (LONGS.test(key)) return BigInt(value);
    if (['ctime', 'mtime', 'ttl'].includes(key)) return Number(value);
    return ['data', 'passwd', 'auth', 'token'].includes(key) ? Buffer.from(value, 'hex') : value;
  }
  if (typeof value !== 'object' || value === null) return value;
  if ('perms' in value) return { perms: value.perms, ...value.id };
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, fromVector(field, name)]));
}
