// One caller's request for one lock, through the public API alone, and the record of what it is granted.
import { setTimeout as sleep } from 'node:timers/promises';
import { shuffled } from '../../rig/random.js';
import {
  type AcquireOptions,
  Election,
  type Grant,
  type Lockable,
  type MultiGrant,
  MultiLock,
  type ZooKeeper,
} from '../../src/index.js';
import { type Actor, isOutage } from './actor.js';
import { type Arrival, clock, type Hold } from './history.js';
import { commitUnder } from './journal.js';
import type { Account } from './ledger.js';
import { type Manner, readQueue, type SoakLock } from './locks.js';
import { codeOf } from './recorder.js';

export interface Plan extends Manner {
  readonly lock: SoakLock;
  /** Makes it a MultiLock on these, in the order of their paths. `lock` is among them. */
  readonly accounts?: readonly SoakLock[] | undefined;
  /** It enters another call's turn, and so stands in no queue. */
  readonly isNested?: boolean;
  /** It ends with a commit through its grant. A grant that is told to stop always tries one. */
  readonly commits?: boolean;
}

/** A grant that its caller has seen to be held. */
export interface Tenure {
  readonly grant: Grant;
  readonly holds: readonly Hold[];
  /** Reads `held` at least once, and again and again until the grant is lost, the time is up or `goesOn` is false. */
  keep(durationMs: number, goesOn?: () => boolean): Promise<void>;
}

export type Work = (tenure: Tenure) => Promise<void>;
export type Verb = 'withLock' | 'acquire' | 'tryAcquire';
export type Ending = 'granted' | 'refused' | 'failed';

const POLL_MS = 10;
/** A lingering node that was last held so long ago has been left idle, and not just passed on. */
const IDLE_MS = 5;

let calls = 0;
/** For each lock, the number of the latest lingering call to be served. */
const latestServed = new Map<SoakLock, number>();
/** For each client, the OwnerLock identities that have a callback running, other than a nested one. */
const inCallback = new WeakMap<ZooKeeper, Set<string>>();

export class Call {
  readonly plan: Plan;
  readonly recipe: Lockable | Election;
  readonly #actor: Actor;
  readonly #zk: ZooKeeper;
  readonly #account: Account = { requeues: new Set() };
  #sighting: { path: string; token: bigint; session: bigint } | undefined;
  #number = 0;
  #hasBeenGranted = false;

  constructor(actor: Actor, plan: Plan) {
    const { zk, random } = actor;
    this.plan = plan;
    this.#actor = actor;
    this.#zk = zk;
    const paths = plan.accounts?.map(({ queue }) => queue?.path as string);
    this.recipe = paths
      ? new MultiLock(zk, shuffled([...paths, random.pick(paths)], random), { identity: plan.identity })
      : plan.lock.open(zk, plan);
  }

  /** Never rejects: it records any error but those that the caller has to expect. An election has only one verb. */
  async run(verb: Verb, options: AcquireOptions, work: Work): Promise<Ending> {
    const { ledger, recorder } = this.#actor;
    const { timeoutMs, signal } = options;
    const onGrant = async (grant: Grant): Promise<void> => {
      const tenure = this.#begin(grant);
      if (!tenure) return;
      const endCallback = verb === 'withLock' ? this.#noteOwnerCallback() : undefined;
      await work(tenure);
      if (this.plan.commits || !grant.held) await this.#commit(grant);
      endCallback?.();
    };
    this.#number = ++calls;
    try {
      return await ledger.onAccount(this.#account, () => this.#ask(verb, options, onGrant));
    } catch (error) {
      if (codeOf(error) === 'LOCK_TIMEOUT' && timeoutMs !== undefined) return 'refused';
      const isExpected =
        (signal?.aborted && error === signal.reason) || isOutage(this.#zk, error) || codeOf(error) === 'LOCK_LOST';
      if (!isExpected) recorder.fail(error);
      return 'failed';
    }
  }

  /** Looks for this call in the queue, so that the checker can tell if it is passed. */
  witness(): void {
    const { state, sessionId: session } = this.#zk;
    const { reconnects } = this.#actor;
    if (state !== 'connected') return;
    readQueue(this.#zk, this.plan.lock).then(
      (contenders) => {
        // A node whose create reply was lost is no place yet: a keyed lock or a MultiLock deletes it.
        if (this.#actor.reconnects !== reconnects) return;
        const place = contenders.find(({ identity }) => identity === this.plan.identity);
        this.#sighting = place && { path: place.path, token: place.token, session };
      },
      () => {},
    );
  }

  async #ask(verb: Verb, options: AcquireOptions, onGrant: (grant: Grant) => Promise<void>): Promise<Ending> {
    const { recipe } = this;
    if (recipe instanceof Election) await recipe.run(onGrant, options);
    else if (verb === 'withLock') await recipe.withLock(onGrant, options);
    else {
      const grant = await recipe[verb](options);
      if (!grant) return 'refused';
      await onGrant(grant);
      await grant.release();
    }
    return 'granted';
  }

  /** Some commits are left for the release to wait for. */
  async #commit(grant: Grant): Promise<void> {
    const { lock, accounts = [lock], isReader, linger, isNested } = this.plan;
    const locks = accounts.filter(({ permits }) => permits === 1).map(({ name }) => name);
    const turn = linger && !isNested ? this.#number : 0;
    const commit = commitUnder(this.#actor, this.#zk, grant, { locks, token: grant.token, isReader, turn });
    if (this.#actor.random.next() < 0.7) await commit;
  }

  /** Returns the function that notes its end. */
  #noteOwnerCallback(): (() => void) | undefined {
    const { lock, identity, isNested } = this.plan;
    if (!lock.isSharedByOwner || isNested) return undefined;
    const running = inCallback.get(this.#zk) ?? new Set();
    if (running.has(identity))
      this.#actor.recorder.find('nesting', `two callbacks of the owner ${identity} ran at once`);
    inCallback.set(this.#zk, running.add(identity));
    return () => running.delete(identity);
  }

  #begin(grant: Grant): Tenure | undefined {
    const { recorder } = this.#actor;
    const { lock, accounts, identity, isReader, linger, isNested } = this.plan;
    // Messages come from a microtask, which may be behind the caller's.
    queueMicrotask(() => {
      if (this.#account.token !== grant.token) recorder.find('channels', `nothing told of the grant of ${grant.path}`);
    });
    const arrival = this.#hasBeenGranted ? undefined : this.#arrival(); // An election that stands again arrives anew.
    this.#hasBeenGranted = true;
    const nodes = (accounts ?? [lock]).map((each, index) => ({
      lock: each.name,
      path: accounts ? ((grant as MultiGrant).paths[index] as string) : grant.path,
      owner: identity,
      isReader,
      isLingering: Boolean(linger),
      session: this.#zk.sessionId,
      arrival: each === lock ? arrival : undefined,
    }));
    const before = recorder.latestOf(lock.name);
    const holds = recorder.begin(grant, nodes);
    if (holds.length === 0) return undefined;
    if (accounts) recorder.count('MultiLock grants');
    if (linger && !isNested) this.#noteLingering(grant, before);

    const keep = async (durationMs: number, goesOn = (): boolean => true): Promise<void> => {
      const endAt = clock() + durationMs;
      while (recorder.isHeld(holds, grant) && goesOn() && clock() < endAt)
        await sleep(Math.min(POLL_MS, Math.max(endAt - clock(), 1)));
    };
    return { grant, holds, keep };
  }

  /** Lingering gives up the order among the turns of different clients, but not among those of one. */
  #noteLingering({ token, path }: Grant, before: Hold | undefined): void {
    const { recorder } = this.#actor;
    const { lock } = this.plan;
    if (this.#number < (latestServed.get(lock) ?? 0)) {
      recorder.find('order', `${lock.name}: a lingering call was served at ${path} after a later one of its client`);
    }
    latestServed.set(lock, this.#number);
    if (before?.path === path && before.isLost) recorder.find('tokens', `${path} was used again after its loss`);
    if (before?.token !== token) recorder.count('lingering turns on a new node');
    else if (clock() - before.until < IDLE_MS) recorder.count('lingering turns from memory');
    else recorder.count('lingering turns on an idle node');
  }

  /** A delete of the very node that was seen is not taken on the client's word: the checker knows of those. */
  #arrival(): Arrival | undefined {
    if (!this.#sighting) return undefined;
    const { path, token, session } = this.#sighting;
    const { requeues } = this.#account;
    const mayHaveLostAnotherNode = this.plan.accounts !== undefined && requeues.has('deleted');
    const isForfeit = this.#zk.sessionId !== session || requeues.has('unproven') || mayHaveLostAnotherNode;
    return { path, token, isForfeit };
  }
}
