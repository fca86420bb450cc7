// Which read a mirror makes next. Reads for events come first, so that a new write shows at once however long a scan
// takes. Then come the scan's leads, which are likely to bring news, and last its checks, which seldom do.
//
// The server replays nothing after a cut, so each connection must check every node again. But what the last one left
// undone stays at the front. So every node has its turn, even if no connection lasts for a whole scan.

import type { ChangeType } from '../../protocol/events.js';
import { KeyedQueue } from './keyed-queue.js';
import type { NodeTree } from './node-tree.js';

/** `compare` asks only for the Stat, and leads to a `fetch` if that shows new data. */
export interface ScanRead {
  readonly kind: 'fetch' | 'compare' | 'list';
  readonly path: string;
  readonly event?: undefined;
}

export interface EventRead {
  readonly kind: 'fetch' | 'compare';
  readonly path: string;
  readonly event: Exclude<ChangeType, 'deleted'>;
  /** Counts the mirror's events, from 1. */
  readonly serial: number;
}

/** Checks many small nodes in one request, which costs both sides far less than a request for each. */
export interface BatchRead {
  readonly kind: 'batch';
  readonly paths: readonly string[];
  readonly event?: undefined;
}

export type Read = ScanRead | EventRead | BatchRead;

/** The rest wait here and not in the client's backlog, where the user's calls and a lock's release would wait behind them. */
const MAX_IN_FLIGHT = 128;
/** Leaves a scan some room, however many events come. */
const MAX_EVENT_READS = 112;
const BATCH_NODES = 100;
/** So many nodes of a batch count as one read in flight. */
const NODES_PER_READ = 4;
/** Of path and data together. A batch brings each node's data, so a larger node is checked by its Stat alone. */
const MAX_BATCHED_BYTES = 512;

export class ReadPlan {
  /** The serial of the latest event. */
  heard = 0;
  readonly #tree: NodeTree;
  /** By path, so that a node which keeps changing waits only once. */
  readonly #events = new KeyedQueue<EventRead>();
  readonly #leads = new KeyedQueue<ScanRead>();
  /** The paths in the tree that this connection has yet to check. */
  readonly #unchecked = new KeyedQueue<string>();
  readonly #eventsInFlight = new Set<EventRead>();
  readonly #scanInFlight = new Set<ScanRead | BatchRead>();
  #weightInFlight = 0;
  #mayBatch = true;

  constructor(tree: NodeTree) {
    this.#tree = tree;
  }

  /** Whether the scan is over, and so are the reads for all events up to this one. */
  isDoneUpTo(serial: number): boolean {
    if (this.#leads.size + this.#unchecked.size + this.#scanInFlight.size > 0) return false;
    const [sent] = this.#eventsInFlight;
    return ((sent ?? this.#events.peek())?.serial ?? Infinity) > serial;
  }

  beginScan(): void {
    const { root, nodes } = this.#tree;
    if (!nodes.has(root)) this.addLead('fetch', root);
    for (const path of nodes.keys()) this.#unchecked.set(path, path);
  }

  addLead(kind: ScanRead['kind'], path: string): void {
    this.#leads.set(kind + path, { kind, path });
  }

  addEvent(event: EventRead['event'], path: string): void {
    const waiting = this.#events.get(path);
    if (waiting?.kind === 'fetch') return;
    const kind = event === 'childrenChanged' ? 'compare' : 'fetch';
    this.#events.set(path, { kind, path, event, serial: waiting?.serial ?? ++this.heard });
  }

  /** The node has gone. If it comes back, it must be read after its new parent. */
  dropEvent(path: string): void {
    this.#events.delete(path);
  }

  stopBatching(): void {
    this.#mayBatch = false;
  }

  /** The read to send now, if there is one and there is room. It is in flight until `finish` or `interrupt`. */
  next(): Read | undefined {
    if (this.#weightInFlight >= MAX_IN_FLIGHT) return undefined;
    const event = this.#eventsInFlight.size < MAX_EVENT_READS ? this.#events.shift() : undefined;
    const read = event ?? this.#leads.shift() ?? this.#nextCheck();
    if (!read) return undefined;
    if (read.event) this.#eventsInFlight.add(read);
    else this.#scanInFlight.add(read);
    this.#weightInFlight += weightOf(read);
    return read;
  }

  finish(read: Read): void {
    const wasInFlight = read.event ? this.#eventsInFlight.delete(read) : this.#scanInFlight.delete(read);
    if (wasInFlight) this.#weightInFlight -= weightOf(read);
  }

  /** The connection has gone, and with it the events that were to follow. So every open read is now the scan's. */
  interrupt(): void {
    for (const read of [...this.#eventsInFlight, ...this.#events.drain(), ...this.#scanInFlight]) {
      this.finish(read);
      // A batch is repeated node by node, in case its size was the trouble.
      if (read.kind === 'batch') for (const path of read.paths) this.addLead('compare', path);
      else this.addLead(read.kind, read.path);
    }
  }

  #nextCheck(): ScanRead | BatchRead | undefined {
    const paths: string[] = [];
    const mayBatch = this.#mayBatch && this.#unchecked.size >= BATCH_NODES;
    for (let path = this.#unchecked.peek(); path && paths.length < BATCH_NODES; path = this.#unchecked.peek()) {
      const node = this.#tree.nodes.get(path);
      const goesAlone = node && !(mayBatch && path.length + node.stat.dataLength <= MAX_BATCHED_BYTES);
      if (goesAlone && paths.length > 0) break;
      this.#unchecked.shift();
      if (goesAlone) return { kind: 'compare', path };
      if (node) paths.push(path);
    }
    return paths.length > 0 ? { kind: 'batch', paths } : undefined;
  }
}

function weightOf(read: Read): number {
  return read.kind === 'batch' ? Math.ceil(read.paths.length / NODES_PER_READ) : 1;
}
