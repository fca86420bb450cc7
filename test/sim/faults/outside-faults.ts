// What an operator or another program may do to sessions and nodes, behind their owners' backs.
import { ignore } from '../../../src/client/callbacks.js';
import { entry, multi } from '../../../src/protocol/multi.js';
import { closeSession, create, remove, setACL, setData } from '../../../src/protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL, Permission } from '../../../src/protocol/records.js';
import { type Node, parentOf } from '../model/tree.js';
import { OPERATOR, T, type World } from '../world.js';
import { anyLength, askLater, cling, type Fault, type Scene } from './strike.js';

const version = ANY_VERSION;

function pathsWhere({ ensemble }: World, test: (node: Node, path: string) => boolean): string[] {
  return [...ensemble.truth.nodes].filter(([path, node]) => test(node, path)).map(([path]) => path);
}

/** The oldest is usually the holder's. An OwnerLock's marker has no data, and is left alone. */
export function nodeOfVictim({ world, victim }: Scene): string | undefined {
  const paths = pathsWhere(world, ({ owner, data }) => owner?.name === victim.name && data !== null);
  return world.chance(0.5) || paths.length === 0 ? paths[0] : world.random.pick(paths);
}

/** By the time that a write is committed, another node may have the name. So an operator acts only with a quorum. */
export function hasQuorum({ ensemble }: World): boolean {
  return ensemble.servers.every(({ isServing, isReachable }) => isServing && isReachable);
}

/** Deletes all below /locks. If it makes the directories again, the next sequential node gets the number that `path` has. */
export function deleteDirectories(world: World, remakes: boolean, path?: string): boolean {
  const paths = pathsWhere(world, (_, each) => each.startsWith(`${world.chroot}/locks/`));
  if (world.hasForeigners || paths.length === 0 || !hasQuorum(world)) return false;
  const fields = { data: null, acl: OPEN_ACL, flags: CreateMode.PERSISTENT };
  const remade = paths.filter((each) => remakes && !world.ensemble.truth.nodes.get(each)?.owner);
  const ops = paths.reverse().map((each) => entry(remove, { path: each, version }));
  ops.push(...remade.map((each) => entry(create, { path: each, ...fields })));
  for (let left = Number(path?.slice(-10)); path && left > 0; left--) {
    const filler = `${parentOf(path)}/filler`;
    ops.push(entry(create, { path: filler, ...fields }), entry(remove, { path: filler, version }));
  }
  world.ensemble.submit(OPERATOR, multi.opcode, { ops });
  return true;
}

export function refuseDeletes({ ensemble, clock }: World, path: string, durationMs: number): void {
  const acl = [{ perms: Permission.ALL - Permission.DELETE, scheme: 'world', id: 'anyone' }];
  ensemble.submit(OPERATOR, setACL.opcode, { path, version, acl });
  clock.after(durationMs, () => ensemble.submit(OPERATOR, setACL.opcode, { path, version, acl: OPEN_ACL }));
}

export const OUTSIDE_FAULTS: Record<string, Fault> = {
  'session-expired': {
    disturbs: 'victim',
    weight: 2,
    strike(scene) {
      const { ensemble } = scene.world;
      const session = ensemble.find(scene.victim.zk?.sessionId ?? 0n);
      if (!session) return null;
      ensemble.submit(session, closeSession.opcode, null);
      cling(scene, 50);
      return 0;
    },
  },

  /** The news comes by a watch of the user's, perhaps before the holder has set its own. */
  'watched-node-deleted': {
    disturbs: 'all',
    recordedAs: 'node-deleted',
    strike(scene) {
      const { world, victim } = scene;
      const path = nodeOfVictim(scene);
      if (!path?.includes('/locks/')) return null;
      const { loop, route } = victim.machine;
      const delayMs = route.latencyMs + world.between(0, 2);
      loop.postFirst(() => void victim.zk?.getData(path.slice(world.chroot.length), { watch: ignore }).catch(ignore));
      world.clock.after(delayMs, () => world.ensemble.submit(OPERATOR, remove.opcode, { path, version }));
      cling(scene, delayMs + 20);
      return delayMs;
    },
  },

  'node-deleted': {
    disturbs: 'all',
    weight: 4,
    strike(scene) {
      const { world } = scene;
      const path = nodeOfVictim(scene);
      if (!path) return null;
      world.ensemble.submit(OPERATOR, remove.opcode, { path, version });
      // Now and then long enough to show a holder that is never told.
      cling(scene, world.chance(0.3) ? 1.2 * T : 20);
      return 0;
    },
  },

  /** As Curator does to ask for a lock back. It spends every watch on the node, and frees nothing. */
  'node-written': {
    disturbs: 'nobody',
    weight: 3,
    strike(scene) {
      const path = nodeOfVictim(scene);
      if (!path?.includes('/locks/')) return null;
      scene.world.ensemble.submit(OPERATOR, setData.opcode, { path, version, data: Buffer.from('__REVOKE__') });
      cling(scene, 20);
      return 0;
    },
  },

  /** Its data is then too long for a client with a small `maxResponseBytes`. */
  'node-bloated': {
    disturbs: 'all',
    weight: 4,
    strike(scene) {
      const { clients, ensemble } = scene.world;
      const path = nodeOfVictim(scene);
      if (!path?.includes('/locks/') || !clients.some(({ options }) => options.maxResponseBytes)) return null;
      ensemble.submit(OPERATOR, setData.opcode, { path, version, data: Buffer.alloc(3000) });
      cling(scene, 20);
      return 0;
    },
  },

  /** It may be made anew at once. The sequence numbers start again. */
  'directory-deleted': {
    disturbs: 'all',
    weight: 2,
    strike: ({ world }) => (deleteDirectories(world, world.chance(0.6)) ? 0 : null),
  },

  /** The directory is replaced while the victim hears nothing, and the next caller's node gets the number of its node. */
  'number-reused': {
    disturbs: 'all',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const path = nodeOfVictim(scene);
      if (!path?.includes('/locks/') || world.hasForeigners) return null;
      const { socket } = victim.machine.route;
      // In that time the victim may delete the node itself.
      const afterMs = world.random.pick([0, world.between(5, 20)]);
      const durationMs = afterMs + world.between(8, 30);
      socket?.sever('toClient');
      world.clock.after(afterMs, () => deleteDirectories(world, true, path));
      world.clock.after(durationMs, () => socket?.cut());
      askLater(scene, world.random.pick(world.clients), afterMs + world.between(1, 4), {
        workMs: world.between(0, 150),
      });
      return afterMs === 0 ? cling(scene, durationMs) : durationMs;
    },
  },

  /** The write spends the holder's watch, so only a new one can tell it of the delete. */
  'node-revoked': {
    disturbs: 'all',
    strike(scene) {
      const { world, victim } = scene;
      const path = nodeOfVictim(scene);
      const node = world.ensemble.truth.nodes.get(path ?? '');
      if (!path?.includes('/locks/')) return null;
      const write = (opcode: number): void => {
        if (world.ensemble.truth.nodes.get(path) === node && hasQuorum(world))
          world.ensemble.submit(OPERATOR, opcode, { path, version, data: Buffer.from('__REVOKE__') });
      };
      world.clock.after(world.between(0, 30), () => write(setData.opcode));
      world.clock.after(world.between(30, 50), () => write(remove.opcode));
      victim.clingsUntil = world.clock.now + T / 4;
      return 50;
    },
  },

  /** The server's own sweep of empty containers, only much more eager. */
  'containers-swept': {
    disturbs: 'nobody',
    weight: 2,
    strike({ world }) {
      const sweep = (): void => {
        const paths = pathsWhere(
          world,
          (node) => node.isContainer && node.stat.cversion > 0 && node.children.size === 0,
        );
        for (const path of paths) world.ensemble.submit(OPERATOR, remove.opcode, { path, version });
      };
      for (let round = 0; round < 12; round++) world.clock.after(world.between(0, 40), sweep);
      return 0;
    },
  },

  'delete-refused': {
    disturbs: 'nobody',
    strike(scene) {
      const { world } = scene;
      const node = nodeOfVictim(scene);
      if (!node) return null;
      const durationMs = anyLength(world);
      refuseDeletes(world, parentOf(node), durationMs);
      return durationMs;
    },
  },
};
