// A long queue that empties. What the server sends for each grant must not grow with the queue.
import { subscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { Lock, type Lockable, ReadWriteLock, type ZooKeeper } from '../../../src/index.js';
import type { Reading } from '../../results.js';
import { type Scene, secondsUntil, times, untilQueued } from './scene.js';

const WAITERS = 10_000;
const LIMIT_MS = 60_000;

async function drain(scene: Scene, sessions: number, lockOf: (zk: ZooKeeper) => Lockable): Promise<Reading[]> {
  const holder = await scene.open(scene.direct);
  const grant = await lockOf(holder).acquire();
  const sockets: Socket[] = [];
  subscribe('net.client.socket', (message) => sockets.push((message as { socket: Socket }).socket));
  const received = (): number => sockets.reduce((sum, socket) => sum + socket.bytesRead, 0);
  const clients = await Promise.all(times(sessions, () => scene.open(scene.direct)));
  if (received() === 0) throw new Error('the sockets of the waiters could not be observed');

  const locks = clients.map(lockOf);
  const turns: Promise<unknown>[] = [];
  let granted = 0;
  for (let index = 0; index < WAITERS; index++) {
    turns.push((locks[index % sessions] as Lockable).withLock(() => granted++));
    // Otherwise the creates would arrive grouped by session.
    if (sessions > 1 && index % sessions === sessions - 1) await untilQueued(holder, scene.lock, index + 2);
  }
  const drained = Promise.all(turns);
  await Promise.race([untilQueued(holder, scene.lock, WAITERS + 1), drained]);
  await Promise.all(clients.map((zk) => zk.sync()));
  const joining = received();
  await grant.release();
  const seconds = await secondsUntil(drained, LIMIT_MS);
  return [
    { what: 'Replies for each waiter that joins', value: joining / WAITERS / 1000, unit: ' kB' },
    {
      what: 'Replies for each grant',
      value: granted > 0 ? (received() - joining) / granted / 1000 : null,
      unit: ' kB',
    },
    { what: 'Until the queue is empty', value: seconds, unit: ' s' },
  ];
}

export const drainWriters = (scene: Scene): Promise<Reading[]> =>
  drain(scene, 1, (zk) => new ReadWriteLock(zk, scene.lock).write);

export const drainSessions = (scene: Scene): Promise<Reading[]> => drain(scene, 50, (zk) => new Lock(zk, scene.lock));
