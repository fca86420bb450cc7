import { createSecureContext, type ConnectionOptions as TlsOptions } from 'node:tls';
import {
  checkArray,
  checkFlag,
  checkInteger,
  checkOptions,
  checkString,
  checkTimeout,
  toBytes,
  wrongType,
} from './api/arguments.js';
import { type Endpoint, parseConnectString } from './connect-string.js';
import { type Chroot, checkPath } from './paths.js';
import type { Host } from './session/host.js';
import { nodeHost } from './session/node-host.js';

export interface ConnectOptions {
  /** What to ask for; the server clamps it, by default to 2..20 of its ticks. Default 30,000. */
  sessionTimeoutMs?: number;
  /**
   * The servers' `tickTime`. A session of under four ticks is then refused with CONNECT_FAILED. Without it, locks assume
   * that the session timeout is at least two ticks, or four on an observer behind an ObserverMaster.
   */
  tickTimeMs?: number;
  /** How long `connect`, or a call made while reconnecting, waits for a server. Default 15,000; may be Infinity. */
  connectTimeoutMs?: number;
  /** Cancels `connect`. It has no effect on the client afterwards. */
  signal?: AbortSignal;
  /** Sent on every connection, such as `{ scheme: 'digest', credentials: 'user:password' }`. */
  auth?: readonly { scheme: string; credentials: string | Uint8Array }[];
  /** SASL DIGEST-MD5. */
  sasl?: { username: string; password: string };
  /** `true`, or options for `tls.connect`. The server's certificate and name are verified unless they say otherwise. */
  tls?: boolean | TlsOptions;
  /** The server's `jute.maxbuffer`. Default 1,048,575. */
  maxRequestBytes?: number;
  /** A larger reply is a PROTOCOL_ERROR. Default 64 MiB. */
  maxResponseBytes?: number;
  /**
   * The most that the paths of a session's ephemeral nodes may take, at 4 bytes plus its length each. A create past it
   * fails with SESSION_FULL. Default: just under twice `maxRequestBytes`, which is all that a server can bear.
   */
  maxEphemeralBytes?: number;
  /** The directory, inside the chroot, for the receipts of `commit` and `update`. Default `/zk-baton-receipts`. */
  receiptsPath?: string;
  /**
   * Accept a server that has no quorum; `zk.isStale` says when. Such a client only reads: writes, syncs and locks fail
   * with NOT_READ_ONLY.
   */
  readOnly?: boolean;
}

/** Holds secrets, so it is kept only in private fields, where `util.inspect` does not look. */
export interface Settings {
  readonly host: Host;
  readonly endpoints: readonly Endpoint[];
  readonly chroot: Chroot;
  readonly sessionTimeoutMs: number;
  readonly tickTimeMs: number | undefined;
  readonly connectTimeoutMs: number;
  readonly auth: readonly { scheme: string; auth: Uint8Array | null }[];
  readonly sasl: { username: string; password: string } | undefined;
  readonly tls: TlsOptions | undefined;
  readonly maxRequestBytes: number;
  readonly maxResponseBytes: number;
  readonly maxEphemeralBytes: number;
  /** The default stands for a limit of the server's, so it is lifted on a server that has none. */
  readonly isEphemeralBudgetDefault: boolean;
  /** As the user names it, without the chroot. */
  readonly receiptsPath: string;
  readonly readOnly: boolean;
}

const MAX_INT = 2 ** 31 - 1;
const NAMES = ['sessionTimeoutMs', 'tickTimeMs', 'connectTimeoutMs', 'signal', 'auth', 'sasl', 'tls'];

export function readSettings(connectString: string, options: ConnectOptions, host: Host = nodeHost): Settings {
  checkOptions(options, [
    ...NAMES,
    'maxRequestBytes',
    'maxResponseBytes',
    'maxEphemeralBytes',
    'receiptsPath',
    'readOnly',
  ]);
  const { sessionTimeoutMs = 30_000, connectTimeoutMs = 15_000, auth = [], sasl, tls = false } = options;
  const { maxRequestBytes = 0xfffff, maxResponseBytes = 64 * 2 ** 20, maxEphemeralBytes, tickTimeMs } = options;
  if (typeof tls !== 'boolean' && typeof tls !== 'object') throw wrongType('tls', 'a boolean or an object', tls);
  return {
    host,
    ...parseConnectString(connectString),
    sessionTimeoutMs: checkInteger('sessionTimeoutMs', sessionTimeoutMs, 1, MAX_INT),
    tickTimeMs: tickTimeMs === undefined ? undefined : checkInteger('tickTimeMs', tickTimeMs, 1, MAX_INT),
    connectTimeoutMs: checkTimeout('connectTimeoutMs', connectTimeoutMs),
    auth: checkArray('auth', auth).map(readAuth),
    sasl: sasl && {
      username: checkString('sasl.username', sasl.username),
      password: checkString('sasl.password', sasl.password),
    },
    tls: tls ? readTls(tls === true ? {} : tls) : undefined,
    maxRequestBytes: checkInteger('maxRequestBytes', maxRequestBytes, 1024, MAX_INT),
    maxResponseBytes: checkInteger('maxResponseBytes', maxResponseBytes, 1024, MAX_INT),
    maxEphemeralBytes: readEphemeralBudget(maxEphemeralBytes, maxRequestBytes),
    isEphemeralBudgetDefault: maxEphemeralBytes === undefined,
    receiptsPath: checkPath(checkString('receiptsPath', options.receiptsPath ?? '/zk-baton-receipts')),
    readOnly: checkFlag('readOnly', options.readOnly),
  };
}

/** The default leaves room for the transaction's header and digest, and for sequence numbers that take a minus sign. */
function readEphemeralBudget(given: number | undefined, maxRequestBytes: number): number {
  if (given === undefined) return 2 * maxRequestBytes - 128 - Math.floor(maxRequestBytes / 256);
  return given === Infinity ? given : checkInteger('maxEphemeralBytes', given, 0, Number.MAX_SAFE_INTEGER);
}

/** The context is made once and here, so that an unusable key or certificate rejects `connect`. */
function readTls(tls: TlsOptions): TlsOptions {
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

function readAuth(entry: { scheme: string; credentials: string | Uint8Array }): Settings['auth'][number] {
  const scheme = checkString("an auth entry's scheme", entry?.scheme);
  const auth = toBytes(entry.credentials, "an auth entry's credentials");
  if (scheme === 'digest' && !auth?.includes(0x3a)) throw new TypeError('digest credentials must be "user:password"');
  return { scheme, auth };
}
