import { type Command, Exit, parseFlags, parsePath } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, withClient } from '../connection.js';
import { describeUnreadable, escapeText, formatAge, hexId, print, style, toJson, warn } from '../terminal.js';
import { findDeadlocks } from './deadlocks.js';
import { hasLocksBelow } from './locks-below.js';
import { findMixedLayouts } from './mixed-layouts.js';
import { LockReader } from './reader.js';
import type { Row } from './rows.js';
import { surveyTree } from './tree.js';

const help = `Usage: zk-baton queue PATH [options]

Shows who holds the lock at PATH, then who waits, in order. It also reads the
nodes of Curator, kazoo and go-zookeeper.

Options:
  -r, --recursive          Every lock at PATH or below it, with its path. Warns
                           of possible deadlocks, and of mixed layouts
  --key KEY                Only this lock of a keyed directory (default: all)
  --json                   An array of { path, identity, token, sessionId,
                           createdAt }, holder first

${CONNECTION_HELP}

Exit status:
  0 shown, even if nobody holds the lock   64 wrong usage   69 no server
  70 other failure   77 not allowed, or a branch could not be read

Example:
  zk-baton queue --server zk1:2181 /locks/backup`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  recursive: { type: 'boolean', short: 'r' },
  key: { type: 'string' },
  json: { type: 'boolean' },
} as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 1);
  const { key, recursive = false } = values;
  const path = parsePath(positionals[0]);
  return withClient(readConnection(values), async (zk) => {
    const reader = new LockReader(zk);
    const survey = recursive ? await surveyTree(reader, path) : null;
    const rows = recursive
      ? survey?.rows.filter((row) => key === undefined || row.key === key)
      : await reader.lock(path, key);
    const unreadable = survey?.unreadable ?? [];

    if (values.json) print(toJson(rows?.map(({ contender }) => contender) ?? []));
    else if (rows?.length) print(formatTable(rows, recursive ? { PATH: ({ lock }) => lock, ...COLUMNS } : COLUMNS));
    else if (unreadable.length === 0) {
      const subject = recursive ? `a lock at or below ${path}` : path;
      if (!rows) warn(`nobody holds ${subject} (there is no such node)`);
      else warn(`nobody holds ${subject}${recursive || key !== undefined ? '' : await hintAtRecursive(reader, path)}`);
    }
    if (survey) for (const message of await findTrouble(reader, survey.rows, key)) warn(message);
    for (const branch of unreadable) warn(`${describeUnreadable(branch)}, so any lock there is left out`);
    return unreadable.length > 0 ? Exit.DENIED : Exit.OK;
  });
}

async function hintAtRecursive(reader: LockReader, path: string): Promise<string> {
  const answer = await hasLocksBelow(reader, path);
  return answer === 'no' ? '' : `, but there ${answer === 'yes' ? 'are' : 'may be'} locks below it: use --recursive`;
}

/** It looks at the rows of all keys, since a circle may pass through several. */
async function findTrouble(reader: LockReader, rows: Row[], key: string | undefined): Promise<string[]> {
  return [...findMixedLayouts(rows), ...(await findDeadlocks(reader, rows))]
    .filter((trouble) => key === undefined || trouble.rows.some((row) => row.key === key))
    .map(({ message }) => message);
}

type Columns = Record<string, (row: Row) => string | undefined>;

/** The identity comes last, since it may be long or hold spaces. A column that no row fills is left out. */
const COLUMNS: Columns = {
  KEY: ({ key }) => key,
  STATE: ({ state }) => state,
  MODE: ({ mode }) => mode,
  AGE: ({ contender }) => formatAge(contender.createdAt),
  TOKEN: ({ contender }) => String(contender.token),
  SESSION: ({ contender }) => hexId(contender.sessionId),
  IDENTITY: ({ contender }) => contender.identity,
};

function formatTable(rows: Row[], wanted: Columns): string {
  const columns = Object.entries(wanted)
    .filter(([, cellOf]) => rows.some((row) => cellOf(row) !== undefined))
    .map(([title, cellOf]) => {
      const cells = [title, ...rows.map((row) => escapeText(cellOf(row) || '-'))];
      const width = title === 'IDENTITY' ? 0 : cells.reduce((most, cell) => Math.max(most, cell.length), 0);
      return cells.map((cell) => cell.padEnd(width));
    });
  const line = (index: number): string => columns.map((cells) => cells[index]).join('  ');
  const body = rows.map(({ state }, index) =>
    state === 'waiting' ? line(index + 1) : style('green', line(index + 1)),
  );
  return [style('bold', line(0)), ...body].join('\n');
}
