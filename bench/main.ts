import { tmpdir } from 'node:os';
import { makeScratch } from '../src/testing/scratch.js';
import { takesPart } from './catalog.js';
import { compare } from './compare.js';
import { Field } from './contender-processes.js';
import { HELP, type Options, type Part, readOptions } from './options.js';
import { checkPages, publish } from './report/pages.js';
import { toMarkdown } from './report/tables.js';
import type { Result } from './results.js';
import { nameOf } from './scenario-catalog.js';
import { play } from './scenarios.js';
import { setStage } from './servers.js';
import { placeOf, readResults, saveResult } from './store.js';
import { compileWorkers } from './worker.js';

const say = (text: string): void => console.error(`[${(performance.now() / 1000).toFixed(0).padStart(4)} s] ${text}`);

/** Each result is saved as it comes, and whatever fails costs no more than its own figures. */
async function measure(options: Options, compiled: string): Promise<{ results: Result[]; hasFailed: boolean }> {
  const loads = options.parts.flatMap(({ workloads }) => workloads.map(({ load }) => load));
  const names = options.contenders.filter((name) => name === 'zk-baton' || loads.some((load) => takesPart(name, load)));
  const field = new Field(names, compiled, Math.min(1, options.length));
  const outcome = { results: [] as Result[], hasFailed: false };

  function fail(what: string, message: string): void {
    outcome.hasFailed = true;
    say(`FAILED: ${what}: ${message}`);
  }

  function keep(result: Result): void {
    saveResult(options.out, result);
    outcome.results.push(result);
    for (const failure of result.failures) fail(result.workload, failure);
  }

  async function measureIn({ setting, workloads, scenarios }: Part): Promise<void> {
    say(`starting and warming ${setting}`);
    const stage = await setStage(setting, options.trial);
    async function step(what: string, work: () => Promise<unknown>): Promise<void> {
      say(`${setting} ${what}`);
      await stage
        .clear()
        .then(work)
        .catch((error: Error) => fail(what, error.message));
    }
    try {
      await field.warm(
        stage,
        workloads.map(({ load }) => load),
      );
      for (const workload of workloads)
        await step(workload.name, () => compare(stage, field, workload, options).then(keep));
      const light = scenarios.filter(({ isLight }) => isLight);
      for (const group of [light, ...scenarios.filter(({ isLight }) => !isLight).map((scenario) => [scenario])]) {
        const all = (): Promise<unknown> =>
          Promise.all(group.map((scenario) => play(stage, scenario, { ...options, compiled }).then(keep)));
        if (group.length > 0) await step(group.map(nameOf).join(', '), all);
      }
    } finally {
      await stage.stop();
    }
  }

  try {
    say('compiling');
    await compileWorkers(compiled);
    const missing = await field.start();
    if (missing.length > 0 && options.publishTo) throw new Error(`--publish needs every peer.\n${missing.join('\n')}`);
    for (const sentence of missing) say(sentence);
    for (const part of options.parts) await measureIn(part).catch((error: Error) => fail(part.setting, error.message));
    say(`done; the results are in ${placeOf(options.out, options.trial)}`);
    return outcome;
  } finally {
    await field.stop();
  }
}

async function main(options: Options): Promise<number> {
  const scratch = makeScratch(tmpdir());
  const { results, hasFailed } = await measure(options, scratch.path).finally(() => scratch.remove());
  console.log(toMarkdown(results));
  if (options.trial) console.log(`\nThis run is not fit to publish, since ${options.trial}.`);
  if (options.publishTo) publish(readResults(placeOf(options.out, options.trial)), options.publishTo);
  return hasFailed ? 1 : 0;
}

let options: Options | undefined;
try {
  options = readOptions(process.argv.slice(2));
  if (options?.publishTo) checkPages(options.publishTo, options.trial);
} catch (error) {
  console.error(`${(error as Error).message}\nSee npm run bench -- --help`);
  process.exit(2);
}
if (options) {
  process.exitCode = await main(options).catch((error: Error) => {
    console.error(error.message);
    return 1;
  });
} else {
  console.log(HELP);
}
