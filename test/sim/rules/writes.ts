// What became of each write that a caller made. Its data is its name, so the committed log shows when it was applied.
import { EventType, type Outcome, type Transaction } from '../model/tree.js';
import { type Client, codeOf, type World } from '../world.js';

const PREFIX = 'write ';
/** These say of a plain write that it was not run. */
const REFUSALS = ['CONNECT_FAILED', 'THROTTLED', 'SESSION_EXPIRED'];

export interface Intent {
  readonly who: string;
  readonly client: Client;
}

export interface Tracked extends Intent {
  readonly data: string;
  readonly order: number;
  isApplied: boolean;
  refusal?: string;
}

export class Writes {
  readonly #world: World;
  readonly #byData = new Map<string, Tracked>();
  /** The latest write of each client to have been applied. */
  readonly #latest = new Map<Client, Tracked>();

  constructor(world: World) {
    this.#world = world;
    world.ensemble.commitListeners.add((transaction, outcome) => this.#committed(transaction, outcome));
  }

  /** Before the call, which must write the returned `data`. */
  track(intent: Intent): Tracked {
    const order = this.#byData.size;
    const write = { ...intent, data: `${PREFIX}${order}`, order, isApplied: false };
    this.#byData.set(write.data, write);
    this.#world.clock.note?.(intent.who, `calls ${write.data}`);
    return write;
  }

  resolved(write: Tracked): void {
    this.#world.clock.note?.(write.who, `${write.data} has resolved`);
    if (!write.isApplied) this.#fail('once', write, 'resolved, and was not applied');
  }

  rejected(write: Tracked, error: unknown): void {
    this.#world.clock.note?.(write.who, `${write.data} has failed: ${error}`);
    if (!REFUSALS.includes(codeOf(error))) return;
    write.refusal = codeOf(error);
    if (write.isApplied) this.#fail('refused', write, `was applied, and then failed with ${write.refusal}`);
  }

  #committed(_: Transaction, { changes }: Outcome): void {
    for (const { type, node } of changes) {
      if (type === EventType.DELETED || !node.data || node.data.length > 16) continue;
      const write = this.#byData.get(node.data.toString());
      if (write) this.#applied(write);
    }
  }

  #applied(write: Tracked): void {
    if (write.isApplied) this.#fail('once', write, 'was applied twice');
    if (write.refusal) this.#fail('refused', write, `was applied after it had failed with ${write.refusal}`);
    write.isApplied = true;
    const latest = this.#latest.get(write.client);
    if (!latest || latest.order < write.order) this.#latest.set(write.client, write);
    else if (!this.#world.mayPassLateWrites && !this.#world.hasStruck('closed'))
      this.#fail('overtaken', write, `was applied after ${latest.data}, which was called later`);
  }

  #fail(rule: string, { data, who }: Tracked, what: string): void {
    this.#world.fail(rule, `${data} of ${who} ${what}`);
  }
}
