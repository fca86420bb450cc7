// What the text of /zookeeper/config says about the ensemble. Pure. A server's line is
//
//   server.ID=host:quorumPort:electionPort[|host:port:port]:ROLE[;[host:port][;host:securePort]]
import { isIPv6, SocketAddress } from 'node:net';
import type { Endpoint } from '../connect-string.js';

/**
 * An observer always lists itself, even if the voters do not list it. So a server that lists only participants is one of
 * them, and one that lists nothing is standalone. Any other text may hide an observer.
 */
export function hasOnlyVoters(text: string): boolean {
  if (text === '') return true;
  const lines = text.split('\n').filter((line) => line.startsWith('server.'));
  return lines.length > 0 && lines.every((line) => /^[^;]*:participant(?:;|$)/.test(line));
}

/**
 * Where clients can reach these servers. No release up to 3.9 lists a server's port for TLS, so a client that uses TLS
 * gives the `tlsPort` of the first server that it was given.
 */
export function clientEndpoints(serverLines: readonly string[], tlsPort?: number): Endpoint[] {
  return serverLines.flatMap((line) => {
    const [quorum, plain, secure] = line
      .slice(line.indexOf('=') + 1)
      .split(';')
      .map(leadingEndpoint);
    const listed = tlsPort === undefined ? plain : (secure ?? { host: (plain ?? quorum)?.host, port: tlsPort });
    const host = listed?.host === '0.0.0.0' || listed?.host === '::' ? quorum?.host : listed?.host;
    return listed && host ? [{ host, port: listed.port }] : [];
  });
}

/** Java spells an IPv6 address out in full. It is shortened here, so that one address has one spelling. */
function leadingEndpoint(part: string): Endpoint | undefined {
  const [, ipv6, name, digits] = /^(?:\[([^\]]+)\]|([\w.-]+)):(\d+)/.exec(part) ?? [];
  const host = ipv6 && isIPv6(ipv6) ? new SocketAddress({ address: ipv6, family: 'ipv6' }).address : name;
  const port = Number(digits);
  return host && port >= 1 && port <= 65535 ? { host, port } : undefined;
}
