// Callers that keep state in ZooKeeper.
import type { ZooKeeper } from '../../src/index.js';
import { LEDGER } from './roots.js';
import type { Stage } from './rules/referee.js';
import type { Client } from './world.js';

/** A plain write. It never rejects. */
export async function writeOnce({ referee }: Stage, client: Client, zk: ZooKeeper, who = client.name): Promise<void> {
  const write = referee.writes.track({ who, client });
  await referee.progress.settles(who, 'the write', zk.setData(LEDGER, write.data)).then(
    () => referee.writes.resolved(write),
    (error) => referee.writes.rejected(write, error),
  );
}
