// The two forms of a trace on stdout.
import { isUtf8 } from 'node:buffer';
import { hexId, print, style, toJson } from '../terminal.js';
import type { DecodedFrame } from './decoder.js';
import type { Field } from './fields.js';
import { formatFrame, meaningOf } from './format.js';
import { isHeartbeat } from './reading.js';
import type { Observer } from './tracer.js';

export interface PrintOptions {
  readonly hex: boolean;
  readonly heartbeats: boolean;
}

export function textPrinter({ hex, heartbeats }: PrintOptions): Observer {
  const line = (connection: number, text: string): void =>
    print(`${style('dim', new Date().toISOString().slice(11))} #${connection} ${text}`);
  return {
    opened: (connection, client, server) => line(connection, `- opened from ${client} to ${server}`),
    closed: (connection, by) => line(connection, `- closed by the ${by}`),
    frame(connection, frame) {
      if (heartbeats || !isHeartbeat(frame)) line(connection, formatFrame(frame, { hex, paint: style }));
    },
  };
}

export function jsonPrinter({ hex, heartbeats }: PrintOptions): Observer {
  const line = (connection: number, type: string, rest: object): void =>
    print(toJson({ time: new Date(), connection, type, ...rest }, 0));
  return {
    opened: (connection, client, server) => line(connection, 'opened', { client, server }),
    closed: (connection, by) => line(connection, 'closed', { by }),
    frame(connection, frame) {
      const { direction, name, latencyMs } = frame;
      const heartbeat = isHeartbeat(frame);
      if (heartbeat && !heartbeats) return;
      const fields = frame.fields.map((_, index) => fieldAsJson(frame, index, hex));
      line(connection, 'frame', { direction, name, heartbeat, latencyMs: latencyMs && +latencyMs.toFixed(3), fields });
    },
  };
}

function fieldAsJson(frame: DecodedFrame, index: number, hex: boolean): object {
  const field = frame.fields[index] as Field;
  const meaning = meaningOf(frame, index);
  return { name: field.name, ...contentOf(field), meaning, hex: hex ? field.bytes.toString('hex') : undefined };
}

function contentOf({ kind, value }: Field): object {
  if (kind) return kind === 'count' ? { count: value } : { hiddenBytes: value };
  if (typeof value === 'bigint') return { value: value === -1n ? '-1' : hexId(value) };
  if (!Buffer.isBuffer(value)) return { value };
  return isUtf8(value) ? { value: value.toString() } : { base64: value.toString('base64') };
}
