// A put happens once, an item has one taker at a time and comes back unless it is done, and `done` has its effect once.
import { type WorkItem, WorkQueue } from '../../../src/index.js';
import { Caller, ENOUGH } from '../caller.js';
import { EventType } from '../model/tree.js';
import { LEDGER } from '../roots.js';
import type { Client } from '../world.js';
import { type Activity, onEach, unlessKilled } from './activity.js';

const QUEUE = '/queues/jobs';

export const WORK_QUEUE: Activity = {
  weight: 2,
  start(stage, services) {
    const { world, referee } = stage;
    const { ensemble, chroot, random } = world;
    const stop = new AbortController();
    /** By the item's path. */
    const takers = new Map<string, { caller: Caller; item: WorkItem }>();
    const entries = (): string[] => [...(ensemble.truth.nodes.get(`${chroot}${QUEUE}/entries`)?.children ?? [])];
    ensemble.commitListeners.add((_, { changes }) => {
      const removed = changes.filter(({ type, path }) => type === EventType.DELETED && path.includes('/entries/'));
      const effects = changes.filter(({ path }) => path.includes(`${LEDGER}/done-`));
      if (removed.length !== effects.length)
        world.fail('queue', 'an item was removed apart from the effect of its done');
    });

    const work = async (caller: Caller, item: WorkItem): Promise<void> => {
      const { path, data } = item;
      const other = takers.get(path);
      caller.note(`takes ${path}`);
      if (item.signal.aborted) return;
      if (world.history.evictions.length === 0) {
        if (other && !other.caller.client.isKilled && !other.item.signal.aborted)
          caller.fail('queue', `took ${path}, which ${other.caller.who} has`);
        if (`${ensemble.truth.nodes.get(chroot + path)?.data}` !== `${data}`)
          caller.fail('queue', `took ${path} as "${data}", which the queue does not hold`);
      }
      takers.set(path, { caller, item });
      await caller.pause(Math.max(6, caller.client.clingsUntil - world.clock.now));
      if (takers.get(path)?.item === item) takers.delete(path);
      if (world.chance(0.25)) return;
      const write = referee.writes.track({ who: caller.who, client: caller.client, isCommit: true });
      const done = item.done([{ op: 'create', path: `${LEDGER}/done-`, data: write.data, sequential: true }]);
      // The documented gap: a former taker's `done` can get through if its claim was deleted from outside.
      const claim = chroot + path.replace('/entries/', '/taken/');
      const wasBroken = (): boolean =>
        world.history.evictions.some(({ victim }) => 'path' in victim && victim.path === claim);
      await caller.write(write, done, (code) =>
        code === 'NO_NODE' ? wasBroken() : code === 'LOCK_LOST' && !caller.isUndisturbed,
      );
    };
    const queues = new WeakMap<object, WorkQueue>();
    const queueOf = ({ zk }: Caller): WorkQueue =>
      queues.get(zk) ?? (queues.set(zk, new WorkQueue(zk, QUEUE)).get(zk) as WorkQueue);
    const consume = async (client: Client, index: number): Promise<void> => {
      while (!stop.signal.aborted) {
        const caller = await Caller.on(stage, client, `taker${index}`);
        const item = await queueOf(caller)
          .take({ signal: caller.impatience(0.2, 10) ?? stop.signal })
          .catch(caller.excuse);
        if (!item) await caller.pause(world.hasStruck('delete-refused') ? 500 : 5);
        else await work(caller, item).then(() => caller.attempt('the release', item.release()));
      }
    };

    const consumers = world.clients.flatMap((client) =>
      Array.from({ length: 1 + random.int(2) }, (_, index) => unlessKilled({ client }, consume(client, index))),
    );
    services.push({
      discrepancy: () => (entries().length > 0 ? `nobody finishes ${entries().join(' and ')}` : null),
      close() {
        stop.abort(ENOUGH);
        return referee.progress.settles('world', 'the last take', Promise.all(consumers));
      },
    });
    return onEach(stage, async (client) => {
      for (let left = 1 + random.int(3); left > 0; left--) {
        const caller = await Caller.on(stage, client, 'producer');
        const write = referee.writes.track({ who: caller.who, client, isCommit: true });
        await caller.write(write, queueOf(caller).put(write.data, { priority: random.pick([undefined, 7, 500]) }));
        await caller.pause(30);
      }
    });
  },
};
