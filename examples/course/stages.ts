import * as client from './client-stages.js';
import * as locks from './lock-stages.js';
import type { Trial } from './trial.js';

export interface Stage {
  readonly number: number;
  readonly name: string;
  /** The anchor of the section of docs/protocol.md that explains it. */
  readonly section: string;
  readonly run: (trial: Trial) => Promise<void>;
}

export const STAGES: readonly Stage[] = [
  { name: 'handshake', section: 'the-handshake', run: client.handshake },
  { name: 'ping', section: 'headers-and-a-ping', run: client.ping },
  { name: 'create and list', section: 'creating-a-node', run: client.createAndList },
  { name: 'split frames', section: 'step-4-frames-in-pieces', run: client.splitFrames },
  { name: 'watch', section: 'a-watch-and-its-event', run: client.watch },
  { name: 'lock', section: 'step-6-the-lock', run: locks.lock },
  { name: 'lost reply', section: 'step-7-a-lost-reply', run: locks.lostReply },
  { name: 'resume', section: 'resuming-after-a-cut', run: locks.resume },
  { name: 'expiry', section: 'an-expired-session', run: locks.expiry },
  { name: 'cut-off holder', section: 'step-10-hear-first', run: locks.cutOff },
].map((stage, index) => ({ number: index + 1, ...stage }));
