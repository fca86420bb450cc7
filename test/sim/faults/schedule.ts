// Picks the faults of a run and aims them: at a frame, at a step of the victim's event loop, at a grant, at a moment,
// or at one of the leader's beats, on which it calls for news and expires sessions.
import { Op } from '../../../rig/frames.js';
import { EVENT, HANDSHAKE } from '../model/connection.js';
import type { Direction } from '../network.js';
import type { Stage } from '../rules/referee.js';
import type { Client } from '../world.js';
import { LEASE_FAULTS } from './lease-faults.js';
import { LINK_FAULTS } from './link-faults.js';
import { LOAD_FAULTS } from './load-faults.js';
import { OUTSIDE_FAULTS } from './outside-faults.js';
import { PROCESS_FAULTS } from './process-faults.js';
import { SERVER_FAULTS } from './server-faults.js';
import { STAGED_FAULTS } from './staged-faults.js';
import type { Fault } from './strike.js';

export const FAULTS: Record<string, Fault> = {
  ...LINK_FAULTS,
  ...LOAD_FAULTS,
  ...PROCESS_FAULTS,
  ...SERVER_FAULTS,
  ...OUTSIDE_FAULTS,
  ...STAGED_FAULTS,
  ...LEASE_FAULTS,
};

const DECK = Object.entries(FAULTS).flatMap(([kind, { weight = 1 }]) => Array<string>(2 * weight).fill(kind));
/** Null is any frame. */
const TARGETS = [
  null,
  null,
  null,
  [Op.create2, Op.multi],
  [Op.create2, Op.multi],
  [Op.delete, Op.multi],
  [Op.multi, Op.setData],
  [Op.getChildren, Op.getChildren2],
];

interface Aim {
  readonly at: Direction | 'step' | 'grant';
  readonly opcodes: readonly number[] | null;
  /** How many such moments to let pass first. */
  skips: number;
  fire(): void;
}

export class Schedule {
  readonly #stage: Stage;
  readonly #aims = new Map<Client, Aim[]>();
  #isOver = false;

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  /** A chain of faults, each aimed once the one before has struck, so that the recovery from one meets the next. */
  start(length: number, previous?: Client): void {
    const { world } = this.#stage;
    const { random } = world;
    const favourite = previous ?? (world.theme.hasObserver ? world.clients[0] : undefined);
    const victim = favourite && world.chance(0.7) ? favourite : random.pick(world.clients);
    const kind = random.pick(world.theme.faults ?? DECK);
    const { takesFrame } = FAULTS[kind] as Fault;
    const strike = (): void => {
      const durationMs = this.#strike(kind, victim);
      if (length === 1) return;
      if (durationMs && world.chance(0.4)) world.clock.after(durationMs, () => this.start(length - 1, victim));
      else this.start(length - 1, victim);
    };
    const at = takesFrame ?? random.pick(['toServer', 'toClient', 'step', 'grant', 'grant', 'time'] as const);
    if (at === 'time') {
      const beatMs = world.ensemble.latestLeader.nextBeatAt - world.clock.now + world.between(-3, 3);
      world.clock.after(
        previous && world.chance(0.3)
          ? Math.max(beatMs, 0)
          : world.between(0, previous ? 5 : world.activity ? 120 : 40),
        strike,
      );
      return;
    }
    // A pause must come before the step. Anything else could pull the ground from under a server at work.
    const fire = takesFrame || at === 'step' ? strike : (): void => world.clock.after(0, strike);
    const opcodes = at === 'toClient' && world.chance(0.15) ? [EVENT, HANDSHAKE] : random.pick(TARGETS);
    const range = at === 'step' ? 40 : at === 'grant' ? 2 : opcodes ? 4 : 14;
    // An activity has several steps, and many more requests than a turn.
    const skips = random.int(previous ? range / 2 : world.activity && at !== 'grant' ? 3 * range : range);
    this.#aimsAt(victim).push({ at, opcodes: at === 'step' || at === 'grant' ? null : opcodes, skips, fire });
  }

  /** No more faults strike. */
  stop(): void {
    this.#isOver = true;
  }

  #strike(kind: string, victim: Client): number | null {
    const { world } = this.#stage;
    const { disturbs, strike, recordedAs = kind } = FAULTS[kind] as Fault;
    if (this.#isOver || victim.isKilled) return null;
    const durationMs = strike({ ...this.#stage, victim });
    if (durationMs === null) return null;
    const from = world.clock.now;
    world.clock.note?.('FAULT', `${kind} strikes ${victim.name} for ${durationMs.toFixed(1)} ms`);
    world.history.faults.push({ kind: recordedAs, worker: victim.index, from, until: from + durationMs });
    if (durationMs > 0 || disturbs === 'victim' || disturbs === 'all')
      world.healedAt = Math.max(world.healedAt, from + durationMs);
    if (disturbs === 'all') world.isDisturbed = true;
    if (disturbs === 'victim' || disturbs === 'lease') victim.isDisturbed = true;
    if (disturbs === 'victim' || disturbs === 'connection') victim.mayReconnect = true;
    return durationMs;
  }

  #aimsAt(victim: Client): Aim[] {
    const known = this.#aims.get(victim);
    if (known) return known;
    const aims: Aim[] = [];
    const pass = (at: Aim['at'], opcode = 0): void => {
      for (let index = aims.length - 1; index >= 0; index--) {
        const aim = aims[index] as Aim;
        if (aim.at !== at || aim.opcodes?.includes(opcode) === false || aim.skips-- > 0) continue;
        aims.splice(index, 1);
        aim.fire();
      }
    };
    victim.machine.route.onFrame = pass;
    victim.machine.loop.beforeStep = (): void => pass('step');
    victim.onGrant = (): void => pass('grant');
    this.#aims.set(victim, aims);
    return aims;
  }
}
