// The tour's first part: ordinary calls to a real server, through a proxy that keeps every frame.
import { once } from 'node:events';
import { type FrameProxy, Op, startProxy } from '../../rig/proxy.js';
import { startServer } from '../../rig/server.js';
import type { Timeline } from '../../src/cli/trace/page/timeline.js';
import { connect, Lock, type ZooKeeper, ZooKeeperError } from '../../src/index.js';
import { acquire, type Turn } from '../textbook-lock.js';
import { type ClientScene, Recorder, toScene } from './recorder.js';
import type { Scene } from './scene.js';

interface Stage {
  readonly proxy: FrameProxy;
  readonly recorder: Recorder;
  readonly a: ZooKeeper;
  /** Not behind the proxy, so it is neither recorded nor cut off. */
  readonly outsider: ZooKeeper;
}

/** Long enough that no lease needs a probe while the tour runs. */
const OPTIONS = { sessionTimeoutMs: 60_000 };

/** Plays it all before anything is shown, so that no session depends on how fast the reader is. */
export async function recordClients(timeline: Timeline): Promise<Scene[]> {
  const server = await startServer();
  const proxy = await startProxy(server.port, { record: false });
  const clients: ZooKeeper[] = [];
  const open = async (address: string): Promise<ZooKeeper> => {
    clients.unshift(await connect(address, OPTIONS));
    return clients[0] as ZooKeeper;
  };
  try {
    const outsider = await open(server.address);
    const stage = { proxy, recorder: new Recorder(proxy, timeline), outsider, a: await open(proxy.address) };
    const scenes: ClientScene[] = [];
    for await (const scene of basics(stage)) scenes.push(scene);
    stage.recorder.newcomer = 'B';
    const b = await open(proxy.address);
    for await (const scene of handovers(stage, b)) scenes.push(scene);
    await b.close();
    stage.recorder.newcomer = 'A';
    for await (const scene of failures(stage)) scenes.push(scene);
    scenes.push(await fencedWrite({ ...stage, a: await open(proxy.address) }));
    return scenes.map(toScene);
  } finally {
    await Promise.all(clients.map((zk) => zk.close()));
    await proxy.stop();
    await server.stop();
  }
}

async function* basics({ a, outsider, recorder }: Stage): AsyncGenerator<ClientScene> {
  const scene = (id: string, title: string, story: string): ClientScene => ({
    id,
    title,
    story,
    frames: recorder.take(),
  });
  yield scene(
    'handshake',
    'The handshake',
    `Every frame is a length and that many bytes. The first has no header. Session id 0 asks for a new session;
the reply gives its id, its password and the timeout that the server agreed to.`,
  );

  await a.ping();
  yield {
    id: 'ping',
    title: 'A ping',
    story: `From here on a request starts with an xid and an opcode, and a reply with that xid, the server's latest
transaction (zxid) and an error code. A ping is those headers alone, with the reserved xid -2.`,
    frames: recorder.take({ withPings: true }).slice(0, 2),
  };

  await a.create('/tour', 'hi');
  yield scene(
    'create',
    'Creating a node',
    `Strings and data are a length and bytes; a vector is a count and items. The reply does not name its opcode.
It has the path that was made and the node's Stat, whose czxid is this very transaction.`,
  );

  await outsider.create('/tour/a');
  await outsider.create('/tour/b');
  await a.getChildren('/tour');
  yield scene('children', 'Listing children', 'Someone has added two children. They come as bare names, in no order.');

  await a.exists('/tour/c', { watch: () => {} });
  await outsider.create('/tour/c');
  await a.ping();
  yield scene(
    'watch',
    'A watch and its event',
    `The node is missing, so the reply is an error with no body, but the watch is set. When someone creates the
node, the server speaks unasked, with xid -1. The event says what happened and where, and the watch is spent.`,
  );

  await a.delete('/tour/c');
  yield scene('delete', 'Deleting a node', 'Version -1 means any version. The reply is a bare header.');

  await a
    .multi([
      { op: 'delete', path: '/tour/a' },
      { op: 'check', path: '/tour', version: 7 },
    ])
    .catch((error: unknown) => {
      if (!(error instanceof ZooKeeperError && error.code === 'BAD_VERSION')) throw error;
    });
  yield scene(
    'multi',
    'A transaction that fails',
    `A multi applies all of its operations or none. The check fails, so the delete is undone. Note the 0 in the
reply's header: the failure is only in the results.`,
  );
}

const TEXTBOOK = {
  id: 'textbook',
  title: 'Handing over a lock, by the textbook',
  story: `A and B each create a sequential node and list the directory. A is first and holds; B watches A's node.
When A deletes it, B gets the event, lists again, and only then holds.`,
  take: (zk: ZooKeeper, path: string): Promise<Turn> => acquire(zk, path),
  watchesOwnNode: false,
};

const FAST = {
  id: 'fast',
  title: 'Handing over a lock, on the fast path',
  story: `The listing now leaves together with the create. B has seen that only A is ahead, and nobody can get in
between, so the event itself is the grant: B sends nothing more. Each also watches its own node.`,
  take: (zk: ZooKeeper, path: string, identity: string): Promise<Turn> => new Lock(zk, path, { identity }).acquire(),
  watchesOwnNode: true,
};

async function* handovers({ a, outsider, proxy, recorder }: Stage, b: ZooKeeper): AsyncGenerator<ClientScene> {
  for (const { take, watchesOwnNode, ...scene } of [TEXTBOOK, FAST]) {
    const path = `/${scene.id}`;
    await outsider.create(path);
    recorder.take();
    const watchOn = (digits: string): Promise<unknown> =>
      proxy.nextFrame((f) => f.direction === 'toClient' && f.opcode === Op.getData && !!f.path?.endsWith(digits));

    const [first] = await Promise.all([take(a, path, 'A'), watchesOwnNode && watchOn('00')]);
    const ownWatch = watchesOwnNode && watchOn('01');
    const waiting = take(b, path, 'B');
    await watchOn('00');
    await first.release();
    const [second] = await Promise.all([waiting, ownWatch, a.ping()]);
    const frames = recorder.take();
    await second.release();
    yield { ...scene, frames, isBrief: true };
  }
}

async function* failures({ a, outsider, proxy, recorder }: Stage): AsyncGenerator<ClientScene> {
  await a.getData('/tour', { watch: () => {} });
  recorder.take();
  proxy.refuse();
  await outsider.setData('/tour', 'bye');
  const restored = proxy.nextFrame((frame) => frame.direction === 'toClient' && frame.opcode === Op.setWatches);
  await Promise.all([proxy.heal(), restored]);
  yield {
    id: 'resume',
    title: 'Resuming after a cut',
    story: `A was watching /tour when its connection was cut, and the node changed meanwhile. A comes back with its id
and password. Watches die with a connection, so it sends them again, and gets the event that it missed.`,
    frames: recorder.take(),
  };

  await a.ping();
  await Promise.all([once(a, 'expired'), proxy.expireSession()]);
  await a.ping();
  yield {
    id: 'expiry',
    title: 'An expired session',
    story: `The session has been ended behind A's back, which looks the same to A as a timeout. The answer to its resume
has timeOut 0. Its ephemeral nodes and watches are gone, and all it can do is open a new session.`,
    frames: recorder.take().slice(0, 2),
  };

  await a.close();
  yield {
    id: 'close',
    title: 'Closing',
    story: 'Only hanging up would leave the session, and its locks, until the timeout. closeSession ends it now.',
    frames: recorder.take(),
  };
}

async function fencedWrite({ a, proxy, recorder }: Stage): Promise<ClientScene> {
  // A session's first commit also makes its receipt, which would be most of the scene.
  await a.commit([{ op: 'setData', path: '/tour', data: 'started' }]);
  recorder.take();
  const ownWatch = proxy.nextFrame((f) => f.direction === 'toClient' && f.opcode === Op.getData);
  const [grant] = await Promise.all([new Lock(a, '/report', { identity: 'A' }).acquire(), ownWatch]);
  await grant.commit([{ op: 'setData', path: '/tour', data: 'done' }]);
  await grant.release();
  return {
    id: 'fenced',
    title: 'A new lock, and a write under it',
    story: `Nobody has used this lock before, so the first create fails. One multi then makes the directory and the node,
and A holds. grant.commit() is a multi too. It checks the lock node, so the server would refuse it once the lock was
gone, and it updates a receipt, from which A could tell after a lost reply whether it had been applied.`,
    frames: recorder.take(),
    isBrief: true,
  };
}
