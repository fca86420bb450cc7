// One caller's turn at a lock, taken in one of the ways that the public API offers.

import { ignore } from '../../src/client/callbacks.js';
import { type AcquireOptions, Election, type Grant, type Lockable, type ZooKeeper } from '../../src/index.js';
import type { Arrival } from '../soak/history.js';
import type { Entry } from './contests.js';
import { nest } from './reentry.js';
import { LEDGER } from './roots.js';
import type { Story } from './rules/channels.js';
import { checkLingering } from './rules/linger.js';
import type { Claim } from './rules/progress.js';
import type { Stage } from './rules/referee.js';
import type { Tenure } from './rules/tenures.js';
import { type Client, codeOf, ROOMY_BYTES, T } from './world.js';

export interface Manner {
  readonly isTry?: boolean;
  readonly timeoutMs?: number;
  readonly abortAfterMs?: number;
  /** Zero does not even yield. */
  readonly workMs: number;
}

export class Turn {
  readonly #stage: Stage;
  readonly #client: Client;
  readonly #zk: ZooKeeper;
  readonly #id: string;
  readonly #entry: Entry;
  readonly #manner: Manner;
  readonly #claim: Claim;
  readonly #sessionAtCall: bigint;
  #controller: AbortController | undefined;
  #story: Story | undefined;
  #grants = 0;
  readonly #onEnd: (() => void)[] = [];
  /** Callers with one `line` are served in the order of their calls. */
  readonly #caller: { readonly id: string; readonly line: string };

  constructor(stage: Stage, client: Client, zk: ZooKeeper, id: string, manner: Manner) {
    this.#stage = stage;
    this.#client = client;
    this.#zk = zk;
    this.#id = id;
    this.#entry = stage.contest.enter(zk, id, stage.world.random);
    this.#manner = manner;
    const isTry = (manner.isTry || manner.timeoutMs === 0) && !(this.#entry.recipe instanceof Election);
    this.#claim = { who: id, locks: this.#entry.locks, isReader: this.#entry.isReader, isTry, state: 'gone' };
    this.#sessionAtCall = zk.sessionId;
    const { locks, linger } = this.#entry;
    this.#caller = { id, line: `${client.name} ${locks.map(({ name }) => name)} ${linger !== undefined}` };
  }

  /** Resolves with whether it was granted. It records any error that a caller need not expect. */
  async take(): Promise<boolean> {
    const { world, referee } = this.#stage;
    const { machine, controllers } = this.#client;
    const { timeoutMs, abortAfterMs } = this.#manner;
    if (abortAfterMs !== undefined || world.chance(0.15)) this.#controller = new AbortController();
    const controller = this.#controller;
    if (controller) controllers.add(controller);
    if (abortAfterMs !== undefined) machine.setTimer(() => controller?.abort('enough'), abortAfterMs).unref();
    const calledAt = machine.monotonic();
    this.#note?.(`asks: ${JSON.stringify({ ...this.#manner, ...this.#entry, recipe: undefined, locks: undefined })}`);
    referee.progress.move(this.#claim, 'waiting');
    if (!controller && timeoutMs === undefined && !this.#manner.isTry) referee.patient.add(this.#caller);
    if (this.#entry.reclaims) referee.tenures.reclaimers.add(`${this.#client.name} ${this.#entry.owner}`);
    referee.channels.caller = this.#id;
    referee.channels.latest = undefined;
    try {
      const call = this.#call({ timeoutMs, signal: controller?.signal });
      this.#story = referee.channels.latest;
      await call;
    } catch (error) {
      this.#note?.(`is refused: ${error}`);
      if (namesReceiveLimit(error)) referee.progress.refusedAtLimit(this.#claim);
      if (!this.#isExpected(error, machine.monotonic() - calledAt)) {
        const failure = { worker: this.#client.index, code: codeOf(error), at: world.clock.now };
        world.history.failures.push({ ...failure, message: `${this.#id}: ${error}` });
      }
    }
    if (controller) controllers.delete(controller);
    referee.progress.move(this.#claim, 'gone');
    referee.patient.delete(this.#caller);
    for (const resolve of this.#onEnd) resolve();
    return this.#grants > 0;
  }

  #call(options: AcquireOptions): Promise<unknown> {
    const { recipe } = this.#entry;
    const work = (grant: Grant): Promise<void> => this.#work(grant, this.#entry.isReentrant);
    if (recipe instanceof Election) return this.#stand(recipe, options.signal);
    if (this.#manner.isTry || this.#stage.world.chance(this.#entry.isReentrant ? 0.1 : 0.6))
      return this.#acquireAndRelease(recipe, options);
    return recipe.withLock(work, options);
  }

  async #stand(election: Election, signal: AbortSignal | undefined): Promise<void> {
    const { progress } = this.#stage.referee;
    const lead = async (grant: Grant): Promise<void> => {
      await this.#work(grant);
      if (grant.signal.aborted) progress.move(this.#claim, 'waiting');
    };
    await election.run(lead, { signal });
  }

  async #acquireAndRelease(recipe: Lockable, options: AcquireOptions): Promise<void> {
    const { progress } = this.#stage.referee;
    const { isTry, timeoutMs, abortAfterMs } = this.#manner;
    const call = isTry ? recipe.tryAcquire(options) : recipe.acquire(options);
    const limitMs = isTry ? 0 : (timeoutMs ?? abortAfterMs);
    const grant = await (limitMs === undefined ? call : progress.settles(this.#id, 'the acquire', call, limitMs));
    if (!grant) return this.#note?.('finds it taken');
    await this.#work(grant);
    await progress.settles(this.#id, 'the release', grant.release());
  }

  async #work(grant: Grant, mayNest = false): Promise<void> {
    const { world, referee } = this.#stage;
    const client = this.#client;
    this.#note?.(`is granted ${grant.path} with the token ${grant.token}`);
    referee.progress.move(this.#claim, 'holding');
    // It joins a grant that it may be nested in, so it cannot wait for a renewal.
    const isReentry = this.#entry.hasNoQueue && world.history.holds.some(({ token }) => token === grant.token);
    const paths = ((grant as { paths?: readonly string[] }).paths ?? [grant.path]).map((path) => world.chroot + path);
    const unreleased = { id: this.#id, paths, token: grant.token };
    referee.tenures.unreleased.add(unreleased);
    const tenure = this.#begin(grant, paths, isReentry === true);
    const grantedAt = world.clock.now;
    if (!tenure && isLapse(grant)) world.fail('stale', `${this.#id} was granted when its lease had lapsed`);
    client.onGrant?.();
    if (tenure) {
      const { workMs } = this.#manner;
      if (mayNest) await this.#nest(tenure, grant);
      if (workMs > 0 || client.clingsUntil > world.clock.now) await this.#keep(tenure, grant, workMs);
      if (world.hasStubbornHolders) await referee.progress.outwaitOthers((delayMs) => client.machine.sleep(delayMs));
      if (world.chance(0.15) && grant.held) this.#zk.setData(LEDGER, tenure.holds[0]?.id ?? '').catch(ignore);
      referee.tenures.end(tenure);
    }
    if (!grant.held) {
      this.#note?.(`has lost its grant: ${grant.signal.reason}`);
      if (!grant.signal.aborted) world.fail('warning', `${this.#id} is not held, and its signal is silent`);
      if (!this.#controller?.signal.aborted) this.#checkDisturbed(`lost its grant: ${grant.signal.reason}`);
      if (isLapse(grant) && !isReentry && this.#hasOnlyStalledBefore(grantedAt))
        world.fail('stale', `${this.#id} was granted after a stall, on a lease that could not be renewed`);
      // Work does not always stop at once.
      if (world.chance(0.3)) await client.machine.sleep(world.between(1, T / 4));
    }
    this.#note?.('releases');
    referee.tenures.unreleased.delete(unreleased);
    referee.progress.move(this.#claim, 'gone');
  }

  async #nest({ holds: [facts] }: Tenure, grant: Grant): Promise<void> {
    const [stage, client] = [this.#stage, this.#client];
    if (!facts) return;
    // This call inherits the callback's context but starts after its end, so it must queue like any other.
    const stray = (): Promise<boolean> => new Turn(stage, client, this.#zk, `${this.#id}s`, { workMs: 1 }).take();
    if (stage.world.chance(0.2))
      client.unawaited.push(new Promise<void>((resolve) => this.#onEnd.push(resolve)).then(stray));
    await nest({ stage, client, recipe: this.#entry.recipe as Lockable, claim: this.#claim, facts }, grant, this.#id);
  }

  #begin(grant: Grant, paths: readonly string[], isReentry: boolean): Tenure | undefined {
    const { world, referee } = this.#stage;
    const { locks, owner = this.#id, isReader = false, linger } = this.#entry;
    const id = ++this.#grants === 1 ? this.#id : `${this.#id}+${this.#grants}`;
    if (this.#story?.requeues) this.#checkDisturbed('went to the back of the queue');
    const facts = locks.map((lock, index) => ({
      id,
      worker: this.#client.index,
      lock: lock.name,
      owner,
      isReader,
      isLingering: linger !== undefined,
      path: paths[index] as string,
      token: grant.token,
      session: this.#zk.sessionId,
      arrival: this.#arrivalAt(lock.path),
    }));
    this.#checkLocalOrder();
    const tenure = referee.tenures.begin(facts, this.#client, grant, isReentry);
    if (linger && tenure?.holds[0]) checkLingering(world, tenure.holds[0], linger.sliceMs);
    return tenure;
  }

  /** This holds also for callers that have no node yet. Where several hold at once, their callers wake in any order. */
  #checkLocalOrder(): void {
    const { patient } = this.#stage.referee;
    const { hasNoQueue, isReader, locks } = this.#entry;
    const first = [...patient].find(({ line }) => line === this.#caller.line);
    if (!patient.delete(this.#caller) || first === this.#caller || hasNoQueue || isReader || locks[0]?.permits !== 1)
      return;
    // A create that finds no directory is sent again, and a later one may find the directory made by another client.
    if (this.#stage.referee.hasMissedDirectory.has(this.#client.name)) return;
    this.#checkDisturbed(`passed ${first?.id}, which had asked before it`);
  }

  /** Its first node, which is its place unless the channels, or the rules of its recipe, say that it lost that. */
  #arrivalAt(directory: string): Arrival | undefined {
    const { world, referee } = this.#stage;
    const { hasNoQueue, rejoinsAfterLoss, linger } = this.#entry;
    const { isTry, timeoutMs } = this.#manner;
    if (hasNoQueue || linger || isTry || timeoutMs === 0 || this.#grants > 1 || !this.#story) return undefined;
    const place = referee.tenures.placesOf(this.#id).find(({ path }) => path.startsWith(world.chroot + directory));
    const mayHaveRejoined = rejoinsAfterLoss === true && (this.#client.isDisturbed || world.isDisturbed);
    const isForfeit = this.#story.requeues > 0 || this.#story.state === 'over' || mayHaveRejoined;
    return (
      place && {
        path: place.path,
        token: place.token,
        isForfeit: isForfeit || this.#zk.sessionId !== this.#sessionAtCall,
      }
    );
  }

  /** Works until the time is up or the signal aborts. */
  async #keep(tenure: Tenure, grant: Grant, workMs: number): Promise<void> {
    const { clock } = this.#stage.world;
    const client = this.#client;
    let interrupt = ignore;
    const sleep = (delayMs: number): Promise<void> =>
      client.machine.sleep(delayMs, (given) => {
        interrupt = given;
      });
    // Most holders never ask for the signal.
    if (workMs < T / 10) await sleep(workMs);
    const until = Math.max(client.clingsUntil, workMs < T / 10 ? 0 : clock.now + workMs);
    if (until <= clock.now || grant.signal.aborted) return;
    tenure.isUnwarned = true;
    grant.signal.addEventListener('abort', () => {
      tenure.isUnwarned = false;
      interrupt();
    });
    await sleep(until - clock.now);
  }

  #isExpected(error: unknown, waitedMs: number): boolean {
    const { isTry, timeoutMs } = this.#manner;
    const signal = this.#controller?.signal;
    const [{ world }, { options }] = [this.#stage, this.#client];
    if (signal?.aborted && error === signal.reason) return true;
    switch (codeOf(error)) {
      case 'LOCK_TIMEOUT':
        return timeoutMs !== undefined && waitedMs >= timeoutMs - 1;
      case 'CLOSED':
        return this.#client.isClosed(this.#zk);
      case 'CONNECT_FAILED':
        return (isTry === true || timeoutMs === 0) && this.#zk.state !== 'connected';
      case 'NO_AUTH':
        return this.#entry.hasNoQueue === true && world.hasStruck('delete-refused');
      case 'PROTOCOL_ERROR':
        // The checker allows T for a garbled frame to be read, and a pause may outlast that.
        if (this.#wasGarbledBeforePause()) return true;
        return options.maxResponseBytes !== undefined && namesReceiveLimit(error);
      // Half of the budget is kept for first waiters, and that is enough for them unless they need many nodes.
      case 'SESSION_FULL':
        return (
          options.maxEphemeralBytes !== undefined &&
          ((options.maxEphemeralBytes < ROOMY_BYTES && !world.isTight) ||
            // A lost create counts until the next recount, and a reply over the limit loses creates as a fault does.
            world.healedAt > -Infinity ||
            options.maxResponseBytes !== undefined ||
            this.#stage.contest.locks.length > 2 ||
            // Readers hold side by side, and so can use up that other half themselves.
            (this.#entry.isReader !== undefined && this.#client.mostHeldBytes > options.maxEphemeralBytes / 2))
        );
      case 'LOCK_LOST':
        this.#checkDisturbed(`was told ${error}`);
        return true;
      default:
        return false;
    }
  }

  #wasGarbledBeforePause(): boolean {
    const { history, clock } = this.#stage.world;
    const { index, machine } = this.#client;
    const isGarbled = history.faults.some(({ kind, worker }) => kind === 'reply-malformed' && worker === index);
    return isGarbled && machine.loop.pausedUntil > clock.now - T / 10;
  }

  #hasOnlyStalledBefore(at: number): boolean {
    const { history, isDisturbed } = this.#stage.world;
    const own = history.faults.filter(({ worker }) => worker === this.#client.index);
    if (isDisturbed || this.#client.isTooFar) return false;
    return own.every(({ kind, until }) => (kind === 'stalled' || kind === 'suspended') && until < at);
  }

  /** A healthy lock is kept, and so is a place in its queue. */
  #checkDisturbed(what: string): void {
    const { world } = this.#stage;
    if (!world.isDisturbed && !this.#client.isDisturbed)
      world.fail('healthy', `no fault struck ${this.#id}, but it ${what}`);
  }

  get #note(): ((text: string) => void) | undefined {
    const { note } = this.#stage.world.clock;
    return note && ((text) => note(this.#id, text));
  }
}

function isLapse({ signal }: Grant): boolean {
  return String(signal.reason).includes('could not be proven alive');
}

function namesReceiveLimit(error: unknown): boolean {
  return String(error).includes('maxResponseBytes');
}
