// A directory that all contenders share, outside ZooKeeper, so that nothing but the lock orders their work:
//
//   counter  ten digits. An addition reads them, waits 5 ms and overwrites them.
//   journal  "enter <name> <activity>" and "leave ...", appended while the lock is held. A name is "<side>-<number>".
//   stop     ends every worker's loop once it exists.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { seededRandom } from '../../rig/random.js';
import { makeScratch } from '../../src/testing/scratch.js';
import { until } from '../../src/testing/until.js';
import { freshPath } from '../support/fixture.js';

/** How often the counter must pass from one library to the other before a run may end. */
const CROSSINGS = 100;

const digits = (value) => String(value).padStart(10, '0');

export function makeWorkshop() {
  const scratch = makeScratch();
  onTestFinished(() => scratch.remove());
  const [counter, journal, stop] = ['counter', 'journal', 'stop'].map((name) => join(scratch.path, name));
  writeFileSync(counter, digits(0));
  writeFileSync(journal, '');
  const random = seededRandom(1);
  const count = () => Number(readFileSync(counter, 'utf8'));
  const stopAll = () => writeFileSync(stop, '');
  const history = () => readJournal(readFileSync(journal, 'utf8'));

  async function visit(name, activity, pauseMs) {
    appendFileSync(journal, `enter ${name} ${activity}\n`);
    const value = count();
    if (pauseMs > 0) await sleep(pauseMs);
    if (activity === 'add') writeFileSync(counter, digits(value + 1), { flag: 'r+' });
    appendFileSync(journal, `leave ${name} ${activity}\n`);
  }

  return {
    directory: scratch.path,
    lockPath: freshPath('interop'),
    count,
    stop: stopAll,

    /** zk-baton's side of a peer's "work". `guard` runs its argument under the lock. With no pause it never yields. */
    async work(name, guard, activity = 'add', { pauseMs = 5 } = {}) {
      let additions = 0;
      while (!existsSync(stop)) {
        await guard(() => visit(name, activity, pauseMs));
        if (activity === 'add') additions++;
        // If all came straight back, the queue would keep one order for ever, in which the sides' readers may never meet.
        else if (pauseMs > 0) await sleep(random.int(8 * pauseMs));
      }
      return additions;
    },

    /** Lets the workers run until the libraries have really interleaved and `isEnough`, then stops them. */
    async run(workers, isEnough = (_history) => true) {
      const finished = Promise.all(workers);
      const hasInterleaved = () => {
        const soFar = history();
        return soFar.crossings >= CROSSINGS && soFar.turns.size === workers.length && isEnough(soFar);
      };
      const interleaved = until(`${CROSSINGS} crossings and every expected overlap`, hasInterleaved, 50_000);
      await Promise.race([interleaved, finished]).finally(stopAll);
      const additions = (await finished).reduce((sum, each) => sum + each);
      return { ...history(), additions, counter: count() };
    },
  };
}

/** `crowds` has, for each entry, everyone who was then inside. `turns` counts each name's entries. */
function readJournal(text) {
  const inside = new Map();
  const crowds = [];
  const turns = new Map();
  let crossings = 0;
  let lastSide = '';
  for (const line of text.split('\n').slice(0, -1)) {
    const [step, name, activity] = line.split(' ');
    if (step === 'leave') {
      inside.delete(name);
      continue;
    }
    const [side] = name.split('-');
    turns.set(name, (turns.get(name) ?? 0) + 1);
    inside.set(name, { side, activity });
    crowds.push([...inside.values()]);
    if (activity !== 'add') continue;
    if (lastSide && side !== lastSide) crossings++;
    lastSide = side;
  }
  return { crowds, turns, crossings };
}

export function isMixed(crowd) {
  return new Set(crowd.map(({ side }) => side)).size > 1;
}

/** No update was lost, and whoever added did so alone, though the counter changed sides many times. */
export function expectExclusive({ counter, additions, crossings, crowds }) {
  expect(counter).toBe(additions);
  expect(crossings).toBeGreaterThanOrEqual(CROSSINGS);
  expect(crowds.filter((crowd) => crowd.length > 1 && crowd.some(({ activity }) => activity === 'add'))).toEqual([]);
}
