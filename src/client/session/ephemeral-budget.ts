// From ZooKeeper 3.6, a session ends with one transaction that lists all of its ephemeral paths. If that is over
// `jute.maxbuffer` plus its `extrasize`, by default as much again, the servers log a record that they cannot read, and
// none of them restarts. They do not guard against this, so the client must: a create that would take the session past
// its budget is never sent.
import { entry, multi } from '../../protocol/multi.js';
import { check, getEphemerals } from '../../protocol/operations.js';
import { ANY_VERSION } from '../../protocol/records.js';
import { soon } from '../callbacks.js';
import type { Failure } from '../errors.js';
import type { Settings } from '../options.js';
import { Call } from './call.js';
import { EphemeralLedger, receiptPrefixOf } from './ephemeral-ledger.js';

/** A recount can be megabytes, so there are at most three in a row, and then one in this time. */
const RECOUNT_INTERVAL_MS = 2000;
const SPARE_RECOUNTS = 2;

export interface BudgetOwner {
  /** Of the creates that are not sent yet. */
  waitingBytes(): number;
  /** Returns false if there is no connection to send on. */
  sendAhead(call: Call): boolean;
  recounted(): void;
}

export class EphemeralBudget {
  readonly ledger: EphemeralLedger;
  /**
   * While this is true, only urgent calls are sent. A 3.5 server hangs up on a recount, and must take no write and no
   * call of the user's with it.
   */
  isRecounting = false;

  readonly #settings: Settings;
  readonly #owner: BudgetOwner;
  readonly #listeners = new Set<() => void>();
  #maxBytes: number;
  #canRecount = true;
  #nextRecountAt = -Infinity;
  /** A recount has begun since the latest create was asked for, so another would tell that create nothing new. */
  #isCountFresh = false;
  #hasCountedOnConnection = false;
  #isCheckScheduled = false;

  constructor(settings: Settings, owner: BudgetOwner) {
    this.ledger = new EphemeralLedger(receiptPrefixOf(settings));
    this.#settings = settings;
    this.#owner = owner;
    this.#maxBytes = settings.maxEphemeralBytes;
  }

  get isPastHalf(): boolean {
    return this.ledger.bytes + this.#owner.waitingBytes() > this.#maxBytes / 2;
  }

  whenBelowHalf(listener: () => void): void {
    this.#listeners.add(listener);
    this.checkHalf();
  }

  removeListener(listener: () => void): void {
    this.#listeners.delete(listener);
  }

  /** To be called whenever the count may have fallen. */
  checkHalf(): void {
    if (this.#listeners.size === 0 || this.#isCheckScheduled) return;
    this.#isCheckScheduled = true;
    soon(() => this.#tellListeners());
  }

  fits(call: Call): boolean {
    return call.ephemeralBytes === 0 || this.ledger.bytes + call.ephemeralBytes <= this.#maxBytes;
  }

  createWaits(): void {
    this.#isCountFresh = false;
  }

  /** For a call that does not fit: why it is refused, or null if it should wait for a better count. */
  judge(call: Call): Failure | null {
    if (this.isRecounting || !this.ledger.isSettled) return null;
    if (!this.#isCountFresh && this.#recount()) return null;
    const use = `this session's ephemeral nodes take ${this.ledger.bytes} of the ${this.#maxBytes} bytes in maxEphemeralBytes`;
    const danger =
      'servers cannot restart after ending a session whose paths are over their jute.maxbuffer plus jute.maxbuffer.extrasize, which by default doubles it';
    const cure = 'delete some, shorten their paths, or spread them over more clients';
    return {
      code: 'SESSION_FULL',
      reason: `${use}, so a request for ${call.ephemeralBytes} more was not sent: ${danger}; ${cure}`,
    };
  }

  disconnected(): void {
    this.ledger.disconnected();
    this.isRecounting = false;
    this.#isCountFresh = false;
    this.#hasCountedOnConnection = false;
  }

  expired(): void {
    this.ledger.recounted([]);
    this.#maxBytes = this.#settings.maxEphemeralBytes;
    this.#canRecount = true;
    this.checkHalf();
  }

  #tellListeners(): void {
    this.#isCheckScheduled = false;
    // Lost creates and deletes can leave the count far too high, and an old server has no limit at all.
    if (this.isPastHalf) {
      if (!this.#hasCountedOnConnection && !this.isRecounting) this.#recount();
      return;
    }
    for (const listener of [...this.#listeners]) {
      if (this.isPastHalf) return;
      this.#listeners.delete(listener);
      listener();
    }
  }

  /** A write goes first, because a create that was lost may still be on its way to this server. It may fail, but it must run. */
  #recount(): boolean {
    const now = this.#settings.host.monotonic();
    if (!this.#canRecount || now < this.#nextRecountAt) return false;
    const ops = [entry(check, { path: '/', version: ANY_VERSION })];
    const next = (failure: Failure | null): void => (failure?.code === 'THROTTLED' ? this.#finish() : this.#list());
    this.isRecounting = this.#owner.sendAhead(Call.onThisConnection(multi, { ops }, next));
    if (!this.isRecounting) return false;
    this.#isCountFresh = true;
    this.#nextRecountAt =
      Math.max(this.#nextRecountAt, now - SPARE_RECOUNTS * RECOUNT_INTERVAL_MS) + RECOUNT_INTERVAL_MS;
    return true;
  }

  /** The prefix is the server's root, whatever the chroot. */
  #list(): void {
    const listing = Call.onThisConnection(getEphemerals, { prefixPath: '/' }, (failure, response) => {
      if (!failure) this.ledger.recounted(response.ephemerals);
      else if (failure.code === 'UNIMPLEMENTED') {
        // The operation came with the limit, in 3.6.
        this.#canRecount = false;
        if (this.#settings.isEphemeralBudgetDefault) this.#maxBytes = Infinity;
      }
      this.#finish();
    });
    this.#owner.sendAhead(listing);
  }

  #finish(): void {
    this.isRecounting = false;
    this.#hasCountedOnConnection = true;
    // Not at once: an old server is about to hang up.
    soon(() => this.#owner.recounted());
  }
}
