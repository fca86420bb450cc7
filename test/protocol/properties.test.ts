import { expect, test } from 'vitest';
import { seededRandom } from '../../rig/random.js';
import { nextXid, writeRequest } from '../../src/protocol/headers.js';
import { getData, setData, visitChildren } from '../../src/protocol/operations.js';
import { ProtocolError, Reader } from '../../src/protocol/reader.js';
import { FrameTooLargeError, Writer } from '../../src/protocol/writer.js';
import { codecOf, decode, encode, fromVector } from './messages.js';
import { vectors } from './wire-vectors.json';

/** A message of the same shape with random values. Fields that decide the shape stay. */
function randomize(value, random, key = '') {
  const int32 = () => random.int(2 ** 32) - 2 ** 31;
  if (key === 'type' || key === 'err' || value === null) return value;
  if (Buffer.isBuffer(value)) {
    return random.int(8) ? Buffer.from(Array.from({ length: random.int(300) }, () => random.int(256))) : null;
  }
  if (Array.isArray(value)) {
    return Array.from({ length: value.length && random.int(5) }, () => randomize(random.pick(value), random));
  }
  switch (typeof value) {
    case 'object':
      return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, randomize(field, random, name)]));
    case 'bigint':
      return (BigInt(int32()) << 32n) + BigInt(random.int(2 ** 32));
    case 'number':
      return /time$|^ttl$/.test(key) ? int32() * 1000 + 1 : int32();
    case 'string': {
      const alphabet = random.pick([[...'/az09_-'], [...'/aé\u0080订😀']]);
      return Array.from({ length: random.int(130) }, () => random.pick(alphabet)).join('');
    }
    default:
      return random.int(2) === 1;
  }
}

function randomMessages(random, count) {
  return Array.from({ length: count }, () => {
    const vector = random.pick(vectors);
    return { codec: codecOf(vector), message: randomize(fromVector(vector.fields), random) };
  });
}

test.each([1, 2, 3])('random messages survive one writer and arbitrary chunking (seed %i)', (seed) => {
  const random = seededRandom(seed);
  const sent = randomMessages(random, 1000);
  const writer = new Writer();
  // The frames are joined only at the end, so a writer that reused taken bytes would corrupt them.
  const stream = Buffer.concat(sent.map(({ codec, message }) => encode(codec, message, writer)));
  const chunks = [];
  for (let at = 0; at < stream.length; at += chunks.at(-1).length) {
    chunks.push(stream.subarray(at, at + 1 + random.int(random.pick([3, 60, 3000]))));
  }
  expect(decode((index) => sent[index].codec, chunks)).toEqual(sent.map(({ message }) => message));
});

test.each([1, 2, 3])('a mutated frame decodes or gives a protocol error, and nothing else (seed %i)', (seed) => {
  const random = seededRandom(seed);
  let refused = 0;
  for (const { codec, message } of randomMessages(random, 3000)) {
    const frame = Buffer.from(encode(codec, message));
    const at = random.int(frame.length - 3);
    if (random.int(2)) frame[at] = random.int(256);
    else frame.writeInt32BE(random.pick([-1, -2, 2 ** 31 - 1, -(2 ** 31), 1 << 24, random.int(frame.length)]), at);
    try {
      decode(() => codec, [frame]);
    } catch (error) {
      expect(error).toBeInstanceOf(ProtocolError);
      refused++;
    }
  }
  expect(refused).toBeGreaterThan(100);
});

test('a reader stops at the end of its frame, though the bytes go on', () => {
  for (const vector of vectors.filter(({ op }) => op !== 'connect')) {
    const bytes = Buffer.from(vector.hex, 'hex');
    for (let end = 4; end < bytes.length; end++) {
      expect(() => codecOf(vector).read(new Reader(bytes, 4, end)), `${vector.name} cut at ${end}`).toThrow(
        ProtocolError,
      );
    }
  }
});

test('visiting a listing sees the names that decoding it gives', () => {
  const { hex, fields } = vectors.find(({ name }) => name === 'getChildren-response');
  const names = [];
  const visitor = { visit: (bytes, start, end) => names.push(bytes.toString('utf8', start, end)) };
  visitChildren(visitor).response.read(new Reader(Buffer.from(hex, 'hex'), 20));
  expect(names).toEqual(fields.body.children);
});

test('a frame one byte over the limit is refused, and leaves the batch as it was', () => {
  const request = (size) => ({ path: '/a', data: Buffer.alloc(size), version: -1 });
  const writer = new Writer(1000);
  writeRequest(writer, 1, getData, { path: '/a', watch: true });
  expect(() => writeRequest(writer, 2, setData, request(979))).toThrow(FrameTooLargeError);
  expect(() => writeRequest(writer, 2, setData, request(100_000))).toThrow(FrameTooLargeError);
  //                                          length   xid      opcode   path          watch
  expect(writer.take().toString('hex')).toBe('0000000f 00000001 00000004 00000002 2f61 01'.replaceAll(' ', ''));
  writeRequest(writer, 2, setData, request(978));
  expect(writer.take()).toHaveLength(1004);
});

test('an xid wraps to 1', () => {
  expect([nextXid(0), nextXid(2 ** 31 - 2), nextXid(2 ** 31 - 1)]).toEqual([1, 2 ** 31 - 1, 1]);
});
