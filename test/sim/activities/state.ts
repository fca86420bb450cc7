// State that is kept in ZooKeeper with no lock.
import { Counter } from '../../../src/index.js';
import { Caller } from '../caller.js';
import type { Tracked } from '../rules/writes.js';
import { commitOrUpdate, readPlainly, writePlainly } from '../writers.js';
import { type Activity, onEach } from './activity.js';

/** Plain calls, commits and updates, one after another and side by side. */
export const STATE: Activity = {
  weight: 3,
  start: (stage) =>
    onEach(stage, async (client) => {
      const { world } = stage;
      const calls: Promise<unknown>[] = [];
      for (let left = 3 + world.random.int(8); left > 0; left--) {
        const caller = await Caller.on(stage, client, 'state');
        calls.push(world.random.pick([commitOrUpdate, commitOrUpdate, writePlainly, readPlainly])(caller));
        if (world.chance(0.4)) await calls.at(-1);
        else if (world.chance(0.5)) await caller.pause(8);
      }
      await Promise.all(calls);
    }),
};

/** No two amounts are the same, so each change of the node names its `add`. */
export const COUNTER: Activity = {
  weight: 1,
  start(stage) {
    const { world, referee } = stage;
    const path = '/counters/one';
    const layout = world.random.pick(['curator', 'kazoo'] as const);
    const adds = new Map<bigint, { write: Tracked; sum?: bigint }>();
    const values = [0n];
    world.ensemble.commitListeners.add(({ write }, { changes }) => {
      const data = changes.find((change) => change.path === world.chroot + path)?.node.data;
      if (!data) return;
      const sum = layout === 'kazoo' ? BigInt(data.toString()) : data.readBigInt64BE();
      const add = adds.get(sum - (values.at(-1) as bigint));
      if (!add) return world.fail('counter', `it went from ${values.at(-1)} to ${sum}, which nobody asked for`);
      values.push(sum);
      add.sum = sum;
      referee.writes.applied(add.write, write);
    });

    const addOnce = async (caller: Caller): Promise<void> => {
      const counter = new Counter(caller.zk, path, { layout });
      const amount = (-3n) ** BigInt(adds.size);
      const add = { write: referee.writes.track({ who: caller.who, client: caller.client, isCommit: true }) };
      adds.set(amount, add);
      const call = counter.add(world.chance(0.5) ? amount : Number(amount), { signal: caller.impatience(0.1, 5) });
      if (await caller.write(add.write, call)) return;
      const sum = await call;
      if (sum !== adds.get(amount)?.sum) caller.fail('counter', `was told the sum ${sum}`);
      const value = await caller.attempt('the read', counter.get());
      // A new session may be on a server that lags.
      const oldest = caller.client.expiries > 0 ? 0 : values.indexOf(sum);
      if (value !== undefined && !values.includes(value, oldest)) caller.fail('counter', `read ${value} after ${sum}`);
    };
    return onEach(stage, async (client) => {
      for (let round = 0; round < 3; round++) {
        const caller = await Caller.on(stage, client, 'counter');
        await Promise.all([addOnce(caller), world.chance(0.3) && addOnce(caller)]);
      }
    });
  },
};
