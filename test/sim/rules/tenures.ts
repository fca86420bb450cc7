// Records who holds what, for the soak's checker. It asks every holder at the moments that matter: when another is
// granted, and when its node goes. So an overlap of any length is seen, also in a process that is paused.
import type { Grant, ZooKeeper } from '../../../src/index.js';
import { closeSession, setData } from '../../../src/protocol/operations.js';
import type { Arrival, Hold } from '../../soak/history.js';
import {
  type Change,
  EventType,
  type Outcome,
  parentOf,
  type Session,
  type Transaction,
  type Write,
} from '../model/tree.js';
import { type Client, T, type World } from '../world.js';
import { watchMargin } from './margin.js';

export type HoldFacts = Omit<Hold, 'from' | 'until' | 'isLost'>;

/** One grant. A MultiLock's has a hold on each of its locks. */
export interface Tenure {
  readonly holds: Hold[];
  /** Neither is there for a contender of another library. */
  readonly client?: Client;
  readonly grant?: Grant;
  /** Its work listens to the grant's signal, and has not heard it. */
  isUnwarned: boolean;
  /** Its work has ended. */
  isOver: boolean;
}

export interface Unreleased {
  readonly id: string;
  readonly client: Client;
  readonly zk: ZooKeeper;
  readonly paths: readonly string[];
  readonly token: bigint;
  /** It is the grant of a `withLock` or `run` callback. */
  readonly hasCallback: boolean;
}

/** A node that someone other than its session has deleted. */
interface Taken {
  readonly path: string;
  readonly token: bigint;
  readonly session: Session | null;
  readonly identity: string | undefined;
  readonly at: number;
  readonly wasBehind: boolean;
  /** Not by a client under test. */
  readonly isOutside: boolean;
  /** By a client that meant its own node of that name, which had been taken from it. */
  readonly isMistaken: boolean;
  /** When each client first read that it is gone. */
  readonly heardAt: Map<string, number>;
}

/** By then a holder on a healthy network has heard of a delete. */
const NEWS_MS = 100;
const HARMLESS_TO_NEWS = [
  'node-written',
  'node-deleted',
  'node-revoked',
  'directory-deleted',
  'delete-refused',
  'throttled',
];

export class Tenures {
  readonly #world: World;
  readonly #current = new Set<Tenure>();
  /** The first node of each identity in each directory. */
  readonly #places = new Map<string, Omit<Arrival, 'isForfeit'>[]>();
  /** When the newest connection began on which each session has had a write applied. */
  readonly #newestWriter = new Map<Session, number>();
  /** The nodes that a session's own request has deleted, and those that were taken from it. */
  readonly #givenUp = new Set<string>();
  readonly #taken: Taken[] = [];
  /** The grants, lost ones too, whose callers have not released them. */
  readonly unreleased = new Set<Unreleased>();
  /** The callers that may take a node over from another session, each as its client's name and its identity. */
  readonly reclaimers = new Set<string>();
  /** The nodes that their own client has heard to be gone. */
  readonly #mourned = new Set<string>();
  /** What each node held when it was made. */
  readonly #identities = new Map<Change['node'], string>();
  readonly #holdsById = new Map<string, Hold>();

  constructor(world: World) {
    this.#world = world;
    world.ensemble.commitListeners.add((transaction, outcome) => this.#committed(transaction, outcome));
  }

  /** The nodes that were made for an identity, in order. */
  placesOf(identity: string): Omit<Arrival, 'isForfeit'>[] {
    return this.#places.get(identity) ?? [];
  }

  /** Undefined if the grant was lost before its caller could look. */
  begin(facts: HoldFacts[], client?: Client, grant?: Grant, isReentry = false): Tenure | undefined {
    const { clock, history, ensemble } = this.#world;
    const from = clock.read();
    if (grant && !grant.held) return undefined;
    for (const other of this.#current) this.isHeld(other);
    const holds = facts.map((fact) => Object.assign(fact, { from, until: from, isLost: false }));
    for (const hold of holds) {
      const { id, path, token, session } = hold;
      history.holds.push(hold);
      this.#holdsById.set(id, hold);
      if (this.#mourned.has(`${hold.worker} ${path} ${token}`))
        this.#world.fail('deaf', `${id} was granted a node that its client had heard to be gone`);
      if (!grant || ensemble.truth.nodes.get(path)?.stat.czxid === token) continue;
      const taken = this.#taken.find((node) => node.path === path && node.token === token);
      if (!taken) this.#world.fail('unguarded', `${id} of session ${session} was granted, but ${path} is gone`);
      else if (taken.wasBehind && !hold.isReader && !path.includes('/leases/'))
        this.#world.fail('unconfirmed', `${id} was granted ${path}, which was deleted before its turn had come`);
    }
    const tenure = { holds, client, grant, isUnwarned: false, isOver: false };
    this.#current.add(tenure);
    watchMargin(this.#world, tenure, isReentry, () => this.isHeld(tenure));
    if (client) client.mostHeldBytes = Math.max(client.mostHeldBytes, this.#heldBytes(client));
    return tenure;
  }

  /** As the ephemeral budget counts them. */
  #heldBytes(client: Client): number {
    const holds = [...this.#current].flatMap((tenure) => (tenure.client === client ? tenure.holds : []));
    return holds.reduce((bytes, { path }) => bytes + 4 + path.length, 0);
  }

  /** Reads `held`, and records the answer. */
  isHeld(tenure: Tenure): boolean {
    const at = this.#world.clock.read();
    const held = tenure.grant?.held ?? true;
    for (const hold of tenure.holds) {
      if (held) hold.until = at;
      else hold.isLost = true;
    }
    if (!held) this.#current.delete(tenure);
    return held;
  }

  /** Before the release. */
  end(tenure: Tenure): void {
    this.isHeld(tenure);
    tenure.isOver = true;
    this.#current.delete(tenure);
  }

  deletionRead(client: Client, path: string, token: bigint, sentAt: number): void {
    // A wiped ensemble gives out the same zxids again, so news from before the wipe is of another node.
    if (this.#world.history.wipes.some((at) => sentAt < at)) return;
    this.#mourned.add(`${client.index} ${path} ${token}`);
    const heardAt = this.takenOf({ path, token })?.heardAt;
    if (heardAt && !heardAt.has(client.name)) heardAt.set(client.name, this.#world.clock.now);
    // A read that is to be repeated has set no watch as far as the client knows. The repeat tells it, as `#checkTold` sees.
    if (this.#world.history.faults.some(({ kind, worker }) => kind === 'throttled' && worker === client.index)) return;
    for (const tenure of this.#current) {
      const hold = tenure.holds.find((each) => each.path === path && each.token === token);
      if (hold && tenure.client === client && this.isHeld(tenure))
        this.#world.fail('deaf', `${hold.id} is held, though its client has heard that ${path} is gone`);
    }
  }

  /** A close aborts the grants at once. */
  closed(client: Client): void {
    for (const tenure of this.#current) {
      if (tenure.client === client && this.isHeld(tenure))
        this.#world.fail('warning', `${tenure.holds[0]?.id} is held, though its client is closing`);
    }
  }

  /** How someone else deleted its node, if anyone did. */
  takenOf({ path, token }: Pick<Hold, 'path' | 'token'>): Taken | undefined {
    return this.#taken.find((node) => node.path === path && node.token === token);
  }

  killed(client: Client): void {
    for (const tenure of this.#current) if (tenure.client === client) this.#current.delete(tenure);
  }

  wiped(): void {
    for (const tenure of this.#current) {
      if (this.isHeld(tenure)) this.#world.fail('lease', `${tenure.holds[0]?.id} is held after T without a server`);
    }
    this.unreleased.clear();
    this.#givenUp.clear();
    this.#mourned.clear();
    this.#places.clear();
    this.#holdsById.clear();
  }

  #committed(transaction: Transaction, { changes }: Outcome): void {
    const { write } = transaction;
    // A create that is applied behind a later connection's write may have been searched for in vain. It is then a stray.
    const isLate = (write.openedAt ?? Infinity) < (this.#newestWriter.get(write.session) ?? 0);
    if (!isLate && write.openedAt) this.#newestWriter.set(write.session, write.openedAt);
    if (changes[0]?.type === EventType.CREATED) this.#checkBudget(write.session);
    const isReclaim = changes.some(
      (change) =>
        change.type === EventType.DELETED &&
        (this.#mayReclaim(write, this.#identities.get(change.node)) || this.#isCrossedReclaim(change, write)),
    );
    for (const change of changes) {
      const { type, path, node } = change;
      if (type === EventType.DATA_CHANGED && write.opcode === setData.opcode) this.#checkWrite(change, write);
      else if (type === EventType.DELETED && node.owner) this.#deleted(change, transaction, isReclaim);
      else if (type === EventType.CREATED && node.owner && node.data) {
        const identity = node.data.toString();
        this.#identities.set(node, identity);
        if (!isLate) this.#places.set(identity, [...this.placesOf(identity), { path, token: node.stat.czxid }]);
      }
    }
  }

  #mayReclaim({ session }: Write, identity: string | undefined): boolean {
    return this.reclaimers.has(`${session.name} ${identity}`);
  }

  /** The documented gap: it deletes the marker of a node that it could reclaim, and had not heard of an outside delete. */
  #isCrossedReclaim({ path, node }: Change, write: Write): boolean {
    const taken = this.#taken.findLast((each) => each.session === node.owner && path.startsWith(`${each.path}.owner-`));
    if (!taken?.isOutside || taken.token !== node.stat.czxid || !this.#mayReclaim(write, taken.identity)) return false;
    return (write.sentAt ?? Infinity) <= (taken.heardAt.get(write.session.name) ?? Infinity);
  }

  #deleted({ path, node }: Change, { write }: Transaction, isReclaim: boolean): void {
    const world = this.#world;
    const token = node.stat.czxid;
    const isTrespass = write.session !== node.owner && !write.isOutside;
    // ZooKeeper cannot tie a delete to the node's creator, so one that crosses an outside delete may hit the next node.
    const isCrossing = isTrespass && (isReclaim || this.#wasTakenFrom(write.session, path));
    const victim = isCrossing && world.clients.find(({ name }) => name === node.owner?.name);
    if (victim) victim.isDisturbed = true;
    if (isTrespass && !isCrossing) {
      world.fail('trespass', `${write.session.name} deleted ${path}, which is a node of ${node.owner?.name}`);
    } else if (write.isOutside || isCrossing) {
      const at = world.clock.now;
      this.#taken.push({
        path,
        token,
        session: node.owner,
        identity: this.#identities.get(node),
        at,
        wasBehind: this.#hasRivalAhead(path, node),
        isOutside: write.isOutside,
        isMistaken: isCrossing && !isReclaim,
        heardAt: new Map(),
      });
      const isSlow = world.hasStruck('throttled') || world.theme.crowd !== undefined;
      world.clock.after(isSlow ? T / 8 : NEWS_MS, () => this.#checkTold(path, token, world.clock.now - at));
      if (write.session !== node.owner || write.opcode === closeSession.opcode) {
        world.history.evictions.push({ victim: { path, token }, from: at, until: at });
      }
    } else {
      if (write.opcode !== closeSession.opcode) this.#checkGivenUp(path, token, write.session);
      else if (!write.isExpiry) this.#checkDrained(path, token);
      for (const tenure of this.#current) {
        if (tenure.holds.some((hold) => hold.path === path && hold.token === token)) this.#checkUnguarded(tenure, path);
      }
    }
  }

  /** Another session has an earlier node in the same queue. */
  #hasRivalAhead(path: string, { owner, stat }: Change['node']): boolean {
    const { nodes } = this.#world.ensemble.truth;
    const directory = parentOf(path);
    const keyOf = (name: string): string | undefined => /^(k|k_b)_\d{10}$/.exec(name)?.[1];
    const key = keyOf(path.slice(directory.length + 1));
    return (
      /\d{10}$/.test(path) &&
      directory.includes('/locks/') &&
      [...(nodes.get(directory)?.children ?? [])].some((name) => {
        const other = nodes.get(`${directory}/${name}`);
        return other?.owner && other.owner !== owner && other.stat.czxid < stat.czxid && keyOf(name) === key;
      })
    );
  }

  /** A lost grant keeps its node until it is released. */
  #checkGivenUp(path: string, token: bigint, session: Session): void {
    this.#givenUp.add(`${path} ${token}`);
    if (this.#wasTakenFrom(session, path)) return;
    for (const grant of this.unreleased) {
      if (grant.token === token && grant.paths.includes(path))
        this.#world.fail('unreleased', `${session.name} deleted ${path}, which ${grant.id} had not released`);
    }
  }

  /** A close gives a running callback a tenth of T. */
  #checkDrained(path: string, token: bigint): void {
    for (const { id, client, zk, paths, hasCallback, token: own } of this.unreleased) {
      const sinceMs = this.#world.clock.now - (client.closed.get(zk) ?? -Infinity);
      if (hasCallback && own === token && paths.includes(path) && sinceMs < 0.096 * T)
        this.#world.fail('drain', `${path} went ${sinceMs.toFixed(1)} ms after the close, with ${id} still at work`);
    }
  }

  /** Where nothing else is wrong, a holder's own watch tells it of an outside delete. */
  #checkTold(path: string, token: bigint, afterMs: number): void {
    const { history, theme } = this.#world;
    if (theme.isDistant || !history.faults.every(({ kind }) => HARMLESS_TO_NEWS.includes(kind))) return;
    if (afterMs < T / 9 && this.#world.hasStruck('throttled')) return;
    for (const tenure of this.#current) {
      const hold = tenure.holds.find((each) => each.path === path && each.token === token);
      if (hold && tenure.grant && this.isHeld(tenure))
        this.#world.fail('deaf', `${hold.id} is still held, ${afterMs.toFixed(0)} ms after ${path} was deleted`);
    }
  }

  #wasTakenFrom(session: Session, path: string): boolean {
    return this.#taken.some((own) => own.path === path && own.session === session);
  }

  /** The session's end would be one transaction of this size. */
  #checkBudget(session: Session): void {
    const world = this.#world;
    const budget = world.clients.find(({ name }) => name === session.name)?.options.maxEphemeralBytes;
    if (budget === undefined) return;
    let bytes = 0;
    for (const path of world.ensemble.truth.sessions.get(session) ?? []) bytes += 4 + path.length;
    // No count can show a create that arrives late, so its nodes are over the budget until they are removed.
    const { route } = world.clients.find(({ name }) => name === session.name)?.machine ?? {};
    if (bytes > budget && !(route?.hasLostCreate && world.mayHaveLateNodes))
      world.fail('budget', `the paths of ${session.name} take ${bytes} bytes, and its budget is ${budget}`);
  }

  /** From now on anyone may be granted, whether or not anyone waits. */
  #checkUnguarded(tenure: Tenure, path: string): void {
    const world = this.#world;
    const { client, holds, isUnwarned } = tenure;
    if (!client) return;
    if (this.isHeld(tenure)) world.fail('unguarded', `${holds[0]?.id} is still held, but ${path} is gone`);
    else if (isUnwarned && client.machine.loop.pausedUntil < world.clock.now - T / 10) {
      world.fail('warning', `${path} is gone, and the signal of ${holds[0]?.id} had not aborted`);
    }
  }

  /** A holder writes its id and does not wait. The release must not pass that write. */
  #checkWrite({ path, node }: Change, { session, isOutside }: Write): void {
    if (node.owner && node.owner !== session && !isOutside && !this.#wasTakenFrom(session, path)) {
      this.#world.fail('trespass', `${session.name} wrote to ${path}, which is a node of ${node.owner.name}`);
    }
    const hold = node.data && node.data.length < 32 ? this.#holdsById.get(node.data.toString()) : undefined;
    if (hold?.session !== session.id || !this.#givenUp.has(`${hold.path} ${hold.token}`)) return;
    if (this.#world.mayPassLateWrites) return;
    this.#world.fail('overtaken', `the release of ${hold.id} passed a write that was called before it`);
  }
}
