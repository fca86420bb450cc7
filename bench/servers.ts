// The servers of one setting, and what else a run needs besides its contenders.
import { closeSync, fdatasyncSync, mkdirSync, openSync, statfsSync, writeSync } from 'node:fs';
import { arch, availableParallelism, cpus, loadavg, release, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { startEnsemble } from '../rig/ensemble.js';
import { startRelay } from '../rig/relay.js';
import { startServer } from '../rig/server.js';
import { median } from '../src/cli/bench/statistics.js';
import { nullIf } from '../src/client/errors.js';
import { connect, type ZooKeeper } from '../src/index.js';
import type { ZooKeeperProcess } from '../src/testing/zookeeper-process.js';
import { startCannedServer } from './canned-server.js';
import { DATA_BYTES, PROXY_DELAY_MS, type SettingName } from './catalog.js';
import type { Environment } from './results.js';
import { ROOT } from './worker.js';

const TMPFS_MAGIC = 0x01021994;

export interface Stage {
  /** Of the first server. */
  readonly port: number;
  readonly addresses: Record<'direct' | 'delay' | 'canned', string>;
  readonly environment: Environment;
  /** Makes a node with 100 bytes of data. All such paths are as long. */
  newDirectory(): Promise<string>;
  /** Removes them all, with what they hold. */
  clear(): Promise<void>;
  /** How many requests the first server has had. */
  requests(): Promise<number>;
  stop(): Promise<void>;
}

/** In an ensemble the leader comes last, so that a lone session is on a follower, as most are. */
async function startServers(setting: SettingName): Promise<{ servers: ZooKeeperProcess[]; stop(): Promise<void> }> {
  // Beside the checkout and not in the temporary directory, which is often a tmpfs too.
  const dataParent = setting === 'memory' ? undefined : join(ROOT, 'node_modules/.cache');
  if (dataParent) mkdirSync(dataParent, { recursive: true });
  // No sweep of containers runs in the middle of a measurement, and the log grows in a real server's steps.
  const properties = { 'zookeeper.preAllocSize': 65_536 };
  const options = { fullJit: true, tickTime: 2000, dataParent, containerSweepMs: 3_600_000, properties };
  if (setting !== 'ensemble') {
    const server = await startServer(options);
    return { servers: [server], stop: () => server.stop() };
  }
  // With reconfig allowed, the rig puts no proxies between the servers.
  const ensemble = await startEnsemble({ ...options, reconfigEnabled: true });
  const { leader, followers } = await ensemble.untilServing();
  return { servers: [...followers, leader], stop: () => ensemble.stop() };
}

export async function setStage(setting: SettingName, trial: string | undefined): Promise<Stage> {
  const load = loadavg()[0] as number;
  const { servers, stop } = await startServers(setting);
  const first = servers[0] as ZooKeeperProcess;
  const isInMemory = statfsSync(first.directory).type === TMPFS_MAGIC;
  if (isInMemory !== (setting === 'memory')) {
    await stop();
    throw new Error(
      `the ${setting} setting cannot run here: ${first.directory} is ${isInMemory ? '' : 'not '}on a tmpfs`,
    );
  }

  async function asAdmin<Result>(work: (zk: ZooKeeper) => Promise<Result>): Promise<Result> {
    const zk = await connect(first.address);
    return work(zk).finally(() => zk.close());
  }

  let made = 0;
  const directories: string[] = [];
  async function newDirectory(): Promise<string> {
    const directory = `/bench-${String(++made).padStart(5, '0')}`;
    await asAdmin((zk) => zk.create(directory, Buffer.alloc(DATA_BYTES, 'x')));
    directories.push(directory);
    return directory;
  }

  const sample = await newDirectory();
  const canned = await startCannedServer(await asAdmin((zk) => zk.getData(sample)));
  const relay = await startRelay(first.port);
  relay.delay(PROXY_DELAY_MS);
  return {
    port: first.port,
    addresses: {
      direct: servers.map(({ address }) => address).join(','),
      delay: relay.address,
      canned: canned.address,
    },
    environment: { ...(await describe(first)), load, setting, trial },
    newDirectory,
    clear: () =>
      asAdmin(async (zk) => {
        for (const directory of directories.splice(0)) {
          // A process that was killed leaves its sessions, whose nodes may come and go. They are in nobody's way.
          await zk.delete(directory, { recursive: true }).catch(nullIf('NOT_EMPTY'));
        }
      }),
    requests: async () => Number(/^Received: (.+)/m.exec(await first.command('srvr'))?.[1]),
    async stop() {
      canned.stop();
      await Promise.all([relay.stop(), stop()]);
    },
  };
}

async function describe(server: ZooKeeperProcess): Promise<Omit<Environment, 'load' | 'setting' | 'trial'>> {
  const envi = await server.command('envi');
  return {
    date: new Date().toISOString().slice(0, 10),
    cpu: cpus()[0]?.model.trim() ?? 'unknown',
    cores: availableParallelism(),
    memoryGiB: Math.round(totalmem() / 2 ** 30),
    system: `${type()} ${/^[\d.]*/.exec(release())?.[0]} ${arch()}`,
    node: process.versions.node,
    java: /^java\.version=(.+)/m.exec(envi)?.[1] ?? 'unknown',
    server: /^zookeeper\.version=([\d.]+)/m.exec(envi)?.[1] ?? 'unknown',
    syncMs: timeSync(join(server.directory, 'sync-probe')),
  };
}

/** Disks differ a hundredfold in this, and every write waits for it. */
function timeSync(path: string): number {
  const file = openSync(path, 'w');
  const samplesMs = Array.from({ length: 50 }, () => {
    const startedAt = performance.now();
    writeSync(file, Buffer.alloc(DATA_BYTES));
    fdatasyncSync(file);
    return performance.now() - startedAt;
  });
  closeSync(file);
  return median(samplesMs);
}
