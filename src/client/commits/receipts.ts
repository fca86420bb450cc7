// A receipt is an ephemeral node that serves one commit at a time. Its version decides what became of an attempt.
import { create2, remove } from '../../protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL } from '../../protocol/records.js';
import { invoke } from '../api/invoke.js';
import { makeContainer, repeatIfLost } from '../api/trees.js';
import { ignore } from '../callbacks.js';
import { type Failure, hasCode, type ZooKeeperError } from '../errors.js';
import { parentOf } from '../paths.js';
import type { Session } from '../session/session.js';

export interface Receipt {
  /** A server path, which no other node has ever had. */
  readonly path: string;
  version: number;
}

/** Further commits wait for one of these. */
export const MAX_RECEIPTS = 128;
/** One more write would take the version round towards -1, which matches any. */
const LAST_VERSION = 2 ** 31 - 1;

export interface ReceiptsOwner {
  /** A receipt has been made. */
  supplied(): void;
  /** None can be made, and there is none to wait for. */
  refused(failure: Failure): void;
}

/** The receipts of one session. */
export class Receipts {
  readonly #session: Session;
  readonly #sessionId: bigint;
  readonly #owner: ReceiptsOwner;
  readonly #idle: Receipt[] = [];
  /** Idle or in use. */
  #made = 0;
  #making = 0;
  /** After a refusal, those that exist have to do until nobody waits. */
  #limit = MAX_RECEIPTS;

  constructor(session: Session, owner: ReceiptsOwner) {
    this.#session = session;
    this.#sessionId = session.sessionId;
    this.#owner = owner;
  }

  take(): Receipt | undefined {
    return this.#idle.pop();
  }

  /** Only once no attempt can be applied at its version any more. */
  giveBack(receipt: Receipt): void {
    if (receipt.version < LAST_VERSION) this.#idle.push(receipt);
    else this.discard(receipt);
  }

  discard(receipt: Receipt): void {
    this.#made--;
    this.#remove(receipt.path);
  }

  /**
   * Makes receipts for that many commits. The first is made alone, since it may have to make the directory. They last as
   * long as the session, so only that one may take room in the second half of its budget.
   */
  provideFor(waiting: number): void {
    if (waiting === 0) this.#limit = MAX_RECEIPTS;
    const wanted = Math.min(waiting, this.#made === 0 ? 1 : this.#limit - this.#made);
    while (this.#making < wanted && (this.#made === 0 || !this.#session.ephemerals.isPastHalf)) void this.#make();
  }

  async #make(): Promise<void> {
    this.#making++;
    let refusal: Failure | undefined;
    try {
      this.#idle.push({ path: await repeatIfLost(() => this.#create()), version: 0 });
      this.#made++;
    } catch (error) {
      const { code, message, cause } = error as ZooKeeperError;
      refusal = { code, reason: message, cause };
    }
    this.#making--;
    if (!this.#session.dispatcher.isLive(this.#sessionId)) return;
    // Each commit has a deadline of its own for an outage.
    if (refusal && refusal.code !== 'CONNECT_FAILED') {
      this.#limit = this.#made;
      if (this.#made + this.#making === 0) this.#owner.refused(receiptRefusal(refusal));
    }
    this.#owner.supplied();
  }

  async #create(): Promise<string> {
    const session = this.#session;
    const path = session.ephemerals.ledger.receiptPrefix + session.host.uuid();
    const scope = { sessionId: this.#sessionId, path: session.chroot.strip(path) };
    for (;;) {
      try {
        await invoke(session, create2, { path, data: null, acl: OPEN_ACL, flags: CreateMode.EPHEMERAL }, scope);
        return path;
      } catch (error) {
        if (hasCode(error, 'CONNECTION_LOSS', 'PROTOCOL_ERROR')) this.#remove(path);
        if (!hasCode(error, 'NO_NODE')) throw error;
      }
      await makeContainer(session, parentOf(path), scope);
    }
  }

  /** If even this fails, the node goes with the session. */
  #remove(path: string): void {
    const scope = { sessionId: this.#sessionId };
    repeatIfLost(() => invoke(this.#session, remove, { path, version: ANY_VERSION }, scope)).catch(ignore);
  }
}

/** No attempt was applied, so the code is never the one for an unknown outcome. */
export function receiptRefusal({ code, reason, cause }: Failure): Failure {
  return {
    code: code === 'CONNECTION_LOSS' ? 'CONNECT_FAILED' : code,
    reason: `nothing was applied, since a commit needs an ephemeral node under the option receiptsPath (${reason})`,
    cause,
  };
}
