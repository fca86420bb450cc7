import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { nullIf } from '../../client/errors.js';
import { Fifo } from '../../client/fifo.js';
import { childOf } from '../../client/paths.js';
import { type Contender, inQueueOrder, readContender } from '../../recipes/contenders.js';
import { SEMAPHORE_LEASES, SEMAPHORE_LINE } from '../../recipes/queue/layouts.js';
import { MAX_IN_FLIGHT, retrying } from '../connection.js';
import { areLeases, groupByKey, queueRows, type Row, semaphoreRows } from './rows.js';

/** Reads locks that may change meanwhile. A node that has gone reads as null. */
export class LockReader {
  readonly #zk: ZooKeeper;
  readonly #waiting = new Fifo<() => void>();
  #inFlight = 0;

  constructor(zk: ZooKeeper) {
    this.#zk = zk;
  }

  children(path: string): Promise<string[] | null> {
    return this.#inTurn(() => this.#zk.getChildren(path).catch(nullIf('NO_NODE')));
  }

  node(path: string): Promise<Contender | null> {
    return this.#inTurn(() => readContender(this.#zk, path, undefined));
  }

  /** The queue of one key, among these children of `lock`. */
  async queue(lock: string, key: string | undefined, children: readonly string[]): Promise<Row[]> {
    const nodes = await Promise.all(inQueueOrder(children, key).map((name) => this.node(childOf(lock, name))));
    const contenders = nodes.filter((node) => node !== null);
    return queueRows(lock, key, contenders);
  }

  /** The lock at `path`, of any kind: one key's, or else every key's. */
  async lock(path: string, key: string | undefined): Promise<Row[] | null> {
    const node = await this.node(path);
    if (!node) return null;
    // An ephemeral node has no children: it is an OwnerLock.
    if (node.sessionId !== 0n) return [{ lock: path, contender: node, state: 'holding' }];

    const children = await this.children(path);
    if (!children) return null;
    const queues = [...groupByKey(children)].filter(([name]) => key === undefined || name === key);
    const rows = (await Promise.all(queues.map(([name, members]) => this.queue(path, name, members)))).flat();
    return rows.length === 0 && key === undefined && children.includes(SEMAPHORE_LEASES) ? this.#semaphore(path) : rows;
  }

  async #semaphore(path: string): Promise<Row[]> {
    const read = async (directory: string): Promise<Row[]> =>
      this.queue(directory, undefined, (await this.children(directory)) ?? []);
    // In this order, a lease whose maker has left the line is no longer waiting.
    const leases = await read(childOf(path, SEMAPHORE_LEASES));
    if (!areLeases(leases)) return [];
    return semaphoreRows(path, leases, await read(childOf(path, SEMAPHORE_LINE)));
  }

  async #inTurn<Result>(request: () => Promise<Result>): Promise<Result> {
    if (this.#inFlight < MAX_IN_FLIGHT) this.#inFlight++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await retrying(request);
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#inFlight--;
    }
  }
}
