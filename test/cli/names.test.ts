import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { KAZOO, keyed, MUTEX, PERMIT, parseName, READER, WRITER } from '../../src/recipes/queue/layouts.js';

test.each([
  ['mutex', MUTEX],
  ['read-write', READER],
  ['read-write', WRITER],
  ['semaphore', PERMIT],
  ['kazoo', KAZOO],
  ['keyed', keyed('order')],
  ['keyed', keyed('é_0000000001')],
])('a %s name is read back as it was made, also once the counter has wrapped (%#)', (family, layout) => {
  for (const digits of ['0000000007', '-000000007', '-2147483648']) {
    const { role, key } = layout;
    expect(parseName(layout.newPrefix(randomUUID()) + digits)).toEqual({ family, role, key, sequence: Number(digits) });
  }
});

test('other names are no contenders', () => {
  const names = ['', 'a', '0000000007', '_0000000007', 'job-0000000007', 'job_7', 'job_00000000007', 'a_b0000000007'];
  expect(names.filter(parseName)).toEqual([]);
});
