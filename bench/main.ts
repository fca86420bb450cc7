import { parseArgs } from 'node:util';
import { CONTENDERS, GROWTH, type GrowthName, WORKLOADS } from './catalog.js';
import { compare } from './compare.js';
import { grow } from './grow.js';
import type { Run } from './results.js';
import { type Stage, setStage } from './stage.js';
import { toMarkdown } from './tables.js';

const WORKLOAD_NAMES = WORKLOADS.map(({ name }) => name);
const GROWTH_NAMES = Object.keys(GROWTH) as GrowthName[];

const HELP = `Usage: npm run bench -- [options]

Measures zk-baton beside other clients on a ZooKeeper of its own. Progress goes to stderr, the tables to stdout.

  -w, --workloads LIST   ${WORKLOAD_NAMES.slice(0, 7).join(', ')},
                         ${WORKLOAD_NAMES.slice(7).join(', ')}
                         "handoff", "cycles" and "reads" each stand for the names that they begin
  -c, --contenders LIST  ${CONTENDERS.join(', ')}
  -r, --rounds N         default 5
  -s, --seconds S        the length of one measurement; default 0.7
      --warm-up S        for the server, and 0.4 of it for each Node.js contender; default 8. Curator always gets 8
      --disk             keep the server's log on the checkout's disk, not on a tmpfs
      --growth           measure time and heap per item instead. Workloads: ${GROWTH_NAMES.join(', ')}
      --profile DIR      write CPU profiles of the last round there, and print their top. It slows that round
      --json             print every measurement as JSON, for bench/publish.ts

Example: npm run bench -- -w handoff-100 -c zk-baton,floor -r 3 --warm-up 3

Exit status: 0, also when a target is missed; 1 if a measurement failed its checks; 2 for a wrong option.`;

function choose<Name extends string>(flag: string, lists: string[] | undefined, names: readonly Name[]): Name[] {
  const words = lists?.flatMap((list) => list.toLowerCase().split(/[\s,]+/)).filter((word) => word !== '');
  const chosen = (words ?? names).flatMap((word) => {
    const found = names.includes(word as Name) ? [word] : names.filter((name) => name.startsWith(`${word}-`));
    if (found.length === 0) throw new Error(`--${flag} has no "${word}"; choose from ${names.join(', ')}`);
    return found;
  });
  if (chosen.length === 0) throw new Error(`--${flag} names nothing`);
  return names.filter((name) => chosen.includes(name));
}

function positive(flag: string, text: string): number {
  const value = Number(text);
  if (!(value > 0 && value <= 1000)) throw new Error(`--${flag} must be a number above 0 and at most 1000`);
  return value;
}

function readCommand(): { isOnDisk: boolean; isJson: boolean; measure(stage: Stage): Promise<Run> } {
  const { values } = parseArgs({
    options: {
      workloads: { type: 'string', short: 'w', multiple: true },
      contenders: { type: 'string', short: 'c', multiple: true },
      rounds: { type: 'string', short: 'r', default: '5' },
      seconds: { type: 'string', short: 's', default: '0.7' },
      'warm-up': { type: 'string', default: '8' },
      disk: { type: 'boolean', default: false },
      growth: { type: 'boolean' },
      profile: { type: 'string' },
      json: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) {
    console.log(HELP);
    process.exit(0);
  }
  const common = { isOnDisk: values.disk, isJson: values.json };
  if (values.growth) {
    const names = choose('workloads', values.workloads, GROWTH_NAMES);
    return { ...common, measure: (stage) => grow(stage, names, values.profile) };
  }
  const names = choose('workloads', values.workloads, WORKLOAD_NAMES);
  const plan = {
    workloads: WORKLOADS.filter(({ name }) => names.includes(name)),
    contenders: choose('contenders', values.contenders, CONTENDERS),
    rounds: positive('rounds', values.rounds),
    seconds: positive('seconds', values.seconds),
    warmUpSeconds: positive('warm-up', values['warm-up']),
    profileDirectory: values.profile,
  };
  if (!Number.isInteger(plan.rounds)) throw new Error('--rounds must be a whole number');
  return { ...common, measure: (stage) => compare(stage, plan) };
}

let command: ReturnType<typeof readCommand>;
try {
  command = readCommand();
} catch (error) {
  console.error(`${(error as Error).message}\nSee npm run bench -- --help`);
  process.exit(2);
}

console.error('compiling, and starting a server');
const stage = await setStage(command.isOnDisk);
const run = await command.measure(stage).finally(() => stage.stop());
if (command.isJson) console.error(`\n${toMarkdown(run)}`);
console.log(command.isJson ? JSON.stringify(run, null, 2) : `\n${toMarkdown(run)}`);
process.exitCode = run.failures.length > 0 ? 1 : 0;
