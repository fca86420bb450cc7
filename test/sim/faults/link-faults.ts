// Faults between one client and the servers.
import { int, sized } from '../../../rig/bytes.js';
import type { Direction, Lane } from '../network.js';
import { T } from '../world.js';
import { anyLength, cling, type Fault, type Scene } from './strike.js';

const MALFORMED: ((frame: Buffer) => Buffer)[] = [
  () => int(-2),
  () => int(2 ** 31 - 1),
  () => int(2 ** 30),
  (frame) => sized(frame.subarray(4, 14)),
];

function someLanes({ world, victim }: Scene): Lane[] {
  const { toServer, toClient } = victim.machine.route;
  return world.random.pick([[toServer, toClient], [toServer], [toClient]]);
}

export function hold({ world }: Scene, lanes: Lane[], durationMs: number): number {
  for (const lane of lanes) lane.heldUntil = Math.max(lane.heldUntil, world.clock.now + durationMs);
  return durationMs;
}

/** TCP loses a frame only with all that follows it. Usually both ends are told. */
function losing(direction: Direction): Fault {
  return {
    disturbs: 'victim',
    weight: 4,
    takesFrame: direction,
    strike({ world, victim }) {
      if (world.chance(0.85)) victim.machine.route.socket?.cut();
      else victim.machine.route.socket?.sever(direction);
      return 0;
    },
  };
}

function delaying(direction: Direction): Fault {
  return {
    disturbs: 'victim',
    takesFrame: direction,
    strike: (scene) => hold(scene, [scene.victim.machine.route[direction]], anyLength(scene.world)),
  };
}

export const LINK_FAULTS: Record<string, Fault> = {
  'request-lost': losing('toServer'),
  'reply-lost': losing('toClient'),
  'request-late': delaying('toServer'),
  'reply-late': delaying('toClient'),

  /** The request reaches the old server while the client is already talking to the next. */
  'request-stranded': {
    disturbs: 'victim',
    weight: 2,
    takesFrame: 'toServer',
    strike({ world, victim }) {
      const delayMs = world.between(1, 150);
      victim.machine.route.socket?.strand(delayMs);
      return delayMs;
    },
  },

  'reply-malformed': {
    disturbs: 'victim',
    takesFrame: 'toClient',
    strike({ world, victim }) {
      const { route } = victim.machine;
      route.spoil = (frame): Buffer => {
        route.spoil = undefined;
        return world.random.pick(MALFORMED)(frame);
      };
      // The frame may be held up on its way.
      return Math.max(route.toClient.heldUntil - world.clock.now, 0);
    },
  },

  /** A length over the limit comes back in place of any answer, and the request never ran. */
  'request-garbled': {
    disturbs: 'victim',
    takesFrame: 'toServer',
    recordedAs: 'reply-malformed',
    strike({ world, victim }) {
      const { socket, toClient } = victim.machine.route;
      socket?.sever('toServer');
      world.clock.after(world.between(0, 3), () => socket?.send(int(2 ** 30), 0));
      return Math.max(toClient.heldUntil - world.clock.now, 0);
    },
  },

  'link-cut': {
    disturbs: 'victim',
    weight: 2,
    strike({ victim }) {
      victim.machine.route.socket?.cut();
      return 0;
    },
  },

  /** For a moment the client's requests run and it hears nothing. Then the connection is reset. */
  'replies-dropped': {
    disturbs: 'victim',
    weight: 2,
    strike(scene) {
      const { socket } = scene.victim.machine.route;
      const durationMs = scene.world.between(2, 40);
      socket?.sever('toClient');
      scene.world.clock.after(durationMs, () => socket?.cut());
      return cling(scene, durationMs);
    },
  },

  'link-silenced': {
    disturbs: 'victim',
    weight: 2,
    strike: (scene) => cling(scene, hold(scene, someLanes(scene), anyLength(scene.world))),
  },

  'link-delayed': {
    disturbs: 'victim',
    strike(scene) {
      const { world } = scene;
      const delayMs = world.random.pick([5, 30, T / 20, T / 8]);
      const durationMs = anyLength(world);
      for (const lane of someLanes(scene)) {
        lane.delayMs += delayMs;
        world.clock.after(durationMs, () => {
          lane.delayMs -= delayMs;
        });
      }
      return cling(scene, durationMs) + delayMs;
    },
  },

  'link-split': {
    disturbs: 'nobody',
    strike({ world, victim }) {
      const { route } = victim.machine;
      route.pieceBytes = world.random.pick([3, 7, 50]);
      world.clock.after(5, () => {
        route.pieceBytes = 64 * 1024;
      });
      return 0;
    },
  },
};
