// Guesses whether a lock's directory is missing, before the server is asked. A wrong guess either way costs one write.
import { oncePerLink } from '../../client/link.js';
import { parentOf } from '../../client/paths.js';

const REMEMBERED = 2048;
/** A parent's score goes up for each new directory and down for each other, so one odd case does not turn the guess. */
const [LOWEST, UNKNOWN, LIKELY_NEW, HIGHEST] = [0, 1, 2, 3];

/** Keeps the latest `REMEMBERED` entries, and at most as many older ones. */
class Recent<Value> {
  #newer = new Map<string, Value>();
  #older = new Map<string, Value>();

  get(key: string): Value | undefined {
    return this.#newer.get(key) ?? this.#older.get(key);
  }

  set(key: string, value: Value): void {
    if (this.#newer.set(key, value).size === REMEMBERED) [this.#older, this.#newer] = [this.#newer, new Map()];
  }
}

export class NewPaths {
  /** The directories that this client has used of late. They are likely to be there still. */
  readonly #used = new Recent<true>();
  /** How the first uses under each parent went. */
  readonly #scores = new Recent<number>();

  static readonly of = oncePerLink(() => new NewPaths());

  isLikelyNew(directory: string): boolean {
    return !this.#used.get(directory) && (this.#scores.get(parentOf(directory)) ?? UNKNOWN) >= LIKELY_NEW;
  }

  learn(directory: string, wasNew: boolean): void {
    if (!this.#used.get(directory)) {
      const parent = parentOf(directory);
      const score = (this.#scores.get(parent) ?? UNKNOWN) + (wasNew ? 1 : -1);
      this.#scores.set(parent, Math.min(Math.max(score, LOWEST), HIGHEST));
    }
    this.#used.set(directory, true);
  }
}
