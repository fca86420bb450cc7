import { parentOf } from '../../client/paths.js';
import type { NodeData } from '../../protocol/bodies.js';
import type { Stat } from '../../protocol/records.js';
import { Children } from './children.js';

export interface MirrorChange {
  type: 'created' | 'deleted' | 'dataChanged';
  path: string;
  /** The node before the change, or before the first of several that were merged. A `created` has none. */
  previous?: NodeData;
}

const NO_PATHS: ReadonlySet<string> = new Set();

/** The nodes of a mirror, by the user's paths. Every node but the root has its parent here. */
export class NodeTree {
  readonly root: string;
  readonly nodes = new Map<string, NodeData>();
  /** The deepest level that is kept, counted from the top of all paths. */
  readonly #lastLevel: number;
  readonly #tell: (change: MirrorChange) => void;
  /** Only for nodes that have children: most have none, and an empty set would double their cost. */
  readonly #children = new Map<string, Children>();

  constructor(root: string, depth: number, tell: (change: MirrorChange) => void) {
    this.root = root;
    this.#lastLevel = levelOf(root) + depth;
    this.#tell = tell;
  }

  /** How many levels are kept below this path. It is negative if the path itself is too deep. */
  levelsBelow(path: string): number {
    return this.#lastLevel - levelOf(path);
  }

  childPaths(path: string): ReadonlySet<string> {
    return this.#children.get(path)?.paths ?? NO_PATHS;
  }

  childNames(path: string): string[] {
    return this.#children.get(path)?.sortedNames() ?? [];
  }

  /** Says whether the node is in the tree now. It is not if its parent is gone or unreadable. */
  put(path: string, { data, stat }: NodeData): boolean {
    if (this.restat(path, stat)) return true;
    const previous = this.nodes.get(path);
    if (!previous && path !== this.root) {
      const parent = parentOf(path);
      if (!this.nodes.has(parent)) return false;
      const siblings = this.#children.get(parent) ?? new Children();
      siblings.add(path);
      this.#children.set(parent, siblings);
    }
    this.nodes.set(path, { data: data && unpooled(data), stat });
    this.#tell(previous ? { type: 'dataChanged', path, previous } : { type: 'created', path });
    return true;
  }

  /** Takes a newer Stat if it shows that the data here is still right, and says whether it did. */
  restat(path: string, stat: Stat): boolean {
    const known = this.nodes.get(path);
    // The time tells apart two changes that have the same zxid because the ensemble was wiped in between.
    if (known?.stat.mzxid !== stat.mzxid || known.stat.mtime !== stat.mtime) return false;
    this.nodes.set(path, { data: known.data, stat });
    return true;
  }

  /** Removes a node and all below it, children first. A loop, since a tree can be deeper than the stack. */
  remove(path: string): void {
    if (!this.nodes.has(path)) return;
    const doomed = [path];
    for (const next of doomed) for (const child of this.childPaths(next)) doomed.push(child);
    const siblings = path === this.root ? undefined : this.#children.get(parentOf(path));
    siblings?.delete(path);
    if (siblings?.paths.size === 0) this.#children.delete(parentOf(path));
    for (const next of doomed.reverse()) {
      const previous = this.nodes.get(next) as NodeData;
      this.nodes.delete(next);
      this.#children.delete(next);
      this.#tell({ type: 'deleted', path: next, previous });
    }
  }
}

function levelOf(path: string): number {
  return path === '/' ? 0 : path.split('/').length - 1;
}

/** A small buffer is a slice of Node's shared pool, and would keep all 8 KiB of that alive for as long as its node. */
function unpooled(data: Buffer): Buffer {
  if (data.length === data.buffer.byteLength) return data;
  const copy = Buffer.allocUnsafeSlow(data.length);
  data.copy(copy);
  return copy;
}
