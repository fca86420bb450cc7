// The window must tell a slow link from a process that was too busy to read its replies.
import { expect, test } from 'vitest';
import { ignore } from '../../src/client/callbacks.js';
import { Call } from '../../src/client/session/call.js';
import { CHECKS_PER_TIMEOUT } from '../../src/client/session/clock.js';
import { Window } from '../../src/client/session/window.js';
import { exists } from '../../src/protocol/operations.js';

const TIMEOUT_MS = 2000;
const TICK_MS = TIMEOUT_MS / CHECKS_PER_TIMEOUT;

/** Fills the window three times. Each time the replies are read after those spans, and the number of calls is noted. */
function callsPerRound({ stalledMs, awakeMs }) {
  const window = new Window();
  window.open(TIMEOUT_MS, 0);
  let ms = 0;
  const at = () => ({ monotonic: ms, wall: ms, uptime: ms });
  const newCall = () =>
    Object.assign(Call.onThisConnection(exists, { path: '/', watch: false }, ignore), { since: at() });
  return Array.from({ length: 3 }, () => {
    const calls = [];
    for (let call = newCall(); window.hasRoom(call, true); call = newCall()) {
      window.sent(call, 20);
      calls.push(call);
    }
    ms += stalledMs;
    for (const endMs = ms + awakeMs; ms < endMs; ms += TICK_MS) window.tick(true, at());
    for (const call of calls) window.answered(call, 0, at());
    window.measure(at());
    return calls.length;
  });
}

test('long jobs neither narrow the window nor widen it', () => {
  expect(callsPerRound({ stalledMs: 600, awakeMs: 0 })).toEqual([256, 256, 256]);
});

test.for([0, 600])('a slow link narrows the window, beside stalls of %i ms', (stalledMs) => {
  expect(callsPerRound({ stalledMs, awakeMs: 600 })[1]).toBeLessThan(64);
});
