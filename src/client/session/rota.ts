import { type Endpoint, formatEndpoint } from '../connect-string.js';
import type { Host } from './host.js';

/** One place to dial. Until its name is resolved, it stands for all the addresses of its endpoint. */
export interface Target {
  readonly endpoint: Endpoint;
  readonly address?: string;
}

/** The servers that the user gave, and those that the ensemble's configuration adds. */
export class ServerList {
  /** Shuffled, so that clients spread over the ensemble. */
  inTurn: readonly Endpoint[] = [];
  /** In the order given, for messages. */
  all: readonly Endpoint[] = [];
  readonly #host: Host;
  #given: readonly Endpoint[] = [];
  #learned: readonly Endpoint[] = [];

  constructor(host: Host, given: readonly Endpoint[]) {
    this.#host = host;
    this.give(given);
  }

  give(endpoints: readonly Endpoint[]): void {
    this.#given = endpoints;
    this.#merge();
  }

  learn(endpoints: readonly Endpoint[]): void {
    this.#learned = endpoints;
    this.#merge();
  }

  #merge(): void {
    const byName = new Map([...this.#given, ...this.#learned].map((each) => [formatEndpoint(each), each]));
    // What is known about a server is kept under its object, so one that stays listed keeps that.
    for (const known of this.all) if (byName.has(formatEndpoint(known))) byName.set(formatEndpoint(known), known);
    this.all = [...byName.values()];
    this.inTurn = shuffled(this.all, this.#host);
  }
}

/**
 * The order of attempts. A round tries each address of each server once, and resolves each name anew when its turn comes.
 * The address that failed just before the round comes last in it, whichever name it hides behind.
 */
export class Rota {
  readonly #servers: ServerList;
  readonly #host: Host;
  #round: Target[] = [];
  #latest: Target | undefined;
  #suspect: Target | undefined;
  readonly #addressCounts = new WeakMap<Endpoint, number>();

  constructor(servers: ServerList, host: Host) {
    this.#servers = servers;
    this.#host = host;
  }

  get isRoundOver(): boolean {
    return this.#round.length === 0;
  }

  /** As far as the names have been resolved. */
  get addressCount(): number {
    return this.#servers.all.reduce((sum, endpoint) => sum + (this.#addressCounts.get(endpoint) ?? 1), 0);
  }

  next(): Target {
    if (this.isRoundOver) this.startRound();
    this.#latest = this.#round.shift() as Target;
    return this.#latest;
  }

  startRound(): void {
    const { inTurn } = this.#servers;
    const latest = this.#latest && formatEndpoint(this.#latest.endpoint);
    const first = inTurn.findIndex((endpoint) => formatEndpoint(endpoint) === latest) + 1;
    this.#round = [...inTurn.slice(first), ...inTurn.slice(0, first)].map((endpoint) => ({ endpoint }));
    this.#suspect = this.#latest;
  }

  /** New servers wait for the next round. If each new list began one, none might end, and nothing would pause or expire. */
  skipUnlisted(): void {
    this.#round = this.#round.filter(({ endpoint }) => this.#servers.all.includes(endpoint));
  }

  /** The latest address has done nothing wrong, so it goes before a whole round. */
  stay(): void {
    this.startRound();
    if (this.#latest) this.#round.unshift(this.#latest);
  }

  resolved(endpoint: Endpoint, addresses: readonly string[]): void {
    const targets = shuffled([...new Set(addresses)], this.#host).map((address) => ({ endpoint, address }));
    const isSuspect = ({ address }: Target): boolean =>
      address === this.#suspect?.address && endpoint.port === this.#suspect?.endpoint.port;
    this.#round = [...targets.filter((target) => !isSuspect(target)), ...this.#round, ...targets.filter(isSuspect)];
    this.#addressCounts.set(endpoint, targets.length);
  }
}

function shuffled<Item>(items: readonly Item[], host: Host): Item[] {
  const result: Item[] = [];
  for (const item of items) result.splice(Math.floor(host.random() * (result.length + 1)), 0, item);
  return result;
}
