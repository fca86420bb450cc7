// What a holder calls from inside its turn: with `within`, or through the async context of its callback.
import type { Grant, Lockable } from '../../src/index.js';
import type { Hold } from '../soak/history.js';
import type { Caller } from './caller.js';
import type { Entry } from './contests.js';
import type { Claim } from './rules/progress.js';
import { codeOf, T } from './world.js';
import { writeOnGrant } from './writers.js';

const MAX_DEPTH = 2;

interface Call {
  readonly id: string;
  readonly entry: Entry;
  /** Reads take none, and nor does a bare acquire of an OwnerLock. */
  readonly takesTurn: boolean;
  isInside: boolean;
}

/** All the calls that are nested in one first grant. */
export class Nest {
  readonly #caller: Caller;
  readonly #claim: Claim;
  readonly #holds: readonly Hold[];
  /** The calls find their grant through the async context. */
  readonly #isImplicit: boolean;
  readonly #calls = new Set<Call>();

  constructor(caller: Caller, claim: Claim, holds: readonly Hold[], isImplicit: boolean) {
    this.#caller = caller;
    this.#claim = claim;
    this.#holds = holds;
    this.#isImplicit = isImplicit;
  }

  /** Starts up to three calls side by side. Resolves when those that it chose to await have ended. */
  async fill(parent: Grant, outer: Entry, parentId: string, depth = 1): Promise<void> {
    const { world } = this.#caller.stage;
    const calls = Array.from({ length: world.random.int(4) }, (_, index) =>
      this.#call(parent, { ...outer, ...outer.narrow?.(outer) }, `${parentId}/${index}`, depth),
    );
    this.#caller.client.unawaited.push(...calls);
    await Promise.all(calls.filter(() => world.chance(0.7)));
  }

  async #call(parent: Grant, entry: Entry, id: string, depth: number): Promise<void> {
    const { world, referee } = this.#caller.stage;
    const recipe = entry.recipe as Lockable;
    const style = this.#isImplicit ? 'withLock' : world.random.pick(['withLock', 'acquire', 'tryAcquire'] as const);
    const call = {
      id,
      entry,
      takesTurn: !entry.isReader && (style === 'withLock' || !entry.hasNoQueue),
      isInside: false,
    };
    const timeoutMs = world.chance(0.15) ? world.random.int(4) : undefined;
    const options = {
      timeoutMs,
      within: this.#isImplicit ? undefined : parent,
      signal: this.#caller.impatience(0.05, 3),
    };
    const mayWait = this.#rivalsOf(call).length > 0;
    const work = (grant: Grant): Promise<void> => this.#work(call, grant, style === 'withLock', depth);
    const run = async (): Promise<void> => {
      if (style === 'withLock') return recipe.withLock(work, options);
      const grant = await recipe[style](options);
      if (grant) await work(grant).finally(() => grant.release());
      else if (!mayWait) world.fail('reentry', `${id} found the lock taken, and no other nested call was in its way`);
    };
    // The node stays for as long as a nested call lasts.
    const claim: Claim = { ...this.#claim, who: id, isTry: false };
    referee.progress.move(claim, 'holding');
    this.#calls.add(call);
    await referee.progress.settles(id, 'the nested call', referee.channels.follow(id, run)[0], 2 * T).catch((error) => {
      const isLoss = codeOf(error) === 'LOCK_LOST' && !this.#caller.isUndisturbed;
      if (!isLoss && !(codeOf(error) === 'LOCK_TIMEOUT' && mayWait)) this.#caller.excuse(error);
    });
    this.#calls.delete(call);
    referee.progress.move(claim, 'gone');
  }

  async #work(call: Call, grant: Grant, hasCallback: boolean, depth: number): Promise<void> {
    const { client, zk, stage } = this.#caller;
    const { world, referee } = stage;
    const { id, entry } = call;
    const holds = this.#holds.filter(({ lock }) => entry.locks.some(({ name }) => name === lock));
    world.clock.note?.(id, 'enters');
    if (grant.token !== holds[0]?.token || world.chroot + grant.path !== holds[0].path)
      world.fail('reentry', `${id} has another node than the grant that it is nested in`);
    const rival = this.#rivalsOf(call).find(({ isInside }) => isInside);
    if (rival) world.fail('reentry', `${id} entered beside ${rival.id}`);
    call.isInside = true;
    let releasedAt = Infinity;
    const unreleased = { id, client, zk, paths: holds.map(({ path }) => path), token: grant.token, hasCallback };
    referee.tenures.unreleased.add(unreleased);
    const facts = holds.map((hold) => ({ ...hold, id, arrival: undefined }));
    const tenure = referee.tenures.begin(facts, client, grant, true);
    if (client.mayCommit && world.chance(0.15))
      client.unawaited.push(writeOnGrant(this.#caller, grant, this.#holds, () => releasedAt));
    const mayGoDeeper = depth < MAX_DEPTH && (call.takesTurn || entry.isReader);
    if (mayGoDeeper && world.chance(0.3)) await this.fill(grant, entry, id, depth + 1);
    if (world.chance(0.7))
      await client.machine.sleep(Math.max(world.between(0, 4), client.clingsUntil - world.clock.now));
    if (tenure) referee.tenures.end(tenure);
    referee.tenures.unreleased.delete(unreleased);
    call.isInside = false;
    releasedAt = world.clock.now;
  }

  /** The other calls that it has to take turns with. */
  #rivalsOf({ id, entry, takesTurn }: Call): Call[] {
    return [...this.#calls].filter(
      (other) =>
        takesTurn &&
        other.takesTurn &&
        !`${id}/`.startsWith(`${other.id}/`) &&
        other.entry.locks.some((lock) => entry.locks.includes(lock)),
    );
  }
}
