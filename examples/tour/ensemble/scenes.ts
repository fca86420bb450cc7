// The tour's second part: three real servers, with the links between them traced too.
import { type Ensemble, type Member, startEnsemble } from '../../../rig/ensemble.js';
import type { FormatOptions } from '../../../src/cli/trace/format.js';
import type { Lane, Step } from '../../../src/cli/trace/page/data.js';
import type { Timeline } from '../../../src/cli/trace/page/timeline.js';
import { connect, type Grant, Lock, type ZooKeeper } from '../../../src/index.js';
import type { Scene } from '../scene.js';
import { holdAndPing } from './pinging-holder.js';
import { EnsembleRecorder, laneOf } from './recorder.js';

interface Stage {
  readonly ensemble: Ensemble;
  readonly recorder: EnsembleRecorder;
  readonly leader: Member;
  /** The followers that A and B are connected to. */
  readonly ofA: Member;
  readonly ofB: Member;
  readonly b: ZooKeeper;
  openA(sessionTimeoutMs: number): Promise<ZooKeeper>;
}

const SHORT_SESSION_MS = 4000;
/** So long that no lease needs a proof while the tour runs. */
const LONG_SESSION_MS = 60_000;
/** Ten seconds, as in ZooKeeper's sample configuration, since a tick is half a second here. */
const SYNC_LIMIT = 20;

export async function recordEnsemble(timeline: Timeline): Promise<Scene[]> {
  const recorder = new EnsembleRecorder(timeline);
  const newPeerTap = recorder.tapPeers.bind(recorder);
  const ensemble = await startEnsemble({ syncLimit: SYNC_LIMIT, record: false, newPeerTap });
  const clients: ZooKeeper[] = [];
  const open = async ({ proxy }: Member, sessionTimeoutMs: number): Promise<ZooKeeper> => {
    clients.unshift(await connect(proxy.address, { sessionTimeoutMs }));
    return clients[0] as ZooKeeper;
  };
  try {
    const { leader, followers } = await ensemble.untilServing();
    const [ofA, ofB] = followers as [Member, Member];
    recorder.tapClient('A', ofA);
    recorder.tapClient('B', ofB);
    const b = await open(ofB, LONG_SESSION_MS);
    const stage = { ensemble, recorder, leader, ofA, ofB, b, openA: (ms: number) => open(ofA, ms) };
    const scenes: Scene[] = [];
    for (const play of [oneWrite, pingsProveNothing, leaseRunsOut, newLeader]) scenes.push(await play(stage));
    return scenes;
  } finally {
    await ensemble.heal();
    await Promise.all(clients.map((zk) => zk.close()));
    await ensemble.stop();
  }
}

async function oneWrite(stage: Stage): Promise<Scene> {
  const { recorder, b } = stage;
  const a = await stage.openA(LONG_SESSION_MS);
  // A server's first write loads its classes, and takes many times as long as any other.
  await a.create('/pinged');
  await b.sync('/');
  const start = recorder.now;
  await b.exists('/hello', { watch: () => {} });
  await a.create('/hello', 'hi');
  await recorder.sees('the event', start, ({ name }) => name === 'event');
  await recorder.sees('both acknowledgements', start, ({ name }) => name === 'ACK', 2);
  const scene = cut(stage, start, () => true, {
    id: 'write',
    title: 'One write on three servers',
    story: `B's read is answered by its own server. A's create goes on to the leader, which gives it a zxid and proposes
it to both followers. The first acknowledgement makes a majority with the leader's own, so the leader commits. Each
follower then applies it: one answers A, and the other fires B's watch.`,
  });
  await a.close();
  return scene;
}

async function pingsProveNothing(stage: Stage): Promise<Scene> {
  const { recorder, ofA } = stage;
  const stop = await holdAndPing(ofA.proxy.port, '/pinged', SHORT_SESSION_MS);
  const isAnswerToA = ({ name, to }: Step): boolean => name === 'ping' && to === 'A';
  const { granted } = await queueB(stage, '/pinged');
  const start = recorder.now;
  await recorder.sees('a ping', start, isAnswerToA);
  await recorder.sees(
    "the follower's report",
    recorder.now - 1,
    ({ name, from }) => name === 'PING' && from === laneOf(ofA),
  );
  isolate(stage);
  const grant = await granted;
  await recorder.sees('another ping', recorder.now, isAnswerToA);
  recorder.timeline.note('A', 'still believes that it holds');
  const scene = cut(stage, start, concernsA(stage), {
    id: 'pings',
    title: 'Cut off: pings prove nothing',
    story: `A holds a lock on a session of four seconds, and only pings, as most clients do. Then its server is cut off from
the other two. That server goes on answering A, but can no longer report A to the leader. So the leader ends the session
and B gets the lock, while A's pings are still being answered. Two clients now believe that they hold it.`,
    showsHeartbeats: true,
  });
  stop();
  await grant.release();
  await heal(stage);
  return scene;
}

async function leaseRunsOut(stage: Stage): Promise<Scene> {
  const { recorder } = stage;
  const a = await stage.openA(SHORT_SESSION_MS);
  const held = await new Lock(a, '/leased', { identity: 'A' }).acquire();
  held.signal.addEventListener('abort', () => recorder.timeline.note('A', 'lease runs out: LOCK_LOST'));
  const { granted } = await queueB(stage, '/leased');
  const start = recorder.now;
  await recorder.sees('a proof', start, ({ name, to }) => name === 'multi' && to === 'A', 2);
  isolate(stage);
  const grant = await granted;
  const scene = cut(stage, start, concernsA(stage), {
    id: 'lease',
    title: 'Cut off: the lease runs out first',
    story: `The same cut, but A is zk-baton. It trusts only writes that a majority has committed: multis that check its node
and change nothing. After the cut no request gets through the leader, and a new connection does not help. So A's lease
runs out, and A is told to stop, before the leader ends the session and B gets the lock.`,
    showsHeartbeats: true,
  });
  await grant.release();
  await heal(stage);
  await a.close();
  return scene;
}

async function newLeader(stage: Stage): Promise<Scene> {
  const { recorder, leader, b } = stage;
  await b.close();
  const a = await stage.openA(LONG_SESSION_MS);
  await a.setData('/hello', 'before');
  const start = recorder.timeline.note(laneOf(leader), 'crashes');
  recorder.unreachable.add(leader);
  await leader.kill();
  await recorder.sees('the resume', start, ({ name, to }) => name === 'connect' && to === 'A');
  await a.setData('/hello', 'after');
  const scene = cut(stage, start, ({ isLost }) => !isLost, {
    id: 'election',
    title: 'A new leader and a new epoch',
    story: `The leader crashes. The other two hang up on their clients and vote: the longer history wins, and then the higher
id. The winner names a new epoch and brings its follower up to date. Only then can A resume its session. The zxid of
A's next write has the new epoch in its upper half, so it is above every earlier one.`,
  });
  const winner = await stage.ensemble.leader();
  const detailOf = ({ name, detail }: Lane): string =>
    name === laneOf(winner) ? 'new leader' : detail === 'leader' ? 'old leader' : detail;
  const lanes = scene.lanes.filter(({ name }) => name !== 'B').map((lane) => ({ ...lane, detail: detailOf(lane) }));
  return { ...scene, lanes };
}

/** Resolves once B waits behind A. */
async function queueB({ b, recorder }: Stage, path: string): Promise<{ granted: Promise<Grant> }> {
  const start = recorder.now;
  const granted = new Lock(b, path, { identity: 'B' }).acquire().then((grant) => {
    recorder.timeline.note('B', 'holds the lock');
    return grant;
  });
  // If the tour fails meanwhile, that failure is the one to report.
  granted.catch(() => {});
  await recorder.sees("B's two watches", start, ({ name, to }) => name === 'getData' && to === 'B', 2);
  return { granted };
}

function isolate({ ensemble, recorder, ofA }: Stage): void {
  ensemble.isolate(ofA);
  recorder.unreachable.add(ofA);
  recorder.timeline.note(laneOf(ofA), 'is cut off from the other servers');
}

async function heal({ ensemble, recorder, ofA }: Stage): Promise<void> {
  const start = recorder.now;
  recorder.unreachable.clear();
  await ensemble.heal();
  await recorder.sees('the follower to be back', start, ({ name, to }) => name === 'UPTODATE' && to === laneOf(ofA));
  await ensemble.untilServing();
}

/** Leaves out B's heartbeats, and the servers' pings but for those that report A. */
function concernsA({ ofA }: Stage): (step: Step) => boolean {
  return ({ name, from, to, gist, isHeartbeat }) =>
    name === 'PING' ? from === laneOf(ofA) && gist !== '' : !(isHeartbeat && (from === 'B' || to === 'B'));
}

/** Makes a scene of the steps from `start` until now. */
function cut(
  { recorder, leader, ofA, ofB }: Stage,
  start: number,
  belongs: (step: Step) => boolean,
  words: Pick<Scene, 'id' | 'title' | 'story' | 'showsHeartbeats'>,
): Scene {
  const all = [...recorder.timeline.steps.entries()].slice(start).filter(([, step]) => belongs(step));
  const listed = all.map(([, step]) => step).filter(({ isHeartbeat }) => words.showsHeartbeats || !isHeartbeat);
  const lanes = [
    { name: 'A', detail: 'client' },
    ...[ofA, leader, ofB].map((member) => ({
      name: laneOf(member),
      detail: member === leader ? 'leader' : 'follower',
    })),
    { name: 'B', detail: 'client' },
  ];
  return { ...words, lanes, stepIds: all.map(([id]) => id), listing: (options) => listing(listed, options) };
}

function listing(steps: readonly Step[], { paint = (_, text): string => text }: FormatOptions = {}): string {
  const lines = steps.map(({ atMs, kind, from, to, name, gist, isLost }) => {
    const time = ((atMs - (steps[0] as Step).atMs) / 1000).toFixed(3).padStart(6);
    const route = (kind === 'note' ? from : `${from} > ${to}`).replaceAll('Server ', 'S').padEnd(7);
    const what = kind === 'note' ? paint('yellow', `[${name}]`) : paint('cyan', name);
    return [paint('dim', time), ` ${route} `, what, gist, isLost && '(lost)'].filter(Boolean).join(' ');
  });
  return lines.join('\n');
}
