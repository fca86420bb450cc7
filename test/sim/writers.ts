// Callers that keep state in ZooKeeper: with plain writes, with commit and update, and with those on a grant.
import type { Grant, NodeData } from '../../src/index.js';
import type { Hold } from '../soak/history.js';
import type { Caller } from './caller.js';
import { LEDGER } from './roots.js';
import type { Tracked } from './rules/writes.js';
import { codeOf } from './world.js';

/** Its parents are missing at first. */
const UPDATED = '/state/of/all';

/** If its reply is lost, a read says what became of it. `session` is the one that it has to belong to. */
export async function writePlainly(caller: Caller, session?: bigint): Promise<void> {
  const { zk, who, client, stage } = caller;
  const write = stage.referee.writes.track({ who, client, session });
  const path = `${LEDGER}/${write.order}`;
  const error = await caller.write(write, zk.create(path, write.data));
  if (codeOf(error) !== 'CONNECTION_LOSS') return;
  const stat = await caller.attempt('the read', zk.exists(path));
  if (stat === null && client.expiries === write.expiries && !stage.world.mayPassLateWrites)
    stage.referee.writes.refused(write, 'been missed by a read');
}

/** A read is sent again after a cut, unless a write was lost with it. */
export async function readPlainly(caller: Caller): Promise<void> {
  const { zk, client, stage } = caller;
  const read = zk.getData(LEDGER).catch((error: unknown) => {
    const isExcused =
      client.machine.route.hasLostWrite ||
      stage.world.hasStruck('reply-malformed') ||
      stage.world.history.faults.length > 3 ||
      stage.world.busy;
    if (codeOf(error) === 'CONNECTION_LOSS' && !isExcused) caller.fail('repeated', `got ${error}`);
    throw error;
  });
  await caller.attempt('the read', read);
}

export function commitOrUpdate(caller: Caller): Promise<unknown> {
  const { zk, who, client, stage } = caller;
  const write = stage.referee.writes.track({ who, client, isCommit: true });
  return send(caller, zk, write, () => false);
}

/** `releasedAt` is Infinity until the holder calls `release`. `holds` are its own, or those that it is nested in. */
export function writeOnGrant(
  caller: Caller,
  grant: Grant,
  holds: readonly Hold[],
  releasedAt: () => number,
): Promise<unknown> {
  const { zk, who, client, stage } = caller;
  const { world, referee } = stage;
  const session = holds[0]?.session;
  const write = referee.writes.track({ who, client, isCommit: true, fence: holds, session, releasedAt });
  const isReleased = (): boolean => releasedAt() < Infinity;
  const wasReleased = isReleased();
  if (wasReleased) referee.writes.refused(write, 'been called after the release');
  return send(caller, grant, write, (code, isUpdate) => {
    if (code !== 'LOCK_LOST') return false;
    const stands = holds.every(({ path, token }) => world.ensemble.truth.nodes.get(path)?.stat.czxid === token);
    const isConnected = zk.state === 'connected' && zk.sessionId === session;
    // The server decides, and not `held`. A release waits for a commit, but not for an update.
    const isOwed = isReleased() ? !isUpdate && !wasReleased && caller.isUndisturbed : stands && isConnected;
    if (isOwed) caller.fail('checkpoint', `got LOCK_LOST for ${write.data}, which was called while its node stood`);
    return true;
  });
}

type Judge = (code: string, isUpdate: boolean) => boolean;

function send(
  caller: Caller,
  target: Pick<Grant, 'commit' | 'update'>,
  write: Tracked,
  judge: Judge,
): Promise<unknown> {
  const { world, referee } = caller.stage;
  const signal = caller.impatience(0.1, 5);
  const kind = world.random.next();
  if (kind < 0.4) {
    const change = async (node: NodeData | null): Promise<string> => {
      write.saw = node?.data?.toString() ?? 'nothing';
      if (world.chance(0.3)) await caller.pause(3);
      return write.data;
    };
    return caller.write(write, target.update(UPDATED, change, { signal }), (code) => judge(code, true));
  }
  const create = { op: 'create', path: `${LEDGER}/c-`, data: write.data, sequential: true } as const;
  if (kind < 0.92) return caller.write(write, target.commit([create], { signal }), (code) => judge(code, false));

  referee.writes.refused(write, 'an operation that fails');
  const doomed = target.commit([create, { op: 'check', path: '/missing' }], { signal }).catch((error) => {
    if (codeOf(error) === 'NO_NODE' && (error.index !== 1 || error.path !== '/missing'))
      caller.fail('error', `got ${error}, with the index ${error.index} and the path ${error.path}`);
    throw error;
  });
  return caller.write(write, doomed, (code) => code === 'NO_NODE' || judge(code, false));
}
