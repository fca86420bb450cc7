// A recursive watch says nothing about a child that the client may not read. Only an ordinary child watch reports such
// a child, so whoever listens to the children of a recursively watched node needs one on the server as well.
import { getChildren2 } from '../../protocol/operations.js';
import { retry } from '../callbacks.js';
import { type Failure, isTransient } from '../errors.js';
import { Call } from '../session/call.js';
import type { Session } from '../session/session.js';
import { silentWatch } from './table.js';

/**
 * Sets that child watch again, if it is needed: after it has fired, and after an addWatch, which replaces it before
 * 3.9. Call it while that frame is handled. `done` is never given a failure that another try could mend.
 */
export function renewChildWatch(session: Session, path: string, done: (failure: Failure | null) => void): void {
  const { watches, lastZxidSeen } = session.dispatcher;
  const waiting = [...(watches.paths.get(path)?.children ?? [])];
  const send = (): void => {
    if (!watches.needsChildWatch(path)) {
      done(null);
      return;
    }
    const renewal = Call.acrossReconnects(
      getChildren2,
      { path, watch: false },
      (failure, listing) => {
        if (failure && isTransient(failure)) {
          retry(session.host, failure, send);
          return;
        }
        // A change while the server had no such watch shows only in the node's Stat.
        const isStillWaiting = waiting.some((watch) => watches.paths.get(path)?.children?.has(watch));
        const hasMissedChange = !failure && isStillWaiting && listing.stat.pzxid > lastZxidSeen;
        done(failure);
        if (hasMissedChange) watches.dispatch('childrenChanged', path);
      },
      silentWatch('children', path),
    );
    session.dispatcher.submit(renewal);
  };
  send();
}
