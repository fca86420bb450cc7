// What a holder of a reentrant lock calls from inside its withLock callback.
import type { Grant, Lockable } from '../../src/index.js';
import type { Claim } from './rules/progress.js';
import type { Stage } from './rules/referee.js';
import type { HoldFacts } from './rules/tenures.js';
import { type Client, codeOf, T } from './world.js';

export interface Outer {
  readonly stage: Stage;
  readonly client: Client;
  readonly recipe: Lockable;
  readonly claim: Claim;
  readonly facts: HoldFacts;
}

const MAX_DEPTH = 2;

/** Starts up to three calls side by side. Resolves when those that it chose to await have ended. */
export async function nest(outer: Outer, parent: Grant, parentId: string, depth = 1): Promise<void> {
  const { stage, client, recipe, facts } = outer;
  const { world, referee } = stage;
  let working: string | undefined;

  const enter = async (id: string): Promise<void> => {
    const work = async (grant: Grant): Promise<void> => {
      world.clock.note?.(id, 'enters');
      if (grant.token !== parent.token) world.fail('reentry', `${id} has another token than ${parentId}`);
      if (working) world.fail('reentry', `${id} entered beside ${working}`);
      working = id;
      const tenure = referee.tenures.begin([{ ...facts, id, arrival: undefined }], client, grant, true);
      if (depth < MAX_DEPTH && world.chance(0.3)) await nest(outer, grant, id, depth + 1);
      if (world.chance(0.7))
        await client.machine.sleep(Math.max(world.between(0, 4), client.clingsUntil - world.clock.now));
      if (tenure) referee.tenures.end(tenure);
      working = undefined;
    };
    // The node stays for as long as a nested call lasts.
    const claim: Claim = { ...outer.claim, who: id };
    referee.progress.move(claim, 'holding');
    referee.channels.caller = id;
    const call = recipe.withLock(work, { timeoutMs: world.chance(0.15) ? world.random.int(4) : undefined });
    await referee.progress.settles(id, 'the nested call', call, 2 * T).catch((error: unknown) => {
      if (!['LOCK_LOST', 'LOCK_TIMEOUT', 'CLOSED'].includes(codeOf(error))) throw error;
    });
    referee.progress.move(claim, 'gone');
  };

  const calls = Array.from({ length: world.random.int(4) }, (_, index) => enter(`${parentId}/${index}`));
  client.unawaited.push(...calls);
  await Promise.all(calls.filter(() => world.chance(0.7)));
}
