// What a result says about where and when it was measured.
import { createRequire } from 'node:module';
import { isIP, connect as tcpConnect } from 'node:net';
import { addAbortSignal } from 'node:stream';
import { connect as tlsConnect } from 'node:tls';
import type { Endpoint } from '../../client/connect-string.js';
import type { Settings } from '../../client/options.js';
import { credentialsFor } from '../../client/session/credentials.js';

export interface Target {
  server: string;
  tls: boolean;
  /** When the run began, in ISO 8601. */
  date: string;
  /** ZooKeeper's is null if no server would tell. */
  versions: { zkBaton: string; node: string; zookeeper: string | null };
}

const ASK_TIMEOUT_MS = 1000;

export async function describeTarget(server: string, settings: Settings): Promise<Target> {
  const date = new Date().toISOString();
  const answers = await Promise.all(settings.endpoints.map((endpoint) => askVersion(endpoint, settings)));
  // In the middle of a rolling upgrade there are two.
  const zookeeper = [...new Set(answers.flat())].sort().join(', ') || null;
  const zkBaton: string = createRequire(import.meta.url)('zk-baton/package.json').version;
  return {
    server,
    tls: Boolean(settings.tls ?? settings.functions.tls),
    date,
    versions: { zkBaton, node: process.versions.node, zookeeper },
  };
}

/** From what another party wrote, of which nothing is sure. */
export function readTarget({ server, tls, date, versions }: Partial<Target>): Target {
  const zookeeper = versions?.zookeeper ? String(versions.zookeeper) : null;
  return {
    server: String(server),
    tls: tls === true,
    date: String(date),
    versions: { zkBaton: String(versions?.zkBaton), node: String(versions?.node), zookeeper },
  };
}

/** The client protocol has no version in it. `srvr` is the one admin command that a server answers by default. */
async function askVersion(endpoint: Endpoint, settings: Settings): Promise<string[]> {
  const { tls } = await credentialsFor(settings, endpoint);
  const servername = isIP(endpoint.host) ? undefined : endpoint.host;
  const socket = tls ? tlsConnect({ servername, ...tls, ...endpoint }) : tcpConnect(endpoint);
  let answer = '';
  try {
    addAbortSignal(AbortSignal.timeout(ASK_TIMEOUT_MS), socket).write('srvr');
    for await (const chunk of socket) {
      answer += chunk;
      if (answer.length > 40) break;
    }
  } catch {
    // A server that is down or silent says nothing, and the run does not depend on it.
  }
  return /^Zookeeper version: (\d+(?:\.\d+)+)/.exec(answer)?.slice(1) ?? [];
}
