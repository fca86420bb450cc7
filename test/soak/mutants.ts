// Two mistakes that lock clients really make, patched into a worker's copy of the library to show that the soak sees them.
import type { Instant } from '../../src/client/session/clock.js';
import { Lease } from '../../src/client/session/lease.js';
import { LeaseKeeper } from '../../src/client/session/lease-keeper.js';
import { Ahead } from '../../src/recipes/queue/ahead.js';
import type { Other } from '../../src/recipes/queue/listing.js';

export type Mutant = keyof typeof MUTANTS;

export const MUTANTS = {
  /** Takes any answer, a ping's included, as proof that the session lives. */
  'trusts-pings'(): void {
    Lease.prototype.answered = function (this: Lease, sentAt: Instant): void {
      this.renewedAt = sentAt;
    };
    // Such a client sends nothing through the leader either, which would show it that its server is cut off.
    LeaseKeeper.prototype.keepInContact = (): void => {};
    LeaseKeeper.prototype.renew = (): void => {};
  },

  /** Takes the going of any node that it watches as its grant, though that may be a waiter who gave up. */
  'any-event'(): void {
    const { blockersOf, strike } = Ahead.prototype;
    const blockers = new WeakMap<Ahead, readonly Other[]>();
    Ahead.prototype.blockersOf = function (this: Ahead, front): readonly Other[] {
      blockers.set(this, blockersOf.call(this, front));
      return blockers.get(this) ?? [];
    };
    Ahead.prototype.strike = function (this: Ahead): void {
      for (const { name } of [...(blockers.get(this) ?? [])]) strike.call(this, name);
    };
  },
};
