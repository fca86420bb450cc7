// npm run sim: see docs/simulator.md. It exits with 1 if a run fails, and with 2 on a wrong argument.
//
// Each line of a transcript has the virtual time in milliseconds, who acts, and what happens. The random part of a
// node's name is cut to four digits, and `grep -v -e ping -e sync` hides the heartbeats.
//
//   c0          a client, in a process of its own
//   c0.1.2      turn 2 of that client's caller 1; c0.last is the caller at the end of the run
//   c0.1.2/0    a call that is nested in that turn
//   write 7     a write, a commit or an update, named by its data
//   f0.1        a turn of a foreign contender, which acts as Curator or kazoo does
//   s2, s2:c0   a server, and its end of a connection with that client; #7 is a request's xid
//   FAULT       a fault strikes; one of the servers also names the client at which it was aimed
//   BROKEN      a rule is broken, and the run ends; search test/sim for the rule's name to find its check
//
// In about four runs of ten the holders are stubborn: they hold on while any call that need not wait for them is
// pending, so that a release cannot hide a hang. Some runs are an errand instead of a contest. That is a short script for
// what random callers seldom meet: wrong arguments, unreadable nodes, stored names, and what a turn costs in requests.
import { type Arguments, readArguments, USAGE } from './arguments.js';
import { loadSimulator, type Simulator } from './bundle.js';
import { MUTANTS } from './mutants/all.js';
import { hauntOf } from './mutants/haunts.js';
import type { RunResult } from './run.js';
import { startWatchdog } from './watchdog.js';

const PROGRESS_MS = process.stderr.isTTY ? 500 : 10_000;

interface Tally {
  runs: number;
  grants: number;
  virtualMs: number;
  readonly faults: Map<string, number>;
  readonly failures: { readonly seed: number; readonly result: RunResult }[];
}

let beginRun: ((seed: number) => void) | undefined;
let unchanged: Promise<Simulator> | undefined;

/** A seed that fails without the mutant too shows nothing about the mutant. */
async function failsAnyway(seed: number, { contest, theme, activity }: Arguments): Promise<boolean> {
  unchanged ??= loadSimulator();
  return (await (await unchanged).simulate(seed, { contest, theme, activity })).findings.length > 0;
}

async function campaign(args: Arguments, mutant: string | undefined): Promise<Tally> {
  const { simulate, ACTIVITIES, CONTESTS } = await loadSimulator(mutant === undefined ? [] : MUTANTS[mutant]?.edits);
  const { contest, theme, activity, transcript } = args;
  if (contest !== undefined && !Object.hasOwn(CONTESTS, contest)) {
    throw new Error(`there is no contest "${contest}"; there are ${Object.keys(CONTESTS).join(', ')}`);
  }
  if (activity !== undefined && !Object.hasOwn(ACTIVITIES, activity)) {
    throw new Error(`there is no activity "${activity}"; there are ${Object.keys(ACTIVITIES).join(', ')}`);
  }
  // Most of the cost of an error is its stack, and a run makes many errors.
  Error.stackTraceLimit = transcript ? 10 : 0;
  const tally: Tally = { runs: 0, grants: 0, virtualMs: 0, faults: new Map(), failures: [] };
  const startedAt = performance.now();
  let shownAt = startedAt;
  for (let seed = args.seed; tally.runs < args.runs && performance.now() - startedAt < args.durationMs; seed++) {
    if (transcript) console.log(`Seed ${seed}`);
    beginRun?.(seed);
    const result = await simulate(seed, { contest, theme, activity, print: transcript ? console.log : undefined });
    tally.runs++;
    tally.grants += result.grants;
    tally.virtualMs += result.virtualMs;
    for (const kind of result.faults) tally.faults.set(kind, (tally.faults.get(kind) ?? 0) + 1);
    const hasFailed = result.findings.length > 0 && !(args.mutants && (await failsAnyway(seed, args)));
    if (hasFailed) tally.failures.push({ seed, result });
    if (hasFailed && !args.mutants) showFailure(seed, result);
    if (tally.failures.length > 0 && !args.keepsGoing) break;
    if (transcript || performance.now() - shownAt < PROGRESS_MS) continue;
    shownAt = performance.now();
    showProgress(`${count(tally.runs)} runs in ${Math.round((shownAt - startedAt) / 1000)} s, now at seed ${seed}`);
  }
  if (process.stderr.isTTY) showProgress('');
  return tally;
}

function showFailure(seed: number, { contest, faults, findings: [first] }: RunResult): void {
  if (process.stderr.isTTY) showProgress('');
  console.log(`FAILED at seed ${seed} (${contest}; ${faults.join(', ') || 'no fault'})`);
  console.log(`  ${first?.rule}: ${first?.message}`);
}

function showProgress(text: string): void {
  process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${text}` : `${text}\n`);
}

function count(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}

/** Those that a replay needs. */
function flagsOf(args: Arguments): string {
  const names = ['mutant', 'contest', 'theme', 'activity'] as const;
  return names.map((name) => (args[name] ? ` --${name} ${args[name]}` : '')).join('');
}

async function runOnce(args: Arguments): Promise<boolean> {
  const cpuBefore = process.cpuUsage();
  const { runs, grants, virtualMs, faults, failures } = await campaign(args, args.mutant);
  const { user, system } = process.cpuUsage(cpuBefore);
  const [failure] = failures;
  if (failure)
    console.log(`To read the run: npm run sim -- --runs 1 --seed ${failure.seed} --transcript${flagsOf(args)}`);
  const faultCount = [...faults.values()].reduce((sum, each) => sum + each, 0);
  console.log(
    `${count(runs)} runs from seed ${args.seed}, ${count(failures.length)} failed: ${count(grants)} grants, ` +
      `${count(faultCount)} faults of ${faults.size} kinds, ${count(virtualMs / 1000)} s of virtual time`,
  );
  // A transcript has nothing in it that depends on the machine.
  if (!args.transcript) console.log(`${count(runs / ((user + system) / 1e6))} runs a second of CPU time`);
  return failures.length === 0;
}

async function runMutants(args: Arguments, names: readonly string[]): Promise<boolean> {
  let survivors = 0;
  for (const name of names) {
    const isAimed = (args.theme ?? args.contest ?? args.activity) !== undefined;
    const aimed = isAimed ? args : { ...args, ...hauntOf(name) };
    const { runs, failures } = await campaign(aimed, name);
    const [first] = failures;
    const rate = args.keepsGoing ? `, and by ${failures.length} of ${count(runs)} runs` : '';
    const verdict = first && `caught at seed ${first.seed} by the rule "${first.result.findings[0]?.rule}"${rate}`;
    const missed = `NOT CAUGHT in ${count(runs)} runs from seed ${args.seed}`;
    console.log(
      `${name.padEnd(26)}${verdict ?? missed}${flagsOf({ ...aimed, mutant: undefined }).replace(' ', ', with ')}`,
    );
    if (!first) survivors++;
  }
  return survivors === 0;
}

// A reader of the transcript, such as head, has had enough.
process.stdout.on('error', () => process.exit());

try {
  const args = readArguments(process.argv.slice(2));
  // A transcript may wait for its reader.
  if (!args.transcript && !args.mutate) beginRun = startWatchdog();
  if (args.help) console.log(USAGE);
  // The compiler takes a moment to load, and nothing else needs it.
  else if (args.mutate) await (await import('./mutation/score.js')).scoreMutants({ ...args, count: args.mutate });
  else process.exitCode = (await (args.mutants ? runMutants(args, args.mutants) : runOnce(args))) ? 0 : 1;
} catch (error) {
  console.error(`sim: ${(error as Error).message}`);
  process.exitCode = 2;
}
