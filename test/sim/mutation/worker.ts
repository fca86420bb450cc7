// A thread that runs the switched simulator. It is bundled too, so it needs no loader.
import { compileFunction } from 'node:vm';
import { parentPort, workerData } from 'node:worker_threads';
import type { Simulator } from '../bundle.js';

export interface Setup {
  readonly bundle: string;
  readonly switchName: string;
  readonly siteCount: number;
}

/** Runs these seeds, with the site mutated or with none. */
export interface Job {
  readonly site: number | null;
  readonly seeds: readonly number[];
}

/** One for each run. A job with a site ends at its first broken rule. */
export interface Report {
  readonly seed: number;
  readonly rule: string | undefined;
  /** Without a mutant: a byte for each site, which is 1 if the run came by it. */
  readonly reached: Uint8Array | undefined;
  readonly isLast: boolean;
}

const { bundle, switchName, siteCount } = workerData as Setup;
const load = compileFunction(bundle, ['module', 'require', switchName], { filename: 'simulator.js' });
const reached = new Uint8Array(siteCount);
let mutated: number | null = null;

function isMutated(site: number): boolean {
  reached[site] = 1;
  return site === mutated;
}

/** The library's modules start afresh for each job, since a broken run may leave anything in them. */
async function run({ site, seeds }: Job): Promise<void> {
  const module = { exports: {} as Simulator };
  mutated = site;
  reached.fill(0);
  load(module, require, isMutated);
  const atLoad = reached.slice();
  for (const seed of seeds) {
    reached.set(atLoad);
    const rule = (await module.exports.simulate(seed)).findings[0]?.rule;
    const isLast = seed === seeds.at(-1) || (site !== null && rule !== undefined);
    parentPort?.postMessage({ seed, rule, reached: site === null ? reached : undefined, isLast } satisfies Report);
    if (isLast) return;
  }
}

Error.stackTraceLimit = 0;
parentPort?.on('message', run);
