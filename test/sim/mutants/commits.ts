import { type Mutant, mutant } from './mutant.js';

const COMMITTER = 'client/commits/committer';

export const COMMITS_MUTANTS: Record<string, Mutant> = {
  'blind-retry': mutant('attempts a commit again although its receipt says that it was applied', COMMITTER, [
    'if (isCommitted) this.#end(commit, null);',
    'if (false) this.#end(commit, null);',
  ]),
  'cancelled-is-committed': mutant('resolves a commit whose attempt was cancelled', COMMITTER, [
    'if (isCommitted) this.#end(commit, null);',
    'if (true) this.#end(commit, null);',
  ]),
  'unversioned-attempt': mutant('lets an attempt that arrives late pass its cancelled receipt', COMMITTER, [
    'data: COMMITTED, version }',
    'data: COMMITTED, version: ANY_VERSION }',
  ]),
  'lost-is-unsent': mutant('takes an attempt that is in flight for one that was never sent', COMMITTER, [
    "if (state.kind === 'attempting' && !state.sending.recall()) {",
    'if (false) {',
  ]),
  'withdrawn-in-flight': mutant(
    'refuses a commit at a release, and reuses its receipt, while an attempt is out',
    COMMITTER,
    ["if (state.kind === 'deciding' || (state.kind === 'attempting' && !state.sending.recall())) return;", ''],
  ),
  'expiry-is-refusal': mutant('says that nothing was applied when the session ends with an attempt out', COMMITTER, [
    "undecided('the session ended')",
    'SESSION_ENDED',
  ]),
  'unchecked-fence': mutant("does not check a grant's nodes in its commits", COMMITTER, [
    'entry(check, { path: node,',
    "entry(check, { path: '/',",
  ]),
  'attempt-after-release': mutant(
    "goes on with a grant's commits after a release in an outage",
    'recipes/fenced-writes',
    ['writesOf(this.#link).committer.withdraw(commit, RELEASED);', 'commit.lastWord = undefined;'],
  ),
  'unconfirmed-name': mutant("commits under a node's name that is someone else's by now", 'recipes/fenced-writes', [
    'nameCanReturn && node.stat.czxid !== token',
    'false',
  ]),
  'blind-update': mutant('writes an update at any version', 'client/commits/writes', [
    'path: serverPath, data, version }',
    'path: serverPath, data, version: -1 }',
  ]),
  'write-outlives-session': mutant("sends a holder's waiting write in the next session", 'client/session/dispatcher', [
    'this.budget.ledger.bindsWrites ? this.#owner.sessionId : null',
    'null',
  ]),
  'unbound-by-expiry': mutant(
    "frees a holder's write when the expiry's own event arrives",
    'client/session/ephemeral-ledger',
    [' || this.#mayHaveEnded', ''],
  ),
  'no-first-barrier': mutant(
    'reads on a new connection without waiting for a lost write',
    'client/session/dispatcher',
    ['if (this.#needsBarrier) {', 'if (false) {'],
  ),
};
