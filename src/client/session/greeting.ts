// What is said on a new connection before any request: the handshake, then SASL, then each auth packet.
// Identity belongs to the connection and not to the session, so all of it is said again on every reconnect.
import type { ConnectResponse } from '../../protocol/handshake.js';
import * as op from '../../protocol/operations.js';
import { ignore } from '../callbacks.js';
import type { Endpoint } from '../connect-string.js';
import { type Failure, isTransient } from '../errors.js';
import type { Settings } from '../options.js';
import { quote } from '../paths.js';
import { Call } from './call.js';
import { type Instant, now } from './clock.js';
import { Connection } from './connection.js';
import { answerChallenge } from './sasl.js';
import type { SessionKey } from './session-state.js';

export type Greeting =
  | { kind: 'established'; connection: Connection; session: SessionKey; sentAt: Instant }
  | { kind: 'expired' }
  /** The credentials or options are wrong, and would be wrong at any server, unless the login lost a race. */
  | { kind: 'refused'; failure: Failure; mayBeRace?: boolean }
  | { kind: 'failed'; failure: Failure; isCertificateFault?: boolean };

export interface Resume {
  readonly session: SessionKey;
  readonly lastZxidSeen: bigint;
}

const SASL_SETUP =
  'it needs the SASL provider and a JAAS file, and a release after 3.9.5 may also need -Dzookeeper.fips-mode=false';

/** Calls `done` once, and never before returning. Dropping the returned connection cancels the greeting. */
export function greet(
  endpoint: Endpoint,
  address: string,
  settings: Settings,
  resume: Resume | 'first' | 'successor',
  done: (greeting: Greeting) => void,
): Connection {
  const sentAt = now(settings.host);
  let outcome: Greeting | undefined;
  let heardHandshake = false;
  const former = typeof resume === 'string' ? null : resume;

  const connection = new Connection(endpoint, address, settings, {
    handshake(response: ConnectResponse): void {
      heardHandshake = true;
      const { timeOut: timeoutMs, sessionId: id, passwd: password } = response;
      if (timeoutMs <= 0 && former) giveUp({ kind: 'expired' });
      else if (timeoutMs <= 0) connection.drop('it gave a wrong session');
      else if (former && id !== former.session.id) declineSession();
      else {
        const established = (): void =>
          done({ kind: 'established', connection, session: { id, password, timeoutMs }, sentAt });
        logIn(() => sendAuth(0, () => catchUp(established)));
      }
    },
    reply: (call, failure, response) => call.done(failure, response),
    event: ignore,
    room: ignore,
    closed: (failure) =>
      done(outcome ?? (heardHandshake ? { kind: 'failed', failure } : explain(failure, connection, settings))),
  });

  function giveUp(greeting: Greeting): void {
    outcome = greeting;
    connection.drop(greeting.kind);
  }

  /** A server that cannot resume a session, such as ClickHouse Keeper, opens another. Ours is then out of reach. */
  function declineSession(): void {
    outcome = { kind: 'expired' };
    connection.send(Call.onThisConnection(op.closeSession, null, () => connection.drop('it cannot resume a session')));
  }

  function refuse(reason: string, mayBeRace = false): void {
    giveUp({ kind: 'refused', failure: { code: 'AUTH_FAILED', reason: `${connection.server} ${reason}` }, mayBeRace });
  }

  function exchange<Req, Res>(
    operation: op.Operation<Req, Res>,
    request: Req,
    what: string,
    next: (reply: Res) => void,
  ): void {
    const onReply = (failure: Failure | null, reply: Res): void => {
      if (!failure) next(reply);
      else if (failure.code === 'AUTH_FAILED' || failure.code === 'SESSION_CLOSED_REQUIRE_AUTH')
        refuse(`refused ${what}`, operation.opcode === op.sasl.opcode);
      else connection.drop(failure.reason);
    };
    try {
      connection.send(Call.onThisConnection(operation, request, onReply));
    } catch (error) {
      refuse(`could not be sent ${what}: ${(error as Error).message}`);
    }
  }

  function logIn(next: () => void): void {
    const { sasl } = settings;
    if (!sasl) {
      next();
      return;
    }
    const what = `the SASL password of ${quote(sasl.username)}`;
    // An empty token asks for the challenge. A null one would make the server hang up.
    exchange(op.sasl, { token: Buffer.alloc(0) }, what, ({ token: challenge }) => {
      if (!challenge) {
        refuse(`is not set up for SASL with DIGEST-MD5: ${SASL_SETUP}`);
        return;
      }
      const { response, expectedProof } = answerChallenge(challenge.toString(), sasl);
      exchange(op.sasl, { token: response }, what, ({ token: proof }) => {
        if (proof?.toString() === expectedProof) next();
        else refuse(`could not prove that it knows ${what}`);
      });
    });
  }

  function sendAuth(index: number, next: () => void): void {
    const entry = settings.auth[index];
    if (!entry) next();
    else {
      const what = `the credentials for the scheme ${quote(entry.scheme)}`;
      exchange(op.auth, { type: 0, ...entry }, what, () => sendAuth(index + 1, next));
    }
  }

  /**
   * With `localSessionsEnabled`, a server opens a session without the quorum, and may be behind what the client saw in
   * its former session. A sync lets it catch up.
   */
  function catchUp(next: () => void): void {
    // A lasting refusal, as of a client that has not logged in, is left for the first call to report.
    const synced = (failure: Failure | null): void =>
      failure && isTransient(failure) ? connection.drop(failure.reason) : next();
    if (resume === 'successor') connection.send(Call.onThisConnection(op.sync, { path: '/' }, synced));
    else next();
  }

  connection.sendHandshake({
    protocolVersion: 0,
    // A new session names no zxid, or an ensemble that has lost its data would refuse it for ever.
    lastZxidSeen: former?.lastZxidSeen ?? 0n,
    timeOut: settings.sessionTimeoutMs,
    sessionId: former?.session.id ?? 0n,
    passwd: former?.session.password ?? Buffer.alloc(16),
    readOnly: false,
  });
  return connection;
}

/** Puts in a user's words why a connection ended before its handshake was answered. */
function explain(failure: Failure, connection: Connection, { tls }: Settings): Greeting {
  const failed = (reason: string, isCertificateFault = false): Greeting => ({
    kind: 'failed',
    failure: { ...failure, reason },
    isCertificateFault,
  });
  if (connection.distrustsServer) return failed(`the server's certificate is not trusted: ${failure.reason}`, true);
  const alert = /alert ([a-z ]*certificate[a-z ]*|unknown ca)/.exec(failure.reason)?.[1];
  if (alert)
    return failed(`the server needs a client certificate that it trusts, in tls.cert and tls.key: ${alert}`, true);
  // A server refuses a handshake by hanging up, whatever its reason.
  if (!/closed|ECONNRESET|EPIPE|disconnected/.test(failure.reason)) return failed(failure.reason.trim());
  const other = tls ? 'a client certificate it does not accept, or a port without TLS' : 'or a TLS port';
  return failed(`${failure.reason} (no quorum, too many connections, ${other})`);
}
