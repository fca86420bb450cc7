// The errors that the caller of an acquire has to expect.
import type { Caller } from '../caller.js';
import type { Entry } from '../contests.js';
import type { Manner } from '../turn.js';
import { codeOf, ROOMY_BYTES, T } from '../world.js';

export interface Refusal {
  readonly error: unknown;
  readonly waitedMs: number;
}

export function isExpected(caller: Caller, entry: Entry, manner: Manner, { error, waitedMs }: Refusal): boolean {
  const { isTry, timeoutMs } = manner;
  const { stage, client, zk } = caller;
  const [{ world }, { options }] = [stage, client];
  if (hasGap(error)) return false;
  switch (codeOf(error)) {
    case 'LOCK_TIMEOUT':
      return waitedMs >= (timeoutMs ?? Infinity) - 1 && (error as { path?: string }).path === entry.locks[0]?.path;
    case 'CLOSED':
      return client.isClosed(zk);
    case 'CONNECT_FAILED':
      return (isTry === true || timeoutMs === 0) && zk.state !== 'connected';
    case 'NO_AUTH':
      return entry.hasNoQueue === true && world.hasStruck('delete-refused');
    case 'PROTOCOL_ERROR':
      // The checker allows T for a garbled frame to be read, and a pause may outlast that.
      if (wasGarbledBeforePause(caller)) return true;
      return options.maxResponseBytes !== undefined && namesReceiveLimit(error);
    // Half of the budget is kept for first waiters, and that is enough for them unless they need many nodes.
    case 'SESSION_FULL':
      return (
        options.maxEphemeralBytes !== undefined &&
        ((options.maxEphemeralBytes < ROOMY_BYTES && !world.isTight) ||
          // A lost create counts until the next recount, and a reply over the limit loses creates as a fault does.
          world.healedAt > -Infinity ||
          options.maxResponseBytes !== undefined ||
          stage.contest.locks.length > 2 ||
          // Readers hold side by side, and so can use up that other half themselves.
          (entry.isReader !== undefined && client.mostHeldBytes > options.maxEphemeralBytes / 2))
      );
    case 'LOCK_LOST':
      return world.isDisturbed || client.isDisturbed;
    default:
      return false;
  }
}

/** Its message was made from something that was missing. */
function hasGap(error: unknown): boolean {
  return /undefined|NaN/.test(String(error));
}

export function namesReceiveLimit(error: unknown): boolean {
  return String(error).includes('maxResponseBytes');
}

function wasGarbledBeforePause({ stage, client }: Caller): boolean {
  const { history, clock } = stage.world;
  const isGarbled = history.faults.some(({ kind, worker }) => kind === 'reply-malformed' && worker === client.index);
  return isGarbled && client.machine.loop.pausedUntil > clock.now - T / 10;
}
