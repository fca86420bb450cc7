import { type Endpoint, formatEndpoint } from '../connect-string.js';
import type { Failure } from '../errors.js';
import type { Settings } from '../options.js';
import { setListeningTimer } from './clock.js';
import type { Connection } from './connection.js';
import { credentialsFor, type StartedLogin, startLogin } from './credentials.js';
import { type Greeting, greet, type Resume, type ServerTraits } from './greeting.js';
import type { Host, Timer } from './host.js';
import { Rota, type ServerList } from './rota.js';

/**
 * A 3.8 server can refuse a correct SASL password when several clients log in at once, as they do after its restart.
 * So a password that has worked before is given up only after this many refusals in a row.
 */
const MAX_REFUSALS = 6;
const REFUSAL_PAUSE_MS = 50;
const LEAST_MS = 250;
const LEAST_PAUSE_MS = 50;

export interface Order {
  /** The pause before the attempt is up to this long, at random, so that clients do not return in step. */
  readonly maxDelayMs: number;
  /** How many rounds have failed so far. */
  readonly rounds: number;
  /** The time that a whole round may take. */
  readonly roundMs: number;
  readonly resume: Resume | null;
  /** Until the lease or the session is lost, or Infinity if there is nothing to save. */
  leftMs(): number;
  done(greeting: Greeting): void;
}

interface Setback {
  readonly failure: Failure;
  readonly isCertificateFault?: boolean;
}

/** Makes one connection attempt at a time, to the addresses in the rota's order, and remembers why each one failed. */
export class Dialer {
  readonly rota: Rota;
  readonly #settings: Settings;
  readonly #host: Host;
  readonly #servers: ServerList;
  /** The latest at each address of a server. A name that could not be resolved stands as its own address. */
  readonly #setbacks = new Map<Endpoint, Map<string, Setback>>();
  readonly #traits: ServerTraits = { lacksWhoAmI: false };
  /** What a new session would be: the client's first, or the successor of one that it has had. */
  #newSession: 'first' | 'successor' = 'first';
  #refusals = 0;
  /** How long the latest attempt that succeeded took. */
  #usualMs = 0;
  /** The attempt under way. A late callback can tell by this that its own is over. */
  #order: Order | undefined;
  #timer: Pick<Timer, 'cancel'> | undefined;
  #greeting: Connection | undefined;
  #current: Endpoint | undefined;

  constructor(settings: Settings, servers: ServerList) {
    this.#settings = settings;
    this.#host = settings.host;
    this.#servers = servers;
    this.rota = new Rota(servers, settings.host);
  }

  /** No retry will mend these. */
  get hasOnlyCertificateFaults(): boolean {
    const hasFault = (endpoint: Endpoint): boolean =>
      this.#setbacksAt(endpoint).some(([, { isCertificateFault }]) => isCertificateFault);
    return this.rota.isRoundOver && this.#servers.all.every(hasFault);
  }

  /** Names each server and what happened there. */
  get failure(): Failure {
    const outcomes = this.#servers.all.map((endpoint) => {
      const reasons = this.#setbacksAt(endpoint).map(([address, { failure }]) =>
        address === endpoint.host ? failure.reason : `at ${address}, ${failure.reason}`,
      );
      const pending = endpoint === this.#current ? 'no answer yet' : 'not tried yet';
      return `${formatEndpoint(endpoint)}: ${reasons.join(', ') || pending}`;
    });
    // A refused certificate says more than the closed port of the same name's other address.
    const setbacks = this.#servers.all.flatMap((each) => this.#setbacksAt(each).map(([, setback]) => setback));
    const telling = setbacks.find((each) => each.isCertificateFault) ?? setbacks.find((each) => each.failure.cause);
    const reason = `no server could be reached. ${outcomes.join('; ')}`;
    return { code: 'CONNECT_FAILED', reason, cause: telling?.failure.cause };
  }

  dial(order: Order): void {
    this.cancel();
    this.#order = order;
    // The servers may be back at any moment, and a long pause would sleep through the last chance to save a lease.
    const backOffMs = Math.min(order.maxDelayMs, Math.max(order.leftMs() / 4, LEAST_PAUSE_MS));
    const pauseMs = Math.max(backOffMs, this.#refusals > 0 ? REFUSAL_PAUSE_MS * 2 ** this.#refusals : 0);
    this.#timer = this.#host.setTimer(() => this.#tryNext(order), (pauseMs * (1 + this.#host.random())) / 2);
  }

  cancel(): void {
    this.#order = undefined;
    this.#timer?.cancel();
    this.#greeting?.drop('cancelled');
    this.#greeting = undefined;
  }

  #tryNext(order: Order): void {
    const { endpoint, address } = this.rota.next();
    this.#current = endpoint;
    if (address === undefined) this.#resolve(order, endpoint);
    else this.#attempt(order, endpoint, address);
  }

  #resolve(order: Order, endpoint: Endpoint): void {
    const fail = (reason: string, cause?: unknown): void => {
      this.#setbacks.delete(endpoint);
      this.#finish(order, endpoint, endpoint.host, failed(reason, cause));
    };
    this.#allowTime(order, (ms) => fail(`the name was not resolved within ${ms} ms`));
    this.#host.resolve(endpoint.host, (error, addresses) => {
      if (order !== this.#order) return;
      if (error || addresses.length === 0) fail(error?.message ?? 'the name has no address', error ?? undefined);
      else {
        const stillThere = this.#setbacksAt(endpoint).filter(([address]) => addresses.includes(address));
        this.#setbacks.set(endpoint, new Map(stillThere));
        this.rota.resolved(endpoint, addresses);
        this.#tryNext(order);
      }
    });
  }

  #attempt(order: Order, endpoint: Endpoint, address: string): void {
    const startedAt = this.#host.monotonic();
    const finish = (greeting: Greeting): void => {
      if (order !== this.#order) return;
      if (greeting.kind === 'established') this.#usualMs = this.#host.monotonic() - startedAt;
      this.#finish(order, endpoint, address, greeting);
    };
    const connect = ([settings, login]: [Settings, StartedLogin | undefined]): void => {
      if (order !== this.#order) return;
      try {
        const session = order.resume ?? this.#newSession;
        const connection = greet({ endpoint, address, settings, login, session, traits: this.#traits }, finish);
        this.#greeting = connection;
        this.#allowTime(order, (ms) => connection.drop(`no answer within ${ms} ms`));
      } catch (cause) {
        // Node checks some TLS options only when it makes a socket.
        const { failure } = failed(`no socket can be made with these options: ${(cause as Error).message}`, cause);
        finish({ kind: settings.functions.tls ? 'failed' : 'refused', failure });
      }
    };
    // The next address would wait for the same function, so this stage does not share the round's time.
    this.#allowTime(order, (ms) => finish(failed(`the credentials were not ready within ${ms} ms`)), 1);
    this.#prepare(endpoint).then(connect, (error: Error) => finish(failed(error.message, error.cause)));
  }

  async #prepare(endpoint: Endpoint): Promise<[Settings, StartedLogin | undefined]> {
    const settings = await credentialsFor(this.#settings, endpoint);
    return [settings, settings.sasl && (await startLogin(settings.sasl, endpoint))];
  }

  /**
   * Each stage of an attempt gets its address's share of a round. But it leaves time for more attempts: a balancer has one
   * address, and the next try may reach another server. Both the share and the least time grow after a failed round.
   */
  #allowTime(
    { rounds, roundMs, leftMs }: Order,
    expired: (timeoutMs: number) => void,
    shares = this.rota.addressCount,
  ): void {
    // On a link that was slow last time, a short first round would only renew the session, whose nodes block others.
    const baseMs = Math.max(roundMs / shares, 500);
    const shareMs = rounds > 0 || this.#usualMs > baseMs ? 2 * baseMs : baseMs;
    const leastMs = Math.max(LEAST_MS, 2 * this.#usualMs) * 2 ** rounds;
    const timeoutMs = Math.min(shareMs, Math.max(leftMs() / 3, leastMs));
    this.#timer?.cancel();
    this.#timer = setListeningTimer(this.#host, () => expired(Math.round(timeoutMs)), timeoutMs);
  }

  #finish(order: Order, endpoint: Endpoint, address: string, outcome: Greeting): void {
    this.#greeting = undefined;
    this.cancel();
    const greeting: Greeting =
      outcome.kind === 'refused' && this.#forgives(outcome) ? { kind: 'failed', failure: outcome.failure } : outcome;
    if (greeting.kind === 'established') {
      this.#setbacks.clear();
      this.#refusals = 0;
      this.#newSession = 'successor';
    } else if (greeting.kind === 'failed') {
      this.#setbacks.set(endpoint, new Map(this.#setbacksAt(endpoint)).set(address, greeting));
    }
    order.done(greeting);
  }

  /** Only for a client that has been let in before. A first login that is refused is most likely wrong. */
  #forgives({ excuse }: Greeting & { kind: 'refused' }): boolean {
    if (this.#newSession === 'first') return false;
    return excuse === 'renewable' || (excuse === 'race' && ++this.#refusals < MAX_REFUSALS);
  }

  #setbacksAt(endpoint: Endpoint): [string, Setback][] {
    return [...(this.#setbacks.get(endpoint) ?? [])];
  }
}

function failed(reason: string, cause?: unknown): Greeting & { kind: 'failed' } {
  return { kind: 'failed', failure: { code: 'CONNECT_FAILED', reason, cause } };
}
