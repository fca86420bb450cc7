import { nameOf } from '../../client/paths.js';
import { type Command, Exit, parseFlags, parsePath } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, withClient } from '../connection.js';
import { describeUnreadable, escapeText, hexId, outputClosed, style, toJson, warn, write } from '../terminal.js';
import { type Entry, walk } from './walk.js';

const help = `Usage: zk-baton ls [PATH] [options]

Lists the children of PATH, or of "/", sorted and one on each line.

Options:
  -r, -R, --recursive      Every node below PATH, by its full path
  -l, --long               Also the size of the data, the number of children,
                           the version, the time of the last write, and the
                           session that owns an ephemeral node
  --json                   An array of the names or paths; with --long, of
                           objects that have the path and the node's Stat

${CONNECTION_HELP}

Exit status:
  0 listed   64 wrong usage   66 no such node   69 no server
  70 other failure   77 not allowed, or a branch could not be read

Example:
  zk-baton ls --server zk1:2181 /services --long`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  recursive: { type: 'boolean', short: 'r' },
  R: { type: 'boolean', short: 'R' },
  long: { type: 'boolean', short: 'l' },
  json: { type: 'boolean' },
} as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 1);
  const { long = false, json = false } = values;
  const recursive = values.recursive ?? values.R ?? false;
  const path = parsePath(positionals[0] ?? '/');

  /** The output is written as it is read, so what opens it goes with its first entry. */
  function format(entry: Entry, isFirst: boolean): string {
    const label = recursive ? entry.path : nameOf(entry.path);
    if (json) return `${isFirst ? '[' : ','}\n  ${toJson(long ? { path: entry.path, ...entry.stat } : label, 0)}`;
    if (!long) return `${escapeText(label)}\n`;
    const header = isFirst ? `${style('bold', columns(TITLES))}  ${style('bold', recursive ? 'PATH' : 'NAME')}\n` : '';
    return `${header}${columns(cellsOf(entry))}  ${escapeText(label)}\n`;
  }

  return withClient(readConnection(values), async (zk) => {
    let status: number = Exit.OK;
    let count = 0;
    for await (const entries of walk(zk, path, { recursive, needsStat: long })) {
      await write(entries.map((entry) => format(entry, count++ === 0)).join(''));
      if (outputClosed.aborted) break;
      for (const entry of entries.filter(({ isUnreadable }) => isUnreadable)) {
        warn(describeUnreadable(entry.path));
        status = Exit.DENIED;
      }
    }
    if (json) await write(count === 0 ? '[]\n' : '\n]\n');
    return status;
  });
}

const TITLES = ['BYTES', 'CHILDREN', 'VERSION', 'MODIFIED', 'SESSION'];
/** Fixed, since later lines are not known yet. */
const WIDTHS = [7, 8, 7, 20, 18];

function cellsOf({ stat }: Entry): string[] {
  if (!stat) return TITLES.map(() => '?');
  const { dataLength, numChildren, version, mtime, ephemeralOwner } = stat;
  const modified = new Date(mtime).toISOString().replace(/\.\d+/, '');
  return [dataLength, numChildren, version, modified, ephemeralOwner === 0n ? '-' : hexId(ephemeralOwner)].map(String);
}

function columns(cells: string[]): string {
  return cells.map((cell, index) => cell.padEnd(WIDTHS[index] as number)).join('  ');
}
