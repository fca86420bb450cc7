// A program often aborts its other calls with the error of the first that failed. That error is no answer to them.
import { describe, expect, test, vi } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Counter, Lock, ZooKeeperError } from '../../src/index.js';
import { failureOf, freshPath, isWork, nth, useServer } from '../support/fixture.js';

const rig = useServer();

/** A loop of microtasks would outlast any timeout, so this signal gives way after many checks. */
function controllerThatEndsLoops() {
  const controller = new AbortController();
  const { signal } = controller;
  let checks = 0;
  signal.throwIfAborted = () => {
    if (++checks > 1000) throw new Error('the call loops');
    if (signal.aborted) throw signal.reason;
  };
  return controller;
}

describe.each(['NO_NODE', 'NODE_EXISTS', 'NOT_EMPTY', 'NO_AUTH'] as const)('an abort whose reason is a %s', (code) => {
  const reason = new ZooKeeperError(code, 'another call failed');

  test.each([
    ['create with parents', (zk, path, signal) => zk.create(`${path}/a/b`, null, { parents: true, signal })],
    ['ensure', (zk, path, signal) => zk.ensure(`${path}/a/b`, { signal })],
    ['Counter.get', (zk, path, signal) => new Counter(zk, path).get({ signal })],
    ['Lock.contenders', (zk, path, signal) => new Lock(zk, path).contenders({ signal })],
  ])('rejects %s with it', async (_, call) => {
    const controller = controllerThatEndsLoops();
    const calling = call(await rig.connect(), freshPath(), controller.signal);
    controller.abort(reason);
    expect(await failureOf(calling)).toBe(reason);
  });

  test.each([1, 2, 3])('rejects a recursive delete with it, after %i requests', async (earlier) => {
    const { zk, proxy } = await rig.connectProxied();
    const path = freshPath();
    await zk.ensure(`${path}/a`);
    const controller = controllerThatEndsLoops();
    void proxy.nextFrame(nth(earlier, isWork)).then(() => controller.abort(reason));
    expect(await failureOf(zk.delete(path, { recursive: true, signal: controller.signal }))).toBe(reason);
  });

  test('does not tell an update that its node is missing', async () => {
    const { zk, proxy } = await rig.connectProxied();
    const { path } = await zk.create(freshPath(), 'there');
    const [controller, change] = [new AbortController(), vi.fn()];
    void proxy.nextFrame(({ opcode }) => opcode === Op.getData).then(() => controller.abort(reason));
    expect(await failureOf(zk.update(path, change, { signal: controller.signal }))).toBe(reason);
    expect(change).not.toHaveBeenCalled();
  });
});
