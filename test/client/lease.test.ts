import { expect, test } from 'vitest';
import { now } from '../../src/client/session/clock.js';
import { Lease } from '../../src/client/session/lease.js';
import { isRenewable, mustWait, patienceMs, wantsSync, wantsWrite } from '../../src/client/session/lease-policy.js';
import { hasOnlyVoters } from '../../src/client/session/membership.js';

const T = 10_000;
const at = (ms, wall = ms) => ({ monotonic: ms, wall });
const endOf = (lease) => lease.remainingMs(at(100_000)) + 100_000;

/** With the worst tick, so each wait is 2750 ms. */
function opened(hops) {
  const lease = new Lease();
  lease.opened(at(0), T);
  if (hops === 1) lease.foundOneHop();
  return lease;
}

/** A session opened at 0, in which a ping sent at 1000 was answered at 1010. Two hops, and each wait is 1500 ms. */
function leaseWithPing() {
  const lease = new Lease(T / 4);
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

test('a request is proven by two round trips in sequence and then two writes, each pair after a wait', () => {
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
  expect([endOf(lease), wantsWrite(lease, at(4501))]).toEqual([9000, true]);
  lease.wrote(at(4502), at(4503));
  expect([endOf(lease), wantsWrite(lease, at(4504))]).toEqual([13_500, false]);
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
  expect([wantsWrite(lease, at(3999)), wantsWrite(lease, at(4013))]).toEqual([false, true]);
  writeTwice(lease, 4013);
  expect(wantsWrite(lease, at(9000))).toBe(false);
});

test('a sync is wanted only when it would prove something', () => {
  const lease = leaseWithPing();
  expect([wantsSync(lease, at(2509)), wantsSync(lease, at(2510))]).toEqual([false, true]);
  expect(wantsSync(leaseWithRelayedPing(), at(9000))).toBe(false);
});

test('an expiry ends the lease', () => {
  const lease = leaseWithPing();
  lease.expired();
  expect(lease.remainingMs(at(1500))).toBe(0);
});

test('a resume ends a gap, since one write proves it', () => {
  const lease = leaseWithPing();
  lease.answered(at(7000), at(7010));
  lease.resumed(at(7100), T);
  lease.wrote(at(7101), at(7102));
  expect(isRenewable(lease, at(7110))).toBe(true);
});

test('the first request after a suspend starts a proof, however soon it follows by the monotonic clock', () => {
  const lease = leaseWithRelayedPing();
  lease.answered(at(2600), at(2601));
  lease.answered(at(2610, 4610), at(2611, 4611));
  for (const ms of [4200, 4210, 5800, 5810]) lease.wrote(at(ms, ms + 2000), at(ms + 1, ms + 2001));
  expect(lease.remainingMs(at(6000, 8000))).toBe(4610 + 9000 - 8000);
});

test.for([
  [3760, 10_000],
  [3759, 9000],
])('one hop takes two writes after a wait for the worst tick, and no sync: writes at %i', ([ms, end]) => {
  const lease = opened(1);
  lease.answered(at(1000), at(1010));
  expect(wantsSync(lease, at(ms))).toBe(false);
  writeTwice(lease, ms);
  lease.wrote(at(ms), at(ms + 30));
  expect(endOf(lease)).toBe(end);
});

test('the hops describe a lost connection until the next one, which starts with two', () => {
  const lease = opened(1);
  lease.disconnected();
  expect(lease.hops).toBe(1);
  lease.resumed(at(100), T);
  expect(lease.hops).toBe(2);
});

test.for([
  ['', true],
  ['server.1=a:1:2:participant;0.0.0.0:2181\nserver.2=[::1]:1:2|b:1:2:participant\ngroup.1=1:2\nversion=1', true],
  ['server.1=a:1:2:participant\nserver.2=participant:1:2:observer;participant:2181\nversion=1', false],
  ['server.1=a:1:2\nversion=1', false],
  ['version=1', false],
  ['junk', false],
])('whether %j lists only voters', ([text, expected]) => {
  expect(hasOnlyVoters(text)).toBe(expected);
});

/** Does what the keeper does, looking every T/32 and pinging every T/16. Calls `look` at each of those moments. */
function keep(lease, { from, until, tripMs = 1, suspendedMs = 0 }, look) {
  const clock = (ms) => at(ms, ms + suspendedMs);
  for (let ms = from; ms < until; ) {
    const [sentAt, answeredAt] = [clock(ms), clock(ms + tripMs)];
    const isWrite = wantsWrite(lease, sentAt);
    const isSync = !isWrite && wantsSync(lease, sentAt);
    const isPing = ms - lease.sampledAt.monotonic >= T / 16;
    if (isWrite || isSync) look(answeredAt, 'before');
    if (isWrite || isPing) lease.answered(sentAt, answeredAt);
    if (isWrite) lease.wrote(sentAt, answeredAt);
    if (isSync) lease.synced(sentAt, answeredAt);
    look(answeredAt, 'after');
    ms += isWrite || isSync ? tripMs + 0.01 : T / 32;
  }
}

test.for([
  [1, 0.46],
  [2, 0.25],
])('with %i hops a kept lease always has %d T left, and always allows a grant', ([hops, share]) => {
  const lease = opened(hops);
  keep(lease, { from: 0, until: 5 * T }, (instant) => {
    expect(lease.remainingMs(instant)).toBeGreaterThan(share * T);
    expect(isRenewable(lease, instant)).toBe(true);
  });
});

test.for([T / 20, T / 16, T / 15, T / 14])('one hop is renewable over a link with a round trip of %d ms', (tripMs) => {
  const lease = opened(1);
  keep(lease, { from: 0, until: 3 * T, tripMs }, (instant, when) => {
    if (when === 'after') expect(isRenewable(lease, instant)).toBe(true);
  });
});

test.for([
  [1, 'stall'],
  [1, 'suspend'],
  [2, 'stall'],
  [2, 'suspend'],
])('with %i hops, a lease that allows a grant after a %s does not lapse', ([hops, kind]) => {
  const verdicts = new Set();
  for (let pauseMs = 0; pauseMs < T; pauseMs += 50) {
    const lease = opened(hops);
    keep(lease, { from: 0, until: T }, () => {});
    const [from, suspendedMs] = kind === 'stall' ? [T + pauseMs, 0] : [T, pauseMs];
    let isGranted = false;
    keep(lease, { from, until: from + T, tripMs: T / 100, suspendedMs }, (instant) => {
      if (isGranted) expect(lease.remainingMs(instant), `after ${pauseMs} ms`).toBeGreaterThan(0);
      else verdicts.add(isRenewable(lease, instant));
      isGranted ||= isRenewable(lease, instant);
    });
    expect(isGranted).toBe(true);
  }
  expect(verdicts).toEqual(new Set([true, false]));
});

test('two hops of a known tick are renewable at times over a link with a round trip of T/14', () => {
  const lease = new Lease(T / 4);
  lease.opened(at(0), T);
  const verdicts = [];
  keep(lease, { from: 0, until: 5 * T, tripMs: T / 14 }, (instant) => {
    if (instant.monotonic > 4 * T) verdicts.push(isRenewable(lease, instant));
  });
  expect(verdicts).toContain(true);
});

test.for([1, 2])('with %i hops a waiter has the patience for a whole new proof', (hops) => {
  const lease = opened(hops);
  let provenAt = Infinity;
  keep(lease, { from: T, until: 2 * T, tripMs: T / 100 }, (instant) => {
    if (isRenewable(lease, instant)) provenAt = Math.min(provenAt, instant.monotonic);
  });
  expect(provenAt - T).toBeLessThan(patienceMs(lease));
});

test('a lease is not renewable in its last quarter, however recent the answers', () => {
  const lease = opened(1);
  for (let ms = 1000; ms <= 6000; ms += 1000) lease.answered(at(ms), at(ms + 1));
  expect([isRenewable(lease, at(6500)), isRenewable(lease, at(6501))]).toEqual([true, false]);
});

test('an idle client needs only writes for a grant, and one that was stalled must wait', () => {
  const lease = opened(1);
  for (let ms = 1250; ms <= 20_000; ms += 1250) lease.answered(at(ms), at(ms + 1));
  expect([isRenewable(lease, at(21_000)), mustWait(lease, at(21_000))]).toEqual([false, false]);
  expect(mustWait(lease, at(26_000))).toBe(true);
});

test('a stall that still allows a grant does not if it was a suspend, since that puts off the next ping too', () => {
  expect([isRenewable(opened(1), at(5000)), isRenewable(opened(1), at(10, 5000))]).toEqual([true, false]);
});

test.for([10, 1000])('with an uptime in steps of %i ms, never less time is counted than has passed', (stepMs) => {
  for (let phaseMs = 10; phaseMs < 1000; phaseMs += 90) {
    const time = { awake: 0, slept: 0, set: 0 };
    const host = {
      monotonic: () => time.awake,
      wall: () => time.awake + time.slept + time.set,
      uptime: () => Math.floor((phaseMs + time.awake + time.slept) / stepMs) * stepMs,
    };
    for (const [slept, set] of [
      [900, 0],
      [0, 60_000],
      [300, 0],
      [1900, -700],
      [0, -60_000],
      [40, 0],
    ]) {
      const before = now(host);
      Object.assign(time, { awake: time.awake + 370, slept: time.slept + slept, set: time.set + set });
      const countedMs = now(host).wall - before.wall;
      expect(countedMs).toBeGreaterThanOrEqual(370 + slept);
      expect(countedMs).toBeLessThanOrEqual(370 + slept + 2 * stepMs);
    }
  }
});
