// Keeps a NodeTree equal to the server's. On each connection it sets a recursive watch and then scans the tree, so a
// change is either seen by the scan or reported by the watch. Replies and events are handled in the order of the wire,
// and an event comes before any reply that shows its change, so whatever arrives last is the newest.

import { ignore } from '../../client/callbacks.js';
import type { Failure } from '../../client/errors.js';
import type { Link, LinkObserver } from '../../client/link.js';
import { childOf, parentOf } from '../../client/paths.js';
import type { Notice, Watch } from '../../client/watches/table.js';
import type { NodeData } from '../../protocol/bodies.js';
import { WatchMode } from '../../protocol/events.js';
import { entry, multiRead } from '../../protocol/multi.js';
import { addWatch, exists, getChildren, getData, type Operation, sync } from '../../protocol/operations.js';
import type { Stat } from '../../protocol/records.js';
import type { NodeTree } from './node-tree.js';
import { type BatchRead, type EventRead, type Read, ReadPlan, type ScanRead } from './read-plan.js';

type NodeRead = ScanRead | EventRead;

export interface FollowerOwner {
  /** The tree is loaded on this connection, and `shows` may have become true. */
  progressed(): void;
  ended(failure: Failure, path: string): void;
}

export class TreeFollower implements LinkObserver {
  readonly #link: Link;
  readonly #tree: NodeTree;
  readonly #owner: FollowerOwner;
  readonly #watch: Watch;
  readonly #plan: ReadPlan;
  /** `idle` while there is no watch. The tree is `loaded` after the scan, and the events that came during it. */
  #phase: 'idle' | 'scanning' | 'loaded' = 'idle';
  /** The latest event that came before a reply to the scan. */
  #heardInScan = 0;
  /** A chroot must exist at the start. Later it may come and go, as the root may. */
  #needsChroot: boolean;

  constructor(link: Link, tree: NodeTree, owner: FollowerOwner) {
    this.#link = link;
    this.#tree = tree;
    this.#owner = owner;
    this.#plan = new ReadPlan(tree);
    this.#needsChroot = link.chroot.prefix !== '';
    this.#watch = {
      kind: 'recursive',
      path: link.chroot.resolve(tree.root),
      isBound: true,
      isCancelled: false,
      notify: (notice, path) => this.#heard(notice, link.chroot.strip(path)),
    };
    link.observe(this);
    if (link.isConnected) this.connected();
  }

  /** A server without a quorum has only what it last heard. */
  get isCurrent(): boolean {
    return this.#phase === 'loaded' && !this.#link.isStale;
  }

  get isStopped(): boolean {
    return this.#watch.isCancelled;
  }

  /** The serial of the latest event, for `shows`. */
  get heard(): number {
    return this.#plan.heard;
  }

  /** Whether the tree is current, and has what all events up to this one told of. */
  shows(serial: number): boolean {
    return this.isCurrent && this.#plan.isDoneUpTo(serial);
  }

  stop(): void {
    this.#link.unobserve(this);
    this.#link.unwatch(this.#watch);
    this.#phase = 'idle';
  }

  connected(): void {
    const { path } = this.#watch;
    const { chroot } = this.#link;
    // A new session may be on a server that lags behind what the tree already shows.
    if (!this.#link.isReadOnly) this.#link.send(sync, { path }, ignore);
    const watch = (): void => {
      this.#link.send(addWatch, { path, mode: WatchMode.RECURSIVE }, (failure) => this.#watched(failure), this.#watch);
    };
    const looked = (failure: Failure | null): void => {
      if (this.isStopped) return;
      if (failure?.code === 'NO_NODE') this.#owner.ended(chroot.missing, this.#tree.root);
      else if (failure && failure.code !== 'NO_AUTH') this.#owner.ended(failure, this.#tree.root);
      else {
        this.#needsChroot = false;
        watch();
      }
    };
    if (this.#needsChroot) this.#link.send(exists, this.#request('/'), looked);
    else watch();
  }

  disconnected(): void {
    this.#plan.interrupt();
    this.#phase = 'idle';
  }

  /** Nothing to note: every connection starts with a scan. */
  expired(): void {}

  closed(failure: Failure): void {
    this.#owner.ended(failure, this.#tree.root);
  }

  #watched(failure: Failure | null): void {
    if (this.isStopped) return;
    if (failure) this.#owner.ended(failure, this.#tree.root);
    else {
      this.#phase = 'scanning';
      this.#plan.beginScan();
      this.#advance();
    }
  }

  #heard(notice: Notice, path: string): void {
    if (notice === 'deleted') {
      this.#plan.dropEvent(path);
      this.#tree.remove(path);
    } else if (this.#tree.levelsBelow(path) >= 0)
      this.#plan.addEvent(notice === 'created' ? notice : 'dataChanged', path);
    // The parent's Stat counts its children, and no event says that it has changed.
    const parent = parentOf(path);
    if (notice !== 'dataChanged' && this.#tree.nodes.has(parent)) this.#plan.addEvent('childrenChanged', parent);
    this.#advance();
  }

  #advance(): void {
    if (this.#phase === 'idle') return;
    for (let read = this.#plan.next(); read; read = this.#plan.next()) this.#send(read);
    if (this.#phase === 'scanning' && !this.#plan.isDoneUpTo(this.#heardInScan)) return;
    this.#phase = 'loaded';
    this.#owner.progressed();
  }

  #send(read: Read): void {
    if (read.kind === 'batch') this.#askBatch(read);
    else if (read.kind === 'fetch') this.#ask(getData, read, (node) => this.#fetched(read.path, node, read.event));
    else if (read.kind === 'compare') this.#ask(exists, read, ({ stat }) => this.#compared(read, stat));
    else this.#ask(getChildren, read, ({ children }) => this.#listed(read.path, children));
  }

  #fetched(path: string, node: NodeData, event?: EventRead['event']): void {
    // All below a node that was created under the watch has events of its own, whose reads follow this one.
    const mayHideMore = !event || (event !== 'created' && !this.#tree.nodes.has(path));
    if (this.#tree.put(path, node) && mayHideMore) this.#descend(path, node.stat);
  }

  #compared({ path, event }: NodeRead, stat: Stat): void {
    const known = this.#tree.nodes.get(path);
    if (!known) return;
    // After a change of ACL, only a read of the data shows whether it may still be read.
    if (known.stat.aversion === stat.aversion && this.#tree.restat(path, stat)) {
      if (!event) this.#descend(path, stat);
    } else if (event) this.#plan.addEvent('dataChanged', path);
    else this.#plan.addLead('fetch', path);
  }

  #descend(path: string, { numChildren }: Stat): void {
    if (numChildren === 0) for (const child of this.#tree.childPaths(path)) this.#tree.remove(child);
    else if (this.#tree.levelsBelow(path) > 0) this.#plan.addLead('list', path);
  }

  #listed(parent: string, names: readonly string[]): void {
    const paths = new Set(names.map((name) => childOf(parent, name)));
    for (const known of this.#tree.childPaths(parent)) if (!paths.has(known)) this.#tree.remove(known);
    for (const path of paths) if (!this.#tree.nodes.has(path)) this.#plan.addLead('fetch', path);
  }

  #ask<Response>(
    op: Operation<{ path: string; watch: boolean }, Response>,
    read: NodeRead,
    answered: (response: Response) => void,
  ): void {
    const { path } = read;
    this.#link.send(op, this.#request(path), (failure, response) => {
      if (this.isStopped) return;
      // Without its root, a mirror that may not read would pass for an empty tree.
      const isLeftOut = failure?.code === 'NO_AUTH' && path !== this.#tree.root;
      if (!failure) answered(response);
      else if (failure.code === 'NO_NODE' || isLeftOut) this.#tree.remove(path);
      else this.#owner.ended(failure, path);
      this.#finish(read);
    });
  }

  /** Whatever goes wrong in a batch is left to reads of single nodes, which know what each failure means. */
  #askBatch(read: BatchRead): void {
    const ops = read.paths.map((path) => entry(getData, this.#request(path)));
    this.#link.send(multiRead, { ops }, (failure, response) => {
      if (this.isStopped) return;
      if (failure) this.#plan.stopBatching();
      for (const [index, path] of read.paths.entries()) {
        const result = failure ? undefined : response.results[index];
        if (result?.type === getData.opcode) this.#fetched(path, result.body as NodeData);
        else this.#plan.addLead('compare', path);
      }
      this.#finish(read);
    });
  }

  /** Names that the server gave us are not checked: old servers stored some that are now forbidden. */
  #request(path: string): { path: string; watch: boolean } {
    return { path: this.#link.chroot.prefixed(path), watch: false };
  }

  #finish(read: Read): void {
    this.#plan.finish(read);
    if (!read.event) this.#heardInScan = this.#plan.heard;
    this.#advance();
  }
}
