// Load. Nothing is broken here, so these excuse little.
import { ignore } from '../../../src/client/callbacks.js';
import { BULK, BULK_DATA, LEDGER } from '../roots.js';
import { T } from '../world.js';
import { hold } from './link-faults.js';
import { anyLength, askLater, cling, type Fault, QUIET_MS, type Scene } from './strike.js';

const BYTES_PER_MS = 250;

/** Gives the victim a slow link. Only one flood strikes in a run. */
function narrowLink({ world, victim }: Scene): boolean {
  if (!victim.zk || victim.options.maxResponseBytes || world.hasStruck('reads-flood', 'writes-flood', 'reads-swell'))
    return false;
  victim.machine.route.toServer.bytesPerMs = BYTES_PER_MS;
  victim.machine.route.toClient.bytesPerMs = BYTES_PER_MS;
  return true;
}

/** As many bulk calls as fill that link for `durationMs`. */
function fillLink(durationMs: number, call: () => Promise<unknown> | undefined): void {
  for (let bytes = durationMs * BYTES_PER_MS; bytes > 0; bytes -= BULK_DATA.length) call()?.catch(ignore);
}

/** The user asks at once for more than the link can move before the lease would end. */
function flooding(isWrite: boolean): Fault {
  return {
    disturbs: 'connection',
    weight: 0.5,
    strike(scene: Scene) {
      const { world, victim } = scene;
      const { zk, machine } = victim;
      if (!narrowLink(scene)) return null;
      const durationMs = world.between(0.5, 1.5) * T;
      machine.loop.postFirst(() =>
        fillLink(durationMs, () => (isWrite ? zk?.setData(BULK, BULK_DATA) : zk?.getData(BULK))),
      );
      return cling(scene, durationMs);
    },
  };
}

function throttle({ world, victim }: Scene): boolean {
  const connection = victim.machine.route.socket?.connection;
  if (!connection) return false;
  for (let count = 1 + world.random.int(4); count > 0; count--)
    connection.throttles.push(true, ...(world.chance(0.4) ? [false] : []));
  return true;
}

export const LOAD_FAULTS: Record<string, Fault> = {
  'reads-flood': flooding(false),
  'writes-flood': flooding(true),

  /**
   * Small reads widen a waiter's window, and large ones then fill it. The lock comes free while the replies are stuck.
   * The flood goes on afterwards, so the proof that the grant needs is a slow one.
   */
  'reads-swell': {
    disturbs: 'connection',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const { zk, machine } = victim;
      const rival = world.clients.find((client) => client !== victim);
      if (!zk || !rival || !narrowLink(scene)) return null;
      const stuckMs = world.between(0.3, 0.6) * T;
      const swell = async (): Promise<void> => {
        for (let count = 0; count < 8; count++) await zk.getData(LEDGER);
        fillLink(stuckMs, () => zk.getData(BULK));
        await zk.getData(BULK);
        fillLink(T, () => zk.getData(BULK));
      };
      askLater(scene, rival, QUIET_MS, { workMs: 200 });
      askLater(scene, victim, QUIET_MS + 10, { workMs: 0.5 * T });
      // With so many ahead, the waiter is not yet proving its lease, and so does not leave the connection.
      for (let count = 0; count < 3; count++) askLater(scene, rival, QUIET_MS + 5, { workMs: 1 });
      machine
        .sleep(QUIET_MS + 50)
        .then(swell)
        .catch(ignore);
      return QUIET_MS + stuckMs + T;
    },
  },

  /** Several callers at once, and then a try, which must not wait behind those that have no room. */
  burst: {
    disturbs: 'nobody',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      for (let count = 2 + world.random.int(4); count > 0; count--) askLater(scene, victim, 1, { workMs: 3 });
      askLater(scene, victim, world.between(1, 4), { workMs: 0, isTry: true });
      return 0;
    },
  },

  /** Too short to cost anything. */
  hiccup: {
    disturbs: 'nobody',
    strike(scene) {
      const { world, victim } = scene;
      if (world.hasStruck('hiccup')) return null;
      const durationMs = world.between(1, T / 6);
      victim.machine.loop.pause(durationMs);
      cling(scene, T / 2);
      return durationMs;
    },
  },

  /** Every turn of the event loop has a long job. The session lives, but no lease can be proven. */
  'jobs-back-to-back': {
    disturbs: 'lease',
    weight: 0.5,
    strike(scene) {
      const { world, victim } = scene;
      const { machine } = victim;
      if (world.busy) return null;
      const until = world.clock.now + 6 * T;
      askLater(scene, victim, 0.8 * T, { workMs: 1 });
      askLater(scene, world.random.pick(world.clients), 2 * T, { workMs: 1 });
      const job = (): void => {
        if (world.clock.now + T / 5 > until) return;
        machine.loop.pause(T / 5);
        machine.afterTurn(job);
      };
      machine.afterTurn(job);
      world.busy = { name: victim.name, until };
      return 0;
    },
  },

  /** The server answers some requests with THROTTLED, and does not run them. */
  throttled: {
    disturbs: 'victim',
    weight: 2,
    takesFrame: 'toServer',
    strike: (scene) => (throttle(scene) ? 0 : null),
  },

  /** The user gives up a watch that nothing would ever spend, and the server throttles the next requests. */
  'unwatch-throttled': {
    disturbs: 'victim',
    recordedAs: 'throttled',
    strike(scene) {
      const { world, victim } = scene;
      const { zk, machine } = victim;
      if (!zk) return null;
      const path = world.random.pick([BULK, '/missing']);
      const isWatchedAgain = world.chance(0.6);
      const watchOnce = async (beforeAbort: () => void): Promise<void> => {
        const read = world.random.pick(['exists', 'getData', 'getChildren'] as const);
        const controller = new AbortController();
        await zk[read](path, { watch: ignore, watchSignal: controller.signal }).catch(ignore);
        beforeAbort();
        controller.abort();
      };
      const run = async (): Promise<void> => {
        await watchOnce(() => throttle(scene));
        if (isWatchedAgain) await watchOnce(ignore);
      };
      victim.unawaited.push(machine.sleep(0).then(run));
      return 0;
    },
  },

  /** The socket takes nothing more, and the user's own calls pile up in front of the recipes'. */
  'backlog-full': {
    disturbs: 'victim',
    weight: 3,
    strike(scene) {
      const { world, victim } = scene;
      const { route, loop } = victim.machine;
      route.sendBufferBytes = 0;
      loop.postFirst(() => {
        const { zk } = victim;
        zk?.exists(LEDGER).catch(ignore);
        victim.machine.afterTurn(() => {
          for (let calls = world.random.int(8); calls > 0; calls--) {
            (world.chance(0.8) ? zk?.getData(LEDGER) : zk?.setData(LEDGER, null))?.catch(ignore);
          }
        });
      });
      return hold(scene, [route.toServer], world.chance(0.8) ? world.between(2, 40) : anyLength(world));
    },
  },
};
