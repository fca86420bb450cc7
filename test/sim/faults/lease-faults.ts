// Faults that are timed against the proof of the lease. Most bring a holder that has been at work for a while.
import { Lock } from '../../../src/index.js';
import type { Server } from '../model/server.js';
import { T } from '../world.js';
import { hold } from './link-faults.js';
import { holdBack, serverOf } from './server-faults.js';
import { askLater, type Fault, QUIET_MS, type Scene } from './strike.js';

/** Runs `action` about `leadMs` before the server's next call for news. */
function beforeBeat({ world }: Scene, server: Server, leadMs: number, action: () => void): void {
  world.clock.at(Math.max(server.nextBeatAt - leadMs, world.clock.now), action);
}

export const LEASE_FAULTS: Record<string, Fault> = {
  /**
   * A holder's follower is cut off just before the leader calls for news, so that it takes the most touches with it.
   * If the holder is on an observer, that one's link may first stall over a call.
   */
  'cut-before-news': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world } = scene;
      const { clock, ensemble } = world;
      const { voters, tickMs } = ensemble.config;
      const victim = world.clients.find(({ machine }) => machine.route.socket?.server.isObserver) ?? scene.victim;
      if (voters === 1) return null;
      const cutOff = (server: Server): void =>
        beforeBeat(scene, ensemble.latestLeader, world.between(0, 3), () => holdBack(scene, server, 'all', 1.2 * T));
      const startMs = world.between(0.1, 0.9) * T;
      clock.after(startMs, () => {
        const server = serverOf({ ...scene, victim });
        const master = server.isObserver ? server.uplink?.parent : undefined;
        // The holder finds no better server.
        victim.machine.route.forcedServer ??= server;
        if (!master) return cutOff(server);
        const stallMs = world.between(0, 0.5 * tickMs);
        beforeBeat(scene, master, world.between(0, 3), () => {
          holdBack(scene, server, world.random.pick(['up', 'down'] as const), stallMs);
          clock.after(stallMs + world.between(0, 0.5 * tickMs), () => cutOff(master));
        });
      });
      const durationMs = startMs + 2 * tickMs + 1.2 * T;
      askLater(scene, victim, world.between(0, startMs), { workMs: durationMs });
      return durationMs;
    },
  },

  /** The followers leave their leader, which does not notice, and a holder then resumes its session there. */
  'leader-deposed': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const { clock, ensemble } = world;
      const { route } = victim.machine;
      if (ensemble.config.voters === 1 || route.forcedServer) return null;
      askLater(scene, victim, QUIET_MS - 100, { workMs: 2 * T });
      clock.after(QUIET_MS, () => {
        const deposed = ensemble.latestLeader;
        holdBack(scene, deposed, 'all', 1.5 * T);
        route.forcedServer = deposed;
        for (const { child } of deposed.downlinks) child.stopServing();
      });
      clock.after(QUIET_MS + world.between(0.1, 0.6) * T, () => route.socket?.cut());
      clock.after(QUIET_MS + 1.5 * T, () => {
        route.forcedServer = undefined;
      });
      return QUIET_MS + 1.5 * T;
    },
  },

  /** No longer than a lock is promised to survive, so it excuses no loss. It must be the only fault of its run. */
  'brief-outage': {
    disturbs: 'connection',
    weight: 0,
    strike(scene) {
      const { world, victim } = scene;
      const { clock, ensemble } = world;
      const { route } = victim.machine;
      const isWorstCase = world.mayCountTwoHops && !victim.options.tickTimeMs;
      const durationMs = (isWorstCase ? 0.24 : 0.42) * T * Math.sqrt(world.random.next());
      const startMs = QUIET_MS + world.between(0, 1.2) * T;
      askLater(scene, victim, QUIET_MS - 100, { workMs: startMs + T });
      const kind = world.random.pick(['silence', 'refusal', 'election']);
      clock.after(startMs, () => {
        // The promise starts two round trips after the grant.
        if (world.history.holds.some(({ from }) => from > clock.now - 30)) return;
        if (kind === 'silence') hold(scene, [route.toServer, route.toClient], durationMs);
        else if (kind === 'election' && ensemble.config.tickMs <= T / 4 && !world.mayCountTwoHops) {
          for (const client of world.clients) client.mayReconnect = true;
          ensemble.crash(ensemble.latestLeader, durationMs / 2);
        } else {
          route.refusesUntil = clock.now + durationMs;
          route.socket?.cut();
        }
      });
      return startMs + durationMs;
    },
  },

  /** A holder's server falls silent for good, and the others are healthy. It must be the only fault of its run. */
  'server-dark': {
    disturbs: 'connection',
    weight: 0,
    strike(scene) {
      const { world, victim } = scene;
      const { route } = victim.machine;
      if (world.ensemble.config.voters === 1 || world.mayCountTwoHops) return null;
      const startMs = QUIET_MS + world.between(0, 1.2) * T;
      askLater(scene, victim, QUIET_MS - 100, { workMs: startMs + T });
      world.clock.after(startMs, () => {
        if (!world.history.holds.some(({ from }) => from > world.clock.now - 30)) route.darkServer = serverOf(scene);
      });
      return startMs;
    },
  },

  /** A process is frozen, again and again, and each time asks for a free lock. It must be the only fault of its run. */
  'stalled-when-idle': {
    disturbs: 'victim',
    weight: 0,
    recordedAs: 'stalled',
    strike({ world, victim, referee }) {
      const { machine, name } = victim;
      const stalls = Array.from({ length: 1 + world.random.int(3) }, () => world.between(0.35, 0.9) * T);
      const run = async (): Promise<void> => {
        for (const durationMs of stalls) {
          await machine.sleep(QUIET_MS);
          if (machine.wallGoesBack || world.chance(0.7)) machine.loop.pause(durationMs);
          else machine.suspend(durationMs);
          await machine.sleep(1);
          const [zk, askedAt] = [await victim.open(), world.clock.now];
          const grant = await referee.progress.settles(name, 'the acquire', new Lock(zk, '/locks/free').acquire());
          const waitedMs = world.clock.now - askedAt;
          if (waitedMs > T / 16) world.fail('prompt', `after a stall, ${name} waited ${waitedMs} ms for a free lock`);
          await grant.release();
        }
      };
      if (Object.keys(victim.options).some((option) => option.startsWith('max'))) return null;
      victim.unawaited.push(run());
      return stalls.reduce((sum, each) => sum + each + QUIET_MS, 0);
    },
  },

  /** A write stalls between an observer and its follower, and the client moves to that follower. */
  'write-overtaken': {
    disturbs: 'all',
    weight: 0.5,
    takesFrame: 'toServer',
    strike(scene) {
      const { world, victim } = scene;
      const { route } = victim.machine;
      const { socket, forcedServer } = route;
      const master = socket?.server.isObserver ? socket.server.uplink?.parent : undefined;
      if (!socket || !master) return null;
      const durationMs = world.chance(0.7) ? world.between(5, 80) : world.between(0.05, 0.5) * T;
      socket.server.heldUntil.up = Math.max(socket.server.heldUntil.up, world.clock.now + durationMs);
      route.forcedServer = master;
      world.clock.after(world.between(0, 3), () => socket.cut());
      world.clock.after(durationMs, () => {
        route.forcedServer = forcedServer;
      });
      if (world.chance(0.5)) victim.clingsUntil = world.clock.now + durationMs + 20;
      return durationMs;
    },
  },
};
