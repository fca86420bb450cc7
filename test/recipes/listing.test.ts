import { expect, test } from 'vitest';
import { seededRandom, shuffled } from '../../rig/random.js';
import { NameMatcher } from '../../src/recipes/queue/layouts.js';
import { Listing } from '../../src/recipes/queue/listing.js';

const NUMBERS = 12;

/** Each number has a writer, and the reader that it adds when it downgrades. */
const NODES = Array.from({ length: NUMBERS }, (_, sequence) =>
  ['__WRIT__', '__READ__'].map((marker) => ({
    name: `_c_${'0'.repeat(32)}-${marker}${String(sequence).padStart(10, '0')}`,
    sequence,
  })),
).flat();

function draw(seed, toListing) {
  const random = seededRandom(seed);
  const share = random.next();
  const present = NODES.filter(() => random.next() < share);
  const through = random.int(NUMBERS);
  const listing = toListing(new NameMatcher(undefined), through);
  for (const { name } of shuffled(present, random)) listing.visit(Buffer.from(name), 0, name.length);
  return { random, present, through, listing };
}

test('a listing in any order gives up each node of ours once, and keeps the others in order', () => {
  for (let seed = 0; seed < 300; seed++) {
    const { random, present, through, listing } = draw(
      seed,
      (matcher, sequence) => new Listing(matcher, { live: { last: { sequence } } }),
    );
    const listed = present.filter(({ sequence }) => sequence <= through);
    const ours = shuffled(NODES, random).slice(0, 8);
    expect(ours.map((node) => listing.claim(node))).toEqual(ours.map((node) => listed.includes(node)));
    expect(ours.filter((node) => listing.claim(node))).toEqual([]);

    const others = listing.othersThrough(through);
    const expected = listed.filter((node) => !ours.includes(node)).reverse();
    expect(others.map(({ sequence }) => sequence)).toEqual(expected.map(({ sequence }) => sequence));
    expect(new Set(others.map(({ name }) => name))).toEqual(new Set(expected.map(({ name }) => name)));
  }
});
