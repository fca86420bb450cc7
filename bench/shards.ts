// A fleet of processes shares out shards. They start together, then one leaves, and then it joins again.
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../src/cli/bench/statistics.js';
import { startProfile } from './profile.js';
import type { Reading } from './results.js';
import { nameOf, type Scenario } from './scenario-catalog.js';
import type { Stage } from './servers.js';
import { isSettled, machineMs, replay, type ShardEvent } from './shard-log.js';
import { startScript, type Worker } from './worker.js';
import type { MemberOrder } from './workers/shard-member.js';

const MEMBERS = 10;
/** The members are asked for their events this seldom, to leave them the processor. The events carry their own times. */
const POLL_MS = 500;
const LIMIT_MS = 90_000;

export async function shareOut(
  stage: Stage,
  scenario: Scenario,
  { compiled, profileDirectory }: { compiled: string; profileDirectory: string | undefined },
): Promise<Reading[]> {
  const shards = scenario.size as number;
  const everyone = Array.from({ length: MEMBERS }, (_, member) => member);
  const starting = everyone.map(() => startScript(compiled, 'shard-member.js', [stage.addresses.direct]));
  const tell = async <Answer>(member: number, order: MemberOrder): Promise<Answer> =>
    ((await starting[member]) as Worker).ask(order);
  let log: ShardEvent[] = [];

  async function hasNews(): Promise<boolean> {
    const answers = await Promise.all(
      everyone.map((member) => tell<{ events: ShardEvent[] }>(member, { step: 'events' })),
    );
    const news = answers.flatMap(({ events }, member) => events.map((event) => ({ ...event, member })));
    log = log.concat(news);
    return news.length > 0;
  }

  /** Gives `order` to `told`, and waits until the shards have come to rest with `members`. */
  async function change(title: string, told: number[], order: MemberOrder, members: number[]): Promise<Reading[]> {
    const [before, startedAt] = [await stage.requests(), machineMs()];
    await Promise.all(told.map((member) => tell(member, order)));
    do {
      if (machineMs() > startedAt + LIMIT_MS)
        throw new Error(`${title}: the shards did not settle in ${LIMIT_MS / 1000} s`);
      await sleep(POLL_MS);
    } while ((await hasNews()) || !isSettled(replay(log), shards, members));
    const requests = (await stage.requests()) - before;
    const { moves, lastAtMs } = replay(log);
    const gapsMs = moves.filter(({ atMs }) => atMs > startedAt).map(({ gapMs }) => gapMs);
    const settling: Reading = { what: `${title}: time to settle`, value: (lastAtMs - startedAt) / 1000, unit: ' s' };
    if (told.length > 1) return [settling];
    return [
      settling,
      { what: `${title}: shards that move`, value: gapsMs.length, unit: '' },
      { what: `${title}: a moved shard has no owner, median`, value: median(gapsMs), unit: ' ms' },
      { what: `${title}: a moved shard has no owner, longest`, value: Math.max(...gapsMs), unit: ' ms' },
      { what: `${title}: requests for each move`, value: requests / gapsMs.length, unit: '' },
    ];
  }

  try {
    const [first] = await Promise.all(starting);
    const saveProfile = await startProfile(first as Worker, profileDirectory, nameOf(scenario));
    const join: MemberOrder = { step: 'join', path: await stage.newDirectory(), shards };
    const readings = [
      ...(await change('All ten start', everyone, join, everyone)),
      ...(await change('One leaves', [0], { step: 'leave' }, everyone.slice(1))),
      ...(await change('One joins', [0], join, everyone)),
    ];
    await saveProfile();
    return readings;
  } finally {
    await Promise.allSettled(starting.map(async (worker) => (await worker).stop()));
  }
}
