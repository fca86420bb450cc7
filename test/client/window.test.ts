import { expect, test } from 'vitest';
import { Call } from '../../src/client/session/call.js';
import { Window } from '../../src/client/session/window.js';
import { setData } from '../../src/protocol/operations.js';

const T = 4000;
const WRITE_BYTES = 10_000;

test.each([
  [100, 0],
  [250, 0],
  [2000, 0],
  [250, 500],
])('on a link of %i kB/s, after a stall of %i ms, what is in flight takes under T/16', (bytesPerMs, stallMs) => {
  const window = new Window();
  window.open(T, 0);
  const inFlight = [];
  const small = Object.assign(
    Call.onThisConnection(setData, {}, () => {}),
    { since: { monotonic: 0, wall: 0 } },
  );
  let at = { monotonic: stallMs, wall: 0 };
  window.sent(small, 50);
  window.answered(small, 100, at);
  window.measure(at);
  for (let answers = 0; answers < 200; answers++) {
    for (let call = Call.onThisConnection(setData, {}, () => {}); window.hasRoom(call, true); ) {
      call.since = at;
      window.sent(call, WRITE_BYTES);
      inFlight.push(call);
      call = Call.onThisConnection(setData, {}, () => {});
    }
    if (answers > 50) expect((inFlight.length * WRITE_BYTES) / bytesPerMs).toBeLessThan(T / 16);
    at = { monotonic: at.monotonic + WRITE_BYTES / bytesPerMs, wall: 0 };
    window.answered(inFlight.shift(), 100, at);
    window.measure(at);
  }
});
