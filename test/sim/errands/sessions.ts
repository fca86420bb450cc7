// What a session does at its turning points: a move, a resume, an expiry and a close.
import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { Lock, OwnerLock, type ZooKeeper } from '../../../src/index.js';
import { BULK } from '../roots.js';
import { codeOf, T } from '../world.js';
import type { Errand } from './kit.js';

export const SESSION_ERRANDS: Record<string, Errand> = {
  /** A holder tries one other connection, whether the silence began before its probe or with it. */
  async 'one-vain-move'(kit) {
    const { zk, client, world } = kit;
    let moves = 0;
    zk.on('state', (state) => state === 'connected' && moves++);
    await using _ = await new Lock(zk, '/e/a').acquire();
    await kit.pause(world.between(100, T / 4));
    client.mayReconnect = true;
    client.machine.route.toClient.delayMs += T / 5;
    const reads = [];
    for (let count = 0; count < 40; count++) {
      reads.push(zk.exists('/e').catch(codeOf));
      await kit.pause(T / 20);
    }
    client.machine.route.toClient.delayMs -= T / 5;
    await Promise.all(reads);
    assert.ok(moves <= 1, `it moved ${moves} times`);
    // The lease is proven anew before the run's last caller comes.
    await kit.pause(2 * T);
  },

  /** Small replies widen the window, and large ones then keep the holder's pings waiting, before any proof is due. */
  async 'swollen-replies'(kit) {
    const { client, world } = kit;
    kit.hideConfig();
    await using zk = await kit.connect({ tickTimeMs: undefined });
    await using grant = await new Lock(zk, '/e/a').acquire();
    await kit.pause(world.chance(0.7) ? 0 : world.between(0, T));
    client.mayReconnect = true;
    client.machine.route.toClient.bytesPerMs = 250;
    for (let count = 3 + world.random.int(3); count > 0; count--) await zk.getData('/e');
    await Promise.all(Array.from({ length: 50 }, () => zk.getData(BULK)));
    assert.ok(grant.held);
  },

  /** A lingering lock asks for the lease between two connections. That must not cost the next one, or a removal is lost. */
  async 'slow-resume-after-stall'(kit) {
    const { zk, client, world } = kit;
    const { route, loop } = client.machine;
    const other = await new Lock(zk, '/e/a').acquire();
    const owned = await new OwnerLock(zk, '/e/o', { owner: 'me' }).acquire();
    const lock = new Lock(zk, '/e/l', { linger: { idleMs: 2 * T } });
    await lock.withLock(() => kit.pause(world.between(100, T / 4)));
    client.mayReconnect = true;
    const stallMs = world.between(0.4, 0.6) * T;
    route.toClient.heldUntil = world.clock.now + stallMs + 20;
    loop.pause(stallMs);
    await kit.pause(stallMs + 5);
    const turn = lock.acquire();
    route.socket?.cut();
    route.toClient.delayMs += T / 5;
    await kit.pause(20);
    await owned.release();
    await kit.pause(T / 2);
    route.toClient.delayMs -= T / 5;
    await Promise.all([(await turn).release(), other.release()]);
    await kit.pause(3 * T);
    assert.equal(kit.node('/e/o'), undefined);
  },

  /** However often the list of servers is renewed, rounds of attempts end, and with them a session that cannot go on. */
  async 'renewed-servers'(kit) {
    let zk: ZooKeeper | undefined;
    const auth = (): [] => {
      void zk?.setServers('10.0.0.1:1');
      return [];
    };
    zk = await kit.connect({ auth });
    const expiry = new Promise((resolve) => zk.once('expired', () => resolve('expired')));
    await kit.cutOff(2 * T);
    assert.equal(await Promise.race([expiry, kit.pause(1.9 * T)]), 'expired');
    await zk.close();
    await kit.pause(2 * T);
  },

  /** No listener can write in the next session before the program has heard of the expiry. */
  async 'expiry-comes-first'(kit) {
    const { zk } = kit;
    const heard: string[] = [];
    zk.on('expired', () => heard.push('client'));
    await zk.exists('/e', { watch: () => heard.push('watch') });
    await kit.expire(zk);
    await kit.pause(T);
    assert.deepEqual(heard, ['client', 'watch']);
  },

  async 'closed-watch'(kit) {
    const zk = await kit.connect();
    const { signal } = new AbortController();
    await zk.exists('/e', { watch: () => assert.fail('a watch was called by a close'), watchSignal: signal });
    await zk.close();
    assert.deepEqual(getEventListeners(signal, 'abort'), []);
  },
};
