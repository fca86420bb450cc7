import { type CallOptions, checkInteger, checkOptions } from '../../client/api/arguments.js';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { ignore, onAbort } from '../../client/callbacks.js';
import { CLOSED, type Failure, nameAwaiter, toError, type ZooKeeperError } from '../../client/errors.js';
import { type Link, linkOf } from '../../client/link.js';
import { checkPath, checkPathShape } from '../../client/paths.js';
import type { Host } from '../../client/session/host.js';
import type { NodeData } from '../../protocol/bodies.js';
import { ChangeStream } from './change-stream.js';
import { type MirrorChange, NodeTree } from './node-tree.js';
import { TreeFollower } from './tree-follower.js';

export interface MirrorOptions extends CallOptions {
  /** How many levels below the root to keep: 0 for the root alone, 1 for its children too. Default: all. */
  depth?: number;
}

/** A subtree in memory, by full path. It ends with `close()`, or with its client, and then keeps its last state. */
export interface Mirror extends AsyncDisposable, Iterable<[path: string, node: NodeData]> {
  /** The number of nodes, the root included. */
  readonly size: number;
  /** False from a disconnect until the mirror has caught up, while the server has no quorum, and once it has ended. */
  readonly isCurrent: boolean;
  /** What ended the mirror, unless that was a `close()`. */
  readonly error: ZooKeeperError | null;
  /** The result is the mirror's own, so do not change it. */
  get(path: string): NodeData | undefined;
  /** Sorted names. There are none if the node is not in the mirror. */
  children(path: string): string[];
  /** Each change from this call on, once the mirror shows it. A slow consumer gets one for each path that differs. */
  changes(options?: CallOptions): AsyncIterableIterator<MirrorChange>;
  /**
   * Resolves once the mirror is current, and shows every change that the client had heard of at the call, such as its
   * own finished writes. Rejects if the mirror ends first.
   */
  caughtUp(options?: CallOptions): Promise<void>;
  /** Stops following. The last state stays readable. */
  close(): Promise<void>;
}

/**
 * Resolves once the subtree is loaded. The root need not exist yet, but must be readable if it does, and a chroot must
 * exist. The signal ends only that first wait. Needs ZooKeeper 3.6.
 *
 * ZooKeeper sends no event for a change of ACL, so that shows only at the node's next event or the next reconnect. A root
 * that becomes unreadable ends the mirror with NO_AUTH, and a reply over `maxResponseBytes` with PROTOCOL_ERROR. A node
 * whose name has an emoji, which the server cannot list correctly, is left out.
 */
export function mirror(zk: ZooKeeper, path: string, options?: MirrorOptions): Promise<Mirror> {
  return new Promise<Mirror>((resolve, reject) => {
    checkOptions(options, ['depth', 'signal']);
    const { depth = Infinity } = options ?? {};
    if (depth !== Infinity) checkInteger('depth', depth, 0, 2 ** 31 - 1);
    const link = linkOf(zk);
    checkPath(path);
    const signal = options?.signal;
    signal?.throwIfAborted();
    if (link.closedBy) throw toError(link.closedBy, 'mirror', path);

    const giveUp = (): void => {
      stopListening();
      void tree.close();
      reject(signal?.reason);
    };
    const stopListening = signal ? onAbort(signal, giveUp) : ignore;
    const tree: Mirror = new LiveMirror(link, path, depth, (error) => {
      stopListening();
      if (error) reject(error);
      else resolve(tree);
    });
  }).catch(nameAwaiter(options?.signal));
}

/** A call of `caughtUp`, which waits for the events up to `serial`. */
interface Waiter {
  readonly serial: number;
  settle(error?: { reason: unknown }): void;
}

class LiveMirror implements Mirror {
  error: ZooKeeperError | null = null;
  readonly #host: Host;
  readonly #tree: NodeTree;
  readonly #follower: TreeFollower;
  readonly #streams = new Set<ChangeStream>();
  /** Oldest first, and so in the order of their serials. */
  readonly #waiters = new Set<Waiter>();
  /** Set until the first load is over. */
  #settleLoad: ((error?: ZooKeeperError) => void) | undefined;

  constructor(link: Link, root: string, depth: number, settleLoad: (error?: ZooKeeperError) => void) {
    this.#host = link.host;
    this.#settleLoad = settleLoad;
    this.#tree = new NodeTree(root, depth, (change) => {
      for (const stream of this.#streams) stream.push(change);
    });
    const ended = (failure: Failure, path: string): void => {
      const error = toError(failure, path === root ? 'mirror' : `mirror ${root}, at`, path);
      if (failure !== CLOSED) this.error = error;
      void this.close();
      this.#settleLoad?.(error);
    };
    this.#follower = new TreeFollower(link, this.#tree, { progressed: () => this.#progressed(), ended });
  }

  get size(): number {
    return this.#tree.nodes.size;
  }

  get isCurrent(): boolean {
    return this.#follower.isCurrent;
  }

  get(path: string): NodeData | undefined {
    return this.#tree.nodes.get(checkPathShape(path));
  }

  children(path: string): string[] {
    return this.#tree.childNames(checkPathShape(path));
  }

  [Symbol.iterator](): Iterator<[string, NodeData]> {
    return this.#tree.nodes.entries();
  }

  changes(options?: CallOptions): AsyncIterableIterator<MirrorChange> {
    checkOptions(options, ['signal']);
    const stream = new ChangeStream(this.#host, this.#streams, options?.signal);
    if (this.#follower.isStopped) void this.close();
    return stream;
  }

  caughtUp(options?: CallOptions): Promise<void> {
    return new Promise<void>((resolve, reject) => {
      checkOptions(options, ['signal']);
      const signal = options?.signal;
      signal?.throwIfAborted();
      if (this.#follower.isStopped) throw this.#whyEnded();
      const waiter: Waiter = {
        serial: this.#follower.heard,
        settle: (error) => {
          stopListening();
          this.#waiters.delete(waiter);
          if (error) reject(error.reason);
          else resolve();
        },
      };
      const stopListening = signal ? onAbort(signal, () => waiter.settle({ reason: signal.reason })) : ignore;
      this.#waiters.add(waiter);
      if (this.#follower.shows(waiter.serial)) waiter.settle();
    }).catch(nameAwaiter(options?.signal));
  }

  #progressed(): void {
    this.#settleLoad?.();
    this.#settleLoad = undefined;
    for (const waiter of this.#waiters) {
      if (!this.#follower.shows(waiter.serial)) break;
      waiter.settle();
    }
  }

  #whyEnded(): ZooKeeperError {
    return this.error ?? toError({ code: 'CLOSED', reason: 'the mirror is closed' }, 'mirror', this.#tree.root);
  }

  async close(): Promise<void> {
    this.#follower.stop();
    for (const waiter of this.#waiters) waiter.settle({ reason: this.#whyEnded() });
    for (const stream of this.#streams) stream.end(this.error ? { reason: this.error } : undefined);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
