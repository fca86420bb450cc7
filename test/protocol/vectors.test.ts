import { describe, expect, test } from 'vitest';
import { codecOf, decode, encode, fromVector } from './messages.js';
import { vectors } from './wire-vectors.json';

describe.each(vectors)('$name', (vector) => {
  const codec = codecOf(vector);
  const message = fromVector(vector.fields);
  const bytes = Buffer.from(vector.hex, 'hex');

  test("encodes to the Java classes' bytes", () => {
    expect(encode(codec, message).toString('hex')).toBe(vector.hex);
  });

  test('decodes the same wherever the stream is split', () => {
    for (let at = 0; at <= bytes.length; at++) {
      expect(decode(() => codec, [bytes.subarray(0, at), bytes.subarray(at)])).toEqual([message]);
    }
    expect(
      decode(
        () => codec,
        [...bytes].map((byte) => Buffer.of(byte)),
      ),
    ).toEqual([message]);
  });
});
