// Sessions that wait for each other in a circle.
//
// A waiter counts as waiting for the holders only, and never for its own session. A busy program often has one task
// holding a lock and another further back in its queue, which is no deadlock. And where waiters are what blocks a
// circle, they become its holders once the others have left.
import { describe } from '../terminal.js';
import type { LockReader } from './reader.js';
import { groupRows, type Row, type Trouble } from './rows.js';

interface Wait {
  readonly waiter: Row;
  readonly holder: Row;
}

const sessionOf = (row: Row): bigint => row.contender.sessionId;
const isWaiting = (row: Row): boolean => row.state === 'waiting' || row.mayBeWaiting === true;
/** No key holds a slash. */
const queueOf = ({ lock, key = '', family }: Row): string => `${lock}/${key}/${family === 'semaphore'}`;

export async function findDeadlocks(reader: LockReader, all: readonly Row[]): Promise<Trouble[]> {
  const deadlocks: Trouble[] = [];
  for (const circle of findCircles(all)) {
    const rows = circle.flatMap(({ waiter, holder }) => [waiter, holder]);
    // The locks were read at different times. Nodes that are all still there were all there at once.
    const nodes = await Promise.all(rows.map(({ contender }) => reader.node(contender.path)));
    if (rows.every(({ contender }, index) => nodes[index]?.token === contender.token)) {
      deadlocks.push({ rows, message: `possible deadlock: ${circle.map(describeWait).join('; ')}` });
    }
  }
  return deadlocks;
}

function describeWait({ waiter, holder }: Wait): string {
  const lock = waiter.key === undefined ? waiter.lock : `key ${waiter.key} of ${waiter.lock}`;
  return `${describe(waiter.contender)} waits at ${lock} for token ${holder.contender.token}`;
}

/** At least one circle of each knot of sessions, by a depth-first search. The trail is a list, since it may be long. */
function findCircles(all: readonly Row[]): Wait[][] {
  const rows = all.filter((row) => sessionOf(row) !== 0n);
  const waiters = groupRows(rows.filter(isWaiting), sessionOf);
  const holders = groupRows(
    rows.filter((row) => !isWaiting(row)),
    queueOf,
  );

  function* waitsOf(session: bigint): Generator<Wait, void> {
    for (const [queue, sameQueue] of groupRows(waiters.get(session) ?? [], queueOf)) {
      const waiter = sameQueue[0] as Row;
      const ahead = holders.get(queue) ?? [];
      // Any one permit will do, so a holder that waits for nothing is a way out.
      if (waiter.family === 'semaphore' && ahead.some((holder) => !waiters.has(sessionOf(holder)))) continue;
      for (const holder of ahead) if (sessionOf(holder) !== session) yield { waiter, holder };
    }
  }

  const circles: Wait[][] = [];
  const visited = new Set<bigint>();
  const reported = new Set<bigint>();
  const trail: { session: bigint; untried: Generator<Wait, void>; wait?: Wait }[] = [];
  const placeOnTrail = new Map<bigint, number>();
  const enter = (session: bigint): void => {
    if (visited.has(session)) return;
    visited.add(session);
    placeOnTrail.set(session, trail.length);
    trail.push({ session, untried: waitsOf(session) });
  };

  for (const start of waiters.keys()) {
    enter(start);
    for (let step = trail.at(-1); step; step = trail.at(-1)) {
      step.wait = step.untried.next().value ?? undefined;
      if (!step.wait) {
        placeOnTrail.delete(step.session);
        trail.pop();
        continue;
      }
      const next = sessionOf(step.wait.holder);
      const place = placeOnTrail.get(next);
      if (place === undefined) enter(next);
      else if (!reported.has(next) && !reported.has(step.session)) {
        const circle = trail.slice(place);
        for (const { session } of circle) reported.add(session);
        circles.push(circle.map(({ wait }) => wait as Wait));
      }
    }
  }
  return circles;
}
