import { parseArgs } from 'node:util';
import { CONTENDERS, type ContenderName, SETTINGS, type SettingName, WORKLOADS, type Workload } from './catalog.js';
import { nameOf, SCENARIOS, type Scenario } from './scenario-catalog.js';
import { RESULTS } from './store.js';
import { ROOT } from './worker.js';

const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];
const NAMES = [...WORKLOADS.map(({ name }) => name), ...SCENARIOS.map(nameOf)];
const SMOKE_LENGTH = 0.05;

const list = (names: readonly string[]): string =>
  names.join(', ').replace(/(.{1,100})(?: |$)/g, `\n${' '.repeat(8)}$1`);

export const HELP = `Usage: npm run bench -- [options]

Measures zk-baton on ZooKeeper servers of its own. A whole run takes about 15 minutes. Progress goes to stderr and
the tables to stdout. Each workload's result is saved as soon as it is measured, in place of its earlier one.

  -w, --workloads LIST   only these. A word such as "new" or "load" stands for the names that it begins.
                         A whole run leaves out delayed, reads and growth.${list(NAMES)}
  -c, --contenders LIST  only these. Without it, textbook is left out.${list(CONTENDERS)}
      --settings LIST    only these: ${SETTING_NAMES.join(', ')}
      --disk             short for --settings disk
      --length X         X times the usual number of rounds
      --smoke            as few rounds as can be, to see that everything works
      --profile DIR      write the Node.js processes' CPU profiles there, and print their top
      --out DIR          where the results go; default bench/results
      --publish          then write all saved results into docs/benchmarks.md, the chart and the README
      --root DIR         publish into this copy of those pages

A run with --smoke, --profile, --contenders or a --length under 1 is a trial. Its results go to DIR/trial, and can
be published only into a copy.

Example: npm run bench -- --disk -w handoff-10000 -c zk-baton,floor --profile profiles

Exit status: 0 if everything was measured, 1 if something failed, 2 for a wrong option.`;

/** What is measured in one setting. */
export interface Part {
  setting: SettingName;
  workloads: Workload[];
  scenarios: Scenario[];
}

export interface Options {
  parts: Part[];
  contenders: ContenderName[];
  length: number;
  profileDirectory: string | undefined;
  out: string;
  publishTo: string | undefined;
  trial: string | undefined;
}

function choose<Name extends string>(flag: string, lists: string[], names: readonly Name[]): Name[] {
  const words = lists.flatMap((list) => list.toLowerCase().split(/[\s,]+/)).filter((word) => word !== '');
  const chosen = words.flatMap((word) => {
    const found = names.includes(word as Name) ? [word] : names.filter((name) => name.startsWith(`${word}-`));
    if (found.length === 0) throw new Error(`--${flag} has no "${word}"; choose from ${names.join(', ')}`);
    return found;
  });
  if (chosen.length === 0) throw new Error(`--${flag} names nothing`);
  return names.filter((name) => chosen.includes(name));
}

/** A workload runs in its usual settings, unless both it and a setting are named. */
function partsOf(names: string[] | undefined, settings: SettingName[] | undefined): Part[] {
  function isDue(name: string, usual: string[], setting: SettingName): boolean {
    if (!names) return usual.includes(setting);
    return (
      names.includes(name) && (settings !== undefined || (usual.length > 0 ? usual : ['memory']).includes(setting))
    );
  }
  const parts = (settings ?? SETTING_NAMES).map((setting) => ({
    setting,
    workloads: WORKLOADS.filter(({ name, rounds }) => isDue(name, Object.keys(rounds), setting)),
    scenarios: SCENARIOS.filter((one) => isDue(nameOf(one), one.setting ? [one.setting] : [], setting)),
  }));
  const stray = parts.find(({ setting }) => setting === 'ensemble')?.scenarios[0];
  if (stray) throw new Error(`${nameOf(stray)} runs on one server: choose disk or memory`);
  return parts.filter(({ workloads, scenarios }) => workloads.length + scenarios.length > 0);
}

/** Undefined if only the help was asked for. */
export function readOptions(args: string[]): Options | undefined {
  const flag = { type: 'boolean' } as const;
  const { values } = parseArgs({
    args,
    options: {
      workloads: { type: 'string', short: 'w', multiple: true },
      contenders: { type: 'string', short: 'c', multiple: true },
      settings: { type: 'string', multiple: true },
      length: { type: 'string' },
      profile: { type: 'string' },
      out: { type: 'string', default: RESULTS },
      root: { type: 'string' },
      help: { type: 'boolean', short: 'h' },
      ...{ disk: flag, smoke: flag, publish: flag },
    },
  });
  if (values.help) return undefined;
  const settings = [...(values.settings ?? []), ...(values.disk ? ['disk'] : [])];
  const length = Number(values.length ?? (values.smoke ? SMOKE_LENGTH : 1));
  if (!(length > 0 && length <= 100)) throw new Error('--length must be a number above 0 and at most 100');
  if (values.root !== undefined && !values.publish) throw new Error('--root needs --publish');
  const trials = {
    'it is a smoke run': values.smoke,
    'it was profiled': values.profile !== undefined,
    'its contenders were picked': values.contenders !== undefined,
    'it was shortened': length < 1,
  };
  return {
    parts: partsOf(
      values.workloads && choose('workloads', values.workloads, NAMES),
      settings.length > 0 ? choose('settings', settings, SETTING_NAMES) : undefined,
    ),
    contenders: values.contenders
      ? choose('contenders', values.contenders, CONTENDERS)
      : CONTENDERS.filter((name) => name !== 'textbook'),
    length,
    profileDirectory: values.profile,
    out: values.out,
    publishTo: values.publish ? (values.root ?? ROOT) : undefined,
    trial: Object.entries(trials).find(([, applies]) => applies)?.[0],
  };
}
