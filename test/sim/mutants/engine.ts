import { type Mutant, mutant } from './mutant.js';

export const ENGINE_MUTANTS: Record<string, Mutant> = {
  'old-news': mutant('grants on an event that waited out a stall', 'recipes/queue/queue', [
    'if (!link.lease.allowsGrant()) {',
    'if (false) {',
  ]),
  'any-event': mutant('takes any event of the node ahead for its deletion', 'recipes/queue/lookout', [
    "notice === 'deleted' ?",
    'true ?',
  ]),
  'unconfirmed-grant': mutant('grants a waiter before its own node is confirmed', 'recipes/queue/queue', [
    'if (!front.isWatched && !this.#isJustListed) return false;',
    '',
  ]),
  'no-downgrade': mutant('does not list again when a Curator writer goes', 'recipes/queue/ahead', [
    'if (other.mayDowngrade) this.forget();',
    '',
  ]),
  'spent-watch': mutant('does not watch its node again after someone has written to it', 'recipes/queue/own-node', [
    "this.site.apply({ kind: notice === 'deleted' ? 'vanished' : 'unwatched', node: this });",
    "if (notice === 'deleted') this.site.apply({ kind: 'vanished', node: this }); else this.#watch = { isSet: true, cancel() {} };",
  ]),
  'blind-delete': mutant("deletes a keyed name that may be someone else's by now", 'recipes/queue/own-node', [
    'name: this.isKeyed ?',
    'name: false ?',
  ]),
  'namesake-listed': mutant('takes a name in a new directory for its own keyed node', 'recipes/queue/listing', [
    'this.directoryCzxid !== null &&',
    'false &&',
  ]),
  'hasty-release': mutant("lets a release pass the holder's own writes", 'recipes/queue/own-node', [
    "guardedWork ? 'ordinary' : 'urgent'",
    "'urgent'",
  ]),
  'endless-questions': mutant('never sees the end of its questions about the nodes ahead', 'recipes/queue/lookout', [
    '--this.#unanswered === 0',
    'false',
  ]),
  'removes-wanted-node': mutant(
    'takes a keyed node that it wants for that of a lost create',
    'recipes/queue/unanswered',
    [' || OwnNode.isInLine(link, path, czxid)', ''],
  ),
  'ignores-late-create': mutant('does not look out for a create that can arrive late', 'recipes/nodes/late-creates', [
    'this.#byPrefix.get(node.prefix)?.(node);',
    ';',
  ]),
  'ignores-late-write': mutant(
    'lets a node have the version that a late write carries',
    'recipes/nodes/late-versions',
    ['versions?.has(at)', 'false'],
  ),
  'granted-late-node': mutant('grants an OwnerLock a late node that is being removed', 'recipes/owner/owner-state', [
    'if (node.czxid === czxid) return false;',
    ';',
  ]),
  'granted-as-another': mutant('grants an OwnerLock the late node of another identity', 'recipes/owner/owner-state', [
    'identity !== undefined &&',
    'false &&',
  ]),
  'keeps-late-data': mutant("leaves a registration with a late node's data", 'recipes/register/node-keeper', [
    'if (isOther) this.#stored = null;',
    '',
  ]),
  'outwaits-refusal': mutant('waits for a delete that the server keeps refusing', 'recipes/register/node-keeper', [
    'this.#takeDrop()?.(failure);',
    '',
  ]),
  'removes-unmarked-node': mutant(
    "removes another identity's node, which has its own removal",
    'recipes/nodes/removal',
    [' && !isUnmarked', ''],
  ),
  'irrevocable-delete': mutant(
    "lets a registration's late delete hit another session's node",
    'recipes/nodes/removal',
    ['const sending = isRevocable', 'const sending = false'],
  ),
  'unpinned-directory': mutant("lets a keyed lock's late delete hit the next holder's node", 'recipes/nodes/removal', [
    'else if (this.#mayDeleteBeLate?.()) this.#pin();',
    '',
  ]),
  'irrevocable-update': mutant(
    "lets a registration's late update hit another session's node",
    'recipes/register/node-keeper',
    ['sendRevocably(link, [entry(setData, request), ...steps], done, sendPlainly)', 'sendPlainly()'],
  ),
  'removal-outlives-session': mutant('goes on with a removal in the next session', 'recipes/nodes/removal', [
    'this.#sessionId !== this.#link.sessionId',
    'false',
  ]),
  'reason-is-answer': mutant("takes an abort's reason for the server's answer", 'client/errors', [
    'signal?.throwIfAborted();',
    '',
  ]),
  'container-parents': mutant("makes the parents of the receipts' directory as containers", 'client/api/trees', [
    '{ ...kind, isContainer: false }',
    'kind',
  ]),
  'founds-in-old-directory': mutant(
    'takes itself for alone in a directory that was there before',
    'recipes/queue/entrance',
    [
      'if (!failure) node.created(reply.path, reply.stat.czxid);',
      "if (!failure) { node.created(reply.path, reply.stat.czxid); this.#site.apply({ kind: 'founded', node }); }",
    ],
  ),
  'try-held-back': mutant('lets a tryAcquire wait for room in the session', 'recipes/queue/entrance', [
    ' && !waiter?.acquisition.isTry',
    '',
  ]),
  'try-behind-held': mutant('lets a tryAcquire wait behind a waiter that has no room', 'recipes/queue/entrance', [
    'behind.waiter?.turnedAway();',
    ';',
  ]),
  'silent-try': mutant('publishes nothing for a tryAcquire that finds the lock taken', 'recipes/acquisition', [
    'const error = this.#declinesWithNull ? undefined : this.#timeoutError();',
    'const error = this.#declinesWithNull ? undefined : this.#timeoutError(); this.report.failed = () => {};',
  ]),
  'no-crowd-limit': mutant("lets one lock's waiters fill the session's budget", 'recipes/queue/entrance', [
    '&& this.#site.link.ephemerals.isPastHalf',
    '&& false',
  ]),
  'never-steps-aside': mutant('blocks a free lock while it is too busy to prove its lease', 'recipes/queue/queue', [
    "this.apply({ kind: 'stuck' })",
    'undefined',
  ]),
  'keeps-hopeless': mutant('hands the lock to waiters that are about to give up', 'recipes/queue/queue', [
    'shedHopeless(line, node);',
    ';',
  ]),
  'crowd-without-nodes': mutant(
    'overlooks a crowd that waits for room in the session',
    'recipes/queue/shedding',
    ['line.front ?? line.unsent.first', 'line.front'],
    ['line.unsent.last ?? line.live.last', 'line.live.last'],
    ['while (isHopeless(line.unsent.first))', 'while (false)'],
  ),
  'linger-drops-lost-node': mutant(
    'gives up the node of a lost turn that is still at work',
    'recipes/linger/lingerer',
    ['if (tenure.turn && tenure.node.isWanted) return;', ''],
  ),
  'linger-ignores-rival': mutant('keeps an idle node although someone waits', 'recipes/linger/lingerer', [
    'if (tenure.hasRival) this.#letGo(tenure);',
    'if (false) this.#letGo(tenure);',
  ]),
  'linger-endless-slice': mutant('goes on taking turns after its slice has ended', 'recipes/linger/lingerer', [
    'isSpoilt || this.#isSliceOver(tenure)',
    'isSpoilt',
  ]),
  'linger-reuses-node': mutant('grants again on a node whose grant was lost', 'recipes/linger/lingerer', [
    'isSpoilt || this.#isSliceOver(tenure)',
    'this.#isSliceOver(tenure)',
  ]),
  'linger-skips-lease': mutant('grants from memory without asking the lease', 'recipes/linger/lingerer', [
    'return lease.allowsGrant();',
    'return true;',
  ]),
  'linger-leaves-watch': mutant('leaves its watch for rivals if its node had already gone', 'recipes/linger/rivals', [
    'if (ours === 0) link.unwatch(watch);',
    '',
  ]),
  'multi-grants-early': mutant(
    'grants a MultiLock that is first in only one of its queues',
    'recipes/queue/joint-turn',
    ['mayEnter(): boolean {', 'mayEnter(): boolean { return true;'],
  ),
};
