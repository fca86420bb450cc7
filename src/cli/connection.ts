// The flags that say how to reach the server.
import { subscribe } from 'node:diagnostics_channel';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { connect } from '../client/connect.js';
import { parseConnectString } from '../client/connect-string.js';
import { hasCode, isTransientError, toError } from '../client/errors.js';
import type { ConnectOptions } from '../client/options.js';
import { blameUsage, type FlagValues, parsePositiveDuration, UsageError } from './command.js';
import { type Credentials, readCredentials } from './credentials.js';
import { warn } from './terminal.js';

export const SERVER_FLAGS = {
  server: { type: 'string' },
  'connect-timeout': { type: 'string' },
  tls: { type: 'boolean' },
  'tls-ca': { type: 'string' },
  'tls-cert': { type: 'string' },
  'tls-key': { type: 'string' },
} as const;

export const CONNECTION_FLAGS = {
  ...SERVER_FLAGS,
  'session-timeout': { type: 'string' },
  'digest-file': { type: 'string' },
  'sasl-file': { type: 'string' },
} as const;

export const SERVER_HELP = `Connection:
  --server HOSTS           host:port,host:port/chroot (default: $ZK_CONNECT)
  --connect-timeout TIME   How long to wait for a server (default: 15s)
  --tls                    Use TLS; implied by the next three
  --tls-ca FILE            Trust this CA (PEM)
  --tls-cert FILE          Client certificate (PEM)
  --tls-key FILE           Its key (PEM; passphrase in $ZK_TLS_PASSPHRASE)`;

export const CONNECTION_HELP = `${SERVER_HELP}
  --session-timeout TIME   Session timeout to ask for (default: 30s)
  --digest-file FILE       user:password for digest auth (default: $ZK_DIGEST)
  --sasl-file FILE         user:password for SASL (default: $ZK_SASL)`;

/** Enough to hide the round trip, and far below the thousand at which a server stops reading from all its clients. */
export const MAX_IN_FLIGHT = 128;

type Values = FlagValues<typeof CONNECTION_FLAGS>;

export interface Connection {
  readonly server: string;
  /** With the credentials as they were at the start, for a socket that is no client's. */
  readonly options: ConnectOptions;
  readonly credentials: Credentials;
}

export function readConnection(values: Values): Connection {
  const server = values.server ?? process.env.ZK_CONNECT;
  if (!server?.trim()) throw new UsageError('no server: give --server HOST:PORT or set ZK_CONNECT');
  if (/^[^/]*@|:[^/]*@/.test(server)) {
    throw new UsageError('the server address cannot hold credentials: use ZK_DIGEST or ZK_SASL');
  }
  const credentials = readCredentials(values);
  const options = {
    sessionTimeoutMs: parsePositiveDuration('--session-timeout', values['session-timeout']),
    connectTimeoutMs: parsePositiveDuration('--connect-timeout', values['connect-timeout']),
    auth: credentials.auth?.(),
    sasl: credentials.sasl?.(),
    tls: credentials.tls?.(),
  };
  return { server, options, credentials };
}

export function openWithoutChrootCheck(
  { server, options, credentials }: Connection,
  signal?: AbortSignal,
): Promise<ZooKeeper> {
  return connect(server, { ...options, ...credentials, signal }).catch(blameUsage);
}

/** Rejects with NO_NODE if the chroot is missing. Every lock below a mistyped one would look free. */
export async function open(connection: Connection, signal?: AbortSignal): Promise<ZooKeeper> {
  const zk = await openWithoutChrootCheck(connection, signal);
  try {
    const { chroot } = parseConnectString(connection.server);
    if (chroot.prefix && !(await retrying(() => hasRoot(zk, signal)))) throw toError(chroot.missing, 'connect');
    return zk;
  } catch (error) {
    await zk.close();
    throw error;
  }
}

/** For a command that needs one client. Its reads show every write that had finished when the command began. */
export async function withClient<Result>(
  connection: Connection,
  use: (zk: ZooKeeper) => Promise<Result>,
): Promise<Result> {
  const zk = await open(connection);
  try {
    await retrying(() => zk.sync());
    return await use(zk);
  } finally {
    await zk.close();
  }
}

/** For a command that stays connected: says why it cannot get back to a server, once for each cause in an outage. */
export function reportOutages(): void {
  const reported = new Set<string>();
  subscribe('zk-baton:state', (message) => {
    const { state, reason = '' } = message as { state: string; reason?: string };
    if (state === 'connected') reported.clear();
    if (state !== 'unreachable' || reported.has(reason)) return;
    reported.add(reason);
    warn(`still trying to reconnect: ${reason}`);
  });
}

async function hasRoot(zk: ZooKeeper, signal: AbortSignal | undefined): Promise<boolean> {
  try {
    // The sync is for a server that has not yet heard of a new chroot.
    const [, stat] = await Promise.all([zk.sync('/', { signal }), zk.exists('/', { signal })]);
    return stat !== null;
  } catch (error) {
    // Newer servers refuse to show a node that we may not read. It is there, and what is below may be open to us.
    if (hasCode(error, 'NO_AUTH')) return true;
    throw error;
  }
}

/** For requests that are safe to repeat. The client repeats only lost reads, and nothing that a server has throttled. */
export async function retrying<Result>(requests: () => Promise<Result>): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await requests();
    } catch (error) {
      if (attempt === 4 || !isTransientError(error) || hasCode(error, 'CONNECT_FAILED')) throw error;
    }
  }
}
