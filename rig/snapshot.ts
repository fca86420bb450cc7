import { deflateSync } from 'node:zlib';
import { int, long, sized } from './bytes.js';

/**
 * A ZooKeeper snapshot of empty, open, persistent nodes, whose next sequential children get the given numbers.
 * Reaching such a number by creating nodes would take days; from here on the real server does the counting.
 */
export function snapshotWithCounters(counters: Record<string, number>): Buffer {
  // Parents come before their children, and the root's path is empty.
  const paths = new Set<string>();
  for (const path of ['/zookeeper/quota', ...Object.keys(counters)]) {
    const segments = path.split('/');
    for (let depth = 1; depth <= segments.length; depth++) paths.add(segments.slice(0, depth).join('/'));
  }
  const content = Buffer.concat([
    ...[Buffer.from('ZKSN'), int(2), long(-1n)], // magic, format version, database id
    ...[int(0), int(0)], // no sessions, no ACLs
    ...[...paths].flatMap((path) => node(path, counters[path] ?? 0)),
    sized('/'),
  ]);
  const adler32 = deflateSync(content).subarray(-4); // A zlib stream ends with this checksum of its input.
  return Buffer.concat([content, int(0), adler32, sized('/')]);
}

function node(path: string, childrenCreated: number): Buffer[] {
  return [
    ...[sized(path), sized(), long(-1n)], // no data; ACL number -1 is the open one
    Buffer.alloc(4 * 8 + 4), // czxid, mzxid, ctime, mtime, version
    int(childrenCreated), // cversion, as it is stored
    Buffer.alloc(4 + 2 * 8), // aversion, ephemeralOwner, pzxid
  ];
}
