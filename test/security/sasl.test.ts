import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { answerChallenge } from '../../src/client/session/sasl.js';
import { Lock, Permission } from '../../src/index.js';
import { aborted, failureOf, freshPath, proxyFor, reconnected, useServer } from '../support/fixture.js';
import { digestAuth, identities, refusal } from './support.js';

const USERS = {
  bob: 'bobsecret',
  jürgen: 'plain',
  latin: 'pässwörd',
  wide: '密码🔑',
  张三: 'pässwörd',
  marks: 'a "b", c=d:e\\f',
};
const BOB = { sasl: { username: 'bob', password: USERS.bob } };
const isProof = (frame) => frame.opcode === Op.sasl && frame.bytes.includes('rspauth=');

/** The same frame with the last digit of its proof changed. */
function forge({ bytes }) {
  return Buffer.concat([bytes.subarray(0, -1), Buffer.from(bytes.at(-1) === 0x30 ? '1' : '0')]);
}

test('the answer to a challenge is that of an exchange recorded with a real server', () => {
  const nonce = 'hD4xusxqxrWmW3jV3E8wUrPKQMm04WQUbDxqdpaM';
  const challenge = `realm="zk-sasl-md5",nonce="${nonce}",charset=utf-8,algorithm=md5-sess`;
  const { response, expectedProof } = answerChallenge(challenge, BOB.sasl, 'cn0');
  expect(String(response)).toBe(
    `charset=utf-8,username="bob",realm="zk-sasl-md5",nonce="${nonce}",nc=00000001,cnonce="cn0",` +
      'digest-uri="zookeeper/zk-sasl-md5",response=602fdf59d61a82f50da0db43be096c4d,qop=auth',
  );
  expect(expectedProof).toBe('rspauth=cd97330d18393fab9b96ab40a4323982');
});

/** The reply with another error, and with a null token as its body. */
function tokenless(err) {
  return ({ bytes }) => {
    const reply = Buffer.concat([bytes.subarray(0, 20), Buffer.alloc(4, 0xff)]);
    reply.writeInt32BE(20, 0);
    reply.writeInt32BE(err, 16);
    return reply;
  };
}

/** Refuses the next logins, correct though they are, as a 3.8 server does when they race with others. */
async function loseRaces(proxy, count) {
  for (let race = 0; race < count; race++) await proxy.rewrite(isProof, tokenless(-115));
}

describe('a server with SASL users', () => {
  const rig = useServer({ saslUsers: USERS });

  test.each(Object.entries(USERS))('knows %s by the password %s', async (username, password) => {
    expect(await identities(await rig.connect({ sasl: { username, password } }), 'sasl')).toEqual([username]);
  });

  test.each([
    ['a wrong password', 'bob', 'guess'],
    ['an empty password', 'bob', ''],
    ['an unknown user', 'eve', 'guess'],
    ['a password that differs only in an accent', 'latin', 'pásswörd'],
  ])('refuses %s, and connect fails at once naming the user', async (_, username, password) => {
    const proxy = await proxyFor(rig.server.port);
    const error = await refusal(proxy.address, { sasl: { username, password } });
    expect(error.code).toBe('AUTH_FAILED');
    expect(error.message).toContain(`${proxy.address} refused the SASL password of "${username}"`);
    expect(proxy.frames.filter(({ opcode, request }) => opcode === Op.sasl && !request)).toHaveLength(2);
  });

  test('is never sent the password, nor the same client nonce twice', async () => {
    const { zk, proxy } = await rig.connectProxied(BOB);
    await Promise.all([reconnected(zk), proxy.cut()]);
    const traffic = Buffer.concat(proxy.frames.map(({ bytes }) => bytes)).toString('latin1');
    expect(traffic).not.toContain(USERS.bob);
    expect(new Set(traffic.match(/cnonce="[^"]+"/g)).size).toBe(2);
  });

  test('keeps a lock with a sasl ACL for its user, through a reconnect, and from everyone else', async () => {
    const { zk, proxy } = await rig.connectProxied({ ...BOB, ...digestAuth('ann:hers') });
    const path = freshPath();
    const grant = await new Lock(zk, path, { acl: [{ perms: Permission.ALL, scheme: 'sasl', id: 'bob' }] }).acquire();
    await Promise.all([reconnected(zk), proxy.cut()]);
    expect([await identities(zk, 'sasl'), await identities(zk, 'digest')]).toEqual([['bob'], ['ann']]);

    const other = await rig.connect({ sasl: { username: 'latin', password: USERS.latin } });
    expect((await failureOf(new Lock(other, path).acquire())).code).toBe('NO_AUTH');
    expect(grant.held).toBe(true);
    await grant.release();
    expect(await zk.getChildren(path)).toEqual([]);
  });

  test('is refused when its proof is wrong, before it is sent any digest password', async () => {
    const proxy = await proxyFor(rig.server.port);
    void proxy.rewrite(isProof, forge);
    const error = await refusal(proxy.address, { ...BOB, ...digestAuth('ann:hers') });
    expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('could not prove') });
    expect(proxy.frames.filter(({ opcode }) => opcode === Op.auth)).toEqual([]);
  });

  test('may refuse a correct login twice on each reconnect, and the lock is kept', async () => {
    const { zk, proxy } = await rig.connectProxied(BOB);
    const grant = await new Lock(zk, freshPath()).acquire();
    for (let cut = 0; cut < 3; cut++) await Promise.all([loseRaces(proxy, 2), reconnected(zk), proxy.cut()]);
    expect([grant.held, await identities(zk, 'sasl'), proxy.connectionCount]).toEqual([true, ['bob'], 1 + 3 * 3]);
  });

  test('closes the client after six refusals in a row on a reconnect', async () => {
    const { zk, proxy } = await rig.connectProxied(BOB);
    const grant = await new Lock(zk, freshPath()).acquire();
    await Promise.all([loseRaces(proxy, 6), aborted(grant.signal), proxy.cut()]);
    expect([(await failureOf(zk.exists('/'))).code, proxy.connectionCount]).toEqual(['AUTH_FAILED', 1 + 6]);
  });

  test('gives no challenge when DIGEST-MD5 is switched off, and the error names the switch', async () => {
    const proxy = await proxyFor(rig.server.port);
    void proxy.rewrite(({ opcode }) => opcode === Op.sasl, tokenless(0));
    expect(await refusal(proxy.address, BOB)).toMatchObject({
      code: 'AUTH_FAILED',
      message: expect.stringContaining('-Dzookeeper.fips-mode=false'),
    });
  });

  test('closes the client when the login fails on a reconnect: holders, waiters and later calls are told', async () => {
    const { zk, proxy } = await rig.connectProxied(BOB);
    const lock = new Lock(zk, freshPath());
    const grant = await lock.acquire();
    const waiter = failureOf(lock.acquire());
    void proxy.rewrite(isProof, forge);
    proxy.cut();
    expect((await aborted(grant.signal)).code).toBe('LOCK_LOST');
    expect((await waiter).code).toBe('AUTH_FAILED');
    expect(zk.state).toBe('closed');
    expect(await failureOf(zk.exists('/'))).toMatchObject({
      code: 'AUTH_FAILED',
      message: expect.stringContaining('could not prove'),
    });
  });
});

describe('a server that enforces authentication', () => {
  const rig = useServer({ saslUsers: USERS, config: ['enforce.auth.enabled=true', 'enforce.auth.schemes=sasl'] });

  test('serves a client that has logged in', async () => {
    expect(await new Lock(await rig.connect(BOB), freshPath()).withLock((grant) => grant.held)).toBe(true);
  });

  test('refuses a wrong password at connect', async () => {
    const error = await refusal(rig.server.address, { sasl: { username: 'bob', password: 'guess' } });
    expect(error).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('SASL password of "bob"') });
  });

  test.each([
    ['no credentials', {}],
    ['credentials of another scheme', digestAuth('ann:hers')],
  ])('fails connect with the cause for a client with %s, which does not try again', async (_, options) => {
    expect(await refusal(rig.server.address, options)).toMatchObject({
      code: 'SESSION_CLOSED_REQUIRE_AUTH',
      message: expect.stringContaining('only authenticated clients'),
    });
  });
});
