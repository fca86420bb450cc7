import { checkFlag, checkInteger, checkOptions, checkString, checkTimeout } from './api/arguments.js';
import { type Endpoint, parseConnectString } from './connect-string.js';
import { type Chroot, checkPath } from './paths.js';
import { type CredentialOptions, type Credentials, readCredentials } from './session/credentials.js';
import type { Host } from './session/host.js';
import { nodeHost } from './session/node-host.js';

export interface ConnectOptions extends CredentialOptions {
  /** What to ask for; the server clamps it, by default to 2..20 of its ticks. Default 30,000. */
  sessionTimeoutMs?: number;
  /**
   * The servers' `tickTime`. Without it, locks allow for a tick of half the session timeout, which leaves less time for an
   * outage, most of all in an ensemble with observers. With it, a session of under four ticks is refused with CONNECT_FAILED.
   */
  tickTimeMs?: number;
  /** How long `connect`, or a call made while reconnecting, waits for a server. Default 15,000; may be Infinity. */
  connectTimeoutMs?: number;
  /** Cancels `connect`. It has no effect on the client afterwards. */
  signal?: AbortSignal;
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
  /**
   * Also dial the client addresses in the ensemble's own configuration, and follow its changes. Leave it off behind a
   * tunnel, where those addresses may be another ensemble's.
   */
  followConfig?: boolean;
}

/** Holds secrets, so it is kept only in private fields, where `util.inspect` does not look. */
export interface Settings extends Credentials {
  readonly host: Host;
  readonly endpoints: readonly Endpoint[];
  readonly chroot: Chroot;
  readonly sessionTimeoutMs: number;
  readonly tickTimeMs: number | undefined;
  readonly connectTimeoutMs: number;
  readonly maxRequestBytes: number;
  readonly maxResponseBytes: number;
  readonly maxEphemeralBytes: number;
  /** The default stands for a limit of the server's, so it is lifted on a server that has none. */
  readonly isEphemeralBudgetDefault: boolean;
  /** As the user names it, without the chroot. */
  readonly receiptsPath: string;
  readonly readOnly: boolean;
  readonly followConfig: boolean;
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
    'followConfig',
  ]);
  const { sessionTimeoutMs = 30_000, connectTimeoutMs = 15_000 } = options;
  const { maxRequestBytes = 0xfffff, maxResponseBytes = 64 * 2 ** 20, maxEphemeralBytes, tickTimeMs } = options;
  return {
    host,
    ...parseConnectString(connectString),
    sessionTimeoutMs: checkInteger('sessionTimeoutMs', sessionTimeoutMs, 1, MAX_INT),
    tickTimeMs: tickTimeMs === undefined ? undefined : checkInteger('tickTimeMs', tickTimeMs, 1, MAX_INT),
    connectTimeoutMs: checkTimeout('connectTimeoutMs', connectTimeoutMs),
    ...readCredentials(options),
    maxRequestBytes: checkInteger('maxRequestBytes', maxRequestBytes, 1024, MAX_INT),
    maxResponseBytes: checkInteger('maxResponseBytes', maxResponseBytes, 1024, MAX_INT),
    maxEphemeralBytes: readEphemeralBudget(maxEphemeralBytes, maxRequestBytes),
    isEphemeralBudgetDefault: maxEphemeralBytes === undefined,
    receiptsPath: checkPath(checkString('receiptsPath', options.receiptsPath ?? '/zk-baton-receipts')),
    readOnly: checkFlag('readOnly', options.readOnly),
    followConfig: checkFlag('followConfig', options.followConfig),
  };
}

/** The default leaves room for the transaction's header and digest, and for sequence numbers that take a minus sign. */
function readEphemeralBudget(given: number | undefined, maxRequestBytes: number): number {
  if (given === undefined) return 2 * maxRequestBytes - 128 - Math.floor(maxRequestBytes / 256);
  return given === Infinity ? given : checkInteger('maxEphemeralBytes', given, 0, Number.MAX_SAFE_INTEGER);
}
