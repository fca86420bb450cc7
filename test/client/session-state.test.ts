import { expect, test } from 'vitest';
import { INITIAL, step } from '../../src/client/session/session-state.js';

const policy = { isReadOnly: false, sessionTimeoutMs: 12_000, connectTimeoutMs: 15_000 };
const session = { id: 7n, password: Buffer.alloc(16), timeoutMs: 12_000 };

/** With three addresses, so every third failure ends a round. */
function machine(overrides?) {
  let state = INITIAL;
  let failures = 0;
  const run = (now, kind, fields = {}) => {
    const endsRound = kind === 'failed' && ++failures % 3 === 0;
    const [next, effects] = step(state, { kind, endsRound, ...fields }, now, { ...policy, ...overrides });
    state = next;
    run.state = state.kind;
    return effects;
  };
  return run;
}

function connected(overrides?) {
  const run = machine(overrides);
  run(0, 'start');
  run(0, 'established', { session });
  return run;
}

const kinds = (effects) => effects.map(({ kind }) => kind);
const traffic = (fields) => ({ sentAt: 0, silentSince: null, isLeaseInUse: false, mayMove: false, ...fields });

test('servers are tried back to back, with a growing and bounded pause between rounds', () => {
  const run = machine();
  const delays = [run(0, 'start'), ...Array.from({ length: 30 }, () => run(0, 'failed'))].map(
    ([dial]) => dial.maxDelayMs,
  );
  expect(delays.slice(0, 10)).toEqual([0, 0, 0, 50, 0, 0, 100, 0, 0, 200]);
  expect(delays.at(-1)).toBe(1000);
});

test('an idle client pings every T/8, and a holder every T/16', () => {
  const run = connected();
  expect(kinds(run(1499, 'tick', traffic()))).toEqual([]);
  expect(kinds(run(1500, 'tick', traffic()))).toEqual(['ping']);
  expect(kinds(run(750, 'tick', traffic({ isLeaseInUse: true })))).toEqual(['ping']);
});

test('a server that owes an answer is left after T/2, or after T/6 if that is a probe', () => {
  const run = connected();
  expect(kinds(run(5999, 'tick', traffic({ sentAt: 5999, silentSince: 0 })))).toEqual([]);
  expect(kinds(run(6000, 'tick', traffic({ silentSince: 0 })))).toEqual(['drop']);
  expect(kinds(run(2000, 'tick', traffic({ silentSince: 0, mayMove: true })))).toEqual(['drop']);
});

test('a dropped connection resumes its session, and an expiry is announced once', () => {
  const run = connected();
  expect(run(5000, 'dropped', { heardAt: 4000 })).toMatchObject([{ kind: 'dial', session }]);
  expect(run(5001, 'expired')).toMatchObject([{ kind: 'expire' }, { kind: 'dial', session: null }]);
  for (let attempt = 0; attempt < 9; attempt++) expect(kinds(run(99_000, 'failed'))).toEqual(['dial']);
});

test('the client gives a session up only after 4T/3', () => {
  const run = connected();
  run(0, 'dropped', { heardAt: 0 });
  for (let attempt = 0; attempt < 9; attempt++) expect(kinds(run(15_999, 'failed'))).toEqual(['dial']);
  expect(kinds(run(16_000, 'failed'))).toEqual(['expire', 'dial']);
});

test('after a long stall the client asks every server before it gives a session up', () => {
  const run = connected();
  run(60_000, 'dropped', { heardAt: 0 });
  expect([1, 2, 3].map(() => kinds(run(60_000, 'failed')))).toEqual([['dial'], ['dial'], ['expire', 'dial']]);
});

test('a client that only reads gives its session up after one round', () => {
  const run = connected({ isReadOnly: true });
  run(0, 'dropped', { heardAt: 0 });
  expect([1, 2, 3].map(() => kinds(run(1, 'failed')))).toEqual([['dial'], ['dial'], ['expire', 'dial']]);
});

test('with two hops an idle client pings every T/12, and a probe is waited for only T/8', () => {
  const run = connected();
  expect(kinds(run(1000, 'tick', traffic({ hasTwoHops: true })))).toEqual(['ping']);
  expect(kinds(run(1500, 'tick', traffic({ hasTwoHops: true, silentSince: 0, mayMove: true })))).toEqual(['drop']);
});

test('nothing leaves the closed state', () => {
  const run = connected();
  run(0, 'close');
  for (const kind of ['start', 'failed', 'expired', 'established', 'dropped', 'tick']) {
    expect([run(1, kind, { session }), run.state]).toEqual([[], 'closed']);
  }
});
