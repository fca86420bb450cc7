// Each member has an ephemeral node in the directory. Whoever counts enough of them opens the round, by making `ready`.
// A round is told from the one before by zxids: a member is inside if its node is older than the latest opening.
//
// Our openings also write the directory, in the same multi. Unlike `ready`, that record outlasts the round, and its
// version keeps a slow member from opening a round twice or clearing away the next one's `ready`.
import { type CallOptions, checkInteger, checkOptions } from '../client/api/arguments.js';
import type { ReadOptions, WatchEvent } from '../client/api/invoke.js';
import type { MultiOperation } from '../client/api/transactions.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { ignore, soon } from '../client/callbacks.js';
import { hasCode, nullIf } from '../client/errors.js';
import { linkOf } from '../client/link.js';
import { childOf } from '../client/paths.js';
import type { NodeData } from '../protocol/bodies.js';
import type { Acl } from '../protocol/records.js';
import { aclAndIdentityOf, QUEUE_OPTIONS, type QueueOptions } from './contenders.js';
import { checkOwnPath } from './own-path.js';
import { type Registration, register, untilUnregistered } from './register/register.js';
import { waitFor } from './wait-for.js';

/** Curator's UUID, which is ours too, or kazoo's 32 hex digits. */
const MEMBER = /^[0-9a-f-]{32,36}$/;
const KAZOO_MEMBER = /^[0-9a-f]{32}$/;

/** The directory as one look found it. */
interface View {
  /** The members' names, sorted. */
  readonly names: string[];
  readonly directory: NodeData | null;
  readonly hasReady: boolean;
  /** The zxid of the latest opening that has left a trace, or zero. */
  readonly openedAt: bigint;
}

/** This member's part in one round. */
interface Stay {
  readonly name: string;
  readonly openedAt: bigint;
  /** Removes the node, and may be called again. */
  end(): Promise<void>;
}

/**
 * Lets a number of members begin a piece of work together, and end it together. One object is one member.
 *
 * The path's node is the barrier's own: a write to its data lets the waiting members in. Behind an ObserverMaster, a
 * create that was held up through a reconnect can count for up to a second in a later round, which may then open with
 * a member too few.
 */
export class DoubleBarrier {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #ready: string;
  readonly #size: number;
  readonly #identity: Uint8Array;
  readonly #acl: readonly Acl[];
  /** It changes only with a round, so a node that was given up in an outage is never counted beside its successor. */
  #nextName: string;
  #state: 'outside' | 'waiting' | Stay = 'outside';

  /** `size` members open a round. It is not a limit: one that comes while so many are inside joins them. */
  constructor(zk: ZooKeeper, path: string, size: number, options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'a DoubleBarrier', path);
    this.#ready = childOf(path, 'ready');
    this.#size = checkInteger('the number of members', size, 1, 10_000);
    ({ identity: this.#identity, acl: this.#acl } = aclAndIdentityOf(options));
    this.#nextName = linkOf(zk).host.uuid();
  }

  /** Resolves once enough members have entered. It waits through outages and expiries. If it rejects, it no longer counts. */
  async enter(options?: CallOptions): Promise<void> {
    checkOptions(options, ['signal']);
    if (this.#state !== 'outside') {
      throw new TypeError('a DoubleBarrier object is one member, which must leave before it enters again');
    }
    const zk = this.#zk;
    const link = linkOf(zk);
    const name = this.#nextName;
    const own = childOf(this.#path, name);
    const signal = options?.signal;
    this.#state = 'waiting';
    let node: Registration | undefined;
    const end = async (): Promise<void> => {
      link.unobserve(observer);
      await (node ? node.close() : untilUnregistered(zk, own));
    };
    // Once inside, a node that came back would be counted for the next round.
    const expired = (): void => soon(() => end().catch(ignore));
    const observer = { connected: ignore, disconnected: ignore, expired, closed: ignore };
    try {
      node = await register(zk, own, this.#identity, { acl: this.#acl, signal });
      const { openedAt, isCounted } = await this.#untilOpen(own, signal);
      if (isCounted) link.observe(observer);
      else await end();
      this.#nextName = link.host.uuid();
      this.#state = { name, openedAt, end };
    } catch (error) {
      await end().catch(ignore);
      this.#state = 'outside';
      throw error;
    }
  }

  /**
   * Resolves once every member of this round has called `leave` or lost its session. If it rejects, this member has
   * left all the same. Outside a round it does nothing.
   */
  async leave(options?: CallOptions): Promise<void> {
    checkOptions(options, ['signal']);
    const stay = this.#state;
    if (stay === 'outside') return;
    if (stay === 'waiting') throw new TypeError('a DoubleBarrier object is one member, which is still in another call');
    this.#state = 'waiting';
    try {
      await this.#untilOurTurnToGo(stay, options?.signal);
      await stay.end();
      await this.#untilAllHaveGone(stay, options?.signal);
    } finally {
      await stay.end().catch(ignore);
      this.#state = 'outside';
    }
  }

  /** `isCounted` is false if the round opened with a node of ours that has expired since. */
  #untilOpen(own: string, signal: AbortSignal | undefined): Promise<{ openedAt: bigint; isCounted: boolean }> {
    let enteredAt: bigint | undefined;
    let hasHeardReady = false;
    return waitFor(this.#zk, { action: 'enter', path: this.#path, signal }, async (options) => {
      const watch = (event: WatchEvent): void => {
        hasHeardReady ||= event.type === 'created' && event.path === this.#ready;
        options.watch?.(event);
      };
      for (;;) {
        const wasReady = hasHeardReady;
        const [node, view] = await Promise.all([this.#zk.exists(own, options), this.#look({ ...options, watch })]);
        enteredAt ??= node?.czxid;
        // kazoo removes its `ready` as soon as one member starts to leave, so that the event may be all there is.
        const openedAt = wasReady && !view.hasReady ? (view.directory?.stat.pzxid ?? 0n) : view.openedAt;
        if (enteredAt !== undefined && openedAt > enteredAt) {
          return { openedAt, isCounted: node !== null && node.czxid <= openedAt };
        }
        if (!node || view.names.length < this.#size) return undefined;
        await this.#open(view, signal);
      }
    });
  }

  /** The server confirms the count, so a member that has given up since the listing does not open the round. */
  #open({ names, directory, hasReady }: View, signal: AbortSignal | undefined): Promise<void> {
    const counted = names.slice(0, this.#size);
    const operations: MultiOperation[] = [
      { op: 'setData', path: this.#path, data: directory?.data ?? null, version: directory?.stat.version ?? 0 },
      ...counted.map((name) => ({ op: 'check', path: childOf(this.#path, name) }) as const),
      ...(hasReady ? [{ op: 'delete', path: this.#ready } as const] : []),
      { op: 'create', path: this.#ready, acl: this.#acl },
    ];
    return this.#unlessOvertaken(operations, signal);
  }

  /** The member with the lowest name goes last. Curator and kazoo rely on that, and it wakes each of the others once. */
  async #untilOurTurnToGo(stay: Stay, signal: AbortSignal | undefined): Promise<void> {
    await waitFor(this.#zk, { action: 'leave', path: this.#path, signal }, async (options) => {
      await this.#zk.sync(this.#path, { signal });
      const view = await this.#look({ signal });
      const [lowest, ...others] = view.names;
      // A kazoo member that is leaving takes `ready` for a member, and would wait for it.
      if (view.names.some((name) => KAZOO_MEMBER.test(name))) await this.#removeReady(view, signal);
      const openedAt = later(stay.openedAt, view.openedAt);
      return lowest === stay.name && (await this.#watchOneInside(others.reverse(), openedAt, options))
        ? undefined
        : 'go';
    });
  }

  /** Only the first look says who is in this round. A quick member's next node must not keep us, since it waits for us. */
  async #untilAllHaveGone(stay: Stay, signal: AbortSignal | undefined): Promise<void> {
    let first: { names: Set<string>; openedAt: bigint } | undefined;
    await waitFor(this.#zk, { action: 'leave', path: this.#path, signal }, async (options) => {
      const view = await this.#look({ signal });
      first ??= { names: new Set(view.names), openedAt: later(stay.openedAt, view.openedAt) };
      const { names, openedAt } = first;
      const remaining = view.names.filter((name) => names.has(name));
      if (await this.#watchOneInside(remaining, openedAt, options)) return undefined;
      // Curator would take a `ready` that was left behind for the next round's.
      if (view.openedAt <= openedAt) await this.#removeReady(view, signal);
      return 'gone';
    });
  }

  /** Watches the first of these members that is inside, and says whether there is one. */
  async #watchOneInside(names: string[], openedAt: bigint, options: ReadOptions): Promise<boolean> {
    for (const name of names) {
      const node = await this.#zk.getData(childOf(this.#path, name), options).catch(nullIf('NO_NODE', options.signal));
      if (node && node.stat.czxid <= openedAt) return true;
    }
    return false;
  }

  async #removeReady({ directory, hasReady }: View, signal: AbortSignal | undefined): Promise<void> {
    if (!directory || !hasReady) return;
    const guard = { op: 'check', path: this.#path, version: directory.stat.version } as const;
    await this.#unlessOvertaken([guard, { op: 'delete', path: this.#ready }], signal);
  }

  /** For a multi that checks the directory's version. That makes it safe to repeat, so it needs no commit. */
  async #unlessOvertaken(operations: MultiOperation[], signal: AbortSignal | undefined): Promise<void> {
    try {
      await this.#zk.multi(operations, { signal });
    } catch (error) {
      signal?.throwIfAborted();
      if (!hasCode(error, 'BAD_VERSION', 'NO_NODE', 'NODE_EXISTS')) throw error;
    }
  }

  /** The reads are answered in order, so the directory's version is no newer than the `ready` that it guards. */
  async #look(options: ReadOptions): Promise<View> {
    const [children, directory, ready] = await Promise.all([
      this.#zk.getChildren(this.#path, { signal: options.signal }).catch(nullIf('NO_NODE', options.signal)),
      this.#zk.getData(this.#path, options).catch(nullIf('NO_NODE', options.signal)),
      this.#zk.exists(this.#ready, options),
    ]);
    return {
      names: (children ?? []).filter((name) => MEMBER.test(name)).sort(),
      directory,
      hasReady: ready !== null,
      openedAt: later(ready?.czxid ?? 0n, directory?.stat.version ? directory.stat.mzxid : 0n),
    };
  }
}

function later(one: bigint, other: bigint): bigint {
  return one > other ? one : other;
}
