import { type Command, parseFlags } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, openWithoutChrootCheck, readConnection } from '../connection.js';
import { forEachPath, parsePaths } from './each-path.js';

const help = `Usage: zk-baton mkdir PATH... [options]

Creates each PATH as a persistent node with no data, along with its missing
parents and the chroot. A node that exists is left as it is.

Options:
  -p, --parents            Changes nothing: parents are always created

${CONNECTION_HELP}

Exit status:
  0 each PATH exists   64 wrong usage   69 no server   70 other failure
  77 not allowed

Example:
  zk-baton mkdir --server zk1:2181/my-app /`;

const FLAGS = { ...CONNECTION_FLAGS, parents: { type: 'boolean', short: 'p' } } as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, Infinity);
  const paths = parsePaths(positionals);
  const zk = await openWithoutChrootCheck(readConnection(values));
  try {
    return await forEachPath(paths, (path) => zk.ensure(path));
  } finally {
    await zk.close();
  }
}
