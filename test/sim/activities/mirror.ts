// Each client mirrors a tree that keeps changing. Its consumer must be able to follow by the changes alone.
import { type Mirror, type MirrorChange, mirror } from '../../../src/index.js';
import type { CreateRequest } from '../../../src/protocol/bodies.js';
import { entry, multi } from '../../../src/protocol/multi.js';
import { create, remove, setACL, setData } from '../../../src/protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL, Permission } from '../../../src/protocol/records.js';
import { Caller } from '../caller.js';
import { allows, type Node, parentOf } from '../model/tree.js';
import { OPERATOR, T, type World } from '../world.js';
import { type Activity, onEach, type Service } from './activity.js';

const ROOT = '/tree';
const TREE = [ROOT, '/tree/a', '/tree/b', '/tree/a/x', '/tree/a/y', '/tree/a/x/z', '/tree/c', '/tree/hidden'];
/** Enough for a rescan to check them in batches, and for the reads to fill their window. */
const WIDE = Array.from({ length: 140 }, (_, index) => `/tree/b/${index}`);
const UNREADABLE = [{ perms: Permission.ALL - Permission.READ, scheme: 'world', id: 'anyone' }];

export const MIRROR: Activity = {
  weight: 4,
  isFrugal: true,
  start(stage, services) {
    const { world } = stage;
    const isWide =
      world.chance(0.12) && world.clients.every(({ options }) => !options.maxResponseBytes) && !world.theme.isDistant;
    const follow = async (caller: Caller): Promise<void> => {
      const depth = world.random.pick([undefined, undefined, undefined, 0, 1, 2]);
      if (world.chance(0.5)) await caller.pause(20);
      const tree = await caller.attempt(
        'mirror',
        mirror(caller.zk, ROOT, { depth, signal: caller.impatience(0.1, 10) }),
      );
      if (!tree) return;
      services.push(watch(caller, tree, depth ?? Infinity));
      for (let count = 0; count < 2; count++) {
        await caller.pause(40);
        await catchUp(caller, tree, depth ?? Infinity);
      }
    };
    return [
      { done: churn(world, isWide) },
      ...onEach(stage, async (client) => follow(await Caller.on(stage, client, 'mirror'))),
    ];
  },
};

/** What a mirror should hold, by the user's paths. */
function truthOf({ ensemble, chroot }: World, depth: number): Map<string, Node> {
  const found = new Map<string, Node>();
  const visit = (path: string, levels: number): void => {
    const node = ensemble.truth.nodes.get(chroot + path);
    if (!node || !allows(node, Permission.READ)) return;
    found.set(path, node);
    for (const name of levels > 0 ? node.children : []) visit(`${path}/${name}`, levels - 1);
  };
  visit(ROOT, depth);
  return found;
}

/** After a sync and `caughtUp`, the mirror has every node that has not changed since before the sync. */
async function catchUp(caller: Caller, tree: Mirror, depth: number): Promise<void> {
  const { world } = caller.stage;
  const before = [...truthOf(world, depth)].map(([path, { stat }]) => ({ path, mzxid: stat.mzxid }));
  const call = caller.zk.sync().then(() => tree.caughtUp({ signal: caller.impatience(0.1, 2) }));
  if (
    !(await caller.attempt(
      'caughtUp',
      call.then(() => true),
    ))
  )
    return;
  // A deposed leader answers a sync from what it has.
  if (world.ensemble.latestLeader.epoch > 1 || world.history.wipes.length > 0) return;
  const now = truthOf(world, depth);
  const old = before.find(
    ({ path, mzxid }) => now.get(path)?.stat.mzxid === mzxid && tree.get(path)?.stat.mzxid !== mzxid,
  );
  if (old) caller.fail('mirror', `has caught up, and lacks the latest of ${old.path}`);
}

function watch(caller: Caller, tree: Mirror, depth: number): Service {
  const { client, zk, stage } = caller;
  const { world } = stage;
  // What a consumer knows that looks only at the paths that it is told of.
  const told = new Map([...tree].map(([path, { stat }]) => [path, stat.mzxid]));
  // What one knows that goes by the types of the changes.
  const present = new Set(told.keys());
  const slowness = world.random.pick([0, 0.2, 1]);
  const hear = ({ type, path, previous }: MirrorChange): void => {
    if (present.has(path) === (type === 'created') || (previous === undefined) !== (type === 'created'))
      caller.fail('mirror', `was told that ${path} is ${type}, from ${previous?.data}`);
    if (type === 'deleted') present.delete(path);
    else present.add(path);
    const node = tree.get(path);
    if (node && previous && type === 'dataChanged' && previous.stat === node.stat)
      caller.fail('mirror', `was told of no change at ${path}`);
    if (node && path !== ROOT && !tree.children(parentOf(path)).includes(path.slice(path.lastIndexOf('/') + 1)))
      caller.fail('mirror', `has ${path}, but not among its parent's children`);
    if (node) told.set(path, node.stat.mzxid);
    else told.delete(path);
  };
  const consume = async (): Promise<void> => {
    for await (const change of tree.changes()) {
      hear(change);
      if (world.chance(slowness)) await caller.pause(told.size > TREE.length ? 1 : 10);
    }
  };
  const consuming = consume().catch(caller.excuse);
  const onState = (): void => {
    if (zk.state !== 'connected' && tree.isCurrent) caller.fail('mirror', 'is current with no connection');
  };
  zk.on('state', onState);
  return {
    client,
    async close() {
      zk.off('state', onState);
      await tree.close();
      if (tree.isCurrent) caller.fail('mirror', 'is current after its close');
      await caller.attempt('the end of the changes', consuming);
    },
    discrepancy(): string | null {
      if (tree.error) caller.excuse(tree.error);
      if (client.isClosed(zk) || tree.error) return null;
      if (!tree.isCurrent) return 'the mirror is not current';
      const truth = truthOf(world, depth);
      if (![tree.size, told.size, present.size].every((size) => size === truth.size))
        return `the tree has ${truth.size} nodes, the mirror ${tree.size}, and its consumers ${told.size} and ${present.size}`;
      for (const [path, { data, stat, children }] of truth) {
        const copy = tree.get(path);
        if (`${data}` !== `${copy?.data}`) return `${path} holds ${data}, and the mirror has ${copy?.data}`;
        if (told.get(path) !== stat.mzxid) return `a change of ${path} was never told`;
        const names = [...children].filter((name) => truth.has(`${path}/${name}`)).sort();
        if (`${names}` !== `${tree.children(path)}`) return `the mirror has other children of ${path}`;
        // No event tells of a child that may not be read.
        if (path !== ROOT && copy?.stat.cversion !== stat.cversion) return `the mirror has an old Stat of ${path}`;
      }
      return null;
    },
  };
}

/** Changes the tree in bursts, during the first moments and through the outages. Many of the writes fail. */
async function churn(world: World, isWide: boolean): Promise<void> {
  const { random, ensemble, chroot } = world;
  const requestOf = (path: string, count: number): CreateRequest & { version: number } => ({
    path: chroot + path,
    data: Buffer.from(`v${count}`.padEnd(count % 16 === 0 && isWide ? 600 : 0)),
    acl: path.endsWith('hidden') ? UNREADABLE : OPEN_ACL,
    flags: CreateMode.PERSISTENT,
    version: ANY_VERSION,
  });
  for (let count = 0; count < 36; count++) {
    if (world.chance(0.4)) await world.sleep(world.between(0, world.chance(0.05) ? T / 2 : 12));
    const path = count < 3 ? TREE[count] : random.pick(isWide && world.chance(0.5) ? WIDE : TREE);
    const { opcode } =
      count < 3 ? create : random.pick([create, create, create, remove, remove, setData, setData, setACL]);
    ensemble.submit(OPERATOR, opcode, requestOf(path as string, count));
    if (count === 2 && isWide)
      ensemble.submit(OPERATOR, multi.opcode, {
        ops: WIDE.map((each, index) => entry(create, requestOf(each, index))),
      });
    // A whole branch goes, and its top comes back.
    if (count < 3 || !world.chance(0.06)) continue;
    for (const each of ['/tree/a/x/z', '/tree/a/x', '/tree/a/y', '/tree/a'])
      ensemble.submit(OPERATOR, remove.opcode, requestOf(each, count));
    ensemble.submit(OPERATOR, create.opcode, requestOf('/tree/a', count));
  }
}
