// What a worker does with its client all the time: it uses every lock in every way.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Actor, isClosed } from './actor.js';
import { Call, type Plan, type Tenure } from './call.js';
import { clock, type Hold } from './history.js';
import { LOCKS, lockNamed, type SoakLock } from './locks.js';
import { eitherVerb, loopTightly, planFor, takeTurn } from './turn.js';

/** Several, so that a lock is also handed over inside a client. An account is also taken by the others' MultiLocks. */
const TASKS_PER_LOCK = 3;
const TASKS_PER_ACCOUNT = 2;
const COMMIT_SHARE = 0.1;
const CLING_WAIT_MS = 5000;
/** A lingering lock is clung to in short turns, so that the fault meets grants from memory. */
const CLING_TURN_MS = 20;
const ENDLESS_SLICE = { sliceMs: 600_000 };
export const LAST_IDLE_MS = 50;

export class Workload {
  readonly #actor: Actor;
  readonly #periodMs: number;
  /** The lingering locks that are being clung to. Any turn with a short slice would give their node away. */
  readonly #hoarded = new Set<SoakLock>();
  #tasks: Promise<void>[] = [];
  #clings: Promise<void>[] = [];
  #isRunning = false;
  #isClinging = false;

  /** Each task takes one turn a period. */
  constructor(actor: Actor, periodMs: number) {
    this.#actor = actor;
    this.#periodMs = periodMs;
  }

  start(): void {
    if (this.#isRunning) return;
    this.#isRunning = true;
    this.#tasks = LOCKS.flatMap((lock) =>
      Array.from({ length: lock.isAccount ? TASKS_PER_ACCOUNT : TASKS_PER_LOCK }, () => this.#runTask(lock)),
    );
  }

  /** Nothing is aborted, so a waiter that hangs is not hidden. */
  async drain(): Promise<void> {
    this.#isRunning = false;
    await Promise.all(this.#tasks);
  }

  /** Drains, and leaves each lingering node to its idle timer, which the search for leftovers then puts to the test. */
  async finish(): Promise<void> {
    await this.drain();
    const lastTurns = LOCKS.filter(({ hasLingerers }) => hasLingerers).map((lock) => {
      const plan = { lock, identity: this.#actor.recorder.newId(), isReader: false, linger: { idleMs: LAST_IDLE_MS } };
      return new Call(this.#actor, plan).run('withLock', {}, ({ keep }) => keep(0));
    });
    await Promise.all(lastTurns);
  }

  /** Takes these locks and keeps them until `letGo` or their loss, so that a fault finds a holder. */
  async cling(names: string[]): Promise<Hold[]> {
    this.#isClinging = true;
    const holds = names.map(
      (name) => new Promise<readonly Hold[]>((held) => this.#clings.push(this.#cling(lockNamed(name), held))),
    );
    return (await Promise.all(holds)).flat();
  }

  async letGo(): Promise<void> {
    this.#isClinging = false;
    this.#hoarded.clear();
    await Promise.all(this.#clings.splice(0));
  }

  async #cling(lock: SoakLock, onHeld: (holds: readonly Hold[]) => void): Promise<void> {
    const actor = this.#actor;
    const { zk } = actor;
    const chosen = { ...planFor(actor, lock), identity: actor.recorder.newId() };
    const isInTurns = Boolean(chosen.linger) && actor.random.next() < 0.5;
    const plan = isInTurns ? { ...chosen, linger: ENDLESS_SLICE } : chosen;
    const patience = new AbortController();
    const timer = setTimeout(() => patience.abort(), CLING_WAIT_MS);
    const work = async ({ holds, keep }: Tenure): Promise<void> => {
      clearTimeout(timer);
      if (isInTurns && this.#isClinging) this.#hoarded.add(lock);
      onHeld(holds);
      await keep(isInTurns ? CLING_TURN_MS : Infinity, () => this.#isClinging);
      if (!isInTurns) patience.abort(); // Or an election would stand again.
    };
    const { signal } = patience;
    do await new Call(actor, plan).run(eitherVerb(actor), { signal }, work);
    while (isInTurns && this.#isClinging && !signal.aborted && !isClosed(zk));
    clearTimeout(timer);
    onHeld([]);
  }

  /** All workers come for a lock at the same moments, so it is fought over although the machine has time to spare. */
  async #runTask(lock: SoakLock): Promise<void> {
    const actor = this.#actor;
    const { random } = actor;
    // The accounts share their moment, so that MultiLocks which start from different accounts meet.
    const place = lock.isAccount ? LOCKS.findIndex(({ isAccount }) => isAccount) : LOCKS.indexOf(lock);
    const phase = (place / LOCKS.length) * this.#periodMs;
    for (;;) {
      await sleep(this.#periodMs - ((clock() - phase) % this.#periodMs) + random.int(4));
      if (!this.#isRunning) return;
      const plan = this.#planFor(lock);
      let turns = random.int(100);
      // A loop with a hoard's endless slice must end with the hoard, or it would rightly keep every rival out.
      const wasHoarded = this.#hoarded.has(lock);
      const goesOn = (): boolean => turns-- > 0 && (!wasHoarded || this.#hoarded.has(lock));
      if (plan.linger && random.next() < 0.1) await loopTightly(actor, plan, goesOn);
      else await takeTurn(actor, plan);
    }
  }

  #planFor(lock: SoakLock): Plan {
    const plan = { ...planFor(this.#actor, lock), commits: this.#actor.random.next() < COMMIT_SHARE };
    return plan.linger && this.#hoarded.has(lock) ? { ...plan, linger: { ...ENDLESS_SLICE, idleMs: Infinity } } : plan;
  }
}
