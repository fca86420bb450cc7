import { type Mutant, mutant } from './mutant.js';

export const REQUESTS_MUTANTS: Record<string, Mutant> = {
  'throttled-unwatch': mutant('leaves a watch on the server if its removal is throttled', 'client/session/dispatcher', [
    'this.watches.notRemoved(path, type);',
    ';',
  ]),
  'unheard-is-spent': mutant(
    'takes a watch with no listener for spent when a read finds no node',
    'client/watches/table',
    ['(data?.size || children?.size)', '(data || children)'],
  ),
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
  'own-watch-only': mutant("does not hear of its node's deletion by another's watch", 'client/watches/table', [
    'this.owners.get(path)?.overheardDeletion();',
    ';',
  ]),
  'endless-reread': mutant('asks for ever for a reply that is over the receive limit', 'client/session/connection', [
    'if (call?.xid !== xid || err !== 0 ||',
    'if (call?.xid !== xid || length > 0 ||',
  ]),
  'no-window': mutant('sends whatever the user asks for, ahead of the proof of the lease', 'client/session/window', [
    'hasRoom(call: Call, isWary: boolean): boolean {',
    'hasRoom(call: Call, isWary: boolean): boolean { return true;',
  ]),
};
