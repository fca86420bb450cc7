// How nested calls take turns on nodes that are already held. Nothing here goes to the server.
//
// Each exclusive grant has a seat for each of its paths, and one nested grant at a time may take it. That one has a seat
// of its own for the next level. A seat is given back once its grant is released and no grant is nested in it, so one
// that outlives its parent still keeps the parent's siblings out. A call that waits keeps no seat, or two could wait for
// each other's: once its parent is released, it asks one level up. A read takes no seat.
import { ignore } from '../client/callbacks.js';
import type { Failure } from '../client/errors.js';
import type { Acquisition } from './acquisition.js';
import { LOSS } from './grant.js';
import type { Holding, Sharer } from './holding.js';
import { LeasedGrant } from './leased-grant.js';
import { Chain, type Linked } from './queue/chain.js';
import { locksOf } from './terms.js';

const ENTERS_LOST_GRANT: Failure = {
  code: 'LOCK_LOST',
  reason: 'the grant that this call is nested in is lost, so it cannot be entered; stop its work',
};

class Seat {
  /** The server path of the lock's node. */
  readonly node: string;
  /** The seat that its grant has taken. Null for that of the first grant. */
  readonly above: Seat | null;
  /** Empty unless the seat is taken. */
  readonly line = new Chain<Entrant>();
  isTaken = false;
  /** Its own grant, and the one that has taken it. */
  users = 1;

  constructor(node: string, above: Seat | null) {
    this.node = node;
    this.above = above;
  }
}

/** By the user's path of each lock. A first grant's are kept under its holding, since they outlive its release. */
const seatsByOwner = new WeakMap<Holding | LeasedGrant, ReadonlyMap<string, Seat>>();

export function seatsOf(holding: Holding): ReadonlyMap<string, Seat> {
  let seats = seatsByOwner.get(holding);
  if (!seats) {
    seats = new Map(
      locksOf(holding.terms).map((lock, index) => [lock, new Seat(holding.paths[index] as string, null)]),
    );
    seatsByOwner.set(holding, seats);
  }
  return seats;
}

/** Grants a call that `holding` covers, once it is the call's turn on each of its paths. */
export function enter(holding: Holding, acquisition: Acquisition): void {
  new Entrant(holding, acquisition).advance();
}

class Entrant implements Sharer, Linked<Entrant> {
  previous: Entrant | null = null;
  next: Entrant | null = null;
  readonly #holding: Holding;
  readonly #acquisition: Acquisition;
  /** It waits for one seat at a time and keeps no place at the others, so it holds up nobody. */
  #waitsAt: Seat | undefined;

  constructor(holding: Holding, acquisition: Acquisition) {
    this.#holding = holding;
    this.#acquisition = acquisition;
    holding.join(this);
    acquisition.withdraw = (): void => this.#leave();
  }

  advance(): void {
    const [holding, acquisition] = [this.#holding, this.#acquisition];
    this.#leaveLine();
    if (acquisition.endIfUnwanted()) return;
    const needs = this.#needs();
    const taken = [...needs.values()].find(({ isTaken }) => isTaken);
    if (holding.isLost) this.stop();
    else if (!acquisition.link.lease.isValid()) holding.lose(LOSS.lapsed);
    else if (!taken) this.#sitDown(needs);
    else if (acquisition.isTry) {
      this.#leave();
      acquisition.decline();
    } else {
      this.#waitsAt = taken;
      taken.line.append(this);
    }
  }

  stop(): void {
    this.#acquisition.fail(ENTERS_LOST_GRANT);
  }

  /** For each of its paths, the seat of the innermost unreleased grant that has one. */
  #needs(): Map<string, Seat> {
    const holding = this.#holding;
    const { terms, enclosing = [], hasCallback } = this.#acquisition;
    const takesTurns = !terms.traits.isShared && (hasCallback || !terms.traits.admitsBareCalls);
    const outer = enclosing.filter((grant) => !grant.isReleased && LeasedGrant.holdingOf(grant) === holding);
    const needs = new Map<string, Seat>();
    for (const lock of takesTurns ? locksOf(terms) : []) {
      const owner = outer.findLast((grant) => seatsByOwner.get(grant)?.has(lock)) ?? holding;
      needs.set(lock, seatsByOwner.get(owner)?.get(lock) as Seat);
    }
    return needs;
  }

  #sitDown(needs: ReadonlyMap<string, Seat>): void {
    const holding = this.#holding;
    const own = new Map<string, Seat>();
    for (const [lock, seat] of needs) {
      seat.users++;
      seat.isTaken = true;
      own.set(lock, new Seat(seat.node, seat));
    }
    const nodes = locksOf(this.#acquisition.terms).map((lock) => (seatsOf(holding).get(lock) as Seat).node);
    const grant = this.#acquisition.share(holding, nodes, () => stopUsing(own.values()));
    seatsByOwner.set(grant, own);
    holding.leave(this, ignore);
  }

  #leave(): void {
    this.#leaveLine();
    this.#holding.leave(this, ignore);
  }

  #leaveLine(): void {
    this.#waitsAt?.line.remove(this);
    this.#waitsAt = undefined;
  }
}

/** All the seats are given back before any is offered, so that a call that needs several keeps its place. */
function stopUsing(seats: Iterable<Seat>): void {
  const freed: Seat[] = [];
  for (let seat of seats) {
    for (; --seat.users === 0 && seat.above; seat = seat.above) {
      seat.above.isTaken = false;
      freed.push(seat.above);
    }
  }
  for (const seat of freed) while (!seat.isTaken && seat.line.first) seat.line.first.advance();
}
