import { createPrivateKey } from 'node:crypto';
import { inspect } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { channels } from '../../src/client/diagnostics.js';
import { Election, Lock, OwnerLock, ReadWriteLock, Semaphore } from '../../src/index.js';
import { aborted, connectFor, failureOf, freshPath, reconnected, settle, useServer } from '../support/fixture.js';
import { digestAcl, digestAuth, refusal } from './support.js';

const certificates = await makeCertificates();
const [DIGEST, SASL, PASSPHRASE, WRONG, PIN] = ['d1gest-pw', 's4sl-pw', 'p4ss-phrase', 'wr0ng-pw', 73914682];
const key = createPrivateKey(certificates.client.key).export({
  type: 'pkcs8',
  format: 'pem',
  cipher: 'aes-128-cbc',
  passphrase: PASSPHRASE,
});
const keyLines = [key, certificates.client.key].map((pem) => pem.split('\n')[2]);
const SECRETS = [DIGEST, `bob:${DIGEST}`, SASL, PASSPHRASE, WRONG, String(PIN), ...keyLines];

const tls = { ca: certificates.ca, cert: certificates.client.cert, key, passphrase: PASSPHRASE };
const logins = { ...digestAuth(`bob:${DIGEST}`), sasl: { username: 'bob', password: SASL } };
const rig = useServer({ tls: certificates, saslUsers: { bob: SASL } });

/** The secrets that show in `value`, as text or as bytes, however deep or hidden. */
function leaks(value, ...moreSecrets) {
  const everything = { showHidden: true, depth: null, getters: true, maxArrayLength: null, maxStringLength: null };
  const views = [true, false].map((customInspect) => inspect(value, { ...everything, customInspect }));
  const shown = views.join().replace(/\s/g, '');
  return [...SECRETS, ...moreSecrets].filter((secret) => {
    const bytes = Buffer.from(secret);
    const forms = [String(secret), bytes.toString('hex'), bytes.toString('base64'), bytes.join()];
    return forms.some((form) => shown.includes(form));
  });
}

/** Every message so far, by channel. */
function listen() {
  const heard = {};
  for (const channel of Object.values(channels)) {
    const record = (message) => heard[channel.name].push(message);
    heard[channel.name] = [];
    channel.subscribe(record);
    onTestFinished(() => void channel.unsubscribe(record));
  }
  return heard;
}

/** One of everything that a user can hold, in use. */
async function belongings(zk) {
  const acl = [digestAcl('bob', DIGEST)];
  const readWrite = new ReadWriteLock(zk, freshPath(), { acl });
  const locks = [
    new Lock(zk, freshPath(), { acl }),
    new OwnerLock(zk, freshPath(), { taskId: 1, acl }),
    new Semaphore(zk, freshPath(), 1, { acl }),
    readWrite.write,
  ];
  const grants = await Promise.all(locks.map((lock) => lock.acquire()));
  const election = new Election(zk, freshPath(), { acl });
  const watches = [zk.watch(freshPath()), zk.followData(freshPath()), zk.followChildren('/'), election.observe()];
  await Promise.all([watches[0].ready, ...watches.slice(1).map((watch) => watch.next())]);
  return { zk, readWrite, locks, grants, election, watches };
}

test('the search finds a secret in a hidden property, deep in a cause, and in any kind of bytes', () => {
  const bytes = Buffer.alloc(200);
  bytes.write(SASL, 150);
  const hiding = [
    Object.defineProperty({}, Symbol('hidden'), { value: SASL }),
    new Error('outer', { cause: new Error('inner', { cause: [[[[new Map([[1, `a ${SASL}`]])]]]] }) }),
    bytes,
    new Uint8Array(bytes).buffer,
  ];
  for (const value of hiding) expect(leaks(value)).toEqual([SASL]);
});

test('a client with every kind of credential, and its locks, grants and watches, show none', async () => {
  const heard = listen();
  const owned = await belongings(await connectFor(rig.server.secureAddress, { ...logins, tls }));
  expect(leaks(owned)).toEqual([]);
  await owned.zk.close();
  expect(leaks([owned, heard, await failureOf(owned.zk.ping())])).toEqual([]);
});

test('no object, error or diagnostic shows a password, the session’s included, through an outage and an expiry', async () => {
  const heard = listen();
  const { zk, proxy } = await rig.connectProxied(logins);
  const passwords = [proxy.session.password];
  const owned = await belongings(zk);
  const errors = [
    await failureOf(owned.locks[0].acquire({ timeoutMs: 1 })),
    await failureOf(zk.create(`${freshPath()}/orphan`)),
  ];
  const unreadable = await zk.create(freshPath(), null, { acl: [digestAcl('ann', 'hers')] });
  errors.push(await failureOf(zk.getData(unreadable.path)));
  expect(leaks(owned, ...passwords)).toEqual([]);

  void proxy.drop((frame) => frame.path === '/lost', 'reply');
  const back = reconnected(zk);
  errors.push(await failureOf(zk.create('/lost')));
  expect([zk.state, leaks(owned, ...passwords)]).toEqual(['reconnecting', []]);
  await back;

  // A waiter that the expiry sends to the back, so that every channel has something to say.
  const waiting = owned.locks[0].acquire();
  await settle(zk);
  await Promise.all([reconnected(zk), proxy.expireSession()]);
  passwords.push(proxy.session.password);
  errors.push(await aborted(owned.grants[0].signal));
  await owned.grants[0].release();
  await (await waiting).release();

  expect(errors.map(({ code }) => code)).toEqual([
    'LOCK_TIMEOUT',
    'NO_NODE',
    'NO_AUTH',
    'CONNECTION_LOSS',
    'LOCK_LOST',
  ]);
  expect(Object.keys(heard).filter((name) => heard[name].length === 0)).toEqual([]);
  expect(leaks([owned, errors, heard], ...passwords)).toEqual([]);
});

test.each([
  ['a wrong SASL password', { sasl: { username: 'bob', password: WRONG } }],
  ['an unknown scheme', { auth: [{ scheme: 'nonesuch', credentials: `bob:${DIGEST}` }] }],
  ['credentials too large to send', { ...digestAuth(`bob:${DIGEST.repeat(500)}`), maxRequestBytes: 1024 }],
  ['an untrusted server', { tls: { ...tls, ca: undefined } }],
  ['a wrong host name', { tls: { ...tls, servername: 'other.example' } }],
  ['no client certificate', { tls: { ca: tls.ca }, connectTimeoutMs: 500 }],
  ['no TLS', { tls: false, connectTimeoutMs: 500 }],
  ['a wrong passphrase', { tls: { ...tls, passphrase: WRONG } }],
  ['a passphrase that is a number', { tls: { ...tls, passphrase: PIN } }],
  ['a damaged key', { tls: { ...tls, key: key.slice(0, -60) } }],
  ['the key in place of the certificate', { tls: { ...tls, cert: certificates.client.key } }],
  ['the key in place of the tls options', { tls: key }],
  ['digest credentials without a user', digestAuth(DIGEST)],
  ['credentials that are a number', digestAuth(PIN)],
  ['credentials that are an object', digestAuth({ user: 'bob', password: DIGEST })],
  ['credentials in place of the auth list', { auth: `bob:${DIGEST}` }],
  ['credentials in place of an auth entry', { auth: [`bob:${DIGEST}`] }],
  ['credentials in place of the sasl options', { sasl: `bob:${SASL}` }],
  ['a SASL password that is a number', { sasl: { username: 'bob', password: PIN } }],
  ['a password under an unknown option', { password: SASL }],
])('the error and the diagnostics for %s show no secret', async (_, change) => {
  const heard = listen();
  const error = await refusal(rig.server.secureAddress, { ...logins, tls, ...change });
  expect(error).toBeInstanceOf(Error);
  expect(leaks([error, heard])).toEqual([]);
});

test.each([`bob:${DIGEST}@`, `zk://bob:${DIGEST}@`, `zk://bob:a/${DIGEST}@`, `zk://bob:${DIGEST}/b@`])(
  'a connect string that starts with %s is refused without repeating the password',
  async (prefix) => {
    const error = await refusal(prefix + rig.server.address, {});
    expect(error).toBeInstanceOf(TypeError);
    expect(leaks(error)).toEqual([]);
  },
);
