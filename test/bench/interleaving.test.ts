import { expect, test } from 'vitest';
import { workloadNamed } from '../../bench/catalog.js';
import { compare } from '../../bench/compare.js';

const stage = { environment: { setting: 'disk' }, addresses: {}, newDirectory: async () => '/' };

/** `slices` has, for each contender, a function from the number of its slice to the answer. */
async function run(name, slices, length = 1) {
  const [orders, dismissed] = [[], []];
  const workers = Object.entries(slices).map(([contender, answer]) => {
    let count = 0;
    async function ask({ step }) {
      orders.push(`${step} ${contender}`);
      return step === 'slice' ? answer(count++) : {};
    }
    return [contender, { ask }];
  });
  const field = { workersFor: async () => workers, dismiss: (contender) => dismissed.push(contender) };
  return { ...(await compare(stage, field, workloadNamed(name), { length })), orders, dismissed };
}

const queue = (samples, depth) => () => ({ samplesMs: new Array(samples).fill(1), depths: [depth], local: 0 });

test('contenders stay set up, warm up for a slice, and take turns in mirrored order', async () => {
  const counting = (value) => ({ value });
  const { orders, rounds } = await run('cycles-alone', { a: counting, b: counting }, 0.01);
  expect(orders.join(', ')).toBe(
    'open a, open b, slice a, slice b, slice a, slice b, slice b, slice a, close a, close b',
  );
  expect(rounds).toEqual({ a: [[1], [2]], b: [[1], [2]] });
});

test('a contender that fails, or whose queue is not the planned one, costs the others nothing', async () => {
  const failing = (slice) => (slice === 3 ? Promise.reject(new Error('gone')) : queue(1, 1)());
  const { rounds, failures, dismissed } = await run('handoff-1', { a: queue(1, 1), b: failing, c: queue(1, 0) });
  expect(Object.entries(rounds).map(([name, own]) => [name, own.length])).toEqual([['a', 24]]);
  expect(failures).toEqual(['b: gone', 'c: the queue had 0 waiters, not 1']);
  expect(dismissed).toEqual(['b', 'c']);
});

test('rounds go on until the slowest contender has 2,000 samples, over all fresh starts', async () => {
  const { rounds, orders } = await run('handoff-10000', { a: queue(50, 10_000), b: queue(25, 10_000) });
  expect([rounds.a.length, rounds.b.flat().length]).toEqual([80, 2000]);
  expect(orders.filter((order) => order === 'open b')).toHaveLength(4);
  expect(orders.filter((order) => order === 'slice b')).toHaveLength(80);
});
