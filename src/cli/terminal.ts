// Results go to stdout and everything else to stderr. Text from a server or a client passes through `escapeText`.
import { isUtf8 } from 'node:buffer';
import { styleText } from 'node:util';
import { isPath } from '../client/paths.js';
import type { Contender } from '../recipes/contenders.js';
import { Exit } from './command.js';

const output = new AbortController();

/** Aborts when stdout takes no more, as after `| head`. A command then cleans up and ends quietly. */
export const outputClosed: AbortSignal = output.signal;

/** Call it before any output. */
export function guardOutput(): void {
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !outputClosed.aborted) {
      warn(`cannot write the output: ${error.message}`);
      process.exitCode = Exit.FAILED;
    }
    output.abort(error);
  });
  // A lock must not be dropped because nobody reads its diagnostics.
  process.stderr.on('error', () => {});
}

export function print(text: string): void {
  if (!outputClosed.aborted) process.stdout.write(`${text}\n`);
}

/** Resolves once stdout has taken the bytes or has closed, so that a slow reader slows the writer and fills no memory. */
export function write(output: string | Uint8Array): Promise<void> {
  return new Promise((resolve) => {
    if (outputClosed.aborted) resolve();
    else process.stdout.write(output, () => resolve());
  });
}

/** One line on stderr, whatever the message holds. */
export function warn(message: string): void {
  process.stderr.write(`${style('dim', 'zk-baton:', process.stderr)} ${escapeText(message)}\n`);
}

export type Style = Parameters<typeof styleText>[0];

/** Plain unless the stream is a terminal with colours. `hasColors` honours NO_COLOR and TERM=dumb. */
export function style(format: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return stream.isTTY && stream.hasColors() ? styleText(format, text, { stream }) : text;
}

/** Controls act on a terminal; bidi controls and line separators change what the text around them seems to say. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

export function escapeText(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** A node's data for a terminal. Text keeps its lines and tabs, and other data shows each byte that is not plain ASCII. */
export function escapeData(data: Buffer): string {
  if (isUtf8(data)) return data.toString().replace(/[^\n\t]+/g, escapeText);
  return data.toString('latin1').replace(/[^ -[\]-~]/g, (byte) => `\\x${Buffer.from(byte, 'latin1').toString('hex')}`);
}

/** JSON that is safe on a terminal too. A bigint becomes a decimal string, since a JSON number would round it. */
export function toJson(value: unknown, indent = 2): string {
  const json = JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? String(item) : item), indent);
  return json.split('\n').map(escapeText).join('\n');
}

/** A session id or zxid as the server's logs write it. */
export function hexId(id: bigint): string {
  return `0x${BigInt.asUintN(64, id).toString(16)}`;
}

/** For a message. It still needs `escapeText`. */
export function describe({ identity, sessionId, createdAt }: Contender): string {
  return `${identity.slice(0, 200) || '-'} (session ${hexId(sessionId)}, age ${formatAge(createdAt)})`;
}

/** A server may list a name that ZooKeeper's rules forbid, and the client sends no request for such a path. */
export function describeUnreadable(path: string): string {
  return isPath(path) ? `not allowed to read ${path}` : `cannot read ${path}, whose name ZooKeeper forbids`;
}

export function formatAge(since: Date): string {
  return formatTime(Date.now() - since.getTime());
}

/** The two largest units, as in `4m07s`. A clock that is behind the server's gives `0s`. */
export function formatTime(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const two = (count: number, size: number, large: string, small: string): string =>
    `${Math.floor(count / size)}${large}${String(Math.floor(count % size)).padStart(2, '0')}${small}`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return two(seconds, 60, 'm', 's');
  return seconds < 86_400 ? two(seconds / 60, 60, 'h', 'm') : two(seconds / 3600, 24, 'd', 'h');
}
