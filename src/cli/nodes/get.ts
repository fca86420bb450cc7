import { isUtf8 } from 'node:buffer';
import { nullIf } from '../../client/errors.js';
import { type Command, Exit, noSuchNode, parseFlags, parsePath } from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, readConnection, retrying, withClient } from '../connection.js';
import { escapeData, print, toJson, write } from '../terminal.js';

const help = `Usage: zk-baton get PATH [options]

Prints the data of the node at PATH. A pipe or a file gets the exact bytes. On a
terminal, control characters and bytes that are not text are escaped.

Options:
  --json                   An object with the path, the data, its encoding
                           (utf8 or base64) and the node's Stat

${CONNECTION_HELP}

Exit status:
  0 printed   64 wrong usage   66 no such node   69 no server
  70 other failure   77 not allowed

Example:
  zk-baton get --server zk1:2181 /config/app > app.json`;

const FLAGS = { ...CONNECTION_FLAGS, json: { type: 'boolean' } } as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 1);
  const path = parsePath(positionals[0]);
  const node = await withClient(readConnection(values), (zk) =>
    retrying(() => zk.getData(path).catch(nullIf('NO_NODE'))),
  );
  if (!node) throw noSuchNode(path);
  const { data, stat } = node;
  if (values.json) {
    const encoding = data && !isUtf8(data) ? 'base64' : 'utf8';
    print(toJson({ path, data: data?.toString(encoding) ?? null, encoding, ...stat }));
  } else if (data?.length) {
    if (process.stdout.isTTY) print(escapeData(data).replace(/\n$/, ''));
    else await write(data);
  }
  return Exit.OK;
}
