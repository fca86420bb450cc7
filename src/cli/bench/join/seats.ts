// How parties find each other. Each takes one of the ephemeral nodes seat-0, seat-1 ... under the meeting's node, and
// writes its plan there. A run begins when all seats are taken, and is named after the last seat's zxid.
import { hostname } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import type { ZooKeeper } from '../../../client/api/zookeeper.js';
import { hasCode, nullIf } from '../../../client/errors.js';
import { Exit, UsageError } from '../../command.js';
import type { Plan } from '../plan.js';
import { readTarget, type Target } from '../target.js';

/** The other parties did not do their part. */
export class MeetingError extends Error {
  readonly exitCode: number;

  constructor(message: string, exitCode: number = Exit.UNAVAILABLE) {
    super(message);
    this.exitCode = exitCode;
  }
}

export interface Seat {
  index: number;
  zxid: bigint;
  identity: string;
  target: Target;
  /** Whatever the node held, so nothing in it is sure. */
  plan: Partial<Plan> & { method?: number };
}

/** Changes whenever parties of two releases could not measure together. */
const METHOD = 2;
const FLAG_OF: Record<keyof Plan, string> = {
  parties: '--parties',
  waiters: '--waiters',
  sessions: '--sessions',
  holdMs: '--hold',
  durationMs: '--duration',
  linger: '--linger',
  newPaths: '--new-paths',
};

export function seatData(plan: Plan, target: Target): string {
  return JSON.stringify({ identity: `${hostname()}:${process.pid}`, target, plan: { ...plan, method: METHOD } });
}

/** The seats that are taken, and those of them that belong to a run which has begun. */
export async function readSeats(
  zk: ZooKeeper,
  root: string,
  signal: AbortSignal,
  watch?: () => void,
): Promise<{ seats: Seat[]; running: Seat[] }> {
  const names = await zk.getChildren(root, { signal, watch });
  const numbers = (prefix: string): string[] =>
    names.flatMap((name) => RegExp(`^${prefix}-(\\d+)$`).exec(name)?.[1] ?? []);
  const read = async (index: number): Promise<Seat[]> => {
    const node = await zk.getData(`${root}/seat-${index}`, { signal }).catch(nullIf('NO_NODE'));
    return node ? [{ ...parseSeat(String(node.data)), index, zxid: node.stat.czxid }] : [];
  };
  const seats = (await Promise.all(numbers('seat').map(Number).map(read))).flat().sort((a, b) => a.index - b.index);
  return { seats, running: seats.filter(({ zxid }) => numbers('run').some((run) => zxid <= BigInt(run))) };
}

function parseSeat(text: string): Pick<Seat, 'identity' | 'target' | 'plan'> {
  try {
    const { identity, target, plan } = JSON.parse(text);
    return {
      identity: String(identity).slice(0, 200),
      target: readTarget(target),
      plan: plan ?? {},
    };
  } catch {
    return { identity: 'an unknown party', target: readTarget({}), plan: {} };
  }
}

export function checkPlans(seats: Seat[], own: Plan): void {
  for (const { identity, plan } of seats) {
    if (plan.method !== METHOD)
      throw new UsageError(`${identity} runs a release of zk-baton that measures in another way`);
    const flags = (Object.keys(FLAG_OF) as (keyof Plan)[])
      .filter((key) => !isDeepStrictEqual(plan[key], own[key]))
      .map((key) => FLAG_OF[key]);
    if (flags.length > 0)
      throw new UsageError(`${identity} has joined with another ${flags.join(' and ')}; give all parties the same`);
  }
}

/** False if someone else was quicker. */
export function takeSeat(zk: ZooKeeper, path: string, data: string, signal: AbortSignal): Promise<boolean> {
  return zk.create(path, data, { ephemeral: true, signal }).then(
    () => true,
    (error: unknown) => (hasCode(error, 'NODE_EXISTS') ? false : Promise.reject(error)),
  );
}
