// What the clients of a run fight over: one recipe and layout, reached through the public API alone.

import type { Random } from '../../rig/random.js';
import * as baton from '../../src/index.js';
import type { LockRule } from '../soak/checker.js';
import { T } from './world.js';

export type ForeignKind = 'curator' | 'kazoo' | 'curator-read-write' | 'curator-semaphore';

export interface SimLock extends LockRule {
  readonly path: string;
  /** What else may contend for it. */
  readonly foreign?: ForeignKind;
}

/** One caller's way in. */
export interface Entry {
  readonly recipe: baton.Lockable | baton.Election;
  readonly locks: readonly SimLock[];
  readonly isReader?: boolean;
  /** Callers with one owner hold together. By default each is its own. */
  readonly owner?: string;
  /** Its names are not unique, so a create whose reply is lost costs it its place. */
  readonly rejoinsAfterLoss?: boolean;
  readonly hasNoQueue?: boolean;
  readonly reclaims?: boolean;
  readonly linger?: { readonly idleMs: number; readonly sliceMs: number } | undefined;
  readonly isReentrant?: boolean;
  /** Picks another lock that a grant of `outer` covers. By default a nested call takes the same one. */
  narrow?(outer: Entry): Pick<Entry, 'recipe' | 'locks' | 'isReader'>;
}

export interface Contest {
  readonly locks: readonly SimLock[];
  /** Some callers take many turns with no pause. */
  readonly hasLoops?: boolean;
  /** `identity` is unique, and begins with the client's name. */
  enter(zk: baton.ZooKeeper, identity: string, random: Random): Entry;
}

function mutex(name: string, foreign?: ForeignKind): SimLock {
  return { name, path: `/locks/${name}`, permits: 1, foreign };
}

/** An idle node that a rival had to wait out would break the bound on progress. */
export const LONGEST_IDLE_MS = 0.6 * T;

function pickLinger(random: Random): Entry['linger'] {
  return { idleMs: random.pick([3, 30, LONGEST_IDLE_MS]), sliceMs: random.pick([0, 4, 20]) };
}

function single(lock: SimLock, open: (zk: baton.ZooKeeper, identity: string) => Entry['recipe']): Contest {
  const locks = [lock];
  return { locks, enter: (zk, identity) => ({ recipe: open(zk, identity), locks }) };
}

export const CONTESTS: Record<string, (random: Random) => Contest> = {
  lock: () => single(mutex('a', 'curator'), (zk, identity) => new baton.Lock(zk, '/locks/a', { identity })),

  'kazoo-lock': () =>
    single(mutex('a', 'kazoo'), (zk, identity) => new baton.Lock(zk, '/locks/a', { identity, layout: 'kazoo' })),

  election(random) {
    const layout = random.pick(['curator', 'kazoo'] as const);
    return single(mutex('a', layout), (zk, identity) => new baton.Election(zk, '/locks/a', { identity, layout }));
  },

  /** Beside locks that do not linger. */
  linger(random) {
    const locks = [mutex('a', 'curator')];
    const times = pickLinger(random);
    return {
      locks,
      hasLoops: true,
      enter(zk, identity) {
        const linger = random.next() < 0.85 ? times : undefined;
        return { recipe: new baton.Lock(zk, '/locks/a', { identity, linger }), locks, linger };
      },
    };
  },

  reentrant(random) {
    const locks = [mutex('a', 'curator')];
    const linger = random.next() < 0.3 ? pickLinger(random) : undefined;
    return {
      locks,
      enter(zk, identity) {
        const recipe = new baton.Lock(zk, '/locks/a', { identity, linger, reentrant: true });
        return { recipe, locks, linger, isReentrant: true };
      },
    };
  },

  /** Paths in any order, some twice, beside plain and lingering locks. */
  'multi-lock'(random) {
    const all = [mutex('a', 'curator'), mutex('b'), mutex('c')];
    const linger = random.next() < 0.2 ? pickLinger(random) : undefined;
    return {
      locks: all,
      enter(zk, identity) {
        const named = Array.from({ length: random.pick([1, 2, 2, 3, 4]) }, () => random.pick(all).path);
        const locks = all.filter(({ path }) => named.includes(path));
        const narrow: Entry['narrow'] = (outer) => {
          const first = random.pick(outer.locks);
          const some = outer.locks.filter((lock) => lock === first || random.next() < 0.3);
          const paths = some.map(({ path }) => path);
          return {
            recipe: some.length > 1 ? new baton.MultiLock(zk, paths) : new baton.Lock(zk, first.path),
            locks: some,
          };
        };
        if (named.length > 1)
          return { recipe: new baton.MultiLock(zk, named, { identity }), locks, rejoinsAfterLoss: true, narrow };
        return { recipe: new baton.Lock(zk, named[0] as string, { identity, linger }), locks, linger };
      },
    };
  },

  /** A lock for each order: the callers move on to paths that nobody has used, and often meet at one. */
  'new-paths'(random) {
    const parent = random.pick(['orders', 'orders/of/today']);
    const all = Array.from({ length: 8 }, (_, index) => mutex(`${parent}/${index}`));
    const layout = random.next() < 0.15 ? 'kazoo' : 'curator';
    const pace = random.pick([0.3, 0.6, 1]);
    let next = 0;
    return {
      locks: all,
      enter(zk, identity) {
        if (random.next() < pace) next++;
        const lock = all[(random.next() < 0.1 ? random.int(next + 1) : next) % all.length] as SimLock;
        return { recipe: new baton.Lock(zk, lock.path, { identity, layout }), locks: [lock] };
      },
    };
  },

  /** Two keys in one directory, one a prefix of the other. */
  'keyed-lock'() {
    const [short, long] = ['k', 'k_b'].map((name) => ({ name, path: '/locks/a', permits: 1 })) as [SimLock, SimLock];
    return {
      locks: [short, long],
      enter(zk, identity, random) {
        const lock = random.next() < 0.8 ? short : long;
        const recipe = new baton.Lock(zk, lock.path, { identity, key: lock.name });
        return { recipe, locks: [lock], rejoinsAfterLoss: true };
      },
    };
  },

  'read-write-lock'(random) {
    const locks = [mutex('a', 'curator-read-write')];
    const readers = random.pick([0.2, 0.5, 0.8]);
    return {
      locks,
      enter(zk, identity) {
        const { read, write } = new baton.ReadWriteLock(zk, '/locks/a', { identity });
        const side = (isReader: boolean): Entry => ({ recipe: isReader ? read : write, locks, isReader });
        return { ...side(random.next() < readers), narrow: (outer) => side(outer.isReader || random.next() < 0.5) };
      },
    };
  },

  semaphore(random) {
    const permits = random.pick([2, 2, 3]);
    const lock = { ...mutex('a', 'curator-semaphore'), permits };
    return single(lock, (zk, identity) => new baton.Semaphore(zk, lock.path, permits, { identity }));
  },

  /** Several clients use one identity, and some take its node from each other. */
  reclaim() {
    const locks = [mutex('a')];
    return {
      locks,
      enter(zk, identity, random) {
        const owner = random.next() < 0.7 ? 'task' : identity;
        const reclaims = random.next() < 0.5;
        const recipe = new baton.OwnerLock(zk, '/locks/a', { owner, reclaim: reclaims });
        return { recipe, locks, owner, reclaims, hasNoQueue: true };
      },
    };
  },

  'owner-lock'() {
    const locks = [mutex('a')];
    return {
      locks,
      enter(zk, identity, random) {
        const owner = random.next() < 0.4 ? `${identity.split('.')[0]}.shared` : identity;
        return { recipe: new baton.OwnerLock(zk, '/locks/a', { owner }), locks, owner, hasNoQueue: true };
      },
    };
  },
};
