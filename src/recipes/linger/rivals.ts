import type { Failure } from '../../client/errors.js';
import { boundWatch, type Link } from '../../client/link.js';
import { visitChildren } from '../../protocol/operations.js';
import type { NameVisitor } from '../../protocol/reader.js';
import { NameMatcher } from '../queue/layouts.js';

/**
 * Calls `onRival` when anyone else may want the lock that our node with this number holds: if there is another contender now, if that
 * cannot be found out, or on any change of the directory, since a tryAcquire may be gone before it could be listed.
 * The node's own delete spends the watch, so that is removed only if the node had gone before it was set.
 */
export function watchForRivals(link: Link, directory: string, sequence: number, onRival: () => void): void {
  const matcher = new NameMatcher(undefined);
  let [ours, others] = [0, 0];
  const counter: NameVisitor = {
    visit(bytes, start, end) {
      if (!matcher.match(bytes, start, end)) return;
      if (matcher.sequence === sequence) ours++;
      else others++;
    },
  };
  const watch = boundWatch('children', directory, onRival);
  const onReply = (failure: Failure | null): void => {
    if (ours === 0) link.unwatch(watch);
    if (failure || ours !== 1 || others > 0) onRival();
  };
  link.send(visitChildren(counter), { path: directory, watch: false }, onReply, watch, 'urgent');
}
