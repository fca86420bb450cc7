// Faults between one worker and the servers.
import { setTimeout as sleep } from 'node:timers/promises';
import { int, sized } from '../../rig/bytes.js';
import { type Frame, type FrameProxy, Op } from '../../rig/proxy.js';
import { until } from '../../src/testing/until.js';
import { cling, inTime, PAST_SESSION_MS, type Scene, type Strike, shortMs, shortOrLongMs } from './scene.js';

/** What the recipes send in a healthy second. */
const REQUESTS = [
  Op.create2,
  Op.create2,
  Op.delete,
  Op.getChildren,
  Op.getChildren2,
  Op.getData,
  Op.multi,
  Op.createContainer,
];
const FRAME_WAIT_MS = 1500;
const ATTEMPT_WAIT_MS = 5000;

const MALFORMED: ((reply: Frame) => Buffer)[] = [
  () => int(-2),
  () => int(2 ** 31 - 1),
  ({ bytes }) => sized(bytes.subarray(4, 14)), // cut off inside its header
  ({ bytes }) => sized(int(2 ** 30), bytes.subarray(8)), // an xid that nobody asked with
];

function onEachLink<Result>({ victim }: Scene, act: (proxy: FrameProxy) => Result): Result[] {
  return [...victim.proxies.values()].map(act);
}

/** Up to three times running, so that the recovery from one loss meets the next. */
function onFrames(arm: (scene: Scene) => (proxy: FrameProxy) => Promise<unknown>): Strike {
  return async (scene) => {
    const armings = Array.from({ length: 1 + scene.random.int(3) }, () => arm(scene));
    let hasStruck = false;
    for (const arming of armings) {
      if (await inTime(Promise.race(onEachLink(scene, arming)), FRAME_WAIT_MS)) hasStruck = true;
      onEachLink(scene, (proxy) => proxy.disarm());
    }
    return hasStruck;
  };
}

function losing(what: 'request' | 'reply'): Strike {
  return onFrames(({ random }) => {
    const opcode = random.pick(REQUESTS);
    return (proxy) => proxy.drop((frame) => frame.opcode === opcode, what);
  });
}

export const LINK_FAULTS = {
  async 'link-cut'(scene): Promise<boolean> {
    for (let cuts = 1 + scene.random.int(4); cuts > 0; cuts--) {
      onEachLink(scene, (proxy) => proxy.cut());
      await sleep(scene.random.int(150));
    }
    return true;
  },

  async 'link-silenced'(scene): Promise<boolean> {
    const direction = scene.random.pick([undefined, undefined, 'toServer', 'toClient'] as const);
    await cling(scene);
    onEachLink(scene, (proxy) => proxy.silence(direction));
    await sleep(shortOrLongMs(scene.random));
    return true;
  },

  async 'link-delayed'(scene): Promise<boolean> {
    const delayMs = scene.random.pick([5, 30, 150, 400]);
    const direction = scene.random.pick([undefined, 'toServer', 'toClient'] as const);
    onEachLink(scene, (proxy) => proxy.delay(delayMs, direction));
    await sleep(shortMs(scene.random) + 2 * delayMs);
    return true;
  },

  async 'link-split'(scene): Promise<boolean> {
    const pieceSize = scene.random.pick([1, 3, 7, 50]);
    onEachLink(scene, (proxy) => proxy.split(pieceSize));
    await sleep(shortMs(scene.random));
    return true;
  },

  'request-lost': losing('request'),
  'reply-lost': losing('reply'),

  /**
   * A commit's attempt is held up until its client has given the connection up. It then arrives before the client has
   * found another server, after it has, or once its session has ended and others have written under its lock.
   */
  async 'attempt-late'(scene): Promise<boolean> {
    const { victim, random } = scene;
    const member = await until(`worker ${victim.index} to be connected`, () => victim.member);
    const proxy = victim.proxies.get(member) as FrameProxy;
    const marks = random.pick([['committed'], ['committed', '/soak/']]);
    const isAttempt = ({ direction, opcode, bytes }: Frame): boolean =>
      direction === 'toServer' && opcode === Op.multi && marks.every((mark) => bytes.includes(mark));
    if (!(await inTime(proxy.holdFrom(isAttempt), ATTEMPT_WAIT_MS))) return false;
    const arrives = random.pick(['before the move', 'after the move', 'after the session'] as const);
    if (arrives !== 'after the move') onEachLink(scene, (other) => other !== proxy && other.refuse());
    const isDue = (): boolean =>
      victim.member !== member && (arrives !== 'after the move' || victim.member !== undefined);
    await until(`worker ${victim.index} to leave server ${member.id}`, isDue);
    if (arrives === 'after the session') await sleep(PAST_SESSION_MS);
    proxy.release();
    await sleep(random.int(50));
    return true;
  },

  'reply-malformed': onFrames(({ random }) => {
    const opcode = random.pick(REQUESTS);
    const spoil = random.pick(MALFORMED);
    return (proxy) => proxy.rewrite((frame) => frame.opcode === opcode, spoil);
  }),
} satisfies Record<string, Strike>;
