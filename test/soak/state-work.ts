// What a worker does with the state in ZooKeeper, beside its locks: plain commits, and the recipes that stand on them.
import { setTimeout as sleep } from 'node:timers/promises';
import { onAbort } from '../../src/client/callbacks.js';
import { Barrier, Counter, DoubleBarrier, type Grant, Shards, WorkQueue, type ZooKeeper } from '../../src/index.js';
import { type Actor, isOutage, plainCall } from './actor.js';
import { clock } from './history.js';
import { commitUnder, entryFor, recordWrite } from './journal.js';
import { COUNTER, QUEUE, SHARDS, STATE_ROOT, UNFENCED, type Visit } from './state-records.js';

/** All workers meet at new barriers this often, by the clock that they share. */
const MEETING_MS = 2000;
/** Nobody puts more, or a slow machine's takers would never catch up. */
const MAX_ITEMS = 4;
/** A round of a double barrier takes many writes, so on a slow machine it may last for this many meetings. */
const ROUNDS_AT_ONCE = 3;
const POLL_MS = 20;

type Chore = (zk: ZooKeeper, signal: AbortSignal) => Promise<unknown>;

export interface Crew {
  readonly index: number;
  readonly workers: number;
  readonly periodMs: number;
}

export class StateWork {
  readonly #actor: Actor;
  readonly #crew: Crew;
  readonly #shards = new Map<Grant, string>();
  #running: { readonly stop: AbortController; readonly chores: Promise<void>[] } | undefined;
  #puts: Promise<unknown> = Promise.resolve();
  #isPutting = false;

  constructor(actor: Actor, crew: Crew) {
    this.#actor = actor;
    this.#crew = crew;
  }

  start(): void {
    this.#isPutting = true;
    if (this.#running) return;
    const stop = new AbortController();
    const pause = (): number => this.#crew.periodMs * (0.5 + this.#actor.random.next());
    const untilMeeting = (every: number, offset: number) => (): number =>
      every * MEETING_MS + 1 - ((clock() + offset * MEETING_MS) % (every * MEETING_MS));
    const chores = [
      this.#repeat(stop.signal, pause, (zk) => this.#commit(zk)),
      this.#repeat(stop.signal, pause, (zk) => this.#add(zk)),
      this.#repeat(stop.signal, pause, (zk) => this.#put(zk)),
      this.#repeat(stop.signal, pause, (zk, signal) => this.#takeItems(zk, signal)),
      this.#repeat(stop.signal, pause, (zk, signal) => this.#runShards(zk, signal)),
      this.#repeat(stop.signal, untilMeeting(1, 0), (zk) => this.#meetAtGate(zk)),
      ...Array.from({ length: ROUNDS_AT_ONCE }, (_, lane) =>
        this.#repeat(stop.signal, untilMeeting(ROUNDS_AT_ONCE, lane), (zk, signal) => this.#visit(zk, signal)),
      ),
    ];
    this.#running = { stop, chores };
  }

  /** The takers go on, and must then empty the queue. */
  async stopPutting(): Promise<void> {
    this.#isPutting = false;
    await this.#puts;
  }

  /** No write is aborted, so one that hangs is not hidden. */
  async stop(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    running?.stop.abort();
    await Promise.all(running?.chores ?? []);
  }

  /** The shards that this worker believes to hold. */
  share(): string[] {
    return [...this.#shards].filter(([grant]) => grant.held).map(([, shard]) => shard);
  }

  async #repeat(signal: AbortSignal, pauseMs: () => number, chore: Chore): Promise<void> {
    const { ledger, recorder } = this.#actor;
    while (await sleep(pauseMs(), true, { signal }).catch(() => false)) {
      const { zk } = this.#actor;
      await ledger
        .onAccount({ requeues: new Set() }, () => chore(zk, signal))
        .catch(
          (error: Error) =>
            error === signal.reason || error.name === 'TimeoutError' || isOutage(zk, error) || recorder.fail(error),
        );
    }
  }

  async #commit(zk: ZooKeeper): Promise<void> {
    const outcome = await recordWrite(this.#actor, zk, 'commit', (id) => zk.commit([entryFor(id)]));
    if (outcome === 'applied') this.#actor.recorder.count('plain commits');
  }

  async #add(zk: ZooKeeper): Promise<void> {
    const outcome = await recordWrite(this.#actor, zk, 'add', () => new Counter(zk, COUNTER).add(1));
    if (outcome === 'applied') this.#actor.recorder.count('counter adds');
  }

  async #put(zk: ZooKeeper): Promise<void> {
    const entries = await plainCall(this.#actor, () => zk.exists(`${QUEUE}/entries`));
    if (!this.#isPutting || (entries?.numChildren ?? 0) >= MAX_ITEMS) return;
    const priority = this.#actor.random.pick([1, 100]);
    this.#puts = recordWrite(this.#actor, zk, 'put', (id) => new WorkQueue(zk, QUEUE).put(id, { priority }));
    await this.#puts;
  }

  /** Some items are given back, and some are kept for long enough that a fault finds them taken. */
  async #takeItems(zk: ZooKeeper, signal: AbortSignal): Promise<never> {
    const { random, recorder } = this.#actor;
    const queue = new WorkQueue(zk, QUEUE);
    for (;;) {
      await using item = await queue.take({ signal });
      await sleep(random.int(random.next() < 0.1 ? 300 : 5));
      if (random.next() < 0.1) continue;
      const finish = (id: string): Promise<void> => item.done([entryFor(id), entryFor(String(item.data))]);
      if ((await recordWrite(this.#actor, zk, 'commit', finish)) === 'applied') recorder.count('queue items done');
    }
  }

  /** Each owner writes once at the start, and a last checkpoint when it is told to stop. */
  #runShards(zk: ZooKeeper, signal: AbortSignal): Promise<never> {
    const actor = this.#actor;
    const { recorder } = actor;
    const work = async (shard: string, grant: Grant): Promise<void> => {
      const facts = { lock: shard, path: grant.path, owner: recorder.newId(), isReader: false, session: zk.sessionId };
      const holds = recorder.begin(grant, [facts]);
      const fence = { ...UNFENCED, locks: [shard], token: grant.token };
      recorder.count('shards taken up');
      this.#shards.set(grant, shard);
      void commitUnder(actor, zk, grant, fence);
      while (recorder.isHeld(holds, grant)) await sleep(POLL_MS);
      this.#shards.delete(grant);
      await commitUnder(actor, zk, grant, fence);
    };
    return new Shards(zk, `${STATE_ROOT}/shards`, SHARDS).run(work, { signal });
  }

  /** One worker shuts a barrier for a while, and the others come to it meanwhile. */
  async #meetAtGate(zk: ZooKeeper): Promise<void> {
    const { recorder } = this.#actor;
    const meeting = Math.floor(clock() / MEETING_MS);
    const path = `${STATE_ROOT}/gates/${meeting}`;
    const gate = new Barrier(zk, path);
    const isKeeper = meeting % this.#crew.workers === this.#crew.index;
    if (!isKeeper) await sleep(MEETING_MS / 5);
    else if (!(await plainCall({ ...this.#actor, zk }, () => gate.set().then(() => true)))) return;
    const from = clock();
    await (isKeeper ? sleep(MEETING_MS / 2) : gate.wait({ signal: AbortSignal.timeout(0.7 * MEETING_MS) }));
    recorder.state.gates.push({ path, kind: isKeeper ? 'shut' : 'wait', from, until: clock() });
    if (isKeeper) await plainCall({ ...this.#actor, zk }, () => gate.remove());
    else if (clock() - from > MEETING_MS / 5) recorder.count('barrier waits that were let through');
  }

  /** A worker that is struck does not come, so the others give up in time for their next round. */
  async #visit(zk: ZooKeeper, stop: AbortSignal): Promise<void> {
    const { random, recorder } = this.#actor;
    const path = `${STATE_ROOT}/rounds/${Math.floor(clock() / MEETING_MS)}`;
    const member = new DoubleBarrier(zk, path, this.#crew.workers);
    const patience = new AbortController();
    const { signal } = patience;
    const timer = setTimeout(() => patience.abort(), (ROUNDS_AT_ONCE - 0.2) * MEETING_MS);
    const stopListening = onAbort(stop, () => patience.abort());
    await sleep(random.int(100));
    const session = zk.sessionId;
    const visit: Visit = { path, worker: this.#crew.index, from: clock() };
    try {
      await member.enter({ signal });
      visit.enteredAt = clock();
      await sleep(random.int(200));
      visit.leavingAt = clock();
      await member.leave({ signal });
      visit.leftAt = clock();
      recorder.count('double barrier rounds');
      visit.keptSession = (await plainCall(this.#actor, () => zk.sync().then(() => zk.sessionId === session))) ?? false;
    } catch (error) {
      if (error !== signal.reason) throw error;
    } finally {
      clearTimeout(timer);
      stopListening();
      recorder.state.visits.push(visit);
    }
  }
}
