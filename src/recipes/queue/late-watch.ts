// A holder must hear if someone deletes its node. But a lock that was free is often released within a millisecond, and
// a watch would then be one more request and one more event for nothing. So such a holder's watch is set a little later.
import type { Link } from '../../client/link.js';
import type { Place } from './place.js';

const DELAY_MS = 20;
const unwatched = new WeakMap<Link, Place[]>();

export function watchLater(link: Link, place: Place): void {
  if (unwatched.get(link)?.push(place)) return;
  const places = [place];
  unwatched.set(link, places);
  const watchAll = (): void => {
    unwatched.delete(link);
    for (const late of places) late.watch();
  };
  link.host.setTimer(watchAll, DELAY_MS).unref();
}
