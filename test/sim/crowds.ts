// A crowd with timeouts, which can leave a lock unused.
import type { Stage } from './rules/referee.js';
import { Turn } from './turn.js';
import { type Client, T } from './world.js';

/** More callers than the lock can serve, all with one timeout, so that the first in line is always about to give up. */
export async function sendCrowd(stage: Stage, client: Client, isInStep: boolean): Promise<void> {
  const { world } = stage;
  // A semaphore's handoff is longer, and docs/guarantees.md asks for a timeout of 25 round trips there.
  client.machine.route.latencyMs = permitsOf(stage) > 1 ? 12.5 : 25;
  const turns: Promise<boolean>[] = [];
  for (let caller = 0; caller < 100; caller++) {
    turns.push(
      new Turn(stage, client, await client.open(), `${client.name}.crowd.${caller}`, {
        workMs: 60,
        timeoutMs: T / 5,
      }).take(),
    );
    // In step, two clients' callers alternate, so that every handoff goes through the server.
    const stepMs = 45 - ((world.clock.now + 18 * client.index + 10) % 35);
    await client.machine.sleep(isInStep ? stepMs : world.between(30, 40));
  }
  await Promise.all(turns);
}

function permitsOf({ contest }: Stage): number {
  return Math.max(...contest.locks.map(({ permits }) => permits));
}
