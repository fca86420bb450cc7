import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { seededRandom } from '../../rig/random.js';
import { digestId, Lock, mirror, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, settle, track, useServer } from '../support/fixture.js';

// Old servers took names that are now forbidden, and a newer one serves them from its snapshot.
const rig = useServer({
  sequenceCounters: { '/old/\ue000/inner': 0, '/old/bell\u0007': 0, '/old/plain': 0, '/old/😀': 0 },
});
const sent = (op) => (frame) => frame.opcode === op && frame.direction === 'toServer';
const garble = (proxy, op) =>
  proxy.rewrite(
    ({ opcode }) => opcode === op,
    () => Buffer.from('7fffffff', 'hex'),
  );
const textsOf = (tree) => Object.fromEntries([...tree].map(([path, { data }]) => [path, data && String(data)]));

/** Both clients have a chroot of their own. */
async function setUp(options?) {
  const { path: chroot } = await (await rig.connect()).create(freshPath());
  const other = await rig.connect({ auth: [{ scheme: 'digest', credentials: 'a:b' }] }, chroot);
  return { ...(await rig.connectProxied(options, chroot)), other, chroot };
}

async function readTree(zk, path, nodes = new Map()) {
  if (!(await zk.exists(path))) return nodes;
  nodes.set(path, await zk.getData(path));
  await Promise.all((await childrenOf(zk, path)).map((name) => readTree(zk, `${path}/${name}`, nodes)));
  return nodes;
}

/** Equal in every byte of data and every field of every Stat. */
async function untilEqual(tree, other, root) {
  const truth = await readTree(other, root);
  await until('the mirror to converge', () => tree.isCurrent && isDeepStrictEqual(new Map(tree), truth));
}

async function take(changes, count) {
  const taken = [];
  while (taken.length < count) {
    const { type, path } = (await changes.next()).value;
    taken.push(`${type} ${path}`);
  }
  return taken;
}

test('a mirror is loaded when it resolves, reports each change once it shows it, and leaves no watch', async () => {
  const { zk, other } = await setUp();
  for (const path of ['/s/b/1', '/s/a', '/sibling']) await other.create(path, path, { parents: true });
  const tree = await mirror(zk, '/s');
  expect(textsOf(tree)).toEqual({ '/s': null, '/s/a': '/s/a', '/s/b': null, '/s/b/1': '/s/b/1' });
  expect([tree.size, tree.isCurrent, tree.children('/s'), tree.children('/none')]).toEqual([4, true, ['a', 'b'], []]);
  const changes = tree.changes();
  await other.setData('/s/a', 'new');
  expect([await take(changes, 1), `${tree.get('/s/a').data}`]).toEqual([['dataChanged /s/a'], 'new']);
  await other.create('/s/c/d', 'x', { parents: true });
  expect(await take(changes, 2)).toEqual(['created /s/c', 'created /s/c/d']);
  await other.delete('/s/b', { recursive: true });
  expect([await take(changes, 2), tree.get('/s/b')]).toEqual([['deleted /s/b/1', 'deleted /s/b'], undefined]);
  await untilEqual(tree, other, '/s');

  const last = changes.next();
  await tree[Symbol.asyncDispose]();
  await settle(zk);
  expect([(await last).done, (await tree.changes().next()).done, tree.isCurrent]).toEqual([true, true, false]);
  expect([tree.error, await rig.server.watchCount()]).toEqual([null, 0]);
});

test('the root may be missing, come and go, or be that of the chroot', async () => {
  const { zk, other } = await setUp();
  const [tree, all] = await Promise.all([mirror(zk, '/a/b'), mirror(zk, '/')]);
  expect([tree.size, all.size]).toEqual([0, 1]);
  for (const _ of [1, 2]) {
    await other.create('/a/b/c', 'x', { parents: true });
    await untilEqual(tree, other, '/a/b');
    await until('the wider mirror', () => all.size === 4);
    expect(all.children('/')).toEqual(['a']);
    await other.delete('/a', { recursive: true });
    await until('both to empty', () => tree.size === 0 && all.size === 1);
  }
});

test.for(['cut', 'expiry'])('after a %s the mirror fetches only what changed', async (fault) => {
  const { zk, proxy, other, chroot } = await setUp();
  for (const name of ['same/deep', 'set', 'gone/deep', 'again/old'])
    await other.create(`/s/${name}`, 'old', { parents: true });
  const tree = await mirror(zk, '/s');
  const changes = tree.changes();
  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  expect([tree.isCurrent, tree.size]).toEqual([false, 8]);
  if (fault === 'expiry') await proxy.expireSession();
  await other.setData('/s/set', 'new');
  for (const path of ['/s/gone', '/s/again']) await other.delete(path, { recursive: true });
  for (const path of ['/s/again', '/s/same/new']) await other.create(path, 'new');
  proxy.takeFrames();
  await proxy.heal();
  await until('the mirror to be current', () => tree.isCurrent);
  expect(new Map(tree)).toEqual(await readTree(other, '/s'));
  const fetched = proxy.frames
    .filter(sent(Op.getData))
    .filter(({ path }) => path.startsWith(chroot))
    .map(({ path }) => path.slice(chroot.length));
  expect(fetched.sort()).toEqual(['/s/again', '/s/same/new', '/s/set']);
  expect((await take(changes, 6)).sort()).toEqual([
    'created /s/same/new',
    'dataChanged /s/again',
    'dataChanged /s/set',
    'deleted /s/again/old',
    'deleted /s/gone',
    'deleted /s/gone/deep',
  ]);
});

test('a consumer that finds a deleted node back in the mirror is told when it goes again', async () => {
  const { zk, other } = await setUp();
  await other.create('/s/a', 'old', { parents: true });
  const tree = await mirror(zk, '/s');
  const changes = tree.changes();
  await other.delete('/s/a');
  expect(await take(changes, 1)).toEqual(['deleted /s/a']);
  await other.create('/s/a', 'new');
  await until('the node to be back', () => tree.get('/s/a'));
  await other.delete('/s/a');
  await other.create('/s/last');
  await until('the last change', () => tree.get('/s/last'));
  expect(await take(changes, 1)).toEqual(['created /s/a']);
  expect(await take(changes, 2)).toEqual(['deleted /s/a', 'created /s/last']);
});

test.for([1, 2, 3])(
  'a mirror and a slow consumer converge through writes, cuts and expiries (seed %i)',
  async (seed) => {
    const { zk, proxy, other } = await setUp();
    const random = seededRandom(seed);
    const tree = await mirror(zk, '/s');
    const changes = tree.changes();
    const copy = new Map();
    const consume = async () => {
      for await (const { type, path, previous } of changes) {
        expect([copy.has(path), previous !== undefined]).toEqual([type !== 'created', type !== 'created']);
        const names = [...tree].flatMap(([each]) => /^\/s\/(\w)$/.exec(each)?.[1] ?? []);
        expect(tree.children('/s')).toEqual(names.sort());
        if (type === 'deleted') copy.delete(path);
        else copy.set(path, tree.get(path)?.stat.mzxid);
        await new Promise((resolve) => setTimeout(resolve, 2));
      }
    };
    const consumer = track(consume());
    for (let step = 0; step < 200; step++) {
      const path = ['/s', ...Array.from({ length: 1 + random.int(3) }, () => random.pick(['a', 'b', 'c']))].join('/');
      const create = () => other.create(path, `${step}`, { parents: true });
      const write = random.pick([
        create,
        create,
        () => other.setData(path, `${step}`),
        () => other.delete(path, { recursive: true }),
      ]);
      await write().catch(({ code }) => expect(code).toMatch(/NO_NODE|NODE_EXISTS/));
      if (random.int(30) === 0) proxy.drop(sent(random.pick([Op.getData, Op.exists, Op.getChildren])), 'reply');
      if (step === 100) await proxy.expireSession();
    }
    await untilEqual(tree, other, '/s');
    const versions = new Map([...tree].map(([path, { stat }]) => [path, stat.mzxid]));
    await until('the consumer', () => consumer.state === 'rejected' || isDeepStrictEqual(copy, versions));
    await tree.close();
    await consumer;
  },
);

test('changes that wait are merged by path', async () => {
  const { zk, other } = await setUp();
  for (const path of ['/kept', '/again']) await other.create(path);
  const tree = await mirror(zk, '/');
  const changes = tree.changes();
  const steps = [
    ['create', '/brief'],
    ['delete', '/brief'],
    ['setData', '/kept', '1'],
    ['setData', '/kept', '2'],
    ['delete', '/again'],
    ['create', '/again'],
    ['create', '/new'],
    ['setData', '/new', '1'],
  ];
  for (const [call, ...args] of steps) await other[call](...args).then(() => settle(zk));
  expect(await take(changes, 3)).toEqual(['dataChanged /kept', 'dataChanged /again', 'created /new']);
  const more = track(changes.next());
  await settle(zk);
  expect(more.state).toBe('pending');
});

test('an unreadable node is left out with all below it, also one that became so during a cut', async () => {
  const { zk, proxy, other } = await setUp();
  const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }];
  await other.create('/secret', 'x', { acl });
  await other.create('/open', 'x');
  const tree = await mirror(zk, '/');
  await other.create('/secret/child', 'x');
  await settle(zk);
  expect(textsOf(tree)).toEqual({ '/': null, '/open': 'x' });
  await other.setACL('/open', acl);
  await Promise.all([once(zk, 'state'), proxy.cut()]);
  await until('the mirror to be current', () => tree.isCurrent);
  expect(tree.size).toBe(1);
});

test('a root that may not be read is NO_AUTH and not an empty tree, at the start or later', async () => {
  const { zk, proxy, other } = await setUp({ auth: [{ scheme: 'digest', credentials: 'a:wrong' }] });
  const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('a', 'b') }];
  await other.create('/secret', 'x', { acl });
  await other.create('/open', 'x');
  await expect(mirror(zk, '/secret')).rejects.toMatchObject({ code: 'NO_AUTH', path: '/secret' });
  const tree = await mirror(zk, '/open');
  await other.setACL('/open', acl);
  await Promise.all([once(zk, 'state'), proxy.cut()]);
  for (const call of [() => tree.caughtUp(), () => tree.caughtUp(), () => tree.changes().next()])
    await expect(call()).rejects.toMatchObject({ code: 'NO_AUTH', path: '/open' });
  expect([tree.isCurrent, tree.error.code, textsOf(tree)]).toEqual([false, 'NO_AUTH', { '/open': 'x' }]);
});

test.for(['/', '/s'])('a mirror of %s under a chroot that does not exist names the chroot', async (root) => {
  const loading = mirror(await rig.connect({}, '/mistyped'), root);
  await expect(loading).rejects.toMatchObject({
    code: 'NO_NODE',
    message: expect.stringContaining('chroot /mistyped'),
  });
});

test.for(['', '/old'])('names that are now forbidden are mirrored like any other (chroot "%s")', async (chroot) => {
  const { zk, proxy } = await rig.connectProxied({}, chroot);
  const prefix = chroot ? '' : '/old';
  const tree = await mirror(zk, prefix || '/');
  await Promise.all([once(zk, 'state'), proxy.cut()]);
  await tree.caughtUp();
  const names = tree.children(prefix || '/');
  // The server spoils an emoji as it lists it, so that node cannot be asked for.
  expect(names).toEqual(['bell\u0007', 'plain', '\ue000']);
  expect(names.map((name) => tree.get(`${prefix}/${name}`).stat.numChildren)).toEqual([0, 0, 1]);
  expect([tree.children(`${prefix}/\ue000`), tree.get(`${prefix}/\ue000/gone`)]).toEqual([['inner'], undefined]);
  for (const path of ['/a/', '/a//b', '']) expect(() => tree.children(path)).toThrow(/the path/);
});

test('previous is what the node held before the change, or before the first of those that were merged', async () => {
  const { zk } = await setUp();
  for (const path of ['/set', '/gone', '/again']) await zk.create(path, `first ${path}`);
  const tree = await mirror(zk, '/');
  const before = new Map(tree);
  const changes = tree.changes();
  const steps = [
    ['setData', '/set', 'second'],
    ['setData', '/set', 'third'],
    ['setData', '/gone', 'second'],
    ['delete', '/gone'],
    ['delete', '/again'],
    ['create', '/again', 'second'],
    ['create', '/new', 'first'],
    ['setData', '/new', 'second'],
  ];
  for (const [call, ...args] of steps) await zk[call](...args).then(() => tree.caughtUp());
  for (const [type, path] of [
    ['dataChanged', '/set'],
    ['deleted', '/gone'],
    ['dataChanged', '/again'],
  ])
    expect((await changes.next()).value).toEqual({ type, path, previous: before.get(path) });
  expect((await changes.next()).value).toStrictEqual({ type: 'created', path: '/new' });
  await zk.delete('/new');
  expect(`${(await changes.next()).value.previous.data}`).toBe('second');
});

test('caughtUp waits for the changes heard so far and not for later ones, for a rescan, or for its signal', async () => {
  const { zk, proxy, other } = await setUp();
  const tree = await mirror(zk, '/');
  const isReadOf = (name) => (frame) => sent(Op.getData)(frame) && frame.path.endsWith(name);
  const firstHeld = proxy.holdFrom(isReadOf('/first'));
  await Promise.all([other.create('/first'), firstHeld]);
  const waiting = track(tree.caughtUp());
  const [later] = await Promise.all([proxy.nextFrame(isReadOf('/later')), other.create('/later')]);
  expect([waiting.state, tree.isCurrent]).toEqual(['pending', true]);
  void proxy.holdFrom(({ request }) => request === later);
  proxy.release('toServer');
  await waiting;
  expect(tree.children('/')).toEqual(['first']);

  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  const controller = new AbortController();
  const [patient, impatient] = [tree.caughtUp(), tree.caughtUp({ signal: controller.signal })];
  controller.abort('stop');
  await expect(impatient).rejects.toBe('stop');
  await other.create('/meanwhile');
  await proxy.heal();
  await patient;
  expect([tree.isCurrent, tree.children('/')]).toEqual([true, ['first', 'later', 'meanwhile']]);

  await Promise.all([once(zk, 'state'), proxy.refuse()]);
  const last = track(tree.caughtUp());
  await tree.close();
  for (const call of [last, tree.caughtUp()]) await expect(call).rejects.toMatchObject({ code: 'CLOSED' });
  await proxy.heal();
});

test('a mirror is not current until it has read what changed during its scan', async () => {
  const { zk, proxy, other } = await setUp();
  await other.create('/s/a', 'old', { parents: true });
  const tree = await mirror(zk, '/s');
  await Promise.all([proxy.holdFrom(sent(Op.getChildren)), proxy.cut()]);
  const afterScan = zk.exists('/');
  const [read] = await Promise.all([proxy.nextFrame(sent(Op.getData)), other.setData('/s/a', 'new')]);
  const held = proxy.holdFrom(({ request }) => request === read);
  proxy.release('toServer');
  await Promise.all([afterScan, held]);
  expect(tree.isCurrent).toBe(false);
  proxy.release();
  await until('the mirror to be current', () => tree.isCurrent);
  expect(`${tree.get('/s/a').data}`).toBe('new');
});

test('a subtree that is made at once arrives whole and unlisted, though the read of its top is throttled', async () => {
  const { zk, proxy } = await setUp();
  const tree = await mirror(zk, '/');
  proxy.takeFrames();
  const throttled = proxy.fail(sent(Op.getData), -127);
  await zk.multi(['/a', '/a/b', '/a/b/c'].map((path) => ({ op: 'create', path })));
  await Promise.all([throttled, tree.caughtUp()]);
  expect([tree.size, proxy.frames.filter(sent(Op.getChildren))]).toEqual([4, []]);
});

test.for([
  [0, ['/s']],
  [1, ['/s', '/s/a', '/s/b']],
  [2, ['/s', '/s/a', '/s/a/1', '/s/b', '/s/b/1']],
])('at depth %i nothing deeper is read, kept or told, and each Stat stays right', async ([depth, kept]) => {
  const { zk, proxy, other, chroot } = await setUp();
  await other.create('/s/a/1/x', 'old', { parents: true });
  const tree = await mirror(zk, '/s', { depth });
  const changes = tree.changes();
  await other.create('/s/b/1/x', 'new', { parents: true });
  await other.setData('/s/a/1/x', 'new');
  const truth = new Map([...(await readTree(other, '/s'))].filter(([path]) => kept.includes(path)));
  for (const fault of [() => zk.sync('/'), () => Promise.all([once(zk, 'state'), proxy.cut()])]) {
    await fault();
    await tree.caughtUp();
    expect(new Map(tree)).toEqual(truth);
  }
  const read = proxy.frames.filter((frame) => sent(Op.getData)(frame) && frame.path.startsWith(chroot));
  expect(read.map(({ path }) => path.slice(chroot.length)).sort()).toEqual(kept);
  await other.setData('/s', 'last');
  expect(await take(changes, depth + 1)).toEqual([
    ...['created /s/b', 'created /s/b/1'].slice(0, depth),
    'dataChanged /s',
  ]);
});

test('a loop over changes that are all ready still lets the event loop turn', async () => {
  const { zk } = await setUp();
  const tree = await mirror(zk, '/');
  const changes = tree.changes();
  await zk.multi(['/a', '/b', '/c'].map((path) => ({ op: 'create', path })));
  await tree.caughtUp();
  const order = [];
  for await (const { path } of changes) {
    order.push(path);
    if (path === '/c') break;
    setImmediate(() => order.push('turn'));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
  }
  expect(order.indexOf('turn')).toBeGreaterThan(0);
});

test('3,000 nodes cost one read each and few at a time, and a lock on the same client is kept', async () => {
  const { zk, proxy, other } = await setUp();
  await other.create('/big');
  await other.multi(Array.from({ length: 3000 }, (_, index) => ({ op: 'create', path: `/big/${index}`, data: 'x' })));
  const grant = await new Lock(zk, '/lock').acquire();
  const tree = await mirror(zk, '/big');
  const reads = proxy.frames.filter(({ path }) => path?.includes('/big'));
  const count = (op) => reads.filter(sent(op)).length;
  expect([tree.size, count(Op.getData), count(Op.getChildren), count(Op.exists)]).toEqual([3001, 3001, 1, 0]);
  let inFlight = 0;
  expect(Math.max(...reads.map(({ direction }) => (inFlight += direction === 'toServer' ? 1 : -1)))).toBeLessThan(131);
  expect([grant.held, tree.get('/big/7').data.buffer.byteLength]).toEqual([true, 1]);
});

test('a node over the receive limit ends the mirror with an error that names both, and costs no connection', async () => {
  const { zk, proxy, other } = await setUp({ maxResponseBytes: 1024 });
  const tree = await mirror(zk, '/');
  const next = track(tree.changes().next());
  await other.create('/large', Buffer.alloc(3000));
  const error = { code: 'PROTOCOL_ERROR', path: '/large', message: expect.stringContaining('maxResponseBytes') };
  await expect(next).rejects.toMatchObject(error);
  await expect(mirror(zk, '/')).rejects.toMatchObject(error);
  await settle(zk);
  expect([tree.error.code, tree.isCurrent, proxy.frames.at(-1).connection]).toEqual(['PROTOCOL_ERROR', false, 0]);
});

test('a garbled frame now and then does not end a mirror', async () => {
  const { zk, proxy, other } = await setUp();
  const tree = await mirror(zk, '/s');
  for (const path of ['/s', '/s/a']) {
    await Promise.all([garble(proxy, Op.getData), once(zk, 'state'), other.create(path)]);
    await untilEqual(tree, other, '/s');
  }
});

test('a signal ends a load or a loop, and wrong arguments are refused by name', async () => {
  const { zk, proxy } = await setUp();
  await expect(mirror({}, '/')).rejects.toThrow(/the client must be/);
  await expect(mirror(zk, '/a/')).rejects.toMatchObject({ code: 'INVALID_PATH' });
  await expect(mirror(zk, '/', { recursive: true })).rejects.toThrow(/unknown option "recursive"/);
  for (const depth of [-1, 1.5, '1', null]) await expect(mirror(zk, '/', { depth })).rejects.toThrow(/depth must be/);
  const controller = new AbortController();
  const { signal } = controller;
  const tree = await mirror(zk, '/', { signal });
  expect(() => tree.get('a')).toThrow(/must start with/);
  const watchesOfOne = await rig.server.watchCount();
  const held = proxy.holdFrom(sent(Op.getData));
  const calls = [mirror(zk, '/a', { signal }), tree.changes({ signal }).next()].map(track);
  await held;
  controller.abort('stop');
  for (const call of calls) await expect(call).rejects.toBe('stop');
  proxy.release();
  await settle(zk);
  expect([tree.isCurrent, await rig.server.watchCount()]).toEqual([true, watchesOfOne]);

  const [loading, next] = [track(mirror(zk, '/b')), tree.changes().next()];
  await zk.close();
  for (const call of [loading, mirror(zk, '/')]) await expect(call).rejects.toMatchObject({ code: 'CLOSED' });
  expect([(await next).done, tree.error]).toEqual([true, null]);
});
