// The lock of ZooKeeper's recipes page, for the clients that bring none, written to be as quick as that recipe allows:
// callbacks and no promise between its steps, one pass over a listing and no sort, and one watch for each waiter.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { Held, Mutex } from '../../src/cli/bench/client.js';

export type Callback<Value> = (error: Error | null, value: Value) => void;

export interface Primitives {
  createEphemeralSequential(prefix: string, data: Buffer, done: Callback<string>): void;
  /** A persistent node, since neither client knows containers. It is no error if the node exists. */
  createDirectory(path: string, done: (error: Error | null) => void): void;
  getChildren(path: string, done: Callback<string[]>): void;
  /** A getData with a watch. Calls `changed` when the watch fires, or at once if the node is gone. */
  watch(path: string, changed: () => void, fail: (error: Error) => void): void;
  delete(path: string, done: (error: Error | null) => void): void;
  /** Once true, nothing more may be asked. */
  isClosed(): boolean;
}

export const NO_NODE = -101;
const IDENTITY = Buffer.from(`${hostname()}:${process.pid}`);

export function textbookLock(zk: Primitives, directory: string): Mutex {
  function acquire(grant: (held: Held) => void, fail: (error: Error) => void): void {
    zk.createEphemeralSequential(`${directory}/_c_${randomUUID()}-lock-`, IDENTITY, (error, path) => {
      if ((error as { code?: number } | null)?.code === NO_NODE) {
        return zk.createDirectory(directory, (failure) => (failure ? fail(failure) : acquire(grant, fail)));
      }
      if (error) return fail(error);
      const own = numberOf(path);
      const release = (): Promise<void> =>
        new Promise((resolve, reject) => zk.delete(path, (failure) => (failure ? reject(failure) : resolve())));

      function list(): void {
        if (!zk.isClosed()) zk.getChildren(directory, onListing);
      }

      function onListing(failure: Error | null, names: string[]): void {
        if (zk.isClosed()) return;
        const ahead = failure ?? predecessor(names, own);
        if (ahead instanceof Error) fail(ahead);
        else if (ahead === undefined) grant({ path, release });
        else zk.watch(`${directory}/${ahead}`, list, fail);
      }

      list();
    });
  }
  return { acquire: () => new Promise(acquire) };
}

function predecessor(names: string[], own: number): string | undefined | Error {
  let nearest: string | undefined;
  let nearestNumber = -1;
  let isListed = false;
  for (const name of names) {
    const number = numberOf(name);
    if (number === own) isListed = true;
    else if (number < own && number > nearestNumber) {
      nearest = name;
      nearestNumber = number;
    }
  }
  return isListed ? nearest : new Error('the lock node is gone');
}

function numberOf(name: string): number {
  let number = 0;
  for (let at = name.length - 10; at < name.length; at++) number = 10 * number + name.charCodeAt(at) - 48;
  return number;
}
