// Faults of the servers and of the workers themselves.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Member } from '../../rig/ensemble.js';
import { clock } from './history.js';
import { SESSION_MS } from './locks.js';
import { cling, PAST_SESSION_MS, type Scene, type Strike, shortMs, shortOrLongMs, steer } from './scene.js';

type Role = 'leader' | 'follower';

/** The ensemble's `syncLimit`: for so long a server that is cut off goes on serving, and a leader is not replaced. */
const SYNC_LIMIT_MS = 5000;

/** Leaves the victim holding locks through a server of that role. */
async function clingAt(scene: Scene, role: Role): Promise<Member> {
  const { leader, followers } = await scene.ensemble.untilServing();
  const choice = scene.random.pick(followers);
  const member = role === 'leader' ? leader : choice;
  await steer(scene, member);
  await cling(scene);
  return member;
}

function isolating(role: Role, durationMs: number): Strike {
  return async (scene) => {
    const isTrapped = scene.random.next() < 0.6;
    // A write hangs on a server that is cut off, and pings queue behind it. Only a quiet holder has them answered.
    const isQuiet = scene.random.next() < 0.75;
    if (isQuiet) await scene.victim.call('fallQuiet');
    const member = await clingAt(scene, role);
    // A semaphore's holder deletes a node just after its grant.
    if (isQuiet) await scene.victim.call('awaitReplies');
    scene.ensemble.isolate(member);
    // A holder that can reach the majority moves there, and keeps its locks.
    if (isTrapped) for (const [other, proxy] of scene.victim.proxies) if (other !== member) proxy.silence();
    await sleep(durationMs);
    return true;
  };
}

function ending(role: Role, how: 'kill' | 'stop', downMs: (scene: Scene) => number): Strike {
  return async (scene) => {
    const member = await clingAt(scene, role);
    await member[how]();
    await sleep(downMs(scene));
    await member.start();
    return true;
  };
}

export const SERVER_FAULTS = {
  'follower-isolated': isolating('follower', SYNC_LIMIT_MS - 500),
  'leader-isolated': isolating('leader', SYNC_LIMIT_MS + PAST_SESSION_MS),
  'follower-killed': ending('follower', 'kill', ({ random }) => shortMs(random)),
  'leader-killed': ending('leader', 'kill', ({ random }) => shortOrLongMs(random)),
  'follower-restarted': ending('follower', 'stop', () => 0),
  'leader-restarted': ending('leader', 'stop', () => 0),

  async 'servers-away'(scene): Promise<boolean> {
    const { members } = scene.ensemble;
    await cling(scene);
    await Promise.all(members.map((member) => member.kill()));
    await sleep(shortOrLongMs(scene.random));
    await Promise.all(members.map((member) => member.start()));
    return true;
  },

  async 'data-wiped'(scene): Promise<boolean> {
    const { members } = scene.ensemble;
    await cling(scene);
    await Promise.all(members.map((member) => member.kill()));
    // An empty ensemble knows of no holder, so every lease has to run out before it starts.
    await sleep(SESSION_MS);
    for (const member of members) member.wipe();
    scene.history.wipes.push(clock());
    await Promise.all(members.map((member) => member.start()));
    return true;
  },
} satisfies Record<string, Strike>;

export const WORKER_FAULTS = {
  async 'worker-stopped'(scene): Promise<boolean> {
    await cling(scene);
    scene.victim.signal('SIGSTOP');
    await sleep(shortOrLongMs(scene.random));
    scene.victim.signal('SIGCONT');
    return true;
  },

  async 'worker-blocked'(scene): Promise<boolean> {
    await cling(scene);
    await scene.victim.call('block', PAST_SESSION_MS);
    return true;
  },

  async 'worker-killed'(scene): Promise<boolean> {
    await cling(scene);
    await scene.victim.kill();
    await scene.victim.spawn();
    return true;
  },

  async 'client-closed'(scene): Promise<boolean> {
    await cling(scene);
    await scene.victim.call('reopen');
    return true;
  },
} satisfies Record<string, Strike>;
