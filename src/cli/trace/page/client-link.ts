import { CHANGE_TYPES } from '../../../protocol/events.js';
import { hexId } from '../../terminal.js';
import type { DecodedFrame } from '../decoder.js';
import { fieldValue, stringsOf } from '../fields.js';
import { meaningOf } from '../format.js';
import { failureOf, isHeartbeat, partsOf } from '../reading.js';
import { explainField, explainFrame } from './glossary.js';
import type { Timeline } from './timeline.js';
import { Watches } from './watches.js';

/** Puts the frames of one client's connection on a timeline, with the links between them. */
export class ClientLink {
  readonly lane: string;
  session: bigint | undefined;
  readonly #timeline: Timeline;
  readonly #server: string;
  readonly #requestIds = new WeakMap<DecodedFrame, number>();
  readonly #watches = new Watches();

  constructor(timeline: Timeline, lane: string, server: string) {
    this.#timeline = timeline;
    this.lane = lane;
    this.#server = server;
  }

  /** Returns the step's id. */
  add(frame: DecodedFrame): number {
    const { name, request } = frame;
    const isRequest = frame.direction === 'toServer';
    // The answer to the resume of an expired session has the id 0.
    if (name === 'connect')
      this.session = (fieldValue(frame.fields, 'sessionId') as bigint | undefined) || this.session;
    const id = this.#timeline.add({
      kind: isRequest ? 'request' : name === 'event' ? 'event' : 'reply',
      from: isRequest ? this.lane : this.#server,
      to: isRequest ? this.#server : this.lane,
      name,
      gist: shortenNames(gistOf(frame)),
      about: explainFrame(frame),
      fields: frame.fields.map((field, at) => ({
        ...field,
        meaning: meaningOf(frame, at),
        about: explainField(frame, at),
      })),
      changes: isRequest ? undefined : this.#timeline.queues.learn(frame, this),
      isHeartbeat: isHeartbeat(frame) || undefined,
      isFailure: failureOf(frame) !== undefined || undefined,
    });
    const requestId = request && this.#requestIds.get(request);
    if (isRequest) {
      this.#requestIds.set(frame, id);
      this.#watches.requested(frame, id);
    } else if (request && requestId !== undefined) {
      this.#timeline.link(requestId, 'Request', id, 'Reply');
      this.#watches.answered(frame, request, requestId);
    } else if (name === 'event') {
      for (const watchId of this.#watches.fire(frame)) this.#timeline.link(watchId, 'Watch', id, 'Event');
    }
    return id;
  }
}

/** The start of a lock node's random part is enough to tell it from others. */
export function shortenNames(text: string): string {
  return text.replace(/(?<=(?:_c_|\/)[\da-f]{4})[\da-f-]{28,32}(?=-lock-|-lease-|-latch-|-?__)/g, '…');
}

function gistOf(frame: DecodedFrame): string {
  const { name, fields, direction } = frame;
  const failure = failureOf(frame);
  if (failure) return failure;
  const [path = ''] = stringsOf(fields, 'path');
  if (name === 'event') return `${CHANGE_TYPES[fieldValue(fields, 'type') as number] ?? ''} ${path}`;
  const session = fieldValue(fields, 'sessionId');
  if (typeof session === 'bigint') return session ? `session ${hexId(session)}` : 'a new session';
  if (direction === 'toClient') {
    const count = fieldValue(fields, 'children');
    if (count !== undefined) return count === 1 ? '1 child' : `${count} children`;
    return stringsOf(fields, 'path').at(-1) ?? 'ok';
  }
  if (!name.startsWith('multi')) return fieldValue(fields, 'watch') ? `${path}, watch` : path;
  return partsOf(frame)
    .map((part) => `${part.name} ${stringsOf(part.fields, 'path')}`)
    .join(', ');
}
