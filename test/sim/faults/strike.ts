import type { Stage } from '../rules/referee.js';
import { type Manner, Turn } from '../turn.js';
import { type Client, T, type World } from '../world.js';

export interface Scene extends Stage {
  readonly victim: Client;
}

export interface Fault {
  /** What it excuses. A `lease` is the victim's grants and places, and `victim` is those and its `connection`. */
  readonly disturbs: 'nobody' | 'lease' | 'connection' | 'victim' | 'all';
  /** How often it is picked, beside the others. Default 1. */
  readonly weight?: number;
  /** It is aimed at a frame, and acts before that frame sets out. Any other fault acts just after its aim. */
  readonly takesFrame?: 'toServer' | 'toClient';
  /** The soak's name for it, which the checker knows. */
  readonly recordedAs?: string;
  /** Returns how long it lasts, or null if it found nothing to strike. */
  strike(scene: Scene): number | null;
}

/** By then most of the usual callers are done. */
export const QUIET_MS = 300;

/** About as long as a few requests, as the lease, or as the session. */
export function anyLength(world: World): number {
  const kind = world.random.next();
  return kind < 0.45 ? world.between(1, 40) : kind < 0.7 ? world.between(0.1, 1) * T : world.between(1, 2) * T;
}

/** Keeps the victim's holders at work through a fault, more often than not. */
export function cling({ world, victim }: Scene, durationMs: number): number {
  if (world.chance(0.7)) victim.clingsUntil = world.clock.now + durationMs + world.between(0, 0.1 * T);
  return durationMs;
}

/** One more caller, for a fault that needs one at just that moment. */
export function askLater(stage: Stage, client: Client, delayMs: number, manner: Manner): void {
  const id = `${client.name}.late${client.unawaited.length}`;
  const ask = async (): Promise<boolean> => new Turn(stage, client, await client.open(), id, manner).take();
  client.unawaited.push(client.machine.sleep(delayMs).then(ask));
}
