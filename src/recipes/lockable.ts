import { checkFunction, checkOptions } from '../client/api/arguments.js';
import type { Link } from '../client/link.js';
import { type AcquireOptions, Acquisition, type Call } from './acquisition.js';
import type { Grant } from './grant.js';
import type { LeasedGrant } from './leased-grant.js';
import type { Subject } from './lock-report.js';
import { enter } from './nested-turns.js';
import { findNesting, runEnterable } from './reentry.js';
import { Roster } from './roster.js';
import type { Terms, Traits } from './terms.js';

const ACQUIRE_OPTIONS = ['timeoutMs', 'signal', 'within'];

/** The three ways to take any lock. Concurrent callers may share one object: each call gets its own turn. */
export class Lockable<Granted extends Grant = Grant> {
  readonly #terms: Terms;
  readonly #contend: (acquisition: Acquisition) => void;

  /** @internal */
  constructor(link: Link, subject: Subject, contend: (acquisition: Acquisition) => void, traits: Traits) {
    this.#terms = { link, roster: Roster.of(link), subject, traits };
    this.#contend = contend;
  }

  /** Waits for the lock, through outages and expired sessions. */
  acquire(options?: AcquireOptions): Promise<Granted> {
    return this.#start('acquire', options) as Promise<Granted>;
  }

  /** Null when someone else is ahead. */
  tryAcquire(options?: AcquireOptions): Promise<Granted | null> {
    return this.#start('tryAcquire', options);
  }

  /**
   * Runs `work` under the lock, and releases only once it has ended. If the grant was lost or the signal aborted
   * meanwhile, the call rejects even though `work` returned. An error of `work`'s own comes first.
   */
  async withLock<Result>(
    work: (grant: Granted) => Result | PromiseLike<Result>,
    options?: AcquireOptions,
  ): Promise<Result> {
    checkFunction('the callback of withLock', work);
    const grant = (await this.#start('withLock', options)) as LeasedGrant & Granted;
    const { roster, traits } = this.#terms;
    roster.callbackBegan();
    try {
      throwIfStopped(grant, options?.signal);
      const result = await (traits.isReentrant ? runEnterable(work, grant) : work(grant));
      throwIfStopped(grant, options?.signal);
      return result;
    } finally {
      roster.callbackEnded();
      await grant.release();
    }
  }

  /** Not an async function: each promise between the event and the caller would add to the handoff. */
  #start(call: Call, options: AcquireOptions | undefined): Promise<(LeasedGrant & Granted) | null> {
    try {
      checkOptions(options, ACQUIRE_OPTIONS);
      const terms = this.#terms;
      const { isReentrant = false, admitsBareCalls } = terms.traits;
      const mayUseContext = isReentrant && (call === 'withLock' || !admitsBareCalls);
      const within = options?.within;
      const nesting = within !== undefined || mayUseContext ? findNesting(terms, within, mayUseContext) : undefined;
      const acquisition = new Acquisition(terms, call, options);
      acquisition.enclosing = nesting?.enclosing;
      if (nesting?.holding) enter(nesting.holding, acquisition);
      else this.#contend(acquisition);
      return acquisition.promise as Promise<(LeasedGrant & Granted) | null>;
    } catch (error) {
      const { isClosing, closedBy, host } = this.#terms.link;
      if (!isClosing || closedBy) return Promise.reject(error);
      // Never in the same turn, or a loop that tries until the client is closed would keep it from ever closing.
      return new Promise((_, reject) => host.afterTurn(() => reject(error)));
    }
  }
}

function throwIfStopped({ loss }: LeasedGrant, signal: AbortSignal | undefined): void {
  if (loss) throw loss;
  signal?.throwIfAborted();
}
