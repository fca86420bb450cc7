import { setMaxListeners } from 'node:events';
import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { ZooKeeper } from '../../client/api/zookeeper.js';
import { parseConnectString } from '../../client/connect-string.js';
import { hasCode, ZooKeeperError } from '../../client/errors.js';
import { readSettings } from '../../client/options.js';
import {
  type Command,
  Exit,
  exitCodeOfSignal,
  type FlagValues,
  onSignals,
  parseFlags,
  parsePath,
  UsageError,
} from '../command.js';
import { CONNECTION_FLAGS, CONNECTION_HELP, type Connection, open, readConnection } from '../connection.js';
import { print, toJson, warn } from '../terminal.js';
import { changesAgainst } from './against.js';
import { type Change, formatChanges, formatInterval, formatRatios, parseLimit, titleOf, worseThan } from './changes.js';
import { compare, type Earlier, flagsOf, readEarlier } from './compare.js';
import { type Other, toSvg } from './drawing.js';
import { Meeting } from './join/meeting.js';
import { MeetingError } from './join/seats.js';
import { measureTogether } from './join/together.js';
import { type Invitation, PLAN_FLAGS, type Plan, readInvitation, readPlan } from './plan.js';
import { formatReport, type Report, reportOf } from './report.js';
import { measureAlone, measureInTurns, type Side } from './rounds.js';
import { joinRounds, type Samples } from './samples.js';
import { inScratch } from './scratch.js';
import type { Run } from './steps.js';
import { describeTarget, type Target } from './target.js';
import { flawOf } from './workloads.js';

const HELP = `Usage: zk-baton bench [options]

Measures how long your ensemble takes to hand a lock from one holder to the next, beside the least that it could
take. It writes as fast as the ensemble allows for a part of the run, under a scratch node that it then removes.

  --waiters N              Waiters kept in the queue (default: 8); a list such as 1,10,100 is a sweep
  --sessions N             Sessions that they are spread over (default: 8)
  --hold TIME              How long each holds (default: 3ms, or four pings if that is longer)
  --duration TIME          Time spent measuring (default: 12s)
  --path PATH              Existing node to put the scratch node under (default: /)
  --linger                 Also measure a lingering lock
  --new-paths              Also measure a lock on a new path for each turn
  --json                   Print the result as JSON
  --svg FILE               Draw the handoffs' times beside the floor's

To decide between two configurations:
  --against HOSTS          Measure this baseline ensemble too, in turns, and give each ratio with its interval
  --compare FILE           Repeat an earlier --json run with its settings, and say what has changed
  --fail-if-worse 10%      With either, exit with 1 if a figure's whole interval is worse by more than this

Between hosts (run the same command on each):
  --join NAME              Meet other commands under this name, and measure handoffs between them
  --parties N              How many commands take part, from 2 to 64; each has one session by default
  --join-timeout TIME      How long to wait for them all (default: 60s)

${CONNECTION_HELP}

Exit codes: 0 measured, 1 worse, 64 wrong usage, 69 no server, connection lost or party missing, 70 failed,
75 name in use, 77 not allowed, 128+N signal N

Examples:
  zk-baton bench --server zk1:2181,zk2:2181,zk3:2181 --waiters 100
  zk-baton bench --server new1:2181 --against old1:2181 --fail-if-worse 10%
  zk-baton bench --server zk1:2181,zk2:2181,zk3:2181 --join sizing --parties 3`;

const FLAGS = {
  ...CONNECTION_FLAGS,
  ...PLAN_FLAGS,
  path: { type: 'string' },
  json: { type: 'boolean' },
  svg: { type: 'string' },
  compare: { type: 'string' },
  against: { type: 'string' },
  'fail-if-worse': { type: 'string' },
} as const;

const EXIT_WORSE = 1;

interface Request {
  plan: Plan;
  parent: string;
  connection: Connection;
  invitation: Invitation | undefined;
  baseline: Connection | undefined;
  earlier: Earlier | undefined;
  /** The share by which a figure may be worse. */
  limit: number | undefined;
}

interface Outcome {
  report: Report;
  samples: Samples;
  against?: { baseline: Report; samples: Samples; changes: Change[] };
}

export const command: Command = { help: HELP, run };

async function run(args: string[]): Promise<number> {
  const { values } = parseFlags(args, FLAGS);
  const request = readRequest(values);
  if (values.svg !== undefined) checkWritable(values.svg);

  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  let interruption: NodeJS.Signals | undefined;
  const restoreSignals = onSignals((signal) => {
    interruption ??= signal;
    stop.abort();
  });
  try {
    return conclude(await measure(request, stop), request, values);
  } catch (error) {
    if (interruption) return exitCodeOfSignal(interruption);
    if (!(error instanceof MeetingError)) throw error;
    warn(error.message);
    return error.exitCode;
  } finally {
    restoreSignals();
  }
}

function readRequest(values: FlagValues<typeof FLAGS>): Request {
  const { against, 'fail-if-worse': limit } = values;
  const rival = (['compare', 'join'] as const).find((flag) => values[flag] !== undefined);
  if (against !== undefined && rival) throw new UsageError(`--against does not go with --${rival}`);
  if (limit !== undefined && (against ?? values.compare) === undefined) {
    throw new UsageError('--fail-if-worse needs something to be worse than: give --against HOSTS or --compare FILE');
  }
  const earlier = values.compare === undefined ? undefined : readEarlier(values.compare);
  const invitation = readInvitation(values);
  const plan = readPlan({ ...(earlier && flagsOf(earlier)), ...values });
  const connection = readConnection(values);
  return {
    plan,
    parent: parsePath(values.path ?? '/'),
    connection,
    invitation,
    baseline: against === undefined ? undefined : { ...connection, server: checkBaseline(against) },
    earlier,
    limit: limit === undefined ? undefined : parseLimit(limit),
  };
}

function checkBaseline(server: string): string {
  try {
    // An empty address must not fall back to ZK_CONNECT.
    if (server.trim() === '') throw new Error('the address is empty');
    readConnection({ server });
    parseConnectString(server);
    return server;
  } catch (error) {
    throw new UsageError(`--against takes host:port,host:port/chroot: ${(error as Error).message}`);
  }
}

async function measure(
  { plan, parent, connection, invitation, baseline }: Request,
  stop: AbortController,
): Promise<Outcome> {
  async function on<Result>(
    ensemble: Connection,
    work: (run: Run, target: Target) => Promise<Result>,
  ): Promise<Result> {
    const open = (): Promise<ZooKeeper> => openWatched(ensemble, stop);
    const zk = await open();
    try {
      const settings = readSettings(ensemble.server, ensemble.options);
      return await work(
        { plan, zk, open, settings, signal: stop.signal },
        await describeTarget(ensemble.server, settings),
      );
    } finally {
      await zk.close();
    }
  }
  const onSide = (ensemble: Connection, work: (side: Side, target: Target) => Promise<Outcome>): Promise<Outcome> =>
    on(ensemble, (run, target) => inScratch(run.zk, parent, (scratch) => work({ run, scratch }, target)));
  const outcomeOf = (samples: Samples, target: Target): Outcome => ({
    samples,
    report: reportOf(plan, samples, target),
  });

  if (invitation) {
    return on(connection, async (run, target) => {
      const meeting = new Meeting(run.zk, parent, invitation, stop);
      // All parties print the same, so they name the server, the date and the versions as the first of them did.
      return outcomeOf(await attend(run, meeting, target), meeting.seats[0]?.target ?? target);
    });
  }
  if (!baseline) return onSide(connection, async (side, target) => outcomeOf(await measureAlone(side), target));
  return onSide(connection, (ours, target) =>
    onSide(baseline, async (theirs, theirTarget) => {
      const [own, other] = (await measureInTurns([ours, theirs], plan)) as [Samples[], Samples[]];
      const { report, samples } = outcomeOf(joinRounds(other), theirTarget);
      const against = { baseline: report, samples, changes: changesAgainst(other, own) };
      return { ...outcomeOf(joinRounds(own), target), against };
    }),
  );
}

/** Prints and draws the outcome, and returns the exit code. */
function conclude(
  { report, samples, against }: Outcome,
  { plan, earlier, limit }: Request,
  { json, svg }: FlagValues<typeof FLAGS>,
): number {
  for (const { waiters, handoffs } of [...samples.queues, ...(against?.samples.queues ?? [])]) {
    const flaw = flawOf(handoffs, { waiters, sessions: plan.sessions });
    if (flaw) warn(`${flaw}: waiters could not join in time, so try a longer --hold`);
  }
  const comparison = earlier && compare(earlier, report);
  for (const difference of comparison?.differences ?? [])
    warn(`the settings differ from the earlier run: ${difference}`);
  if (json) {
    print(
      toJson({ ...report, comparison, against: against && { baseline: against.baseline, changes: against.changes } }),
    );
  } else {
    const table = against ? formatRatios(against.changes) : comparison && formatChanges(comparison.changes);
    print(formatReport(report) + (table ? `\n\n${table}` : ''));
  }
  const other: Other | undefined = against
    ? { name: 'baseline', report: against.baseline, samples: against.samples }
    : earlier && { name: 'earlier', report: earlier };
  if (svg !== undefined) writeFileSync(svg, toSvg(report, samples, other));

  const worse = limit === undefined ? [] : worseThan(limit, (against ?? comparison)?.changes ?? []);
  for (const change of worse) {
    warn(
      `${titleOf(change)} is worse than --fail-if-worse allows: ${change.ratio.toFixed(2)}× (${formatInterval(change)})`,
    );
  }
  return worse.length > 0 ? EXIT_WORSE : Exit.OK;
}

async function attend(run: Run, meeting: Meeting, target: Target): Promise<Samples> {
  try {
    await meeting.gather(run.plan, target);
    const samples = await measureTogether(run, meeting);
    await meeting.part();
    return samples;
  } catch (error) {
    // When a party goes, its nodes go with it, and a request may trip over that before the reason is known here.
    if (!run.signal.aborted && hasCode(error, 'NO_NODE')) await run.zk.sync().catch(() => {});
    throw run.signal.aborted ? run.signal.reason : error;
  } finally {
    await meeting.leave();
  }
}

/** Before the run, so that a mistyped name does not cost its figures. An existing file is left as it is until then. */
function checkWritable(file: string): void {
  try {
    if (file === '') throw new Error('the name is empty');
    if (file.endsWith('/') || statSync(file, { throwIfNoEntry: false })?.isDirectory())
      throw new Error(`${file} is a directory`);
    accessSync(existsSync(file) ? file : dirname(file), constants.W_OK);
  } catch (error) {
    throw new UsageError(`cannot write the file given to --svg: ${(error as Error).message}`);
  }
}

/** A lock would wait out an outage, and the figures would be the outage's. So any disconnect stops the run. */
async function openWatched(connection: Connection, stop: AbortController): Promise<ZooKeeper> {
  const zk = await open(connection, stop.signal).catch((error: unknown) => {
    // A missing chroot is wrong usage here, like a missing --path.
    throw hasCode(error, 'NO_NODE') ? new UsageError(error.message) : error;
  });
  return zk.on('state', (state) => {
    if (state === 'reconnecting') stop.abort(new ZooKeeperError('CONNECTION_LOSS', 'a connection dropped in mid-run'));
  });
}
