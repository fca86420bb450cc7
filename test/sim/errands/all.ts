import type { Stage } from '../rules/referee.js';
import { type Client, T } from '../world.js';
import { COST_ERRANDS } from './costs.js';
import { type Errand, Kit, LATENCY_MS } from './kit.js';
import { LATE_CREATE_ERRANDS } from './late-creates.js';
import { LOCK_ERRANDS } from './locks.js';
import { LOSS_ERRANDS } from './losses.js';
import { OWNER_ERRANDS } from './owners.js';
import { RECIPE_ERRANDS } from './recipes.js';
import { REFUSAL_ERRANDS } from './refusals.js';
import { SERVICE_ERRANDS } from './services.js';
import { SESSION_ERRANDS } from './sessions.js';

export const ERRANDS: Record<string, Errand> = {
  ...REFUSAL_ERRANDS,
  ...LOCK_ERRANDS,
  ...LOSS_ERRANDS,
  ...OWNER_ERRANDS,
  ...LATE_CREATE_ERRANDS,
  ...COST_ERRANDS,
  ...SERVICE_ERRANDS,
  ...RECIPE_ERRANDS,
  ...SESSION_ERRANDS,
};

export async function runErrand(stage: Stage, name: string): Promise<void> {
  const { world, referee } = stage;
  const [first, second] = world.clients as [Client, Client];
  for (const { machine } of world.clients) machine.route.latencyMs = LATENCY_MS;
  const kit = new Kit(stage, await first.open(), await second.open());
  await referee.progress
    .settles('world', `the errand ${name}`, (ERRANDS[name] as Errand)(kit), 15 * T)
    .catch((error: Error) => world.fail('errand', `${name}: ${error.stack ?? error}`));
}
