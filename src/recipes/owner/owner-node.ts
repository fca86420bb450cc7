// The writes of an OwnerLock. Its node always has the same path, and a new owner's version starts at 0 again, so a
// plain delete could hit somebody else's node. Each node is therefore made and removed in one multi with a sibling
// marker that names its session and identity: once the marker is gone, the multi fails and touches nothing.
import { createHash } from 'node:crypto';
import type { Link } from '../../client/link.js';
import { nameOfSession } from '../../client/paths.js';
import { entry, type MultiEntry } from '../../protocol/multi.js';
import { create, remove } from '../../protocol/operations.js';
import { type Acl, ANY_VERSION, CreateMode } from '../../protocol/records.js';
import { stepsPastLateWrites } from '../nodes/late-versions.js';

/** A stored format: `<name>.owner-<session id, 16 hex digits>-<the first 16 hex digits of the identity's SHA-256>`. */
export function markerPath(path: string, sessionId: bigint, identity: string): string {
  return `${path}.owner-${nameOfSession(sessionId)}-${createHash('sha256').update(identity).digest('hex').slice(0, 16)}`;
}

/** If this is the name of a marker, the name of the node that it stands beside. */
export function markedBy(name: string): string | undefined {
  return /^(.+)\.owner-[\da-f]{16}-[\da-f]{16}$/s.exec(name)?.[1];
}

export function creating(
  link: Link,
  path: string,
  marker: string,
  identity: string,
  acl: readonly Acl[],
): MultiEntry[] {
  const flags = CreateMode.EPHEMERAL;
  const data = Buffer.from(identity);
  return [
    entry(create, { path, data, acl, flags }),
    entry(create, { path: marker, data: null, acl, flags }),
    ...stepsPastLateWrites(link, path, 0, data),
    ...stepsPastLateWrites(link, marker, 0, null),
  ];
}

/** For a reclaim. Our own nodes go to the remover. */
export function evicting(path: string, marker: string): MultiEntry[] {
  return [marker, path].map((each) => entry(remove, { path: each, version: ANY_VERSION }));
}
