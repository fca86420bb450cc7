import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { type Jvm, launchJvm } from './jvm.js';
import { LOOPBACK, type ReservedPort, reservePort } from './ports.js';
import { jaasFile, saslProperties } from './sasl-users.js';
import { makeScratch, type Scratch } from './scratch.js';
import { until } from './until.js';

/** What a standalone server and the members of an ensemble have in common. */
export interface ZooKeeperOptions {
  /** Default 500 ms. Session timeouts from two ticks to 60 s are granted. */
  tickTime?: number;
  /** Where the data directory is made. Default: /dev/shm if it exists, else the temporary directory. */
  dataParent?: string;
  /** Further lines of zoo.cfg. They override the defaults. */
  config?: string[];
  /** System properties, without the `-D`. */
  properties?: Record<string, string | number | boolean>;
  jvmFlags?: string[];
  /** Accept SASL DIGEST-MD5 from these users, given as name and password. */
  saslUsers?: Readonly<Record<string, string>>;
  /** Keep the optimizing compiler and a larger heap: slower to start, faster once warm. For benchmarks. */
  fullJit?: boolean;
  /** How often empty containers and lapsed TTL nodes are swept. Default: the server's 60 s. */
  containerSweepMs?: number;
}

export type Mode = 'standalone' | 'leader' | 'follower' | 'observer' | 'read-only';

/** The first size is given too, since a larger one from the environment would not fit under the limit. */
const QUICK_START = ['-Xms32m', '-Xmx256m', '-XX:TieredStopAtLevel=1'];

/** The collector that starts soonest, unless one is chosen already: Java refuses to start with two. */
function collectorFlags(jvmFlags: readonly string[]): string[] {
  const { JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS, _JAVA_OPTIONS } = process.env;
  const given = [JAVA_TOOL_OPTIONS, JDK_JAVA_OPTIONS, _JAVA_OPTIONS, ...jvmFlags].join(' ');
  return /-XX:\+Use\w+GC\b/.test(given) ? [] : ['-XX:+UseSerialGC'];
}

class EarlyExitError extends Error {}

/** One ZooKeeper process with its directory and ports, which it keeps across restarts. */
export class ZooKeeperProcess {
  readonly port: number;
  /** `127.0.0.1:port` */
  readonly address: string;
  readonly #options: ZooKeeperOptions;
  readonly #scratch: Scratch;
  readonly #ports: ReservedPort[];
  #args: string[] = [];
  #jvm: Jvm | undefined;

  constructor(clientPort: ReservedPort, options: ZooKeeperOptions) {
    this.port = clientPort.port;
    this.address = `${LOOPBACK}:${this.port}`;
    this.#options = options;
    this.#scratch = makeScratch(options.dataParent);
    this.#ports = [clientPort];
  }

  get directory(): string {
    return this.#scratch.path;
  }

  get pid(): number | undefined {
    return this.#jvm?.pid;
  }

  get running(): boolean {
    return this.#jvm !== undefined;
  }

  /** A further port, released by `dispose`. */
  async reservePort(): Promise<number> {
    const reserved = await reservePort();
    this.#ports.push(reserved);
    return reserved.port;
  }

  /** Writes a file into the server's directory and returns its path. */
  writeFile(name: string, content: string | Buffer): string {
    const path = join(this.directory, name);
    mkdirSync(join(path, '..'), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  configure(mainClass: string, lines: string[], ownProperties: Record<string, string> = {}): void {
    const { tickTime = 500, config = [], jvmFlags = [], fullJit, saslUsers, containerSweepMs = 60_000 } = this.#options;
    const common = [
      `tickTime=${tickTime}`,
      'maxSessionTimeout=60000',
      `dataDir=${this.directory}/data`,
      `clientPort=${this.port}`,
      `clientPortAddress=${LOOPBACK}`,
      'maxClientCnxns=0',
      'admin.enableServer=false',
      '4lw.commands.whitelist=*',
    ];
    const properties = {
      'zookeeper.extendedTypesEnabled': true,
      'zookeeper.preAllocSize': 4096, // In KiB. The usual 64 MiB a log file would be memory on a tmpfs.
      'znode.container.checkIntervalMs': containerSweepMs,
      ...(saslUsers && saslProperties(this.writeFile('jaas.conf', jaasFile(saslUsers)))),
      ...ownProperties,
      ...this.#options.properties,
    };
    this.#args = [
      ...(fullJit ? ['-Xmx1g'] : [...QUICK_START, ...collectorFlags(jvmFlags)]),
      '-XX:-UsePerfData', // A killed JVM would leave its counters file behind.
      ...Object.entries(properties).map(([name, value]) => `-D${name}=${value}`),
      ...jvmFlags,
      mainClass,
      this.writeFile('zoo.cfg', [...common, ...lines, ...config, ''].join('\n')),
    ];
  }

  /** Starts the process unless it runs. It does not serve yet: see `untilServing`. */
  async launch(): Promise<void> {
    this.#jvm ??= await launchJvm(this.#scratch, this.#args);
  }

  async end(signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    const jvm = this.#jvm;
    await jvm?.end(signal);
    if (this.#jvm === jvm) this.#jvm = undefined;
  }

  /** Deletes every snapshot and transaction log. */
  wipe(): void {
    rmSync(join(this.directory, 'data', 'version-2'), { recursive: true, force: true });
  }

  async dispose(): Promise<void> {
    await this.end('SIGKILL');
    await this.#scratch.remove();
    for (const port of this.#ports.splice(0)) port.release();
  }

  /** Sends a four-letter word such as `mntr` and returns the answer. */
  command(word: string, timeoutMs = 5000): Promise<string> {
    const socket = connect(this.port, LOOPBACK);
    socket.setTimeout(timeoutMs, () => socket.destroy(new Error(`${this.address} did not answer ${word}`)));
    socket.write(word);
    return text(socket);
  }

  /** The server's role, or undefined while it is down or serves no clients. */
  async mode(): Promise<Mode | undefined> {
    if (!this.running) return undefined;
    // A server that is still starting may accept a connection and never answer it.
    const answer = await this.command('srvr', 1000).catch(() => '');
    return /^Mode: (.+)$/m.exec(answer)?.[1] as Mode | undefined;
  }

  /** Throws if the process has ended by itself. */
  assertAlive(): void {
    const report = this.#jvm?.exitReport();
    if (report !== undefined) throw new EarlyExitError(`ZooKeeper on ${this.address} ended with ${report}`);
  }

  async untilServing(): Promise<void> {
    await until(`ZooKeeper on ${this.address} to serve`, () => {
      this.assertAlive();
      return this.mode();
    });
  }

  /** Watches of every kind held by this server's connections. */
  watchCount(): Promise<number> {
    return this.#metric('zk_watch_count');
  }

  ephemeralCount(): Promise<number> {
    return this.#metric('zk_ephemerals_count');
  }

  /** Live sessions in the whole ensemble, connected or not. */
  sessionCount(): Promise<number> {
    return this.#metric('zk_global_sessions');
  }

  async #metric(name: string): Promise<number> {
    const answer = await this.command('mntr');
    const value = new RegExp(`^${name}\\t(\\d+)`, 'm').exec(answer)?.[1];
    if (value === undefined) throw new Error(`${this.address} reports no ${name}: ${answer.slice(0, 100)}`);
    return Number(value);
  }
}

/** Tries again, on fresh ports, when a start fails: another program may have bound one of them first. */
export async function withFreshPorts<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (attempt === 3 || !(error instanceof EarlyExitError)) throw error;
    }
  }
}
