import { frameSplitter } from '../../rig/frames.js';
import type { Relay } from '../../rig/relay.js';
import { type DecodedFrame, Decoder } from '../../src/cli/trace/decoder.js';
import { type FormatOptions, formatFrame } from '../../src/cli/trace/format.js';
import { ClientLink } from '../../src/cli/trace/page/client-link.js';
import type { Timeline } from '../../src/cli/trace/page/timeline.js';
import { isHeartbeat } from '../../src/cli/trace/reading.js';
import type { Scene } from './scene.js';

export interface Recorded extends DecodedFrame {
  readonly client: string;
  readonly stepId: number;
}

/** Decodes a relay's connections as `zk-baton trace` does, each on the link that `newLink` gives it. */
export function tapClients(
  relay: Relay,
  newLink: () => ClientLink,
  onFrame: (frame: Recorded, link: ClientLink) => void,
): void {
  relay.newTap = () => {
    const [link, decoder] = [newLink(), new Decoder()];
    // The fields point into what the decoder is given, and whole frames are never overwritten.
    const split = { toServer: frameSplitter(), toClient: frameSplitter() };
    return (direction, chunk) => {
      for (const frame of split[direction](chunk).flatMap((bytes) => decoder.push(direction, bytes, 0)))
        onFrame({ ...frame, client: link.lane, stepId: link.add(frame), latencyMs: undefined }, link);
    };
  };
}

/** Keeps what clients and one server say to each other. */
export class Recorder {
  /** Whose the next new connections are. */
  newcomer = 'A';
  readonly #frames: Recorded[] = [];

  constructor(relay: Relay, timeline: Timeline) {
    const newLink = (): ClientLink => new ClientLink(timeline, this.newcomer, 'Server');
    tapClients(relay, newLink, (frame) => this.#frames.push(frame));
  }

  /** The frames since the last call. Heartbeats come by the clock and belong to no story, so they are left out. */
  take({ withPings = false } = {}): Recorded[] {
    return this.#frames.splice(0).filter((frame) => !isHeartbeat(frame) || (withPings && frame.name === 'ping'));
  }
}

export interface ClientScene extends Pick<Scene, 'id' | 'title' | 'story'> {
  readonly frames: readonly Recorded[];
  /** Its point is the order of the frames and not their bytes, so it has one line a frame. */
  readonly isBrief?: boolean;
}

export function toScene({ frames, isBrief, ...words }: ClientScene): Scene {
  const lanes = [
    { name: 'A', detail: 'client' },
    { name: 'Server', detail: 'standalone' },
  ];
  if (frames.some(({ client }) => client === 'B')) lanes.push({ name: 'B', detail: 'client' });
  return {
    ...words,
    lanes,
    stepIds: frames.map(({ stepId }) => stepId),
    showsHeartbeats: words.id === 'ping',
    listing: ({ hex = !isBrief, paint } = {}) => listing(frames, { hex, paint }),
  };
}

const TELLING_FIELDS = ['xid', 'err', 'path', 'watch', 'children', 'czxid'];

function listing(frames: readonly Recorded[], { hex, paint }: FormatOptions): string {
  const lines = frames.map((frame) => {
    const isTelling = ({ name }: { name: string }, index: number): boolean => {
      if (frame.name === 'event') return name === 'type' || name === 'path';
      return TELLING_FIELDS.includes(name) && frame.fields[index - 1]?.name !== 'done';
    };
    const fields = hex ? frame.fields : frame.fields.filter(isTelling);
    return `${frame.client} ${formatFrame({ ...frame, fields }, { hex, paint })}`;
  });
  // The start of a uuid is enough to tell two nodes apart.
  return hex ? lines.join('\n') : lines.join('\n').replace(/(?<=_c_\w{4})[\w-]{32}/g, '…');
}
