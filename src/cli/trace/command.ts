import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import { type Endpoint, formatEndpoint, parseConnectString } from '../../client/connect-string.js';
import { hasCode } from '../../client/errors.js';
import { blameUsage, type Command, Exit, onSignals, parseFlags, UsageError } from '../command.js';
import { type Connection, open, readConnection, SERVER_FLAGS, SERVER_HELP } from '../connection.js';
import { outputClosed, warn } from '../terminal.js';
import { PageFile } from './page/file.js';
import { jsonPrinter, textPrinter } from './printers.js';
import { Summary } from './summary.js';
import { Tracer, type Upstream } from './tracer.js';

const help = `Usage: zk-baton trace [options]

A proxy that prints every frame between its clients and the server, decoded.
Passwords and credentials are hidden; node data is not. Ctrl-C ends it.

Options:
  --listen [HOST:]PORT     Where clients connect (default: 127.0.0.1:2182)
  --hex                    Lay each field beside its bytes
  --json                   Print one JSON object a line
  --no-heartbeats          Do not print pings, or the requests that prove a lease
  --html FILE              At the end, also write the trace as a web page

${SERVER_HELP}

Exit status:
  0 ended by a signal or a closed pipe   64 wrong usage
  70 cannot listen or write FILE, or the chroot is missing

Example:
  zk-baton trace --server zk1:2181 --listen 127.0.0.1:2182 --html trace.html
  zk-baton queue --server 127.0.0.1:2182 /locks/backup   # in another terminal`;

const FLAGS = {
  ...SERVER_FLAGS,
  listen: { type: 'string' },
  hex: { type: 'boolean' },
  json: { type: 'boolean' },
  'no-heartbeats': { type: 'boolean' },
  html: { type: 'string' },
} as const;

/** How long the reader gets, after the end, to take what is still to be written. */
const FLUSH_MS = 500;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values } = parseFlags(args, FLAGS);
  const listen = parseListen(values.listen ?? '2182');
  if (values.html === '' || values.html === '-')
    throw new UsageError('--html takes the name of a file, such as trace.html');
  const connection = readConnection(values);
  const upstream = await readUpstream(connection).catch(blameUsage);
  for (const stream of [process.stdout, process.stderr]) stopBlocking(stream);
  const printer = (values.json ? jsonPrinter : textPrinter)({
    hex: !!values.hex,
    heartbeats: !values['no-heartbeats'],
  });
  const summary = new Summary();
  const page = values.html === undefined ? undefined : new PageFile(values.html);
  const tracer = new Tracer(upstream, page ? [printer, summary, page] : [printer, summary]);
  await once(tracer.listener.listen(listen), 'listening').catch((error: Error) => {
    throw new Error(`${error.message}; choose another address with --listen`);
  });
  tracer.listener.on('error', (error) => warn(error.message));

  let stopListening = (): void => {};
  const ended = new Promise((resolve) => {
    stopListening = onSignals(resolve);
    outputClosed.addEventListener('abort', resolve);
  });
  const { address: host, port } = tracer.listener.address() as AddressInfo;
  warn(`listening on ${formatEndpoint({ host, port })}, in front of ${upstream.endpoints.map(formatEndpoint)}`);
  if (!/^(127\.|::1$)/.test(host)) warn('this is not loopback: whoever reaches it reaches the server as this machine');
  const check = new AbortController();
  try {
    // The clients need not wait for the check.
    await Promise.race([ended, checkChroot(connection, check.signal).then(() => ended)]);
    tracer.close();
    // While the signals are still caught, so that a second Ctrl-C cannot leave half a page.
    page?.write();
    if (!outputClosed.aborted) for (const line of summary.lines()) warn(line);
    if (page) warn(`wrote ${values.html}`);
    return Exit.OK;
  } finally {
    check.abort();
    stopListening();
    tracer.close();
    // Output that nobody reads would keep the process alive for ever.
    setTimeout(() => process.exit(), FLUSH_MS).unref();
  }
}

/** A terminal that takes no output, as after Ctrl-S, would block the whole process, signal handlers included. */
function stopBlocking(stream: NodeJS.WriteStream): void {
  // Node has no public way to say this.
  if (stream.isTTY) (stream as { _handle?: { setBlocking(isBlocking: boolean): void } })._handle?.setBlocking(false);
}

/** Rejects only for a chroot that is known to be missing: the server may be down, or want credentials. */
async function checkChroot(connection: Connection, signal: AbortSignal): Promise<void> {
  if (!parseConnectString(connection.server).chroot.prefix) return;
  try {
    await (await open(connection, signal)).close();
  } catch (error) {
    if (hasCode(error, 'NO_NODE')) throw error;
  }
}

function parseListen(text: string): Endpoint {
  const [, ipv6, name, port] = /^(?:\[(.+)\]:|([^:\s]*):)?(\d+)$/.exec(text.trim()) ?? [];
  if (!(Number(port) <= 65_535)) throw new UsageError(`--listen takes PORT, HOST:PORT or [IPV6]:PORT, not "${text}"`);
  return { host: ipv6 ?? (name || '127.0.0.1'), port: Number(port) };
}

async function readUpstream({
  server,
  credentials: { tls },
  options: { connectTimeoutMs = 15_000 },
}: Connection): Promise<Upstream> {
  const { endpoints, chroot } = parseConnectString(server);
  if (chroot.prefix) warn(`the chroot ${chroot.prefix} is not applied here: give it to the clients`);
  return { endpoints, connectTimeoutMs, newSecureContext: tls && (() => createSecureContext(tls())) };
}
