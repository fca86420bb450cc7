import { type Mutant, mutant } from './mutant.js';

export const NESTING_MUTANTS: Record<string, Mutant> = {
  'nested-together': mutant('lets nested calls of one parent hold side by side', 'recipes/nested-turns', [
    'seat.isTaken = true;',
    '',
  ]),
  'orphan-skips-turn': mutant(
    'lets a waiting call ask for the seat of a parent that has gone',
    'recipes/nested-turns',
    ['!grant.isReleased && LeasedGrant', 'LeasedGrant'],
  ),
  'stray-enters': mutant('lets a call enter after the outer callback has ended', 'recipes/reentry', [
    '!grant.isReleased && covers(grant, terms)',
    'covers(grant, terms)',
  ]),
  'released-covers': mutant('lets a call enter within a released grant', 'recipes/leased-grant', [
    'if (grant.isReleased) return [];',
    '',
  ]),
  'nested-outlives-node': mutant(
    'gives a node up while a nested grant still uses it',
    'recipes/holding',
    [
      'if (this.#sharers.size > 0) released();',
      'if (this.#sharers.size > 0 && !("token" in sharer && sharer === this.first)) released();',
    ],
    ['this.#sharers.add(sharer);', 'this.#sharers.add(sharer); this.first ??= sharer;'],
  ),
  'nested-not-told': mutant('tells only the first grant of a loss', 'recipes/holding', [
    'for (const sharer of this.#sharers) sharer.stop(stop);',
    '[...this.#sharers][0]?.stop(stop);',
  ]),
  'silent-try': mutant('publishes nothing for a tryAcquire that finds the lock taken', 'recipes/acquisition', [
    'const error = this.#declinesWithNull ? undefined : this.#timeoutError();',
    'const error = this.#declinesWithNull ? undefined : this.#timeoutError(); this.report.failed = () => {};',
  ]),
  'granted-after-abort': mutant('grants a caller whose signal has aborted', 'recipes/acquisition', [
    'if (this.#signal?.aborted) this.#abort(this.#signal.reason);\n    else if',
    'if',
  ]),
  'unwanted-grant-kept': mutant('keeps the node of a caller that left as its turn came', 'recipes/acquisition', [
    'soon(() => giveUp(ignore));',
    '',
  ]),
  'owner-callbacks-together': mutant("runs an identity's callbacks side by side", 'recipes/owner/owner-lock', [
    'if (acquisition.hasCallback)',
    'if (false)',
  ]),
  'step-down-is-loss': mutant('reports a step-down as a loss', 'recipes/leased-grant', ['if (!isStepDown) ', '']),
  'close-without-drain': mutant('ends the session under a running callback', 'recipes/roster', [
    'if (this.#callbacks === 0) return undefined;',
    'return undefined;',
  ]),
};
