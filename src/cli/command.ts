// What the subcommands share: their shape, the exit codes, and the reading of flags.
import { constants } from 'node:os';
import { type ParseArgsConfig, parseArgs } from 'node:util';
import { hasCode } from '../client/errors.js';
import { checkPath } from '../client/paths.js';

export interface Command {
  /** Printed for --help, which never reaches `run`. */
  readonly help: string;
  /** Resolves to the exit code, with nothing left open. What it throws is printed as one line. */
  run(args: string[]): Promise<number>;
}

/** Scripts depend on these. They come from sysexits.h and the shell, to stay clear of a locked command's own. */
export const Exit = {
  OK: 0,
  USAGE: 64,
  /** What the user expected does not hold, so nothing was changed. */
  CONFLICT: 65,
  NO_NODE: 66,
  UNAVAILABLE: 69,
  FAILED: 70,
  BUSY: 75,
  LOST: 76,
  DENIED: 77,
  /** As timeout(1) has it. */
  TIMED_OUT: 124,
  CANNOT_RUN: 126,
  NOT_FOUND: 127,
} as const;

export class UsageError extends Error {}

/** A failure that has its own exit code. */
export class CommandError extends Error {
  readonly exitCode: number;

  constructor(exitCode: number, message: string) {
    super(message);
    this.exitCode = exitCode;
  }
}

export function noSuchNode(path: string): CommandError {
  return new CommandError(Exit.NO_NODE, `there is no node ${path}`);
}

export function exitCodeOf(error: unknown): number {
  if (error instanceof CommandError) return error.exitCode;
  if (error instanceof UsageError || hasCode(error, 'INVALID_PATH')) return Exit.USAGE;
  if (hasCode(error, 'CONNECT_FAILED', 'CONNECTION_LOSS', 'SESSION_EXPIRED', 'LOCK_TIMEOUT')) return Exit.UNAVAILABLE;
  if (hasCode(error, 'NO_AUTH', 'AUTH_FAILED', 'SESSION_CLOSED_REQUIRE_AUTH')) return Exit.DENIED;
  return hasCode(error, 'LOCK_LOST') ? Exit.LOST : Exit.FAILED;
}

/** As a shell reports a process that the signal ended. */
export function exitCodeOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** For `.catch()`: the library refuses a wrong argument with these two, and here its arguments are the user's. */
export function blameUsage(error: unknown): never {
  throw error instanceof TypeError || error instanceof RangeError ? new UsageError(error.message) : error;
}

type Flags = NonNullable<ParseArgsConfig['options']>;
export type FlagValues<F extends Flags> = { [Name in keyof F]?: F[Name]['type'] extends 'string' ? string : boolean };

export function parseFlags<F extends Flags>(
  args: string[],
  options: F,
  maxPositionals = 0,
): { values: FlagValues<F>; positionals: string[] } {
  try {
    const { values, positionals } = parseArgs({ args, options, allowPositionals: true });
    if (positionals.length > maxPositionals) throw new Error(`unexpected argument "${positionals[maxPositionals]}"`);
    return { values: values as FlagValues<F>, positionals };
  } catch (error) {
    // After its first sentence, parseArgs gives advice about "--" that is wrong here.
    throw new UsageError((error as Error).message.replace(/(?<=^(?:Unknown option|Option) '.*?'[a-z ]*)\.\s.*/s, ''));
  }
}

/** Forgives trailing slashes. */
export function parsePath(text: string | undefined): string {
  if (text === undefined) throw new UsageError('give the PATH, such as /locks/backup');
  return checkPath(text.replace(/(?<=.)\/+$/, ''));
}

const HOUR_MS = 3_600_000;
const UNIT_MS: Record<string, number> = {
  ms: 1,
  s: 1000,
  sec: 1000,
  m: 60_000,
  min: 60_000,
  h: HOUR_MS,
  d: 24 * HOUR_MS,
};

/** For a timer, which in Node holds no more than 2^31 ms. */
export function parseDuration(flag: string, text: string): number;
export function parseDuration(flag: string, text: string | undefined): number | undefined;
export function parseDuration(flag: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const ms = parseTime(flag, text);
  if (ms >= 2 ** 31) throw new UsageError(`${flag} cannot be over 596h`);
  return ms;
}

/** Milliseconds. A bare number is refused: flock would read it as seconds, and ZooKeeper as milliseconds. */
export function parseTime(flag: string, text: string): number {
  const [, number, unit] = /^(\d+\.?\d*|\.\d+)\s*(ms|s|sec|m|min|h|d)?$/.exec(text.trim().toLowerCase()) ?? [];
  if (number === undefined) throw new UsageError(`${flag} takes a time such as 500ms, 30s, 5m or 1h, not "${text}"`);
  if (unit === undefined && Number(number) !== 0)
    throw new UsageError(`${flag} needs a unit: ${number}s or ${number}ms`);
  return Number(number) * (UNIT_MS[unit ?? 'ms'] as number);
}

/** For a limit that would make no sense as zero. */
export function parsePositiveDuration(flag: string, text: string | undefined): number | undefined {
  const ms = parseDuration(flag, text);
  if (ms === 0) throw new UsageError(`${flag} must be above 0`);
  return ms && Math.ceil(ms);
}

export function parseInteger(flag: string, text: string, min: number, max: number): number {
  if (/^\s*\d+\s*$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new UsageError(`${flag} takes a whole number from ${min} to ${max}, not "${text}"`);
}

/** Until the returned function is called, these signals go to `handler` and do not end the process. */
export function onSignals(
  handler: (signal: NodeJS.Signals) => void,
  signals: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'],
): () => void {
  for (const signal of signals) process.on(signal, handler);
  return () => {
    for (const signal of signals) process.off(signal, handler);
  };
}
