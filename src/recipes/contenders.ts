import { hostname } from 'node:os';
import { checkAcl, checkString } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { nullIf } from '../client/errors.js';
import { childOf } from '../client/paths.js';
import type { Acl } from '../protocol/records.js';
import { type Layout, NameMatcher } from './queue/layouts.js';
import type { Mode, Rule } from './queue/rule.js';

export interface QueueOptions {
  /** Stored in the node, for people to read. Default `<hostname>:<pid>`. */
  identity?: string;
  /** For the lock's nodes, and any directory made for them. Every contender needs READ on all of them. */
  acl?: readonly Acl[];
}

export interface Contender {
  path: string;
  identity: string;
  /** The fencing token that it has, or will have. */
  token: bigint;
  sessionId: bigint;
  /** By the leader's clock. */
  createdAt: Date;
}

export const QUEUE_OPTIONS = ['identity', 'acl'];

let defaultIdentity: Buffer | undefined;

/** The options, checked and with their defaults. */
export function aclAndIdentityOf({ identity, acl }: QueueOptions): { identity: Buffer; acl: readonly Acl[] } {
  defaultIdentity ??= Buffer.from(`${hostname()}:${process.pid}`);
  const data = identity === undefined ? defaultIdentity : Buffer.from(checkString('identity', identity));
  return { identity: data, acl: checkAcl(acl) };
}

export function ruleOf(layout: Layout, options: QueueOptions, mode: Mode = 'exclusive', permits = 1): Rule {
  const { identity, acl } = aclAndIdentityOf(options);
  return { layout, mode, permits, identity, acl };
}

/** The names of a lock's contenders among a directory's children, in the order of the queue. */
export function inQueueOrder(children: readonly string[], key: string | undefined): string[] {
  const matcher = new NameMatcher(key);
  return children
    .flatMap((name) => (matcher.matchName(name) ? [{ name, sequence: matcher.sequence }] : []))
    .sort((a, b) => a.sequence - b.sequence)
    .map(({ name }) => name);
}

/** Null if the node has gone. */
export async function readContender(
  zk: ZooKeeper,
  path: string,
  signal: AbortSignal | undefined,
): Promise<Contender | null> {
  const node = await zk.getData(path, { signal }).catch(nullIf('NO_NODE', signal));
  if (!node) return null;
  const { czxid, ephemeralOwner, ctime } = node.stat;
  return {
    path,
    identity: node.data?.toString() ?? '',
    token: czxid,
    sessionId: ephemeralOwner,
    createdAt: new Date(ctime),
  };
}

export async function readContenders(
  zk: ZooKeeper,
  directory: string,
  key: string | undefined,
  signal: AbortSignal | undefined,
): Promise<Contender[]> {
  const children = (await zk.getChildren(directory, { signal }).catch(nullIf('NO_NODE', signal))) ?? [];
  const reads = inQueueOrder(children, key).map((name) => readContender(zk, childOf(directory, name), signal));
  return (await Promise.all(reads)).filter((contender) => contender !== null);
}
