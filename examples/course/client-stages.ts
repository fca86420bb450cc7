// The stages up to the watch. Each starts with a fresh program that has just said "connected".
import { Op } from '../../rig/frames.js';
import * as sample from './samples.js';
import { quote, TIMEOUT_MS, type Trial } from './trial.js';
import { fieldOf } from './wire.js';

/** How long a program that should be waiting is given to speak too soon. */
export const QUIET_MS = 1000;

export async function handshake(t: Trial): Promise<void> {
  const [first] = t.wire.requests;
  const asked = first && fieldOf(first, 'timeOut');
  t.check(asked === TIMEOUT_MS.asked, `The handshake asks for a timeOut of ${asked}, not ${TIMEOUT_MS.asked}.`);
}

export async function ping(t: Trial): Promise<void> {
  t.expected = sample.ping();
  const { granted } = TIMEOUT_MS;
  const session = t.wire.session;
  const endsAt = performance.now() + granted * 1.25;
  while (performance.now() < endsAt) {
    const before = t.wire.requests.length;
    const hasSent = await t.silently('unasked', () => t.wire.requests.length > before, granted * 0.8);
    t.check(
      hasSent,
      `The program sent nothing for ${granted * 0.8} ms. The server granted a timeout of ${granted} ms, so a ping is due every ${granted / 3} ms, even while the program waits for a line.`,
    );
  }
  const refusal = t.wire.seen.find(({ err }) => err === -6);
  t.check(!refusal, 'The server does not know the opcode that the program sent.');
  t.check(t.wire.session === session, 'The program connected again. It should keep its one connection alive.');
}

async function expectChildren(t: Trial, path: string, hint?: string): Promise<void> {
  t.tell(`list ${path}`, sample.list(path));
  const said = (await t.answer('children', hint)).sort().join(' ');
  const real = (await t.zk.getChildren(path)).sort().join(' ');
  t.check(said === real, `The program listed ${quote(said)}, but the children are ${quote(real)}.`);
}

export async function createAndList(t: Trial): Promise<void> {
  await expectChildren(t, t.path);
  for (const [name, text] of Object.entries({ plain: 'hello', accented: 'héllo' })) {
    const path = `${t.path}/${name}`;
    t.tell(`create ${path} ${text}`, sample.create(path, text, 0));
    await t.answer('created');
    t.check(await t.zk.exists(path), `The program said "created", but the server has no ${path}.`);
    const { data, stat } = await t.zk.getData(path).catch(() => ({ data: undefined, stat: undefined }));
    t.check(stat, `Others may not read ${path}. Give it the ACL "31 world anyone".`);
    t.check(String(data) === text, `${path} holds ${quote(String(data))}, not ${quote(text)} in UTF-8.`);
    t.check(!stat.ephemeralOwner, `${path} is ephemeral. A persistent node has the flags 0.`);
  }
  t.tell(`create ${t.path}/plain again`, sample.create(`${t.path}/plain`, 'again', 0));
  const [err] = await t.answer('error', 'A reply with an error has no body. Is the program waiting for one?');
  t.check(err === '-110', `The node exists, so the line should be "error -110". The program gave ${quote(err ?? '')}.`);
  await t.zk.create(`${t.path}/theirs-${t.wire.port}`);
  await expectChildren(t, t.path);
}

export async function splitFrames(t: Trial): Promise<void> {
  const hint = 'The reply came in pieces. Does the program keep reading until it has the whole frame?';
  await t.zk.create(`${t.path}/in-pieces`);
  // So slow a link delivers one byte at a time.
  t.wire.limit(300, 'toClient');
  await expectChildren(t, t.path, hint);
  await t.wire.heal();
  // More than one read of a socket usually gives, however the pieces above happened to arrive.
  const names = Array.from({ length: 400 }, (_, index) => `${index}`.padEnd(200, '-'));
  await Promise.all(names.map((name) => t.zk.create(`${t.path}/${name}`)));
  await expectChildren(t, t.path, hint);
}

export async function watch(t: Trial): Promise<void> {
  const path = `${t.path}/node`;
  const because = 'before the node had changed';
  const startWaiting = async (): Promise<void> => {
    const mark = t.wire.seen.length;
    t.tell(`wait ${path}`, sample.watch(path));
    t.check(await t.silently(because, () => t.watchSince(mark)), `The program set no watch on ${path}.`);
    await t.silently(because, () => t.wire.seen.slice(mark).some(({ request }) => request?.path === path));
  };
  await t.zk.create(path);
  await startWaiting();
  await t.silently(because, () => false, QUIET_MS);
  await t.zk.setData(path, 'new');
  await t.answer('changed', 'The event has been sent. It is the frame with the xid -1.');

  void t.wire.holdFrom(({ request }) => request?.path === path);
  await startWaiting();
  const mark = t.wire.seen.length;
  await t.zk.delete(path);
  await t.poll(() => t.wire.seen.slice(mark).some(({ opcode }) => opcode === Op.event));
  t.wire.release();
  await t.answer('changed', 'The reply and the event came in one piece. Was the second frame dropped?');

  t.tell(`wait ${path}`);
  await t.answer('changed', 'The node is missing, so there is nothing to wait for.');
}
