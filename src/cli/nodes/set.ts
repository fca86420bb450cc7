import { fstatSync } from 'node:fs';
import { hasCode } from '../../client/errors.js';
import { type Command, Exit, parseFlags, parseInteger, parsePath, UsageError } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, withClient } from '../connection.js';
import { put, putAtVersion } from './put.js';

const help = `Usage: zk-baton set PATH DATA [options]
       zk-baton set PATH - [options]

Writes DATA, or with "-" the exact bytes of stdin, to the node at PATH. A missing
node is created, with its parents. Put "--" before DATA that starts with a dash.

Options:
  --version N              Write only if the node exists and has this version,
                           which "zk-baton get --json" shows

${CONNECTION_HELP}

Exit status:
  0 written   64 wrong usage, or too much data   65 another version
  66 no such node, with --version   69 no server, or the outcome is unknown
  70 other failure   77 not allowed

Example:
  zk-baton set --server zk1:2181 /config/app - < app.json`;

const FLAGS = { ...CONNECTION_FLAGS, version: { type: 'string' } } as const;

/** The default of a server's `jute.maxbuffer`. */
const MAX_REQUEST_BYTES = 0xfffff;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 2);
  const path = parsePath(positionals[0]);
  const version = values.version === undefined ? undefined : parseInteger('--version', values.version, 0, 2 ** 31 - 1);
  const connection = readConnection(values);
  const data = await readData(positionals[1]);
  try {
    await withClient(connection, (zk) =>
      version === undefined ? put(zk, path, data) : putAtVersion(zk, path, data, version),
    );
    return Exit.OK;
  } catch (error) {
    throw hasCode(error, 'REQUEST_TOO_LARGE') ? tooLarge() : error;
  }
}

async function readData(argument: string | undefined): Promise<Buffer> {
  if (argument === undefined) throw new UsageError(`give the DATA, or "-" to read it from stdin, or '' for none`);
  // Node has already put this character in the place of any bytes that are not UTF-8.
  if (argument.includes('\ufffd')) throw new UsageError('DATA is not UTF-8 text: give "-", and send it on stdin');
  if (argument !== '-') return Buffer.from(argument);

  // Node reads a directory as an empty stream, which would wipe the node.
  if (fstatSync(0).isDirectory()) throw new UsageError('stdin is a directory');
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_REQUEST_BYTES) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function tooLarge(): UsageError {
  return new UsageError(`the data is too large: with its path, a write must fit in ${MAX_REQUEST_BYTES} bytes`);
}
