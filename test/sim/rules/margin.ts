// A holder hears first. The leader may end a session as soon as its timeout has passed, so each grant is judged by
// that deadline, whether or not the leader's tick falls on it, and whether or not news arrives after all.
import { T, type World } from '../world.js';
import type { Tenure } from './tenures.js';

/** A tenth of T, less what a clock that runs 3% slow loses over the other nine. */
const MARGIN_MS = 0.07 * T;
/** The signal is aborted from a timer, which may be this late. */
const TIMER_MS = 3;
/** A new grant must also leave time for a round trip at the longest that is supported. */
const NEXT_PROOF_MS = T / 16;

/** For a tenure that has just begun. `isHeld` asks its holder, and is false once it has ended. */
export function watchMargin(world: World, tenure: Tenure, isReentry: boolean, isHeld: () => boolean): void {
  const { clock, ensemble } = world;
  const { client, holds } = tenure;
  const session = holds[0] && ensemble.find(holds[0].session);
  if (!client || !session) return;
  // A new leader gives every session a whole timeout.
  const leftMs = (): number => (ensemble.latestLeader.leader?.deadlineOf(session) ?? clock.now + T) - clock.now;
  const fail = (rule: string, what: string): void =>
    world.fail(rule, `${holds[0]?.id} ${what} ${leftMs().toFixed(1)} ms before its session could expire`);

  const check = (): void => {
    if (tenure.isOver || client.isKilled) return;
    const spareMs = leftMs() - MARGIN_MS;
    if (spareMs > 0.01) clock.after(spareMs, check);
    // To read `held` would abort the signal, so a holder that listens is left to hear by itself.
    else if (tenure.isUnwarned && spareMs > 0.01 - TIMER_MS) clock.after(spareMs + TIMER_MS, check);
    else if (tenure.isUnwarned && client.machine.loop.pausedUntil < clock.now - T / 10)
      fail('warning', 'had no signal');
    else if (isHeld()) fail('margin', 'was still held');
  };
  if (!isReentry && leftMs() < MARGIN_MS + NEXT_PROOF_MS) fail('stale', 'was granted');
  else check();
}
