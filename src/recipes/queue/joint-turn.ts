import type { Failure } from '../../client/errors.js';
import { entry, type MultiResult, multi } from '../../protocol/multi.js';
import { create, exists } from '../../protocol/operations.js';
import type { Acquisition } from '../acquisition.js';
import type { Released } from '../grant.js';
import { type Holder, lossFor, lossOf } from '../grant.js';
import type { RequeueReason } from '../lock-report.js';
import { isTaken } from './join.js';
import { SEQUENCE_EXHAUSTED } from './layouts.js';
import type { OwnNode } from './own-node.js';
import type { Waiter } from './place.js';
import { Queue } from './queue.js';
import type { Rule } from './rule.js';
import { inOneStep } from './step.js';

/** One acquire that needs a node in each of `directories`, which are server paths. The nodes come and go together. */
export function takeJointTurn(directories: readonly string[], rule: Rule, acquisition: Acquisition): void {
  if (acquisition.isTry && directories.some((each) => isTaken(acquisition.link, each, rule))) acquisition.decline();
  else new JointTurn(directories, rule, acquisition).start();
}

interface Part {
  readonly queue: Queue;
  readonly node: OwnNode;
}

class JointTurn implements Waiter {
  readonly acquisition: Acquisition;
  readonly #directories: readonly string[];
  readonly #rule: Rule;
  #parts: Part[] = [];
  /** The part that last held the others up. Asking it first keeps the work linear in the number of parts. */
  #laggard = 0;
  /** The nodes whose directories were missing. Each must be made once, so that its directory can be swept. */
  readonly #pioneers = new WeakSet<OwnNode>();
  #holder: Holder | undefined;

  constructor(directories: readonly string[], rule: Rule, acquisition: Acquisition) {
    this.acquisition = acquisition;
    this.#directories = directories;
    this.#rule = rule;
  }

  start(): void {
    this.acquisition.withdraw = (): void => this.#leave();
    this.acquisition.standing = this;
    this.#parts = this.#directories.map((directory) => {
      const queue = Queue.of(this.acquisition.link, directory);
      return { queue, node: queue.newNode(this.#rule, this) };
    });
    inOneStep(() => {
      for (const { node } of this.#parts) node.enter();
    });
  }

  get isUnproven(): boolean {
    return this.#parts.some(({ node }) => node.isUnproven);
  }

  createTogether(): void {
    if (!this.#isEverywhere(({ queue, node }) => queue.isNextToCreate(node))) return;
    const nodes = this.#parts.map(({ node }) => node);
    const ops = nodes.map((node) => entry(create, node.beginCreate()));
    const { link } = this.acquisition;
    const sentAt = link.host.monotonic();
    const onReply = (failure: Failure | null, reply: { results: MultiResult[] }): void =>
      inOneStep(() => {
        const joinMs = link.host.monotonic() - sentAt;
        for (const node of nodes) node.joinMs = joinMs;
        if (failure) this.#notCreated(nodes, failure);
        else for (const [index, node] of nodes.entries()) node.created((reply.results[index] as Created).body.path, 0n);
      });
    const sending = link.send(multi, { ops }, onReply, undefined, 'join');
    for (const node of nodes) node.awaitsCreate(sending);
  }

  #notCreated(nodes: readonly OwnNode[], failure: Failure): void {
    if (failure.code === 'NO_NODE') {
      this.#findMissingDirectories(nodes);
      return;
    }
    const directory = failure.index === undefined ? undefined : this.#directories[failure.index];
    // A sequential name can only be taken if the counter is stuck.
    if (nodes.some(({ waiter }) => waiter))
      this.failed(failure.code === 'NODE_EXISTS' ? SEQUENCE_EXHAUSTED : failure, directory);
    for (const node of nodes) {
      if (this.#pioneers.has(node)) node.notCreated('missing');
      else node.end();
    }
  }

  /** The server names only the first. To make one that exists could be refused, where we may not write to its parent. */
  #findMissingDirectories(nodes: readonly OwnNode[]): void {
    for (const node of nodes) {
      const { link, directory } = node.site;
      // Its create has been refused, so it cannot arrive late if the connection drops now.
      node.awaitsCreate(null);
      const onReply = (failure: Failure | null): void => {
        if (failure?.code === 'NO_NODE' && node.waiter) this.#pioneers.add(node);
        node.notCreated(this.#pioneers.has(node) ? 'missing' : 'assumed');
      };
      link.send(exists, { path: directory, watch: false }, onReply, undefined, 'urgent');
    }
  }

  mayEnter(): boolean {
    return this.#isEverywhere(({ queue, node }) => queue.isFirst(node));
  }

  /** The queue that was the last to be ready decides for them all. */
  admitted(): void {
    for (const { node } of this.#parts) if (node.state.kind === 'waiting') node.moveTo({ kind: 'holding' });
    const { path, czxid } = (this.#parts[0] as Part).node;
    const paths = this.#parts.map(({ node }) => node.path);
    this.#holder = this.acquisition.grant(path, czxid, (released) => this.#leave(released), paths);
  }

  turnedAway(): void {
    this.#leave(() => this.acquisition.decline());
  }

  displaced(reason: RequeueReason | null): void {
    if (this.#holder) {
      this.#holder.lose(lossFor(reason));
      return;
    }
    if (reason) this.acquisition.report.requeued(reason);
    this.#leave();
    this.start();
  }

  failed(failure: Failure, path?: string): void {
    if (this.#holder) this.#holder.lose(lossOf(failure, this.acquisition.link));
    else this.acquisition.fail(failure, path);
  }

  /** Each is deleted by itself, since a multi fails whole on a missing node. */
  #leave(released?: Released): void {
    let remaining = this.#parts.length;
    let firstRefusal: Failure | undefined;
    const onGone: Released = (refusal) => {
      firstRefusal ??= refusal;
      if (--remaining === 0) released?.(firstRefusal);
    };
    inOneStep(() => {
      for (const { node } of this.#parts) node.leave(onGone);
    });
  }

  #isEverywhere(holds: (part: Part) => boolean): boolean {
    for (let asked = 0; asked < this.#parts.length; asked++) {
      if (!holds(this.#parts[this.#laggard] as Part)) return false;
      this.#laggard = (this.#laggard + 1) % this.#parts.length;
    }
    return true;
  }
}

type Created = MultiResult & { body: { path: string } };
