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
import { keepUntilStopped, type LeasedGrant } from '../leased-grant.js';
import { checkOwnPath } from '../own-path.js';
import { type Registration, register } from '../register/register.js';
import { assign, type Team } from './assignment.js';
import { checkShardName, followTeams, memberData, namesOf } from './members.js';
import { type Candidacy, Share } from './share.js';
import { runInSlices } from './steps.js';

/** How many shards `owners` asks about at a time. */
const PARALLEL_READS = 128;
/** How long a member that is asked to stop goes on working, at most, for its successors to come. */
const MAX_HANDOVER_MS = 1000;

/** Shares out a set of shards evenly among the processes that run it, with never two owners for one shard. */
export class Shards {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #members: string;
  readonly #locks: string;
  readonly #names: readonly string[];
  readonly #options: Required<QueueOptions>;

  /**
   * `shards` is a list of names, or a count that stands for the names from '0' on. There can be 100,000. Members may name
   * different shards, as during a deploy. Each shard then goes to a member that names it, even if the loads become uneven.
   */
  constructor(zk: ZooKeeper, path: string, shards: number | readonly string[], options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'Shards', path);
    this.#members = childOf(path, 'members');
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
   * After `signal`, a shard's work goes on until its next owner is waiting, for a second at most.
   *
   * Releasing the grant does not free the shard. Its signal then never aborts, so `work` must return by itself, and the
   * release channel does not report a refusal of the later delete.
   */
  async run(work: (shard: string, grant: Grant) => unknown, options?: CallOptions): Promise<never> {
    checkFunction('the callback of run', work);
    checkOptions(options, ['signal']);
    const signal = options?.signal;
    signal?.throwIfAborted();
    const zk = this.#zk;
    const link = linkOf(zk);
    const name = link.host.uuid();

    const stop = new AbortController();
    /** The first reason to stop is the one that the call rejects with. */
    let failure: { reason: unknown } | undefined;
    const fail = (reason: unknown): void => {
      failure ??= { reason };
      stop.abort(reason);
    };
    const stopListening = signal ? onAbort(signal, () => fail(signal.reason)) : ignore;
    const share = new Share({
      serve: (candidacy) => this.#serve(candidacy, work),
      awaitSuccessor: (shard, cancelled, done) => this.#awaitSuccessor(shard, cancelled, done),
      failed: fail,
    });
    let registration: Registration | undefined;
    let teams: Team[] = [];
    try {
      registration = await this.#register(childOf(this.#members, name), stop.signal);
      for await (teams of followTeams(zk, this.#members, stop.signal)) {
        const assignment = await runInSlices(link.host, assign(teams), stop.signal);
        await runInSlices(
          link.host,
          share.become(assignment.get(name) ?? [], () => true),
          stop.signal,
        );
      }
      fail(toError(link.closedBy ?? CLOSED, 'shards', this.#path));
    } catch (error) {
      fail(error);
    }
    const left = registration?.close().catch(ignore);
    if (signal?.aborted && link.isConnected) await this.#handOver(share, name, teams);
    await runInSlices(
      link.host,
      share.become([], () => false),
    );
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

  /** For a member that is leaving. It still follows the others, since those that it waits for may be leaving too. */
  async #handOver(share: Share, name: string, teams: Team[]): Promise<void> {
    const { host } = linkOf(this.#zk);
    const over = new AbortController();
    const timer = host.setTimer(() => over.abort(), MAX_HANDOVER_MS);
    const offerTo = (present: Team[]): Promise<void> => {
      const others = present.filter(({ members }) => members.some((member) => member !== name));
      const named = new Set(others.flatMap(({ shards }) => shards));
      return runInSlices(
        host,
        share.become([], (shard) => named.has(shard)),
        over.signal,
      );
    };
    void share.ended().then(() => over.abort());
    try {
      await offerTo(teams);
      for await (const present of followTeams(this.#zk, this.#members, over.signal)) await offerTo(present);
    } catch {
      // However the wait has ended, what is left is given up now.
    } finally {
      timer.cancel();
    }
  }

  /** The queue has only the owner's node, so any change to it means a successor or the owner's loss. */
  #awaitSuccessor(shard: string, signal: AbortSignal, done: () => void): void {
    const options = { watch: done, watchSignal: signal, signal };
    this.#zk.getChildren(childOf(this.#locks, shard), options).then(({ length }) => length === 1 || done(), done);
  }

  /** Stands for one shard until it is revoked, again after each loss. */
  async #serve(candidacy: Candidacy, work: (shard: string, grant: Grant) => unknown): Promise<void> {
    const { shard, revoked } = candidacy;
    let isWorkAtFault = false;
    const lead = async (grant: Grant): Promise<void> => {
      candidacy.isOwner = true;
      try {
        await keepUntilStopped(grant as LeasedGrant, () => work(shard, grant));
      } catch (error) {
        isWorkAtFault = !grant.signal.aborted;
        throw error;
      } finally {
        candidacy.isOwner = false;
      }
    };
    try {
      // The election resolves only if the work had released the grant, which then did not hear of the loss.
      for (;;) await this.#electionFor(shard).run(lead, { signal: revoked });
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
