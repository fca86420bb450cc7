import { expect, test } from 'vitest';
import { seededRandom } from '../../rig/random.js';

function draws(seed: number) {
  const random = seededRandom(seed);
  return Array.from({ length: 100 }, () => random.int(5));
}

test('a seed fixes the draws, which cover the range and stay inside it', () => {
  expect(draws(1)).toEqual(draws(1));
  expect(draws(1)).not.toEqual(draws(2));
  expect(new Set(draws(0))).toEqual(new Set([0, 1, 2, 3, 4]));
});
