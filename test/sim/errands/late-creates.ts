// A write that is applied long after it was given up, and then a second fault. The operator plays the late request.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { linkOf } from '../../../src/client/link.js';
import { Lock, OwnerLock, register, type ZooKeeper } from '../../../src/index.js';
import { entry, multi } from '../../../src/protocol/multi.js';
import { create, create2, getChildren, getChildren2, remove } from '../../../src/protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL } from '../../../src/protocol/records.js';
import type { Session, Write } from '../model/tree.js';
import type { Socket } from '../network.js';
import type { Client } from '../world.js';
import type { Errand, Kit } from './kit.js';

/** A client that cannot read the configuration must allow for late writes. */
async function hideConfig(kit: Kit): Promise<void> {
  kit.hideConfig();
  await kit.create('/e');
  await kit.cutOff(0);
  await kit.pause(200);
}

/** Resolves as the first client sends such a request, which is lost with all behind it. The link is cut soon after. */
function loseNext({ client, world }: Kit, opcode: number): Promise<void> {
  const { route } = client.machine;
  client.mayReconnect = true;
  return new Promise((resolve) => {
    route.onFrame = (direction, sent): void => {
      const { socket } = route;
      if (direction !== 'toServer' || sent !== opcode) return;
      route.onFrame = undefined;
      socket?.sever('toServer');
      world.clock.after(10, () => socket?.cut());
      world.later(0, resolve);
    };
  });
}

/** The first client's next write to `path` gets no further than its server, and the link is cut. The result delivers it. */
function strandNext({ client, world }: Kit, path: string): () => void {
  const socket = client.machine.route.socket as Socket;
  const { server } = socket;
  const submit = server.submit.bind(server);
  let stranded: Write | undefined;
  server.submit = (write, done): void => {
    const { ops = [{ body: write.request }] } = (write.request ?? {}) as { ops?: { body: unknown }[] };
    if (stranded || !ops.some(({ body }) => (body as { path?: string })?.path === world.chroot + path))
      submit(write, done);
    else {
      stranded = write;
      socket.cut();
    }
  };
  return (): void => {
    assert.ok(stranded);
    world.ensemble.submit(stranded.session, stranded.opcode, stranded.request);
  };
}

/** Makes ephemeral nodes in the first client's session, with one transaction that may first delete another. */
function arrive({ world, zk }: Kit, nodes: Record<string, string>, replaced?: string): void {
  const fields = { acl: OPEN_ACL, flags: CreateMode.EPHEMERAL };
  const ops = Object.entries(nodes).map(([path, data]) =>
    entry(create, { path: world.chroot + path, data: Buffer.from(data), ...fields }),
  );
  if (replaced) ops.unshift(entry(remove, { path: world.chroot + replaced, version: ANY_VERSION }));
  world.ensemble.submit(world.ensemble.find(zk.sessionId) as Session, multi.opcode, { ops });
}

/** Gives up an acquire of /e/o as `first`, whose create is lost and then arrives. */
async function leaveLateOwner(kit: Kit): Promise<void> {
  const { zk } = kit;
  await hideConfig(kit);
  const lost = loseNext(kit, multi.opcode);
  await assert.rejects(new OwnerLock(zk, '/e/o', { owner: 'first' }).acquire({ timeoutMs: 5 }), {
    code: 'LOCK_TIMEOUT',
  });
  await lost.then(() => kit.pause(200));
  const hash = createHash('sha256').update('first').digest('hex').slice(0, 16);
  arrive(kit, { '/e/o': 'first', [`/e/o.owner-${zk.sessionId.toString(16).padStart(16, '0')}-${hash}`]: '' });
}

export const LATE_CREATE_ERRANDS: Record<string, Errand> = {
  /** The next create is unanswered while the late node is being removed, and must not be granted that node. */
  async 'late-owner'(kit) {
    const { zk, world } = kit;
    await leaveLateOwner(kit);
    await loseNext(kit, getChildren2.opcode);
    const owner = world.random.pick(['first', 'second']);
    await using grant = await new OwnerLock(zk, '/e/o', { owner }).acquire();
    await kit.pause(1500);
    assert.deepEqual(
      [grant.held, kit.node('/e/o')?.stat.czxid, `${kit.node('/e/o')?.data}`],
      [true, grant.token, owner],
    );
  },

  /** A second removal of the late node would let a quick rival in, whose node the first would then delete. */
  async 'late-owner-and-rival'(kit) {
    const { zk, other, world } = kit;
    await leaveLateOwner(kit);
    (world.clients[1] as Client).machine.route.latencyMs = 0.1;
    await kit.pause(10);
    const takeTurn = (client: ZooKeeper, owner: string): Promise<void> =>
      new OwnerLock(client, '/e/o', { owner }).withLock(async (grant) => {
        await kit.pause(300);
        assert.deepEqual([grant.held, kit.node('/e/o')?.stat.czxid], [true, grant.token]);
      });
    const theirs = takeTurn(other, 'rival');
    await kit.pause(20);
    void loseNext(kit, multi.opcode);
    await Promise.all([theirs, takeTurn(zk, world.random.pick(['first', 'second', 'second']))]);
    assert.deepEqual(kit.children('/e'), []);
  },

  /** With one hop, a create that was not found cannot come later. So its directory needs no lookout. */
  async 'abandoned-registration'(kit) {
    const { zk } = kit;
    await kit.create('/e');
    const { lease } = linkOf(zk);
    const hadTwoHops = lease.hasTwoHops;
    const stop = new AbortController();
    zk.on('state', () => stop.abort());
    void loseNext(kit, create2.opcode);
    await assert.rejects(register(zk, '/e/me', null, { signal: stop.signal }), { name: 'AbortError' });
    await kit.pause(300);
    const requests = kit.recordRequests();
    await kit.create('/e/you');
    await kit.pause(1500);
    assert.equal(requests.includes(getChildren.opcode), hadTwoHops || lease.hasTwoHops);
  },

  /** An update or a delete arrives after another session has taken the path over. */
  async 'late-write-to-successor'(kit) {
    await hideConfig(kit);
    const me = await register(kit.zk, '/e/me', 'first');
    const deliver = strandNext(kit, '/e/me');
    if (kit.world.chance(0.5)) await me.update('second');
    await me.close();
    await using _ = await register(kit.other, '/e/me', 'theirs');
    const czxid = kit.node('/e/me')?.stat.czxid;
    deliver();
    await kit.pause();
    assert.deepEqual([kit.node('/e/me')?.stat.czxid, `${kit.node('/e/me')?.data}`], [czxid, 'theirs']);
  },

  /** Another lock has made the directory as a container. If it is swept, the next holder's node has the same name. */
  async 'late-delete-to-namesake'(kit) {
    // Otherwise only the next connection has two hops, as after a move to an observer that the voters do not list.
    if (kit.world.chance(0.5)) await hideConfig(kit);
    const neighbour = await new OwnerLock(kit.other, '/e/d/x', { owner: 'neighbour' }).acquire();
    const first = await new Lock(kit.zk, '/e/d', { key: 'k' }).acquire();
    await neighbour.release();
    // A lock that was free has no watch at first.
    if (kit.world.chance(0.5)) await kit.pause();
    const deliver = strandNext(kit, first.path);
    kit.hideConfig();
    kit.client.mayReconnect = true;
    await first.release();
    await kit.pause(500);
    if (kit.children('/e/d').length === 0) await kit.delete('/e/d');
    const theirs = new Lock(kit.other, '/e/d', { key: 'k' });
    let next = await theirs.acquire();
    while (next.path < first.path) next = await next.release().then(() => theirs.acquire());
    deliver();
    await kit.pause();
    assert.deepEqual([next.held, kit.node(next.path)?.stat.czxid], [true, next.token]);
    await next.release();
  },

  /** The late node has the data of its time. */
  async 'late-registration'(kit) {
    await hideConfig(kit);
    void loseNext(kit, create2.opcode);
    await using me = await register(kit.zk, '/e/me', 'old');
    await me.update('new');
    arrive(kit, { '/e/me': 'old' }, '/e/me');
    await kit.pause(200);
    assert.equal(`${kit.node('/e/me')?.data}`, 'new');
  },
};
