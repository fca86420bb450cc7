// The proxy between the reader's program and the server. It notes what crosses, and can play a cut-off server.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { frameSplitter } from '../../rig/frames.js';
import { type Direction, type Frame, FrameProxy, Op } from '../../rig/proxy.js';
import type { Link } from '../../rig/relay.js';
import { handshake } from '../../rig/session.js';
import { type DecodedFrame, Decoder } from '../../src/cli/trace/decoder.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';

export interface Seen extends Frame {
  readonly decoded: DecodedFrame;
}

const MAX_REQUEST_BYTES = 0xfffff;
const LENGTHS = 'Each string or buffer begins with its length in bytes, not in characters: "héllo" has 6.';
const MAX_FRAMES = 10_000;
/** What a leader that has been cut off can still answer, since it needs no majority for them. */
const NEEDS_NO_QUORUM: readonly number[] = [
  ...[Op.ping, Op.sync, Op.exists, Op.getData, Op.getACL, Op.getChildren, Op.getChildren2, Op.multiRead],
  ...[Op.getEphemerals, Op.getAllChildrenNumber, Op.whoAmI],
];

export function fieldOf({ decoded }: Seen, name: string): unknown {
  return decoded.fields.find((field) => field.name === name)?.value;
}

export function isMalformed({ decoded }: Seen): boolean {
  return decoded.fields.some(({ kind }) => kind === 'unread');
}

export class Wire extends FrameProxy {
  readonly seen: Seen[] = [];
  /** The start of a frame of the program's whose end has not come. */
  unfinished = Buffer.alloc(0);
  /** What the program has sent that no server could take. */
  fault: string | undefined;
  #standIn: Socket | undefined;
  #whileCutOff: ((request: Seen, link: Link) => void) | undefined;

  get requests(): Seen[] {
    return this.seen.filter(({ direction }) => direction === 'toServer');
  }

  /**
   * From now on the server hears nothing of the program's session, and lets it expire. Pings and reads are still
   * answered, through a session of our own. A write is never answered, nor what follows it, nor a new handshake.
   */
  async cutOffFromQuorum(): Promise<void> {
    const standIn = connect({ port: this.targetPort, host: LOOPBACK, noDelay: true }).on('error', () => {});
    this.#standIn = standIn;
    standIn.write(handshake());
    await once(standIn, 'data');
    // With a request in flight, the stand-in's replies would come out of turn.
    await until('a moment with no request in flight', () => {
      const last = this.requests.at(-1);
      return this.seen.some(({ request }) => request?.bytes === last?.bytes);
    });
    this.silence();
    let client: Socket | undefined;
    const split = frameSplitter();
    standIn.on('data', (chunk) => {
      for (const reply of split(chunk)) if (reply.readInt32BE(4) !== -1) client?.write(reply);
    });
    this.#whileCutOff = ({ opcode, bytes }, link): void => {
      if (NEEDS_NO_QUORUM.includes(opcode)) {
        client = link.client;
        standIn.write(bytes);
      } else this.#whileCutOff = undefined;
    };
  }

  override stop(): Promise<void> {
    this.#standIn?.destroy();
    return super.stop();
  }

  protected override forwarder(connection: number): (link: Link, direction: Direction, chunk: Buffer) => void {
    const forward = super.forwarder(connection);
    const decoder = new Decoder();
    let unfinished = Buffer.alloc(0);
    return (link, direction, chunk) => {
      if (this.fault) return;
      forward(link, direction, chunk);
      if (direction === 'toServer') unfinished = Buffer.concat([unfinished, chunk]);
      for (const frame of this.takeFrames()) {
        const [decoded] = decoder.push(direction, frame.bytes, 0);
        if (direction === 'toServer') unfinished = unfinished.subarray(frame.bytes.length);
        if (decoded) this.#note({ ...frame, decoded: { ...decoded, latencyMs: undefined } }, link);
      }
      this.unfinished = unfinished;
      if (unfinished.length >= 4 && unfinished.readUInt32BE() > MAX_REQUEST_BYTES) {
        this.fault ??= `A frame claims to have ${unfinished.readUInt32BE()} bytes. It must begin with its length, as a big-endian int.`;
      }
    };
  }

  #note(frame: Seen, link: Link): void {
    if (this.fault) return;
    if (this.seen.push(frame) > MAX_FRAMES) this.fault = `The program flooded the wire with ${MAX_FRAMES} frames.`;
    if (frame.direction === 'toClient') return;
    if (isMalformed(frame)) {
      this.fault = `The fields of the program's "${frame.decoded.name}" frame do not add up to its length. ${LENGTHS}`;
    }
    this.#whileCutOff?.(frame, link);
  }
}
