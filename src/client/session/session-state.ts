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
  | { readonly kind: 'connecting'; readonly rounds: number }
  | { readonly kind: 'connected'; readonly session: SessionKey; readonly since: number }
  /** With no session to resume, the next handshake opens a new one. */
  | {
      readonly kind: 'reconnecting';
      readonly session: SessionKey | null;
      readonly heardAt: number;
      /** In which every address has failed. */
      readonly rounds: number;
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
  | { readonly kind: 'start' | 'expired' | 'close' }
  | { readonly kind: 'failed'; readonly endsRound: boolean }
  | { readonly kind: 'established'; readonly session: SessionKey }
  | { readonly kind: 'dropped'; readonly heardAt: number }
  | ({ readonly kind: 'tick' } & Traffic);

export type Effect =
  | {
      readonly kind: 'dial';
      readonly session: SessionKey | null;
      readonly maxDelayMs: number;
      readonly rounds: number;
      readonly roundMs: number;
    }
  | { readonly kind: 'ping' | 'expire' }
  | { readonly kind: 'drop'; readonly silentMs: number };

export interface Policy {
  readonly isReadOnly: boolean;
  readonly sessionTimeoutMs: number;
  readonly connectTimeoutMs: number;
}

type Step = [SessionState, Effect[]];

export const INITIAL: SessionState = { kind: 'connecting', rounds: 0 };

export function step(state: SessionState, input: Input, now: number, policy: Policy): Step {
  if (state.kind === 'closed' || input.kind === 'close') return [{ kind: 'closed' }, []];
  if (state.kind === 'connected') return stepConnected(state, input, now, policy);
  if (input.kind === 'established') return [{ kind: 'connected', session: input.session, since: now }, []];
  if (state.kind === 'reconnecting') return stepReconnecting(state, input, now, policy);
  if (input.kind === 'start') return [state, [dial(null, 0, policy)]];
  if (input.kind !== 'failed') return [state, []];
  const rounds = state.rounds + (input.endsRound ? 1 : 0);
  return [{ kind: 'connecting', rounds }, [dial(null, rounds, policy, input.endsRound)]];
}

function stepConnected(state: SessionState & { kind: 'connected' }, input: Input, now: number, policy: Policy): Step {
  const { session } = state;
  if (input.kind === 'dropped') {
    // A connection that did not last may end the same way again, so do not spin on it.
    const maxDelayMs = now - state.since < 1000 ? 100 : 10;
    const next: SessionState = { kind: 'reconnecting', session, heardAt: input.heardAt, rounds: 0 };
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
  const expiry: Step = [{ ...state, session: null, rounds: 0 }, [{ kind: 'expire' }, dial(null, 0, policy)]];
  if (input.kind === 'expired') return expiry;
  if (input.kind !== 'failed') return [state, []];
  const rounds = state.rounds + (input.endsRound ? 1 : 0);
  // Only a server can say that a session has expired. But one that is away says nothing, and one that lost its data
  // hangs up for ever, so the client gives up by itself: well after the timeout, and only once it has asked them all.
  // A client that only reads has nothing to lose by that, and a server without a quorum will give it only a new session.
  if (state.session && rounds > 0) {
    if (policy.isReadOnly || now - state.heardAt >= (state.session.timeoutMs * 4) / 3) return expiry;
  }
  return [{ ...state, rounds }, [dial(state.session, rounds, policy, input.endsRound)]];
}

/** Addresses are tried back to back. After each full round the pause doubles. */
function dial(session: SessionKey | null, rounds: number, policy: Policy, pauses = false): Effect & { kind: 'dial' } {
  const timeoutMs = session?.timeoutMs ?? policy.sessionTimeoutMs;
  return {
    kind: 'dial',
    session,
    maxDelayMs: pauses ? Math.min(25 * 2 ** rounds, 1000, Math.max(timeoutMs / 10, 50)) : 0,
    rounds,
    roundMs: Math.min(timeoutMs, policy.connectTimeoutMs) / 2,
  };
}
