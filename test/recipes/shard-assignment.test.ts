import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { seededRandom, shuffled } from '../../rig/random.js';
import { assign } from '../../src/recipes/shards/assignment.js';
import { memberData } from '../../src/recipes/shards/members.js';
import { runInSlices } from '../../src/recipes/shards/steps.js';
import { count, membersOf, movement, ownersOf, sharesOf } from './assignments.js';

const inOrder = (teams, shards) => {
  const owners = ownersOf(teams);
  return shards.map((shard) => owners.get(shard)).join('');
};

// Members of different releases must agree, so these never change.
test('the assignment is a stored format', () => {
  expect(inOrder([{ members: ['a', 'b', 'c'], shards: count(16) }], count(16))).toBe('abcaccaaccabcbbb');
  const names = ['acme', 'globex', 'Zürich', '東京', 'initech'];
  expect(inOrder([{ members: ['a', 'b'], shards: names }], names)).toBe('abbba');
  const deploy = [
    { members: ['a', 'b'], shards: count(12) },
    { members: ['c', 'd'], shards: count(14, 6) },
  ];
  expect(inOrder(deploy, count(20))).toBe('abbabaabdcadddddcccc');
  const large = inOrder([{ members: count(10), shards: count(1024) }], count(1024));
  expect(createHash('sha256').update(large).digest('hex').slice(0, 16)).toBe('762a906544d3b97f');
});

test('a tie goes to the name that sorts first', () => {
  const [first, second] = ['m13553', 'm23864'];
  const hashOf = (name) => createHash('sha256').update(name).digest().readUInt32BE(0);
  expect(hashOf(first)).toBe(hashOf(second));
  expect(ownersOf([{ members: [second, first], shards: ['x'] }]).get('x')).toBe(first);
  const owners = ownersOf([{ members: ['a', 'b'], shards: [second, first] }]);
  expect(owners.get(first)).toBe(ownersOf([{ members: ['a', 'b'], shards: [first] }]).get(first));
});

test('a set of shards is stored alike however it was given', () => {
  expect(memberData('web-1', ['2', '0', '1'])).toBe('{"identity":"web-1","shards":3}');
  expect(memberData('web-1', ['b', '0', 'a'])).toBe('{"identity":"web-1","shards":["0","a","b"]}');
});

test('in any fleet each shard has one owner that names it, a team is even, and the order of the lists is of no account', () => {
  const random = seededRandom(1);
  for (let trial = 0; trial < 200; trial++) {
    const teams = count(1 + random.int(4)).map((team) => ({
      members: membersOf(1 + random.int(6), random).map((name) => `${team}-${name}`),
      shards: count(1 + random.int(random.pick([4, 80])), random.int(30)),
    }));
    const shares = sharesOf(teams);
    expect([...shares.values()].flat().sort()).toEqual([...new Set(teams.flatMap(({ shards }) => shards))].sort());
    for (const { members, shards } of teams) {
      const loads = members.map((name) => shares.get(name).length);
      expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1);
      expect(members.flatMap((name) => shares.get(name)).filter((shard) => !shards.includes(shard))).toEqual([]);
    }
    const mixed = teams.map((team) => ({
      members: shuffled(team.members, random),
      shards: shuffled(team.shards, random),
    }));
    expect(ownersOf(shuffled(mixed, random))).toEqual(ownersOf(teams));
  }
});

test.each([
  [2, 32],
  [4, 64],
  [5, 83],
  [10, 160],
  [10, 1024],
  [16, 256],
])('a join or leave among %i members moves under twice the least that it could of %i shards', (size, total) => {
  expect(movement(size, total, 20)).toBeLessThan(2);
});

test('a large assignment gives the event loop many turns, and can be stopped at one', async () => {
  const teams = [{ members: membersOf(10, seededRandom(1)), shards: count(10_240) }];
  let turns = 0;
  const host = { afterTurn: (action) => setImmediate(action, turns++) };
  const shares = await runInSlices(host, assign(teams));
  expect([...shares.values()].map(({ length }) => length)).toEqual(Array(10).fill(1024));
  expect(turns).toBeGreaterThanOrEqual(4);

  const stop = new AbortController();
  const stopped = runInSlices(host, assign(teams), stop.signal);
  stop.abort('enough');
  await expect(stopped).rejects.toBe('enough');
});
