import { isUtf8 } from 'node:buffer';
import { OPERATIONS } from '../../protocol/catalog.js';
import { serverError } from '../../protocol/error-codes.js';
import { CHANGE_TYPES, WatcherType, WatchMode } from '../../protocol/events.js';
import { CreateMode } from '../../protocol/records.js';
import { escapeText, hexId, type Style } from '../terminal.js';
import type { DecodedFrame } from './decoder.js';
import type { Field } from './fields.js';

export interface FormatOptions {
  /** Lay each field beside its bytes. */
  readonly hex?: boolean;
  readonly paint?: (style: Style, text: string) => string;
}

const ROW_BYTES = 16;
const MAX_DATA_BYTES = 256;

/** One line, or with `hex` a line and then a row for each field. */
export function formatFrame(
  frame: DecodedFrame,
  { hex, paint = (_, text): string => text }: FormatOptions = {},
): string {
  const { direction, name, fields, latencyMs } = frame;
  const title = direction === 'toServer' ? paint('cyan', `> ${name}`) : paint('green', `< ${name}`);
  const words = latencyMs === undefined ? [title] : [title, paint('yellow', `${latencyMs.toFixed(2)}ms`)];
  const rows: string[] = [];
  fields.forEach((field, index) => {
    const value = formatValue(field, meaningOf(frame, index));
    const label = field.kind === 'count' ? field.name : `${field.name}=`;
    if (hex) {
      const [first = '', ...rest] = hexRows(field);
      rows.push(`    ${paint('dim', first.padEnd(35))}  ${label}${value}`);
      for (const row of rest) rows.push(`    ${paint('dim', row)}`);
    } else if (field.name === fields[index - 1]?.name && typeof field.value === 'string') words.push(value);
    // The frame's length and a request's opcode say nothing that the line does not.
    else if (field.name !== 'length' && !(index === 2 && field.name === 'type' && name !== 'unknown')) {
      words.push(paint('dim', label) + value);
    }
  });
  return [words.join(' '), ...rows].join('\n');
}

export function formatValue({ kind, value }: Field, meaning?: string): string {
  if (kind === 'count') return `[${value === -1 ? 'null' : value}]`;
  if (kind === 'secret') return '<hidden>';
  if (kind === 'unread') return `<${value} bytes>`;
  if (typeof value === 'bigint') return value === -1n ? '-1' : hexId(value);
  if (typeof value === 'string') return escapeText(JSON.stringify(value));
  if (!Buffer.isBuffer(value)) return meaning ? `${value}(${meaning})` : String(value);
  const shown = value.subarray(0, MAX_DATA_BYTES);
  const text = isUtf8(value) ? escapeText(JSON.stringify(shown.toString())) : `0x${shown.toString('hex')}`;
  return shown.length < value.length ? `${text}...<${value.length} bytes>` : text;
}

/** The name of a number that stands for something. */
export function meaningOf({ name: operation, direction, fields }: DecodedFrame, index: number): string | undefined {
  const { name, value } = fields[index] as Field;
  if (typeof value !== 'number') return undefined;
  const nameIn = (table: object): string | undefined => Object.entries(table).find(([, n]) => n === value)?.[0];
  if (name === 'flags') return nameIn(CreateMode);
  if (name === 'mode') return nameIn(WatchMode);
  if (name === 'err') {
    // A multi's own headers fill this field with -1 where it has no meaning.
    const isFiller = direction === 'toServer' || (value === -1 && fields[index - 1]?.value === true);
    return value === 0 || isFiller ? undefined : serverError(value).code;
  }
  if (name !== 'type') return undefined;
  if (operation === 'event') return CHANGE_TYPES[value];
  if (index === 2 || operation.startsWith('multi')) return OPERATIONS.get(value)?.name;
  return operation.endsWith('Watches') ? nameIn(WatcherType) : undefined;
}

/** In groups of four bytes, the size of an int. */
function hexRows({ kind, bytes, value }: Field): string[] {
  const hidden = kind === 'secret' || kind === 'unread' ? Math.min(value as number, ROW_BYTES) : 0;
  const digits = bytes.toString('hex') + '**'.repeat(hidden);
  return (digits.match(/.{1,32}/g) ?? []).map((row) => row.replace(/.{8}(?!$)/g, '$& '));
}
