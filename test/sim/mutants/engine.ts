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
  'no-barrier': mutant('looks for a lost create on a server that may not have it yet', 'recipes/queue/entrance', [
    'sendBarrier(link, directory);',
    ';',
  ]),
  'no-downgrade': mutant('does not list again when a Curator writer goes', 'recipes/queue/ahead', [
    'if (other.mayDowngrade) this.forget();',
    '',
  ]),
  'spent-watch': mutant('does not watch its node again after someone has written to it', 'recipes/queue/own-node', [
    "this.queue.apply({ kind: 'unwatched', node: this });",
    'this.#watch = { isCancelled: true }; this.isWatched = true;',
  ]),
  'blind-delete': mutant(
    "deletes a keyed name that may be someone else's by now",
    'recipes/queue/own-node',
    ['isInDoubt: isInDoubt && this.isKeyed', 'isInDoubt: false'],
    ['#recallUnwatchedDelete(): void {', '#recallUnwatchedDelete(): void { return;'],
  ),
  'namesake-listed': mutant('takes a name in a new directory for its own keyed node', 'recipes/queue/queue', [
    'directoryCzxid !== null &&',
    'false &&',
  ]),
  'hasty-release': mutant("lets a release pass the holder's own writes", 'recipes/queue/own-node', [
    'isAwaitedElsewhere: boolean): Sending {',
    "isAwaitedElsewhere: boolean): Sending { priority = 'urgent';",
  ]),
  'short-roll-call': mutant('takes the nearest node for gone when it lists the queue again', 'recipes/queue/listing', [
    'sequence <= (this.#through ?? this.#line',
    'sequence !== this.#through && sequence <= (this.#through ?? this.#line',
  ]),
  'endless-questions': mutant('never sees the end of its questions about the nodes ahead', 'recipes/queue/lookout', [
    '--this.#unanswered === 0',
    'false',
  ]),
  'known-by-name': mutant(
    'overlooks a lost keyed create that has the name of a former node',
    'recipes/queue/lost-creates',
    [
      'if (matcher.matchName(name) === null) return [];',
      'if (matcher.matchName(name) === null || [...line.sent].some((own) => own.name === name)) return [];',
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
    '&& link.ephemerals.isPastHalf',
    '&& false',
  ]),
  'never-steps-aside': mutant('blocks a free lock while it is too busy to prove its lease', 'recipes/queue/queue', [
    "this.apply({ kind: 'stuck' })",
    'undefined',
  ]),
  'keeps-hopeless': mutant('hands the lock to waiters that are about to give up', 'recipes/queue/queue', [
    'this.crowd.firstTimedOut(node, waiter.acquisition);',
    ';',
  ]),
  'crowd-without-nodes': mutant(
    'overlooks a crowd that waits for room in the session',
    'recipes/queue/crowd',
    ['line.front ?? line.unsent.first', 'line.front'],
    ['line.unsent.last ?? line.live.last', 'line.live.last'],
    ['while (this.#isHopeless(line.unsent.first))', 'while (false)'],
  ),
  'holds-back-for-ever': mutant("holds a crowd back though the wait is other clients' doing", 'recipes/queue/crowd', [
    'this.#limit === 1 && this.#placesTaken() === 0',
    'false',
  ]),
  'drops-backlog': mutant('drops callers for a later one though the lock is free', 'recipes/queue/crowd', [
    'this.#slowAt < call.deadline - call.timeoutMs',
    'false',
  ]),
  'blames-late-joiner': mutant(
    'narrows the way for a crowd when a caller that joined late times out',
    'recipes/queue/crowd',
    ['!hasJoinedLate(call, timedOut)', 'true'],
  ),
  'one-at-a-time': mutant('never widens the way for a crowd that is served just in time', 'recipes/queue/crowd', [
    'this.#limit += 1 / this.#limit',
    '',
  ]),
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
  'linger-blocks-rival': mutant(
    'keeps a node from a rival while its own lease allows no grant',
    'recipes/linger/lingerer',
    ['tenure.hasRival && !this.#link.lease.allowsGrant()', 'false'],
  ),
  'linger-leaves-watch': mutant('leaves its watch for rivals if its node had already gone', 'recipes/linger/rivals', [
    'if (ours === 0) link.unwatch(watch);',
    '',
  ]),
  'multi-grants-early': mutant(
    'grants a MultiLock that is first in only one of its queues',
    'recipes/queue/joint-turn',
    ['mayEnter(): boolean {', 'mayEnter(): boolean { return true;'],
    ['this.#admitted < this.#places.length', 'this.#admitted < 1'],
  ),
  'nested-together': mutant('lets nested calls of one parent hold side by side', 'recipes/reentry', [
    'else if (this.nested) return;',
    '',
  ]),
  'stray-enters': mutant('lets a call enter after the outer callback has ended', 'recipes/reentry', [
    'isOpen && node.link === link',
    'node.link === link',
  ]),
};
