// The writes of `set`. None is ever applied twice, since a second one could undo another client's.
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { hasCode, nullIf, ZooKeeperError } from '../../client/errors.js';
import { parentOf } from '../../client/paths.js';
import type { Stat } from '../../protocol/records.js';
import { CommandError, Exit, noSuchNode } from '../command.js';
import { peek, unknownOutcome, type Verdict, type Write, writeOnce } from './write-once.js';

/** A node that others write without pause could keep a conditional write out for ever. */
const CONDITIONAL_ROUNDS = 3;

export async function put(zk: ZooKeeper, path: string, data: Buffer): Promise<void> {
  for (let round = 0; ; round++) {
    const before = await peek(zk, path);
    const write =
      before === null
        ? await creation(zk, path, data)
        : overwrite(zk, path, data, round < CONDITIONAL_ROUNDS ? before : undefined);
    if (await writeOnce(zk, write)) return;
  }
}

/** Two who add one to a counter write the same data, and only one may be told that it worked. So data is no evidence. */
export async function putAtVersion(zk: ZooKeeper, path: string, data: Buffer, version: number): Promise<void> {
  const before = await peek(zk, path);
  if (before === null) throw noSuchNode(path);
  if (before === undefined || before.version === version) {
    const { conflicts, judge } = overwrite(zk, path, data, before);
    const plain: Write = {
      path,
      conflicts,
      send: () => zk.setData(path, data, { version }),
      judge: () => judge().then((verdict) => (verdict === 'applied' ? 'unknown' : verdict)),
    };
    if ((await commitAtVersion(zk, path, data, version)) ?? (await writeOnce(zk, plain))) return;
  }
  const now = await peek(zk, path).catch(() => undefined);
  const fact = now ? `has version ${now.version}, not ${version}` : `does not have version ${version}`;
  throw new CommandError(Exit.CONFLICT, `${path} ${fact}; nothing was written`);
}

/** Whether it was applied. Null if it was not even tried, as when the user may not make a receipt. */
async function commitAtVersion(zk: ZooKeeper, path: string, data: Buffer, version: number): Promise<boolean | null> {
  // A commit waits for its outcome through any outage. A read gives up after --connect-timeout, and then so do we.
  const outage = new AbortController();
  zk.on('state', (state) => {
    if (state === 'reconnecting') zk.exists(path).catch((error) => hasCode(error, 'CONNECT_FAILED') && outage.abort());
  });
  try {
    await zk.commit([{ op: 'setData', path, data, version }], { signal: outage.signal });
    return true;
  } catch (error) {
    if (outage.signal.aborted || hasCode(error, 'CONNECTION_LOSS')) throw unknownOutcome(path);
    if (hasCode(error, 'CONNECT_FAILED', 'CLOSED', 'AUTH_FAILED')) throw error;
    if (error instanceof ZooKeeperError && error.index === undefined) return null;
    if (hasCode(error, 'BAD_VERSION', 'NO_NODE')) return false;
    throw error;
  }
}

/** Without `before` the write has no condition, and a lost reply leaves no evidence. */
function overwrite(zk: ZooKeeper, path: string, data: Buffer, before: Stat | undefined): Write {
  return {
    path,
    send: () => zk.setData(path, data, { version: before?.version }),
    conflicts: ['BAD_VERSION', 'NO_NODE'],
    async judge(): Promise<Verdict> {
      const now = await zk.getData(path);
      if (!before || now.stat.czxid !== before.czxid) return 'unknown';
      if (now.stat.version === before.version) return 'untouched';
      // If another client wrote the same bytes, the node is as the user asked all the same.
      if (now.data?.equals(data)) return 'applied';
      return now.stat.version === before.version + 1 ? 'overtaken' : 'unknown';
    },
  };
}

async function creation(zk: ZooKeeper, path: string, data: Buffer): Promise<Write> {
  const parent = parentOf(path);
  if ((await peek(zk, parent)) === null) await zk.ensure(parent);
  const before = await peek(zk, parent);
  return {
    path,
    send: () => zk.create(path, data),
    conflicts: ['NODE_EXISTS', 'NO_NODE'],
    async judge(): Promise<Verdict> {
      const now = await zk.getData(path).catch(nullIf('NO_NODE'));
      if (now) return now.data?.equals(data) ? 'applied' : 'unknown';
      // The node may have been made and then consumed. Its parent counts each child that comes or goes.
      const after = await zk.exists(parent);
      if (!before || after?.czxid !== before.czxid) return 'unknown';
      const hasLostNoChild = after.cversion - before.cversion === after.numChildren - before.numChildren;
      return hasLostNoChild ? 'untouched' : 'unknown';
    },
  };
}
