import { expect, test } from 'vitest';
import { useServer } from '../support/fixture.js';
import { startChild } from './scene.js';

const rig = useServer();
const ROUNDS = 4;
const CYCLES_PER_ROUND = 25_000;

test('heap and handles are flat over 100,000 acquire-release cycles', { timeout: 180_000 }, async (context) => {
  const args = [rig.server.address, String(ROUNDS), String(CYCLES_PER_ROUND)];
  const { next, exit } = startChild(context, 'cycling.ts', args, ['--expose-gc']);
  const warm = await next();
  let sample = warm;
  for (let round = 0; round < ROUNDS; round++) {
    sample = await next();
    expect(sample.handles).toEqual(warm.handles);
    // Ten bytes a cycle: less than the smallest object that a cycle could leave behind.
    expect(sample.bytes - warm.bytes).toBeLessThan(1_000_000);
  }
  expect(sample.cycles - warm.cycles).toBe(100_000);
  expect(await exit).toEqual([0, null]);
});
