// The options `tls`, `auth` and `sasl`. Each is a value, which is checked once, or a function that is asked for one
// before each attempt to connect. Messages never repeat a value, which may be a secret.
import { createSecureContext, type ConnectionOptions as TlsOptions } from 'node:tls';
import { checkArray, checkFunction, checkString, toBytes, wrongType } from '../api/arguments.js';
import type { Endpoint } from '../connect-string.js';
import { quote } from '../paths.js';
import { DigestMd5, type SaslMechanism } from './sasl.js';

/** A value, or a function that gives one for each attempt. It is told the server, as the connect string names it. */
export type Renewable<Value> = Value | ((server: Endpoint) => Value | Promise<Value>);

export interface AuthEntry {
  /** The server's name for it, such as `'digest'`. */
  scheme: string;
  /** For `'digest'`, this is `user:password`. */
  credentials: string | Uint8Array;
}

/** A name and password for DIGEST-MD5, or a function that makes another mechanism for each connection. */
export type SaslOptions =
  { username: string; password: string } | { mechanism: (server: Endpoint) => SaslMechanism | Promise<SaslMechanism> };

export interface CredentialOptions {
  /** Sent on every connection, such as `[{ scheme: 'digest', credentials: 'user:password' }]`. */
  auth?: Renewable<readonly AuthEntry[]>;
  /** A SASL login on every connection: `{ username, password }` for DIGEST-MD5, or `{ mechanism }`, as for Kerberos. */
  sasl?: Renewable<SaslOptions>;
  /** `true`, or options for `tls.connect`. The server's certificate and name are verified unless they say otherwise. */
  tls?: false | Renewable<true | TlsOptions>;
}

interface Login {
  /** For messages. */
  readonly what: string;
  /** The mechanism is the user's, and may do better next time. */
  readonly isCustom: boolean;
  start(server: Endpoint): SaslMechanism | Promise<SaslMechanism>;
}

/** An option that is a function has no value here. `credentialsFor` fills it in. */
export interface Credentials {
  readonly auth: readonly { scheme: string; auth: Uint8Array | null }[];
  readonly sasl: Login | undefined;
  readonly tls: TlsOptions | undefined;
  readonly functions: {
    [Name in keyof CredentialOptions]: Extract<CredentialOptions[Name], (server: never) => unknown>;
  };
}

/** A login whose first step has been taken. That step may ask a third party, so it needs no open connection. */
export interface StartedLogin extends Pick<Login, 'what' | 'isCustom'> {
  readonly mechanism: SaslMechanism;
  readonly firstToken: Uint8Array | null;
}

export function readCredentials({ auth = [], sasl, tls = false }: CredentialOptions): Credentials {
  return {
    auth: typeof auth === 'function' ? [] : readAuth(auth),
    sasl: typeof sasl === 'function' || !sasl ? undefined : readSasl(sasl),
    tls: typeof tls === 'function' || tls === false || tls === null ? undefined : readTls(tls),
    functions: {
      auth: typeof auth === 'function' ? auth : undefined,
      sasl: typeof sasl === 'function' ? sasl : undefined,
      tls: typeof tls === 'function' ? tls : undefined,
    },
  };
}

/** Calls the functions. One that returns nothing is an error, and never means "without TLS" or "without a login". */
export async function credentialsFor<Given extends Credentials>(
  given: Given,
  { host, port }: Endpoint,
): Promise<Given> {
  const { functions } = given;
  const ask = <Option, Value>(
    name: string,
    source: (server: Endpoint) => Option | Promise<Option>,
    read: (option: Option) => Value,
  ): Promise<Value> => blame(`the ${name} function`, async () => read(await source({ host, port })));
  const [tls, auth, sasl] = await Promise.all([
    functions.tls ? ask('tls', functions.tls, readTls) : given.tls,
    functions.auth ? ask('auth', functions.auth, readAuth) : given.auth,
    functions.sasl ? ask('sasl', functions.sasl, readSasl) : given.sasl,
  ]);
  return { ...given, tls, auth, sasl };
}

export function startLogin({ what, isCustom, start }: Login, { host, port }: Endpoint): Promise<StartedLogin> {
  return blame('the SASL mechanism', async () => {
    const mechanism = await start({ host, port });
    checkFunction("the mechanism's step", mechanism?.step);
    return { what, isCustom, mechanism, firstToken: await takeStep(mechanism, Buffer.alloc(0)) };
  });
}

export async function takeStep(mechanism: SaslMechanism, challenge: Buffer): Promise<Uint8Array | null> {
  const token = (await mechanism.step(challenge)) ?? null;
  // Text would be sent as UTF-8, but it is most likely base64.
  if (typeof token === 'string') throw wrongType("a step's result", 'a Uint8Array or null', token);
  return toBytes(token, "a step's result");
}

/** Says whose failure it is. What was thrown stays as the cause. */
export async function blame<Result>(culprit: string, action: () => Promise<Result>): Promise<Result> {
  try {
    return await action();
  } catch (cause) {
    throw new Error(`${culprit} failed: ${(cause as Error | undefined)?.message ?? String(cause)}`, { cause });
  }
}

/** The context is made here, so that an unusable key or certificate is found before any connection. */
function readTls(option: true | TlsOptions): TlsOptions {
  const tls = option === true ? {} : option;
  if (typeof tls !== 'object' || tls === null) throw wrongType('tls', 'a boolean or an object', tls);
  // Spread over Node's defaults, an undefined would replace them: `checkServerIdentity`, for one.
  const given = Object.fromEntries(Object.entries(tls).filter(([, value]) => value !== undefined));
  try {
    return { ...given, secureContext: tls.secureContext ?? createSecureContext(tls) };
  } catch (error) {
    // Node's own message may quote the value that it refused, so only OpenSSL's reason or the code is passed on.
    const { reason, code } = error as { reason?: string; code?: string };
    const forms = 'key, cert and ca are PEM text and not file names, and passphrase is a string';
    throw new TypeError(`the tls option cannot be used (${reason ?? code}); ${forms}`);
  }
}

function readAuth(entries: readonly AuthEntry[]): Credentials['auth'] {
  return checkArray('auth', entries).map((entry) => {
    const scheme = checkString("an auth entry's scheme", entry?.scheme);
    const auth = toBytes(entry.credentials, "an auth entry's credentials");
    if (scheme === 'digest' && !auth?.includes(0x3a)) throw new TypeError('digest credentials must be "user:password"');
    return { scheme, auth };
  });
}

function readSasl(sasl: SaslOptions): Login {
  if (typeof sasl !== 'object' || sasl === null) throw wrongType('sasl', 'an object', sasl);
  if ('mechanism' in sasl) {
    checkFunction('sasl.mechanism', sasl.mechanism);
    if ('username' in sasl || 'password' in sasl) {
      throw new TypeError('sasl takes either a mechanism, or a username and a password');
    }
    return {
      what: 'the SASL login',
      isCustom: true,
      start: (server) => sasl.mechanism(server),
    };
  }
  const username = checkString('sasl.username', sasl.username);
  const password = checkString('sasl.password', sasl.password);
  return {
    what: `the SASL password of ${quote(username)}`,
    isCustom: false,
    start: () => new DigestMd5({ username, password }),
  };
}
