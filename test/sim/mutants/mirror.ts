import { type Mutant, mutant } from './mutant.js';

export const MIRROR_MUTANTS: Record<string, Mutant> = {
  'mirror-no-rescan': mutant('a mirror trusts its nodes after a cut', 'recipes/mirror/read-plan', [
    'for (const path of nodes.keys()) this.#unchecked.set(path, path);',
    '',
  ]),
  'mirror-shallow-rescan': mutant(
    'a rescan does not list the children of an unchanged node',
    'recipes/mirror/tree-follower',
    ['if (!event) this.#descend(path, stat);', ''],
  ),
  'mirror-drops-fetch': mutant('a fetch that is under way stands for a later change too', 'recipes/mirror/read-plan', [
    "if (waiting?.kind === 'fetch') return;",
    'if (waiting || [...this.#eventsInFlight].some((read) => read.path === path)) return;',
  ]),
};
