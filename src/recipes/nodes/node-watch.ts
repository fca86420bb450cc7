import type { Failure } from '../../client/errors.js';
import { boundWatch, type Link, type Priority } from '../../client/link.js';
import type { Notice, Watch } from '../../client/watches/table.js';
import type { ReadRequest } from '../../protocol/bodies.js';
import { getChildren2, getData, type Operation } from '../../protocol/operations.js';
import { getOrigin, type Origin } from '../../protocol/origin.js';
import type { Stat } from '../../protocol/records.js';

export const NOT_EPHEMERAL: Failure = {
  code: 'NODE_EXISTS',
  reason:
    'this node is in the way and is not ephemeral, so it will never go; delete it, as "zk-baton rm" does, or use another path',
};

/** `data` is undefined if it was not asked for, or is over the receive limit. */
type Read<Known> = (failure: Failure | null, stat: Known, data?: Buffer | null) => void;

/**
 * One read of an ephemeral node, and the watch that it leaves, on the present connection. The read is a getData,
 * because exists would leave a watch on a missing name, which never returns.
 */
export class NodeWatch {
  /** The server has shown the node, and no event has come since. */
  isSet = false;
  /** Called at most once. Whoever takes the watch over replaces it. */
  notify: (notice: Notice) => void;
  readonly #link: Link;
  #watch: Watch;

  constructor(link: Link, path: string, notify: (notice: Notice) => void) {
    this.#link = link;
    this.notify = notify;
    this.#watch = boundWatch('data', path, (notice) => {
      this.isSet = false;
      this.notify(notice);
    });
  }

  readStat(priority: Priority, done: Read<Stat>): this {
    return this.#read(getData, priority, done);
  }

  /** For a caller that needs no data, and little of the Stat. */
  readOrigin(priority: Priority, done: Read<Origin>): this {
    return this.#read(getOrigin, priority, done);
  }

  cancel(): void {
    this.#link.unwatch(this.#watch);
  }

  #read<Known>(
    op: Operation<ReadRequest, { stat: Known; data?: Buffer | null }>,
    priority: Priority,
    done: Read<Known | Stat>,
  ): this {
    const onReply = (failure: Failure | null, reply: { stat: Known; data?: Buffer | null }): void => {
      if (failure?.code === 'PROTOCOL_ERROR' && this.#watch.kind === 'data') {
        // The data is over the receive limit. An ephemeral node has no children, and that watch tells of its delete too.
        this.#watch = { ...this.#watch, kind: 'children' };
        this.#read(getChildren2, priority, done as Read<Stat>);
        return;
      }
      this.isSet = !failure;
      done(failure, reply?.stat, reply?.data);
    };
    this.#link.send(op, { path: this.#watch.path, watch: false }, onReply, this.#watch, priority);
    return this;
  }
}
