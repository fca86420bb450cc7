// Calls that are nested in a grant, by `within` or by the async context of a reentrant lock. Those that enter are recorded
// under the outer call's owner, so the checker sees it if the node goes before the last of them has ended. A stray call
// has an owner of its own.
import type { AcquireOptions, Grant } from '../../src/index.js';
import type { Actor } from './actor.js';
import { Call, type Ending, type Plan, type Tenure } from './call.js';
import type { SoakLock } from './locks.js';

const MAX_DEPTH = 2;

const SHAPES = [
  { activity: 'nested calls, awaited', calls: 1, isAwaited: true },
  { activity: 'nested calls, side by side', calls: 3, isAwaited: true },
  { activity: 'nested calls, not awaited', calls: 2, isAwaited: false },
] as const;

/** Resolves once every call that came of it has ended too. */
export async function takeNestingTurn(actor: Actor, outer: Call, options: AcquireOptions): Promise<Ending> {
  const { random } = actor;
  const { plan } = outer;
  const loose: Promise<unknown>[] = [];
  const verb = plan.reentrant ? 'withLock' : random.pick(['withLock', 'acquire'] as const);
  const turn: Promise<Ending> = outer.run(verb, options, async (tenure) => {
    await nestIn(actor, plan, tenure, 1, loose);
    // It inherits this callback's context, and starts after its end.
    if (random.next() < 0.2) loose.push(turn.then(() => stray(actor, plan, tenure.grant)));
  });
  const ending = await turn;
  // The list can grow meanwhile.
  for (const call of loose) await call;
  return ending;
}

async function nestIn(
  actor: Actor,
  outer: Plan,
  parent: Tenure,
  depth: number,
  loose: Promise<unknown>[],
): Promise<void> {
  const { random, recorder } = actor;
  const { activity, calls, isAwaited } = random.pick(SHAPES);
  const siblings = new Map<SoakLock, Grant>();
  const enter = (): Promise<Ending> => {
    const verb = random.pick(['withLock', 'withLock', 'acquire', 'tryAcquire'] as const);
    const plan = coveredBy(actor, outer);
    const options = { timeoutMs: random.next() < 0.2 ? random.int(3) : undefined, ...withinOf(outer, parent.grant) };
    const takesTurns = !plan.isReader && (verb === 'withLock' || !plan.lock.isSharedByOwner);
    return new Call(actor, plan).run(verb, options, async (tenure) => {
      const { grant } = tenure;
      const { path, token } = parent.grant;
      if (grant.token !== token) recorder.find('nesting', `a call nested in ${path} was given ${grant.path}`);
      for (const lock of takesTurns ? (plan.accounts ?? [plan.lock]) : []) {
        if (siblings.get(lock)?.held) recorder.find('nesting', `two calls nested side by side in ${path} held at once`);
        siblings.set(lock, grant);
      }
      recorder.count(activity);
      if (options.within) recorder.count(outer.accounts ? 'calls within a MultiLock' : 'calls within a grant');
      const canNest = verb === 'withLock' || (!plan.reentrant && takesTurns);
      if (canNest && depth < MAX_DEPTH && random.next() < 0.2) await nestIn(actor, plan, tenure, depth + 1, loose);
      else await tenure.keep(random.int(isAwaited ? 2 : 5));
    });
  };
  const nested = Promise.all(Array.from({ length: calls }, enter));
  if (isAwaited) await nested;
  else loose.push(nested);
  await parent.keep(0);
}

function withinOf({ reentrant }: Plan, within: Grant): Pick<AcquireOptions, 'within'> {
  return reentrant ? {} : { within };
}

/** The same lock, a writer's read side, or some of a MultiLock's paths. */
function coveredBy({ random }: Actor, outer: Plan): Plan {
  const isReader = outer.isReader || (outer.lock.hasReaders === true && random.next() < 0.5);
  const plan = { ...outer, isReader, isNested: true, commits: random.next() < 0.1 };
  if (!outer.accounts) return plan;
  const lock = random.pick(outer.accounts);
  const accounts = outer.accounts.filter((account) => account === lock || random.next() < 0.5);
  return { ...plan, lock, accounts: accounts.length > 1 ? accounts : undefined };
}

function stray(actor: Actor, outer: Plan, released: Grant): Promise<Ending> {
  const call = new Call(actor, { ...outer, identity: actor.recorder.newId() });
  return call.run('withLock', withinOf(outer, released), ({ keep }) => {
    actor.recorder.count('stray calls that queued');
    return keep(1);
  });
}
