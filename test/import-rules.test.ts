import { expect, test } from 'vitest';
import { findViolations } from '../scripts/import-rules.js';

const violationsOf = (graph) => findViolations(new Map(Object.entries(graph)));

test('imports that point to earlier layers are allowed', () => {
  const graph = {
    'src/recipes/a.ts': ['src/client/b.ts', 'src/protocol/c.ts'],
    'src/client/b.ts': ['src/protocol/c.ts'],
  };
  expect(violationsOf(graph)).toEqual([]);
});

test.each([
  ['src/client/a.ts', 'src/recipes/b.ts', 'later layer'],
  ['src/index.ts', 'src/testing/b.ts', 'later layer'],
  ['src/cli/a.ts', 'rig/b.ts', 'no layer'],
  ['src/cli/a.ts', 'left-pad', 'no layer'],
  ['src/recipes/a.ts', 'src/client/session/dispatcher.ts', 'through Link'],
  ['src/recipes/a.ts', 'src/recipes/queue/line.ts', 'only through join.ts'],
  ['src/recipes/nodes/a.ts', 'src/recipes/owner/b.ts', 'every recipe'],
])('%s may not import %s', (file, imported, reason) => {
  expect(violationsOf({ [file]: [imported] })).toEqual([expect.stringContaining(reason)]);
});

test('a cycle is named file by file', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((name) => `src/client/${name}.ts`);
  expect(violationsOf({ [a]: [b], [b]: [c], [c]: [b] })).toEqual([`an import cycle: ${b} -> ${c} -> ${b}`]);
});
