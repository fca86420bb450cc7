import { expect, test } from 'vitest';
import { isHeartbeat } from '../../rig/frames.js';
import { Op } from '../../rig/proxy.js';
import { digestId, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, quiet, untilState, useServer } from '../support/fixture.js';

const rig = useServer({ saslUsers: { carol: 'sasl-secret' } });
const CREDENTIALS = {
  sasl: { username: 'carol', password: 'sasl-secret' },
  auth: ['alice:one', 'bob:two'].map((credentials) => ({ scheme: 'digest', credentials })),
};
const acl = [{ perms: Permission.ALL, scheme: 'digest', id: digestId('bob', 'two') }];

/** For each kind of watch: how it is set, what fires it, and the event. */
const KINDS = [
  { read: 'getData', type: 'dataChanged', change: (path) => ({ op: 'setData', path, data: 'new' }) },
  { read: 'getChildren', type: 'childrenChanged', change: (path) => ({ op: 'create', path: `${path}/child`, acl }) },
  { read: 'exists', type: 'created', change: (path) => ({ op: 'create', path, acl }) },
];

async function applyAll(zk, operations) {
  for (let at = 0; at < operations.length; at += 1000) await zk.multi(operations.slice(at, at + 1000));
}

test('a reconnect sends credentials first, then 2 MB of watches in batches, and every one still fires', async () => {
  const writer = await rig.connect(CREDENTIALS);
  const { zk, proxy } = await rig.connectProxied(CREDENTIALS);
  const root = freshPath();
  const watches = Array.from({ length: 12_000 }, (_, index) => ({
    ...KINDS[index % KINDS.length],
    path: `${root}/${String(index).padStart(170, 'n')}`,
  }));
  const nodes = [root, ...watches.filter(({ read }) => read !== 'exists').map(({ path }) => path)];
  await applyAll(
    writer,
    nodes.map((path) => ({ op: 'create', path, acl })),
  );
  const events = [];
  await Promise.all(watches.map(({ read, path }) => zk[read](path, { watch: (event) => events.push(event) })));
  const stream = zk.watch(root);
  await stream.ready;
  const fire = (parity) =>
    applyAll(
      writer,
      watches.filter((_, index) => index % 2 === parity).map(({ change, path }) => change(path)),
    );

  proxy.refuse();
  await untilState(zk, 'reconnecting');
  proxy.takeFrames();
  await fire(0);
  const protectedRead = zk.getData(root);
  await proxy.heal();
  await protectedRead;
  expect(events).toHaveLength(watches.length / 2);
  expect(await stream.next()).toMatchObject({ value: { type: 'missed' } });

  const sent = proxy.frames.filter((frame) => frame.direction === 'toServer' && !isHeartbeat(frame));
  const batches = sent.filter(({ opcode }) => opcode === Op.setWatches || opcode === Op.setWatches2);
  const greeting = [Op.handshake, Op.sasl, Op.sasl, Op.auth, Op.auth];
  expect(sent.map(({ opcode }) => opcode)).toEqual([...greeting, ...batches.map(({ opcode }) => opcode), Op.getData]);
  expect(batches.length).toBeGreaterThanOrEqual(16);
  expect(Math.max(...batches.map(({ bytes }) => bytes.length))).toBeLessThanOrEqual(128 * 1024);

  await writer.setData(root, 'new');
  expect(await stream.next()).toMatchObject({ value: { type: 'dataChanged', path: root } });
  await fire(1);
  await until('every watch to fire', () => events.length >= watches.length);
  await quiet(zk);
  const summary = (list) => list.map(({ type, path }) => `${type} ${path}`).sort();
  expect(summary(events)).toEqual(summary(watches));
  expect(proxy.connectionCount).toBe(2);
});
