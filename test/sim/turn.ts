// One caller's turn at a lock, taken in one of the ways that the public API offers.

import { ignore } from '../../src/client/callbacks.js';
import { type AcquireOptions, Election, type Grant, type Lockable, type ZooKeeper } from '../../src/index.js';
import type { Arrival } from '../soak/history.js';
import { Caller, ENOUGH } from './caller.js';
import type { Entry } from './contests.js';
import { parentOf } from './model/tree.js';
import { Nest } from './nesting.js';
import { LEDGER } from './roots.js';
import type { Story } from './rules/channels.js';
import { isExpected, namesReceiveLimit } from './rules/errors.js';
import { checkLingering } from './rules/linger.js';
import type { Claim } from './rules/progress.js';
import type { Stage } from './rules/referee.js';
import type { Tenure } from './rules/tenures.js';
import { type Client, codeOf, T } from './world.js';
import { writeOnGrant, writePlainly } from './writers.js';

export interface Manner {
  readonly isTry?: boolean;
  readonly timeoutMs?: number;
  readonly abortAfterMs?: number;
  /** Shared with other callers. */
  readonly controller?: AbortController;
  /** A grant that does not cover the call. */
  readonly within?: Grant | undefined;
  /** Zero does not even yield. */
  readonly workMs: number;
}

export class Turn {
  /** What the call threw, once it is over. */
  refusal: unknown;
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
  readonly #user: Caller;
  #grants = 0;
  /** When each of its grants was released. */
  readonly #releases: number[] = [];
  #token: bigint | undefined;
  #expiriesAtGrant = 0;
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
    this.#user = new Caller(stage, client, zk, id);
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
    this.#controller = this.#manner.controller;
    if (abortAfterMs !== undefined || world.chance(0.15)) this.#controller ??= new AbortController();
    const controller = this.#controller;
    if (controller) controllers.add(controller);
    if (abortAfterMs !== undefined) machine.setTimer(() => controller?.abort(ENOUGH), abortAfterMs).unref();
    const calledAt = machine.monotonic();
    this.#note?.(
      `asks: ${JSON.stringify({ ...this.#manner, ...this.#entry, recipe: undefined, locks: undefined, within: undefined })}`,
    );
    referee.progress.move(this.#claim, 'waiting');
    if (!controller && timeoutMs === undefined && !this.#manner.isTry) referee.patient.add(this.#caller);
    if (this.#entry.reclaims) referee.tenures.reclaimers.add(`${this.#client.name} ${this.#entry.owner}`);
    try {
      const options = { timeoutMs, signal: controller?.signal, within: this.#manner.within };
      const [call, story] = referee.channels.follow(this.#id, () => this.#call(options));
      this.#story = story;
      await call;
    } catch (error) {
      this.refusal = error;
      this.#note?.(`is refused: ${error}`);
      if (namesReceiveLimit(error)) referee.progress.refusedAtLimit(this.#claim);
      const waitedMs = machine.monotonic() - calledAt;
      const isAbort = controller?.signal.aborted && error === controller.signal.reason;
      if (!isAbort && !isExpected(this.#user, this.#entry, this.#manner, { error, waitedMs })) {
        const failure = { worker: this.#client.index, code: codeOf(error), at: world.clock.now };
        world.history.failures.push({ ...failure, message: `${this.#id}: ${error}` });
      }
    }
    if (controller) controllers.delete(controller);
    referee.progress.move(this.#claim, 'gone');
    referee.patient.delete(this.#caller);
    for (const resolve of this.#onEnd) resolve();
    world.later(0, () => this.#checkStory(this.refusal));
    return this.#grants > 0;
  }

  #call(options: AcquireOptions): Promise<unknown> {
    const { recipe } = this.#entry;
    if (recipe instanceof Election) return this.#stand(recipe, options.signal);
    if (this.#manner.isTry || this.#stage.world.chance(this.#entry.isReentrant ? 0.1 : 0.6))
      return this.#acquireAndRelease(recipe, options);
    return this.#withLock(recipe, options);
  }

  /** It rejects if the grant was lost or the signal aborted meanwhile. An OwnerLock's callbacks take turns. */
  async #withLock(recipe: Lockable, options: AcquireOptions): Promise<void> {
    const { callbacks } = this.#stage.referee;
    const line = `${this.#client.name} ${this.#sessionAtCall} ${this.#entry.owner ?? this.#id}`;
    let hasToReject = false;
    const result = await recipe.withLock(async (grant) => {
      if (callbacks.has(line)) this.#user.fail('reentry', 'runs beside another callback of its identity');
      callbacks.add(line);
      await this.#work(grant, true);
      callbacks.delete(line);
      hasToReject = !grant.held || options.signal?.aborted === true;
      return this.#id;
    }, options);
    if (hasToReject || result !== this.#id) this.#user.fail('error', `got ${result} from withLock, and no error`);
  }

  async #stand(election: Election, signal: AbortSignal | undefined): Promise<void> {
    const { progress } = this.#stage.referee;
    const lead = async (grant: Grant): Promise<void> => {
      await this.#work(grant, true);
      if (grant.signal.aborted) progress.move(this.#claim, 'waiting');
    };
    await election.run(lead, { signal });
    if (this.#grants === 0) this.#user.fail('error', 'saw its run end without having led');
  }

  async #acquireAndRelease(recipe: Lockable, options: AcquireOptions): Promise<void> {
    const { progress } = this.#stage.referee;
    const { isTry, timeoutMs, abortAfterMs } = this.#manner;
    const call = isTry ? recipe.tryAcquire(options) : recipe.acquire(options);
    const limitMs = isTry ? 0 : (timeoutMs ?? abortAfterMs);
    const grant = await (limitMs === undefined ? call : progress.settles(this.#id, 'the acquire', call, limitMs));
    if (!grant) return this.#note?.('finds it taken');
    const tenure = await this.#work(grant, false);
    const release = grant.release();
    if (grant.held) this.#user.fail('unguarded', 'is still held after its release');
    if (tenure && this.#client.mayCommit && this.#stage.world.chance(0.05))
      this.#client.unawaited.push(writeOnGrant(this.#user, grant, tenure.holds, () => this.#releases[0] as number));
    await progress.settles(this.#id, 'the release', release);
  }

  async #work(grant: Grant, hasCallback: boolean): Promise<Tenure | undefined> {
    const { world, referee } = this.#stage;
    const client = this.#client;
    this.#note?.(`is granted ${grant.path} with the token ${grant.token}`);
    referee.progress.move(this.#claim, 'holding');
    if (this.#controller?.signal.aborted) this.#user.fail('aborted', 'was granted after its signal had aborted');
    this.#token = grant.token;
    this.#expiriesAtGrant = client.expiries;
    // It joins a grant that it may be nested in, so it cannot wait for a renewal.
    const isReentry = this.#entry.hasNoQueue && world.history.holds.some(({ token }) => token === grant.token);
    const paths = ((grant as { paths?: readonly string[] }).paths ?? [grant.path]).map((path) => world.chroot + path);
    const unreleased = { id: this.#id, client, zk: this.#zk, paths, token: grant.token, hasCallback };
    referee.tenures.unreleased.add(unreleased);
    const tenure = this.#begin(grant, paths, isReentry === true);
    const grantedAt = world.clock.now;
    if (!tenure && isLapse(grant)) world.fail('stale', `${this.#id} was granted when its lease had lapsed`);
    client.onGrant?.();
    if (tenure) {
      const { workMs } = this.#manner;
      const first = this.#write(tenure, grant, world.writeChance);
      if (first) await first;
      const nested = this.#nest(tenure, grant, hasCallback);
      if (nested) await nested;
      if (workMs > 0 || client.clingsUntil > world.clock.now) await this.#keep(tenure, grant, workMs);
      if (world.hasStubbornHolders) await referee.progress.outwaitOthers((delayMs) => client.machine.sleep(delayMs));
      if (world.chance(0.15) && grant.held) this.#zk.setData(LEDGER, tenure.holds[0]?.id ?? '').catch(ignore);
      const last = this.#write(tenure, grant, grant.held ? world.writeChance : 0.5);
      if (last) await last;
      referee.tenures.end(tenure);
    }
    const isStepDown = this.#entry.recipe instanceof Election && this.#controller?.signal.aborted;
    if (isStepDown && grant.held) this.#user.fail('warning', 'still leads after its signal has aborted');
    if (!grant.held) {
      this.#note?.(`has lost its grant: ${grant.signal.reason}`);
      if (!grant.signal.aborted) world.fail('warning', `${this.#id} is not held, and its signal is silent`);
      if (codeOf(grant.signal.reason) !== 'LOCK_LOST') this.#user.fail('warning', `heard ${grant.signal.reason}`);
      if (!isStepDown) this.#checkDisturbed(`lost its grant: ${grant.signal.reason}`);
      if (isLapse(grant) && !isReentry && this.#hasOnlyStalledBefore(grantedAt))
        world.fail('stale', `${this.#id} was granted after a stall, on a lease that could not be renewed`);
      // Work does not always stop at once.
      if (world.chance(0.3)) await client.machine.sleep(world.between(1, T / 4));
    }
    this.#note?.('releases');
    referee.tenures.unreleased.delete(unreleased);
    this.#releases.push(world.clock.now);
    referee.progress.move(this.#claim, 'gone');
    return tenure;
  }

  #nest({ holds }: Tenure, grant: Grant, hasCallback: boolean): Promise<void> | undefined {
    const [stage, client, entry] = [this.#stage, this.#client, this.#entry];
    const { world } = stage;
    const isImplicit = hasCallback && (entry.isReentrant || (entry.hasNoQueue === true && world.chance(0.1)));
    if (!isImplicit && (entry.recipe instanceof Election || !world.chance(0.12) || world.theme.crowd)) return undefined;
    // This call has the callback's context, or its grant, but starts after its end. So it must queue like any other.
    const manner = { workMs: 1, within: isImplicit ? undefined : grant };
    const stray = (): Promise<boolean> => new Turn(stage, client, this.#zk, `${this.#id}s`, manner).take();
    if (world.chance(0.2)) client.unawaited.push(new Promise<void>((resolve) => this.#onEnd.push(resolve)).then(stray));
    return new Nest(this.#user, this.#claim, holds, isImplicit === true).fill(grant, entry, this.#id);
  }

  /** Now and then a write, which it may leave under way. A plain one belongs to the session of the grant. */
  #write({ holds }: Tenure, grant: Grant, chance: number): Promise<unknown> | undefined {
    const { world, referee } = this.#stage;
    const client = this.#client;
    const [hold] = holds;
    if (!hold || world.theme.crowd || !world.chance(chance)) return undefined;
    const ownsNode = client.expiries === this.#expiriesAtGrant && referee.tenures.takenOf(hold) === undefined;
    const grants = this.#grants;
    const call =
      client.mayCommit && world.chance(0.75)
        ? writeOnGrant(this.#user, grant, holds, () => this.#releases[grants - 1] ?? Infinity)
        : writePlainly(this.#user, ownsNode ? hold.session : undefined);
    client.unawaited.push(call);
    return world.chance(0.5) ? call : undefined;
  }

  /** What the channels said of a call that was granted once, or never. */
  #checkStory(error: unknown): void {
    const { wait, grant, fail, loss } = this.#story?.heard ?? {};
    const { world } = this.#stage;
    const [first] = this.#entry.locks;
    if (loss) this.#checkDisturbed(`was reported as lost: ${loss.error}`);
    if (!wait || this.#entry.recipe instanceof Election) return;
    if (wait.lock !== first?.path) world.fail('channels', `${this.#id} was reported as waiting for ${wait.lock}`);
    if (this.#token !== undefined && grant?.token !== this.#token)
      world.fail('channels', `${this.#id} was reported with another token`);
    if (fail && fail.error !== error)
      world.fail('channels', `${this.#id} got ${error}, and ${fail.error} was reported`);
  }

  #begin(grant: Grant, paths: readonly string[], isReentry: boolean): Tenure | undefined {
    const { world, referee } = this.#stage;
    const { locks, owner = this.#id, isReader = false, linger } = this.#entry;
    const id = ++this.#grants === 1 ? this.#id : `${this.#id}+${this.#grants}`;
    if (this.#story?.heard.requeue) this.#checkDisturbed('went to the back of the queue');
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
    this.#checkRequeueTold();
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

  /** A waiter that has had two nodes in one directory was sent to the back, unless it never knew of the first. */
  #checkRequeueTold(): void {
    const { world, referee } = this.#stage;
    const { heard } = this.#story ?? {};
    // Cut off while its directories are being made, a MultiLock may make a node that it does not keep.
    const isInterrupted = this.#entry.rejoinsAfterLoss && !this.#user.isUndisturbed;
    const isUnsure = isInterrupted || this.#client.machine.route.hasLostCreate || world.hasStruck('reply-malformed');
    if (!heard?.wait || heard.requeue || isUnsure || this.#entry.hasNoQueue || this.#entry.linger) return;
    const directories = referee.tenures.placesOf(this.#id).map(({ path }) => parentOf(path));
    if (new Set(directories).size < directories.length && !(this.#entry.recipe instanceof Election))
      this.#user.fail('channels', 'joined again, and no lock:requeue said so');
  }

  /** Its first node, which is its place unless the channels, or the rules of its recipe, say that it lost that. */
  #arrivalAt(directory: string): Arrival | undefined {
    const { world, referee } = this.#stage;
    const { hasNoQueue, rejoinsAfterLoss, linger } = this.#entry;
    const { isTry, timeoutMs } = this.#manner;
    if (hasNoQueue || linger || isTry || timeoutMs === 0 || this.#grants > 1 || !this.#story?.heard.wait)
      return undefined;
    // A semaphore's permit is no place in its queue. It would be found if the real place arrived late, and is not on record.
    const isPlace = (path: string): boolean => path.startsWith(world.chroot + directory) && !path.includes('/leases/');
    const place = referee.tenures.placesOf(this.#id).find(({ path }) => isPlace(path));
    const mayHaveLost = this.#client.isDisturbed || world.isDisturbed || this.#client.machine.route.hasLostCreate;
    const mayHaveRejoined = rejoinsAfterLoss === true && mayHaveLost;
    const isForfeit = this.#story.heard.requeue !== undefined || this.#story.state === 'over' || mayHaveRejoined;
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
