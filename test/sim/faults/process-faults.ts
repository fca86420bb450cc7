// Faults in a client's own process.

import { Caller, ENOUGH } from '../caller.js';
import { T } from '../world.js';
import { writePlainly } from '../writers.js';
import { hold } from './link-faults.js';
import { anyLength, cling, type Fault } from './strike.js';

export const PROCESS_FAULTS: Record<string, Fault> = {
  stalled: {
    disturbs: 'victim',
    weight: 4,
    strike(scene) {
      const durationMs = anyLength(scene.world);
      scene.victim.machine.loop.pause(durationMs);
      return cling(scene, durationMs);
    },
  },

  /** Its monotonic clock stops too. */
  suspended: {
    disturbs: 'victim',
    strike(scene) {
      const { machine } = scene.victim;
      // No clock tells of a suspend if the wall clock goes back by as much.
      if (machine.wallGoesBack) return null;
      const durationMs = anyLength(scene.world);
      machine.suspend(durationMs);
      return cling(scene, durationMs);
    },
  },

  'wall-clock-stepped': {
    disturbs: 'nobody',
    strike(scene) {
      const { machine } = scene.victim;
      machine.wallOffsetMs += scene.world.between(0.1, 3) * T * (machine.wallGoesBack ? -1 : 1);
      // With no uptime to ask, a step forward looks like a suspend.
      if ((!machine.hasUptime && !machine.wallGoesBack) || machine.uptimeStepMs > 10) {
        scene.victim.isDisturbed = true;
        scene.victim.mayReconnect = true;
        return cling(scene, T / 8);
      }
      cling(scene, T / 8);
      return 0;
    },
  },

  killed: {
    disturbs: 'victim',
    strike({ world, referee, victim }) {
      if (world.clients.filter(({ isKilled }) => !isKilled).length < 2) return null;
      const { loop, route } = victim.machine;
      victim.isKilled = true;
      loop.pause(Infinity);
      // The kernel closes the socket, unless the whole machine has gone.
      route.socket?.cut();
      referee.tenures.killed(victim);
      referee.progress.killed(victim.name);
      world.later(0, () => victim.onKilled?.());
      return Math.max(route.toServer.heldUntil - world.clock.now, 0);
    },
  },

  closed: {
    disturbs: 'victim',
    weight: 2,
    strike({ referee, victim }) {
      const { zk, machine } = victim;
      if (!zk) return null;
      machine.loop.postFirst(() => referee.close(victim, zk));
      return 0;
    },
  },

  /** The socket takes nothing more, and the client is closed with writes in its backlog. */
  'closed-behind-writes': {
    disturbs: 'victim',
    recordedAs: 'closed',
    strike(scene) {
      const { world, referee, victim } = scene;
      const { zk, machine } = victim;
      if (!zk) return null;
      const write = (): void => {
        for (let count = 1 + world.random.int(4); count > 0; count--)
          victim.unawaited.push(writePlainly(new Caller(scene, victim, zk)));
      };
      machine.route.sendBufferBytes = 0;
      machine.loop.postFirst(() => {
        write();
        machine.afterTurn(() => {
          write();
          referee.close(victim, zk);
        });
      });
      return cling(scene, hold(scene, [machine.route.toServer], anyLength(world)));
    },
  },

  aborted: {
    disturbs: 'nobody',
    weight: 2,
    strike({ victim }) {
      if (victim.controllers.size === 0) return null;
      for (const controller of victim.controllers) victim.machine.loop.postFirst(() => controller.abort(ENOUGH));
      return 0;
    },
  },
};
