// Where the rarer mutants show soonest. Among all runs each would take hundreds or thousands, and CI has minutes.
import type { RunOptions } from '../run.js';

const HAUNTS: [RunOptions, ...mutants: string[]][] = [
  [{ theme: 'worst-tick' }, 'blind-to-observers', 'short-tick'],
  [
    { theme: 'errands' },
    'linger-reuses-node',
    'granted-late-node',
    'granted-as-another',
    'keeps-late-data',
    'outwaits-refusal',
    'reason-is-answer',
    'removal-outlives-session',
    'container-parents',
  ],
  [{ theme: 'observer' }, 'one-hop'],
  [{ theme: 'deposed' }, 'trusts-resume'],
  [{ theme: 'pauses' }, 'sleeps-through', 'old-news', 'unbound-by-expiry'],
  [{ theme: 'lingering' }, 'dying-lease', 'hasty-after-lag', 'linger-drops-lost-node'],
  [{ theme: 'lingering' }, 'linger-skips-lease', 'linger-leaves-watch'],
  [{ theme: 'crawling' }, 'restless', 'never-steps-aside'],
  [{ theme: 'calm', contest: 'linger' }, 'linger-ignores-rival', 'linger-endless-slice'],
  [{ theme: 'throttling' }, 'unheard-is-spent'],
  [{ theme: 'distant' }, 'repeat-awaits-probe'],
  [{ theme: 'distant-cramped' }, 'budget-awaits-probe'],
  [{ theme: 'operator' }, 'own-watch-only', 'any-event', 'spent-watch'],
  [{ theme: 'oversized' }, 'endless-reread'],
  [{ theme: 'load' }, 'no-window'],
  [{ theme: 'fenced' }, 'blind-retry', 'cancelled-is-committed', 'lost-is-unsent', 'expiry-is-refusal'],
  [{ theme: 'fenced' }, 'withdrawn-in-flight', 'unchecked-fence', 'write-outlives-session'],
  [{ theme: 'fenced', contest: 'linger' }, 'attempt-after-release'],
  [{ theme: 'fenced-names' }, 'unconfirmed-name'],
  [{ theme: 'calm', activity: 'state' }, 'blind-update'],
  [{ theme: 'late-writes', activity: 'state' }, 'unversioned-attempt'],
  [{ theme: 'lost-writes', activity: 'state' }, 'no-first-barrier'],
  [{ theme: 'late-writes', contest: 'lock' }, 'ignores-late-create'],
  [{ theme: 'late-writes', contest: 'owner-lock' }, 'ignores-late-write'],
  [{ theme: 'waiter-deleted' }, 'unconfirmed-grant'],
  [{ theme: 'calm', contest: 'read-write-lock' }, 'no-downgrade'],
  [{ theme: 'reused-names', contest: 'keyed-lock' }, 'blind-delete', 'namesake-listed'],
  [{ theme: 'lost-writes', contest: 'keyed-lock' }, 'removes-wanted-node'],
  [{ theme: 'reused-names' }, 'hasty-release'],
  [{ theme: 'bursts' }, 'try-held-back', 'try-behind-held'],
  [{ theme: 'long-lines' }, 'no-crowd-limit'],
  [{ theme: 'overload' }, 'keeps-hopeless', 'crowd-without-nodes'],
  [{ theme: 'recipes', activity: 'mirror' }, 'mirror-no-rescan', 'mirror-shallow-rescan', 'mirror-drops-fetch'],
  [{ theme: 'shared-abort' }, 'granted-after-abort', 'unwanted-grant-kept', 'step-down-is-loss'],
];

export function hauntOf(mutant: string): RunOptions | undefined {
  return HAUNTS.find(([, ...mutants]) => mutants.includes(mutant))?.[0];
}
