import { type FrameProxy, Op } from '../../rig/proxy.js';
import { type DecodedFrame, Decoder } from '../../src/cli/trace/decoder.js';
import { type FormatOptions, formatFrame } from '../../src/cli/trace/format.js';

export interface Recorded extends DecodedFrame {
  readonly client: string;
}

export interface Scene {
  /** Names its listing in docs/protocol.md. */
  readonly id: string;
  readonly title: string;
  readonly story: string;
  readonly frames: readonly Recorded[];
  /** Its point is the order of the frames and not their bytes, so it has one line a frame. */
  readonly isBrief?: boolean;
}

/** Decodes what passed through the proxy with the decoder of `zk-baton trace`. */
export class Recorder {
  /** Whose the next new connections are. */
  newcomer = 'A';
  readonly #proxy: FrameProxy;
  readonly #connections = new Map<number, { client: string; decoder: Decoder }>();

  constructor(proxy: FrameProxy) {
    this.#proxy = proxy;
  }

  /** The frames since the last call. Pings come by the clock, so they are left out. */
  take({ withPings = false } = {}): Recorded[] {
    const frames = this.#proxy.takeFrames().filter(({ opcode }) => withPings || opcode !== Op.ping);
    return frames.flatMap(({ connection, direction, bytes }) => {
      const known = this.#connections.get(connection) ?? { client: this.newcomer, decoder: new Decoder() };
      this.#connections.set(connection, known);
      const decoded = known.decoder.push(direction, bytes, 0);
      return decoded.map((frame) => ({ ...frame, client: known.client, latencyMs: undefined }));
    });
  }
}

const TELLING_FIELDS = ['xid', 'err', 'path', 'watch', 'children', 'czxid'];

export function listing({ frames, isBrief }: Scene, { hex = !isBrief, paint }: FormatOptions = {}): string {
  const lines = frames.map((frame) => {
    const isTelling = ({ name }: { name: string }): boolean =>
      frame.name === 'event' ? name === 'type' || name === 'path' : TELLING_FIELDS.includes(name);
    const fields = hex ? frame.fields : frame.fields.filter(isTelling);
    return `${frame.client} ${formatFrame({ ...frame, fields }, { hex, paint })}`;
  });
  // The start of a uuid is enough to tell two nodes apart.
  return hex ? lines.join('\n') : lines.join('\n').replace(/(?<=_c_\w{4})[\w-]{32}/g, '…');
}
