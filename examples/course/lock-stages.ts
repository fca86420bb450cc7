// The lock, and what can go wrong under it. The server's nodes say who holds, whatever the program believes.
import { randomUUID } from 'node:crypto';
import { Op } from '../../rig/frames.js';
import { QUIET_MS } from './client-stages.js';
import * as sample from './samples.js';
import { TIMEOUT_MS, type Trial } from './trial.js';
import { fieldOf } from './wire.js';

const CREATES: readonly number[] = [Op.create, Op.create2, Op.multi];
const NOT_ITS_TURN =
  'while a node with a lower number was in the queue. Sort by the last ten digits, not by the whole name';

/** The paths of the lock's nodes, in the order of their numbers. */
async function queueOf(t: Trial): Promise<string[]> {
  const names = await t.zk.getChildren(t.path);
  return names.sort((a, b) => Number(a.slice(-10)) - Number(b.slice(-10))).map((name) => `${t.path}/${name}`);
}

/** Its name sorts after nearly any other, so that only its number puts it first. */
async function joinAsRival(t: Trial): Promise<string> {
  const name = `_c_ffffffff${randomUUID().slice(8)}-lock-`;
  return (await t.zk.create(`${t.path}/${name}`, null, { ephemeral: true, sequential: true })).path;
}

/** The program has said "locked". Returns the node by which it holds. */
async function confirmHolder(t: Trial): Promise<string> {
  const [first] = await queueOf(t);
  t.check(first, `The program said "locked", but ${t.path} has no children.`);
  t.check(/\d{10}$/.test(first), `${first} is not sequential. A lock's node has the flags 3.`);
  const owner = (await t.zk.exists(first))?.ephemeralOwner;
  t.check(owner, `${first} is not ephemeral, so it would outlive its holder. A lock's node has the flags 3.`);
  t.check(owner === t.wire.session?.id, `The program said "locked", but the first node is not its session's.`);
  return first;
}

async function expectLocked(t: Trial, hint?: string): Promise<string> {
  await t.answer('locked', hint);
  return confirmHolder(t);
}

function takeFreeLock(t: Trial): Promise<string> {
  t.tell(`lock ${t.path}`, sample.lockNode(t.path));
  return expectLocked(t);
}

/** For a program that is recovering. A library may pass a lost connection on to its caller, who then asks again. */
async function expectLockedInTheEnd(t: Trial, hint: string): Promise<string> {
  for (let retries = 0; retries < 3; retries++) {
    await t.poll(() => t.program.lines.length > 0);
    if (t.program.lines.length === 0) t.check(false, `No line "locked" came in ${t.patienceMs / 1000} s. ${hint}`);
    if (!t.program.lines[0]?.startsWith('error')) break;
    t.takeLine();
    await t.silently('unasked', () => false, QUIET_MS);
    t.tell(`lock ${t.path}`);
  }
  return expectLocked(t, hint);
}

async function unlock(t: Trial, node: string): Promise<void> {
  t.tell('unlock', sample.remove(node));
  await t.answer('unlocked');
  const isEmpty = await t.poll(async () => (await queueOf(t)).length === 0);
  t.check(isEmpty, 'The program said "unlocked", but has left a node that keeps everyone else out.');
}

async function queueBehind(t: Trial, rival: string): Promise<void> {
  const mark = t.wire.seen.length;
  t.tell(`lock ${t.path}`, sample.lockNode(t.path));
  const hasJoined = await t.silently(NOT_ITS_TURN, async () => (await queueOf(t)).at(-1) !== rival);
  t.check(hasJoined, 'The lock is taken, and the program did not join the queue with a node of its own.');
  t.expected = sample.watch(rival);
  const isWatching = await t.silently(NOT_ITS_TURN, () => t.watchSince(mark));
  t.check(isWatching, 'The lock is taken, and the program set no watch by which to learn of its release.');
  await t.silently(NOT_ITS_TURN, () => false, QUIET_MS);
}

export async function lock(t: Trial): Promise<void> {
  await unlock(t, await takeFreeLock(t));
  const [holder, quitter] = [await joinAsRival(t), await joinAsRival(t)];
  await queueBehind(t, quitter);
  const behind = await joinAsRival(t);
  t.expected = sample.list(t.path);
  await t.zk.delete(quitter);
  await t.silently('when the waiter ahead of it gave up, though the holder still held', () => false, 2 * QUIET_MS);
  await t.zk.delete(holder);
  const node = await expectLocked(t, 'The nodes ahead of it have gone. Is it waiting for the one behind it?');
  await t.zk.delete(behind);
  await unlock(t, node);
}

export async function lostReply(t: Trial): Promise<void> {
  void t.wire
    .drop(({ opcode, bytes }) => CREATES.includes(opcode) && bytes.includes(`${t.path}/`), 'reply')
    .then(() => t.note('the reply to the create is lost, and the connection is cut'));
  t.tell(`lock ${t.path}`, sample.list(t.path));
  const hint = 'The server made its node, but the reply was lost. Is the program waiting behind its own node?';
  await unlock(t, await expectLockedInTheEnd(t, hint));
}

export async function resume(t: Trial): Promise<void> {
  const holder = await joinAsRival(t);
  await queueBehind(t, holder);
  const { session } = t.wire;
  const place = (await queueOf(t)).at(-1) as string;
  const seenZxid = (await t.zk.exists(place))?.czxid ?? 0n;
  t.expected = sample.connect(TIMEOUT_MS.asked, session, seenZxid);
  const before = t.wire.requests.length;
  t.note('the connection is cut, and the holder leaves');
  t.wire.hold();
  t.wire.cut();
  await t.zk.delete(holder);
  t.wire.release();
  const greeting = await t.poll(() => t.wire.requests.slice(before).find(({ opcode }) => opcode === Op.handshake));
  t.check(greeting, 'The connection was cut, and the program did not connect again.');
  t.check(fieldOf(greeting, 'sessionId') === session?.id, "The new handshake does not carry the session's id.");
  t.check(session && greeting.bytes.includes(session.password), "The new handshake lacks the session's password.");
  const lastZxid = fieldOf(greeting, 'lastZxidSeen') as bigint;
  t.check(lastZxid >= seenZxid, 'Its lastZxidSeen is below a zxid that it has seen, so it could go back in time.');
  t.expected = sample.list(t.path);
  const node = await expectLocked(t, 'The holder left during the cut, and the watch ended with the old connection.');
  t.check(node === place, 'The program gave up its place in the queue, though its session lived on.');
  await unlock(t, node);
}

export async function expiry(t: Trial): Promise<void> {
  await takeFreeLock(t);
  t.expected = sample.connect(TIMEOUT_MS.asked, t.wire.session);
  t.note('the session is ended');
  await t.wire.expireSession();
  await t.answer('lost', 'Its session has expired, which a timeOut of 0 in the reply to a handshake shows.');
  t.tell(`lock ${t.path}`, sample.connect(TIMEOUT_MS.asked));
  await unlock(t, await expectLockedInTheEnd(t, 'It needs a new session.'));
}

/** A real server hangs up once it notices that it is cut off. By default this one notices too late. */
export async function cutOff(t: Trial, noticesAfterMs?: number): Promise<void> {
  const node = await takeFreeLock(t);
  t.expected = sample.setData(node);
  // A holder that gave up after a fixed time would otherwise pass.
  await t.silently('while its connection was sound', () => false, TIMEOUT_MS.granted);
  let heardFirst: boolean | undefined;
  const watch = (): void => {
    heardFirst ??= t.program.lines.length > 0;
  };
  // A watch on its children fires only when the node goes, and not when its holder writes to it.
  await t.zk.getChildren(node, { watch });
  await t.wire.cutOffFromQuorum();
  t.note('the server is cut off from the majority');
  const isDecided = (): boolean => heardFirst !== undefined || t.program.lines.length > 0;
  if (noticesAfterMs !== undefined) {
    await t.poll(isDecided, noticesAfterMs);
    t.wire.refuse();
  }
  await t.poll(isDecided);
  t.check(
    heardFirst ?? t.program.lines.length > 0,
    'The session expired and the lock was free for others, but the program had not said "lost". Its server was cut off from the majority, and such a server still answers pings and reads.',
  );
  await t.answer('lost');
}
