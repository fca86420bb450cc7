// The account of a failed stage: the cause, the lines, the bytes, and where to read on.
import { Op } from '../../rig/frames.js';
import { escapeText } from '../../src/cli/terminal.js';
import { Decoder, succeeds } from '../../src/cli/trace/decoder.js';
import { FieldReader } from '../../src/cli/trace/fields.js';
import { formatFrame } from '../../src/cli/trace/format.js';
import { OPERATIONS } from '../../src/protocol/catalog.js';
import { connectRequest } from '../../src/protocol/handshake.js';
import { requestHeader } from '../../src/protocol/headers.js';
import * as sample from './samples.js';
import type { Stage } from './stages.js';
import type { Trial } from './trial.js';
import { isMalformed, type Seen } from './wire.js';

const MAX_ROWS = 20;
const MAX_RAW_BYTES = 160;

function section(title: string, texts: readonly string[]): string[] {
  if (texts.length === 0) return [];
  const rows = texts.flatMap((text) => {
    const all = text.split('\n');
    return all.length > MAX_ROWS ? [...all.slice(0, MAX_ROWS), '    ...'] : all;
  });
  return ['', title, ...rows.map((row) => `  ${row.length > 160 ? `${row.slice(0, 160)}...` : row}`)];
}

function rawBytes(title: string, bytes: Buffer): string {
  const rows = bytes.toString('hex', 0, MAX_RAW_BYTES).match(/.{1,32}/g) ?? [];
  const grouped = rows.map((row) => `    ${row.replace(/.{8}(?!$)/g, '$& ')}`);
  return [`> ${title}, ${bytes.length} bytes`, ...grouped].join('\n');
}

function showSample({ isHandshake, bytes }: sample.Sample): string[] {
  const decoder = new Decoder();
  if (!isHandshake) decoder.push('toServer', sample.connect(0).bytes, 0);
  return decoder.push('toServer', bytes, 0).map((frame) => formatFrame(frame, { hex: true }));
}

/** The tracer hides such a frame, since any field may be a password. A learner needs to see where it goes wrong. */
function showMalformed({ bytes, opcode, decoded }: Seen): string {
  const r = new FieldReader(bytes, 0, bytes.length);
  succeeds(() => {
    r.int('length');
    if (opcode === Op.handshake) connectRequest.read(r);
    else OPERATIONS.get(requestHeader.read(r).type)?.request.read(r);
  });
  let end = 0;
  for (const field of r.fields) end += field.bytes.length + (field.kind === 'secret' ? Number(field.value) : 0);
  const readable = formatFrame({ ...decoded, name: `${decoded.name}, malformed`, fields: r.fields }, { hex: true });
  return `${readable}\n${rawBytes('the rest, which fits no field', bytes.subarray(end))}`;
}

function showFrame(frame: Seen): string {
  if (!isMalformed(frame)) return formatFrame(frame.decoded, { hex: true });
  return frame.direction === 'toServer' ? showMalformed(frame) : rawBytes('a malformed reply', frame.bytes);
}

export function report(stage: Stage, problem: string, { wire, expected, dialogue }: Trial, nodes: string[]): string {
  const frames = wire.seen.filter((frame) => frame.opcode !== Op.ping || stage.name === 'ping' || isMalformed(frame));
  const lastRequest = frames.findLastIndex(({ direction }) => direction === 'toServer');
  const got = frames.slice(Math.max(lastRequest, 0)).slice(0, 3).map(showFrame);
  if (wire.unfinished.length > 0) got.push(rawBytes('not a whole frame', wire.unfinished));
  const earlier = frames.slice(0, Math.max(lastRequest, 0)).slice(-6);
  // A program that has not even connected has no bytes to compare.
  const bytes = [
    ...section('Expected a frame like this one (xids and names may differ):', showSample(expected)),
    ...section('Got, as the last request and what followed it:', got.length > 0 ? got : ['nothing']),
    ...section(
      'Before that:',
      earlier.map(({ decoded }) => formatFrame(decoded)),
    ),
  ];
  return [
    `Stage ${stage.number} (${stage.name}) failed. ${problem}`,
    ...section('The last lines:', dialogue.slice(-6)),
    ...(wire.connectionCount > 0 ? bytes : []),
    ...section("The children of the stage's node:", nodes.length > 0 ? [nodes.join('\n')] : []),
    '',
    `Read docs/protocol.md#${stage.section}`,
  ]
    .map(escapeText)
    .join('\n');
}
