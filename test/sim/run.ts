// One run: a world, its workload and its faults, from the first connect to the last close. This is the bundle's entry.
import { setImmediate } from 'node:timers/promises';
import type { Service } from './activities/activity.js';
import { ACTIVITIES, ACTIVITY_DECK } from './activities/all.js';
import { confineAsyncContexts } from './async-context.js';
import { CONTESTS, type Contest, LONGEST_IDLE_MS } from './contests.js';
import { sendCrowd } from './crowds.js';
import { ERRANDS, runErrand } from './errands/all.js';
import { Schedule } from './faults/schedule.js';
import { Foreigner } from './foreign.js';
import { shorten } from './model/describe.js';
import { createRoots } from './roots.js';
import { Referee, type Stage } from './rules/referee.js';
import { THEMES } from './themes.js';
import { Turn } from './turn.js';
import { startCallers, type Task } from './workload.js';
import { Client, codeOf, type Finding, T, World } from './world.js';

export { ACTIVITIES, CONTESTS };

/** Far more than any run takes unless something spins. */
const MAX_STEPS = 400_000;

export interface RunOptions {
  /** Receives the transcript, line by line. */
  readonly print?: (line: string) => void;
  /** In place of those that the seed picks. */
  readonly contest?: string;
  readonly theme?: string;
  readonly activity?: string;
}

export interface RunResult {
  readonly contest: string;
  readonly findings: readonly Finding[];
  readonly grants: number;
  readonly faults: readonly string[];
  readonly virtualMs: number;
}

export async function simulate(seed: number, options: RunOptions = {}): Promise<RunResult> {
  const { print, contest: chosen, theme } = options;
  const world = new World(
    seed,
    theme,
    print && ((at, who, text): void => print(`${at.toFixed(3).padStart(10)}  ${who.padEnd(7)} ${shorten(text)}`)),
  );
  const picked = world.random.pick(world.theme.contests ?? Object.keys(CONTESTS));
  const name = chosen ?? picked;
  const contest = (CONTESTS[name] as (random: unknown) => Contest)(world.random);
  world.isCluttered =
    world.theme === THEMES.anything && seed % 4 === 0 && !['owner-lock', 'reclaim', 'semaphore'].includes(name);
  world.activity = pickActivity(world, options.activity);
  // In turn, so that a few runs of the theme are enough for all of them.
  if (world.theme === THEMES.errands) world.errand = Object.keys(ERRANDS).at(seed % Object.keys(ERRANDS).length);
  world.isRoomy = world.errand !== undefined || (world.activity !== undefined && !ACTIVITIES[world.activity]?.isFrugal);
  const stage = { world, contest, referee: new Referee(world, contest) };
  world.clock.note?.('world', `the contest is ${name}${world.activity ? `, and the activity ${world.activity}` : ''}`);

  const crashed = (error: unknown): void => world.fail('crash', String((error as Error)?.stack ?? error));
  process.on('uncaughtException', crashed).on('unhandledRejection', crashed);
  const endAsyncContexts = confineAsyncContexts();
  let isFinished = false;
  play(stage).then(() => {
    isFinished = true;
    world.clock.stop();
  }, crashed);
  await world.clock.run(MAX_STEPS).catch(crashed);
  // Node tells of unhandled rejections only when no tick is pending.
  await setImmediate();
  process.off('uncaughtException', crashed).off('unhandledRejection', crashed);
  stage.referee.channels.stop();
  endAsyncContexts();

  if (!isFinished && world.findings.length === 0) world.fail('endless', `the run did not end in ${MAX_STEPS} steps`);
  stage.referee.checkHistory();
  const { findings, history, clock } = world;
  const faults = history.faults.map(({ kind }) => kind);
  return {
    contest: world.activity ? `${name} and ${world.activity}` : name,
    findings,
    grants: history.holds.length,
    faults,
    virtualMs: clock.now,
  };
}

function pickActivity(world: World, chosen: string | undefined): string | undefined {
  const { theme, random } = world;
  const [picked, isWanted] = [random.pick(ACTIVITY_DECK), world.chance(theme.activityChance ?? 0.3)];
  const name = chosen ?? (isWanted ? picked : undefined);
  if (name === undefined || theme.crowd || world.isTight || theme === THEMES.errands) return undefined;
  return ACTIVITIES[name]?.isFrugal || !(world.isCramped || theme.hasReplyLimit || theme.isDistant) ? name : undefined;
}

async function play(stage: Stage): Promise<void> {
  const { world, referee } = stage;
  const { random, clients } = world;
  createRoots(world);
  await world.sleep(3);
  for (let count = world.errand ? 2 : random.pick([1, 2, 2, 2, 3, 3]); count > 0; count--)
    referee.watch(new Client(world));
  const services: Service[] = [];
  const tasks = startWork(stage, services);
  const schedule = new Schedule(stage);
  const chains = random.pick(world.theme.chains ?? [2, 3, 4]);
  for (let chain = 0; chain < chains; chain++) schedule.start(1 + random.int(world.theme.chainLength ?? 3));
  // A killed client's tasks never end.
  await Promise.all(tasks.map(({ client, done }) => (client ? Promise.race([done, client.death]) : done)));
  schedule.stop();

  const survivors = clients.filter(({ isKilled }) => !isKilled);
  for (const { unawaited } of survivors) for (const call of unawaited) await call;
  world.clock.note?.('world', 'all work is done');
  const live = services.filter(({ client }) => !client?.isKilled);
  if (live.length > 0)
    await awaitNone(stage, 'converges', () => live.flatMap((service) => service.discrepancy() ?? []));
  await Promise.all(live.map((service) => service.close()));
  // A caller that has given up may still have a create on its way, behind those of its directory.
  // Each request crosses the client's link twice, and up to four links between the servers.
  const linkMs = Math.max(...clients.map(({ machine }) => machine.route.latencyMs));
  await world.sleep(12 * (2 * linkMs + 4 * world.ensemble.config.peerLatencyMs));
  // The clients stay open, so that no session's end hides an orphan.
  await awaitNone(stage, 'leftover', () => referee.leftovers(), LONGEST_IDLE_MS);

  // Whatever has happened, the lock still works. After a calm run even a single attempt finds it free.
  const last = random.pick(survivors);
  const isCalm = !last.isDisturbed && world.healedAt === -Infinity;
  const turn = new Turn(stage, last, await last.open(), `${last.name}.last`, { workMs: 0, isTry: isCalm });
  const isGranted = await turn.take();
  // A registration's receipt can leave a cramped session too little room for a MultiLock.
  const hasReceipt = world.activity === 'register' && world.mayCountTwoHops;
  const isFull = world.isCramped && hasReceipt && codeOf(turn.refusal) === 'SESSION_FULL';
  if (!isGranted && isCalm && !isFull) world.fail('progress', 'the lock was free, and an attempt did not get it');

  for (const client of survivors) {
    for (const call of client.unawaited) await call;
    const zk = await client.latest();
    if (zk) referee.close(client, zk);
  }
  await Promise.all(survivors.flatMap(({ closings }) => closings));
  await world.sleep(1);
  referee.checkClosed();
}

function startWork(stage: Stage, services: Service[]): Task[] {
  const { world, contest } = stage;
  const { clients, random } = world;
  const { crowd } = world.theme;
  if (world.errand) return [{ done: runErrand(stage, world.errand) }];
  if (crowd) {
    const isInStep = world.chance(0.6);
    return clients.slice(0, 2).map((client) => ({ client, done: sendCrowd(stage, client, isInStep) }));
  }

  const tasks = world.activity ? (ACTIVITIES[world.activity]?.start(stage, services) ?? []) : [];
  // Without the usual callers, more of the faults meet the activity.
  if (world.activity && world.activity !== 'onlookers' && world.chance(0.6)) return tasks;
  tasks.push(...clients.flatMap((client) => startCallers(stage, client)));
  const [lock] = contest.locks;
  world.hasForeigners = lock?.foreign !== undefined && world.chance(0.4) && !world.isCluttered;
  for (let index = world.hasForeigners ? random.int(2) : -1; lock && index >= 0; index--) {
    tasks.push({ done: new Foreigner(stage, lock, index).run() });
  }
  return tasks;
}

/** Waits until `find` has no complaint, for as long as the bound on progress allows. */
async function awaitNone(
  { world, referee }: Stage,
  rule: string,
  find: () => string[],
  allowanceMs = 0,
): Promise<void> {
  const since = world.clock.now + allowanceMs;
  for (let pauseMs = 15; ; pauseMs = Math.min(2 * pauseMs, T / 8)) {
    await world.sleep(pauseMs);
    const complaints = find();
    if (complaints.length === 0) return;
    if (referee.progress.isOverdue(since)) world.fail(rule, complaints.join(', '));
  }
}
