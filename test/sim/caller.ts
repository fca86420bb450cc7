// One piece of a user's program on one client, and the errors that it has to expect.
import type { ZooKeeper } from '../../src/index.js';
import type { Stage } from './rules/referee.js';
import type { Tracked } from './rules/writes.js';
import { type Client, codeOf } from './world.js';

/** The reason of every abort. */
export const ENOUGH = 'enough';

export class Caller {
  readonly stage: Stage;
  readonly client: Client;
  readonly zk: ZooKeeper;
  readonly who: string;

  constructor(stage: Stage, client: Client, zk: ZooKeeper, who = client.name) {
    this.stage = stage;
    this.client = client;
    this.zk = zk;
    this.who = who;
  }

  static async on(stage: Stage, client: Client, name: string): Promise<Caller> {
    return new Caller(stage, client, await client.open(), `${client.name}.${name}`);
  }

  /** No fault has struck that could cost it anything. */
  get isUndisturbed(): boolean {
    const { client, stage } = this;
    return !stage.world.isDisturbed && !client.isDisturbed && !client.mayReconnect;
  }

  note(text: string): void {
    this.stage.world.clock.note?.(this.who, text);
  }

  fail(rule: string, what: string): void {
    this.stage.world.fail(rule, `${this.who} ${what}`);
  }

  pause(longestMs: number): Promise<void> {
    return this.client.machine.sleep(this.stage.world.between(0, longestMs));
  }

  /** Now and then a signal, which aborts within about `limitMs`. */
  impatience(chance: number, limitMs: number): AbortSignal | undefined {
    const { world } = this.stage;
    if (!world.chance(chance)) return undefined;
    const controller = new AbortController();
    this.client.machine.setTimer(() => controller.abort(ENOUGH), world.between(0, limitMs)).unref();
    return controller.signal;
  }

  /** The call has to settle. Resolves to undefined if it fails in a way that a fault excuses. */
  attempt<Result>(what: string, call: Promise<Result>, allowanceMs = 0): Promise<Result | undefined> {
    return this.stage.referee.progress.settles(this.who, what, call, allowanceMs).catch(this.excuse);
  }

  /** Resolves to the error of a tracked write, or to null. `judge` says whether an error is expected anyway. */
  async write(write: Tracked, call: Promise<unknown>, judge?: (code: string) => boolean): Promise<unknown> {
    const { progress, writes } = this.stage.referee;
    try {
      await progress.settles(this.who, write.data, call);
      writes.resolved(write);
      return null;
    } catch (error) {
      writes.rejected(write, error);
      if (!judge?.(codeOf(error))) this.excuse(error);
      return error;
    }
  }

  readonly excuse = (error: unknown): undefined => {
    this.note(`is refused: ${error}`);
    if (error !== ENOUGH && !this.#isExcused(codeOf(error))) this.fail('error', `got ${error}`);
    return undefined;
  };

  #isExcused(code: string): boolean {
    const { world } = this.stage;
    const { options } = this.client;
    switch (code) {
      case 'CLOSED':
        return this.client.isClosed(this.zk);
      case 'CONNECT_FAILED':
      case 'CONNECTION_LOSS':
      case 'SESSION_EXPIRED':
        return !this.isUndisturbed;
      case 'THROTTLED':
        return world.hasStruck('throttled');
      case 'SESSION_FULL':
        return options.maxEphemeralBytes !== undefined;
      case 'NO_AUTH':
        return world.hasStruck('delete-refused');
      case 'PROTOCOL_ERROR':
        return world.hasStruck('reply-malformed') || options.maxResponseBytes !== undefined;
      default:
        return false;
    }
  }
}
