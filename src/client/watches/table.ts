// The server keeps one watch per connection, path and kind, and sends one event for it. This table fans that event
// out to the local listeners, removes the server's watch when the last of them leaves, and lists what to restore.
//
// Before 3.9, watch modes on one path overwrite each other on the server. So while a path has a persistent watch,
// nothing else is set there: every listener on that path is served from the widest mode that was asked for.
// The exception is a child watch beside a recursive one. The server keeps child watches in a table of their own, where
// the recursive mode has no effect, so nothing is lost by overwriting it. child-watch.ts says why that is needed.
import { type ChangeType, WatcherType, WatchMode } from '../../protocol/events.js';
import { ignore } from '../callbacks.js';
import type { Failure } from '../errors.js';
import { parentOf } from '../paths.js';

export type WatchKind = 'data' | 'exists' | 'children' | 'persistent' | 'recursive';

/** `expired` ends a one-shot watch. Persistent ones get `missed` after each reconnect, and `refused` ends them. */
export type Notice = ChangeType | 'expired' | 'missed' | 'refused';

export interface Watch {
  readonly kind: WatchKind;
  /** A server path. */
  readonly path: string;
  /** Forgotten with the connection, without notice, and so never replayed. */
  readonly isBound: boolean;
  isCancelled: boolean;
  notify(notice: Notice, path: string): void;
}

export interface NodeOwner {
  /**
   * Anyone's watch on the path has brought this news, and is told afterwards. An event comes before any reply that shows
   * its change, so once a reply has shown the node, the news is not about an earlier one of that name.
   */
  overheardDeletion(): void;
}

/** By the paths of their nodes. An owner enters and removes itself. */
export class NodeOwners extends Map<string, NodeOwner> {
  /** The path may have a later owner by now. */
  remove(path: string, owner: NodeOwner): void {
    if (this.get(path) === owner) this.delete(path);
  }
}

/** For a read that sets the server's watch again, on behalf of those who already listen. */
export function silentWatch(kind: WatchKind, path: string): Watch {
  return { kind, path, isBound: true, isCancelled: true, notify: ignore };
}

/** A set that exists means that the server has that watch, even if the set is empty. */
export class PathWatches {
  data: Set<Watch> | null = null;
  children: Set<Watch> | null = null;
  lasting: Set<Watch> | null = null;
  /** The data watch waits for the node to be created. */
  isMissing = false;
  /** The persistent mode last sent to the server. */
  mode: number | null = null;
  /** The server has confirmed the recursive mode, so its events are of that kind. */
  isRecursive = false;
  /** Requests in flight that set a watch here. A removal sent now would undo them. */
  pending = 0;
}

export class WatchTable {
  readonly paths = new Map<string, PathWatches>();
  readonly owners = new NodeOwners();
  readonly #removeOnServer: (path: string, type: number) => void;
  #recursivePaths = 0;
  /** The parent for which the latest event was made into `childrenChanged`. The server's own may be the next frame. */
  #madeUpFor: string | null = null;

  constructor(removeOnServer: (path: string, type: number) => void) {
    this.#removeOnServer = removeOnServer;
  }

  /** Completes the request that sets `watch`, at the moment it is sent. `answered` must follow. */
  prepare(watch: Watch, request: { watch?: boolean; mode?: number }): void {
    const entry = this.#entryFor(watch.path);
    entry.pending++;
    if (!isLasting(watch)) {
      request.watch = entry.mode === null || (entry.mode === WatchMode.RECURSIVE && watch.kind === 'children');
      return;
    }
    const isRecursive = watch.kind === 'recursive' || entry.mode === WatchMode.RECURSIVE;
    request.mode = isRecursive ? WatchMode.RECURSIVE : WatchMode.PERSISTENT;
    entry.mode = request.mode;
  }

  /** Called while the reply is handled and no later: the watch's event may be the very next frame. */
  answered(watch: Watch, failure: Failure | null): void {
    const entry = this.paths.get(watch.path) as PathWatches;
    this.#madeUpFor = null;
    const missed = isLasting(watch) ? null : missedChange(entry, failure);
    if (missed) this.#deliver(entry, missed, watch.path, false);
    entry.pending--;
    if (!failure || (watch.kind === 'exists' && failure.code === 'NO_NODE')) {
      const group = groupOf(watch);
      entry[group] ??= new Set();
      if (!watch.isCancelled) entry[group].add(watch);
      if (group === 'data') entry.isMissing = failure !== null;
      if (watch.kind === 'recursive') this.#setRecursive(entry, true);
    }
    this.#tidy(watch.path, entry);
  }

  awaitsCreation(path: string): boolean {
    const entry = this.paths.get(path);
    return Boolean(entry?.isMissing && entry.data?.size);
  }

  /** Whether anyone listens to the children of a path that the server watches recursively. */
  needsChildWatch(path: string): boolean {
    const entry = this.paths.get(path);
    if (!entry?.isRecursive) return false;
    return Boolean(entry.children?.size) || [...(entry.lasting ?? [])].some(({ kind }) => kind === 'persistent');
  }

  cancel(watch: Watch): void {
    watch.isCancelled = true;
    const entry = this.paths.get(watch.path);
    if (entry?.[groupOf(watch)]?.delete(watch)) this.#tidy(watch.path, entry);
  }

  /** The server still has this one-shot watch, so it is removed again unless someone has come to rely on it. */
  notRemoved(path: string, type: number): void {
    const entry = this.#entryFor(path);
    entry[type === WatcherType.DATA ? 'data' : 'children'] ??= new Set();
    this.#tidy(path, entry);
  }

  dispatch(type: ChangeType, path: string): void {
    if (type === 'deleted') this.owners.get(path)?.overheardDeletion();
    const entry = this.paths.get(path);
    const hasRecursive = this.#recursivePaths > 0;
    const isDoubled = type === 'childrenChanged' && path === this.#madeUpFor;
    this.#madeUpFor = null;
    if (entry) this.#deliver(entry, type, path, !isDoubled);
    if (!hasRecursive || type === 'childrenChanged' || path === '/') return;

    const parentPath = parentOf(path);
    const parent = this.paths.get(parentPath);
    if (parent?.isRecursive && type !== 'dataChanged') {
      this.#madeUpFor = parentPath;
      this.#deliver(parent, 'childrenChanged', parentPath, true);
    }
    for (let ancestor = path; ancestor !== '/'; ) {
      ancestor = parentOf(ancestor);
      for (const watch of this.paths.get(ancestor)?.lasting ?? []) {
        if (watch.kind === 'recursive') watch.notify(type, path);
      }
    }
  }

  /** The server has forgotten every watch. What is left in the table afterwards is what to restore. */
  disconnected(): void {
    this.#madeUpFor = null;
    for (const [path, entry] of this.paths) {
      entry.pending = 0;
      for (const group of GROUPS) {
        for (const watch of entry[group] ?? []) if (watch.isBound) entry[group]?.delete(watch);
        if (entry[group]?.size === 0) entry[group] = null;
      }
      const isRecursive = [...(entry.lasting ?? [])].some(({ kind }) => kind === 'recursive');
      entry.mode = isRecursive ? WatchMode.RECURSIVE : entry.lasting ? WatchMode.PERSISTENT : null;
      this.#setRecursive(entry, isRecursive);
      this.#tidy(path, entry);
    }
  }

  /** Ends the one-shot watches, or the persistent ones. Only for use between connections. */
  end(notice: 'expired' | 'refused'): void {
    const groups = notice === 'expired' ? (['data', 'children'] as const) : (['lasting'] as const);
    for (const [path, entry] of this.paths) {
      for (const group of groups) {
        const watches = entry[group];
        entry[group] = null;
        for (const watch of watches ?? []) watch.notify(notice, path);
      }
    }
    this.disconnected();
  }

  /** The server replays nothing to a persistent watch. */
  tellMissed(): void {
    for (const [path, { lasting }] of this.paths) for (const watch of lasting ?? []) watch.notify('missed', path);
  }

  #entryFor(path: string): PathWatches {
    let entry = this.paths.get(path);
    if (!entry) {
      entry = new PathWatches();
      this.paths.set(path, entry);
    }
    return entry;
  }

  #deliver(entry: PathWatches, type: ChangeType, path: string, includeLasting: boolean): void {
    // The table is settled first, because a listener may set or cancel watches on this very path.
    const data = type === 'childrenChanged' ? null : entry.data;
    const children = type === 'childrenChanged' || type === 'deleted' ? entry.children : null;
    if (data) entry.data = null;
    if (children) entry.children = null;
    this.#tidy(path, entry);
    if (data) for (const watch of data) if (!watch.isCancelled) watch.notify(type, path);
    if (children) for (const watch of children) if (!watch.isCancelled) watch.notify(type, path);
    if (!includeLasting || !entry.lasting) return;
    for (const watch of entry.lasting) {
      if (type !== 'childrenChanged' || watch.kind === 'persistent') watch.notify(type, path);
    }
  }

  #tidy(path: string, entry: PathWatches): void {
    if (entry.pending > 0) return;
    if (entry.mode !== null) {
      // Removing any part of a persistent watch would damage it, so it stays until nobody listens here.
      if (GROUPS.some((group) => entry[group]?.size)) return;
      entry.mode = null;
      this.#setRecursive(entry, false);
      this.paths.delete(path);
      this.#removeOnServer(path, WatcherType.ANY);
      return;
    }
    if (entry.data?.size === 0) {
      entry.data = null;
      this.#removeOnServer(path, WatcherType.DATA);
    }
    if (entry.children?.size === 0) {
      entry.children = null;
      this.#removeOnServer(path, WatcherType.CHILDREN);
    }
    if (!entry.data && !entry.children) this.paths.delete(path);
  }

  #setRecursive(entry: PathWatches, isRecursive: boolean): void {
    this.#recursivePaths += Number(isRecursive) - Number(entry.isRecursive);
    entry.isRecursive = isRecursive;
  }
}

/** An event comes before any reply that shows its change, unless the client may not read the node. Then none comes. */
function missedChange({ data, children, isMissing }: PathWatches, failure: Failure | null): ChangeType | null {
  if (data?.size && isMissing) return !failure || failure.code === 'NO_AUTH' ? 'created' : null;
  return (data?.size || children?.size) && failure?.code === 'NO_NODE' ? 'deleted' : null;
}

const GROUPS = ['data', 'children', 'lasting'] as const;

export function isLasting({ kind }: Watch): boolean {
  return kind === 'persistent' || kind === 'recursive';
}

function groupOf(watch: Watch): (typeof GROUPS)[number] {
  return isLasting(watch) ? 'lasting' : watch.kind === 'children' ? 'children' : 'data';
}
