import { ignore, onAbort } from '../../client/callbacks.js';
import { CLOSED, type Failure, nameAwaiter, toError, type ZooKeeperError } from '../../client/errors.js';
import { boundWatch, type Link, type LinkObserver, type Recallable, type Sending } from '../../client/link.js';
import { nameOf, parentOf } from '../../client/paths.js';
import type { Watch } from '../../client/watches/table.js';
import { entry, type MultiEntry, multi } from '../../protocol/multi.js';
import { create, create2, getChildren2, getData, type Operation, setData } from '../../protocol/operations.js';
import { type Acl, ANY_VERSION, CreateMode } from '../../protocol/records.js';
import { isLookingOutFor, lookOutForLateCreate, suspectLateWrite } from '../nodes/late-creates.js';
import { noteLateWrite, stepsPastLateWrites } from '../nodes/late-versions.js';
import { makeDirectory } from '../nodes/make-directory.js';
import { NOT_EPHEMERAL } from '../nodes/node-watch.js';
import { Remover } from '../nodes/remover.js';
import { sendRevocably } from '../nodes/revocable-write.js';
import { PerLink } from '../per-link.js';

/** What one call wants the node to be. */
interface Wish {
  readonly data: Uint8Array | null;
  readonly acl: readonly Acl[];
  readonly isOneAttempt: boolean;
  settle(outcome?: { reason: unknown }): void;
}

/** Every write leads back to `unknown`, so each one is chosen from a read that has just been answered. */
type State =
  | { kind: 'unknown' | 'missing' | 'theirs' | 'asking' | 'resting' }
  | { kind: 'creating'; sending: Sending }
  | { kind: 'ours'; version: number }
  /** A write to a node that was ours when last read. */
  | { kind: 'writing'; version: number; sending: Recallable }
  /** The node, if there is one, is the remover's. */
  | { kind: 'removing' };

const THEIRS: Failure = {
  code: 'NODE_EXISTS',
  reason: 'another session has a node at this path; it is taken over once that node has gone',
};
const NOT_IN_TIME: Failure = { code: 'OPERATION_TIMEOUT', reason: 'the server did not answer within timeoutMs' };
const UNKNOWN: State = { kind: 'unknown' };
const NO_DATA = new Uint8Array();
const keepers = new PerLink<NodeKeeper>();

/** Brings one path in line with what its registration wants. It lasts until a node that nobody wants is gone. */
export class NodeKeeper implements LinkObserver {
  error: ZooKeeperError | null = null;
  /** The latest read on this connection showed the node to be ours, and its watch has not fired. */
  isRegistered = false;
  readonly #link: Link;
  readonly #path: string;
  readonly #name: string;
  readonly #watch: Watch;
  #state: State = UNKNOWN;
  /** The calls that wait, oldest first. The newest is the one to write. */
  #pending: Wish[] = [];
  /** The latest wish that came true. The node goes back to it if a later one fails. */
  #fulfilled: Wish | null = null;
  /** What the node holds if it is ours, or null if that is not known. */
  #stored: Wish | null = null;
  /** The ACL that the node has if it is ours, or null if this keeper did not make it. */
  #storedAcl: readonly Acl[] | null = null;
  /** The call of `drop` that waits for the node to be given to the remover. */
  #dropped: ((refusal?: Failure) => void) | undefined;
  /** Set while a create has gone unanswered, and no read has followed. */
  #mayCreateBeLate: (() => boolean) | undefined;

  static of(link: Link, path: string): NodeKeeper {
    return NodeKeeper.find(link, path) ?? new NodeKeeper(link, path);
  }

  static find(link: Link, path: string): NodeKeeper | undefined {
    return keepers.get(link, path);
  }

  private constructor(link: Link, path: string) {
    this.#link = link;
    this.#path = path;
    this.#name = nameOf(path);
    this.#watch = boundWatch('children', path, () => {
      this.isRegistered = false;
      // A write that was meant for the old node must not meet the next one.
      if (this.#state.kind === 'writing' && this.#state.sending.recall()) this.#enter(UNKNOWN);
      else this.#lookAgain();
    });
    keepers.add(link, path, this);
  }

  get isWanted(): boolean {
    return this.#wish !== null;
  }

  /** With a `timeoutMs` of zero, it waits for the server but not for another session's node. */
  keep(
    data: Uint8Array | null,
    acl: readonly Acl[],
    signal: AbortSignal | undefined,
    timeoutMs = Infinity,
  ): Promise<void> {
    const link = this.#link;
    return new Promise<void>((resolve, reject) => {
      const settle: Wish['settle'] = (outcome) => {
        stopListening();
        timer?.cancel();
        if (outcome) reject(outcome.reason);
        else resolve();
      };
      const wish = { data, acl, isOneAttempt: timeoutMs === 0, settle };
      const withdraw = (reason: unknown): void => {
        this.#reject(wish, reason);
        this.#lookAgain();
      };
      const timeOut = (): void =>
        withdraw(link.isConnected ? (this.error ?? this.#errorOf(NOT_IN_TIME)) : this.#errorOf(link.whyNotConnected()));
      const stopListening = signal ? onAbort(signal, () => withdraw(signal.reason)) : ignore;
      const timer = timeoutMs === Infinity ? undefined : link.host.setTimer(timeOut, timeoutMs || link.timeoutMs);
      this.#pending.push(wish);
      this.#lookAgain();
    }).catch(nameAwaiter(signal));
  }

  drop(): Promise<void> {
    this.#abandon({ ...CLOSED, reason: 'the registration is closed' });
    if (!this.#link.isConnected) return Promise.resolve();
    return new Promise((resolve, reject) => {
      this.#dropped = (refusal): void => (refusal ? reject(this.#errorOf(refusal)) : resolve());
      this.#lookAgain();
    });
  }

  connected(): void {
    this.#lookAgain();
  }

  disconnected(): void {
    const state = this.#state;
    if (state.kind === 'writing') noteLateWrite(this.#link, { path: this.#path, version: state.version });
    if (state.kind === 'creating' && state.sending.isOut) this.#mayCreateBeLate = suspectLateWrite(this.#link);
    if (state.kind !== 'removing') this.#state = UNKNOWN;
    this.isRegistered = false;
    this.#takeDrop()?.();
  }

  /** The next read compares the node's owner with the new session. */
  expired(): void {
    this.#mayCreateBeLate = undefined;
  }

  closed(failure: Failure): void {
    this.isRegistered = false;
    this.#abandon(failure);
    this.#takeDrop()?.();
  }

  get #wish(): Wish | null {
    return this.#pending.at(-1) ?? this.#fulfilled;
  }

  /** After a stall, news of the node may lie unread in the socket. So a call never writes on an earlier read. */
  #lookAgain(): void {
    const { kind } = this.#state;
    if (kind !== 'asking' && kind !== 'creating' && kind !== 'writing' && kind !== 'removing') this.#enter(UNKNOWN);
  }

  #enter(state: State): void {
    this.#state = state;
    if (!this.#link.isConnected) return;
    const wish = this.#wish;
    // By the reply, it is known whether the create made a node, and whether this connection has two hops.
    if (this.#mayCreateBeLate) this.#read();
    // Another ACL means that the node is left from an earlier registration.
    else if (!wish || this.#dropped || (state.kind === 'ours' && wish.acl !== (this.#storedAcl ?? wish.acl)))
      this.#remove();
    else if (state.kind === 'unknown') this.#read();
    else if (state.kind === 'missing') this.#create(wish);
    else if (state.kind === 'ours') this.#tend(wish, state.version);
    else {
      this.error = this.#errorOf(THEIRS);
      if (wish.isOneAttempt && wish !== this.#fulfilled) this.#refused(wish, THEIRS, this.#path);
    }
  }

  #tend(wish: Wish, version: number): void {
    this.error = null;
    for (const met of this.#pending.splice(0, this.#pending.indexOf(this.#stored as Wish) + 1)) {
      this.#fulfilled = met;
      met.settle();
    }
    if (this.#stored !== wish) this.#write(wish, version);
  }

  /** An ephemeral node has no children, so this reply is a Stat of fixed size, and its watch fires only on a delete. */
  #read(): void {
    this.#state = { kind: 'asking' };
    if (isLookingOutFor(this.#link, parentOf(this.#path), this.#name)) this.#checkData();
    this.#link.send(
      getChildren2,
      { path: this.#path, watch: true },
      (failure, node) => {
        this.isRegistered = !failure && node.stat.ephemeralOwner === this.#link.sessionId;
        if (!this.isRegistered && this.#mayCreateBeLate?.()) this.#lookOutForCreate();
        this.#mayCreateBeLate = undefined;
        if (failure?.code === 'NO_NODE') this.#enter({ kind: 'missing' });
        else if (failure) this.#obstructed(failure.code === 'PROTOCOL_ERROR' ? NOT_EPHEMERAL : failure);
        else if (node.stat.ephemeralOwner === 0n) this.#obstructed(NOT_EPHEMERAL);
        else this.#enter(this.isRegistered ? { kind: 'ours', version: node.stat.version } : { kind: 'theirs' });
      },
      this.#watch,
    );
  }

  /** A node of this session may be from an earlier create, which has arrived late with the data of its time. */
  #checkData(): void {
    this.#link.send(getData, { path: this.#path, watch: false }, (failure, node) => {
      const isOther = failure
        ? failure.code === 'NO_NODE'
        : Buffer.compare(node.data ?? NO_DATA, this.#stored?.data ?? NO_DATA) !== 0;
      if (isOther) this.#stored = null;
    });
  }

  /** Parents are persistent, because another library's watch on one would not outlast a sweep. */
  #create(wish: Wish): void {
    const [link, path] = [this.#link, this.#path];
    // Noted before the reply, which may be lost.
    this.#stored = wish;
    this.#storedAcl = wish.acl;
    const done = (failure: Failure | null, failedAt: string = path): void => {
      if (failure && failure.code !== 'NODE_EXISTS') this.#refused(wish, failure, failedAt);
      else this.#enter(UNKNOWN);
    };
    const request = { path, data: wish.data, acl: wish.acl, flags: CreateMode.EPHEMERAL };
    const steps = stepsPastLateWrites(link, path, 0, wish.data);
    const sending = this.#send(steps.length > 0 ? create : create2, request, steps, (failure) => {
      if (failure) this.#stored = this.#storedAcl = null;
      if (failure?.code !== 'NO_NODE') done(failure);
      else {
        this.#state = { kind: 'asking' };
        makeDirectory(link, parentOf(path), { acl: wish.acl, persistent: 'directory and ancestors' }, done);
      }
    });
    this.#state = { kind: 'creating', sending };
  }

  #write(wish: Wish, current: number): void {
    const [link, path] = [this.#link, this.#path];
    const before = this.#stored;
    this.#stored = null;
    const version = link.lease.hasTwoHops ? current : ANY_VERSION;
    const steps = stepsPastLateWrites(link, path, current + 1, wish.data);
    const request = { path, data: wish.data, version };
    const done = (failure: Failure | null): void => {
      const isOvertaken = failure?.code === 'NO_NODE' || failure?.code === 'BAD_VERSION';
      if (!isOvertaken) this.#stored = failure ? before : wish;
      if (failure && !isOvertaken) this.#refused(wish, failure, path);
      else this.#enter(UNKNOWN);
    };
    const sendPlainly = (): Sending => this.#send(setData, request, steps, done);
    const sending = sendRevocably(link, [entry(setData, request), ...steps], done, sendPlainly);
    this.#state = { kind: 'writing', version, sending };
  }

  /** Sends a write, in one transaction with any `steps`. */
  #send<Request>(
    op: Operation<Request, unknown>,
    request: Request,
    steps: MultiEntry[],
    done: (failure: Failure | null) => void,
  ): Sending {
    if (steps.length === 0) return this.#link.send(op, request, done);
    return this.#link.send(multi, { ops: [entry(op, request), ...steps] }, done);
  }

  #remove(): void {
    const path = this.#path;
    const removal = Remover.of(this.#link).take({
      path,
      group: `${path}\n`,
      czxid: 0n,
      name: 'doubtful',
      lateGuard: 'revocation',
      priority: 'ordinary',
      refused: (failure) => {
        this.#rejectAll(this.#errorOf(failure));
        this.#takeDrop()?.(failure);
      },
      gone: () => {
        this.#stored = this.#storedAcl = null;
        this.#takeDrop()?.();
        if (this.isWanted) this.#enter(UNKNOWN);
        else this.#retire();
      },
    });
    this.#state = { kind: 'removing' };
    removal.settle(this.#takeDrop());
  }

  /** A keeper takes any node of this session at its path for its own, so only a node that has no keeper is a stray. */
  #lookOutForCreate(): void {
    const [link, path] = [this.#link, this.#path];
    lookOutForLateCreate(link, parentOf(path), this.#name, (found) => {
      if (found.path === path && !keepers.get(link, path)) new NodeKeeper(link, path).#enter(UNKNOWN);
    });
  }

  /** A call that is refused just fails. A node that is refused its return keeps asking. */
  #refused(wish: Wish, failure: Failure, path: string): void {
    const error = this.#errorOf(failure, path);
    if (wish === this.#fulfilled) this.#rest(error);
    else {
      this.#reject(wish, error);
      this.#enter(UNKNOWN);
    }
  }

  /** The node at the path cannot be watched, or will never go. */
  #obstructed(failure: Failure): void {
    this.error = this.#errorOf(failure);
    this.#rejectAll(this.error);
    if (this.isWanted) this.#rest();
    else this.#remove();
  }

  #rest(error: ZooKeeperError | null = this.error): void {
    this.error = error;
    const resting: State = { kind: 'resting' };
    this.#state = resting;
    this.#link.retryLater(() => this.#state === resting && this.#enter(UNKNOWN));
  }

  #abandon(failure: Failure): void {
    this.#fulfilled = null;
    this.#rejectAll(this.#errorOf(failure));
  }

  #reject(wish: Wish, reason: unknown): void {
    this.#pending = this.#pending.filter((other) => other !== wish);
    wish.settle({ reason });
  }

  #rejectAll(reason: ZooKeeperError): void {
    for (const wish of this.#pending.splice(0)) wish.settle({ reason });
  }

  #errorOf(failure: Failure, path: string = this.#path): ZooKeeperError {
    const { chroot } = this.#link;
    return toError(
      failure,
      path === this.#path ? 'register' : `register ${chroot.strip(this.#path)}, at`,
      chroot.strip(path),
    );
  }

  #takeDrop(): ((refusal?: Failure) => void) | undefined {
    const dropped = this.#dropped;
    this.#dropped = undefined;
    return dropped;
  }

  #retire(): void {
    this.#link.unwatch(this.#watch);
    keepers.remove(this.#link, this.#path, this);
  }
}
