// A worker's exactly-once calls. Each is recorded with what its caller was told, to be held against what the servers have.
import type { Grant, MultiOperation, ZooKeeper } from '../../src/index.js';
import { type Actor, isClosed, plainCall } from './actor.js';
import { clock } from './history.js';
import { codeOf } from './recorder.js';
import { entryPrefix, type Fence, JOURNAL, UNFENCED, type Write } from './state-records.js';

/** These promise that nothing was applied. The journal is missing at the start of a round, and after a wipe. */
const REFUSALS = ['LOCK_LOST', 'SESSION_EXPIRED', 'CONNECT_FAILED', 'NO_NODE'];

const underWay = new Set<Promise<unknown>>();

export function entryFor(id: string, fence: Fence = UNFENCED): MultiOperation {
  return { op: 'create', path: `${JOURNAL}/${entryPrefix({ id, ...fence })}`, sequential: true };
}

/** Never rejects. `call` is given the id of the write. */
export async function recordWrite(
  actor: Actor,
  zk: ZooKeeper,
  kind: Write['kind'],
  call: (id: string) => Promise<unknown>,
): Promise<Write['outcome']> {
  const { recorder } = actor;
  const [id, from, session] = [recorder.newId(), clock(), zk.sessionId];
  const record = (outcome: Write['outcome'], sum?: bigint): Write['outcome'] => {
    recorder.state.writes.push({ id, kind, outcome, sum, from, until: clock() });
    return outcome;
  };
  try {
    const result = await call(id);
    return record('applied', typeof result === 'bigint' ? result : undefined);
  } catch (error) {
    const code = String(codeOf(error));
    if (code === 'NO_NODE') await plainCall(actor, (client) => client.ensure(JOURNAL));
    if (REFUSALS.includes(code)) return record('refused');
    // Only the end of the session may leave the outcome unknown, since nobody here deletes a receipt.
    const hasEnded = zk.sessionId !== session || zk.state !== 'connected';
    if (!(code === 'CONNECTION_LOSS' && hasEnded) && !(code === 'CLOSED' && isClosed(zk))) recorder.fail(error);
    return record('unknown');
  }
}

/** The caller need not await it. */
export function commitUnder(actor: Actor, zk: ZooKeeper, grant: Grant, fence: Fence): Promise<void> {
  const wasHeld = grant.held;
  const commit = recordWrite(actor, zk, 'commit', (id) => grant.commit([entryFor(id, fence)])).then((outcome) => {
    underWay.delete(commit);
    if (outcome === 'applied')
      actor.recorder.count(wasHeld ? 'commits under a lock' : 'commits after being told to stop');
    else if (outcome === 'refused' && !wasHeld) actor.recorder.count('commits refused to a lost grant');
  });
  underWay.add(commit);
  return commit;
}

export async function awaitCommits(): Promise<void> {
  await Promise.all(underWay);
}
