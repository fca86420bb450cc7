import { ignore } from '../../client/callbacks.js';
import { type Link, type LinkObserver, oncePerLink } from '../../client/link.js';

/** One or two lost requests may be the network's doing. */
const MAX_HANG_UPS = 3;

/**
 * Learns whether a client's servers can make container nodes. One that cannot may just hang up, as ClickHouse Keeper
 * does, and a recipe would then send the same request on every new connection for ever.
 */
export class ContainerSupport implements LinkObserver {
  readonly connected = ignore;
  readonly expired = ignore;
  readonly closed = ignore;
  readonly #link: Link;
  /** Counts hang-ups until there is a verdict, which is final. */
  #state: number | 'supported' | 'unsupported' = 0;

  static readonly of = oncePerLink((link) => new ContainerSupport(link));

  private constructor(link: Link) {
    this.#link = link;
  }

  get isRuledOut(): boolean {
    return this.#state === 'unsupported';
  }

  sent(): void {
    if (typeof this.#state === 'number' && this.#link.isConnected) this.#link.observe(this);
  }

  /** Undefined for an answer that does not tell. */
  answered(isSupported: boolean | undefined): void {
    if (typeof this.#state !== 'number') return;
    this.#link.unobserve(this);
    if (isSupported !== undefined) this.#state = isSupported ? 'supported' : 'unsupported';
  }

  disconnected(): void {
    this.#link.unobserve(this);
    if (typeof this.#state === 'number' && ++this.#state >= MAX_HANG_UPS) this.#state = 'unsupported';
  }
}
