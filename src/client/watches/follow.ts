// Following state with one-shot watches: read and watch, yield, wait for the event, read again. The next read is made
// only when the consumer asks, so a slow one skips states and costs no memory, and the last state is always the true one.
import type { NodeData } from '../../protocol/bodies.js';
import type { Stat } from '../../protocol/records.js';
import type { ReadOptions } from '../api/invoke.js';
import { ignore, onAbort, RETRY_MS } from '../callbacks.js';
import { CLOSED, isTransientError, nullIf, toError } from '../errors.js';
import { linkOf } from '../link.js';

/** The calls of a client that following needs. */
export interface NodeReader {
  exists(path: string, options: ReadOptions): Promise<Stat | null>;
  getData(path: string, options: ReadOptions): Promise<NodeData>;
  getChildren(path: string, options: ReadOptions): Promise<string[]>;
}

/** Yields each state that `read` returns and that differs from the one before. `read` must set a watch. */
export async function* follow<State>(
  zk: NodeReader,
  read: (options: ReadOptions) => Promise<State>,
  isSame: (before: State, after: State) => boolean,
  signal: AbortSignal | undefined,
): AsyncGenerator<State, void> {
  const link = linkOf(zk);
  if (link.closedBy) throw toError(link.closedBy, 'follow');
  let round = new AbortController();
  // Ending a round cancels its requests and watches, and wakes the loop.
  // Without a reason, each abort would make an Error.
  const endRound = (): void => round.abort('the round is over');
  const observer = { connected: ignore, disconnected: ignore, expired: ignore, closed: endRound };
  const stopListening = signal ? onAbort(signal, endRound) : ignore;
  link.observe(observer);
  try {
    let last: { state: State } | undefined;
    while (!link.closedBy && !signal?.aborted) {
      round = new AbortController();
      const { signal: roundSignal } = round;
      const changed = new Promise<void>((resolve) => onAbort(roundSignal, resolve));
      let state: State;
      try {
        state = await read({ watch: endRound, watchSignal: roundSignal, signal });
      } catch (error) {
        endRound();
        if (link.closedBy) break;
        if (!isTransientError(error)) throw error;
        await new Promise<void>((resolve) => link.host.setTimer(resolve, RETRY_MS));
        continue;
      }
      if (!last || !isSame(last.state, state)) {
        last = { state };
        yield state;
      }
      await changed;
    }
    signal?.throwIfAborted();
    if (link.closedBy && link.closedBy !== CLOSED) throw toError(link.closedBy, 'follow');
  } finally {
    endRound();
    stopListening();
    link.unobserve(observer);
  }
}

/** A read of a missing node leaves no watch, so one is set with exists. If that finds the node, it has just come. */
export async function readOrAwait<Value>(
  zk: NodeReader,
  path: string,
  options: ReadOptions,
  read: () => Promise<Value>,
): Promise<Value | null> {
  for (;;) {
    const value = await read().catch(nullIf('NO_NODE', options.signal));
    if (value !== null || (await zk.exists(path, options)) === null) return value;
  }
}

export function followData(
  zk: NodeReader,
  path: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<NodeData | null, void> {
  return follow(
    zk,
    (options) => readOrAwait(zk, path, options, () => zk.getData(path, options)),
    // The time tells apart two changes that have the same zxid because the ensemble was wiped in between.
    (before, after) => before?.stat.mzxid === after?.stat.mzxid && before?.stat.mtime === after?.stat.mtime,
    signal,
  );
}

export async function* followChildren(
  zk: NodeReader,
  path: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<string[] | null, void> {
  const states = follow(
    zk,
    (options) => readOrAwait(zk, path, options, async () => (await zk.getChildren(path, options)).sort()),
    (before, after) => before?.join('/') === after?.join('/'),
    signal,
  );
  // A copy, because the original is what the next state is compared with.
  for await (const names of states) yield names && [...names];
}
