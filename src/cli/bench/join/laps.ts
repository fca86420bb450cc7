// Handoffs between hosts whose clocks differ. The parties take turns in a ring, and each times only spans that begin
// and end on its own clock: how long it held, and how long the lock was away. The time away, less the others' holds,
// is what the handoffs of that lap took together.

export interface TimedTurn {
  /** Orders the turns of all parties. */
  number: number;
  heldMs: number;
  /** Since this party's previous release. Null if the lap is not to be timed. */
  awayMs: number | null;
}

/** Keeps one party's turns. */
export class TurnLog {
  readonly turns: TimedTurn[] = [];
  hasTimedLap = false;
  #releasedAt: number | undefined;

  /** Call it just before the release. */
  add(number: number, grantedAt: number, isTimed: boolean): void {
    const awayMs = isTimed && this.#releasedAt !== undefined ? grantedAt - this.#releasedAt : null;
    const turn = { number, heldMs: 0, awayMs };
    this.turns.push(turn);
    this.hasTimedLap ||= awayMs !== null;
    this.#releasedAt = performance.now();
    turn.heldMs = this.#releasedAt - grantedAt;
  }
}

/** Far more than the rates of two clocks differ, even while one is being corrected. */
const RATE_TOLERANCE = 0.1;

/** The mean handoff of each timed lap in which every other party had exactly one turn. */
export function handoffsOf(turnsByParty: readonly TimedTurn[][]): number[] {
  const parties = turnsByParty.length;
  const all = turnsByParty
    .flatMap((turns, party) => turns.map((turn) => ({ ...turn, party })))
    .sort((a, b) => a.number - b.number);
  return all.flatMap(({ party, awayMs }, index) => {
    if (awayMs === null || all[index - parties]?.party !== party) return [];
    const others = all.slice(index - parties + 1, index);
    if (new Set([party, ...others.map((other) => other.party)]).size !== parties) return [];
    const heldMs = others.reduce((sum, other) => sum + other.heldMs, 0);
    if (heldMs > awayMs * (1 + RATE_TOLERANCE)) {
      throw new Error(
        'the holds of a lap add up to more than the lap: two parties held the lock, or a clock is faulty',
      );
    }
    return [Math.max(0, awayMs - heldMs) / parties];
  });
}
