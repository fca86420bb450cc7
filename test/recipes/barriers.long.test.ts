import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Barrier, DoubleBarrier, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import {
  childrenOf,
  failureOf,
  freshPath,
  quiet,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';
import { crash, withEachRequestCut } from './cuts.js';

const rig = useServer();
const isMulti = ({ direction, opcode }) => direction === 'toServer' && opcode === Op.multi;

describe('a Barrier', () => {
  test('holds its waiters while it is set, round after round, and outlives its setter', async () => {
    const path = `${freshPath()}/gates/deploy`;
    const zk = await rig.connect();
    const gate = new Barrier(zk, path);
    await gate.wait();
    for (let round = 0; round < 3; round++) {
      const setter = await rig.connect();
      await Promise.all([new Barrier(setter, path).set(), gate.set()]);
      await setter.close();
      const waiting = track(gate.wait());
      await settle(zk);
      await zk.setData(path, 'a note');
      await settle(zk);
      expect(waiting.state).toBe('pending');
      await Promise.all([gate.remove(), gate.remove(), waiting]);
    }
  });

  test('lets a waiter through if it is removed and set again right behind the call', async () => {
    const path = freshPath();
    const zk = await rig.connect();
    const gate = new Barrier(zk, path);
    await gate.set();
    const waiting = gate.wait();
    await zk.multi([
      { op: 'delete', path },
      { op: 'create', path },
    ]);
    await expect(waiting).resolves.toBeUndefined();
  });

  test('lets a waiter through that was away while it was removed and set again', async () => {
    const path = freshPath();
    const gate = new Barrier(await rig.connect(), path);
    const { zk, proxy } = await rig.connectProxied();
    await gate.set();
    const waiting = track(new Barrier(zk, path).wait());
    await settle(zk);
    await proxy.expireSession();
    await quiet(zk);
    expect(waiting.state).toBe('pending');
    await quiet(zk);
    proxy.hold('toClient');
    await gate.remove();
    await gate.set();
    proxy.release('toClient');
    await waiting;
  });

  test('is not set again by a set whose reply was lost, after someone has removed it', async () => {
    const path = freshPath();
    const other = await rig.connect();
    const { zk, proxy } = await rig.connectProxied();
    await new Barrier(zk, path).remove();
    const applied = proxy.holdFrom(({ direction, opcode }) => direction === 'toClient' && opcode === Op.multi);
    const setting = new Barrier(zk, path).set();
    await applied;
    await other.delete(path);
    proxy.cut();
    proxy.release('toClient');
    await setting;
    expect(await other.exists(path)).toBeNull();
  });

  test('works whichever request is cut', async () => {
    const other = await rig.connect();
    await withEachRequestCut(rig, async (zk) => {
      const path = `${freshPath()}/gate`;
      const gate = new Barrier(zk, path);
      await gate.set();
      expect(await other.exists(path)).not.toBeNull();
      await Promise.all([gate.wait(), gate.remove()]);
      expect(await other.exists(path)).toBeNull();
    });
  });

  test('ends a wait on its signal, and on close', async () => {
    const zk = await rig.connect();
    const gate = new Barrier(zk, freshPath());
    await gate.set();
    const stop = new AbortController();
    const waits = [gate.wait({ signal: stop.signal }), gate.wait()].map(failureOf);
    await settle(zk);
    stop.abort('enough');
    expect(await waits[0]).toBe('enough');
    await zk.close();
    expect([(await waits[1]).code, (await failureOf(gate.wait())).code]).toEqual(['CLOSED', 'CLOSED']);
  });
});

describe('a DoubleBarrier', () => {
  /** Each member does the rounds as fast as it can, and checks that it passes neither end before all have come to it. */
  async function doRounds(clients, path, rounds) {
    const [entering, leaving] = [Array(rounds).fill(0), Array(rounds).fill(0)];
    await Promise.all(
      clients.map(async (zk) => {
        const member = new DoubleBarrier(zk, path, clients.length);
        for (let round = 0; round < rounds; round++) {
          entering[round]++;
          await member.enter();
          expect(entering[round]).toBe(clients.length);
          leaving[round]++;
          await member.leave();
          expect(leaving[round]).toBe(clients.length);
        }
      }),
    );
  }

  test('keeps members in step, round after round on one path, and leaves nothing behind', async () => {
    const path = freshPath();
    const clients = await Promise.all([0, 1, 2].map(() => rig.connect()));
    await doRounds([...clients, clients[0]], path, 25);
    expect(await childrenOf(clients[0], path)).toEqual([]);
    await doRounds([clients[0]], path, 2);
  });

  test('keeps them in step whichever request is cut', async () => {
    const other = await rig.connect();
    await withEachRequestCut(rig, async (zk) => {
      const path = freshPath();
      await doRounds([zk, other, other], path, 2);
      await untilChildren(other, path, 0);
    });
  }, 180_000);

  test('does not count a member that gave up or crashed, nor a ready from an earlier round', async () => {
    const path = freshPath();
    const zk = await rig.connect();
    await zk.create(`${path}/ready`, null, { parents: true });
    const [first, second, quitter] = [0, 1, 2].map(() => new DoubleBarrier(zk, path, 2));
    const stop = new AbortController();
    const quitting = failureOf(quitter.enter({ signal: stop.signal }));
    await untilChildren(zk, path, 2);
    await settle(zk);
    stop.abort('enough');
    expect(await quitting).toBe('enough');
    await quitter.leave();
    const doomed = await rig.connectProxied();
    track(new DoubleBarrier(doomed.zk, path, 2).enter());
    await untilChildren(zk, path, 2);
    await crash(doomed);

    const entering = track(first.enter());
    await untilChildren(zk, path, 2);
    await settle(zk);
    expect(entering.state).toBe('pending');
    await expect(first.enter()).rejects.toThrow(TypeError);
    await Promise.all([entering, second.enter()]);
    await Promise.all([first.leave(), second.leave()]);
    expect(await childrenOf(zk, path)).toEqual([]);
  });

  test('does not open on a count that a member has left since', async () => {
    const path = freshPath();
    const other = await rig.connect();
    const { zk, proxy } = await rig.connectProxied();
    const stop = new AbortController();
    const quitting = failureOf(new DoubleBarrier(other, path, 2).enter({ signal: stop.signal }));
    await untilChildren(other, path, 1);
    await settle(other);
    const opening = proxy.holdFrom((frame) => isMulti(frame) && frame.path === path);
    const entering = track(new DoubleBarrier(zk, path, 2).enter());
    await opening;
    stop.abort();
    await quitting;
    proxy.release('toServer');
    await settle(zk);
    expect([entering.state, await other.exists(`${path}/ready`)]).toEqual(['pending', null]);
  });

  test('counts a waiter again after an expiry, and lets it in if it was counted before one', async () => {
    const path = freshPath();
    const other = await rig.connect();
    const { zk, proxy } = await rig.connectProxied();
    const [member, partner] = [new DoubleBarrier(zk, path, 2), new DoubleBarrier(other, path, 2)];
    const entering = member.enter();
    await untilChildren(other, path, 1);
    await settle(zk);
    await proxy.expireSession();
    await quiet(zk);
    await untilChildren(other, path, 1);
    await quiet(zk);

    proxy.silence();
    await partner.enter();
    await proxy.expireSession();
    await partner.leave();
    await proxy.heal();
    proxy.cut();
    await entering;
    expect(await childrenOf(other, path)).toEqual([]);
    await member.leave();
  });

  test('takes a member whose session expires inside for one that has left', async () => {
    const path = freshPath();
    const other = await rig.connect();
    const { zk, proxy } = await rig.connectProxied();
    const [member, partner] = [new DoubleBarrier(zk, path, 2), new DoubleBarrier(other, path, 2)];
    await Promise.all([member.enter(), partner.enter()]);
    const leaving = track(partner.leave());
    await settle(other);
    expect(leaving.state).toBe('pending');
    await proxy.expireSession();
    await leaving;
    const next = track(partner.enter());
    await quiet(zk);
    await member.leave();
    expect(next.state).toBe('pending');
    await Promise.all([member.enter(), next]);
  });

  test('no longer counts once an enter has rejected that was aborted with its create on the way', async () => {
    const path = freshPath();
    const other = await rig.connect();
    await other.create(path);
    const { zk, proxy } = await rig.connectProxied();
    const stop = new AbortController();
    const creating = proxy.holdFrom(({ direction, opcode }) => direction === 'toClient' && opcode === Op.create2);
    const quitting = failureOf(new DoubleBarrier(zk, path, 2).enter({ signal: stop.signal }));
    const call = track(quitting);
    await creating;
    stop.abort('enough');
    expect(await childrenOf(other, path)).toHaveLength(1);
    expect(call.state).toBe('pending');
    proxy.release('toClient');
    expect(await quitting).toBe('enough');
    expect(await childrenOf(other, path)).toEqual([]);
  });

  test('rejects an aborted enter while the delete of its former node is being refused', async () => {
    const path = freshPath();
    const zk = await rig.connect();
    const acl = [{ perms: Permission.ALL & ~Permission.DELETE, scheme: 'world', id: 'anyone' }];
    await zk.create(path, null, { acl });
    const member = new DoubleBarrier(zk, path, 2);
    const [first, second] = [new AbortController(), new AbortController()];
    const entering = failureOf(member.enter({ signal: first.signal }));
    await untilChildren(zk, path, 1);
    await settle(zk);
    first.abort('enough');
    expect(await entering).toBe('enough');
    const again = failureOf(member.enter({ signal: second.signal }));
    second.abort('enough again');
    expect(await again).toBe('enough again');
  });

  test('lets a latecomer join a full round, and does not wait for one that came too late', async () => {
    const path = freshPath();
    const zk = await rig.connect();
    const members = [0, 1, 2, 3].map(() => new DoubleBarrier(zk, path, 3));
    await Promise.all(members.slice(0, 3).map((member) => member.enter()));
    await members[3].enter();
    const stop = new AbortController();
    const gone = members.slice(0, 3).map((member) => failureOf(member.leave({ signal: stop.signal })));
    await settle(zk);
    stop.abort('enough');
    expect(await Promise.all(gone)).toEqual(['enough', 'enough', 'enough']);

    const late = track(members[0].enter());
    await until('the latecomer', async () => (await childrenOf(zk, path)).length === 3);
    await members[3].leave();
    expect(late.state).toBe('pending');
  });

  test('ends both waits on close, and refuses a size that is none', async () => {
    const zk = await rig.connect();
    const path = freshPath();
    const pair = [new DoubleBarrier(zk, path, 2), new DoubleBarrier(zk, path, 2)];
    await Promise.all(pair.map((member) => member.enter()));
    const waits = [pair[0].leave(), new DoubleBarrier(zk, freshPath(), 2).enter()].map(failureOf);
    await settle(zk);
    await zk.close();
    expect((await Promise.all(waits)).map(({ code }) => code)).toEqual(['CLOSED', 'CLOSED']);
    expect(() => new DoubleBarrier(zk, path, 0)).toThrow(RangeError);
    expect(() => new DoubleBarrier(zk, path, '3')).toThrow(TypeError);
  });
});
