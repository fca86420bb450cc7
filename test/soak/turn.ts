// The ways in which a caller takes a turn at a lock.
import { type AcquireOptions, Election, type LingerOptions } from '../../src/index.js';
import { type Actor, isClosed, isOutage } from './actor.js';
import { Call, type Plan, type Tenure, type Verb } from './call.js';
import { clock } from './history.js';
import { ACCOUNTS, LOCKS, SESSION_MS, type SoakLock } from './locks.js';
import { takeNestingTurn } from './nesting.js';

/** Only a rival ends a node that may idle for ever, so a rival that goes unnoticed shows as a lock that has stopped. */
const LINGER_TIMES: (true | LingerOptions)[] = [
  true,
  { idleMs: 5, sliceMs: 1 },
  { idleMs: Infinity, sliceMs: 5 },
  { idleMs: Infinity },
];

/** Chooses among the ways in which that lock is used. */
export function planFor({ recorder, random }: Actor, lock: SoakLock): Plan {
  const isShared = lock.isSharedByOwner && random.next() < 0.3;
  const plan = {
    lock,
    identity: isShared ? `shared/${process.pid}` : recorder.newId(),
    isReader: lock.hasReaders === true && random.next() < 0.6,
  };
  if (lock.isAccount && random.next() < 0.5) {
    return { ...plan, accounts: ACCOUNTS.filter((account) => account === lock || random.next() < 0.6) };
  }
  return {
    ...plan,
    linger: lock.hasLingerers && random.next() < 0.8 ? random.pick(LINGER_TIMES) : undefined,
    reentrant: lock.hasNesting && random.next() < 0.7,
  };
}

export function eitherVerb({ random }: Actor): Verb {
  return random.pick(['withLock', 'acquire']);
}

export async function takeTurn(actor: Actor, plan: Plan): Promise<void> {
  const { random, recorder } = actor;
  const call = new Call(actor, plan);
  const { recipe } = call;
  const work = ({ keep }: Tenure): Promise<void> => {
    const length = random.next();
    return keep(length < 0.3 ? 0 : length < 0.998 ? random.int(6) : random.int(400));
  };

  const style = random.next();
  // These limits are about as long as a wait, so they strike at every step of it.
  const limitMs = 1 + random.int(random.pick([5, 40, 400]));
  const options: AcquireOptions = {};
  if (style < 0.1) options.signal = AbortSignal.timeout(limitMs);
  else if (recipe instanceof Election) {
    if (style < 0.18) return observe(actor, recipe);
  } else if (style < 0.17) return void (await call.run('tryAcquire', {}, work));
  else if (style < 0.24) options.timeoutMs = 0;
  else if (style < 0.34) options.timeoutMs = limitMs;

  const nests = plan.reentrant || (!(recipe instanceof Election) && random.next() < (plan.accounts ? 0.25 : 0.08));
  const turn = nests ? takeNestingTurn(actor, call, options) : call.run(eitherVerb(actor), options, work);
  // A lingering caller has no place of its own in the queue.
  if (!plan.linger && random.next() < (plan.lock.permits > 1 ? 0.3 : 0.05)) call.witness();
  const ending = await turn;
  if (options.timeoutMs === 0 && ending !== 'failed') recorder.count(`single attempts ${ending}`);
}

/** Follows the leader for a moment, which must leave no watch behind. */
async function observe(actor: Actor, election: Election): Promise<void> {
  const { zk, random, recorder } = actor;
  const signal = AbortSignal.timeout(1 + random.int(50));
  try {
    for await (const _ of election.observe({ signal })) if (random.next() < 0.3) break;
  } catch (error) {
    if (error !== signal.reason && !isOutage(zk, error)) recorder.fail(error);
  }
}

/** Asks again as soon as it has released, with no timer or socket in between. `goesOn` is asked before each turn. */
export async function loopTightly(actor: Actor, plan: Plan, goesOn: () => boolean): Promise<void> {
  const { zk, recorder } = actor;
  while (!isClosed(zk) && goesOn()) {
    await new Call(actor, plan).run(eitherVerb(actor), {}, ({ keep }) => {
      recorder.count('lingering turns in a tight loop');
      return keep(0);
    });
  }
}

/** For when nobody holds or waits. A single attempt must then be granted, unless it had no server or ran out of time. */
export async function attemptFreeLocks(actor: Actor): Promise<void> {
  const { zk, recorder } = actor;
  for (const lock of LOCKS) {
    const plan = planFor(actor, lock);
    const call = new Call(actor, plan.linger ? { ...plan, linger: { idleMs: 1 } } : plan);
    if (call.recipe instanceof Election) continue;
    const before = { at: clock(), state: zk.state, reconnects: actor.reconnects };
    const ending = await call.run('acquire', { timeoutMs: 0 }, ({ keep }) => keep(0));
    const wasConnected = before.state === 'connected' && zk.state === 'connected';
    // Its release may still be on the way, so the next lock might not be free.
    if (!wasConnected || actor.reconnects !== before.reconnects || clock() - before.at > 0.9 * SESSION_MS) return;
    recorder.count('attempts at a free lock');
    if (ending === 'refused') recorder.find('attempts', `${lock.name} was free, and timeoutMs: 0 was refused`);
  }
}
