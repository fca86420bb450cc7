import { expect, onTestFinished, test } from 'vitest';
import { Lock, Shards } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import {
  aborted,
  childrenOf,
  failureOf,
  freshPath,
  settle,
  track,
  untilChildren,
  useServer,
} from '../support/fixture.js';
import { withEachRequestCut } from './cuts.js';

const rig = useServer();

/** Members on one path, and a record of every term of work, which notes any that begins while another's grant is held. */
function makeFleet() {
  const path = freshPath('shards');
  const terms = [];
  const overlaps = [];
  const members = new Set([]);
  onTestFinished(() => void expect(overlaps).toEqual([]));
  const current = () => terms.filter(({ grant }) => grant.held);

  function join(zk, shards, work = (_shard, grant) => aborted(grant.signal)) {
    const stop = new AbortController();
    const identity = `member-${freshPath()}`;
    const member = {
      identity,
      shards: typeof shards === 'number' ? Array.from({ length: shards }, (_, index) => `${index}`) : shards,
      held: () => current().flatMap((term) => (term.member === member ? [term.shard] : [])),
      running: undefined,
      async leave() {
        stop.abort('leaving');
        await expect(member.running).rejects.toBe('leaving');
      },
    };
    const noteAndWork = (shard, grant) => {
      if (current().some((term) => term.shard === shard)) overlaps.push(shard);
      terms.push({ shard, grant, member });
      return work(shard, grant);
    };
    members.add(member);
    const running = new Shards(zk, path, shards, { identity }).run(noteAndWork, { signal: stop.signal });
    member.running = track(running.finally(() => members.delete(member)));
    return member;
  }

  /** Every named shard is held, nobody waits for one, and members that name the same differ by at most one. */
  const settled = (zk, live = [...members]) =>
    until('the fleet to settle', async () => {
      await settle(zk);
      const named = [...new Set(live.flatMap(({ shards }) => shards))];
      const queues = await Promise.all(named.map((shard) => childrenOf(zk, `${path}/locks/${shard}`)));
      const isEven = (a) =>
        live.every((b) => `${a.shards}` !== `${b.shards}` || a.held().length <= b.held().length + 1);
      return (
        (await childrenOf(zk, `${path}/members`)).length === live.length &&
        queues.every(({ length }) => length === 1) &&
        live.flatMap((member) => member.held()).length === named.length &&
        live.every(isEven)
      );
    });
  return { path, terms, join, settled };
}

const loads = (...members) => members.map((member) => member.held().length).sort();

test('members share the shards evenly, and a join or a leave interrupts only the shards that move', async () => {
  const fleet = makeFleet();
  const clients = await Promise.all([0, 1, 2, 3].map(() => rig.connect()));
  const [zk] = clients;
  const first = clients.slice(0, 3).map((each) => fleet.join(each, 64));
  await fleet.settled(zk);
  expect(loads(...first)).toEqual([21, 21, 22]);

  const change = async (act) => {
    const before = fleet.terms.filter(({ grant }) => grant.held);
    const seen = fleet.terms.length;
    await act();
    await fleet.settled(zk);
    const moves = fleet.terms.slice(seen);
    const interrupted = before.filter(({ grant }) => !grant.held);
    expect(moves.map(({ shard }) => shard).sort()).toEqual(interrupted.map(({ shard }) => shard).sort());
    for (const { shard, member } of interrupted) expect(member.held()).not.toContain(shard);
    expect(moves.length).toBeLessThan(40);
  };
  let fourth = null;
  await change(() => {
    fourth = fleet.join(clients[3], 64);
  });
  expect(loads(...first, fourth)).toEqual([16, 16, 16, 16]);
  await change(() => first[1].leave());
  expect(await clients[1].getEphemerals(fleet.path)).toEqual([]);

  const owners = await new Shards(zk, fleet.path, 65).owners();
  for (const member of [first[0], first[2], fourth]) {
    expect(
      [...owners].flatMap(([shard, owner]) => (owner?.identity === member.identity ? [shard] : [])).sort(),
    ).toEqual(member.held().sort());
  }
  expect(owners.get('64')).toBeNull();
});

test('a member stores its identity and shards, and each shard is an ordinary lock', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const member = fleet.join(zk, ['b', 'a', 'b']);
  await fleet.settled(zk);
  const [name] = await zk.getChildren(`${fleet.path}/members`);
  expect(name).toMatch(/^[0-9a-f-]{36}$/);
  const { data } = await zk.getData(`${fleet.path}/members/${name}`);
  expect(`${data}`).toBe(`{"identity":"${member.identity}","shards":["a","b"]}`);
  expect(await zk.getChildren(`${fleet.path}/locks/a`)).toEqual([expect.stringMatching(/^_c_.{36}-lock-\d{10}$/)]);
});

test.each(['its signal', 'closing its client'])(
  'in a deploy where each member is stopped by %s, the new owner sees the old one’s last commit',
  async (how) => {
    const fleet = makeFleet();
    const zk = await rig.connect();
    const lastWritten = new Map();
    const stale = [];
    const start = async () => {
      const client = await rig.connect();
      const member = fleet.join(client, 8, async (shard, grant) => {
        const checkpoint = `${fleet.path}/checkpoints/${shard}`;
        const seen = Number((await client.getData(checkpoint)).data);
        if (seen !== (lastWritten.get(shard) ?? 0)) stale.push(shard);
        await aborted(grant.signal);
        // Long enough for a successor that did not wait to have read the checkpoint.
        await settle(client);
        lastWritten.set(shard, seen + 1);
        await grant.commit([{ op: 'setData', path: checkpoint, data: `${seen + 1}` }]);
      });
      await fleet.settled(zk);
      return { client, member };
    };
    for (let shard = 0; shard < 8; shard++)
      await zk.create(`${fleet.path}/checkpoints/${shard}`, '0', { parents: true });
    for (const { client, member } of [await start(), await start()]) {
      await start();
      if (how === 'its signal') await member.leave();
      else {
        await client.close();
        expect((await failureOf(member.running)).code).toBe('CLOSED');
      }
      await fleet.settled(zk);
    }
    expect(stale).toEqual([]);
    expect(lastWritten.size).toBe(8);
  },
);

test('a shard moves only once its work has ended, and its successor waits in the queue meanwhile', async () => {
  const fleet = makeFleet();
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const finish = new AbortController();
  const slow = fleet.join(zk, ['only'], () => aborted(finish.signal));
  await fleet.settled(zk);
  const leaving = track(slow.leave());
  const next = fleet.join(other, ['only']);
  await untilChildren(zk, `${fleet.path}/locks/only`, 2);
  await settle(zk, other);
  expect([leaving.state, next.held()]).toEqual(['pending', []]);
  finish.abort();
  await leaving;
  await until('the successor', () => next.held().length === 1);
});

test('work goes on while its successor has not come, and is never interrupted if that one goes again', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const member = fleet.join(zk, 8);
  await fleet.settled(zk);
  const { path } = await zk.create(`${fleet.path}/members/stalled`, '{"shards":8}', { ephemeral: true });
  await settle(zk);
  expect(member.held()).toHaveLength(8);
  await zk.delete(path);
  await settle(zk);
  // A handover that was called off no longer answers to the queue.
  const rivals = member.shards.map((shard) => track(new Lock(zk, `${fleet.path}/locks/${shard}`).acquire()));
  await untilChildren(zk, `${fleet.path}/locks/7`, 2);
  await settle(zk);
  expect([member.held().length, fleet.terms.length]).toEqual([8, 8]);
  await member.leave();
  await Promise.all(rivals);
});

test('a member that leaves stops at once where nobody will follow, and soon where nobody does', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const member = fleet.join(zk, ['own', 'shared']);
  await fleet.settled(zk);
  await zk.create(`${fleet.path}/members/stalled`, '{"shards":["shared"]}', { ephemeral: true });
  await settle(zk);
  const leaving = member.leave();
  await aborted(fleet.terms.find(({ shard }) => shard === 'own').grant.signal);
  expect(member.held()).toEqual(['shared']);
  await leaving;
  expect(await zk.getEphemerals(`${fleet.path}/locks`)).toEqual([]);
});

test('a crashed member’s shards are taken up when its session expires, and not before', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const doomed = await rig.connectProxied({ sessionTimeoutMs: 4000 });
  const [survivor] = [fleet.join(zk, 16), fleet.join(doomed.zk, 16)];
  await fleet.settled(zk);
  // Not `stop`, which frees the port for another test's server, where this client would then take every shard.
  doomed.proxy.refuse();
  await settle(zk);
  expect(survivor.held()).toHaveLength(8);
  await fleet.settled(zk, [survivor]);
  expect(survivor.held()).toHaveLength(16);
});

test('a member whose session expires joins again, and a deleted lock node is made again', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const { zk: client, proxy } = await rig.connectProxied();
  const member = fleet.join(client, 6);
  await fleet.settled(zk);
  const lost = [...fleet.terms];
  await proxy.expireSession();
  await Promise.all(lost.map(({ grant }) => aborted(grant.signal)));
  await fleet.settled(zk);
  const { grant } = fleet.terms.at(-1);
  await zk.delete(grant.path);
  await aborted(grant.signal);
  await fleet.settled(zk);
  expect([member.held().length, member.running.state]).toEqual([6, 'pending']);
});

test('while members name different shards, each shard has an owner that names it', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const members = [8, 8, 12, ['3', 'extra']].map((shards) => fleet.join(zk, shards));
  await fleet.settled(zk);
  for (const { held, shards } of members) expect(shards).toEqual(expect.arrayContaining(held()));
  expect(members[2].held()).toEqual(expect.arrayContaining(['8', '9', '10', '11']));
  await members[2].leave();
  await fleet.settled(zk);
  expect(members.flatMap(({ held }) => held())).toHaveLength(9);
});

test('nodes that are no members get no shards', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  await zk.create(`${fleet.path}/members/left-by-hand`, '{"shards":8}', { parents: true });
  for (const [name, data] of Object.entries({ text: 'hello', empty: null, huge: '{"shards":1e12}' })) {
    await zk.create(`${fleet.path}/members/${name}`, data, { ephemeral: true });
  }
  const member = fleet.join(zk, 8);
  await until('all the shards', () => member.held().length === 8);
});

test('work that returns early keeps its shard, and is not called again', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const member = fleet.join(zk, 4, () => undefined);
  await fleet.settled(zk);
  await settle(zk);
  expect([fleet.terms.length, member.held().length]).toEqual([4, 4]);
  await member.leave();
  expect(await zk.getEphemerals(fleet.path)).toEqual([]);
});

test('work that throws ends the run with its error, once the other shards have drained', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  const [fault, error] = [new AbortController(), new Error('a bad message')];
  const drained = [];
  const member = fleet.join(zk, 4, async (shard, grant) => {
    if (shard === '2') throw await aborted(fault.signal);
    await aborted(grant.signal);
    await zk.ping();
    drained.push(shard);
    throw new Error('an error after the abort, which is ignored');
  });
  await fleet.settled(zk);
  fault.abort(error);
  await expect(member.running).rejects.toBe(error);
  expect(drained.sort()).toEqual(['0', '1', '3']);
  expect(await zk.getEphemerals(fleet.path)).toEqual([]);
});

test('a member with no shards ends with its client', async () => {
  const fleet = makeFleet();
  const clients = [await rig.connect(), await rig.connect()];
  const members = clients.map((zk) => fleet.join(zk, 1));
  await fleet.settled(clients[0]);
  const idle = members.findIndex((member) => member.held().length === 0);
  await clients[idle].close();
  expect((await failureOf(members[idle].running)).code).toBe('CLOSED');
});

test('whichever request is cut, a member gets its share and leaves nothing behind', async () => {
  const other = await rig.connect();
  await withEachRequestCut(rig, async (zk) => {
    const fleet = makeFleet();
    const [staying, member] = [fleet.join(other, 2), fleet.join(zk, 2)];
    await fleet.settled(other);
    await member.leave();
    await fleet.settled(other);
    await staying.leave();
  });
}, 180_000);

test('an abort at any request leaves nothing behind', async () => {
  const { zk, proxy } = await rig.connectProxied();
  for (let frames = 0; frames < 24; frames++) {
    const fleet = makeFleet();
    let seen = 0;
    const moment = proxy.nextFrame(() => seen++ === frames);
    const member = fleet.join(zk, 3);
    await Promise.race([
      moment,
      until('every shard', () => member.held().length === 3 || member.running.state !== 'pending'),
    ]);
    await member.leave();
    await until('its nodes to go', async () => (await zk.getEphemerals(`${fleet.path}/`)).length === 0);
    proxy.disarm();
  }
});

test('work whose commit finds its lock node gone is called again, however soon that is', async () => {
  const fleet = makeFleet();
  const [zk, other] = [await rig.connect(), await rig.connect()];
  await zk.commit([]);
  const member = fleet.join(zk, 1, async (_shard, grant) => {
    if (fleet.terms.length > 5) return;
    await other.delete(grant.path);
    await grant.commit([]);
  });
  await until('a sixth term', () => fleet.terms.length === 6 || member.running.state !== 'pending');
  expect(member.running.state).toBe('pending');
});

test('a member goes on using its connection while it works out the largest of assignments', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect();
  await zk.ensure(`${fleet.path}/members`);
  const other = (_, index) => ({
    op: 'create',
    path: `${fleet.path}/members/${index}`,
    data: '{"shards":100000}',
    ephemeral: true,
  });
  await zk.multi(Array.from({ length: 100 }, other));
  const grant = await new Lock(zk, freshPath()).acquire();
  const member = fleet.join(zk, ['mine']);
  let turns = 0;
  for (; member.held().length === 0; turns++) await zk.ping();
  // Registering and taking the lock are fewer than twenty round trips.
  expect([turns > 30, grant.held]).toEqual([true, true]);
});

test('more shards than a session can hold, or names than a node can, is an error that says so', async () => {
  const fleet = makeFleet();
  const zk = await rig.connect({ maxRequestBytes: 4096 });
  const full = await failureOf(fleet.join(zk, 500).running);
  expect([full.code, full.path]).toEqual(['SESSION_FULL', fleet.path]);
  expect(full.message).toContain('share of the 500 shards is more locks than its session can hold');
  await until('its nodes to go', async () => (await zk.getEphemerals(fleet.path)).length === 0);

  const names = Array.from({ length: 500 }, (_, index) => `tenant-${index}`);
  const large = await failureOf(fleet.join(zk, names).running);
  expect(large.code).toBe('REQUEST_TOO_LARGE');
  expect(large.message).toContain('the names of these 500 shards do not fit in one node');
});

test('shards that cannot be are refused at once', async () => {
  const zk = await rig.connect();
  const make = (shards) => () => new Shards(zk, '/refused', shards);
  for (const shards of [0, 1.5, Number.NaN, 100_001, []]) expect(make(shards)).toThrow(RangeError);
  for (const shards of ['64', undefined, [1, 2], new Set(['a'])]) expect(make(shards)).toThrow(TypeError);
  for (const name of ['', 'eu/west', '..', 'a\nb', '🙂']) {
    expect(make(['fine', name])).toThrow(expect.objectContaining({ code: 'INVALID_PATH' }));
  }
});

test('a member stops on its signal although its work has released its grant', async () => {
  const zk = await rig.connect();
  const stop = new AbortController();
  const work = (_shard, grant) => grant.release().then(() => stop.abort('enough'));
  expect(await failureOf(new Shards(zk, freshPath(), 1).run(work, { signal: stop.signal }))).toBe('enough');
});

test('a shard whose work has released its grant stays, is taken up after a loss, and does not delay a close', async () => {
  const zk = await rig.connect();
  const shards = new Shards(zk, freshPath(), 1);
  const released = [];
  const running = failureOf(shards.run((_shard, grant) => grant.release().then(() => released.push(grant))));
  await until('the release', () => released.length === 1);
  expect((await shards.owners()).get('0')?.token).toBe(released[0].token);
  await zk.delete(released[0].path);
  await until('the next term', () => released.length === 2);
  const closing = zk.close();
  // The close waits for the delete of the node, which is answered before this, and for nothing else.
  await new Promise(setImmediate);
  await Promise.allSettled([zk.sync()]);
  await new Promise(setImmediate);
  expect(zk.state).toBe('closed');
  await closing;
  expect((await running).code).toBe('CLOSED');
});

test('a member that stops tells a nested grant that has outlived its work', async () => {
  const zk = await rig.connect();
  const path = freshPath();
  const stop = new AbortController();
  const nested = [];
  const work = async (shard, within) => {
    const grant = await new Lock(zk, `${path}/locks/${shard}`).acquire({ within });
    await within.release();
    nested.push(grant);
  };
  const running = failureOf(new Shards(zk, path, 1).run(work, { signal: stop.signal }));
  await until('the nested grant', () => nested.length === 1);
  await settle(zk);
  stop.abort('enough');
  expect([await running, nested[0].held]).toEqual(['enough', false]);
});
