import { tmpdir } from 'node:os';
import { makeScratch } from '../src/testing/scratch.js';
import { type ContenderName, type GrowthName, workloadNamed } from './catalog.js';
import { compare } from './compare.js';
import { type Field, startField, warmField, warmServers } from './contender-processes.js';
import { grow } from './grow.js';
import { underLoad } from './load.js';
import type { LoadName } from './load-catalog.js';
import { HELP, type Options, readOptions } from './options.js';
import { againstRelease } from './release.js';
import { toMarkdown } from './report/blocks.js';
import type { Run } from './results.js';
import { type Stage, setStage } from './servers.js';
import { saveRun } from './store.js';
import { compileWorkers, entryOf } from './worker.js';

async function main(options: Options): Promise<Run[]> {
  const scratch = makeScratch(tmpdir());
  const compiled = scratch.path;
  let field: Field | undefined;
  let file: string | undefined;
  const save = (run: Run): void => {
    file = saveRun(options.out, run);
  };

  async function measure(stage: Stage, deadline: number): Promise<Run> {
    const { kind, contenders, warmUpMs, workloads: names } = options;
    const plan = { ...options, compiled, deadline };
    if (kind === 'growth') return grow(stage, { ...plan, names: names as GrowthName[] }, save);
    await warmServers(stage, compiled, warmUpMs * (stage.environment.setting === 'ensemble' ? 2 : 1));
    if (kind === 'load') {
      const entry = await entryOf(contenders[0] as ContenderName, compiled);
      return underLoad(stage, { ...plan, names: names as LoadName[], entry }, save);
    }
    const workloads = names.map(workloadNamed);
    if (kind === 'release') return againstRelease(stage, { ...plan, workloads, passes: options.rounds ?? 6 }, save);
    if (!field) {
      field = await startField(contenders, workloads, compiled);
      await warmField(stage, field, workloads, warmUpMs);
    }
    return compare(stage, field, { ...plan, workloads }, save);
  }

  const runs: Run[] = [];
  try {
    console.error('compiling');
    await compileWorkers(compiled);
    for (const [done, setting] of options.settings.entries()) {
      // The clock counts from the start of the process. What one setting leaves or overdraws, the others share.
      const now = performance.now();
      const deadline = now + (60_000 * options.minutes - now) / (options.settings.length - done);
      console.error(`starting the ${setting} setting`);
      const stage = await setStage(setting, options.trial);
      const run = await measure(stage, deadline).finally(() => stage.stop());
      runs.push(run);
      console.error(`wrote ${file}`);
      if (options.isJson) console.log(JSON.stringify(run));
    }
  } finally {
    await Promise.all([...(field?.workers.values() ?? [])].map((worker) => worker.stop()));
    await scratch.remove();
  }
  return runs;
}

let options: Options | undefined;
try {
  options = readOptions(process.argv.slice(2));
} catch (error) {
  console.error(`${(error as Error).message}\nSee npm run bench -- --help`);
  process.exit(2);
}
if (options) {
  const runs = await main(options);
  (options.isJson ? console.error : console.log)(`\n${toMarkdown(runs)}`);
  process.exitCode = runs.some(({ failures }) => failures.length > 0) ? 1 : 0;
} else {
  console.log(HELP);
}
