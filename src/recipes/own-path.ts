import type { ZooKeeper } from '../client/api/zookeeper.js';
import { ZooKeeperError } from '../client/errors.js';
import { linkOf } from '../client/link.js';
import { checkPath } from '../client/paths.js';

/** Checks the client, and the path of a recipe that takes a node for itself. */
export function checkOwnPath(zk: ZooKeeper, recipe: string, path: string): string {
  linkOf(zk);
  if (checkPath(path) !== '/') return path;
  throw new ZooKeeperError('INVALID_PATH', `${recipe} needs a node of its own, not "/"`, { path });
}
