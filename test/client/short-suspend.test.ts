import { expect, test } from 'vitest';
import { elapsed, now } from '../../src/client/session/clock.js';

test.each([12, 19, 26, 29, 45])(
  'a suspend of %i ms is counted in full, whatever the phase of the uptime',
  (sleptMs) => {
    for (let phase = 0; phase < 10; phase++) {
      let slept = 0;
      const host = {
        monotonic: () => 0,
        wall: () => 1_000_000 + slept,
        uptime: () => Math.floor((5030 + phase + slept) / 10) * 10,
      };
      const before = now(host);
      slept = sleptMs;
      expect(elapsed(before, now(host))).toBeGreaterThanOrEqual(sleptMs);
    }
  },
);
