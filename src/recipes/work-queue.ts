// kazoo's LockingQueue: an item is a persistent node in `entries`, and its claim an ephemeral node of the same name in
// `taken`. The claim here is an OwnerLock, and finishing an item is one commit under that lock.
import {
  type CallOptions,
  checkAcl,
  checkArray,
  checkInteger,
  checkOptions,
  copyOf,
  type Data,
} from '../client/api/arguments.js';
import type { ReadOptions } from '../client/api/invoke.js';
import type { MultiOperation } from '../client/api/transactions.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { ignore, onAbort } from '../client/callbacks.js';
import { hasCode, isTransientError, nullIf } from '../client/errors.js';
import { linkOf } from '../client/link.js';
import { childOf } from '../client/paths.js';
import type { Acl } from '../protocol/records.js';
import type { Grant } from './grant.js';
import { checkOwnPath } from './own-path.js';
import { OwnerLock } from './owner/owner-lock.js';
import { waitFor } from './wait-for.js';

export interface WorkQueueOptions {
  /** For the queue's directories, items and claims. */
  acl?: readonly Acl[];
}

export interface PutOptions extends CallOptions {
  /** From 0 to 999, and lower numbers are taken first. Default 100. */
  priority?: number;
}

/** An item that has been taken. Unless it is done, it goes back to the queue when it is released or its session ends. */
export interface WorkItem extends AsyncDisposable {
  /** The item's node, which is the same each time that it is taken. */
  readonly path: string;
  /** What was put. */
  readonly data: Buffer | null;
  /** Aborts with a LOCK_LOST error when the claim is lost, after which someone else may take the item. */
  readonly signal: AbortSignal;
  /**
   * Removes the item and applies the operations, together and once. It fails with LOCK_LOST if the claim has gone. If
   * an operation fails, nothing is applied and the item is still taken.
   */
  done(operations?: readonly MultiOperation[], options?: CallOptions): Promise<void>;
  /** Gives the item back, unless it is done. Repeatable, and never rejects. */
  release(): Promise<void>;
}

const ENTRY = /^entry-\d{3}-/;
const MAX_PROBES = 256;

/** A queue of items that are each worked on by one taker at a time, until one of them is done with it. */
export class WorkQueue {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #entries: string;
  readonly #taken: string;
  readonly #acl: readonly Acl[];
  /** What is left to try of the latest listing, with the next name last. */
  #listing: string[] = [];
  /** Wakes each `take` that wants a name. They choose in turn, so that they share listings and watches. */
  readonly #choosers = new Set<() => void>();

  constructor(zk: ZooKeeper, path: string, options: WorkQueueOptions = {}) {
    checkOptions(options, ['acl']);
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'a WorkQueue', path);
    this.#entries = childOf(path, 'entries');
    this.#taken = childOf(path, 'taken');
    this.#acl = checkAcl(options.acl);
  }

  /** Adds an item exactly once, even if the connection drops. Puts that run side by side have no order. */
  async put(data: Data, options: PutOptions = {}): Promise<void> {
    checkOptions(options, ['priority', 'signal']);
    const { priority = 100, signal } = options;
    const path = `${this.#entries}/entry-${String(checkInteger('priority', priority, 0, 999)).padStart(3, '0')}-`;
    if (data === undefined) throw new TypeError('put needs the data of the item');
    const create = { op: 'create', path, data: copyOf(data), sequential: true, acl: this.#acl } as const;
    for (;;) {
      try {
        return await this.#zk.commit([create], { signal });
      } catch (error) {
        if (!hasCode(error, 'NO_NODE') || error.path !== path) throw error;
      }
      await this.#makeDirectories(signal);
    }
  }

  /** Waits for an item that nobody else has, through outages and expired sessions, and claims it. */
  async take(options?: CallOptions): Promise<WorkItem> {
    checkOptions(options, ['signal']);
    const signal = options?.signal;
    for (;;) {
      const name = await this.#chooseInTurn(signal);
      try {
        const item = await this.#claim(name, signal);
        if (item) return item;
      } catch (error) {
        // An item that is itself at fault, such as one that we may not read, does not stay in front of the others.
        if (signal?.aborted || isTransientError(error)) this.#listing.push(name);
        if (!isTransientError(error)) throw error;
      }
    }
  }

  async #chooseInTurn(signal: AbortSignal | undefined): Promise<string> {
    signal?.throwIfAborted();
    let wake = ignore;
    const woken = new Promise<void>((resolve) => {
      wake = resolve;
    });
    const stopListening = signal ? onAbort(signal, wake) : ignore;
    try {
      if (this.#choosers.add(wake).size > 1) await woken;
      return await waitFor(this.#zk, { action: 'take from', path: this.#path, signal }, (read) => this.#choose(read));
    } finally {
      stopListening();
      this.#choosers.delete(wake);
      this.#choosers.values().next().value?.();
    }
  }

  /** A listing costs as much as the queue is long, so there is a new one only when the last is used up. */
  async #choose(options: ReadOptions): Promise<string | undefined> {
    // Other takers may have finished much of the listing. Reads find that out, in batches that grow while all miss.
    for (let count = 1; this.#listing.length > 0; count = Math.min(2 * count, MAX_PROBES)) {
      const names = this.#listing.slice(-count);
      const start = this.#listing.length - names.length;
      const isThere = await Promise.all(names.map((name) => this.#mayExist(name, options.signal)));
      this.#listing.splice(start, names.length, ...names.filter((_, index) => isThere[index]));
      if (isThere.includes(true)) return this.#listing.pop();
    }
    this.#listing = await this.#listFree(options);
    return this.#listing.pop();
  }

  /** An item that we may not read is left for the claim to report. */
  async #mayExist(name: string, signal: AbortSignal | undefined): Promise<boolean> {
    try {
      return (await this.#zk.exists(childOf(this.#entries, name), { signal })) !== null;
    } catch (error) {
      if (hasCode(error, 'NO_AUTH')) return true;
      throw error;
    }
  }

  async #listFree(options: ReadOptions): Promise<string[]> {
    const list = (path: string): Promise<string[] | null> =>
      this.#zk.getChildren(path, options).catch(nullIf('NO_NODE', options.signal));
    for (;;) {
      const [entries, claims] = await Promise.all([list(this.#entries), list(this.#taken)]);
      if (entries && claims) {
        const taken = new Set(claims);
        return entries
          .filter((name) => ENTRY.test(name) && !taken.has(name))
          .sort()
          .reverse();
      }
      await this.#makeDirectories(options.signal);
    }
  }

  /** Null if someone else has the item, or has finished it. */
  async #claim(name: string, signal: AbortSignal | undefined): Promise<WorkItem | null> {
    const zk = this.#zk;
    const owner = linkOf(zk).host.uuid().replaceAll('-', '');
    const grant = await new OwnerLock(zk, childOf(this.#taken, name), { owner, acl: this.#acl }).tryAcquire({ signal });
    if (!grant) return null;
    const path = childOf(this.#entries, name);
    let item: WorkItem | null = null;
    try {
      // Only a read under the claim shows that the last taker did not finish the item.
      const entry = await zk.getData(path, { signal }).catch(nullIf('NO_NODE', signal));
      if (entry && grant.held) item = itemOf(path, entry.data, grant);
      return item;
    } finally {
      if (!item) await grant.release();
    }
  }

  /** Persistent, since kazoo fails once a directory that it has seen is swept away. */
  async #makeDirectories(signal: AbortSignal | undefined): Promise<void> {
    for (const path of [this.#taken, this.#entries]) await this.#zk.ensure(path, { acl: this.#acl, signal });
  }
}

function itemOf(path: string, data: Buffer | null, grant: Grant): WorkItem {
  const release = (): Promise<void> => grant.release();
  return {
    path,
    data,
    get signal(): AbortSignal {
      return grant.signal;
    },
    async done(operations: readonly MultiOperation[] = [], options?: CallOptions): Promise<void> {
      // The caller's operations go first, so that an error's index is theirs.
      await grant.commit([...checkArray('the operations', operations), { op: 'delete', path }], options);
      await release();
    },
    release,
    [Symbol.asyncDispose]: release,
  };
}
