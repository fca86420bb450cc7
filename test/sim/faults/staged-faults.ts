// Faults that need a quiet lock and a caller at just the right moment. They bring their own, once most work is done.
import { ignore } from '../../../src/client/callbacks.js';
import { remove, setData } from '../../../src/protocol/operations.js';
import { ANY_VERSION } from '../../../src/protocol/records.js';
import { ENOUGH } from '../caller.js';
import { EventType, type Outcome, parentOf } from '../model/tree.js';
import { OPERATOR, T } from '../world.js';
import { hold } from './link-faults.js';
import { deleteDirectories, hasQuorum, nodeOfVictim, refuseDeletes } from './outside-faults.js';
import { askLater, type Fault, QUIET_MS } from './strike.js';

export const STAGED_FAULTS: Record<string, Fault> = {
  /** A holder stalls for about as long as its lease, and the next caller is on the same client. A rival may come meanwhile. */
  'stalled-in-turn': {
    disturbs: 'victim',
    weight: 0.5,
    recordedAs: 'stalled',
    strike(scene) {
      const { world, victim } = scene;
      // Somewhat under T/2 lies the line between a lease that allows a grant and one that does not, and yet may be renewed.
      const durationMs = (world.chance(0.6) ? world.between(0.38, 0.59) : world.between(0.4, 1)) * T;
      askLater(scene, victim, QUIET_MS, { workMs: 80 });
      askLater(scene, victim, QUIET_MS + 1, { workMs: 0.6 * T });
      const rival = world.clients.find((client) => client !== victim);
      if (rival && world.chance(0.6)) askLater(scene, rival, QUIET_MS + 100, { workMs: 1 });
      world.clock.after(QUIET_MS + 60, () => victim.machine.loop.pause(durationMs));
      return QUIET_MS + 60 + durationMs;
    },
  },

  /**
   * A waiter loses its node before its turn, and those ahead of it take no time. A write may first have spent its watch,
   * and its client may read of that only together with the holder's release.
   */
  'waiter-deleted': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const rival = world.clients.find((client) => client !== victim);
      if (!rival) return null;
      askLater(scene, rival, QUIET_MS, { workMs: 100 });
      for (let count = 0; count < 3; count++) askLater(scene, victim, QUIET_MS + 40, { workMs: world.random.int(2) });
      world.clock.after(QUIET_MS + 80, () => {
        const path = nodeOfVictim(scene);
        if (!path?.includes('/locks/') || !hasQuorum(world)) return;
        const fields = { path, version: ANY_VERSION, data: Buffer.from('__REVOKE__') };
        if (world.chance(0.7)) world.ensemble.submit(OPERATOR, setData.opcode, fields);
        world.ensemble.submit(OPERATOR, remove.opcode, fields);
        if (world.chance(0.7)) hold(scene, [victim.machine.route.toClient], 70);
      });
      return QUIET_MS + 150;
    },
  },

  /** One signal aborts several callers, so that the first to leave may clear the way for another. */
  'aborted-together': {
    disturbs: 'nobody',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const controller = new AbortController();
      askLater(scene, world.random.pick(world.clients), QUIET_MS, { workMs: 100 });
      for (let count = 0; count < 4; count++) askLater(scene, victim, QUIET_MS + 30, { workMs: 80, controller });
      victim.machine.setTimer(() => controller.abort(ENOUGH), QUIET_MS + 70).unref();
      return 0;
    },
  },

  /** A node is deleted as soon as it is made, so that the listing shows it and no watch finds it. */
  'node-snatched': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { ensemble, clock } = scene.world;
      const listener = (_: unknown, { changes: [change] }: Outcome): void => {
        if (change?.type !== EventType.CREATED || change.node.owner?.name !== scene.victim.name) return;
        if (!change.node.data || !change.path.includes('/locks/')) return;
        ensemble.commitListeners.delete(listener);
        clock.after(0, () => ensemble.submit(OPERATOR, remove.opcode, { path: change.path, version: ANY_VERSION }));
      };
      clock.after(0.9 * QUIET_MS, () => ensemble.commitListeners.add(listener));
      clock.after(1.2 * QUIET_MS, () => ensemble.commitListeners.delete(listener));
      askLater(scene, scene.victim, QUIET_MS, { workMs: 20 });
      return 1.2 * QUIET_MS;
    },
  },

  /**
   * A waiter loses its node just as its client makes another, and then the directory is replaced. The number of that
   * other node, whose caller may have given up and whose delete may be refused, goes to the waiter or to a rival.
   */
  'namesake-made': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const { ensemble, clock } = world;
      const rival = world.clients.find((client) => client !== victim);
      if (!rival || world.hasForeigners) return null;
      const listener = (_: unknown, { changes: [change] }: Outcome): void => {
        if (change?.type !== EventType.CREATED || change.node.owner?.name !== victim.name) return;
        if (!/\/locks\/.*\d{10}$/.test(change.path)) return;
        ensemble.commitListeners.delete(listener);
        clock.after(0, () => {
          if (deleteDirectories(world, true, change.path) && world.chance(0.7))
            refuseDeletes(world, parentOf(change.path), 30);
        });
      };
      askLater(scene, rival, QUIET_MS, { workMs: 100 });
      askLater(scene, victim, QUIET_MS + 30, { workMs: 1 });
      askLater(scene, victim, QUIET_MS + 80, { workMs: 1, abortAfterMs: world.chance(0.7) ? 0.1 : undefined });
      if (world.chance(0.5)) {
        clock.after(QUIET_MS + 80.2, () => victim.machine.loop.pause(15));
        askLater(scene, rival, QUIET_MS + 88, { workMs: 50 });
      }
      clock.after(QUIET_MS + 80, () => {
        const path = nodeOfVictim(scene);
        if (!path?.includes('/locks/') || !hasQuorum(world)) return;
        ensemble.submit(OPERATOR, remove.opcode, { path, version: ANY_VERSION });
        ensemble.commitListeners.add(listener);
      });
      clock.after(QUIET_MS + 100, () => ensemble.commitListeners.delete(listener));
      return QUIET_MS + 140;
    },
  },

  /**
   * A holder's link becomes so slow that its lease may neither lapse nor allow a grant, or that every probe seems to go
   * unanswered. Its client may be reading all the while. None of that may block a rival.
   */
  'link-crawling': {
    disturbs: 'lease',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const rival = world.clients.find((client) => client !== victim);
      if (!rival || world.busy) return null;
      const { toClient } = victim.machine.route;
      const delayMs = world.chance(0.5) ? world.between(T / 15, T / 10) : world.between(T / 10, T / 3);
      const until = world.clock.now + 6 * T;
      const read = (): void => {
        victim.machine.loop.postFirst(() => void victim.zk?.getData('/').catch(ignore));
        if (world.clock.now < until) world.clock.after(T / 20, read);
      };
      if (world.chance(0.5)) read();
      world.clock.after(QUIET_MS + 60, () => {
        toClient.delayMs += delayMs;
      });
      world.clock.at(until, () => {
        toClient.delayMs -= delayMs;
      });
      askLater(scene, victim, QUIET_MS, { workMs: T });
      askLater(scene, victim, QUIET_MS + 1, { workMs: 1 });
      askLater(scene, rival, QUIET_MS + 1.3 * T, { workMs: 1 });
      victim.mayReconnect = true;
      // With a short connectTimeoutMs, a handshake gets T/4 at most.
      const isLockedOut = victim.options.connectTimeoutMs !== undefined && delayMs > 0.24 * T;
      world.busy = { name: victim.name, until, isLockedOut };
      return 0;
    },
  },
};
