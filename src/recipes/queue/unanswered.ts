import { nameOf } from '../../client/paths.js';
import { lookOutForLateCreate } from '../nodes/late-creates.js';
import { Remover } from '../nodes/remover.js';
import { type Found, searchOwnNodes } from '../nodes/search.js';
import type { Line } from './line.js';
import { type NodeEvent, type NodeState, OwnNode } from './own-node.js';
import type { Site } from './site.js';
import { inOneStep } from './step.js';

type Unanswered = NodeState & { kind: 'unanswered' };

/** Finds out what became of a queue's unanswered creates, with one listing. Calls `done` unless the connection drops. */
export function settleUnanswered(site: Site<NodeEvent>, line: Line, done: () => void): void {
  const { link, directory } = site;
  const nodes = line.inState('unanswered');
  const byPrefix = new Map(nodes.map((node) => [(node.state as Unanswered).prefix, node]));
  searchOwnNodes(link, directory, new Set(byPrefix.keys()), (failure, found) =>
    inOneStep(() => {
      if (!found) {
        if (failure) for (const node of line.inState('unanswered', 'unsent', 'waiting')) node.waiter?.failed(failure);
        link.retryLater(done);
        return;
      }
      const made = new Set(found.map(({ prefix }) => byPrefix.get(prefix)));
      const ordered = new Set(nodes.filter((node) => node.waiter?.isOrderSettled?.(node)));
      let gap = Infinity;
      for (const node of ordered) if (!made.has(node)) gap = Math.min(gap, node.order);
      for (const each of found) {
        const node = byPrefix.get(each.prefix) as OwnNode;
        // A throttled create can leave a gap. A node behind it would pass one that was promised an earlier place.
        const hasPassed = ordered.has(node) && node.order > gap && !each.failure;
        // All of a key's creates have one prefix, so none of them can claim a node.
        if (site.matcher.isKeyed || hasPassed) removeStray(site, each);
        else adopt(node, each);
      }
      for (const node of nodes) {
        const { state } = node;
        if (state.kind !== 'unanswered') continue;
        const mayBeLate = (site.matcher.isKeyed || !made.has(node)) && state.mayBeLate();
        if (mayBeLate) lookOutForLateCreate(link, directory, state.prefix, (late) => removeStray(site, late));
        node.notCreated('assumed');
      }
      done();
    }),
  );
}

/** An unreadable node has no token to grant with. But its unique name shows that it is ours to delete. */
function adopt(node: OwnNode, { path, czxid, failure }: Found): void {
  if (node.state.kind !== 'unanswered') return;
  if (failure) node.waiter?.failed(failure, path);
  node.created(path, czxid);
}

function removeStray(site: Site<NodeEvent>, { path, czxid }: Found): void {
  const { link, matcher, id } = site;
  // One key can be the start of another.
  if (!matcher.matchName(nameOf(path)) || OwnNode.isInLine(link, path, czxid)) return;
  const name = matcher.isKeyed ? (czxid === 0n ? 'doubtful' : 'vouched') : 'unique';
  const lateGuard = matcher.isKeyed ? 'pin' : undefined;
  const refused = (): void => site.apply({ kind: 'refused' });
  Remover.of(link).takeFound({ path, group: id, czxid, name, lateGuard, priority: 'urgent', mayWait: true, refused });
}
