import type { ReadOptions } from '../client/api/invoke.js';
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { CLOSED, toError } from '../client/errors.js';
import { linkOf } from '../client/link.js';
import { follow } from '../client/watches/follow.js';

export interface Wait {
  /** With `path`, names the call in the error that a closed client gives. */
  readonly action: string;
  readonly path: string;
  readonly signal: AbortSignal | undefined;
}

/**
 * Resolves to the first answer of `look` that is not undefined. It looks again when one of the watches fires that
 * `look` has set with the options, and when a look fails for want of a connection. So it outwaits outages and expiries.
 */
export async function waitFor<Answer>(
  zk: ZooKeeper,
  { action, path, signal }: Wait,
  look: (options: ReadOptions) => Promise<Answer | undefined>,
): Promise<Answer> {
  const link = linkOf(zk);
  signal?.throwIfAborted();
  if (!link.closedBy) {
    for await (const answer of follow(zk, look, () => false, signal)) if (answer !== undefined) return answer;
  }
  throw toError(link.closedBy ?? CLOSED, action, path);
}
