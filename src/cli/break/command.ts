import { childOf, nameOf, parentOf } from '../../client/paths.js';
import { markedBy } from '../../recipes/owner/owner-node.js';
import { SEMAPHORE_LEASES, SEMAPHORE_LINE } from '../../recipes/queue/layouts.js';
import { type Command, Exit, parseFlags, parseInteger, parsePath, UsageError } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, withClient } from '../connection.js';
import { LockReader } from '../queue/reader.js';
import { isLeaseName, isUniqueName, keyOf, type Row } from '../queue/rows.js';
import { describe, escapeText, print, warn } from '../terminal.js';
import { removeHolder } from './remove.js';

const help = `Usage: zk-baton break PATH --token N [options]

Removes the holder of the lock at PATH, only if it still holds with the token N,
and says who it was. "zk-baton queue PATH" shows the tokens.

This does not stop the holder's process. The next holder may start before this
one has stopped, so end that process first if you can.

Options:
  --token N                The holder's fencing token
  --key KEY                Only this lock of a keyed directory (default: any)
  --permits N              A semaphore's size, to tell if its last lease holds

${CONNECTION_HELP}

Exit status:
  0 removed   64 wrong usage   65 nobody holds with that token
  69 no server   70 other failure   77 not allowed

Example:
  zk-baton break --server zk1:2181 /locks/backup --token 8113`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  token: { type: 'string' },
  key: { type: 'string' },
  permits: { type: 'string' },
} as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 1);
  const given = parsePath(positionals[0]);
  const token = parseToken(values.token);
  const permits = values.permits === undefined ? undefined : parseInteger('--permits', values.permits, 1, 2 ** 31 - 1);
  return withClient(readConnection(values), async (zk) => {
    const reader = new LockReader(zk);
    const path = await lockAround(reader, given);
    const rows = (await reader.lock(path, values.key)) ?? [];
    const [row, twin] = rows.filter(({ contender }) => contender.token === token && contender.path.startsWith(given));
    if (!row) return refuse(`nobody holds ${given} with token ${token}${holderAmong(rows, values.key)}`);
    if (twin) throw new UsageError(`several nodes have token ${token}: give --key, or the path of one node`);

    const who = describe(row.contender);
    const objection = objectionTo(row, rows, permits);
    if (objection) return refuse(`token ${token} belongs to ${who}, ${objection}`);
    if (!(await removeHolder(zk, row.contender))) return refuse(`${who} no longer holds ${path} with token ${token}`);
    const lock = row.key === undefined ? path : `key ${row.key} of ${path}`;
    print(escapeText(`removed token ${token} from ${lock}: it was held by ${who}`));
    return Exit.OK;
  });
}

/** In decimal, as `queue` shows it, or in hexadecimal, as ZooKeeper's own tools show a cZxid. */
function parseToken(text: string | undefined): bigint {
  if (text === undefined) throw new UsageError(`give the holder's token with --token; "zk-baton queue" shows it`);
  if (/^\s*(\d{1,19}|0x[\da-f]{1,16})\s*$/i.test(text)) return BigInt(text);
  throw new UsageError(`--token takes a whole number, as "zk-baton queue" shows it, not "${text}"`);
}

/** A path may name a contender's node, or half of a semaphore. Seen alone, a waiter there would look like a holder. */
async function lockAround(reader: LockReader, path: string): Promise<string> {
  const name = nameOf(path);
  const parent = parentOf(path);
  if (markedBy(name) !== undefined) throw new UsageError('that is the marker of an OwnerLock: give the lock itself');
  if (name === SEMAPHORE_LEASES || name === SEMAPHORE_LINE) {
    return (await reader.children(childOf(parent, SEMAPHORE_LEASES)))?.some(isLeaseName) ? parent : path;
  }
  if (!isUniqueName(name) && keyOf(name) === undefined) return path;
  // A directory or an OwnerLock may have such a name too.
  if ((await reader.node(path))?.sessionId === 0n) return path;
  return (await reader.children(parent))?.some((other) => markedBy(other) === name) ? path : lockAround(reader, parent);
}

function objectionTo(row: Row, rows: Row[], permits: number | undefined): string | undefined {
  if (row.contender.sessionId === 0n) return 'whose node is persistent, and so no lock';
  const isPastPermits = rows.filter(({ state }) => state === 'lease').indexOf(row) >= (permits ?? Infinity);
  if (row.state === 'waiting' || isPastPermits) return 'who is only waiting';
  if (row.mayBeWaiting && permits === undefined) return "who may only be waiting: give the semaphore's --permits";
  return undefined;
}

function holderAmong(rows: Row[], key: string | undefined): string {
  const holder = rows.find((row) => row.state === 'holding' && row.key === key)?.contender;
  return holder ? `: it is held with token ${holder.token} by ${describe(holder)}` : '';
}

function refuse(reason: string): number {
  warn(`${reason}; nothing was removed`);
  return Exit.CONFLICT;
}
