import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { hasCode } from '../client/errors.js';
import { childOf } from '../client/paths.js';
import { type Contender, inQueueOrder, readContender } from '../recipes/contenders.js';
import type { Grant } from '../recipes/grant.js';
import { Lock, type LockOptions } from '../recipes/lock.js';
import type { Lockable } from '../recipes/lockable.js';
import { OwnerLock } from '../recipes/owner/owner-lock.js';
import { ReadWriteLock } from '../recipes/read-write-lock.js';
import {
  blameUsage,
  type Command,
  Exit,
  exitCodeOfSignal,
  type FlagValues,
  onSignals,
  parseDuration,
  parseFlags,
  parsePath,
  parsePositiveDuration,
  parseTime,
  UsageError,
} from './command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, open, readConnection, reportOutages } from './connection.js';
import { isUnderNohup } from './inherited.js';
import { Job, PASSED_SIGNALS } from './job.js';
import { LastRun } from './last-run.js';
import { describe, formatTime, warn } from './terminal.js';

const help = `Usage: zk-baton lock PATH [options] -- COMMAND [ARG...]

Runs COMMAND, without a shell, while holding the lock at PATH. The fencing token
is in $ZK_BATON_TOKEN. If the lock is lost, COMMAND and its children are ended.

Options:
  -w, --timeout TIME       Give up after waiting this long (500ms, 30s, 5m, 1h)
  -n, --no-wait            Give up at once if someone is ahead
  --max-time TIME          End COMMAND if it runs longer, and exit with 124
  --skip-within TIME       Do not run if a run that succeeded began less than
                           TIME ago, by the ensemble's clock
  -s, --shared             Hold it together with other --shared holders
  --key KEY                Take one of many locks in the directory PATH
  --layout NAME            Node names: curator (default), curator-write, kazoo,
                           or owner for an OwnerLock
  --identity TEXT          What others see of you (default: host:pid)
  --grace TIME             From SIGTERM to SIGKILL when COMMAND is ended
                           (default: a twentieth of the session timeout)
  -q, --quiet              Do not say who holds the lock, or why it is skipped

${CONNECTION_HELP}

Exit status: COMMAND's, or 128 + the number of the signal that ended it, or
  64 wrong usage   69 no server   70 other failure   75 busy or skipped
  76 lock was lost   77 not allowed   124 ran past --max-time
  126 cannot run   127 not found

Example:
  zk-baton lock --server zk1:2181 /locks/backup --timeout 5m -- ./backup.sh`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  timeout: { type: 'string', short: 'w' },
  'no-wait': { type: 'boolean', short: 'n' },
  'max-time': { type: 'string' },
  'skip-within': { type: 'string' },
  shared: { type: 'boolean', short: 's' },
  key: { type: 'string' },
  layout: { type: 'string' },
  identity: { type: 'string' },
  grace: { type: 'string' },
  quiet: { type: 'boolean', short: 'q' },
} as const;

interface Request extends FlagValues<typeof FLAGS> {
  readonly path: string;
  readonly argv: [string, ...string[]];
  /** Zero does not wait. */
  readonly timeoutMs: number | undefined;
  readonly graceMs: number | undefined;
  readonly maxTimeMs: number | undefined;
  readonly skipWithinMs: number | undefined;
}

const RELEASE_CHANNEL = 'zk-baton:lock:release';
const RELEASE_WAIT_MS = 1000;
const HOLDER_WAIT_MS = 3000;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const request = readRequest(args);
  const connection = readConnection(request);
  const interrupt = new AbortController();
  let zk: ZooKeeper | undefined;
  let job: Job | undefined;
  let grant: Grant | null = null;
  const ignoresHangUp = isUnderNohup();
  // One handler from start to end: no signal may find the process unguarded while it has a node.
  const stopListening = onSignals((signal) => {
    if (signal === 'SIGHUP' && ignoresHangUp) return;
    if (job) job.pass(signal);
    else interrupt.abort(signal);
  }, PASSED_SIGNALS);
  // Only an acquire that had a subscriber from its start reports its release.
  subscribe(RELEASE_CHANNEL, reportRefusal);
  try {
    zk = await open(connection, interrupt.signal);
    if (!request.quiet) reportOutages();
    grant = await take(zk, request, interrupt.signal);
    if (!grant) return interrupt.signal.aborted ? exitCodeOfSignal(interrupt.signal.reason) : Exit.BUSY;
    const lastRun = request.skipWithinMs === undefined ? null : new LastRun(zk, grant, request.path, request.key);
    if (lastRun && isTooSoon(request, await lastRun.begin(interrupt.signal))) return Exit.BUSY;
    interrupt.signal.throwIfAborted();

    job = new Job(grant, graceOf(request, zk.sessionTimeoutMs), request.maxTimeMs);
    const status = await job.run(request.argv);
    if (status === Exit.OK) await lastRun?.succeed().catch(reportUnrecorded);
    return status;
  } catch (error) {
    if (interrupt.signal.aborted) return exitCodeOfSignal(interrupt.signal.reason);
    throw error;
  } finally {
    // Closing frees the lock too, so the release is not given long.
    if (grant?.held) await Promise.race([grant.release(), sleep(RELEASE_WAIT_MS, undefined, { ref: false })]);
    await zk?.close();
    unsubscribe(RELEASE_CHANNEL, reportRefusal);
    stopListening();
  }
}

function isTooSoon({ path, quiet, skipWithinMs = 0 }: Request, elapsedMs: number): boolean {
  // A new leader's clock may be a little behind the last one's. A record from the far future must not stop every run.
  if (Math.abs(elapsedMs) >= skipWithinMs) return false;
  if (!quiet) warn(`skipped: a run that succeeded under ${path} began ${formatTime(elapsedMs)} ago`);
  return true;
}

function reportUnrecorded({ message }: Error): void {
  warn(`the command succeeded, but that may not be on record, so the next run may not be skipped: ${message}`);
}

/**
 * The end of the session frees the lock in any case. But an ACL that refuses the delete will block the lock for good
 * when a longer-lived program takes it, so the operator should hear of that.
 */
function reportRefusal(message: unknown): void {
  const { lock, error } = message as { lock: string; error?: Error };
  if (error) warn(`the server refused to release ${lock}, so the session is ended to free it: ${error.message}`);
}

function readRequest(args: string[]): Request {
  const end = args.indexOf('--');
  const [file, ...rest] = end === -1 ? [] : args.slice(end + 1);
  if (!file) throw new UsageError('give the command after "--", as in: zk-baton lock /locks/a -- sleep 5');
  const { values, positionals } = parseFlags(args.slice(0, end), FLAGS, 1);
  for (const group of [
    ['timeout', 'no-wait'],
    ['shared', 'key', 'layout'],
    // Shared holders run side by side, so none would wait to learn whether another succeeds.
    ['shared', 'skip-within'],
  ] as const) {
    const [one, other] = group.filter((flag) => values[flag] !== undefined);
    if (other) throw new UsageError(`give --${one} or --${other}, not both`);
  }
  if (!['curator', 'curator-write', 'kazoo', 'owner'].includes(values.layout ?? 'curator')) {
    throw new UsageError(`--layout takes curator, curator-write, kazoo or owner, not "${values.layout}"`);
  }
  const path = parsePath(positionals[0]);
  const skipWithin = values['skip-within'];
  if (skipWithin !== undefined && path === '/') {
    throw new UsageError('--skip-within keeps its record beside the lock, so PATH cannot be "/"');
  }
  return {
    ...values,
    path,
    skipWithinMs: skipWithin === undefined ? undefined : parseTime('--skip-within', skipWithin),
    argv: [file, ...rest],
    timeoutMs: values['no-wait'] ? 0 : parseDuration('--timeout', values.timeout),
    graceMs: parseDuration('--grace', values.grace),
    maxTimeMs: parsePositiveDuration('--max-time', values['max-time']),
  };
}

/** A holder that is cut off hears of it a tenth of the session timeout before anyone else can be granted. */
function graceOf({ graceMs }: Request, sessionTimeoutMs: number): number {
  const marginMs = sessionTimeoutMs / 10;
  if (graceMs !== undefined && graceMs >= marginMs) {
    warn(`after a loss the command may outlast the lock: keep --grace under ${marginMs}ms, or raise --session-timeout`);
  }
  return graceMs ?? marginMs / 2;
}

function lockOf(zk: ZooKeeper, { path, shared, layout, key, identity }: Request): Lockable {
  try {
    if (layout === 'owner') return new OwnerLock(zk, path, { owner: identity ?? `${hostname()}:${process.pid}` });
    if (shared || layout === 'curator-write')
      return new ReadWriteLock(zk, path, { identity })[shared ? 'read' : 'write'];
    return new Lock(zk, path, { identity, layout: layout as LockOptions['layout'], ...(key !== undefined && { key }) });
  } catch (error) {
    return blameUsage(error);
  }
}

/** Null if the lock is busy. */
async function take(zk: ZooKeeper, request: Request, signal: AbortSignal): Promise<Grant | null> {
  const { timeoutMs, quiet } = request;
  const lock = lockOf(zk, request);
  const waiting = new AbortController();
  if (!quiet && timeoutMs !== 0) reportHolders(zk, request, waiting.signal).catch(() => {});
  const grant = await (timeoutMs === 0 ? lock.tryAcquire({ signal }) : lock.acquire({ timeoutMs, signal }))
    .catch((error: unknown) => {
      // Without a server, nobody knows whether the lock is busy.
      if (hasCode(error, 'LOCK_TIMEOUT') && zk.state === 'connected') return null;
      throw error;
    })
    .finally(() => waiting.abort());
  if (!grant) await reportGivingUp(zk, request);
  return grant;
}

/** A holder that has outlasted --skip-within is costing runs. In silence, each of them would look like a healthy skip. */
async function reportGivingUp(zk: ZooKeeper, request: Request): Promise<void> {
  const { path, timeoutMs, quiet, skipWithinMs = Infinity } = request;
  if (quiet && skipWithinMs === Infinity) return;
  const holder = await readHolder(zk, request, AbortSignal.timeout(HOLDER_WAIT_MS));
  const isOverdue = holder !== null && Date.now() - holder.createdAt.getTime() > skipWithinMs;
  if (quiet && !isOverdue) return;
  const outcome = timeoutMs === 0 ? `${path} is busy` : `gave up on ${path} after ${request.timeout}`;
  const suspicion = isOverdue ? `, which is older than --skip-within ${request['skip-within']} and may be hung` : '';
  warn(holder ? `${outcome}: held by ${describe(holder)}${suspicion}` : outcome);
}

/** Polls, because a watch on the holder would make each release wake every waiter. Ends by rejecting. */
async function reportHolders(zk: ZooKeeper, request: Request, signal: AbortSignal): Promise<never> {
  let reported: bigint | undefined;
  for (let pauseMs = 50; ; pauseMs = Math.min(pauseMs * 2, 5000)) {
    await sleep(pauseMs, undefined, { signal });
    const holder = await readHolder(zk, request, signal);
    if (!holder || holder.token === reported) continue;
    reported = holder.token;
    warn(`waiting for ${request.path}: held by ${describe(holder)}`);
  }
}

/** Only for a message, so a failure is just no answer. */
async function readHolder(
  zk: ZooKeeper,
  { path, key, layout }: Request,
  signal: AbortSignal,
): Promise<Contender | null> {
  const [first] = inQueueOrder(await zk.getChildren(path, { signal }).catch(() => []), key);
  const node = layout === 'owner' ? path : first && childOf(path, first);
  const holder = node ? await readContender(zk, node, signal).catch(() => null) : null;
  return holder?.sessionId === zk.sessionId ? null : holder;
}
