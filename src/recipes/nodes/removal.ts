// The end of one ephemeral node that nobody wants.
//
//     pinning <--> reading --> deleting --> gone
//                    ^  ^       |   |
//                    |  +-------+   v          A unique name is deleted without a read.
//                    +---------- pausing       An outage leads back to the start.
//
// ZooKeeper cannot make a delete depend on who made the node. So a name that someone else can be given later is read
// first, and while its delete waits for room, any news of the node takes the delete back.
import type { Failure } from '../../client/errors.js';
import type { Link, Priority, Recallable } from '../../client/link.js';
import { parentOf } from '../../client/paths.js';
import type { Notice } from '../../client/watches/table.js';
import { entry, multi } from '../../protocol/multi.js';
import { exists, getChildren2, getEphemerals, remove } from '../../protocol/operations.js';
import { ANY_VERSION, type Stat } from '../../protocol/records.js';
import type { Released } from '../grant.js';
import { suspectLateWrite } from './late-creates.js';
import { noteLateWrite } from './late-versions.js';
import { NodeWatch } from './node-watch.js';
import { pinDirectory } from './pin.js';
import { sendRevocably } from './revocable-write.js';

export interface Unwanted {
  /** A server path. */
  readonly path: string;
  /** The removals of one lock share this. */
  readonly group: string;
  /** Zero if it is not known. Then any node of this session at the path is meant, provided that its marker stands. */
  readonly czxid: bigint;
  /** `vouched` and `doubtful` names can return. Nothing has hinted that a `vouched` one has changed hands. */
  readonly name: 'unique' | 'vouched' | 'doubtful';
  /** For a name that can return and has no marker: what keeps a delete that arrives late off another session's node. */
  readonly lateGuard?: 'pin' | 'revocation' | undefined;
  /** An OwnerLock's second node, for a `doubtful` name. Either may outlive the other. */
  readonly marker?: string;
  /** `ordinary` for a node that guarded a user's work, whose removal must pass nothing that the user sent. */
  readonly priority: Priority;
  /** The delete may share a later write to the socket. Otherwise someone elsewhere is taken to wait for it. */
  readonly mayWait?: boolean;
  /** The delete spends it, which is cheaper than removing it. */
  readonly watch?: NodeWatch | undefined;
  /** Called for each refusal, by an ACL for one. */
  readonly refused?: (failure: Failure) => void;
  readonly gone?: () => void;
}

interface Target {
  readonly path: string;
  readonly version: number;
}

type Step =
  | { readonly kind: 'offline' | 'reading' | 'pinning' | 'pausing' | 'gone' }
  | { readonly kind: 'deleting'; readonly first: Target; readonly sending: Recallable };

const OFFLINE: Step = { kind: 'offline' };
const GONE: Step = { kind: 'gone' };

export class Removal {
  readonly node: Unwanted;
  /** The server has refused its delete, so it blocks this client as it blocks everyone. */
  wasRefused = false;
  readonly #link: Link;
  readonly #sessionId: bigint;
  readonly #ended: (removal: Removal) => void;
  #step: Step = OFFLINE;
  #deletePriority: Priority;
  /** Set from an unanswered delete until the pin. If a second delete emptied the directory first, the name could return. */
  #mayDeleteBeLate: (() => boolean) | undefined;
  #watch: NodeWatch | undefined;
  #released: Released | undefined;

  constructor(link: Link, node: Unwanted, ended: (removal: Removal) => void) {
    this.#link = link;
    this.#sessionId = link.sessionId;
    this.node = node;
    this.#ended = ended;
    this.#deletePriority = node.priority;
    this.#watch = node.watch;
    if (node.watch) node.watch.notify = this.#heard;
  }

  /** A delete is on its way. If the name has changed hands, it will hit the new node. */
  get isDeleting(): boolean {
    return this.#step.kind === 'deleting';
  }

  /** Has `released` called once the node is gone, or cannot be removed for now. */
  settle(released: Released | undefined): void {
    if (this.#step.kind === 'gone' || !this.#link.isConnected) released?.();
    else this.#released = released;
  }

  start(): void {
    if (!this.#link.isConnected) return;
    const { name, path } = this.node;
    if (name === 'doubtful') this.#read();
    else this.#delete([{ path, version: ANY_VERSION }]);
  }

  /**
   * The link's observers hear one by one. So another may have started this on the new connection already, or have given
   * the node up on hearing of an expiry that the remover had heard of before.
   */
  connected(): void {
    if (this.#sessionId !== this.#link.sessionId) this.end();
    else if (this.#step === OFFLINE) this.#resume();
  }

  disconnected(): void {
    const step = this.#step;
    if (step.kind === 'deleting') {
      if (this.node.lateGuard === 'pin')
        this.#mayDeleteBeLate = step.sending.recall() ? undefined : suspectLateWrite(this.#link);
      else noteLateWrite(this.#link, step.first);
    }
    this.#step = OFFLINE;
    this.#watch = undefined;
    this.#tellCaller();
  }

  end(): void {
    this.#step = GONE;
    this.#watch?.cancel();
    this.#ended(this);
    this.#tellCaller();
    this.node.gone?.();
  }

  /** After an outage or a refusal. By now, a name that can return may have. */
  #resume(): void {
    if (this.node.name === 'unique') this.start();
    else this.#read();
  }

  /** The marker is read first. If it is there, the node cannot be made anew behind it by a create that is late. */
  #read(): void {
    const link = this.#link;
    const { path, marker, priority } = this.node;
    const reading: Step = { kind: 'reading' };
    this.#step = reading;
    let { czxid } = this.node;
    const targets: Target[] = [];
    const found = (target: string, stat?: Stat): void => {
      // A version is a guard against this very delete arriving late, and one in a transaction is enough.
      const isGuard = stat && targets.length === 0 && link.lease.hasTwoHops;
      targets.push({ path: target, version: isGuard ? stat.version : ANY_VERSION });
    };
    if (marker) {
      const onMarker = (failure: Failure | null, reply: { stat: Stat }): void => {
        if (!failure) czxid ||= reply.stat.czxid;
        if (failure ? failure.code !== 'NO_NODE' : reply.stat.czxid === czxid) found(marker, reply?.stat);
      };
      link.send(getChildren2, { path: marker, watch: false }, onMarker, undefined, priority);
    }
    const isOurs = (stat: Stat): boolean => (czxid ? stat.czxid === czxid : stat.ephemeralOwner === link.sessionId);
    const finish = (isThere: boolean, stat?: Stat): void => {
      if (this.#step !== reading) return;
      // Without its marker, a node of this session is another identity's. That one has a removal of its own, and to delete
      // the node from under it would turn its delete on the next holder's node.
      const isUnmarked = marker && !czxid && targets.length === 0;
      if (isThere && !isUnmarked) found(path, stat);
      if (targets.length === 0) this.end();
      else if (this.#mayDeleteBeLate?.()) this.#pin();
      else this.#delete(targets);
    };
    const former = this.#watch;
    this.#watch = new NodeWatch(link, path, this.#heard).readStat(priority, (failure, stat) => {
      former?.cancel();
      if (failure && failure.code !== 'NO_NODE') askAfterUnreadable(link, path, isOurs, finish);
      else finish(!failure && isOurs(stat), stat);
    });
  }

  /** Not in one transaction with the next delete, which could itself arrive late, after the first one and a sweep. */
  #pin(): void {
    const pinning: Step = { kind: 'pinning' };
    this.#step = pinning;
    pinDirectory(this.#link, parentOf(this.node.path), () => {
      this.#mayDeleteBeLate = undefined;
      if (this.#step === pinning) this.#read();
    });
  }

  #delete(targets: readonly Target[]): void {
    const { name, lateGuard, marker, path } = this.node;
    const first = targets[0] as Target;
    const onReply = (failure: Failure | null): void => {
      if (this.#step !== deleting) return;
      if (!failure || (failure.code === 'NO_NODE' && !marker)) this.end();
      else if (failure.code === 'NO_NODE' || failure.code === 'BAD_VERSION') this.#read();
      else this.#refused(failure);
    };
    const sendPlainly = (): Recallable => this.#send(targets, onReply);
    const isRevocable = lateGuard === 'revocation' && this.#watch?.isSet;
    const sending = isRevocable
      ? sendRevocably(this.#link, [entry(remove, first)], onReply, sendPlainly, this.#deletePriority)
      : sendPlainly();
    const deleting: Step = { kind: 'deleting', first, sending };
    this.#step = deleting;
    // Without a watch, nothing would take the delete back in time.
    const isBlind = name !== 'unique' && !this.#watch?.isSet && targets.at(-1)?.path === path;
    if (isBlind && sending.recall()) this.#tookBack();
  }

  #send(targets: readonly Target[], onReply: (failure: Failure | null) => void): Recallable {
    const link = this.#link;
    const priority = this.#deletePriority;
    const first = targets[0] as Target;
    if (targets.length > 1)
      return link.sendAtOnce(multi, { ops: targets.map((target) => entry(remove, target)) }, onReply, priority);
    return this.node.mayWait
      ? link.send(remove, first, onReply, undefined, priority)
      : link.sendAtOnce(remove, first, onReply, priority);
  }

  readonly #heard = (notice: Notice): void => {
    const step = this.#step;
    const { name, marker } = this.node;
    const isTakenBack = name !== 'unique' && step.kind === 'deleting' && step.sending.recall();
    // A delete that is on its way may hit a namesake, so the node stays on the books until the reply.
    const isOver = notice === 'deleted' && !marker && (name === 'unique' || isTakenBack || step.kind !== 'deleting');
    if (isOver && step.kind !== 'gone') this.end();
    else if (isTakenBack) this.#tookBack();
  };

  /** Steady news could send the delete to the back for ever. So from now on only the read waits behind earlier calls. */
  #tookBack(): void {
    this.#deletePriority = 'urgent';
    this.#read();
  }

  /** The node blocks everyone, so the delete is tried until it works. */
  #refused(failure: Failure): void {
    const pausing: Step = { kind: 'pausing' };
    this.#step = pausing;
    this.wasRefused = true;
    this.#link.retryLater(() => this.#step === pausing && this.#resume());
    this.#tellCaller(failure);
    this.node.refused?.(failure);
  }

  #tellCaller(refusal?: Failure): void {
    const released = this.#released;
    this.#released = undefined;
    released?.(refusal);
  }
}

/** Its ACL may lock us out of our own node. Older servers answer `exists` without READ, and the others can list ours. */
function askAfterUnreadable(
  link: Link,
  path: string,
  isOurs: (stat: Stat) => boolean,
  done: (isThere: boolean, stat?: Stat) => void,
): void {
  const onOwn = (failure: Failure | null, own: { ephemerals: string[] }): void =>
    done(!failure && own.ephemerals.includes(path));
  const onStat = (failure: Failure | null, node: { stat: Stat }): void => {
    if (failure?.code === 'NO_AUTH') link.send(getEphemerals, { prefixPath: path }, onOwn, undefined, 'urgent');
    else done(!failure && isOurs(node.stat), node?.stat);
  };
  link.send(exists, { path, watch: false }, onStat, undefined, 'urgent');
}
