// Faults to plant in the library, to show that the simulator finds them. Each is a change of source text in the bundle.

export interface Edit {
  readonly file: string;
  /** It must occur exactly once. */
  readonly from: string;
  readonly to: string;
}

export interface Mutant {
  /** The mistake, in a few words. */
  readonly fault: string;
  readonly edits: readonly Edit[];
}

function mutant(fault: string, file: string, ...pairs: [from: string, to: string][]): Mutant {
  return { fault, edits: pairs.map(([from, to]) => ({ file: `src/${file}.ts`, from, to })) };
}

export const MUTANTS: Record<string, Mutant> = {
  // The lease.
  'trusts-pings': mutant('takes any answer, even to a ping, as proof that the session lives', 'client/session/lease', [
    'answered(sentAt: Instant, now: Instant): void {',
    'answered(sentAt: Instant, now: Instant): void { this.#renewedAt = sentAt;',
  ]),
  'one-hop': mutant('proves only one hop of a touch, after the whole wait', 'client/session/lease', [
    'this.#firstHop.add(sentAt, now.monotonic + this.#waitMs);',
    'this.#lastHop.add(sentAt, now.monotonic + 2 * this.#waitMs);',
  ]),
  'sleeps-through': mutant('does not count a suspend against the lease', 'client/session/clock', [
    'Math.max(to.monotonic - from.monotonic, to.wall - from.wall)',
    'to.monotonic - from.monotonic',
  ]),
  'old-news': mutant('grants on an event that waited out a stall', 'recipes/queue/queue', [
    'if (!link.lease.allowsGrant()) {',
    'if (false) {',
  ]),
  'dying-lease': mutant('grants after a stall, on a lease that cannot be renewed in time', 'client/session/lease', [
    'isRenewable(now: Instant): boolean {',
    'isRenewable(now: Instant): boolean { return this.remainingMs(now) > 0;',
  ]),
  'hasty-after-lag': mutant('counts on a quick proof after replies were stuck behind a flood', 'client/session/lease', [
    '< 2 * this.#hopMs()',
    '< this.#waitMs + this.#hopMs()',
  ]),
  'throttled-unwatch': mutant('leaves a watch on the server if its removal is throttled', 'client/session/dispatcher', [
    'this.watches.notRemoved(path, type);',
    ';',
  ]),
  'unheard-is-spent': mutant(
    'takes a watch with no listener for spent when a read finds no node',
    'client/watches/table',
    ['(data?.size || children?.size)', '(data || children)'],
  ),
  'far-never-granted': mutant('never grants over a link whose round trip is near T/16', 'client/session/lease', [
    ' && !this.#isReliefInTime(now)',
    '',
  ]),
  'repeat-awaits-probe': mutant(
    'repeats a throttled request only when no probe is in flight',
    'client/session/window',
    ['this.#calls === this.#ownCalls', 'this.#calls === 0'],
  ),
  'budget-awaits-probe': mutant(
    'judges a create that does not fit only when no probe is in flight',
    'client/session/ephemeral-ledger',
    [" && lane !== 'ahead'", ''],
  ),

  // The queue.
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
  'own-watch-only': mutant("does not hear of its node's deletion by another's watch", 'client/watches/table', [
    'this.owners.get(path)?.overheardDeletion();',
    ';',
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
  restless: mutant('leaves a slow link again and again', 'client/session/lease-keeper', [
    'const MAX_VAIN_MOVES = 2',
    'const MAX_VAIN_MOVES = Infinity',
  ]),
  'hasty-release': mutant("lets a release pass the holder's own writes", 'recipes/queue/own-node', [
    'isAwaitedElsewhere: boolean): Sending {',
    "isAwaitedElsewhere: boolean): Sending { priority = 'urgent';",
  ]),
  'forgets-postponed': mutant('loses a postponed delete when a second one follows', 'client/session/dispatcher', [
    'this.#sendPostponed();\n    this.#postponed = send;',
    'this.#postponed = send;',
  ]),
  'create-passes-release': mutant(
    'lets the create that a release makes room for pass it',
    'client/session/dispatcher',
    ['this.#postponed = send;\n    first();', 'first(); this.#postponed = send;'],
  ),
  'short-roll-call': mutant('takes the nearest node for gone when it lists the queue again', 'recipes/queue/listing', [
    'sequence <= (this.#through ?? this.#line',
    'sequence !== this.#through && sequence <= (this.#through ?? this.#line',
  ]),
  'endless-questions': mutant('never sees the end of its questions about the nodes ahead', 'recipes/queue/lookout', [
    '--this.#unanswered === 0',
    'false',
  ]),
  'endless-reread': mutant('asks for ever for a reply that is over the receive limit', 'client/session/dispatcher', [
    '(isOverLimit && !this.#closedBy)',
    'false',
  ]),
  'garble-is-refusal': mutant('takes a garbled frame for the answer to a delete', 'client/session/window', [
    'bytes <= MAX_REPLY_RATIO * call.knownBytes',
    'true',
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

  // Load.
  'no-window': mutant('sends whatever the user asks for, ahead of the proof of the lease', 'client/session/window', [
    'hasRoom(call: Call, isWary: boolean): boolean {',
    'hasRoom(call: Call, isWary: boolean): boolean { return true;',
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
  'step-is-suspend': mutant('takes a step of the wall clock for a suspend', 'client/session/clock', [
    'this.#readSuspendedMs() ?? Math.max(jumpMs, 0)',
    'Math.max(jumpMs, 0)',
  ]),

  // Lingering, and the recipes for services.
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
