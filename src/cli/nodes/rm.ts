import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { parseConnectString } from '../../client/connect-string.js';
import { hasCode } from '../../client/errors.js';
import { blameUsage, type Command, CommandError, Exit, noSuchNode, parseFlags, UsageError } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, withClient } from '../connection.js';
import { forEachPath, parsePaths } from './each-path.js';
import { peek, type Verdict, writeOnce } from './write-once.js';

const help = `Usage: zk-baton rm PATH... [options]

Deletes the node at each PATH. It refuses "/", and the server's own nodes at
/zookeeper. To free a lock, use "zk-baton break", which leaves the waiters.

Options:
  -r, -R, --recursive      Delete everything below PATH too
  -f, --force              A node that does not exist is no failure

${CONNECTION_HELP}

Exit status:
  0 deleted   64 wrong usage   65 the node has children   66 no such node
  69 no server, or the outcome is unknown   70 other failure   77 not allowed

Example:
  zk-baton rm --server zk1:2181 /locks/report.last-run`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  recursive: { type: 'boolean', short: 'r' },
  R: { type: 'boolean', short: 'R' },
  force: { type: 'boolean', short: 'f' },
} as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, Infinity);
  const paths = parsePaths(positionals);
  const recursive = values.recursive ?? values.R ?? false;
  const connection = readConnection(values);
  await refuseProtected(paths, connection.server).catch(blameUsage);
  return withClient(connection, (zk) =>
    forEachPath(paths, async (path) => {
      if (!(await remove(zk, path, recursive)) && !values.force) throw noSuchNode(path);
    }),
  );
}

/** A recursive delete of either would empty it before the server refused the node itself. */
async function refuseProtected(paths: string[], server: string): Promise<void> {
  const { chroot } = parseConnectString(server);
  for (const path of paths) {
    if (path === '/') throw new UsageError('refusing to delete "/": name the nodes below it');
    if (/^\/zookeeper(\/|$)/.test(chroot.resolve(path))) {
      throw new UsageError(`refusing to delete ${path}: the server keeps its own nodes at /zookeeper`);
    }
  }
}

/** False if there is no such node. */
async function remove(zk: ZooKeeper, path: string, recursive: boolean): Promise<boolean> {
  const before = await peek(zk, path);
  if (before === null) return false;
  try {
    return await writeOnce(zk, {
      path,
      send: () => zk.delete(path, { recursive }),
      conflicts: ['NO_NODE'],
      async judge(): Promise<Verdict> {
        const now = await zk.exists(path);
        // A node that has been made since is somebody else's, and stays.
        return now === null || (before && now.czxid !== before.czxid) ? 'applied' : before ? 'untouched' : 'unknown';
      },
    });
  } catch (error) {
    if (!hasCode(error, 'NOT_EMPTY')) throw error;
    const cause = recursive
      ? `${path} is only partly deleted, because other clients keep creating nodes in it`
      : `${path} has children: give --recursive to delete them too`;
    throw new CommandError(Exit.CONFLICT, cause);
  }
}
