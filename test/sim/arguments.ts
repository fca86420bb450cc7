import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { MUTANTS } from './mutants/all.js';
import { THEMES } from './themes.js';

export const USAGE = `Usage: npm run sim -- [options]

  --runs N        how many runs, with the seeds S, S+1 and so on (default 5000)
  --minutes M     run for this long instead
  --seed S        the first seed (default: a random one)
  --transcript    print each run for a person to read
  --contest NAME  use this recipe in every run
  --theme NAME    use this mix of faults in every run
  --activity NAME use this beside the locks, in every run whose theme has room for it
  --keep-going    go on after a failure
  --mutant NAME   plant a fault, so that a run must fail; "all", or a list with commas, plants each in turn
                  and fails if one is not caught
  --mutate N      draw N mechanical mutants, and print the score and the survivors; --runs is then the most for
                  one mutant (default 600)
  --only PATTERN  with --mutate: draw only where "file:line" matches this regular expression
  --threads N     with --mutate: how many to use (default: one for each core)

Mutants:
${Object.entries(MUTANTS)
  .map(([name, { fault }]) => `  ${name.padEnd(26)}${fault}`)
  .join('\n')}`;

export interface Arguments {
  readonly runs: number;
  readonly durationMs: number;
  readonly seed: number;
  readonly transcript: boolean;
  readonly keepsGoing: boolean;
  readonly contest: string | undefined;
  readonly theme: string | undefined;
  readonly activity: string | undefined;
  readonly mutant: string | undefined;
  /** Several, to be planted in turn. */
  readonly mutants: readonly string[] | undefined;
  /** How many mechanical mutants to draw. */
  readonly mutate: number | undefined;
  readonly only: RegExp | undefined;
  readonly threads: number | undefined;
  readonly help: boolean;
}

/** Throws a message for a person. */
export function readArguments(args: string[]): Arguments {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean', default: false }] as const;
  const { values } = parseArgs({
    args,
    options: {
      runs: text,
      minutes: text,
      seed: text,
      contest: text,
      theme: text,
      activity: text,
      mutant: text,
      mutate: text,
      only: text,
      threads: text,
      transcript: flag,
      'keep-going': flag,
      help: flag,
    },
  });
  const { runs, minutes, seed, contest, theme, activity, mutant, mutate, only, threads, transcript, help } = values;
  if (mutate === undefined && (only ?? threads) !== undefined) throw new Error('--only and --threads go with --mutate');
  if (mutate !== undefined && ((minutes ?? contest ?? theme ?? activity ?? mutant) !== undefined || transcript))
    throw new Error('--mutate goes only with --seed, --runs, --only and --threads');
  const mutants = mutant === 'all' ? Object.keys(MUTANTS) : (mutant?.split(',').map((name) => name.trim()) ?? []);
  const unknown = mutants.find((name) => !Object.hasOwn(MUTANTS, name));
  if (unknown !== undefined)
    throw new Error(`there is no mutant "${unknown}"; there are ${Object.keys(MUTANTS).join(', ')}`);
  if (theme !== undefined && !Object.hasOwn(THEMES, theme)) {
    throw new Error(`there is no theme "${theme}"; there are ${Object.keys(THEMES).join(', ')}`);
  }
  if (minutes !== undefined && !(Number(minutes) > 0))
    throw new Error(`--minutes takes a positive number, not "${minutes}"`);
  const defaultRuns = minutes !== undefined ? Infinity : transcript ? 1 : mutate !== undefined ? 600 : 5000;
  return {
    runs: runs === undefined ? defaultRuns : wholeNumber('--runs', runs, 1),
    durationMs: minutes === undefined ? Infinity : 60_000 * Number(minutes),
    seed: seed === undefined ? randomInt(1e9) : wholeNumber('--seed', seed, 0),
    transcript,
    keepsGoing: values['keep-going'],
    contest,
    theme,
    activity,
    mutant: mutants[0],
    mutants: mutants.length > 1 ? mutants : undefined,
    mutate: mutate === undefined ? undefined : wholeNumber('--mutate', mutate, 1),
    only: only === undefined ? undefined : new RegExp(only),
    threads: threads === undefined ? undefined : wholeNumber('--threads', threads, 1),
    help,
  };
}

/** Separators are allowed, since the report prints counts with them. */
function wholeNumber(flag: string, text: string, least: number): number {
  const value = text.trim() === '' ? Number.NaN : Number(text.replace(/[,_]/g, ''));
  if (Number.isInteger(value) && value >= least && value < 2 ** 32) return value;
  throw new Error(`${flag} takes a whole number from ${least} to ${2 ** 32 - 1}, not "${text}"`);
}
