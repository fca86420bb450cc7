// The way into a queue: when our creates may go out, and what must be cleared up before they do.
import type { Failure } from '../../client/errors.js';
import { parentOf } from '../../client/paths.js';
import { createForOrigin, type Origin } from '../../protocol/origin.js';
import { type DirectoryOptions, makeDirectory, makeDirectoryWithChild } from '../nodes/make-directory.js';
import { SEQUENCE_EXHAUSTED } from './layouts.js';
import type { Line } from './line.js';
import { NewPaths } from './new-paths.js';
import type { NodeEvent, OwnNode } from './own-node.js';
import type { Site } from './site.js';
import { inOneStep } from './step.js';
import { settleUnanswered } from './unanswered.js';

export type EntranceEvent =
  /** An obstacle may have gone. */
  | { readonly kind: 'reopened' }
  /** The node was made together with its directory, so there is no other. */
  | { readonly kind: 'founded'; readonly node: OwnNode };

export class Entrance {
  readonly #site: Site<NodeEvent | EntranceEvent>;
  readonly #line: Line;
  /** A search, or the making of the directory, is under way. Creates wait for it, to keep the order of their calls. */
  #isBusy = false;
  /** Until the server has refused to make the directory and a node together. */
  #mayFound: boolean;
  #onRoom: (() => void) | undefined;

  constructor(site: Site<NodeEvent | EntranceEvent>, line: Line) {
    this.#site = site;
    this.#line = line;
    this.#mayFound = site.link.chroot.contains(site.directory);
  }

  get isOpen(): boolean {
    return !this.#isBusy && this.#line.unanswered === 0;
  }

  disconnected(): void {
    this.#isBusy = false;
  }

  /** A session may stay past half of its budget for good, which would keep every queue that ever waited for room. */
  retire(): void {
    if (this.#onRoom) this.#site.link.ephemerals.removeListener(this.#onRoom);
  }

  mayCreate(node: OwnNode): boolean {
    return this.#site.link.isConnected && this.isOpen && !isParked(node) && !this.#isHeldBack(node);
  }

  /** In the order of the calls, as far as that is possible now. */
  createNodes(): void {
    const line = this.#line;
    if (line.unanswered > 0 && !this.#isBusy) {
      this.#isBusy = true;
      settleUnanswered(this.#site, line, () => this.#reopen());
    }
    for (let node = line.unsent.first; node && this.isOpen; node = line.unsent.first) {
      this.#advance(node);
      if (line.unsent.first !== node) continue;
      // This node may have to wait for someone's release, and a try must not wait behind it.
      if (this.isOpen) for (const behind of line.unsentTries) if (behind !== node) behind.waiter?.turnedAway();
      return;
    }
  }

  #advance(node: OwnNode): void {
    const { link, directory } = this.#site;
    const mayFound = this.#mayFound && !node.waiter?.createTogether;
    if (isParked(node)) {
      if (mayFound) this.#found(node);
      else this.#make(directory, directoryOptionsOf(node));
    } else if (this.#isHeldBack(node)) {
      this.#onRoom ??= (): void => this.#site.apply({ kind: 'reopened' });
      link.ephemerals.whenBelowHalf(this.#onRoom);
    } else if (node.waiter?.createTogether) node.waiter.createTogether();
    else if (mayFound && this.#line.sent.size === 0 && NewPaths.of(link).isLikelyNew(directory)) this.#found(node);
    else this.#create(node);
  }

  /** Half of the session's budget is kept for first waiters, so that a crowd at one lock cannot block another lock. */
  #isHeldBack({ waiter }: OwnNode): boolean {
    const line = this.#line;
    const hasWaiterAhead = line.front !== null || line.creating > 0;
    return hasWaiterAhead && this.#site.link.ephemerals.isPastHalf && !waiter?.acquisition.isTry;
  }

  #create(node: OwnNode): void {
    const { link, directory } = this.#site;
    const sentAt = node.waiter?.acquisition.deadline === Infinity ? null : link.host.monotonic();
    const onReply = (failure: Failure | null, reply: { path: string; stat: Origin }): void =>
      inOneStep(() => {
        if (sentAt !== null) node.joinMs = link.host.monotonic() - sentAt;
        NewPaths.of(link).learn(directory, failure?.code === 'NO_NODE');
        if (!failure) node.created(reply.path, reply.stat.czxid);
        else if (failure.code === 'NO_NODE') node.notCreated('missing');
        else {
          // A sequential name can only be taken if the counter is stuck.
          node.waiter?.failed(failure.code === 'NODE_EXISTS' ? SEQUENCE_EXHAUSTED : failure);
          node.end();
        }
      });
    node.awaitsCreate(link.send(createForOrigin, node.beginCreate(), onReply, undefined, 'join'));
  }

  /** A lock on a new path is granted after this one write, where a create, a directory and a create would be three. */
  #found(node: OwnNode): void {
    const { link, directory } = this.#site;
    const { directory: before } = node.state as { directory: 'assumed' | 'missing' | 'made' };
    const options = directoryOptionsOf(node);
    this.#isBusy = true;
    const sending = makeDirectoryWithChild(link, directory, options, node.beginCreate(), (failure, path, czxid) =>
      inOneStep(() => {
        const isThere = !failure || failure.code === 'NODE_EXISTS';
        if (isThere) {
          NewPaths.of(link).learn(directory, !failure);
          this.#unpark();
        }
        this.#reopen();
        if (!failure) {
          node.created(path, czxid);
          this.#site.apply({ kind: 'founded', node });
        } else if (failure.code === 'NO_NODE') {
          node.notCreated('missing');
          this.#make(parentOf(directory), { ...options, persistent: 'nothing' });
        } else {
          // The directory may exist where we could not have made it. The plain way finds out, and gives the plain error.
          this.#mayFound = false;
          node.notCreated(isThere && before === 'missing' ? 'made' : before);
        }
      }),
    );
    node.awaitsCreate(sending);
  }

  /** Makes the queue's directory, or its parent. */
  #make(path: string, options: DirectoryOptions): void {
    const { link, directory } = this.#site;
    this.#isBusy = true;
    makeDirectory(link, path, options, (failure, failedAt) =>
      inOneStep(() => {
        for (const node of failure ? this.#parked() : []) {
          node.waiter?.failed(failure as Failure, failedAt);
          node.end();
        }
        if (path === directory) this.#unpark();
        this.#reopen();
      }),
    );
  }

  #parked(): OwnNode[] {
    return this.#line.unsent.first ? this.#line.inState('unsent').filter(isParked) : [];
  }

  #unpark(): void {
    for (const node of this.#parked()) node.moveTo({ kind: 'unsent', directory: 'made' });
  }

  #reopen(): void {
    this.#isBusy = false;
    this.#site.apply({ kind: 'reopened' });
  }
}

function isParked({ state }: OwnNode): boolean {
  return state.kind === 'unsent' && state.directory === 'missing';
}

function directoryOptionsOf({ rule }: OwnNode): DirectoryOptions {
  return { acl: rule.acl, persistent: rule.layout.hasPersistentDirectory ? 'directory' : 'nothing' };
}
