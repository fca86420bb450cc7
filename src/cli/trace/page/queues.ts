// Works out each lock's queue from what the servers told the traced clients. So a contender that does not use the tracer
// appears only when a traced client lists it, and an expired session's node stays until a traced client hears of that.
// An OwnerLock has no queue to draw.
import { posix } from 'node:path';
import { parseName } from '../../../recipes/queue/layouts.js';
import { escapeText } from '../../terminal.js';
import type { DecodedFrame } from '../decoder.js';
import { fieldValue, stringsOf } from '../fields.js';
import { failureOf, type Part, partsOf } from '../reading.js';
import type { QueueChange } from './data.js';

interface KnownNode {
  /** The transaction as of which it is known to be there, or gone. Connections lag, so older news is ignored. */
  zxid: bigint;
  isGone: boolean;
  session?: bigint;
}

/** Who received a frame. */
export interface Recipient {
  readonly lane: string;
  readonly session?: bigint;
}

export class Queues {
  /** By directory, then by name. */
  readonly #nodes = new Map<string, Map<string, KnownNode>>();
  #latestZxid = 0n;
  #changes: QueueChange[] = [];

  /** The changes that a reply or an event reveals. */
  learn(frame: DecodedFrame, recipient: Recipient): QueueChange[] {
    const zxid = fieldValue(frame.fields, 'zxid');
    if (typeof zxid === 'bigint' && zxid > this.#latestZxid) this.#latestZxid = zxid;
    const asOf = typeof zxid === 'bigint' && zxid > 0n ? zxid : this.#latestZxid;
    const failure = failureOf(frame);
    const [path = ''] = stringsOf((frame.request ?? frame).fields, 'path');
    if (frame.name === 'event') {
      if (fieldValue(frame.fields, 'type') === 2) this.#leave(path, asOf);
    } else if (frame.name === 'closeSession' || failure === 'SESSION_EXPIRED')
      this.#endSession(recipient.session, asOf);
    else if (failure === 'NO_NODE' && !frame.name.startsWith('multi')) {
      this.#leave(path, asOf);
      this.#list(path, [], asOf);
    } else if (frame.request && (!failure || frame.name === 'multiRead')) {
      const asked = partsOf(frame.request);
      for (const [index, result] of partsOf(frame).entries()) this.#apply(asked[index], result, asOf, recipient);
    }
    return this.#changes.splice(0);
  }

  /** For one who sees the servers end a session. */
  sessionEnded(session: bigint, zxid: bigint): QueueChange[] {
    this.#endSession(session, zxid);
    return this.#changes.splice(0);
  }

  #apply(asked: Part | undefined, { name, fields }: Part, zxid: bigint, recipient: Recipient): void {
    const [path = ''] = stringsOf(asked?.fields ?? [], 'path');
    if (name.startsWith('create')) this.#join(stringsOf(fields, 'path')[0] ?? '', zxid, recipient);
    else if (name === 'delete') this.#leave(path, zxid);
    else if (name.startsWith('getChildren') && fieldValue(fields, 'children') !== undefined)
      this.#list(path, stringsOf(fields, 'children'), zxid);
  }

  #list(directory: string, names: string[], zxid: bigint): void {
    const listed = new Set(names);
    for (const [name, node] of this.#nodes.get(directory) ?? [])
      if (!node.isGone && !listed.has(name) && node.zxid <= zxid) this.#leave(posix.join(directory, name), zxid);
    for (const name of names) this.#join(posix.join(directory, name), zxid);
  }

  #endSession(session: bigint | undefined, zxid: bigint): void {
    if (session === undefined) return;
    for (const [directory, nodes] of this.#nodes)
      for (const [name, node] of nodes) if (node.session === session) this.#leave(posix.join(directory, name), zxid);
  }

  #join(path: string, zxid: bigint, creator?: Recipient): void {
    const { dir, base } = posix.parse(path);
    const parsed = parseName(base);
    if (!parsed) return;
    const known = this.#nodes.get(dir)?.get(base);
    // Only a keyed name can come back, in a directory that has been made anew.
    if (known?.isGone ? parsed.key === undefined || zxid <= known.zxid : known && !creator) return;
    this.#set(dir, base, { zxid, isGone: false, session: creator?.session });
    const role = parsed.family === 'semaphore' ? 'lease' : parsed.role === 'reader' ? 'reader' : 'exclusive';
    this.#changes.push({
      ...labels(dir, base, parsed.key),
      place: { sequence: parsed.sequence, role, owner: creator?.lane },
    });
  }

  #leave(path: string, zxid: bigint): void {
    const { dir, base } = posix.parse(path);
    const parsed = parseName(base);
    if (!parsed) return;
    if (this.#nodes.get(dir)?.get(base)?.isGone === false) this.#changes.push(labels(dir, base, parsed.key));
    this.#set(dir, base, { zxid, isGone: true });
  }

  #set(directory: string, name: string, node: KnownNode): void {
    this.#nodes.set(directory, (this.#nodes.get(directory) ?? new Map()).set(name, node));
  }
}

function labels(directory: string, name: string, key: string | undefined): QueueChange {
  return { queue: escapeText(key === undefined ? directory : `${directory}, key ${key}`), node: escapeText(name) };
}
