// One client's dealings with one OwnerLock path, in the shape of the queue engine. Everything that happens comes in
// through `#apply`. owner-state.ts notes what is now known, and `#decide` is the only place that grants or sends. It
// looks at the state alone, so the way back from any fault is the ordinary way forward.
import type { Failure } from '../../client/errors.js';
import type { LeaseUser, Link, LinkObserver } from '../../client/link.js';
import { nameOf, parentOf } from '../../client/paths.js';
import type { Timer } from '../../client/session/host.js';
import type { NodeOwner } from '../../client/watches/table.js';
import { multi } from '../../protocol/multi.js';
import type { Holder } from '../grant.js';
import { lookOutForLateCreate } from '../nodes/late-creates.js';
import { makeDirectory } from '../nodes/make-directory.js';
import { Remover } from '../nodes/remover.js';
import { PerLink } from '../per-link.js';
import { Claim } from './owner-claim.js';
import { Lookout, type Taken } from './owner-lookout.js';
import { creating, evicting, markerPath } from './owner-node.js';
import { type OwnerEvent, OwnerState, type Stage } from './owner-state.js';
import type { OwnerWaiter } from './owner-waiters.js';

/** As a fraction of the session timeout: the others' head start, after our node has blocked a free lock. */
const HEAD_START = 1 / 8;
const REENTERS_LOST_GRANT: Failure = {
  code: 'LOCK_LOST',
  reason: "this identity's grant is lost, so it cannot be re-entered; release it and acquire again",
};
const slots = new PerLink<OwnerSlot>();

export class OwnerSlot implements LinkObserver, LeaseUser, NodeOwner {
  readonly probePath: string;
  readonly #link: Link;
  readonly #path: string;
  readonly #lookout: Lookout;
  readonly #state: OwnerState;

  static of(link: Link, path: string): OwnerSlot {
    return slots.get(link, path) ?? new OwnerSlot(link, path);
  }

  private constructor(link: Link, path: string) {
    this.#link = link;
    this.#path = path;
    this.probePath = path;
    this.#lookout = new Lookout(link, path, (event) => this.#apply(event));
    this.#state = new OwnerState(link, this.#lookout);
    slots.add(link, path, this);
    link.owners.set(path, this);
  }

  enter(waiter: OwnerWaiter): void {
    waiter.acquisition.withdraw = (): void => {
      if (this.#state.waiters.delete(waiter)) this.#apply({ kind: 'left' });
    };
    waiter.acquisition.standing = this;
    this.#apply({ kind: 'entered', waiter });
  }

  get isUnproven(): boolean {
    const { stage } = this.#state;
    return (
      stage.kind === 'unproven' ||
      stage.kind === 'resting' ||
      ('claim' in stage && stage.claim.outcome === 'steppedAside')
    );
  }

  #apply(event: OwnerEvent): void {
    this.#state.record(event);
    this.#decide();
  }

  #decide(): void {
    this.#answerWaiters();
    if (this.#state.stage.kind === 'unwanted') this.#remove(this.#state.stage.claim);
    const { stage, waiters } = this.#state;
    if (stage.kind !== 'held' && stage.kind !== 'unproven') this.#link.lease.stopUsing(this);
    if (this.#lookout.view.kind === 'reading') return;
    const isIdle = stage.kind === 'none' || stage.kind === 'parentless' || stage.kind === 'resting';
    if (isIdle && !waiters.first) this.#retire();
    else if (this.#link.isConnected) this.#takeStep(stage);
  }

  #answerWaiters(): void {
    const { stage, waiters } = this.#state;
    const { view } = this.#lookout;
    if (view.kind === 'unreadable') waiters.failAll(view.failure);
    switch (stage.kind) {
      case 'none':
        if (view.kind === 'taken' && !this.#heirTo(view)) waiters.declineTries();
        break;
      case 'claimed':
      case 'unproven':
        if (view.kind === 'taken') this.#admit(stage.claim);
        break;
      case 'held':
        // Re-entry waits for no server and no renewal: the caller may be nested in the grant that it would wait for.
        if (waiters.has(stage.claim.identity) && this.#link.lease.isValid()) this.#grant(stage.claim);
        else waiters.declineTries(stage.claim.identity);
        break;
      case 'lost':
        waiters.declineTries();
        // Such a caller may be nested in the lost grant, and would then wait for a release that waits for it.
        waiters.failNamed(stage.claim.identity, REENTERS_LOST_GRANT);
    }
  }

  /** For a node that is known to be ours, and has had no grant yet. */
  #admit(claim: Claim): void {
    const state = this.#state;
    const { lease } = this.#link;
    if (!state.waiters.has(claim.identity)) {
      state.moveTo({ kind: 'unwanted', claim });
      return;
    }
    lease.use(this);
    // This reads the clock, so a reply that sat in the socket through a stall grants nothing.
    if (lease.allowsGrant()) {
      claim.outcome = 'granted';
      state.moveTo({ kind: 'held', claim });
      this.#grant(claim);
    } else if (state.stage.kind !== 'unproven') {
      state.moveTo({ kind: 'unproven', claim, timer: this.#setTimer(this.#link.lease.patienceMs) });
    }
  }

  /** Grants everyone who has the claim's identity, and tells any other try that the lock is taken. */
  #grant(claim: Claim): void {
    const { waiters } = this.#state;
    for (const waiter of waiters.named(claim.identity)) {
      waiters.delete(waiter);
      const grant: Holder = waiter.acquisition.grant(this.#path, claim.czxid as bigint, (released) => {
        this.#apply({ kind: 'released', claim, grant });
        if (claim.removal && claim.grants.size === 0) claim.removal.settle(released);
        else released();
      });
      claim.grants.add(grant);
    }
    waiters.declineTries();
  }

  /** One request, or one timer, is under way at a time. */
  #takeStep(stage: Stage): void {
    const { view } = this.#lookout;
    switch (stage.kind) {
      case 'none':
      case 'childless': {
        const first = this.#state.waiters.first ?? (stage as { waiter: OwnerWaiter }).waiter;
        if (stage.kind === 'childless' || view.kind === 'free') this.#create(first);
        else if (view.kind === 'unknown') this.#lookout.read('join');
        else if (view.kind === 'taken') {
          const heir = this.#heirTo(view);
          if (heir) this.#create(heir, view);
        }
        break;
      }
      case 'parentless':
        this.#makeParent(stage.waiter);
        break;
      case 'claimed':
      case 'unproven':
      case 'held':
      case 'lost':
        // An owner must not hear late because its client is busy. It has no write under way that the read could pass.
        if (view.kind === 'unknown') this.#lookout.read('urgent');
        break;
      case 'resting':
        if (!stage.timer) this.#state.moveTo({ ...stage, timer: this.#setTimer(this.#link.timeoutMs * HEAD_START) });
    }
  }

  #heirTo(owner: Taken): OwnerWaiter | undefined {
    return owner.sessionId === this.#link.sessionId ? undefined : this.#state.waiters.heirTo(owner);
  }

  /** The multi, and the read that gives its token or shows who was quicker, share one write. */
  #create(waiter: OwnerWaiter, evicted?: Taken): void {
    const { identity, acl } = waiter;
    const path = this.#path;
    const claim = new Claim(identity, markerPath(path, this.#link.sessionId, identity));
    const evictions = evicted ? evicting(path, markerPath(path, evicted.sessionId, identity)) : [];
    const ops = [...evictions, ...creating(this.#link, path, claim.marker, identity, acl)];
    // A reclaim deletes. On a busy client it is safer in the backlog, where news of the path can take it back.
    const priority = this.#state.wasReclaimRecalled ? 'urgent' : evicted ? 'ordinary' : 'join';
    this.#state.wasReclaimRecalled = false;
    const onReply = (failure: Failure | null): void => this.#apply({ kind: 'answered', stage, failure });
    const sending = this.#link.send(multi, { ops }, onReply, undefined, priority);
    const stage: Stage = { kind: 'creating', claim, waiter, evicted, sending };
    this.#state.moveTo(stage);
    this.#lookout.read(priority);
  }

  #makeParent(waiter: OwnerWaiter): void {
    const stage: Stage = { kind: 'makingParent', waiter };
    this.#state.moveTo(stage);
    makeDirectory(this.#link, parentOf(this.#path), { acl: waiter.acl, persistent: 'nothing' }, (failure, path) =>
      this.#apply({ kind: 'answered', stage, failure, path }),
    );
  }

  /** The marker outlives an outside delete of the node, and after a stall that news may be unread. So both are read. */
  #remove(claim: Claim): void {
    const { marker, czxid, outcome } = claim;
    const path = this.#path;
    this.#state.moveTo({ kind: 'removing', claim });
    if (czxid === null && claim.mayBeLate?.()) this.#lookOutFor(marker);
    claim.removal = Remover.of(this.#link).take({
      path,
      marker,
      group: marker,
      czxid: czxid ?? 0n,
      name: 'doubtful',
      priority: outcome === 'granted' ? 'ordinary' : 'urgent',
      watch: this.#lookout.handOver(),
      refused: (failure) => this.#apply({ kind: 'refused', failure }),
      gone: () => this.#apply({ kind: 'removed', claim }),
    });
  }

  #lookOutFor(marker: string): void {
    const [link, path] = [this.#link, this.#path];
    lookOutForLateCreate(link, parentOf(path), nameOf(marker), ({ czxid }) => {
      const slot = slots.get(link, path);
      // A create that is still in flight has not made a marker that an earlier request found.
      const claim = slot && slot.#state.stage.kind !== 'creating' ? slot.#state.claim : undefined;
      if (claim?.marker === marker && (claim.czxid ?? czxid) === czxid) return;
      Remover.of(link).takeFound({ path, marker, group: marker, czxid, name: 'doubtful', priority: 'urgent' });
    });
  }

  /** For the stage that is about to begin. Its end cancels the timer. */
  #setTimer(delayMs: number): Timer {
    return this.#link.host.setTimer(() => this.#apply({ kind: 'timeUp' }), delayMs);
  }

  #retire(): void {
    this.#state.moveTo({ kind: 'none' });
    this.#lookout.handOver()?.cancel();
    slots.remove(this.#link, this.#path, this);
    this.#link.owners.remove(this.#path, this);
  }

  // What the link tells.

  connected(): void {
    this.#apply({ kind: 'connected' });
  }

  disconnected(): void {
    this.#apply({ kind: 'disconnected' });
  }

  expired(): void {
    this.#apply({ kind: 'expired' });
  }

  closed(failure: Failure): void {
    this.#apply({ kind: 'closed', failure });
  }

  overheardDeletion(): void {
    if (this.#state.stage.kind === 'held' && this.#lookout.view.kind === 'reading') this.#apply({ kind: 'deleted' });
  }

  leaseProven(): void {
    this.#apply({ kind: 'proven' });
  }

  leaseLapsed(): void {
    this.#apply({ kind: 'lapsed' });
  }
}
