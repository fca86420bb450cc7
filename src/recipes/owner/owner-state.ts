// What one client knows about one OwnerLock, and how each event changes that. Nothing here sends or grants.
//
//     none --> creating --> claimed --> held --> lost
//      ^ ^        |          |  |        ^ |       |
//      | |        v          |  v        | |       |
//      | |    parentless     | unproven -+ |       |
//      | |        v          v  v          v       |
//      | |   makingParent    unwanted <------------+
//      | |        v             |
//      | |    childless         v                      `childless` leads on like `none`.
//      | +----------------- removing
//      +------ resting <------+
import type { Failure } from '../../client/errors.js';
import type { Link, Sending } from '../../client/link.js';
import type { Timer } from '../../client/session/host.js';
import { type Holder, LOSS } from '../grant.js';
import { suspectLateWrite } from '../nodes/late-creates.js';
import { Remover } from '../nodes/remover.js';
import type { Claim } from './owner-claim.js';
import type { Lookout, LookoutEvent, Taken } from './owner-lookout.js';
import { type OwnerWaiter, OwnerWaiters } from './owner-waiters.js';

interface Creating {
  readonly kind: 'creating';
  readonly claim: Claim;
  readonly waiter: OwnerWaiter;
  /** The node that a reclaim deletes in the same multi. */
  readonly evicted: Taken | undefined;
  readonly sending: Sending;
}

export type Stage =
  | { readonly kind: 'none' }
  /** `childless`: the node is made even with no waiter, since the server never sweeps a container that had no child. */
  | { readonly kind: 'parentless' | 'makingParent' | 'childless'; readonly waiter: OwnerWaiter }
  | Creating
  /** `claimed`: the create succeeded or its reply was lost, and a read will tell. `lost`: the node waits for releases. */
  | { readonly kind: 'claimed' | 'held' | 'lost' | 'unwanted'; readonly claim: Claim }
  /** The node is ours, and only the proof of the lease is missing. */
  | { readonly kind: 'unproven'; readonly claim: Claim; readonly timer: Timer }
  /** The claim is the remover's. */
  | { readonly kind: 'removing'; readonly claim: Claim }
  /** After stepping aside. There is no queue to go to the back of, so the others get a head start. */
  | { readonly kind: 'resting'; readonly timer?: Timer };

export type OwnerEvent =
  | LookoutEvent
  | { readonly kind: 'entered'; readonly waiter: OwnerWaiter }
  /** A waiter has timed out or been aborted, and is already out of `waiters`. */
  | { readonly kind: 'left' }
  | { readonly kind: 'released'; readonly claim: Claim; readonly grant: Holder }
  | { readonly kind: 'removed'; readonly claim: Claim }
  /** The server will not delete our node, which then blocks everyone. */
  | { readonly kind: 'refused'; readonly failure: Failure }
  /** It counts only while the stage that sent the request still lasts. */
  | { readonly kind: 'answered'; readonly stage: Stage; readonly failure: Failure | null; readonly path?: string }
  | { readonly kind: 'connected' | 'disconnected' | 'expired' | 'proven' | 'lapsed' | 'timeUp' }
  | { readonly kind: 'closed'; readonly failure: Failure };

const NONE: Stage = { kind: 'none' };

export class OwnerState {
  stage: Stage = NONE;
  readonly waiters = new OwnerWaiters();
  /** The next create passes the backlog, or steady news of the path could keep sending a reclaim to the back. */
  wasReclaimRecalled = false;
  readonly #link: Link;
  readonly #lookout: Lookout;

  constructor(link: Link, lookout: Lookout) {
    this.#link = link;
    this.#lookout = lookout;
  }

  /** The claim that is, or may become, a grant. */
  get claim(): Claim | undefined {
    const { stage } = this;
    return 'claim' in stage && stage.kind !== 'removing' ? stage.claim : undefined;
  }

  moveTo(stage: Stage): void {
    if ('timer' in this.stage) this.stage.timer?.cancel();
    this.stage = stage;
  }

  record(event: OwnerEvent): void {
    const { stage, claim } = this;
    switch (event.kind) {
      case 'entered':
        this.waiters.add(event.waiter);
        break;
      case 'left':
        if (stage.kind === 'unproven' && !this.waiters.has(stage.claim.identity)) this.#giveUp(stage.claim);
        break;
      case 'released':
        event.claim.grants.delete(event.grant);
        if (event.claim === claim && claim.grants.size === 0) this.#giveUp(claim);
        break;
      case 'removed':
        if (stage.kind !== 'removing' || stage.claim !== event.claim) break;
        if (this.#link.isConnected) this.#lookout.view = { kind: 'free' };
        this.moveTo(event.claim.outcome === 'steppedAside' ? { kind: 'resting' } : NONE);
        break;
      case 'refused':
        this.waiters.failAll(event.failure);
        break;
      case 'seen':
        if (claim) this.#recordView(claim);
        break;
      case 'deleted':
      case 'changed':
        this.#recallReclaim();
        // Until a read has shown our node, the news is about the one before it.
        if (event.kind === 'deleted' && this.claim?.czxid) this.#recordVanished(this.claim);
        break;
      case 'answered':
        if (event.stage !== stage) break;
        if (stage.kind === 'creating') this.#recordCreate(stage, event.failure);
        else if (stage.kind === 'makingParent') {
          if (event.failure) this.waiters.failAll(event.failure, event.path);
          this.moveTo(event.failure ? NONE : { kind: 'childless', waiter: stage.waiter });
        }
        break;
      case 'timeUp':
        if (stage.kind === 'unproven') {
          stage.claim.outcome = 'steppedAside';
          this.waiters.requeue(stage.claim.identity, 'unproven');
        }
        if (claim) this.#giveUp(claim);
        else this.moveTo(NONE);
        break;
      case 'lapsed':
        if (stage.kind === 'held') this.#lose(stage.claim, LOSS.lapsed);
        break;
      case 'disconnected':
        this.#lookout.handOver();
        if (stage.kind === 'creating') {
          if (stage.sending.isOut) stage.claim.mayBeLate = suspectLateWrite(this.#link);
          this.moveTo({ kind: 'claimed', claim: stage.claim });
        } else if (!('claim' in stage)) this.moveTo(NONE);
        break;
      case 'expired':
        if (stage.kind === 'claimed' || stage.kind === 'unproven')
          this.waiters.requeue(stage.claim.identity, 'expired');
        claim?.lose(LOSS.expired);
        this.moveTo(NONE);
        break;
      case 'closed':
        claim?.lose(LOSS.closed);
        this.#lookout.handOver();
        this.waiters.failAll(event.failure);
        this.moveTo(NONE);
    }
  }

  #recordView(claim: Claim): void {
    const { view } = this.#lookout;
    if (view.kind === 'taken' && this.#isNodeOf(claim, view)) claim.czxid = view.czxid;
    else if (view.kind === 'unreadable' && view.mayBeOurs)
      this.#lose(claim, `its node cannot be watched, because ${view.failure.reason}`);
    else this.#recordVanished(claim);
  }

  /**
   * A node of this session may be from an earlier create that arrived late. That one is going to be removed if it has
   * another identity, or if the remover has it already.
   */
  #isNodeOf(claim: Claim, { sessionId, czxid, identity }: Taken): boolean {
    if (claim.czxid !== null) return claim.czxid === czxid;
    if (sessionId !== this.#link.sessionId) return false;
    // Text that is not well formed comes back changed.
    if (identity !== undefined && identity !== Buffer.from(claim.identity).toString()) return false;
    for (const { node } of Remover.of(this.#link).removalsOf(claim.marker)) if (node.czxid === czxid) return false;
    return true;
  }

  /** The node is no longer ours, or never was. Its marker may be left. */
  #recordVanished(claim: Claim): void {
    claim.lose(LOSS.deleted);
    if (this.stage.kind === 'unproven') this.waiters.requeue(claim.identity, 'deleted');
    this.#giveUp(claim);
  }

  #recordCreate({ claim, waiter, evicted }: Creating, failure: Failure | null): void {
    this.moveTo(failure ? NONE : { kind: 'claimed', claim });
    if (!failure) return;
    if (failure.code === 'NODE_EXISTS') {
      // A marker that is already there is left from an earlier claim of ours.
      if (failure.index === (evicted ? 3 : 1)) this.#recordVanished(claim);
    }
    // Such as NO_AUTH or SESSION_FULL. The caller could still wait, but would wait in vain.
    else if (failure.code !== 'NO_NODE') this.waiters.failNamed(claim.identity, failure);
    else if (!evicted) this.moveTo({ kind: 'parentless', waiter });
    else for (const heir of this.waiters.named(claim.identity)) heir.barredBy = evicted.czxid;
  }

  /** A reclaim that was meant for the old node must not meet the next one. */
  #recallReclaim(): void {
    const { stage } = this;
    if (stage.kind !== 'creating' || !stage.evicted || !stage.sending.recall()) return;
    this.moveTo(NONE);
    this.wasReclaimRecalled = true;
  }

  #lose(claim: Claim, reason: string): void {
    claim.lose(reason);
    this.moveTo({ kind: claim.grants.size > 0 ? 'lost' : 'unwanted', claim });
  }

  #giveUp(claim: Claim): void {
    this.moveTo({ kind: 'unwanted', claim });
  }
}
