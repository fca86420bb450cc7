import { parseArgs } from 'node:util';
import { CONTENDERS, type ContenderName, GROWTH, SETTINGS, type SettingName, takesPart, WORKLOADS } from './catalog.js';
import { LOAD } from './load-catalog.js';
import { LEAST_ROUNDS, type Run } from './results.js';
import { RESULTS } from './store.js';

const NAMES: Record<Run['kind'], string[]> = {
  comparison: WORKLOADS.map(({ name }) => name),
  release: WORKLOADS.filter(({ load }) => takesPart('first-release', load)).map(({ name }) => name),
  load: Object.keys(LOAD),
  growth: Object.keys(GROWTH),
};
const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];
const DEFAULTS = { seconds: 0.3, warmUp: 6, minutesForSetting: 5, minutesForRelease: 6 };

const list = (names: string[]): string => names.join(', ').replace(/(.{1,90})(?: |$)/g, `\n${' '.repeat(6)}$1`);

export const HELP = `Usage: npm run bench -- [--release | --load | --growth] [options]

Measures zk-baton on ZooKeeper servers of its own. Progress goes to stderr and the tables to stdout. The results are
also written to a file as they come, for bench/publish.ts.

  Without a mode, it runs beside other clients in three settings. Workloads:${list(NAMES.comparison)}
  --release  runs beside the first release, on the same workloads without the last three
  --load     runs under load, in about five minutes. Workloads:${list(NAMES.load)}
  --growth   measures time and heap for each item. Workloads:${list(NAMES.growth)}

  -w, --workloads LIST   a word such as "handoff" or "linger" stands for the names that it begins
  -c, --contenders LIST  with --load, zk-baton or first-release. Without a mode, any of:${list([...CONTENDERS])}
      --settings LIST    ${SETTING_NAMES.join(', ')}; default all three, and memory with a mode
      --disk             short for --settings disk
  -m, --minutes M        the time for the whole run; default ${DEFAULTS.minutesForSetting} for each setting, and ${DEFAULTS.minutesForRelease} with --release
  -r, --rounds N         default as many as fit, from 3 to 15. With --release, pairs of processes; default 6
  -s, --seconds S        the length of one measurement; default ${DEFAULTS.seconds}
      --warm-up S        for each server and Curator, and 0.3 of it for each Node.js contender; default ${DEFAULTS.warmUp}
      --profile DIR      write CPU profiles of the first round there, and print their top
      --out DIR          where the result files go; default bench/results
      --smoke            a trial: one round with little warm-up
      --json             print each setting's results as a line of JSON, and the tables on stderr

A run with --smoke, --profile or --contenders, or with less than the default of --seconds or --warm-up, or with under
three rounds, is a trial. Its files go to DIR/trial, and are never published.

Example: npm run bench -- --disk -w handoff-100 -c zk-baton,floor -r 3

Exit status: 0, also when a target is missed; 1 if a measurement failed its checks; 2 for a wrong option.`;

export interface Options {
  kind: Run['kind'];
  workloads: string[];
  contenders: ContenderName[];
  settings: SettingName[];
  minutes: number;
  rounds: number | undefined;
  seconds: number;
  warmUpMs: number;
  profileDirectory: string | undefined;
  out: string;
  isJson: boolean;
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

function positive(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const value = Number(text);
  if (!(value > 0 && value <= 1000)) throw new Error(`--${flag} must be a number above 0 and at most 1000`);
  return value;
}

function chooseContenders(kind: Run['kind'], lists: string[] | undefined): ContenderName[] {
  if (kind === 'comparison') {
    return lists ? choose('contenders', lists, CONTENDERS) : CONTENDERS.filter((name) => name !== 'first-release');
  }
  if (!lists) return ['zk-baton'];
  if (kind !== 'load') throw new Error(`--contenders does not go with --${kind}`);
  const chosen = choose('contenders', lists, ['zk-baton', 'first-release'] as const);
  if (chosen.length > 1) throw new Error('--load takes one contender at a time');
  return chosen;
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
      minutes: { type: 'string', short: 'm' },
      rounds: { type: 'string', short: 'r' },
      seconds: { type: 'string', short: 's' },
      'warm-up': { type: 'string' },
      profile: { type: 'string' },
      out: { type: 'string', default: RESULTS },
      help: { type: 'boolean', short: 'h' },
      ...{ disk: flag, release: flag, load: flag, growth: flag, smoke: flag, json: flag },
    },
  });
  if (values.help) return undefined;
  const [kind = 'comparison', other] = (['release', 'load', 'growth'] as const).filter((mode) => values[mode]);
  if (other) throw new Error(`--${kind} and --${other} are separate runs`);
  const named = [...(values.settings ?? []), ...(values.disk ? ['disk'] : [])];
  const usual: SettingName[] = kind === 'comparison' ? SETTING_NAMES : ['memory'];
  const settings = named.length > 0 ? choose('settings', named, SETTING_NAMES) : usual;
  if ((kind === 'load' || kind === 'growth') && settings.includes('ensemble')) {
    throw new Error(`--${kind} runs on one server: choose memory or disk`);
  }
  const { smoke } = values;
  const rounds = positive('rounds', values.rounds) ?? (smoke ? 1 : undefined);
  if (!Number.isInteger(rounds ?? 0)) throw new Error('--rounds must be a whole number');
  const seconds = positive('seconds', values.seconds) ?? DEFAULTS.seconds;
  const warmUp = positive('warm-up', values['warm-up']) ?? (smoke ? 0.5 : DEFAULTS.warmUp);
  const each = smoke ? 0.3 : kind === 'release' ? DEFAULTS.minutesForRelease : DEFAULTS.minutesForSetting;
  const trials = {
    'it is a smoke run': smoke,
    'it was profiled': values.profile !== undefined,
    'its contenders were picked': values.contenders !== undefined,
    'it was shortened': seconds < DEFAULTS.seconds || warmUp < DEFAULTS.warmUp || (rounds ?? Infinity) < LEAST_ROUNDS,
  };
  return {
    kind,
    workloads: choose('workloads', values.workloads ?? NAMES[kind], NAMES[kind]),
    contenders: chooseContenders(kind, values.contenders),
    settings,
    minutes: positive('minutes', values.minutes) ?? each * settings.length,
    rounds,
    seconds,
    warmUpMs: 1000 * warmUp,
    profileDirectory: values.profile,
    out: values.out,
    isJson: values.json ?? false,
    trial: Object.entries(trials).find(([, applies]) => applies)?.[0],
  };
}
