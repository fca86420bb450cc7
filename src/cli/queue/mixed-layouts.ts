// Two clients exclude each other only if each understands the other's node names. The names do not say which library
// wrote them, so a mix is only suspect: zk-baton itself reads all that have no key.
import type { Family } from '../../recipes/queue/layouts.js';
import { groupRows, type Row, type Trouble } from './rows.js';

const TITLES: Record<Family, string> = {
  mutex: "Curator's mutex",
  'read-write': "Curator's read-write lock",
  semaphore: "Curator's semaphore",
  latch: "Curator's leader latch",
  kazoo: "kazoo's lock",
  keyed: 'a keyed lock',
};

export function findMixedLayouts(all: readonly Row[]): Trouble[] {
  return [...groupRows(all, ({ lock }) => lock)].flatMap(([lock, rows]) => {
    const titles = [...new Set(rows.flatMap(({ family }) => (family ? TITLES[family] : [])))];
    if (titles.length < 2) return [];
    return { rows, message: `${lock} has contenders in layouts that may not exclude each other: ${titles.join(', ')}` };
  });
}
