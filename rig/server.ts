import { LOOPBACK } from '../src/testing/ports.js';
import { StandaloneServer } from '../src/testing/standalone-server.js';
import type { ZooKeeperOptions } from '../src/testing/zookeeper-process.js';
import type { Certificates } from './certificates.js';
import { snapshotWithCounters } from './snapshot.js';

export interface ServerOptions extends ZooKeeperOptions {
  /** Also listen for TLS, on `securePort`. A client certificate is required unless `config` sets `ssl.clientAuth`. */
  tls?: Certificates;
  /** Directories that exist from the start, each with the number its next sequential child gets. */
  sequenceCounters?: Record<string, number>;
}

/** The server of `zk-baton/testing`, reached directly, with TLS and preset counters. */
export class Server extends StandaloneServer {
  #securePort: number | undefined;

  get securePort(): number {
    if (this.#securePort === undefined) throw new Error('this server was started without the tls option');
    return this.#securePort;
  }

  get secureAddress(): string {
    return `${LOOPBACK}:${this.securePort}`;
  }

  protected override async prepare(options: ServerOptions): Promise<void> {
    const { tls, sequenceCounters } = options;
    const lines: string[] = [];
    const properties: Record<string, string> = {};
    if (tls) {
      this.#securePort = await this.reservePort();
      lines.push(
        `secureClientPort=${this.#securePort}`,
        `secureClientPortAddress=${LOOPBACK}`,
        'serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory',
        `ssl.keyStore.location=${this.writeFile('server.pem', tls.server.key + tls.server.cert)}`,
        `ssl.trustStore.location=${this.writeFile('ca.pem', tls.ca)}`,
      );
    }
    if (sequenceCounters) this.writeFile('data/version-2/snapshot.0', snapshotWithCounters(sequenceCounters));
    await super.prepare(options, lines, properties);
  }
}

export function startServer(options: ServerOptions = {}): Promise<Server> {
  return Server.start(options);
}
