import { ignore, onAbort } from '../callbacks.js';
import type { Failure } from '../errors.js';
import type { OutageDeadlines } from './outage-deadlines.js';

/** Lets one client's updates of one path take turns, since side by side all but one would conflict. */
export class PathTurns {
  readonly #deadlines: OutageDeadlines;
  /** A path has an entry while someone has its turn. The set holds those who wait, oldest first. */
  readonly #lines = new Map<string, Set<() => void>>();

  constructor(deadlines: OutageDeadlines) {
    this.#deadlines = deadlines;
  }

  /** Resolves to null when the turn has come, and `pass` must then follow. Rejects with the signal's reason. */
  take(path: string, signal: AbortSignal | undefined): Promise<Failure | null> {
    const line = this.#lines.get(path);
    if (!line) {
      this.#lines.set(path, new Set());
      return Promise.resolve(null);
    }
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        line.delete(enter);
        this.#deadlines.delete(settle);
        stopListening();
      };
      const settle = (failure: Failure | null): void => {
        leave();
        resolve(failure);
      };
      const enter = (): void => settle(null);
      const abort = (): void => {
        leave();
        reject(signal?.reason);
      };
      const stopListening = signal ? onAbort(signal, abort) : ignore;
      line.add(enter);
      this.#deadlines.add(settle);
    });
  }

  pass(path: string): void {
    const [next] = this.#lines.get(path) ?? [];
    if (next) next();
    else this.#lines.delete(path);
  }
}
