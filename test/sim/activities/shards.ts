// Members come and go. A shard never has two owners, its checkpoint passes from each to the next, and the loads even out.
import { type Grant, Shards } from '../../../src/index.js';
import type { Hold } from '../../soak/history.js';
import { Caller, ENOUGH } from '../caller.js';
import type { Stage } from '../rules/referee.js';
import type { Client } from '../world.js';
import { type Activity, unlessKilled } from './activity.js';

const SHARDS_PATH = '/shards';
const FAILURE = 'the work has failed';

interface Member {
  readonly client: Client;
  readonly names: readonly string[];
  readonly stop: AbortController;
  /** Its shards whose work has begun, each with its grant. */
  readonly owned: Map<string, Grant>;
  caller?: Caller;
}

export const SHARDS: Activity = {
  weight: 2,
  start(stage, services) {
    const { world, referee } = stage;
    const { random, clients } = world;
    const all = Array.from({ length: 2 + random.int(4) }, (_, index) => `${index}`);
    const isMixed = world.chance(0.3);
    referee.otherLocks.push(...all.map((shard) => ({ name: `shard ${shard}`, permits: 1 })));
    const members: Member[] = [];
    const runs: Promise<unknown>[] = [];
    const join = (client: Client): Member => {
      const names = isMixed && world.chance(0.5) ? all.slice(1).reverse() : all;
      const member = { client, names, stop: new AbortController(), owned: new Map() };
      runs.push(unlessKilled(member, serve(stage, member, `member${members.push(member)}`)));
      return member;
    };
    const deploy = async (): Promise<void> => {
      for (const client of clients) join(client);
      for (let changes = random.int(3); changes > 0; changes--) {
        await world.sleep(world.between(0, 80));
        const { client, stop } = world.chance(0.5) ? random.pick(members) : join(random.pick(clients));
        if (world.chance(0.6)) client.machine.setTimer(() => stop.abort(ENOUGH), world.between(0, 30)).unref();
      }
      await world.sleep(80);
    };
    const live = (): Member[] => members.filter(({ client, stop }) => !client.isKilled && !stop.signal.aborted);
    services.push({
      discrepancy: () => findImbalance(live()),
      async close() {
        const [first] = live();
        if (first) await checkOwners(first, live());
        for (const { stop } of members) stop.abort(ENOUGH);
        await referee.progress.settles('world', 'the end of the members', Promise.all(runs));
      },
    });
    return [{ done: deploy() }];
  },
};

/** Runs again after a failure, as a supervisor would have it. */
async function serve(stage: Stage, member: Member, name: string): Promise<void> {
  const { names, stop, owned } = member;
  while (!stop.signal.aborted) {
    const caller = await Caller.on(stage, member.client, name);
    member.caller = caller;
    let working = 0;
    const work = async (shard: string, grant: Grant): Promise<void> => {
      working++;
      await consume(caller, member, shard, grant).finally(() => working--);
    };
    const shards = new Shards(caller.zk, SHARDS_PATH, names[0] === '0' ? names.length : names, {
      identity: caller.who,
    });
    await shards.run(work, { signal: stop.signal }).then(
      () => caller.fail('shards', 'saw its run resolve'),
      (error) => error === FAILURE || caller.excuse(error),
    );
    if (working > 0) caller.fail('shards', 'saw its run end before its work had');
    owned.clear();
    if (!stop.signal.aborted) await caller.pause(stage.world.hasStruck('delete-refused') ? 500 : 10);
  }
}

async function consume(caller: Caller, { names, owned }: Member, shard: string, grant: Grant): Promise<void> {
  const { client, zk, who, stage } = caller;
  const { world, referee } = stage;
  const { nodes } = world.ensemble.truth;
  const [path, checkpoint] = [world.chroot + grant.path, `/checkpoints/${shard}`];
  const { token, signal } = grant;
  caller.note(`owns the shard ${shard}`);
  if (!names.includes(shard)) caller.fail('shards', `was given the shard ${shard}, which it does not name`);
  const facts = { id: who, worker: client.index, lock: `shard ${shard}`, owner: who, isReader: false, path, token };
  const tenure = referee.tenures.begin([{ ...facts, session: zk.sessionId }], client, grant);
  if (!tenure) return;
  owned.set(shard, grant);
  const unreleased = { id: who, client, zk, paths: [path], token, hasCallback: true };
  const stands = (): boolean => nodes.get(path)?.stat.czxid === token;
  referee.tenures.unreleased.add(unreleased);
  try {
    if (world.history.holds.length < 20 && world.chance(0.03)) throw FAILURE;
    // Work that returns keeps its shard.
    if (world.chance(0.15)) return;
    const seen = await zk.getData(checkpoint).then(
      ({ data }) => `${data}`,
      () => undefined,
    );
    if (seen !== undefined && stands() && seen !== `${nodes.get(world.chroot + checkpoint)?.data}`)
      caller.fail('shards', `read the checkpoint "${seen}", which is not the last`);
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    const fence = tenure.holds as Hold[];
    const write = referee.writes.track({ who, client, isCommit: true, fence, session: fence[0]?.session });
    const isLoss = (code: string): boolean => code === 'LOCK_LOST' && !caller.isUndisturbed;
    await caller.write(
      write,
      grant.update(checkpoint, () => write.data),
      isLoss,
    );
  } finally {
    referee.tenures.end(tenure);
    referee.tenures.unreleased.delete(unreleased);
  }
}

function shardsOf({ owned }: Member): string[] {
  return [...owned].flatMap(([shard, { held }]) => (held ? shard : []));
}

function findImbalance(members: Member[]): string | null {
  for (const member of members) {
    const orphan = member.names.find((shard) => members.filter((each) => shardsOf(each).includes(shard)).length !== 1);
    if (orphan) return `the shard ${orphan} has not exactly one owner`;
    const load = shardsOf(member).length;
    const lighter = members.find(
      (other) => `${other.names}` === `${member.names}` && shardsOf(other).length < load - 1,
    );
    if (lighter)
      return `${member.caller?.who} has ${load} shards, and ${lighter.caller?.who} ${shardsOf(lighter).length}`;
  }
  return null;
}

/** It is not a snapshot, so only a shard that has stayed where it is counts. */
async function checkOwners({ caller, names }: Member, members: Member[]): Promise<void> {
  if (!caller || caller.stage.world.history.faults.length > 0) return;
  const before = members.flatMap((member) => [...member.owned].map(([shard, grant]) => ({ member, shard, grant })));
  await caller.zk.sync();
  const owners = await new Shards(caller.zk, SHARDS_PATH, names).owners();
  for (const { member, shard, grant } of before) {
    const identity = owners.get(shard)?.identity;
    // Inside one client, the next owner is granted before the last one's node has gone.
    const isLocalHandover =
      (owners.get(shard)?.token ?? grant.token) < grant.token &&
      members.some(({ caller: last }) => last?.who === identity && last?.zk === member.caller?.zk);
    if (grant.held && names.includes(shard) && identity !== member.caller?.who && !isLocalHandover)
      caller.fail('shards', `was told that ${identity} owns the shard ${shard}`);
  }
}
