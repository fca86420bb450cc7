// The entry `zk-baton/testing`. Every export is a promise for all later releases.
import { checkInteger, checkOptions } from '../client/api/arguments.js';
import { channels } from '../client/diagnostics.js';
import { linkOf } from '../client/link.js';
import type { ZooKeeper } from '../index.js';
import { splitConfig } from './config.js';
import { Gateway } from './gateway.js';
import { LOOPBACK } from './ports.js';
import { checkSaslUsers } from './sasl-users.js';
import { StandaloneServer } from './standalone-server.js';
import { until } from './until.js';

export interface TestServerOptions {
  /** Default 500. The server grants session timeouts from two ticks to 60 seconds. */
  tickTimeMs?: number;
  /**
   * Further lines of zoo.cfg, such as `maxClientCnxns=10`. They override the defaults. A `clientPort` becomes the
   * port of `address`.
   */
  config?: readonly string[];
  /** Accept SASL DIGEST-MD5 from these users, given as name and password. Clients without SASL are still let in. */
  saslUsers?: Readonly<Record<string, string>>;
}

/** A real, throwaway ZooKeeper on loopback. It and its data end with this process, however that ends. */
export interface TestServer extends AsyncDisposable {
  /** `127.0.0.1:port`, for `connect`. It stays the same across restarts. */
  readonly address: string;
  /** Ends the client's session on the server, and resolves once the client knows. It works in a silence too. */
  expire(zk: ZooKeeper): Promise<void>;
  /** Makes the network swallow everything, in both directions, until `heal`. Connections stay open. */
  silence(): void;
  /** Ends a silence. Connections that lost something in it are cut, so that their clients reconnect. */
  heal(): void;
  /** Crashes the server, and resolves once it serves again. Its nodes and sessions survive. */
  restart(): Promise<void>;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

/** Resolves once the server serves. If this machine has no ZooKeeper, the error says how to get one. */
export async function startServer(options: TestServerOptions = {}): Promise<TestServer> {
  checkOptions(options, ['tickTimeMs', 'config', 'saslUsers']);
  const { tickTimeMs = 500, config = [], saslUsers } = options;
  const { clientPort, lines } = splitConfig(config);
  const server = await StandaloneServer.start({
    tickTime: checkInteger('tickTimeMs', tickTimeMs, 1, 30_000),
    config: lines,
    saslUsers: saslUsers === undefined ? undefined : checkSaslUsers(saslUsers),
  });
  const gateway = new Gateway(server.port);
  try {
    const port = clientPort || (await server.reservePort());
    await gateway.listen(port).catch((cause: Error) => {
      throw new Error(`the test server cannot listen on its clientPort, ${port}: ${cause.message}`, { cause });
    });
    return control(`${LOOPBACK}:${port}`, server, gateway);
  } catch (error) {
    await server.stop();
    throw error;
  }
}

function control(address: string, server: StandaloneServer, gateway: Gateway): TestServer {
  /** The sessions whose clients know that they have expired. */
  const mourned = new Set<bigint>();
  function onState(message: unknown): void {
    const { state, sessionId } = message as { state: string; sessionId: bigint };
    if (state === 'expired' && gateway.hasSeen(sessionId)) mourned.add(sessionId);
  }
  channels.state.subscribe(onState);

  // Calls take turns, so that a `stop` during a `restart` cannot leave the new process behind.
  let turn: Promise<unknown> = Promise.resolve();
  let stopping: Promise<void> | undefined;
  function inTurn(action: () => Promise<void>): Promise<void> {
    if (stopping) return Promise.reject(new Error(`the test server at ${address} has been stopped`));
    const result = turn.then(action, action);
    turn = result;
    return result;
  }

  async function expire(zk: ZooKeeper): Promise<void> {
    const link = linkOf(zk);
    if (link.closedBy) throw new Error('this client is closed, so it has no session to expire');
    if (!gateway.hasSeen(zk.sessionId)) throw new Error(`this client is not connected to the server at ${address}`);
    // A client that has just lost a session is about to open the next, which is the one that the caller means.
    await until('the client to open a session', () => !mourned.has(zk.sessionId) || gateway.isSilent || link.closedBy);
    const id = zk.sessionId;
    await gateway.expire(id);
    await until('the client to hear that its session has expired', () => mourned.has(id) || link.closedBy);
  }

  function stop(): Promise<void> {
    stopping ??= inTurn(() => {
      channels.state.unsubscribe(onState);
      gateway.close();
      return server.stop();
    });
    return stopping;
  }

  return {
    address,
    expire: (zk) => inTurn(() => expire(zk)),
    silence: () => gateway.silence(),
    heal: () => gateway.heal(),
    restart: () => inTurn(() => server.restart()),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
