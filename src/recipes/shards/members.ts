// What a member stores in its node: `{"identity":"host:pid","shards":64}`, or a list of names in place of the count.
import { checkInteger, checkString, wrongType } from '../../client/api/arguments.js';
import type { ReadOptions } from '../../client/api/invoke.js';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { nullIf, ZooKeeperError } from '../../client/errors.js';
import { checkPath, childOf, quote } from '../../client/paths.js';
import { follow, readOrAwait } from '../../client/watches/follow.js';
import type { Team } from './assignment.js';

const MAX_SHARDS = 100_000;

/** The names of the shards, each once. A count stands for the names from '0' on. */
export function namesOf(shards: number | readonly string[]): string[] {
  if (typeof shards === 'number') {
    return Array.from(
      { length: checkInteger('the number of shards', shards, 1, MAX_SHARDS) },
      (_, index) => `${index}`,
    );
  }
  if (!Array.isArray(shards)) throw wrongType('the shards', 'a number or an array of names', shards);
  checkInteger('the number of shards', shards.length, 1, MAX_SHARDS);
  return [...new Set(shards)].map((name) => checkString("a shard's name", name));
}

/** A shard's lock is a node of the shard's name. */
export function checkShardName(directory: string, name: string): void {
  if (name === '' || name.includes('/')) {
    const message = `the shard ${quote(name)} becomes a node's name, so it cannot be empty or contain "/"`;
    throw new ZooKeeperError('INVALID_PATH', message, { path: childOf(directory, name) });
  }
  checkPath(childOf(directory, name));
}

/** Equal sets of shards are stored alike, however they were given. That is how members know that they are a team. */
export function memberData(identity: string, names: readonly string[]): string {
  const set = new Set(names);
  const isCount = names.every((_, index) => set.has(`${index}`));
  return JSON.stringify({ identity, shards: isCount ? names.length : [...names].sort() });
}

/** The members in the directory, now and after each change. A slow consumer skips to the latest. */
export function followTeams(zk: ZooKeeper, directory: string, signal: AbortSignal): AsyncGenerator<Team[], void> {
  /** A member's data never changes, so each is read once. Null stands for a node that is no member. */
  const known = new Map<string, Naming | null>();

  async function read(options: ReadOptions): Promise<Team[]> {
    const names = new Set(await readOrAwait(zk, directory, options, () => zk.getChildren(directory, options)));
    for (const name of known.keys()) if (!names.has(name)) known.delete(name);
    await Promise.all([...names].filter((name) => !known.has(name)).map(learn));

    const teams = new Map<Naming, { members: string[]; shards: readonly string[] }>();
    for (const name of [...names].sort()) {
      const naming = known.get(name);
      if (!naming) continue;
      const team = teams.get(naming) ?? { members: [], shards: naming.shards };
      teams.set(naming, team);
      team.members.push(name);
    }
    return [...teams.values()];
  }

  async function learn(name: string): Promise<void> {
    const node = await zk.getData(childOf(directory, name), { signal }).catch(nullIf('NO_NODE', signal));
    if (node) known.set(name, node.stat.ephemeralOwner === 0n ? null : namingIn(node.data, known.values()));
  }

  return follow(zk, read, () => false, signal);
}

/** One set of shards, shared by all the members that name it. */
interface Naming {
  readonly stored: string;
  readonly shards: readonly string[];
}

/** Every member passes over the same foreign nodes, so they still agree. */
function namingIn(data: Buffer | null, others: Iterable<Naming | null>): Naming | null {
  try {
    const { shards } = JSON.parse(String(data));
    const stored = JSON.stringify(shards);
    for (const other of others) if (other?.stored === stored) return other;
    return { stored, shards: namesOf(shards) };
  } catch {
    return null;
  }
}
