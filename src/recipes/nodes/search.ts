// A create whose reply never came may or may not have made a node. Left alone, that node would block others for as long
// as the session lives. The client's barrier is ahead of this search, so it sees all but a create that is late.
import type { Failure } from '../../client/errors.js';
import type { Link } from '../../client/link.js';
import { childOf } from '../../client/paths.js';
import type { Watch } from '../../client/watches/table.js';
import { exists, getChildren, getEphemerals } from '../../protocol/operations.js';
import type { Stat } from '../../protocol/records.js';

export interface Found {
  /** The start of its name, as it was asked for. */
  readonly prefix: string;
  readonly path: string;
  /** Zero for a node that cannot be read, which may then be anyone's. */
  readonly czxid: bigint;
  readonly failure: Failure | null;
}

/** `failure` says why the directory could not be listed, and `found` is then null unless there was another way. */
type Searched = (failure: Failure | null, found: Found[] | null) => void;
type Listed = (paths: string[] | null) => void;

/** Finds this session's nodes in `directory` whose names start with one of `prefixes`, the oldest first. */
export function searchOwnNodes(
  link: Link,
  directory: string,
  prefixes: ReadonlySet<string>,
  done: Searched,
  watch?: Watch,
): void {
  const onListing = (failure: Failure | null, listing: { children: string[] }): void => {
    const identify: Listed = (paths) =>
      paths ? readSuspects(link, suspectsAmong(paths), (found) => done(failure, found)) : done(failure, null);
    if (!failure) identify(listing.children.map((name) => childOf(directory, name)));
    else if (failure.code === 'NO_NODE') identify([]);
    // The directory is unreadable, or too long for the receive limit.
    else listOwn(link, [...prefixes].map(pathOf), identify);
  };
  const pathOf = (prefix: string): string => childOf(directory, prefix);
  const suspectsAmong = (paths: string[]): Pick<Found, 'prefix' | 'path'>[] => {
    const start = pathOf('').length;
    const lengths = [...new Set([...prefixes].map(({ length }) => length))];
    return paths.flatMap((path) =>
      [...new Set(lengths.map((length) => path.slice(start, start + length)))]
        .filter((prefix) => prefixes.has(prefix))
        .map((prefix) => ({ prefix, path })),
    );
  };
  link.send(getChildren, { path: directory, watch: false }, onListing, watch, 'urgent');
}

/** A server before 3.6 cannot answer this. A start whose answer is too long is split by the next digit of its number. */
function listOwn(link: Link, starts: string[], done: Listed, digitsLeft = 10): void {
  let paths: string[] | null = [];
  let unanswered = starts.length;
  const add: Listed = (more) => {
    paths = paths && more && paths.concat(more);
    if (--unanswered === 0) done(paths);
  };
  for (const start of starts) {
    const onReply = (failure: Failure | null, reply: { ephemerals: string[] }): void => {
      const longer = [...'0123456789'].map((digit) => start + digit);
      if (failure?.code === 'PROTOCOL_ERROR' && digitsLeft > 0) listOwn(link, longer, add, digitsLeft - 1);
      // Even one path is over the limit, and that is the one asked for.
      else if (failure?.code === 'PROTOCOL_ERROR') add([start]);
      else add(failure ? null : reply.ephemerals);
    };
    link.send(getEphemerals, { prefixPath: start }, onReply, undefined, 'urgent');
  }
}

function readSuspects(link: Link, suspects: Pick<Found, 'prefix' | 'path'>[], done: (found: Found[]) => void): void {
  const found: Found[] = [];
  let unread = suspects.length;
  if (unread === 0) done(found);
  for (const suspect of suspects) {
    const onReply = (failure: Failure | null, reply: { stat: Stat }): void => {
      if (failure ? failure.code !== 'NO_NODE' : reply.stat.ephemeralOwner === link.sessionId) {
        found.push({ ...suspect, czxid: failure ? 0n : reply.stat.czxid, failure });
      }
      if (--unread === 0) done(found.sort((a, b) => Number(a.czxid - b.czxid)));
    };
    link.send(exists, { path: suspect.path, watch: false }, onReply, undefined, 'urgent');
  }
}
