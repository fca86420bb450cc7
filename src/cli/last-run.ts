// The record behind `lock --skip-within`: when the last run that succeeded began. It is a stored format.
//
//   <path>.last-run             {"beganAt":"2026-03-02T09:15:04.120Z","token":"8113"}, or no data before any success
//   <path>.last-run/<key>.key   the same, for a keyed lock
//
// It stands beside the lock and not in it. Curator and go-zookeeper take every child of the directory for a contender,
// the directory's own data goes when the server sweeps it, and an OwnerLock has no directory.
import type { ZooKeeper } from '../client/api/zookeeper.js';
import { hasCode, nullIf, ZooKeeperError } from '../client/errors.js';
import type { Grant } from '../recipes/grant.js';
import { retrying } from './connection.js';

export class LastRun {
  readonly #zk: ZooKeeper;
  readonly #grant: Grant;
  readonly #path: string;
  #beganAt = 0;

  constructor(zk: ZooKeeper, grant: Grant, lockPath: string, key: string | undefined) {
    this.#zk = zk;
    this.#grant = grant;
    this.#path = key === undefined ? `${lockPath}.last-run` : `${lockPath}.last-run/${key}.key`;
  }

  /**
   * Resolves to the milliseconds since the last success began, or to Infinity. The ensemble tells its time only by
   * stamping a write, so the record is written back unchanged. That also shows, before any work, that we may write it.
   */
  async begin(signal: AbortSignal): Promise<number> {
    let previous = -Infinity;
    this.#beganAt = await this.#update(AbortSignal.any([signal, this.#grant.signal]), (data) => {
      previous = data?.length ? this.#parse(data) : -Infinity;
      return data;
    });
    return this.#beganAt - previous;
  }

  async succeed(): Promise<void> {
    const record = JSON.stringify({ beganAt: new Date(this.#beganAt), token: String(this.#grant.token) });
    await this.#update(this.#grant.signal, () => Buffer.from(record));
  }

  /** Writes only while our lock node exists, and resolves to the leader's time of the write. */
  async #update(signal: AbortSignal, change: (data: Buffer | null) => Buffer | null): Promise<number> {
    const [zk, grant, path] = [this.#zk, this.#grant, this.#path];
    const attempt = async (): Promise<number | null> => {
      const record = await zk.getData(path, { signal }).catch(nullIf('NO_NODE'));
      if (!record) {
        await zk.create(path, null, { parents: true, signal }).catch(nullIf('NODE_EXISTS'));
        return null;
      }
      // A later holder's node may have our node's name. If it comes after this look, its `begin` changes the version.
      if ((await zk.exists(grant.path, { signal }))?.czxid !== grant.token) {
        throw new ZooKeeperError('LOCK_LOST', `the lock ${grant.path} is lost: its node has gone`);
      }
      const write = { op: 'setData', path, data: change(record.data), version: record.stat.version } as const;
      try {
        const [, { stat }] = await zk.multi([{ op: 'check', path: grant.path }, write], { signal });
        return stat.mtime;
      } catch (error) {
        if (hasCode(error, 'BAD_VERSION', 'NO_NODE')) return null;
        throw error;
      }
    };
    for (;;) {
      const time = await retrying(attempt);
      if (time !== null) return time;
    }
  }

  #parse(data: Buffer): number {
    try {
      const { beganAt } = JSON.parse(data.toString());
      if (typeof beganAt === 'string' && !Number.isNaN(Date.parse(beganAt))) return Date.parse(beganAt);
    } catch {
      // Refused below, like any other data that is not ours to overwrite.
    }
    const cure = 'delete it with "zk-baton rm", or use another PATH';
    throw new Error(`${this.#path} holds something other than the record of a run: ${cure}`);
  }
}
