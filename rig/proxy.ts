import { expireSession } from '../src/testing/end-session.js';
import { reservePort } from '../src/testing/ports.js';
import { int, sized } from './bytes.js';
import { Conversation, type Direction, type Frame, Op } from './frames.js';
import { type Link, Relay } from './relay.js';
import { type Session, sessionOf } from './session.js';

export { type Direction, type Frame, Op } from './frames.js';

export type FramePredicate = (frame: Frame) => boolean;

export interface ProxyOptions {
  /** Keep every frame in `frames`. Default true; turn it off for long runs. */
  record?: boolean;
}

/** Applies once, to the first frame that matches. `act` may return bytes to send in the frame's place. */
interface Rule {
  readonly matches: FramePredicate;
  readonly act: (frame: Frame, link: Link) => Buffer | undefined;
}

const NOTHING = Buffer.alloc(0);

/**
 * A relay for client connections that understands their framing. It sees a frame on arrival, before any delay,
 * hold or silence applies to it.
 */
export class FrameProxy extends Relay {
  recording = true;
  /** Every frame so far, as it arrived. */
  readonly frames: Frame[] = [];
  /** The session of the latest successful handshake. */
  session: Session | undefined;
  readonly #rules = new Set<Rule>();

  /** Returns the recorded frames and forgets them. */
  takeFrames(): Frame[] {
    return this.frames.splice(0);
  }

  /** The next frame that matches, in either direction. Call it before whatever causes the frame. */
  nextFrame(matches: FramePredicate): Promise<Frame> {
    return this.#onNext(matches, () => undefined);
  }

  /** Holds the direction of the next frame that matches, from that frame on, until `release`. */
  holdFrom(matches: FramePredicate): Promise<Frame> {
    return this.#onNext(matches, (frame) => void this.hold(frame.direction));
  }

  /**
   * Loses the next request that matches, or lets it through and loses its reply, and then cuts that connection:
   * TCP loses nothing from the middle of a stream. Resolves to the request once that has happened.
   */
  drop(matches: FramePredicate, what: 'request' | 'reply' = 'request'): Promise<Frame> {
    return new Promise((resolve) => {
      this.#rules.add({
        matches: (frame) => frame.direction === 'toServer' && matches(frame),
        act: (request, link) => {
          const lose = (): Buffer => {
            // What came before the lost frame is still delivered, and nothing after it.
            link.toServer.send('close');
            link.toClient.send('close');
            resolve(request);
            return NOTHING;
          };
          if (what === 'request') return lose();
          const onReply: Rule = { matches: (frame) => frame.request === request, act: lose };
          this.#rules.add(onReply);
          link.server.once('close', () => this.#rules.delete(onReply) && lose());
          return undefined;
        },
      });
    });
  }

  /** Sends the client other bytes, length prefix included, in place of the next reply or event that matches. */
  rewrite(matches: FramePredicate, replace: (frame: Frame) => Buffer): Promise<Frame> {
    return this.#onNext((frame) => frame.direction === 'toClient' && matches(frame), replace);
  }

  /** Answers the next request that matches with this error, in its turn. The server gets a harmless read in its place. */
  fail(matches: FramePredicate, err: number): Promise<Frame> {
    return this.#onNext(
      (frame) => frame.direction === 'toServer' && matches(frame),
      (request) => {
        const xid = int(request.xid);
        void this.rewrite(
          (reply) => reply.request === request,
          ({ bytes }) => sized(xid, bytes.subarray(8, 16), int(err)),
        );
        return sized(xid, int(Op.exists), sized(Buffer.from('/')), Buffer.of(0));
      },
    );
  }

  /** Sends every connected client these bytes, between two frames. */
  inject(bytes: Buffer): void {
    for (const link of this.links) link.toClient.send(bytes);
  }

  /** Forgets every pending `drop`, `rewrite`, `holdFrom` and `nextFrame`. Their promises never settle. */
  disarm(): void {
    this.#rules.clear();
  }

  /** Ends a session on the server, behind its client's back. It works whatever faults are in force. */
  async expireSession(session = this.session): Promise<void> {
    if (!session) throw new Error(`no session has been established through ${this.address}`);
    const expiry = expireSession(this.targetPort, session);
    this.gate = expiry.catch(() => {}); // Or a client that reconnects quickly would keep winning its session back.
    await expiry;
  }

  protected override forwarder(connection: number): (link: Link, direction: Direction, chunk: Buffer) => void {
    const conversation = new Conversation(connection);
    return (link, direction, chunk) => {
      for (const frame of conversation.read(direction, chunk)) {
        if (this.recording) this.frames.push(frame);
        if (direction === 'toClient' && frame.opcode === Op.handshake) {
          this.session = sessionOf(frame.bytes) ?? this.session;
        }
        link[direction].send(this.#applyRules(frame, link));
      }
    };
  }

  #applyRules(frame: Frame, link: Link): Buffer {
    let bytes = frame.bytes;
    for (const rule of this.#rules) {
      if (!rule.matches(frame)) continue;
      this.#rules.delete(rule);
      bytes = rule.act(frame, link) ?? bytes;
    }
    return bytes;
  }

  #onNext(matches: FramePredicate, act: (frame: Frame) => Buffer | undefined): Promise<Frame> {
    return new Promise((resolve) => {
      this.#rules.add({
        matches,
        act: (frame) => {
          resolve(frame);
          return act(frame);
        },
      });
    });
  }
}

export type { FrameProxy as Proxy };

export async function startProxy(targetPort: number, { record = true }: ProxyOptions = {}): Promise<FrameProxy> {
  const proxy = new FrameProxy(await reservePort(), targetPort);
  proxy.recording = record;
  await proxy.heal();
  return proxy;
}
