import type { Host } from './host.js';

/** Returns a promise if it has work that should end before the session does. */
export type ClosingListener = () => Promise<void> | undefined;

/** The first part of closing a client: work under its locks is told to stop, and is given a little time for that. */
export class Drain {
  readonly #host: Host;
  readonly #listeners: ClosingListener[] = [];
  #hasBegun = false;
  #waiting: Promise<void> | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  get hasBegun(): boolean {
    return this.#hasBegun;
  }

  add(listener: ClosingListener): void {
    this.#listeners.push(listener);
  }

  /** Undefined if there is nothing to wait for. A later call, even from inside a listener, joins the first. */
  run(limitMs: number): Promise<void> | undefined {
    if (this.#hasBegun) return this.#waiting;
    this.#hasBegun = true;
    let resolve: () => void;
    this.#waiting = new Promise((settle) => {
      resolve = settle;
    });
    const finish = (): void => {
      this.#waiting = undefined;
      resolve();
    };
    const work = this.#listeners.map((listener) => listener()).filter((promise) => promise !== undefined);
    if (work.length === 0) finish();
    else {
      const timer = this.#host.setTimer(finish, limitMs);
      void Promise.allSettled(work).then(() => {
        timer.cancel();
        finish();
      });
    }
    return this.#waiting;
  }
}
