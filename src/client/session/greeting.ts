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
import { blame, type StartedLogin, takeStep } from './credentials.js';
import type { SessionKey } from './session-state.js';

export interface Established {
  kind: 'established';
  connection: Connection;
  session: SessionKey;
  /** Of the handshake. */
  sentAt: Instant;
  /** The server has no quorum. */
  isStale: boolean;
}

export type Greeting =
  | Established
  | { kind: 'expired' }
  /** The credentials or options would be wrong at any server, unless the login lost a race or they can be renewed. */
  | { kind: 'refused'; failure: Failure; excuse?: Excuse }
  | { kind: 'failed'; failure: Failure; isCertificateFault?: boolean };

type Excuse = 'race' | 'renewable' | undefined;

export interface Resume {
  readonly session: SessionKey;
  readonly lastZxidSeen: bigint;
}

/** What earlier greetings have shown. */
export interface ServerTraits {
  /** A server before 3.7 hangs up when it is asked. */
  lacksWhoAmI: boolean;
}

export interface Approach {
  readonly endpoint: Endpoint;
  readonly address: string;
  /** With this attempt's credentials. */
  readonly settings: Settings;
  readonly login: StartedLogin | undefined;
  readonly session: Resume | 'first' | 'successor';
  readonly traits: ServerTraits;
}

const SASL_SETUP =
  'it needs the SASL provider and a JAAS file, and a release after 3.9.5 may also need -Dzookeeper.fips-mode=false';

/** Calls `done` once, and never before returning. Dropping the returned connection cancels the greeting. */
export function greet(
  { endpoint, address, settings, login, session: resume, traits }: Approach,
  done: (greeting: Greeting) => void,
): Connection {
  const sentAt = now(settings.host);
  let outcome: Greeting | undefined;
  let heardHandshake = false;
  let isOver = false;
  const former = typeof resume === 'string' ? null : resume;

  const connection = new Connection(endpoint, address, settings, {
    handshake(response: ConnectResponse): void {
      heardHandshake = true;
      const { timeOut: timeoutMs, sessionId: id, passwd: password, readOnly: isStale = false } = response;
      if (timeoutMs <= 0 && former) giveUp({ kind: 'expired' });
      else if (timeoutMs <= 0) connection.drop('it gave a wrong session');
      else if (isStale && !settings.readOnly) connection.drop('it has no quorum, and serves only reads');
      else if (former && id !== former.session.id) declineSession();
      else {
        const established = (): void =>
          done({ kind: 'established', connection, session: { id, password, timeoutMs }, sentAt, isStale });
        const loggedIn = (): void => sendAuth(0, () => catchUp(established));
        if (login) sendToken(login, login.firstToken, loggedIn);
        else loggedIn();
      }
    },
    reply: (call, failure, response) => call.done(failure, response),
    event: ignore,
    room: ignore,
    closed(failure): void {
      isOver = true;
      done(outcome ?? (heardHandshake ? { kind: 'failed', failure } : explain(failure, connection, settings)));
    },
  });

  function giveUp(greeting: Greeting): void {
    outcome = greeting;
    connection.drop(greeting.kind);
  }

  /** A server that cannot resume a session may open another. Ours is then out of reach. */
  function declineSession(): void {
    outcome = { kind: 'expired' };
    connection.send(Call.onThisConnection(op.closeSession, null, () => connection.drop('it cannot resume a session')));
  }

  function refuse(reason: string, excuse: Excuse): void {
    giveUp({ kind: 'refused', failure: { code: 'AUTH_FAILED', reason: `${connection.server} ${reason}` }, excuse });
  }

  function exchange<Req, Res>(
    operation: op.Operation<Req, Res>,
    request: Req,
    { what, excuse }: { what: string; excuse: Excuse },
    next: (reply: Res) => void,
  ): void {
    const onReply = (failure: Failure | null, reply: Res): void => {
      if (!failure) next(reply);
      else if (failure.code === 'AUTH_FAILED' || failure.code === 'SESSION_CLOSED_REQUIRE_AUTH')
        refuse(`refused ${what}`, excuse);
      else connection.drop(failure.reason);
    };
    try {
      connection.send(Call.onThisConnection(operation, request, onReply));
    } catch (error) {
      refuse(`could not be sent ${what}: ${(error as Error).message}`, excuse);
    }
  }

  function sendToken(started: StartedLogin, token: Uint8Array | null, next: () => void): void {
    const { what, isCustom, mechanism, firstToken } = started;
    const renewal = isCustom || settings.functions.sasl ? 'renewable' : undefined;
    const stepped = (answer: Uint8Array | null): void => {
      if (isOver) return;
      if (mechanism.isComplete && !answer?.length) next();
      else sendToken(started, answer, next);
    };
    const stumbled = (error: Error): void => {
      if (isCustom) connection.drop(error.message, error.cause);
      else refuse(`could not prove that it knows ${what}`, renewal);
    };
    // A null token would make the server hang up.
    exchange(op.sasl, { token: Buffer.from(token ?? []) }, { what, excuse: renewal ?? 'race' }, (reply) => {
      const challenge = reply.token;
      if (mechanism.isComplete) confirmLogin(what, next);
      else if (challenge) blame('the SASL mechanism', () => takeStep(mechanism, challenge)).then(stepped, stumbled);
      else if (isCustom) refuse(`ended ${what} early: it refused it, or has no SASL provider and JAAS file`, renewal);
      else if (token === firstToken) refuse(`is not set up for SASL with DIGEST-MD5: ${SASL_SETUP}`, renewal);
      else refuse(`could not prove that it knows ${what}`, renewal);
    });
  }

  /** With `allowSaslFailedClients`, the refusal of a login's last token looks just like its success. */
  function confirmLogin(what: string, next: () => void): void {
    if (traits.lacksWhoAmI) {
      next();
      return;
    }
    const call = Call.onThisConnection(op.whoAmI, null, (failure, reply) => {
      traits.lacksWhoAmI = failure?.code === 'UNIMPLEMENTED';
      if (failure) connection.drop(`the login could not be confirmed: ${failure.reason}`);
      else if (reply.clientInfo.some(({ authScheme }) => authScheme === 'sasl')) next();
      else refuse(`refused ${what}, and would serve the client without it (allowSaslFailedClients)`, 'renewable');
    });
    connection.send(call);
  }

  function sendAuth(index: number, next: () => void): void {
    const entry = settings.auth[index];
    if (!entry) next();
    else {
      const what = `the credentials for the scheme ${quote(entry.scheme)}`;
      const excuse = settings.functions.auth && 'renewable';
      exchange(op.auth, { type: 0, ...entry }, { what, excuse }, () => sendAuth(index + 1, next));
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
    if (resume === 'successor' && !settings.readOnly)
      connection.send(Call.onThisConnection(op.sync, { path: '/' }, synced));
    else next();
  }

  connection.sendHandshake({
    protocolVersion: 0,
    // A new session names no zxid, or an ensemble that has lost its data would refuse it for ever.
    lastZxidSeen: former?.lastZxidSeen ?? 0n,
    timeOut: settings.sessionTimeoutMs,
    sessionId: former?.session.id ?? 0n,
    passwd: former?.session.password ?? Buffer.alloc(16),
    readOnly: settings.readOnly,
  });
  return connection;
}

/** Puts in a user's words why a connection ended before its handshake was answered. */
function explain(failure: Failure, connection: Connection, { tls, readOnly }: Settings): Greeting {
  const failed = (reason: string, isCertificateFault = false): Greeting => ({
    kind: 'failed',
    failure: { ...failure, reason },
    isCertificateFault,
  });
  if (connection.distrustsServer) return failed(`the server's certificate is not trusted: ${failure.reason}`, true);
  const alert = /alert ([a-z ]*certificate[a-z ]*|unknown ca)/.exec(failure.reason)?.[1];
  if (alert)
    return failed(`the server needs a client certificate that it trusts, in tls.cert and tls.key: ${alert}`, true);
  // From 3.7, a server that cannot make a session by itself answers with a bare error, which is no handshake.
  if (readOnly && failure.code === 'PROTOCOL_ERROR')
    return failed(`${failure.reason} (to serve without a quorum, a server needs localSessionsEnabled)`);
  // A server refuses a handshake by hanging up, whatever its reason.
  if (!/closed|ECONNRESET|EPIPE|disconnected/.test(failure.reason)) return failed(failure.reason.trim());
  const other = tls ? 'a client certificate it does not accept, or a port without TLS' : 'or a TLS port';
  return failed(`${failure.reason} (no quorum, too many connections, ${other})`);
}
