import { describe, expect, test } from 'vitest';
import { int, sized } from '../../rig/bytes.js';
import { Op } from '../../rig/proxy.js';
import { MAX_RECEIPTS } from '../../src/client/commits/receipts.js';
import { Lock, Permission } from '../../src/index.js';
import {
  childrenOf,
  failureOf,
  freshPath,
  isWork,
  nth,
  reconnected,
  settle,
  track,
  untilChildren,
  untilState,
  useServer,
} from '../support/fixture.js';
import { addJob, addOne, hangUpOn, isAttempt, isCancel, isReceiptCreate, RECEIPTS, textOf } from './support.js';

const rig = useServer();
const times = (count, call) => Promise.all(Array.from({ length: count }, call));

/** Two clients in a chroot of their own, which has a directory `/jobs`. */
async function setUp(options?) {
  const root = freshPath();
  const other = await rig.connect({}, root);
  await other.ensure('/jobs');
  const jobs = async () => (await other.getChildren('/jobs')).length;
  return { other, jobs, root, ...(await rig.connectProxied(options, root)) };
}

test('600 increments and 600 sequential creates through cuts come to exactly 600', async () => {
  const { zk, proxy, other, jobs } = await setUp();
  let isRunning = true;
  void (async () => {
    for (let cut = 0; isRunning; cut++) await proxy.drop(nth(40, isAttempt), cut % 2 ? 'request' : 'reply');
  })();
  await Promise.all([
    times(500, () => zk.update('/count', addOne)),
    times(100, () => other.update('/count', addOne)),
    times(20, async () => {
      for (let job = 0; job < 30; job++) await zk.commit(addJob('/jobs'));
    }),
  ]);
  isRunning = false;
  expect([await textOf(other, '/count'), await jobs()]).toEqual(['600', 600]);
  expect(proxy.connectionCount).toBeGreaterThan(15);
});

describe('commit', () => {
  test('makes nothing before it is first used, and then costs one request', async () => {
    const { zk, proxy, other, jobs } = await setUp();
    expect(await other.exists(RECEIPTS)).toBeNull();
    expect(await zk.commit(addJob('/jobs'))).toBeUndefined();
    proxy.takeFrames();
    for (let job = 0; job < 3; job++) await zk.commit(addJob('/jobs'));
    expect(proxy.frames.filter(isWork).map(isAttempt)).toEqual([true, true, true]);
    expect([await jobs(), await other.getChildren(RECEIPTS)]).toEqual([4, [expect.stringMatching(/^receipt-/)]]);
  });

  test('has a bounded number of receipts, however many commits wait', async () => {
    const { zk, other, jobs } = await setUp();
    await times(1000, () => zk.commit(addJob('/jobs')));
    await settle(zk);
    expect([await jobs(), (await other.getChildren(RECEIPTS)).length]).toEqual([1000, MAX_RECEIPTS]);
  });

  test('makes do with the receipts that fit in the ephemeral budget', async () => {
    const { zk, other, jobs } = await setUp({ maxEphemeralBytes: 200 });
    await times(50, () => zk.commit(addJob('/jobs')));
    expect([await jobs(), (await other.getChildren(RECEIPTS)).length]).toEqual([50, 2]);
  });

  test('leaves room for locks in a small ephemeral budget', async () => {
    const { zk } = await setUp({ maxEphemeralBytes: 4096 });
    await times(300, () => zk.commit(addJob('/jobs')));
    await settle(zk);
    expect(await new Lock(zk, '/lock').withLock(({ held }) => held)).toBe(true);
  });

  test('is refused as multi is, with the same index and path, even if that reply is lost', async () => {
    const { zk, proxy, jobs } = await setUp();
    const ops = [...addJob('/jobs'), { op: 'delete', path: '/missing' }] as const;
    const { code, index, path } = await failureOf(zk.multi(ops));
    void proxy.drop(isAttempt, 'reply');
    expect(await failureOf(zk.commit(ops))).toMatchObject({ code, index, path });
    expect([index, await jobs(), proxy.connectionCount]).toEqual([1, 0, 2]);
  });

  test('refuses wrong operations before anything is sent', async () => {
    const { zk, proxy } = await setUp();
    const wrong = [
      null,
      [null],
      [{ op: 'getData', path: '/a' }],
      [{ op: 'create', path: 'a' }],
      [{ op: 'setData', path: '/a', data: 1 }],
      [{ op: 'create', path: '/a', data: Buffer.alloc(2 ** 20) }],
    ];
    for (const ops of wrong) {
      const [{ name, code }, error] = [
        await failureOf(zk.multi(ops as never)),
        await failureOf(zk.commit(ops as never)),
      ];
      expect([error.name, error.code]).toEqual([name, code]);
    }
    await settle(zk);
    expect(proxy.frames.filter(isWork)).toEqual([]);
  });

  test('writes the bytes that it was given, though the caller reuses its buffer', async () => {
    const { zk } = await setUp();
    const data = Buffer.from('first');
    const commit = zk.commit([{ op: 'setData', path: '/jobs', data }]);
    data.fill(0);
    await commit;
    expect(await textOf(zk, '/jobs')).toBe('first');
  });

  test.each(['request', 'reply'] as const)('is decided though the %s of its cancel is lost too', async (what) => {
    const { zk, proxy, jobs } = await setUp();
    for (const lost of ['request', 'reply'] as const) {
      await Promise.all([proxy.drop(isAttempt, lost), proxy.drop(isCancel, what), zk.commit(addJob('/jobs'))]);
    }
    expect(await jobs()).toBe(2);
  });

  test('is decided ahead of waiting calls, and outwaits connectTimeoutMs, unlike those that were never sent', async () => {
    const { zk, proxy, jobs } = await setUp({ connectTimeoutMs: 1000 });
    const held = proxy.holdFrom(({ request }) => request && isAttempt(request));
    const sent = track(zk.commit(addJob('/jobs')));
    await held;
    proxy.refuse();
    await untilState(zk, 'reconnecting');
    const unsent = [zk.commit(addJob('/jobs')), ...Array.from({ length: 100 }, () => zk.update('/count', addOne))];
    expect(new Set((await Promise.all(unsent.map(failureOf))).map(({ code }) => code))).toEqual(
      new Set(['CONNECT_FAILED']),
    );
    expect(sent.state).toBe('pending');
    proxy.takeFrames();
    await Promise.all([zk.exists('/jobs'), proxy.heal(), sent]);
    expect(proxy.frames.filter(isWork).map(({ opcode }) => opcode)).toEqual([
      Op.multi,
      Op.setData,
      Op.getData,
      Op.exists,
    ]);
    expect(await jobs()).toBe(1);
  });

  test.each(['its session ends', 'its receipt is deleted'])(
    'has an unknown outcome if %s with an attempt out',
    async (fault) => {
      const { zk, proxy, other, jobs } = await setUp();
      const held = proxy.holdFrom(({ request }) => request && isAttempt(request));
      const error = failureOf(zk.commit(addJob('/jobs')));
      await held;
      proxy.refuse();
      await (fault === 'its session ends' ? proxy.expireSession() : other.delete(RECEIPTS, { recursive: true }));
      await proxy.heal();
      expect(await error).toMatchObject({
        code: 'CONNECTION_LOSS',
        message: expect.stringContaining('may or may not'),
      });
      await zk.commit(addJob('/jobs'));
      expect(await jobs()).toBe(2);
    },
  );

  test('takes a new receipt if someone has deleted or written an idle one', async () => {
    const { zk, other, jobs } = await setUp();
    await zk.commit(addJob('/jobs'));
    await other.delete(RECEIPTS, { recursive: true });
    await zk.commit(addJob('/jobs'));
    await other.setData(`${RECEIPTS}/${await other.getChildren(RECEIPTS)}`, 'committed');
    await zk.commit(addJob('/jobs'));
    expect([await jobs(), (await other.getChildren(RECEIPTS)).length]).toEqual([3, 1]);
  });

  test('leaves no receipt behind whose create was not answered', async () => {
    const { zk, proxy, other } = await setUp();
    await other.ensure(RECEIPTS);
    await Promise.all([proxy.drop(isReceiptCreate, 'reply'), zk.commit(addJob('/jobs'))]);
    await untilChildren(other, RECEIPTS, 1);
  });

  test("keeps an aborted commit's receipt until it is decided, and does not attempt it again", async () => {
    const { zk, proxy, other } = await setUp();
    const stop = new AbortController();
    const held = proxy.holdFrom(isAttempt);
    const aborted = failureOf(zk.commit([{ op: 'create', path: '/aborted' }], { signal: stop.signal }));
    await held;
    stop.abort('stop');
    expect(await aborted).toBe('stop');
    const next = zk.commit([{ op: 'create', path: '/next' }]);
    proxy.cut();
    proxy.release();
    await next;
    await settle(zk);
    expect([await other.exists('/aborted'), (await other.exists('/next')).version]).toEqual([null, 0]);
  });

  test('names receiptsPath if no receipt can be made there', async () => {
    const { zk, other, jobs, root } = await setUp({ receiptsPath: '/closed/receipts' });
    await other.ensure('/closed', { acl: [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }] });
    for (const error of await times(3, () => failureOf(zk.commit(addJob('/jobs'))))) {
      expect(error).toMatchObject({ code: 'NO_AUTH', message: expect.stringContaining('receiptsPath') });
      expect(error).not.toHaveProperty('index');
    }
    const lost = await rig.connect({}, `${root}/mistyped`);
    expect((await failureOf(lost.commit([]))).message).toMatch(/chroot .* does not exist/);
    expect(await jobs()).toBe(0);
  });

  test('gives up, with nothing applied, an attempt on which the server always hangs up', async () => {
    const { zk, proxy, other, jobs } = await setUp();
    await times(2, () => zk.commit([]));
    await untilChildren(other, RECEIPTS, 2);
    void hangUpOn(proxy, (frame) => isAttempt(frame) && frame.bytes.includes('/poison'));
    const [error] = await Promise.all([
      failureOf(zk.commit([{ op: 'create', path: '/poison' }])),
      zk.commit(addJob('/jobs')),
    ]);
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringContaining('nothing was applied') });
    expect(await jobs()).toBe(1);
  });

  test('is ended by a close', async () => {
    const { zk, proxy } = await setUp();
    const held = proxy.holdFrom(isAttempt);
    const error = failureOf(zk.commit([]));
    await held;
    const closed = zk.close();
    proxy.release();
    expect([(await error).code, (await failureOf(zk.commit([]))).code]).toEqual(['CLOSED', 'CLOSED']);
    await closed;
  });
});

describe('update', () => {
  test('makes a missing node and its parents with the ACL, and resolves to what change returned', async () => {
    const { zk } = await setUp();
    const acl = [{ perms: Permission.ALL, scheme: 'ip', id: '127.0.0.1' }];
    expect(await zk.update('/a/b/c', async (node) => `was ${node}`, { acl })).toBe('was null');
    expect([await textOf(zk, '/a/b/c'), (await zk.getACL('/a')).acl]).toEqual(['was null', acl]);
    expect(await zk.update('/a/b/c', () => null)).toBeNull();
    expect((await zk.getData('/a/b/c')).data).toBeNull();
  });

  test('writes nothing if change returns undefined, throws, or returns something that is not data', async () => {
    const { zk, other } = await setUp();
    expect(await zk.update('/a', () => undefined)).toBeUndefined();
    // An error of the caller's own is never taken for a conflict.
    expect((await failureOf(zk.update('/a', () => zk.getData('/b').then(String)))).path).toBe('/b');
    expect(await failureOf(zk.update('/a', () => 1 as never))).toBeInstanceOf(TypeError);
    expect(await childrenOf(other, '/')).toEqual(['jobs']);
  });

  test('starts again if the node is made, written or deleted meanwhile', async () => {
    const { zk, other } = await setUp();
    const meddling = [() => other.create('/a', '1'), () => other.setData('/a', '2'), () => other.delete('/a')];
    const seen = [];
    await zk.update('/a', async (node) => {
      seen.push(node && String(node.data));
      await meddling.shift()?.();
      return 'mine';
    });
    expect([seen, await textOf(zk, '/a')]).toEqual([[null, '1', '2', null], 'mine']);
  });

  test("takes turns with the client's other updates of the path, and an abort passes the turn on", async () => {
    const { zk, proxy } = await setUp();
    const stop = new AbortController();
    const { signal } = stop;
    const stuck = failureOf(zk.update('/a', () => new Promise<never>(() => stop.abort('stop')), { signal }));
    const waiting = failureOf(zk.update('/a', addOne, { signal }));
    expect(await times(5, () => zk.update('/a', addOne))).toEqual(['1', '2', '3', '4', '5']);
    expect([await stuck, await waiting, proxy.frames.filter(isAttempt).length]).toEqual(['stop', 'stop', 5]);
  });

  test('reads again after a read that was lost beside a write', async () => {
    const { zk, proxy } = await setUp();
    const held = proxy.holdFrom(({ path }) => path?.endsWith('/count'));
    const update = zk.update('/count', addOne);
    await held;
    const write = failureOf(zk.setData('/jobs', 'x'));
    await Promise.all([reconnected(zk), proxy.cut(), proxy.release()]);
    expect([await update, (await write).code]).toEqual(['1', 'CONNECTION_LOSS']);
  });
});

describe('an applied commit whose client closes itself before it knows', () => {
  const AUTH_FAILED = -115;
  test.for([
    {
      cause: 'a refused login',
      options: { auth: [{ scheme: 'digest', credentials: 'a:b' }] },
      opcode: Op.auth,
      refuse: ({ bytes }) => sized(bytes.subarray(4, 16), int(AUTH_FAILED)),
    },
    {
      cause: 'too short a session',
      options: { tickTimeMs: 1000, sessionTimeoutMs: 10_000 },
      opcode: Op.handshake,
      refuse: ({ bytes }) => Buffer.concat([bytes.subarray(0, 8), int(3000), bytes.subarray(12)]),
    },
  ])('is not reported as refused after $cause', async ({ options, opcode, refuse }) => {
    const { zk, proxy, jobs } = await setUp(options);
    void proxy.drop(isAttempt, 'reply');
    void proxy.rewrite((frame) => frame.opcode === opcode, refuse);
    expect((await failureOf(zk.commit(addJob('/jobs')))).code).toBe('CLOSED');
    expect(await jobs()).toBe(1);
  });
});
