// A program must be able to tell a lock that is busy from one that it cannot be given.
import { expect, test, vi } from 'vitest';
import { linkOf } from '../../src/client/link.js';
import { Lock, MultiLock, OwnerLock, Semaphore } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, failureOf, freshPath, track, useServer } from '../support/fixture.js';

const rig = useServer();

test.each([
  ['Lock', (zk, path) => new Lock(zk, path)],
  ['lingering Lock', (zk, path) => new Lock(zk, path, { linger: true })],
  ['MultiLock', (zk, path) => new MultiLock(zk, [`${path}/a`, `${path}/b`])],
  ['Semaphore', (zk, path) => new Semaphore(zk, path, 1)],
  ['OwnerLock', (zk, path) => new OwnerLock(zk, path, { owner: `${zk.sessionId}` })],
])(
  "a %s's LOCK_TIMEOUT has a cause if it was free but the session unproven, and none if it was taken",
  async (name, open) => {
    const [zk, other] = [await rig.connect(), await rig.connect()];
    vi.spyOn(linkOf(zk).lease, 'allowsGrant').mockReturnValue(false);
    const [free, taken] = [freshPath(), freshPath()];
    await open(other, taken).acquire();
    // A semaphore is known to be taken only behind a waiter, since its permits are counted after its gate.
    track(open(await rig.connect(), taken).acquire());
    await until(
      'the rival to wait',
      async () => name !== 'Semaphore' || (await childrenOf(other, `${taken}/locks`)).length > 0,
    );
    const timeOut = (path, timeoutMs) => failureOf(open(zk, path).acquire({ timeoutMs }));
    // The second caller at the free lock is not the first in line, and gives up first.
    const errors = await Promise.all([timeOut(free, 900), timeOut(free, 800), timeOut(taken, 800)]);
    expect(errors.map(({ code, cause }) => [code, cause?.message.includes('could not be proven')])).toEqual([
      ['LOCK_TIMEOUT', true],
      ['LOCK_TIMEOUT', true],
      ['LOCK_TIMEOUT', undefined],
    ]);
  },
);
