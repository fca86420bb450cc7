// A keyed name comes round again only in a new directory, and the server sweeps only a directory that is empty. So a
// child that lasts as long as the session keeps that session's late deletes off other nodes.
import type { Link } from '../../client/link.js';
import { childOf, nameOfSession } from '../../client/paths.js';
import { create } from '../../protocol/operations.js';
import { CreateMode, OPEN_ACL } from '../../protocol/records.js';

/** `done` is also called on a refusal: the pin is there already, or the client cannot have one. */
export function pinDirectory(link: Link, directory: string, done: () => void): void {
  // A stored format. With no underscore, the name is no key's.
  const path = childOf(directory, `pin-${nameOfSession(link.sessionId)}`);
  link.send(create, { path, data: null, acl: OPEN_ACL, flags: CreateMode.EPHEMERAL }, done, undefined, 'urgent');
}
