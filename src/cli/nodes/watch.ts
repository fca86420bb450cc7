import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { nullIf } from '../../client/errors.js';
import { type Command, Exit, type FlagValues, onSignals, parseFlags, parsePath } from '../command.js';
import {
  CONNECTION_FLAGS,
  CONNECTION_HELP,
  readConnection,
  reportOutages,
  retrying,
  withClient,
} from '../connection.js';
import { escapeText, outputClosed, toJson, warn, write } from '../terminal.js';

const help = `Usage: zk-baton watch PATH [options]

Prints a line for each change at PATH, which need not exist yet: the time, then
created, deleted, dataChanged or childrenChanged, then the path. A line that says
missed stands for changes during an outage, or for those that a slow reader lost.
Needs ZooKeeper 3.6.

Options:
  -r, -R, --recursive      Every node below PATH too, each by its own path
  --json                   One { time, type, path } on each line

${CONNECTION_HELP}

Exit status:
  0 ended by a signal or a closed pipe   64 wrong usage   69 no server
  70 other failure   77 not allowed

Example:
  zk-baton watch --server zk1:2181 /services --recursive`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  recursive: { type: 'boolean', short: 'r' },
  R: { type: 'boolean', short: 'R' },
  json: { type: 'boolean' },
} as const;

/** How long output that nobody takes may keep the process alive. */
const FLUSH_MS = 500;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values, positionals } = parseFlags(args, FLAGS, 1);
  const path = parsePath(positionals[0]);
  await withClient(readConnection(values), async (zk) => {
    let stopListening = (): void => {};
    const ended = new Promise((resolve) => {
      stopListening = onSignals(resolve);
      outputClosed.addEventListener('abort', resolve);
    });
    await Promise.race([ended, printChanges(zk, path, values)]).finally(stopListening);
  });
  setTimeout(() => process.exit(), FLUSH_MS).unref();
  return Exit.OK;
}

/** Ends with the client. */
async function printChanges(zk: ZooKeeper, root: string, values: FlagValues<typeof FLAGS>): Promise<void> {
  const events = zk.watch(root, { recursive: values.recursive ?? values.R });
  await events.ready;
  // A server accepts a watch on a node that we may not read, and may then stay silent. A read is refused aloud.
  const node = await retrying(() => zk.getData(root).catch(nullIf('NO_NODE')));
  warn(`watching ${root}${node ? '' : ', which does not exist yet'}`);
  reportOutages();
  for await (const { type, path } of events) {
    const time = new Date().toISOString();
    await write(`${values.json ? toJson({ time, type, path }, 0) : `${time} ${type} ${escapeText(path)}`}\n`);
  }
}
