import { expect, test } from 'vitest';
import { CHECKS_PER_TIMEOUT } from '../../src/client/session/clock.js';
import { LeaseKeeper } from '../../src/client/session/lease-keeper.js';
import { isRenewable } from '../../src/client/session/lease-policy.js';

const T = 4000;
const TICK_MS = T / CHECKS_PER_TIMEOUT;
const at = (ms) => ({ monotonic: ms, wall: ms });

// A tick later the replies may have come. The proof would then look alive, and the lease would lapse before it ended.
test.each([1, 40, 80, 120])('a stuck proof is left at the last tick that the lease can afford (phase %i)', (phase) => {
  let time = 0;
  const host = { monotonic: () => time, wall: () => time, uptime: () => time };
  const keeper = new LeaseKeeper({ host }, () => true);
  keeper.lease.opened(at(0), T);
  keeper.lease.foundOneHop();
  keeper.connected(at(0), T);
  keeper.use({ probePath: '/' });
  for (time = phase; time < T; time += TICK_MS) {
    keeper.keepInContact(at(time));
    keeper.tick(at(time));
    if (keeper.isStarved(at(time))) break;
  }
  expect([time, time + TICK_MS].map((ms) => isRenewable(keeper.lease, at(ms)))).toEqual([true, false]);
});
