// Curator's layout: contenders queue on a mutex in <path>/locks, here called the gate. Whoever has it adds a node to
// <path>/leases, waits until there is room, and lets the gate go.
//
// Safety does not rest on the gate: a permit is granted only when fewer than `permits` earlier ones exist. The gate
// keeps the order, and keeps all but one waiter off the directory's watch. Curator counts later nodes too, so two
// waiting nodes could block each other: a waiter that loses the gate withdraws its node and starts again.
import { checkInteger, checkOptions } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import type { Failure } from '../client/errors.js';
import { linkOf } from '../client/link.js';
import { childOf } from '../client/paths.js';
import type { Acquisition } from './acquisition.js';
import { QUEUE_OPTIONS, type QueueOptions, ruleOf } from './contenders.js';
import { type Holder, lossFor, lossOf } from './grant.js';
import type { RequeueReason } from './lock-report.js';
import { Lockable } from './lockable.js';
import { occupancyOf, placeFor } from './queue/join.js';
import { MUTEX, PERMIT, SEMAPHORE_LEASES, SEMAPHORE_LINE } from './queue/layouts.js';
import type { Place, Waiter } from './queue/place.js';
import type { Rule } from './queue/rule.js';
import { takeTurn } from './queue/turn.js';

interface Stage {
  /** A server path. */
  readonly directory: string;
  readonly rule: Rule;
}

/** At most `permits` holders, in the order of arrival. The number is not stored, so every user must give the same. */
export class Semaphore extends Lockable {
  constructor(zk: ZooKeeper, path: string, permits: number, options: QueueOptions = {}) {
    checkOptions(options, QUEUE_OPTIONS);
    const link = linkOf(zk);
    const root = link.chroot.resolve(path);
    checkInteger('permits', permits, 1, 2 ** 31 - 1);
    const gate = { directory: childOf(root, SEMAPHORE_LINE), rule: ruleOf(MUTEX, options, 'gate') };
    const leases = { directory: childOf(root, SEMAPHORE_LEASES), rule: ruleOf(PERMIT, options, 'exclusive', permits) };
    const contend = (acquisition: Acquisition): void => {
      // A try never waits with a node, so it needs no gate, and is not refused just because that is busy.
      if (acquisition.isTry) takeTurn(leases.directory, leases.rule, acquisition);
      else new PermitTurn(gate, leases, acquisition).start();
    };
    super(link, { lock: path }, contend, { family: 'semaphore' });
  }
}

class PermitTurn implements Waiter {
  readonly acquisition: Acquisition;
  readonly #gate: Stage;
  readonly #leases: Stage;
  #gateNode: Place | undefined;
  #permitNode: Place | undefined;
  #holder: Holder | undefined;

  constructor(gate: Stage, leases: Stage, acquisition: Acquisition) {
    this.acquisition = acquisition;
    this.#gate = gate;
    this.#leases = leases;
  }

  start(): void {
    this.acquisition.withdraw = (): void => this.#leave();
    this.#gateNode = this.#nodeAt(this.#gate);
    this.#gateNode.enter();
  }

  /**
   * The listing that admits one permit shows how many more are free. So many of our waiters follow it through the gate
   * at once, and one more, who will wait.
   */
  mayEnter(place: Place): boolean {
    if (place === this.#permitNode || place.isFirstOfOurs) return true;
    return occupancyOf(this.acquisition.link, this.#leases.directory) <= this.#leases.rule.permits;
  }

  isOrderSettled(place: Place): boolean {
    return place === this.#permitNode;
  }

  admitted(node: Place): void {
    if (node === this.#gateNode) {
      // Those who pass the gate together keep the order that they had there.
      this.#permitNode = this.#nodeAt(this.#leases, node.sequence);
      this.#permitNode.enter();
      return;
    }
    this.#holder = this.acquisition.grant(node.path, node.czxid, (released) => node.leave(released));
    this.#gateNode?.leave();
  }

  turnedAway(): void {
    // Only a try is turned away, and a try does not come here.
  }

  displaced(reason: RequeueReason | null): void {
    if (this.#holder) {
      this.#holder.lose(lossFor(reason));
      return;
    }
    if (reason) this.acquisition.report.requeued(reason);
    this.#leave();
    this.start();
  }

  failed(failure: Failure, path?: string): void {
    if (this.#holder) this.#holder.lose(lossOf(failure, this.acquisition.link));
    else this.acquisition.fail(failure, path);
  }

  #nodeAt({ directory, rule }: Stage, order?: number): Place {
    const place = placeFor(this, directory, rule, order);
    this.acquisition.standing = place;
    return place;
  }

  /** The permit's node goes first, so that it never waits without the gate. */
  #leave(): void {
    this.#permitNode?.leave();
    this.#permitNode = undefined;
    this.#gateNode?.leave();
  }
}
