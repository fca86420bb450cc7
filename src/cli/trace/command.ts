import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createSecureContext } from 'node:tls';
import { type Endpoint, formatEndpoint, parseConnectString } from '../../client/connect-string.js';
import { blameUsage, type Command, Exit, onSignals, parseFlags, UsageError } from '../command.js';
import { type Connection, readConnection, SERVER_FLAGS, SERVER_HELP } from '../connection.js';
import { outputClosed, warn } from '../terminal.js';
import { Tracer, type Upstream } from './tracer.js';

const help = `Usage: zk-baton trace [options]

A proxy that prints every frame between its clients and the server, decoded.
Passwords and credentials are hidden; node data is not. Ctrl-C ends it.

Options:
  --listen [HOST:]PORT     Where clients connect (default: 127.0.0.1:2182)
  --hex                    Lay each field beside its bytes

${SERVER_HELP}

Exit status:
  0 ended by a signal or a closed pipe   64 wrong usage   70 cannot listen

Example:
  zk-baton trace --server zk1:2181 --listen 127.0.0.1:2182 --hex
  zk-baton queue --server 127.0.0.1:2182 /locks/backup   # in another terminal`;

const FLAGS = { ...SERVER_FLAGS, listen: { type: 'string' }, hex: { type: 'boolean' } } as const;

export const command: Command = { help, run };

async function run(args: string[]): Promise<number> {
  const { values } = parseFlags(args, FLAGS);
  const listen = parseListen(values.listen ?? '2182');
  const upstream = await readUpstream(readConnection(values)).catch(blameUsage);
  const tracer = new Tracer(upstream, values.hex === true);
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
  await ended;
  stopListening();
  tracer.close();
  return Exit.OK;
}

function parseListen(text: string): Endpoint {
  const [, ipv6, name, port] = /^(?:\[(.+)\]:|([^:\s]*):)?(\d+)$/.exec(text.trim()) ?? [];
  if (!(Number(port) <= 65_535)) throw new UsageError(`--listen takes PORT, HOST:PORT or [IPV6]:PORT, not "${text}"`);
  return { host: ipv6 ?? (name || '127.0.0.1'), port: Number(port) };
}

async function readUpstream({ server, options: { tls, connectTimeoutMs = 15_000 } }: Connection): Promise<Upstream> {
  const { endpoints, chroot } = parseConnectString(server);
  if (chroot.prefix) warn(`the chroot ${chroot.prefix} is not applied here: give it to the clients`);
  return { endpoints, connectTimeoutMs, secureContext: typeof tls === 'object' ? createSecureContext(tls) : undefined };
}
