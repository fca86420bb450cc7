import type { Grant } from '../../src/index.js';
import type { Activity, Finding } from './activities.js';
import { clock, type Failure, type Hold } from './history.js';
import { noStateRecords, type StateRecords } from './state-records.js';

/** A hold is sent again whenever it has changed. */
export interface Records {
  readonly holds: Hold[];
  readonly failures: Failure[];
  readonly findings: Finding[];
  readonly activities: [Activity, number][];
  readonly state?: StateRecords;
}

export type HoldFacts = Pick<Hold, 'lock' | 'path' | 'owner' | 'isReader' | 'isLingering' | 'session' | 'arrival'>;

/**
 * A worker's side of the history. The clock is always read before `held`, so a pause at any point can only shorten
 * what is recorded. So can the records that a killed worker never sent: an overlap on record is a real one.
 */
export class Recorder {
  state = noStateRecords();
  readonly #worker: number;
  readonly #changed = new Set<Hold>();
  readonly #latest = new Map<string, Hold>();
  readonly #failures: Failure[] = [];
  readonly #findings: Finding[] = [];
  readonly #activities = new Map<Activity, number>();
  #count = 0;

  constructor(worker: number) {
    this.#worker = worker;
  }

  /** Unique in the run, also when a worker is replaced. */
  newId(): string {
    return `${this.#worker}/${process.pid}/${++this.#count}`;
  }

  /** This worker's latest hold of that lock. */
  latestOf(lock: string): Hold | undefined {
    return this.#latest.get(lock);
  }

  /** One hold for each of the grant's nodes, or none if it was lost before its caller could look. */
  begin(grant: Grant, nodes: readonly HoldFacts[]): Hold[] {
    const from = clock();
    if (!grant.held) return [];
    const { token } = grant;
    return nodes.map((facts) => {
      const fresh = { id: this.newId(), worker: this.#worker, token, from, until: from, isLost: false };
      const hold = this.#continued(facts, token) ?? { ...facts, ...fresh };
      this.#latest.set(hold.lock, hold);
      this.#changed.add(hold);
      return hold;
    });
  }

  /**
   * A loop takes far too many turns to record each. So one owner's unbroken run of turns on one lingering node is a
   * single hold, which asks more of the lock and not less: nobody else may hold between those turns either.
   */
  #continued({ lock, path, owner, isLingering }: HoldFacts, token: bigint): Hold | undefined {
    const latest = isLingering ? this.#latest.get(lock) : undefined;
    return latest?.owner === owner && latest.path === path && latest.token === token ? latest : undefined;
  }

  /** Reads `held`, and records the answer. */
  isHeld(holds: readonly Hold[], grant: Grant): boolean {
    const at = clock();
    const { held } = grant;
    for (const hold of holds) {
      if (held) hold.until = at;
      else hold.isLost = true;
      this.#changed.add(hold);
    }
    if (!held && !grant.signal.aborted) this.fail(new Error(`${grant.path} is not held, and its signal is silent`));
    return held;
  }

  fail(error: unknown): void {
    this.#failures.push({ worker: this.#worker, code: String(codeOf(error)), message: String(error), at: clock() });
  }

  find(rule: Finding['rule'], message: string): void {
    this.#findings.push({ rule, message: `worker ${this.#worker}, at ${clock().toFixed(1)}: ${message}` });
  }

  count(activity: Activity): void {
    this.#activities.set(activity, (this.#activities.get(activity) ?? 0) + 1);
  }

  take(): Records {
    const holds = [...this.#changed];
    const activities = [...this.#activities];
    const { state } = this;
    this.state = noStateRecords();
    this.#changed.clear();
    this.#activities.clear();
    return { holds, activities, state, failures: this.#failures.splice(0), findings: this.#findings.splice(0) };
  }
}

export function codeOf(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code;
}
