// The life of a client's sessions, as a pure state machine. Time is an input, and session.ts carries out the effects.
//
//                 established                dropped
//   connecting ---------------> connected -------------> reconnecting --+ failed: try the next server
//                                   ^                        |   ^      | expired: forget the session
//                                   +------------------------+   +------+
//                                          established
//
// `close` leads from every state to `closed`, which nothing leaves.

/** What a handshake settles. The id and the password together resume the session on any server. */
export interface SessionKey {
  readonly id: bigint;
  readonly password: Buffer | null;
  readonly timeoutMs: number;
}

export type SessionState =
  | { readonly kind: 'connecting'; readonly failures: number }
  | { readonly kind: 'connected'; readonly session: SessionKey; readonly since: number }
  /** With no session to resume, the next handshake opens a new one. */
  | {
      readonly kind: 'reconnecting';
      readonly session: SessionKey | null;
      readonly heardAt: number;
      readonly failures: number;
    }
  | { readonly kind: 'closed' };

export interface Traffic {
  /** Of the latest ping, or request that succeeded. */
  readonly sentAt: number;
  /** Since when the server has owed an answer and given none. */
  readonly silentSince: number | null;
  /** A lock is held or next in line. */
  readonly isLeaseInUse: boolean;
  /** A proof is in flight, and another connection might bring it sooner. */
  readonly mayMove: boolean;
  /** A proof takes two waits, which leaves less time for all else. */
  readonly hasTwoHops: boolean;
}

export type Input =
  | { readonly kind: 'start' | 'failed' | 'expired' | 'close' }
  | { readonly kind: 'established'; readonly session: SessionKey }
  | { readonly kind: 'dropped'; readonly heardAt: number }
  | ({ readonly kind: 'tick' } & Traffic);

export type Effect =
  | {
      readonly kind: 'dial';
      readonly session: SessionKey | null;
      readonly maxDelayMs: number;
      readonly timeoutMs: number;
    }
  | { readonly kind: 'ping' | 'expire' }
  | { readonly kind: 'drop'; readonly silentMs: number };

export interface Policy {
  readonly serverCount: number;
  readonly sessionTimeoutMs: number;
  readonly connectTimeoutMs: number;
}

type Step = [SessionState, Effect[]];

export const INITIAL: SessionState = { kind: 'connecting', failures: 0 };

export function step(state: SessionState, input: Input, now: number, policy: Policy): Step {
  if (state.kind === 'closed' || input.kind === 'close') return [{ kind: 'closed' }, []];
  if (state.kind === 'connected') return stepConnected(state, input, now, policy);
  if (input.kind === 'established') return [{ kind: 'connected', session: input.session, since: now }, []];
  if (state.kind === 'reconnecting') return stepReconnecting(state, input, now, policy);
  if (input.kind === 'start') return [state, [dial(null, 0, policy)]];
  if (input.kind !== 'failed') return [state, []];
  return [{ kind: 'connecting', failures: state.failures + 1 }, [dial(null, state.failures + 1, policy)]];
}

function stepConnected(state: SessionState & { kind: 'connected' }, input: Input, now: number, policy: Policy): Step {
  const { session } = state;
  if (input.kind === 'dropped') {
    // A connection that did not last may end the same way again, so do not spin on it.
    const maxDelayMs = now - state.since < 1000 ? 100 : 10;
    const next: SessionState = { kind: 'reconnecting', session, heardAt: input.heardAt, failures: 0 };
    return [next, [{ ...dial(session, 0, policy), maxDelayMs }]];
  }
  if (input.kind !== 'tick') return [state, []];

  // An unanswered probe means that the lease is running out: leave while there is time to prove it elsewhere.
  const silentMs = now - (input.silentSince ?? now);
  const probeShare = input.hasTwoHops ? 8 : 6;
  if (silentMs >= session.timeoutMs / (input.mayMove ? probeShare : 2)) return [state, [{ kind: 'drop', silentMs }]];
  // More often than keeping the session alive would need: the lease is counted from a recent request.
  const idleShare = input.hasTwoHops ? 12 : 8;
  const isPingDue = now - input.sentAt >= session.timeoutMs / (input.isLeaseInUse ? 16 : idleShare);
  return [state, isPingDue ? [{ kind: 'ping' }] : []];
}

function stepReconnecting(
  state: SessionState & { kind: 'reconnecting' },
  input: Input,
  now: number,
  policy: Policy,
): Step {
  if (input.kind !== 'failed' && input.kind !== 'expired') return [state, []];
  const failures = state.failures + 1;
  // Only a server can say that a session has expired. But one that is away says nothing, and one that lost its data
  // hangs up for ever, so the client gives up by itself: well after the timeout, and only once it has asked them all.
  const isHopeless =
    state.session !== null &&
    failures >= policy.serverCount &&
    now - state.heardAt >= (state.session.timeoutMs * 4) / 3;
  if (input.kind === 'expired' || isHopeless) {
    return [{ ...state, session: null, failures: 0 }, [{ kind: 'expire' }, dial(null, 0, policy)]];
  }
  return [{ ...state, failures }, [dial(state.session, failures, policy)]];
}

/** Servers are tried back to back. After each full round the pause doubles, and so does the patience. */
function dial(session: SessionKey | null, failures: number, policy: Policy): Effect & { kind: 'dial' } {
  const timeoutMs = session?.timeoutMs ?? policy.sessionTimeoutMs;
  const rounds = Math.floor(failures / policy.serverCount);
  const startsRound = rounds > 0 && failures % policy.serverCount === 0;
  const share = Math.min(timeoutMs, policy.connectTimeoutMs) / (2 * policy.serverCount);
  return {
    kind: 'dial',
    session,
    maxDelayMs: startsRound ? Math.min(25 * 2 ** rounds, 1000, Math.max(timeoutMs / 10, 50)) : 0,
    timeoutMs: Math.max(share, 500) * Math.min(2 ** rounds, 2),
  };
}
