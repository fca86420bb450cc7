// --mutate: how many mechanical mutants the simulator catches. A survey first notes which seeds come by which site.
// A mutant changes nothing in any other run, so it is tried on those seeds alone.
import { availableParallelism } from 'node:os';
import { seededRandom, shuffled } from '../../../rig/random.js';
import { bundle } from '../bundle.js';
import { Runner } from './runner.js';
import { readPopulation, type Site, SWITCH } from './sites.js';
import type { Report } from './worker.js';

/** The survey has this many times the runs that one mutant gets. Most sites that are hard to catch are hard to reach. */
const SURVEY_FACTOR = 12;

export interface Draw {
  readonly count: number;
  readonly seed: number;
  /** The most for one mutant. */
  readonly runs: number;
  /** Only the sites whose `file:line` this matches. */
  readonly only: RegExp | undefined;
  readonly threads: number | undefined;
}

export async function scoreMutants({ count, seed, runs, only, threads }: Draw): Promise<void> {
  const { sites, sources } = readPopulation();
  const pool = [...sites.keys()].filter((site) => only?.test(placeOf(sites[site] as Site)) ?? true);
  if (pool.length === 0) throw new Error('--only matches no file of the lease or the recipes');
  const drawn = shuffled(pool, seededRandom(seed)).slice(0, count);
  const setup = { bundle: await bundle('test/sim/run.ts', sources), switchName: SWITCH, siteCount: sites.length };
  const code = await bundle('test/sim/mutation/worker.ts');
  const length = Math.min(threads ?? availableParallelism(), SURVEY_FACTOR * runs);
  const runners = Array.from({ length }, () => new Runner(code, setup, length));

  const survey = await takeSurvey(runners, seed, SURVEY_FACTOR * runs);
  const unreached = pool.filter((site) => !survey.some(({ reached }) => reached?.[site])).length;
  console.log(`${survey.length} clean runs from seed ${seed} reach all but ${unreached} of ${pool.length} sites`);

  const survivors = new Map<number, number>();
  const catches = new Map<string, number>();
  const waiting = [...drawn];
  const work = async (runner: Runner): Promise<void> => {
    for (let site = waiting.pop(); site !== undefined; site = waiting.pop()) {
      const seeds = survey.flatMap((run) => (run.reached?.[site] ? run.seed : [])).slice(0, runs);
      const rule = seeds.length > 0 ? (await runner.run({ site, seeds })).at(-1)?.rule : undefined;
      if (rule) catches.set(rule, (catches.get(rule) ?? 0) + 1);
      else survivors.set(site, seeds.length);
      if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${waiting.length} mutants to go\r`);
    }
    runner.stop();
  };
  await Promise.all(runners.map(work));

  for (const [index, tried] of [...survivors].sort(([a], [b]) => a - b)) {
    const site = sites[index] as Site;
    console.log(`${placeOf(site)}  ${site.edit.slice(0, 120)}  (${tried === 0 ? 'not reached' : `${tried} runs`})`);
  }
  const byRule = [...catches].sort(([, a], [, b]) => b - a).map(([rule, caught]) => `${rule} ${caught}`);
  console.log(`Caught ${drawn.length - survivors.size} of ${drawn.length} mutants: ${byRule.join(', ')}`);
}

/** A seed that fails with no mutant shows nothing about one, and is left out. */
async function takeSurvey(runners: Runner[], firstSeed: number, runs: number): Promise<Report[]> {
  const seeds = Array.from({ length: runs }, (_, index) => firstSeed + index);
  const shares = runners.map((runner, index) =>
    runner.run({ site: null, seeds: seeds.filter((seed) => seed % runners.length === index) }),
  );
  const reports = (await Promise.all(shares)).flat().sort((a, b) => a.seed - b.seed);
  for (const { seed, rule } of reports) if (rule) console.log(`Seed ${seed} breaks the rule "${rule}" with no mutant`);
  return reports.filter(({ rule }) => !rule);
}

function placeOf({ file, line }: Site): string {
  return `${file}:${line}`;
}
