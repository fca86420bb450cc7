// Faults of the ensemble.

import type { Server } from '../model/server.js';
import { createRoots } from '../roots.js';
import { T } from '../world.js';
import { anyLength, askLater, cling, type Fault, type Scene } from './strike.js';

export function serverOf({ world, victim }: Scene): Server {
  return victim.machine.route.socket?.server ?? world.ensemble.latestLeader;
}

function anyServer(scene: Scene): Server {
  const { ensemble, random } = scene.world;
  return random.pick([serverOf(scene), ensemble.latestLeader, random.pick(ensemble.servers)]);
}

export function holdBack(
  scene: Scene,
  server: Server,
  which: 'up' | 'down' | 'all',
  durationMs: number,
): number | null {
  if (scene.world.ensemble.config.voters === 1 || (which !== 'all' && !server.uplink)) return null;
  scene.world.clock.note?.('fault', `holds back ${which} traffic of ${server.name}`);
  server.heldUntil[which] = Math.max(server.heldUntil[which], scene.world.clock.now + durationMs);
  return cling(scene, durationMs);
}

export const SERVER_FAULTS: Record<string, Fault> = {
  /** It goes on answering its clients until `syncLimit` ticks have passed. */
  'server-isolated': {
    disturbs: 'all',
    weight: 3,
    strike(scene) {
      const { world } = scene;
      const server = world.chance(0.7) ? serverOf(scene) : anyServer(scene);
      return holdBack(scene, server, 'all', world.chance(0.3) ? anyLength(world) : world.between(1, 4) * T);
    },
  },

  /** Its reads and events are old, and the writes that it forwards take effect long before it knows. */
  'follower-lagging': {
    disturbs: 'all',
    weight: 3,
    strike(scene) {
      const { world } = scene;
      const server = world.chance(0.5) ? serverOf(scene) : world.random.pick(world.ensemble.servers);
      return holdBack(scene, server, 'down', world.chance(0.6) ? world.between(20, 400) : anyLength(world));
    },
  },

  /** It hears the leader, but its writes and its reports of touches are late. */
  'follower-unheard': {
    disturbs: 'all',
    strike: (scene) => holdBack(scene, serverOf(scene), 'up', anyLength(scene.world)),
  },

  /** An observer's touches are late, and reach its follower just before that is cut off. */
  'observer-starved': {
    disturbs: 'all',
    weight: 2,
    strike(scene) {
      const { world } = scene;
      const observer = world.clients
        .map(({ machine }) => machine.route.socket?.server)
        .find((server) => server?.isObserver);
      const master = observer?.uplink?.parent;
      if (!observer || !master) return null;
      const lateMs = world.between(0.05, 0.4) * T;
      const cutAfterMs = world.between(0, 0.4 * T) + lateMs + world.between(5, 60);
      world.clock.after(cutAfterMs - lateMs - world.between(5, 60), () => holdBack(scene, observer, 'up', lateMs));
      world.clock.after(cutAfterMs, () => holdBack(scene, master, 'all', 1.5 * T));
      for (const client of world.clients) client.clingsUntil = world.clock.now + cutAfterMs + 1.5 * T;
      return cutAfterMs + 1.5 * T;
    },
  },

  /** The same for an idle client, which asks for the lock as the delay ends. The follower is cut off at the grant. */
  'observer-starved-idle': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world } = scene;
      const client = world.clients.find(({ machine }) => machine.route.socket?.server.isObserver);
      const observer = client?.machine.route.socket?.server;
      const master = observer?.uplink?.parent;
      if (!client || !observer || !master || world.hasStruck('observer-starved-idle')) return null;
      const [idleMs, lateMs, cutAfterMs] = [
        world.between(0.05, 0.2) * T,
        world.between(0.55, 0.8) * T,
        world.between(15, 60),
      ];
      world.clock.after(idleMs, () => holdBack(scene, observer, 'up', lateMs));
      world.clock.after(idleMs + lateMs + cutAfterMs, () => holdBack(scene, master, 'all', 1.5 * T));
      askLater(scene, client, idleMs + lateMs, { workMs: 1.2 * T });
      return idleMs + lateMs + cutAfterMs + 1.5 * T;
    },
  },

  /** A write is ordered but not yet on disk when its client is cut off, and so is not visible where it resumes. */
  'logs-stalled': {
    disturbs: 'all',
    takesFrame: 'toServer',
    strike({ world, victim }) {
      const { ensemble, clock } = world;
      const { socket, latencyMs } = victim.machine.route;
      const durationMs = world.between(50, 0.15 * T);
      ensemble.logsStalledUntil = Math.max(ensemble.logsStalledUntil, clock.now + durationMs);
      clock.after(world.between(0, 2 * latencyMs), () => socket?.cut());
      return durationMs;
    },
  },

  'server-killed': {
    disturbs: 'all',
    weight: 3,
    strike(scene) {
      const durationMs = anyLength(scene.world);
      scene.world.ensemble.crash(anyServer(scene), durationMs);
      return cling(scene, durationMs);
    },
  },

  'ensemble-restarted': {
    disturbs: 'all',
    strike(scene) {
      const { ensemble } = scene.world;
      const durationMs = anyLength(scene.world);
      for (const server of ensemble.servers) ensemble.crash(server, durationMs);
      return cling(scene, durationMs);
    },
  },

  /** Nothing is promised across a wipe, so the servers stay down until the leases have ended. */
  'ensemble-wiped': {
    disturbs: 'all',
    weight: 0.5,
    strike({ world, referee }) {
      const { ensemble, clock, history } = world;
      if (world.hasForeigners || world.isRoomy || world.hasStruck('ensemble-wiped')) return null;
      for (const server of ensemble.servers) ensemble.crash(server, 1.1 * T);
      clock.after(1.05 * T, () => {
        referee.tenures.wiped();
        ensemble.wipe();
        createRoots(world);
        history.wipes.push(clock.now);
      });
      return 1.1 * T;
    },
  },
};
