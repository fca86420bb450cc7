import { seededRandom } from '../../rig/random.js';
import { assign } from '../../src/recipes/shards/assignment.js';

export const count = (length, from = 0) => Array.from({ length }, (_, index) => `${from + index}`);
export const membersOf = (length, random) => count(length).map((index) => `${random.int(2 ** 32)}-${index}`);

export function sharesOf(teams) {
  const steps = assign(teams);
  for (;;) {
    const { done, value } = steps.next();
    if (done) return value as Map<string, string[]>;
  }
}

export function ownersOf(teams) {
  return new Map([...sharesOf(teams)].flatMap(([name, load]) => load.map((shard) => [shard, name])));
}

/** What a join that makes `size` members moves, as a multiple of the least. A leave is the same step backwards. */
export function movement(size, total, trials) {
  const random = seededRandom(total);
  const shards = count(total);
  let moved = 0;
  for (let trial = 0; trial < trials; trial++) {
    const members = membersOf(size, random);
    const [before, after] = [ownersOf([{ members: members.slice(1), shards }]), ownersOf([{ members, shards }])];
    moved += shards.filter((shard) => before.get(shard) !== after.get(shard)).length;
  }
  return moved / trials / Math.floor(total / size);
}
