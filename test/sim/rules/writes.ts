// What became of each write that a caller made. Its data is its name, so the committed log shows when it was applied.
import type { Hold } from '../../soak/history.js';
import { type Change, EventType, type Outcome, type Transaction, type Write } from '../model/tree.js';
import { RECEIPTS } from '../roots.js';
import { type Client, codeOf, type World } from '../world.js';
import type { Tenures } from './tenures.js';

/** The most that a healthy server is behind the leader. */
const LAG_MS = 5;
const PREFIX = 'write ';
/** These say of a plain write that it was not run. */
const REFUSALS = ['CONNECT_FAILED', 'THROTTLED', 'SESSION_EXPIRED'];
/** Only these leave the outcome of a commit open, beside the caller's own abort, which has no code. */
const DOUBTS = ['CONNECTION_LOSS', 'CLOSED', 'undefined'];

export interface Intent {
  readonly who: string;
  readonly client: Client;
  readonly isCommit?: boolean;
  /** The only session in which it may be applied. */
  readonly session?: bigint | undefined;
  /** The holds of the grant on which it is made. */
  readonly fence?: readonly Hold[] | undefined;
  /** When that grant's `release` was called, or Infinity. */
  readonly releasedAt?: () => number;
}

export interface Tracked extends Intent {
  readonly data: string;
  readonly order: number;
  /** How many expiries its client had heard of at the call. */
  readonly expiries: number;
  readonly calledAt: number;
  isApplied: boolean;
  refusal?: string;
  /** For an update: what its `change` was last shown. */
  saw?: string;
}

export class Writes {
  readonly #world: World;
  readonly #tenures: Tenures;
  readonly #byData = new Map<string, Tracked>();
  /** The latest plain write of each client to have been applied. */
  readonly #latest = new Map<Client, Tracked>();
  /** By lock: the latest holder to have written under it. */
  readonly #writers = new Map<string, Hold>();
  /** By path. */
  readonly #values = new Map<string, string>();
  /** The clients of which someone else has deleted a receipt. */
  readonly #robbed = new Set<string | undefined>();

  constructor(world: World, tenures: Tenures) {
    this.#world = world;
    this.#tenures = tenures;
    world.ensemble.commitListeners.add((transaction, outcome) => this.#committed(transaction, outcome));
  }

  /** Before the call, which must write the returned `data`, or have `applied` called for it. */
  track(intent: Intent): Tracked {
    const order = this.#byData.size;
    const write = {
      ...intent,
      data: `${PREFIX}${order}`,
      order,
      expiries: intent.client.expiries,
      calledAt: this.#world.clock.now,
      isApplied: false,
    };
    this.#byData.set(write.data, write);
    this.#world.clock.note?.(intent.who, `calls ${write.data}${intent.isCommit ? ', a commit' : ''}`);
    return write;
  }

  resolved(write: Tracked): void {
    this.#world.clock.note?.(write.who, `${write.data} has resolved`);
    if (!write.isApplied) this.#fail('once', write, 'resolved, and was not applied');
  }

  rejected(write: Tracked, error: unknown): void {
    const { client, isCommit, expiries } = write;
    const code = codeOf(error);
    this.#world.clock.note?.(write.who, `${write.data} has failed: ${error}`);
    if (isCommit ? !DOUBTS.includes(code) : REFUSALS.includes(code)) this.refused(write, `failed with ${code}`);
    // The client tells of an expiry from a microtask, which may come after this one.
    else if (isCommit && code === 'CONNECTION_LOSS') {
      this.#world.later(0, () => {
        if (client.expiries === expiries && !this.#robbed.has(client.name))
          this.#fail('undecided', write, `failed with ${error}, though its session and its receipt lived`);
      });
    }
  }

  /** Its caller has been given to understand that it is not applied, and never will be. */
  refused(write: Tracked, how: string): void {
    write.refusal = how;
    if (write.isApplied) this.#fail('refused', write, `was applied, and then ${how}`);
  }

  applied(write: Tracked, { session, openedAt = 0 }: Write): void {
    if (write.isApplied) this.#fail('once', write, 'was applied twice');
    if (write.refusal) this.#fail('refused', write, `was applied, though it had ${write.refusal}`);
    if (session.id !== (write.session ?? session.id)) this.#fail('bound', write, 'was applied in a later session');
    if (openedAt > (write.releasedAt?.() ?? Infinity)) this.#fail('fenced', write, 'was sent again after its release');
    write.isApplied = true;
    for (const hold of write.fence ?? []) this.#checkFence(write, hold);
    if (!write.isCommit) this.#checkOrder(write);
  }

  #committed({ write: request }: Transaction, { changes }: Outcome): void {
    for (const change of changes) {
      const { type, node, path } = change;
      if (request.isOutside && path.includes(RECEIPTS)) this.#robbed.add(node.owner?.name);
      if (type === EventType.DELETED || !node.data || node.data.length > 16) continue;
      const write = this.#byData.get(node.data.toString());
      if (!write) continue;
      this.applied(write, request);
      if (write.saw !== undefined) this.#checkUpdate(write, change);
    }
  }

  #checkUpdate(write: Tracked, { type, path }: Change): void {
    const before = type === EventType.CREATED ? 'nothing' : this.#values.get(path);
    if (write.saw !== before) this.#fail('lost-update', write, `was made from ${write.saw}, and replaced ${before}`);
    this.#values.set(path, write.data);
  }

  #checkFence(write: Tracked, hold: Hold): void {
    const world = this.#world;
    const { path, token, lock } = hold;
    // The documented gap: a name is taken away and comes round again between the confirmation and the attempt.
    const unseenSince = write.calledAt - LAG_MS;
    const mayHaveLagged = world.ensemble.servers.some(
      ({ heldUntil }) => Math.max(heldUntil.down, heldUntil.all) > Math.max(unseenSince, 0),
    );
    const taken = this.#tenures.takenOf(hold);
    const takenAt = taken?.at ?? Number.NaN;
    const isInGap = takenAt > (mayHaveLagged ? 0 : unseenSince) && world.ensemble.truth.nodes.has(path);
    if (isInGap && /\/k(_b)?_\d{10}$/.test(path)) return;
    // An outside delete leaves an OwnerLock's marker standing, as does a release that crosses one. A reclaim is no excuse.
    const hasMarker = (each: string): boolean =>
      each.startsWith(`${path}.owner-`) && world.ensemble.truth.nodes.get(each)?.stat.czxid === token;
    const leftMarker = taken?.isOutside || taken?.isMistaken;
    if (isInGap && leftMarker && [...world.ensemble.truth.nodes.keys()].some(hasMarker)) return;
    if (world.ensemble.truth.nodes.get(path)?.stat.czxid !== token) this.#fail('fenced', write, `outlived ${path}`);
    const last = this.#writers.get(lock);
    if (!last || last.from <= hold.from) this.#writers.set(lock, hold);
    else if (last.token === token && last.path === path && last.owner !== hold.owner)
      this.#fail('fenced', write, `was applied after a write of ${last.id}, the next holder`);
  }

  #checkOrder(write: Tracked): void {
    const latest = this.#latest.get(write.client);
    if (!latest || latest.order < write.order) this.#latest.set(write.client, write);
    // Two sessions of one process have no order.
    else if (!this.#world.mayPassLateWrites && write.client.closed.size + write.client.expiries === 0)
      this.#fail('overtaken', write, `was applied after ${latest.data}, which was called later`);
  }

  #fail(rule: string, { data, who }: Tracked, what: string): void {
    this.#world.fail(rule, `${data} of ${who} ${what}`);
  }
}
