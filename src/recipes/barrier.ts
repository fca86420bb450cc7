import { type CallOptions, checkAcl, checkOptions } from '../client/api/arguments.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { hasCode } from '../client/errors.js';
import { parentOf } from '../client/paths.js';
import type { Acl } from '../protocol/records.js';
import { checkOwnPath } from './own-path.js';
import { waitFor } from './wait-for.js';

export interface BarrierOptions {
  /** For the barrier's node, and any parents that are made. */
  acl?: readonly Acl[];
}

/** A gate that is shut for as long as its persistent node exists, even if whoever set it has gone. */
export class Barrier {
  readonly #zk: ZooKeeper;
  readonly #path: string;
  readonly #acl: readonly Acl[];

  constructor(zk: ZooKeeper, path: string, options: BarrierOptions = {}) {
    checkOptions(options, ['acl']);
    this.#zk = zk;
    this.#path = checkOwnPath(zk, 'a Barrier', path);
    this.#acl = checkAcl(options.acl);
  }

  /** Shuts the gate, unless it is shut. It is a commit, since a repeated create could undo someone's `remove`. */
  async set(options?: CallOptions): Promise<void> {
    checkOptions(options, ['signal']);
    const path = this.#path;
    const acl = this.#acl;
    for (;;) {
      try {
        return await this.#zk.commit([{ op: 'create', path, acl }], options);
      } catch (error) {
        options?.signal?.throwIfAborted();
        if (!hasCode(error, 'NODE_EXISTS', 'NO_NODE') || error.path !== path) throw error;
        if (error.code === 'NODE_EXISTS') return;
      }
      await this.#zk.ensure(parentOf(path), { acl, signal: options?.signal });
    }
  }

  /** Opens the gate, unless it is open. */
  async remove(options?: CallOptions): Promise<void> {
    checkOptions(options, ['signal']);
    try {
      await this.#zk.commit([{ op: 'delete', path: this.#path }], options);
    } catch (error) {
      options?.signal?.throwIfAborted();
      if (!hasCode(error, 'NO_NODE') || error.path !== this.#path) throw error;
    }
  }

  /**
   * Resolves if the gate is open, or once it has been, however briefly, since the call first saw it shut.
   * It waits through outages and expired sessions.
   */
  async wait(options?: CallOptions): Promise<void> {
    checkOptions(options, ['signal']);
    const path = this.#path;
    const signal = options?.signal;
    let setAt: bigint | undefined;
    await waitFor(this.#zk, { action: 'wait at', path, signal }, async (watching) => {
      // A server that lags could show an open gate after `set` has resolved elsewhere.
      // The read goes right behind the sync, or an opening in that round trip would be missed.
      const [, stat] = await Promise.all([this.#zk.sync(path, { signal }), this.#zk.exists(path, watching)]);
      setAt ??= stat?.czxid;
      // Another node at the path means that the first was removed in between.
      return stat && stat.czxid === setAt ? undefined : 'open';
    });
  }
}
