import { expect, test } from 'vitest';
import { Lease } from '../../src/client/session/lease.js';

const T = 10_000;
const at = (ms, wall = ms) => ({ monotonic: ms, wall });
const endOf = (lease) => lease.remainingMs(at(100_000)) + 100_000;

/** A session opened at 0, in which a ping sent at 1000 was answered at 1010. */
function leaseWithPing() {
  const lease = new Lease();
  lease.opened(at(0), T);
  lease.answered(at(1000), at(1010));
  return lease;
}

/** The same ping, known since 2513 to have crossed the first hop. Nothing else was answered. */
function leaseWithRelayedPing() {
  const lease = leaseWithPing();
  lease.synced(at(2510), at(2511));
  lease.synced(at(2512), at(2513));
  return lease;
}

function writeTwice(lease, ms) {
  lease.wrote(at(ms), at(ms + 10));
  lease.wrote(at(ms + 11), at(ms + 20));
}

test('a new session is proven from the send of its handshake, less a tenth', () => {
  const lease = new Lease();
  expect(lease.remainingMs(at(0))).toBe(0);
  lease.opened(at(50), T);
  expect(endOf(lease)).toBe(9050);
});

test('answered pings prove nothing', () => {
  const lease = leaseWithPing();
  for (let ms = 2000; ms < 20_000; ms += 500) lease.answered(at(ms), at(ms + 1));
  expect(endOf(lease)).toBe(9000);
});

test('a request is proven by two round trips in sequence and then two writes, each pair after a wait of 0.15 T', () => {
  const lease = leaseWithRelayedPing();
  lease.wrote(at(4013), at(4020));
  expect(endOf(lease)).toBe(9000);
  lease.wrote(at(4021), at(4030));
  expect(endOf(lease)).toBe(10_000);
});

test('two writes prove only one hop, however long the wait before them', () => {
  const lease = leaseWithPing();
  writeTwice(lease, 6000);
  expect(endOf(lease)).toBe(9000);
  writeTwice(lease, 7520);
  expect(endOf(lease)).toBe(10_000);
});

test('syncs cannot prove the last hop', () => {
  const lease = leaseWithPing();
  for (let ms = 2000; ms < 20_000; ms += 500) lease.synced(at(ms), at(ms + 1));
  expect(endOf(lease)).toBe(9000);
});

test.for([
  ['too early', 2509, 2512],
  ['pipelined', 2510, 2511],
])('syncs that were sent %s do not count', ([, first, second]) => {
  const lease = leaseWithPing();
  lease.synced(at(first), at(2511));
  lease.synced(at(second), at(2513));
  writeTwice(lease, 5000);
  expect(endOf(lease)).toBe(9000);
});

test('a first write that was sent too early does not count, however late it succeeds', () => {
  const lease = leaseWithRelayedPing();
  lease.wrote(at(4012), at(6000));
  lease.wrote(at(6001), at(6002));
  expect(endOf(lease)).toBe(9000);
});

test('a second write that was pipelined behind the first does not count', () => {
  const lease = leaseWithRelayedPing();
  lease.wrote(at(4013), at(4020));
  lease.wrote(at(4015), at(4025));
  expect(endOf(lease)).toBe(9000);
});

test.for([
  [1510, 2030, 10_000],
  [1509, 2030, 9000],
  [1510, 2029, 9000],
])('with a known tick, each wait is half of it and T/40: pairs at %i and %i', ([first, second, end]) => {
  const lease = new Lease(500);
  lease.opened(at(0), T);
  lease.answered(at(1000), at(1010));
  writeTwice(lease, first);
  writeTwice(lease, second);
  expect(endOf(lease)).toBe(end);
});

test('a first hop that was proven on one connection does not count on the next', () => {
  const lease = leaseWithRelayedPing();
  lease.disconnected();
  writeTwice(lease, 5000);
  expect(endOf(lease)).toBe(9000);
});

test('a proof does not carry over to another connection, but a resume and one write are a proof', () => {
  const lease = leaseWithRelayedPing();
  lease.wrote(at(4013), at(4020));
  lease.disconnected();
  lease.resumed(at(4500), T);
  expect([endOf(lease), lease.wantsWrite(at(4501))]).toEqual([9000, true]);
  lease.wrote(at(4502), at(4503));
  expect([endOf(lease), lease.wantsWrite(at(4504))]).toEqual([13_500, false]);
});

test('a shorter timeout on resume shortens what was proven, and a longer one does not lengthen it', () => {
  const lease = leaseWithPing();
  lease.resumed(at(2000), 2 * T);
  expect(endOf(lease)).toBe(9000);
  lease.resumed(at(2000), T / 2);
  expect(endOf(lease)).toBe(4500);
});

test('a suspend, which only the wall clock sees, uses up the lease; setting that clock back does not extend it', () => {
  expect(leaseWithPing().remainingMs(at(2000, 60_000))).toBeLessThan(0);
  expect(leaseWithPing().remainingMs(at(9500, -60_000))).toBeLessThan(0);
});

test('a wall clock that jumps ahead does not shorten the wait for a proof', () => {
  const lease = leaseWithRelayedPing();
  lease.wrote(at(2520, 5000), at(2530, 5010));
  lease.wrote(at(2540, 5020), at(2550, 5030));
  expect(endOf(lease)).toBe(9000);
});

test('writes are wanted only below T/2, and only when they would prove something', () => {
  const lease = leaseWithRelayedPing();
  expect([lease.wantsWrite(at(3999)), lease.wantsWrite(at(4013))]).toEqual([false, true]);
  writeTwice(lease, 4013);
  expect(lease.wantsWrite(at(9000))).toBe(false);
});

test('a sync is wanted only when it would prove something', () => {
  const lease = leaseWithPing();
  expect([lease.wantsSync(at(2509)), lease.wantsSync(at(2510))]).toEqual([false, true]);
  expect(leaseWithRelayedPing().wantsSync(at(9000))).toBe(false);
});

test('an expiry ends the lease', () => {
  const lease = leaseWithPing();
  lease.expired();
  expect(lease.remainingMs(at(1500))).toBe(0);
});

test('a lease is not renewable from a gap of 0.4 T until a request after the gap is proven', () => {
  const lease = leaseWithRelayedPing();
  writeTwice(lease, 4013);
  expect([lease.isRenewable(at(5000)), lease.isRenewable(at(5001))]).toEqual([true, false]);
  lease.answered(at(7000), at(7010));
  lease.wrote(at(7020), at(7030));
  lease.wrote(at(7040), at(7050));
  expect([endOf(lease), lease.isRenewable(at(7060))]).toEqual([10_000, false]);
  writeTwice(lease, 8510);
  lease.wrote(at(10_030), at(10_031));
  lease.wrote(at(10_032), at(10_040));
  expect([endOf(lease), lease.isRenewable(at(10_050))]).toEqual([16_000, true]);
});

test.each(['stall', 'suspend'])(
  'the longest %s that allows a grant leaves time for a proof with late timers on a busy connection',
  (kind) => {
    const [tickMs, tripMs, waitMs] = [T / 32, T / 40, 0.15 * T];
    const lease = new Lease();
    lease.opened(at(0), T);
    const after = (ms) => (kind === 'stall' ? at(ms) : at(0, ms));
    let pauseMs = 0;
    while (lease.isRenewable(after(pauseMs + 1))) pauseMs++;
    const untilPingMs = kind === 'stall' ? 0 : T / 16 + tickMs;
    const proofMs = untilPingMs + tripMs + 2 * (waitMs + tickMs + 2 * tripMs);
    expect(pauseMs + untilPingMs).toBeGreaterThan(T / 3);
    expect(lease.remainingMs(after(pauseMs))).toBeGreaterThan(proofMs);
  },
);

test('a lease is not renewable in its last quarter, however recent the answers', () => {
  const lease = leaseWithPing();
  for (let ms = 2000; ms <= 6000; ms += 1000) lease.answered(at(ms), at(ms + 1));
  expect([lease.isRenewable(at(6500)), lease.isRenewable(at(6501))]).toEqual([true, false]);
});

test.each([T / 20, T / 16, T / 15, T / 14])('a lease is renewable over a link with a round trip of %d ms', (tripMs) => {
  const lease = new Lease();
  lease.opened(at(0), T);
  for (let ms = tripMs; ms < 3 * T; ms += tripMs + 1) {
    lease.answered(at(ms), at(ms + tripMs));
    lease.wrote(at(ms), at(ms + tripMs));
    if (ms > T) expect(lease.isRenewable(at(ms + tripMs))).toBe(true);
  }
});

test('over a quick link a lease that is nearly over waits for the proof that is under way', () => {
  const lease = new Lease();
  lease.opened(at(0), T);
  lease.answered(at(4000), at(4001));
  writeTwice(lease, 5600);
  expect(lease.isRenewable(at(7000))).toBe(false);
  writeTwice(lease, 7200);
  expect(lease.isRenewable(at(7300))).toBe(true);
});

test('a resume ends a gap, since one write proves it', () => {
  const lease = leaseWithPing();
  lease.answered(at(7000), at(7010));
  lease.resumed(at(7100), T);
  lease.wrote(at(7101), at(7102));
  expect(lease.isRenewable(at(7110))).toBe(true);
});

test('the first request after a suspend starts a proof, however soon it follows by the monotonic clock', () => {
  const lease = leaseWithRelayedPing();
  lease.answered(at(2600), at(2601));
  lease.answered(at(2610, 4610), at(2611, 4611));
  for (const ms of [4200, 4210, 5800, 5810]) lease.wrote(at(ms, ms + 2000), at(ms + 1, ms + 2001));
  expect(lease.remainingMs(at(6000, 8000))).toBe(4610 + 9000 - 8000);
});

test('a stall that still allows a grant does not if it was a suspend, since that puts off the next ping too', () => {
  const lease = new Lease();
  lease.opened(at(0), T);
  expect([lease.isRenewable(at(3800)), lease.isRenewable(at(10, 3800))]).toEqual([true, false]);
});

test('a suspend that has put off a proof allows no grant, though the same time awake does', () => {
  const lease = new Lease();
  lease.opened(at(0), T);
  lease.answered(at(3500), at(3501));
  expect([lease.isRenewable(at(5200)), lease.isRenewable(at(3800, 5200))]).toEqual([true, false]);
});
