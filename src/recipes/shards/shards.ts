// Each shard is an election of its own, and only that keeps two members from one shard. The assignment merely says
// which elections a member stands for. So members whose lists of members differ for a moment can do no harm.
import { type CallOptions, checkFunction, checkOptions } from '../../client/api/arguments.js';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { ignore, onAbort } from '../../client/callbacks.js';
import { CLOSED, hasCode, toError } from '../../client/errors.js';
import { linkOf } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import { aclAndIdentityOf, type Contender, QUEUE_OPTIONS, type QueueOptions } from '../contenders.js';
import { Election } from '../election.js';
import type { Grant } from '../grant.js';
import { checkOwnPath } from '../own-path.js';
import { type Registration, register } from '../register/register.js';
import { assign } from './assignment.js';
import { checkShardName, followTeams, memberData, namesOf } from './members.js';
import { Share } from './share.js';
import { runInSlices } from './steps.js';

/** How many shards `owners` asks about at a time. */
const PARALLEL_READS = 128;

/** Shares out a set of shards evenly among the processes that run it, with never two owners for one shard. */
export class Shards {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #locks: string;
  readonly #names: readonly string[];
  readonly #options: Required<QueueOptions>;

  /** `shards` is a list of names, or a count that stands for the names from '0' on. There can be 100,000. */
  constructor(zk: ZooKeeper, path: string, shards: number | readonly string[], options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'Shards', path);
    this.#locks = childOf(path, 'locks');
    this.#names = namesOf(shards);
    for (const name of this.#names) checkShardName(this.#locks, name);
    const { identity, acl } = aclAndIdentityOf(options);
    this.#options = { identity: identity.toString(), acl };
  }

  /**
   * Joins as one member, and calls `work` for each shard that it comes to own. `work` must stop when `grant.signal`
   * aborts: the shard moves on only once it has. If it returns sooner, the shard stays here, idle. If it throws
   * sooner, or `signal` aborts, the call gives up every shard, waits for their work, and rejects. It never resolves.
   */
  async run(work: (shard: string, grant: Grant) => unknown, options?: CallOptions): Promise<never> {
    checkFunction('the callback of run', work);
    checkOptions(options, ['signal']);
    const signal = options?.signal;
    signal?.throwIfAborted();
    const zk = this.#zk;
    const link = linkOf(zk);
    const members = childOf(this.#path, 'members');
    const name = link.host.uuid();

    const stop = new AbortController();
    /** The first reason to stop is the one that the call rejects with. */
    let failure: { reason: unknown } | undefined;
    const fail = (reason: unknown): void => {
      failure ??= { reason };
      stop.abort(reason);
    };
    const stopListening = signal ? onAbort(signal, () => fail(signal.reason)) : ignore;
    const share = new Share((shard, revoked) => this.#serve(shard, work, revoked), fail);
    let registration: Registration | undefined;
    try {
      registration = await this.#register(childOf(members, name), stop.signal);
      for await (const teams of followTeams(zk, members, stop.signal)) {
        const assignment = await runInSlices(link.host, assign(teams), stop.signal);
        await runInSlices(link.host, share.become(assignment.get(name) ?? []), stop.signal);
      }
      fail(toError(link.closedBy ?? CLOSED, 'shards', this.#path));
    } catch (error) {
      fail(error);
    }
    // The node goes while the work winds down, so that each successor is in the queue by the time of the release.
    const left = registration?.close().catch(ignore);
    await runInSlices(link.host, share.become([]));
    await Promise.all([left, share.ended()]);
    stopListening();
    throw failure?.reason;
  }

  /** Who has each of the shards that this object names, or null while nobody does. It is not a snapshot. */
  async owners(options?: CallOptions): Promise<Map<string, Contender | null>> {
    checkOptions(options, ['signal']);
    const owners = new Map<string, Contender | null>();
    for (let start = 0; start < this.#names.length; start += PARALLEL_READS) {
      const batch = this.#names.slice(start, start + PARALLEL_READS);
      const leaders = await Promise.all(batch.map((shard) => this.#electionFor(shard).leader(options)));
      for (const [index, shard] of batch.entries()) owners.set(shard, leaders[index] ?? null);
    }
    return owners;
  }

  async #register(path: string, signal: AbortSignal): Promise<Registration> {
    const { identity, acl } = this.#options;
    try {
      return await register(this.#zk, path, memberData(identity, this.#names), { acl, signal });
    } catch (cause) {
      if (!hasCode(cause, 'REQUEST_TOO_LARGE')) throw cause;
      const reason = `the names of these ${this.#names.length} shards do not fit in one node; shorten them, or give a count`;
      throw toError({ code: cause.code, reason, cause }, 'shards', this.#path);
    }
  }

  /** Stands for one shard until it is revoked, again after each loss. */
  async #serve(shard: string, work: (shard: string, grant: Grant) => unknown, revoked: AbortSignal): Promise<void> {
    let isWorkAtFault = false;
    const lead = async (grant: Grant): Promise<void> => {
      try {
        await work(shard, grant);
      } catch (error) {
        isWorkAtFault = !grant.signal.aborted;
        throw error;
      }
      if (!grant.signal.aborted) await new Promise<void>((resolve) => onAbort(grant.signal, resolve));
    };
    try {
      await this.#electionFor(shard).run(lead, { signal: revoked });
    } catch (cause) {
      if (isWorkAtFault || !hasCode(cause, 'SESSION_FULL')) throw cause;
      const fault = `this member's share of the ${this.#names.length} shards is more locks than its session can hold`;
      const reason = `${fault} within maxEphemeralBytes; use fewer shards, or a shorter path and names`;
      throw toError({ code: cause.code, reason, cause }, 'shards', this.#path);
    }
  }

  #electionFor(shard: string): Election {
    return new Election(this.#zk, childOf(this.#locks, shard), this.#options);
  }
}
