// Which fault strikes whom, and in what order. The seed alone decides that; the timing is the machine's.
import { seededRandom, shuffled } from '../../rig/random.js';
import { LINK_FAULTS } from './link-faults.js';
import { LOAD_FAULTS } from './load-faults.js';
import { OUTSIDE_FAULTS } from './outside-faults.js';
import { SERVER_FAULTS, WORKER_FAULTS } from './process-faults.js';

export const FAULTS = { ...LINK_FAULTS, ...SERVER_FAULTS, ...WORKER_FAULTS, ...OUTSIDE_FAULTS, ...LOAD_FAULTS };
export type FaultKind = keyof typeof FAULTS;
export const FAULT_KINDS = Object.keys(FAULTS) as FaultKind[];

export interface PlannedFault {
  readonly kind: FaultKind;
  readonly worker: number;
  readonly seed: number;
}

/** These are over quickly, so they come more often, and also on top of other faults. */
const QUICK: readonly FaultKind[] = [
  'link-cut',
  'link-delayed',
  'link-split',
  'request-lost',
  'reply-lost',
  'reply-malformed',
];
/** The fault that a lease exists for comes first, so that even the shortest run has it. */
const OPENING: FaultKind = 'follower-isolated';

/** Each item is the faults that are in force together. Kinds are dealt from a shuffled deck, so none is left out. */
export function* schedule(
  seed: number,
  kinds: readonly FaultKind[],
  workers: number,
): Generator<PlannedFault[], never> {
  const random = seededRandom(seed);
  const quick = kinds.filter((kind) => QUICK.includes(kind));
  const plan = (kind: FaultKind, worker: number): PlannedFault => ({ kind, worker, seed: random.int(2 ** 31) });
  if (kinds.includes(OPENING)) yield [plan(OPENING, random.int(workers))];
  const deal = (): FaultKind[] => shuffled([...kinds, ...quick], random);
  for (let deck = withLoadFirst(deal()); ; deck = deal()) {
    for (const kind of deck) {
      const worker = random.int(workers);
      const another = (worker + 1 + random.int(workers - 1)) % workers;
      // Load must not stop anyone's progress, which another fault beside it could.
      const isDouble = !isLoad(kind) && quick.length > 0 && random.next() < 0.4;
      yield isDouble ? [plan(kind, worker), plan(random.pick(quick), another)] : [plan(kind, worker)];
    }
  }
}

export function isLoad(kind: string): boolean {
  return Object.hasOwn(LOAD_FAULTS, kind);
}

/** Load takes every other place for as long as there is any, so that a run of the default length has each kind. */
function withLoadFirst(deck: readonly FaultKind[]): FaultKind[] {
  const loads = deck.filter(isLoad);
  const mixed = deck.filter((kind) => !isLoad(kind)).flatMap((kind) => [kind, ...loads.splice(0, 1)]);
  return [...mixed, ...loads];
}
