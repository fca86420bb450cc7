// A server sends no event about a node that the client may not read.
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { digestAcl, digestAuth } from '../security/support.js';
import { failureOf, freshPath, reconnected, settle, useServer } from '../support/fixture.js';

const rig = useServer({ tickTime: 250 });
const PRIVATE = { acl: [digestAcl('ann', 'hers')] };
const connectOwner = () => rig.connect(digestAuth('ann:hers'));

function listener() {
  const watch = ({ type }) => watch.events.push(type);
  watch.events = [];
  return watch;
}

describe('an unreadable child, beside a recursive watch', () => {
  async function scene() {
    const [{ zk, proxy }, owner] = [await rig.connectProxied(), await connectOwner()];
    const { path } = await owner.create(freshPath());
    const watchTree = async () => {
      const tree = zk.watch(path, { recursive: true });
      await tree.ready;
      return tree;
    };
    return { zk, proxy, owner, path, watchTree };
  }

  test.each(['before', 'after', 'before and after', 'before a reconnect'])(
    'fires a child watch when the recursive one is set %s, and that one lives on',
    async (when) => {
      const { zk, proxy, owner, path, watchTree } = await scene();
      const watch = listener();
      let tree = when.includes('before') && (await watchTree());
      await zk.getChildren(path, { watch });
      if (when.includes('after')) tree = await watchTree();
      if (when.includes('reconnect')) await Promise.all([reconnected(zk), proxy.cut(), tree.next()]);
      await settle(zk);
      await owner.create(`${path}/private`, null, PRIVATE);
      await settle(zk);
      expect(watch.events).toEqual(['childrenChanged']);
      await owner.create(`${path}/open`);
      await owner.delete(path, { recursive: true });
      for (const change of [`created ${path}/open`, `deleted ${path}/open`, `deleted ${path}`]) {
        const { value } = await tree.next();
        expect(`${value.type} ${value.path}`).toBe(change);
      }
    },
  );

  test('fires a child watch that the recursive one had just replaced on the server', async () => {
    const { zk, proxy, owner, path, watchTree } = await scene();
    const watch = listener();
    await zk.getChildren(path, { watch });
    await Promise.all([proxy.holdFrom(({ opcode }) => opcode === Op.getChildren2), watchTree()]);
    await owner.create(`${path}/private`, null, PRIVATE);
    proxy.release();
    await settle(zk);
    expect(watch.events).toEqual(['childrenChanged']);
  });

  test('is seen by followChildren, as it comes and as it goes', async () => {
    const { zk, owner, path, watchTree } = await scene();
    await watchTree();
    const states = zk.followChildren(path);
    expect((await states.next()).value).toEqual([]);
    await owner.create(`${path}/private`, null, PRIVATE);
    expect((await states.next()).value).toEqual(['private']);
    await owner.delete(`${path}/private`);
    expect((await states.next()).value).toEqual([]);
  });

  test('is reported once by a plain persistent watch, like a readable one, and no watch is left behind', async () => {
    const { zk, proxy, owner, path, watchTree } = await scene();
    const [plain, tree] = [zk.watch(path), await watchTree()];
    const events = [];
    const reading = (async () => {
      for await (const { type } of plain) events.push(type);
    })();
    const expectReported = async (change, ...expected) => {
      await settle(zk);
      await change();
      await settle(zk);
      expect(events.splice(0)).toEqual(expected);
    };
    await expectReported(() => owner.create(`${path}/a`, null, PRIVATE), 'childrenChanged');
    await expectReported(() => owner.create(`${path}/b`), 'childrenChanged');
    await expectReported(() => owner.delete(`${path}/a`), 'childrenChanged');
    await expectReported(() => Promise.all([reconnected(zk), proxy.cut()]), 'missed');
    await expectReported(() => owner.create(`${path}/c`, null, PRIVATE), 'childrenChanged');
    await Promise.all([plain.return(), tree.return(), reading]);
    await settle(zk);
    expect(await rig.server.watchCount()).toBe(0);
  });
});

describe('a watch that an unreadable node uses up', () => {
  const SHORT = { sessionTimeoutMs: 1500 };

  test('fires within a session timeout, ends followData with the cause, and is set again if the node has gone', async () => {
    const [zk, owner] = [await rig.connect(SHORT), await connectOwner()];
    const [stays, followed, goes] = [freshPath(), freshPath(), freshPath()];
    const [staysWatch, goesWatch] = [listener(), listener()];
    const states = zk.followData(followed);
    await zk.exists(goes, { watch: goesWatch });
    await zk.exists(stays, { watch: staysWatch });
    expect((await states.next()).value).toBeNull();
    await owner.multi([
      ...[stays, followed, goes].map((path) => ({ op: 'create', path, ...PRIVATE })),
      { op: 'delete', path: goes },
    ]);
    expect((await failureOf(states.next())).code).toBe('NO_AUTH');
    await until('the watch to fire', () => staysWatch.events.length > 0);
    expect([staysWatch.events, goesWatch.events]).toEqual([['created'], []]);
    await owner.create(goes);
    await settle(zk);
    expect([goesWatch.events, await rig.server.watchCount()]).toEqual([['created'], 0]);
  });

  test('fires when a later watched read shows that the node has gone', async () => {
    const [zk, owner] = [await rig.connect(), await connectOwner()];
    const { path } = await owner.create(freshPath());
    const [first, second] = [listener(), listener()];
    await zk.getData(path, { watch: first });
    await owner.setACL(path, PRIVATE.acl);
    await owner.delete(path);
    await zk.exists(path, { watch: second });
    await zk.create(path);
    expect([first.events, second.events]).toEqual([['deleted'], ['created']]);
  });

  test('fires after a reconnect if the node has gone', async () => {
    const [{ zk, proxy }, owner] = [await rig.connectProxied(), await connectOwner()];
    const { path } = await owner.create(freshPath());
    const watch = listener();
    await zk.getData(path, { watch });
    await owner.setACL(path, PRIVATE.acl);
    await owner.delete(path);
    await Promise.all([reconnected(zk), proxy.cut()]);
    await settle(zk);
    expect(watch.events).toEqual(['deleted']);
  });
});
