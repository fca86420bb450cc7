import { isIPv6 } from 'node:net';
import { checkString } from './api/arguments.js';
import type { Failure } from './errors.js';
import { Chroot, checkPath, isPath, quote } from './paths.js';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

const DEFAULT_PORT = 2181;
const EXAMPLE = 'write host:port,host:port/chroot';

const PASTED = 'like the settings of a JDBC address; remove the first ";" or "?" and all that follows it';

/** Reads `a:2181,b,[::1]:2181/app`, forgiving spaces, a `zk://` prefix and a trailing slash or comma. */
export function parseConnectString(connectString: string): { endpoints: Endpoint[]; chroot: Chroot } {
  const text = checkString('the connect string', connectString).replace(/\b(?:zk|zookeeper):\/\//gi, '');
  const slash = text.includes('/') ? text.indexOf('/') : text.length;
  // Checked first, so that no later message repeats a password.
  // A password may hold a slash, so an "@" passes only in a chroot that plainly follows a host and port.
  if (text.includes('@') && (/@.*:/.test(text) || !/^[^@/]*?(?::\d+|^[^:@/]*)[\s,]*\//.test(text))) {
    throw new TypeError('the connect string cannot hold credentials; use the auth or sasl option');
  }
  if (text.includes('://')) throw new TypeError(`the only prefix for a connect string is zk://; ${EXAMPLE}`);
  // JDBC settings may hold a password too. They pass only as a chroot that could exist, which `connect` then looks for.
  const path = text.slice(slash).replace(/[\s,/]+$/, '');
  if (/[;?][\w.-]+=/.test(text.slice(0, slash)) || (/[;?]/.test(path) && (path.includes(',') || !isPath(path)))) {
    throw new TypeError(`the connect string ends ${PASTED}`);
  }

  const servers = text
    .slice(0, slash)
    .replace(/\s*:\s*/g, ':')
    .split(/[\s,]+/);
  const endpoints = [...new Set(servers)].filter((server) => server !== '').map(parseEndpoint);
  if (endpoints.length === 0) throw new TypeError(`the connect string names no server; ${EXAMPLE}`);

  if (path.includes(',')) throw new TypeError(`a chroot stands once, after the last server; ${EXAMPLE}`);
  return { endpoints, chroot: new Chroot(path && checkPath(path)) };
}

/** Legal in the name of a node, but seldom meant as part of one. */
const SLIPS = [
  { sign: /[;?]/, looks: PASTED },
  { sign: /#/, looks: 'as if it ends in a comment; remove the "#" and all that follows it' },
  { sign: /\s/, looks: `as if more than one thing was pasted; a chroot stands once, at the very end: ${EXAMPLE}` },
];

/** For a chroot such as `/prod h/prod`, `/prod # note` or `/?backup=x`: why it is refused if there is no such node. */
export function doubtAbout(chroot: string): Failure | null {
  const slip = SLIPS.find(({ sign }) => sign.test(chroot));
  if (!slip) return null;
  const start = quote(chroot.replace(/=.*/, '=...'));
  return { code: 'NO_NODE', reason: `the chroot ${start} does not exist, and looks ${slip.looks}` };
}

function parseEndpoint(server: string): Endpoint {
  const refuse = (cause: string): TypeError => new TypeError(`the server ${quote(server)} ${cause}`);
  if (isIPv6(server)) throw refuse('needs brackets around its IPv6 address, as in [::1]:2181');
  if (/^\d+$/.test(server)) throw refuse(`has no host name; ${EXAMPLE}`);
  const [, ipv6, name, port] = /^(?:\[(.+)\]|([\p{L}\p{N}_.-]+))(?::([^:;]*))?$/u.exec(server) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined) throw refuse('is not host or host:port; separate servers with commas');
  if (ipv6 !== undefined && !isIPv6(ipv6)) throw refuse('has no IPv6 address in its brackets');
  if (port === undefined) return { host, port: DEFAULT_PORT };
  if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65535) throw refuse('needs a port from 1 to 65535');
  return { host, port: Number(port) };
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}
