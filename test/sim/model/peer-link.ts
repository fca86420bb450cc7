// The TCP connection from a follower to its leader, or from an observer to the follower that serves it.
import type { Random } from '../../../rig/random.js';
import type { Clock } from '../clock.js';

/** Faults hold a server's traffic with its peers back until these moments. */
export interface Holds {
  up: number;
  down: number;
  /** Both ways, with every peer. */
  all: number;
}

export class PeerLink<Member extends { readonly heldUntil: Holds }> {
  readonly parent: Member;
  readonly child: Member;
  /** How much of the log the child has confirmed. */
  acknowledged = 0;
  /** When the last message in each direction arrived. */
  readonly heardAt: { up: number; down: number };
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #latencyMs: number;
  readonly #arrivesAt = { up: 0, down: 0 };
  #isOpen = true;

  constructor(parent: Member, child: Member, clock: Clock, random: Random, latencyMs: number) {
    this.parent = parent;
    this.child = child;
    this.heardAt = { up: clock.now, down: clock.now };
    this.#clock = clock;
    this.#random = random;
    this.#latencyMs = latencyMs;
  }

  send(direction: 'up' | 'down', message: () => void): void {
    this.#clock.at(this.#nextArrival(direction), () => {
      if (!this.#isOpen) return;
      this.heardAt[direction] = this.#clock.now;
      message();
    });
  }

  /** What is under way is lost. The other end learns of it when a message could have reached it. */
  close(direction: 'up' | 'down', tell: () => void): void {
    this.#isOpen = false;
    this.#clock.at(this.#nextArrival(direction), tell);
  }

  #nextArrival(direction: 'up' | 'down'): number {
    const { heldUntil } = this.child;
    const leavesAt = Math.max(this.#clock.now, heldUntil[direction], heldUntil.all, this.parent.heldUntil.all);
    const at = Math.max(this.#arrivesAt[direction], leavesAt + this.#latencyMs * (1 + this.#random.next()));
    this.#arrivesAt[direction] = at;
    return at;
  }
}
