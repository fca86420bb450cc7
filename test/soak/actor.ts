import type { Random } from '../../rig/random.js';
import type { ZooKeeper } from '../../src/index.js';
import type { Ledger } from './ledger.js';
import { codeOf, type Recorder } from './recorder.js';

/** What all parts of a worker share. */
export interface Actor {
  /** Replaced when the client is closed and another is opened. */
  zk: ZooKeeper;
  /** How often the client has connected again. */
  reconnects: number;
  readonly recorder: Recorder;
  readonly ledger: Ledger;
  readonly random: Random;
}

const closing = new WeakSet<ZooKeeper>();

export function close(zk: ZooKeeper): Promise<void> {
  closing.add(zk);
  return zk.close();
}

/** Also while it waits for callbacks to end, when its state does not say so yet. */
export function isClosed(zk: ZooKeeper): boolean {
  return closing.has(zk) || zk.state === 'closed';
}

/** Whether any call of this client may fail like that: it is closed, or has long found no server. */
export function isOutage(zk: ZooKeeper, error: unknown): boolean {
  const code = codeOf(error);
  return (code === 'CLOSED' && isClosed(zk)) || (code === 'CONNECT_FAILED' && zk.state !== 'connected');
}

/** Makes a plain call, which any disconnect may fail. Undefined if it failed, which is recorded unless it is expected. */
export async function plainCall<Result>(
  { zk, recorder }: Actor,
  call: (zk: ZooKeeper) => Promise<Result>,
  ...refusals: string[]
): Promise<Result | undefined> {
  try {
    return await call(zk);
  } catch (error) {
    const isExpected = ['CONNECTION_LOSS', 'SESSION_EXPIRED', ...refusals].includes(String(codeOf(error)));
    if (!isExpected && !isOutage(zk, error)) recorder.fail(error);
    return undefined;
  }
}
