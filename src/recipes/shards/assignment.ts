// Which member should have which shard: rendezvous hashing with bounded loads. Every member works this out by itself,
// so the result depends on nothing but the members' names and shards, and every step here is stored format. Members
// that disagreed would still never share a shard, but they could leave one without an owner.
import { createHash } from 'node:crypto';
import type { Steps } from './steps.js';

/** The members that name exactly the same shards. */
export interface Team {
  readonly members: readonly string[];
  readonly shards: readonly string[];
}

interface Hashed {
  readonly name: string;
  readonly hash: number;
}

interface Member extends Hashed {
  load: Shard[];
  /** How many more shards it takes in this pass. */
  room: number;
}

interface Shard extends Hashed {
  /** The members that may have it, team by team. */
  teams: Member[][];
}

/** In the unit of `Steps`, which is about one score. */
const HASH_COST = 200;
const SORT_COST = 30;

/** The shards of each member, by its name. */
export function* assign(teams: readonly Team[]): Steps<Map<string, string[]>> {
  const shards = new Map<string, Shard>();
  const seated: Member[][] = [];
  for (const { members, shards: names } of teams) {
    const team = members.map((name): Member => ({ name, hash: hashOf(name), load: [], room: 0 }));
    seated.push(team);
    for (const name of names) {
      const shard = shards.get(name) ?? { name, hash: hashOf(name), teams: [] };
      shards.set(name, shard);
      shard.teams.push(team);
      yield HASH_COST;
    }
  }
  yield* deal([...shards.values()]);

  // A team that names few of the shards may never reach the bound, so what each team has won is dealt again within it.
  for (const team of seated.length > 1 ? seated : []) {
    const won = team.flatMap((member) => member.load.splice(0));
    for (const shard of won) shard.teams = [team];
    yield* deal(won);
  }
  return new Map(seated.flat().map(({ name, load }) => [name, load.map((shard) => shard.name)]));
}

/**
 * Each pass gives the same room to every member that names a shard which is left. When all name the same shards, the
 * first pass fills them evenly, and the second places the remainder, one to a member.
 */
function* deal(shards: Shard[]): Steps<void> {
  for (let left = shards; left.length > 0; ) {
    const teams = new Set<Member[]>();
    for (const shard of left) {
      for (const team of shard.teams) teams.add(team);
      yield shard.teams.length;
    }
    const members = [...teams].flat();
    for (const member of members) member.room = Math.max(1, Math.floor(left.length / members.length));
    left = yield* fill(left);
  }
}

/**
 * In each round, every shard asks its best member among those with room. A member that is asked by too many takes the
 * best of them, and the others ask again. Returns the shards whose members are all full.
 */
function* fill(shards: Shard[]): Steps<Shard[]> {
  const unplaced: Shard[] = [];
  for (let asking = shards; asking.length > 0; ) {
    const requests = new Map<Member, Shard[]>();
    for (const shard of asking) {
      const member = bestWithRoom(shard);
      if (!member) unplaced.push(shard);
      else if (requests.has(member)) requests.get(member)?.push(shard);
      else requests.set(member, [shard]);
      yield shard.teams.reduce((scores, team) => scores + team.length, SORT_COST);
    }
    asking = [];
    for (const [member, askers] of requests) {
      if (askers.length > member.room) askers.sort((a, b) => compare(member, a, b));
      for (const shard of askers.splice(member.room)) asking.push(shard);
      member.load = member.load.concat(askers);
      member.room -= askers.length;
      yield askers.length * SORT_COST;
    }
  }
  return unplaced;
}

function bestWithRoom(shard: Shard): Member | undefined {
  let best: Member | undefined;
  for (const team of shard.teams) {
    for (const member of team) if (member.room > 0 && (!best || compare(shard, member, best) < 0)) best = member;
  }
  return best;
}

/** Negative if `chooser` prefers `a`: the higher score wins, and then the name that sorts first by UTF-16 units. */
function compare(chooser: Hashed, a: Hashed, b: Hashed): number {
  return scoreOf(chooser.hash, b.hash) - scoreOf(chooser.hash, a.hash) || (a.name < b.name ? -1 : 1);
}

/** The first four bytes of the name's SHA-256, big-endian. */
function hashOf(name: string): number {
  return createHash('sha256').update(name).digest().readInt32BE(0);
}

/** MurmurHash3's 32-bit finalizer of the two hashes' XOR, unsigned. A SHA-256 for each pair would cost far more. */
function scoreOf(one: number, other: number): number {
  let bits = one ^ other;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}
