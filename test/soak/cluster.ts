import { setTimeout as sleep } from 'node:timers/promises';
import { type Ensemble, startEnsemble } from '../../rig/ensemble.js';
import { seededRandom } from '../../rig/random.js';
import { nullIf } from '../../src/client/errors.js';
import { Counter, connect, type ZooKeeper } from '../../src/index.js';
import { type Finding, noActivities } from './activities.js';
import { type Rules, stalledSince } from './checker.js';
import { clock, emptyHistory, type History, type Hold } from './history.js';
import { LOCKS, SESSION_MS } from './locks.js';
import type { Mutant } from './mutants.js';
import type { Records } from './recorder.js';
import type { Scene } from './scene.js';
import { FAULTS, type PlannedFault } from './schedule.js';
import { compareViews, readServiceTree } from './service-tree.js';
import { checkState, compareShares, type Stored } from './state-checker.js';
import { COUNTER, JOURNAL, noStateRecords, parseJournal, QUEUE, SHARDS, STATE_ROOT } from './state-records.js';
import { WorkerHandle } from './worker-handle.js';

export interface ClusterOptions {
  readonly seed: number;
  readonly workers: number;
  readonly mutant?: Mutant | undefined;
}

/** The period of a task's turns grows with the number of workers, so the load on the machine stays the same. */
const PERIOD_PER_WORKER_MS = 75;
/** Between faults, so that each meets the fast path at full speed and not just the recovery from the last. */
const CALM_MS = 600;
/** The nodes of a killed worker stay until its session expires. */
const CLEANUP_MS = 5 * SESSION_MS;

/** The ensemble and the workers, and the history of the current round. */
export class Cluster {
  readonly rules: Rules;
  /** Of the whole run. */
  readonly activities = noActivities();
  history: History = emptyHistory();
  /** The rules that this round broke, besides those that its history shows. */
  findings: Finding[] = [];
  readonly #ensemble: Ensemble;
  readonly #workers: WorkerHandle[] = [];
  readonly #holds = new Map<string, Hold>();
  #state = noStateRecords();
  #outsider!: ZooKeeper;
  #rounds = 0;

  static async start({ seed, workers, mutant }: ClusterOptions): Promise<Cluster> {
    // Frequent snapshots keep a restart short however long the run has been.
    const ensemble = await startEnsemble({ record: false, containerSweepMs: 500, config: ['snapCount=20000'] });
    const cluster = new Cluster(ensemble, workers);
    try {
      cluster.#outsider = await connect(ensemble.directConnectString, { sessionTimeoutMs: 2 * SESSION_MS });
      const random = seededRandom(~seed);
      for (let index = 0; index < workers; index++) {
        const settings = {
          index,
          workers,
          seed: random.int(2 ** 31),
          periodMs: workers * PERIOD_PER_WORKER_MS,
          mutant,
        };
        cluster.#workers.push(await WorkerHandle.create(ensemble, settings, (records) => cluster.#record(records)));
      }
      await Promise.all(cluster.#workers.map((worker) => worker.spawn()));
      return cluster;
    } catch (error) {
      await cluster.stop();
      throw error;
    }
  }

  private constructor(ensemble: Ensemble, workers: number) {
    this.#ensemble = ensemble;
    this.rules = { locks: LOCKS, workers, noticeMs: SESSION_MS, progressMs: 30_000 };
    process.once('exit', this.#killWorkers);
  }

  async beginRound(): Promise<void> {
    this.history = emptyHistory();
    this.findings = [];
    this.#holds.clear();
    this.#state = noStateRecords();
    await this.#resume();
    await this.#checkServices();
  }

  /** Applies the faults together, and heals. False if the locks did not come back. */
  async inflict(faults: readonly PlannedFault[]): Promise<boolean> {
    // An update would also repair a registration that had failed to come back, so some must sit the fault out.
    const random = seededRandom(~(faults[0] as PlannedFault).seed);
    await Promise.all(this.#workers.map((worker) => worker.call('setWriting', random.next() < 0.6)));
    // All must be over before a failure stops the run, or one might start a server again afterwards.
    const outcomes = await Promise.allSettled(faults.map((fault) => this.#strike(fault)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    await Promise.all(this.#workers.map((worker) => worker.call('setWriting', false)));
    await this.#ensemble.heal();
    await Promise.all(this.#workers.map((worker) => worker.heal()));
    await Promise.all(this.#workers.map((worker) => worker.call('letGo')));
    const hasResumed = await this.#resume();
    await Promise.all([sleep(CALM_MS), hasResumed && this.#checkServices()]);
    return hasResumed;
  }

  /** Lets all work end, and looks at what is left. The clients stay open, since closing them would clean up. */
  async endRound(): Promise<void> {
    const isQueueEmpty = await this.#emptyQueue();
    await Promise.all(this.#workers.map((worker) => worker.call('finish')));
    const { leftovers } = this.history;
    leftovers.push(...(await this.#whatStays(() => this.#findNodes())));
    await Promise.all(this.#workers.map((worker) => worker.call('endWarySession')));
    leftovers.push(...(await this.#whatStays(() => this.#findWatches())));
    if (isQueueEmpty) await this.#checkState();
    if (leftovers.length === 0) await this.#workers[this.#rounds++ % this.#workers.length]?.call('attemptFreeLocks');
  }

  async stop(): Promise<void> {
    process.off('exit', this.#killWorkers);
    await Promise.all(this.#workers.map((worker) => worker.stop()));
    await this.#outsider?.close();
    await this.#ensemble.stop();
  }

  /** A worker ends by itself when this process has gone, unless it is stopped at that moment. */
  readonly #killWorkers = (): void => {
    for (const worker of this.#workers) void worker.kill();
  };

  async #strike({ kind, worker, seed }: PlannedFault): Promise<void> {
    const { history, activities } = this;
    const victim = this.#workers[worker] as WorkerHandle;
    const from = clock();
    const scene: Scene = {
      ensemble: this.#ensemble,
      outsider: this.#outsider,
      workers: this.#workers,
      history,
      activities,
      victim,
      random: seededRandom(seed),
      demandProgress: (during, missing) => this.#demandProgress(during, missing),
    };
    if (await FAULTS[kind](scene)) history.faults.push({ kind, worker, from, until: clock() });
  }

  /** The next fault waits for progress: it might otherwise sweep away the very node that everyone is stuck behind. */
  async #resume(): Promise<boolean> {
    await Promise.all(this.#workers.map((worker) => worker.call('start')));
    const healedAt = clock();
    this.history.heals.push(healedAt);
    await this.#ensemble.untilServing();
    while (stalledSince(healedAt, this.history.holds, this.rules).length > 0) {
      if (clock() > healedAt + this.rules.progressMs) return false;
      await sleep(100);
    }
    return true;
  }

  async #demandProgress(during: string, missing: (holds: readonly Hold[]) => string[]): Promise<void> {
    const since = clock();
    await this.#insist(async () => {
      const stalled = missing(this.history.holds.filter(({ from }) => from > since)).join(', ');
      const message = `no grant within ${this.rules.progressMs} ms of ${since.toFixed(1)}, during ${during}, for ${stalled}`;
      return stalled ? [{ rule: 'progress', message }] : [];
    });
  }

  /** Nobody writes any more, so every registration and every mirror must come to agree with the servers. */
  async #checkServices(): Promise<void> {
    await this.#insist(async () => {
      const views = await Promise.all(this.#workers.map((worker) => worker.call('view')));
      return readServiceTree(this.#outsider).then(
        (tree) => compareViews(views, tree),
        (error: Error): Finding[] => [{ rule: 'error', message: `the services cannot be read: ${error.message}` }],
      );
    });
    await this.#insist(async () =>
      compareShares(await Promise.all(this.#workers.map((worker) => worker.call('share')))),
    );
    this.activities['registrations checked'] += this.#workers.length;
    this.activities['mirrors checked'] += this.#workers.length;
  }

  async #emptyQueue(): Promise<boolean> {
    await Promise.all(this.#workers.map((worker) => worker.call('stopPutting')));
    return this.#insist(async () => {
      const { length } = await this.#list(`${QUEUE}/entries`);
      return length === 0 ? [] : [{ rule: 'queue', message: `nobody takes the last ${length} items` }];
    });
  }

  /** Holds what the workers were told against what the servers have, and clears that away for the next round. */
  async #checkState(): Promise<void> {
    const zk = this.#outsider;
    const stored: Stored = {
      journal: parseJournal(await this.#list(JOURNAL)),
      count: await new Counter(zk, COUNTER).get(),
    };
    this.findings.push(...checkState(this.#state, stored, this.history, this.rules));
    this.activities['journal entries checked'] += stored.journal.length;
    await zk.delete(STATE_ROOT, { recursive: true }).catch(nullIf('NO_NODE'));
  }

  async #list(path: string): Promise<string[]> {
    await this.#outsider.sync();
    return (await this.#outsider.getChildren(path).catch(nullIf('NO_NODE'))) ?? [];
  }

  /** Looks until nothing is wrong. What is still wrong when the time for progress is up stands, and makes it false. */
  async #insist(look: () => Promise<Finding[]>): Promise<boolean> {
    const giveUpAt = clock() + this.rules.progressMs;
    let findings = await look();
    while (findings.length > 0 && clock() < giveUpAt) findings = await sleep(100).then(look);
    this.findings.push(...findings);
    return findings.length === 0;
  }

  #record({ holds, failures, findings, activities, state = noStateRecords() }: Records): void {
    this.#state.writes.push(...state.writes);
    this.#state.gates.push(...state.gates);
    this.#state.visits.push(...state.visits);
    for (const [activity, count] of activities) this.activities[activity] += count;
    for (const finding of findings) this.findings.push(finding);
    this.history.failures.push(...failures);
    for (const hold of holds) {
      const known = this.#holds.get(hold.id);
      if (known) Object.assign(known, hold);
      else {
        this.#holds.set(hold.id, hold);
        (SHARDS.includes(hold.lock) ? this.#state.shardHolds : this.history.holds).push(hold);
      }
    }
  }

  async #whatStays(find: () => Promise<string[]>): Promise<string[]> {
    const giveUpAt = clock() + CLEANUP_MS;
    for (; ; await sleep(100)) {
      await this.#ensemble.untilServing();
      const leftovers = await find();
      if (leftovers.length === 0 || clock() > giveUpAt) return leftovers;
    }
  }

  async #findNodes(): Promise<string[]> {
    // A client keeps its receipts for as long as its session lasts.
    const receipts = (await this.#list('/zk-baton-receipts')).length;
    const leftovers: string[] = [];
    for (const member of this.#ensemble.members) {
      const nodes = (await member.ephemeralCount()) - receipts;
      if (nodes !== 0)
        leftovers.push(`server ${member.id} has ${nodes} ephemeral nodes: ${await member.command('dump')}`);
    }
    return leftovers;
  }

  async #findWatches(): Promise<string[]> {
    const leftovers: string[] = [];
    for (const member of this.#ensemble.members) {
      const watches = await member.watchCount();
      if (watches > 0) leftovers.push(`server ${member.id} has ${watches} watches: ${await member.command('wchp')}`);
    }
    return leftovers;
  }
}
