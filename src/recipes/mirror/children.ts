import { nameOf } from '../../client/paths.js';

/** Past this many changes, one sort costs less than a search and a splice for each. */
const MAX_PATCHES = 1000;

/** The children of one node. Their sorted names are kept from one call to the next, and patched with what changed. */
export class Children {
  readonly paths = new Set<string>();
  /** Made only for a node whose names are asked for. `stale` has the paths that came or went since. */
  #sorted: { readonly names: string[]; readonly stale: string[] } | undefined;

  add(path: string): void {
    this.paths.add(path);
    this.#note(path);
  }

  delete(path: string): void {
    this.paths.delete(path);
    this.#note(path);
  }

  /** A copy, which the caller may change. */
  sortedNames(): string[] {
    this.#sorted ??= { names: Array.from(this.paths, nameOf).sort(), stale: [] };
    const { names, stale } = this.#sorted;
    for (const path of stale.splice(0)) {
      const name = nameOf(path);
      const place = placeOf(name, names);
      const wasThere = names[place] === name;
      if (wasThere && !this.paths.has(path)) names.splice(place, 1);
      else if (!wasThere && this.paths.has(path)) names.splice(place, 0, name);
    }
    return names.slice();
  }

  #note(path: string): void {
    if (this.#sorted && this.#sorted.stale.push(path) > MAX_PATCHES) this.#sorted = undefined;
  }
}

/** The index of the first name that does not sort before `name`. */
function placeOf(name: string, names: readonly string[]): number {
  let [low, high] = [0, names.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((names[middle] as string) < name) low = middle + 1;
    else high = middle;
  }
  return low;
}
