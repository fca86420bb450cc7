import { describe, expect, test } from 'vitest';
import { seededRandom } from '../../rig/random.js';
import { changesAgainst } from '../../src/cli/bench/against.js';
import { worseThan } from '../../src/cli/bench/changes.js';
import { figureOf, mean, median, orderOf, pairedRatio, studentT, tailRatio } from '../../src/cli/bench/statistics.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function normalsFrom(seed) {
  const { next } = seededRandom(seed);
  return () => Math.sqrt(-2 * Math.log(1 - next())) * Math.cos(2 * Math.PI * next());
}

/** Two sides take turns, and ours is `ratio` times theirs. `machine` gives the logarithm of each slice's slowness. */
function race(normal, { ratio, rounds, samples, machine }) {
  const sides = [ratio, 1].map((level) => ({ level, rounds: [] }));
  let slice = 0;
  for (let round = 0; round < rounds; round++) {
    for (const side of orderOf(sides, round)) {
      const speed = side.level * Math.exp(machine(slice++));
      side.rounds.push(times(samples, () => speed * Math.exp(0.3 * normal())));
    }
  }
  return sides.map((side) => side.rounds);
}

const covers = ({ low, high }, ratio) => (low <= ratio && ratio <= high ? 1 : 0);

test.each([
  [0.95, 1, 12.706],
  [0.95, 2, 4.303],
  [0.95, 11, 2.201],
  [0.99, 10, 3.169],
  [0.999, 5, 6.869],
])("Student's t at %d with %d degrees of freedom is the tables' %d", (confidence, freedom, t) => {
  expect(studentT(confidence, freedom)).toBeCloseTo(t, 3);
});

test('over a cycle of rounds, each side is in each place equally often', () => {
  const orders = times(6, (round) => orderOf(['a', 'b', 'c'], round).join(''));
  for (const place of [0, 1, 2])
    expect(
      orders
        .map((order) => order[place])
        .sort()
        .join(''),
    ).toBe('aabbcc');
});

describe('the interval of a ratio', () => {
  const machines = {
    'independent slices': (normal) => () => 0.1 * normal(),
    'a machine that warms up to twice the speed': (normal) => (slice) => 0.7 * Math.exp(-slice / 15) + 0.05 * normal(),
    'slow spells that last several rounds': (normal) => {
      let spell = 0;
      return () => (spell = 0.9 * spell + 0.1 * normal());
    },
    'a rare slice that takes five times as long': (normal) => () => (normal() > 2 ? Math.log(5) : 0) + 0.05 * normal(),
  };

  test.each(Object.keys(machines))('holds the true ratio about 95 times in 100, with %s', (name) => {
    const normal = normalsFrom(1);
    const intervals = times(600, () => {
      const [ours, theirs] = race(normal, { ratio: 1.2, rounds: 24, samples: 5, machine: machines[name](normal) });
      return pairedRatio(ours, theirs, median);
    });
    const coverage = mean(intervals.map((interval) => covers(interval, 1.2)));
    expect(coverage).toBeGreaterThan(0.925);
    expect(coverage).toBeLessThan(0.99);
    // It is narrow enough to show a difference of a fifth more often than not.
    expect(mean(intervals.map(({ low }) => (low > 1 ? 1 : 0)))).toBeGreaterThan(0.5);
  });

  test('belongs to the quotient of the two figures, and needs two rounds', () => {
    const [ours, theirs] = race(normalsFrom(2), { ratio: 2, rounds: 30, samples: 3, machine: (slice) => slice / 20 });
    expect(pairedRatio(ours, theirs, mean).ratio).toBeCloseTo(figureOf(ours, mean) / figureOf(theirs, mean), 10);
    expect(pairedRatio([[1, 2, 3]], [[4, 5, 6]], median)).toBeUndefined();
    expect(() => pairedRatio(ours, theirs.slice(1), mean)).toThrow('the same rounds');
  });

  test('of a p99 holds the true ratio too, and needs 2,000 samples on both sides', () => {
    const normal = normalsFrom(3);
    const run = (samples) => race(normal, { ratio: 1.5, rounds: 12, samples, machine: () => 0.1 * normal() });
    expect(mean(times(200, () => covers(tailRatio(...run(170)), 1.5)))).toBeGreaterThan(0.91);
    expect(tailRatio(run(170)[0], run(166)[1])).toBeUndefined();
  });
});

describe('a run against a baseline', () => {
  /** Each round has the luck of its own sessions in each workload, and both sides get quicker as the run goes on. */
  function roundsOf(normal, slowness) {
    return times(12, (round) => {
      const level = () => slowness * Math.exp(-round / 20 + 0.05 * normal());
      const samples = (base = level()) => times(5, () => base * Math.exp(0.05 * normal()));
      return {
        pingMs: samples(),
        cycles: { perSecond: 1000 / level(), parts: [] },
        queues: [1, 10, 100].map((waiters) => ({ waiters, floorMs: samples(), handoffs: { samplesMs: samples() } })),
      };
    });
  }
  const runs = (count, slowness) => {
    const normal = normalsFrom(4);
    return times(count, () => changesAgainst(roundsOf(normal, 1), roundsOf(normal, slowness)));
  };

  test('of equal ensembles seldom has any verdict among all its figures, and never fails at 10%', () => {
    const all = runs(200, 1);
    const judged = all.filter((changes) => changes.some(({ verdict }) => verdict === 'better' || verdict === 'worse'));
    // Intervals that each held at 95% would give some verdict in a third of these runs.
    expect(judged.length / all.length).toBeLessThan(0.08);
    expect(all.flatMap((changes) => worseThan(0.1, changes))).toEqual([]);
  });

  test("that is 40% slower fails at 10% by the lock's figures alone, and passes at 50%", () => {
    for (const changes of runs(10, 1.4)) {
      expect(worseThan(0.1, changes).map(({ figure, waiters }) => `${figure} ${waiters ?? ''}`.trim())).toEqual([
        'handoffP50 1',
        'handoffP50 10',
        'handoffP50 100',
        'cycles',
      ]);
      expect(worseThan(0.5, changes)).toEqual([]);
    }
  });

  test('that is quicker never fails', () => {
    expect(runs(5, 0.5).flatMap((changes) => worseThan(0, changes))).toEqual([]);
  });
});
