// Each rule on commits and their recipes, with a history that keeps it and one that breaks it.
import { describe, expect, test } from 'vitest';
import { emptyHistory } from './history.js';
import { checkState, compareShares } from './state-checker.js';
import { entryPrefix, noStateRecords, parseJournal, SHARDS, UNFENCED } from './state-records.js';

const RULES = { locks: [], workers: 2, noticeMs: 100, progressMs: 1000 };

function broken({ journal = [], count = 0n, history = {}, ...records }) {
  const stored = { journal, count };
  return checkState({ ...noStateRecords(), ...records }, stored, { ...emptyHistory(), ...history }, RULES).map(
    ({ rule }) => rule,
  );
}

const entry = (id, fence = {}) => ({ ...UNFENCED, id, ...fence });
const write = (kind, outcome, more = {}) => ({ id: 'w', kind, outcome, from: 10, until: 20, ...more });
const killed = { faults: [{ kind: 'worker-killed', worker: 0, from: 0, until: 30 }] };

test('the journal is read in the order of its numbers, with all that its names say', () => {
  const entries = [entry('1/2/3'), entry('b', { locks: ['x', 'y'], token: 7n, isReader: true, turn: 4 })];
  expect(parseJournal(entries.map((each, place) => `${entryPrefix(each)}000000000${place}`).reverse())).toEqual(
    entries,
  );
});

describe.each([
  ['commit', 'commit'],
  ['put', 'queue'],
])('a %s', (kind, rule) => {
  const judged = (outcome, times, history = {}) =>
    broken({ writes: [write(kind, outcome)], journal: Array(times).fill(entry('w')), history });

  test('that resolved is applied once, unless a wipe may have followed', () => {
    expect([0, 1, 2].map((times) => judged('applied', times))).toEqual([[rule], [], [rule]]);
    expect([judged('applied', 0, { wipes: [15] }), judged('applied', 0, { wipes: [5] })]).toEqual([[], [rule]]);
  });

  test('that was refused is never applied, and one with an unknown outcome at most once', () => {
    expect([0, 1].map((times) => judged('refused', times))).toEqual([[], [rule]]);
    expect([0, 1, 2].map((times) => judged('unknown', times))).toEqual([[], [], [rule]]);
  });
});

describe("a grant's commit", () => {
  const inOrder = (fences, history = {}) =>
    broken({ journal: fences.map((fence, place) => entry(`e${place}`, { locks: ['l'], ...fence })), history });

  test("never follows a later holder's, on any of its paths", () => {
    expect(inOrder([{ token: 1n }, { token: 1n }, { token: 2n }, { token: 1n, locks: ['other'] }])).toEqual([]);
    expect(inOrder([{ token: 2n }, { token: 1n, locks: ['other', 'l'] }, { token: 1n }])).toEqual(['fence', 'fence']);
  });

  test('has no order among readers, but has one between a reader and a writer', () => {
    const reader = (token) => ({ token, isReader: true });
    expect(inOrder([reader(2n), reader(1n)])).toEqual([]);
    expect([inOrder([reader(2n), { token: 1n }]), inOrder([{ token: 2n }, reader(1n)])]).toEqual([
      ['fence'],
      ['fence'],
    ]);
  });

  test('never follows that of a later turn on the same lingering node', () => {
    expect(inOrder([{ turn: 1 }, { turn: 2 }, { turn: 0 }])).toEqual([]);
    expect(inOrder([{ turn: 2 }, { turn: 0 }, { turn: 1 }])).toEqual(['fence']);
  });

  test("is excused by a delete from outside only if that was of its OwnerLock's node", () => {
    const deleted = (token) => ({ evictions: [{ victim: { path: '/n', token }, from: 0, until: 1 }] });
    const late = (lock) => [2n, 1n].map((token) => ({ token, locks: [lock] }));
    expect(inOrder(late('owner-lock'), deleted(1n))).toEqual([]);
    expect([inOrder(late('owner-lock'), deleted(2n)), inOrder(late('l'), deleted(1n))]).toEqual([['fence'], ['fence']]);
  });
});

test('the counter has every add that resolved and none that was refused, and no two adds have one sum', () => {
  const adds = (...sums) => sums.map((sum) => write('add', 'applied', { sum }));
  const writes = [...adds(1n, 2n), write('add', 'refused'), write('add', 'unknown')];
  expect([1n, 2n, 3n, 4n].map((count) => broken({ writes, count }))).toEqual([['counter'], [], [], ['counter']]);
  expect([5n, 6n].map((count) => broken({ writes, count, history: killed }))).toEqual([[], ['counter']]);
  expect([0n, 1n].map((count) => broken({ writes, count, history: { wipes: [25] } }))).toEqual([[], ['counter']]);
  expect(broken({ writes: adds(1n, 1n), count: 2n })).toEqual(['counter']);
});

test('no wait passes a barrier that is set, unless the data was wiped', () => {
  const shut = { path: '/g', kind: 'shut', from: 10, until: 20 };
  const waited = (from, until, history = {}) =>
    broken({ gates: [shut, { path: '/g', kind: 'wait', from, until }], history });
  expect([waited(5, 15), waited(15, 25), waited(12, 18, { wipes: [15] })]).toEqual([[], [], []]);
  expect(waited(12, 18)).toEqual(['barrier']);
});

test('a double barrier opens only once all have come, and lets nobody go while another is inside', () => {
  const first = { path: '/r', worker: 0, from: 0, enteredAt: 10, leavingAt: 20, leftAt: 40, keptSession: true };
  const beside = (change) => broken({ visits: [first, { ...first, worker: 1, from: 5, ...change }] });
  expect([beside({}), beside({ leavingAt: 45, leftAt: 50, keptSession: false })]).toEqual([[], []]);
  expect([beside({ from: 11, enteredAt: 12 }), beside({ leavingAt: 45, leftAt: 50 })]).toEqual([
    ['barrier'],
    ['barrier'],
  ]);
  expect([broken({ visits: [first] }), broken({ visits: [first], history: killed })]).toEqual([['barrier'], []]);
});

test('a shard never has two owners at once, and in the end each has one and the shares are even', () => {
  const hold = (token, from) => ({ id: `h${token}`, lock: SHARDS[0], owner: 'o', token, from, until: from + 10 });
  expect(broken({ shardHolds: [hold(1n, 0), hold(2n, 11)] })).toEqual([]);
  expect(broken({ shardHolds: [hold(1n, 0), hold(2n, 5)] })).toEqual(['exclusion']);
  const split = (end, start) =>
    compareShares([SHARDS.slice(0, end), SHARDS.slice(start)]).map(({ message }) => message);
  expect([split(2, 2), split(3, 2), split(2, 3), split(1, 1)]).toEqual([
    [],
    ['shard-2 has 2 owners'],
    ['shard-2 has 0 owners'],
    ['the workers have 1, 4 shards'],
  ]);
});
