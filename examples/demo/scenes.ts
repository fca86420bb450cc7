// What the demo shows. Every node, token and time that it prints was read from the server or reported by a worker.
import { posix } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Lock, type ZooKeeper } from 'zk-baton';
import { until } from '../../src/testing/until.js';
import type { Remote, ReportOf } from './remote.js';

/** How long each holder keeps the lock, so that a person can follow. */
const HOLD_MS = 250;

interface Turn {
  readonly worker: Remote;
  readonly grant: ReportOf<'granted'>;
}

function handoff(release: ReportOf<'released'>, grant: ReportOf<'granted'>): string {
  if (grant.at < release.at) throw new Error(`${grant.path} was granted while another process held the lock`);
  return `handoff ${(Number(grant.at - release.at) / 1e6).toFixed(2)} ms`;
}

/** Without the random part, by which a client finds its node again if a reply is lost. */
function shortName(path: string): string {
  return `...${path.slice(path.lastIndexOf('lock-'))}`;
}

function holding({ worker, grant }: Turn): string {
  return `${worker.name} holds ${shortName(grant.path)}  token ${grant.token}`;
}

export async function showLock(zk: ZooKeeper, path: string, workers: Remote[]): Promise<void> {
  console.log(`
1. ${workers.length} processes, one lock

     const grant = await new Lock(zk, '${path}').acquire();

   Each adds a numbered node. The lowest number holds the lock; the others wait on the node before their own.
`);
  const lock = new Lock(zk, path);
  const waiting = new Map<Remote, Promise<Turn>>();
  for (const worker of workers) {
    const granted = worker.acquire({ kind: 'lock', path, identity: worker.name });
    const turn = granted.then((grant) => ({ worker, grant }));
    waiting.set(worker, turn);
    const joined = until(`${worker.name} to join the queue`, async () => {
      const contenders = await lock.contenders();
      return contenders.at(-1)?.identity === worker.name && contenders.map((each) => shortName(each.path));
    });
    // Raced with the worker's own outcome, so that its failure ends the wait.
    const [own, ahead] = (await Promise.race([joined, turn.then(() => joined)])).reverse();
    const pid = `(pid ${worker.pid})`.padEnd(13);
    console.log(`   ${worker.name} ${pid} made ${own}  ${ahead ? `waits on ${ahead}` : 'is first'}`);
  }

  console.log(`
   Each holder works for ${HOLD_MS} ms, then releases. A handoff is the time from one process calling release()
   to the next having its grant. The token rises every time, so storage can refuse a former holder.
`);
  let release: ReportOf<'released'> | undefined;
  for (const expected of workers) {
    const turn = await Promise.race(waiting.values());
    if (turn.worker !== expected) throw new Error(`${turn.worker.name} was granted ahead of ${expected.name}`);
    waiting.delete(turn.worker);
    console.log(`   ${holding(turn)}${release ? `  ${handoff(release, turn.grant)}` : ''}`);
    await sleep(HOLD_MS);
    release = await turn.worker.letGo('release');
  }
  console.log(`\n   All ${workers.length} held the lock, one at a time, in the order they arrived.`);
}

export async function showOwnerLock(zk: ZooKeeper, path: string, first: Remote, second: Remote): Promise<void> {
  console.log(`
2. Two executors, one task

     const grant = await new OwnerLock(zk, '${path}', { taskId }).acquire();

   One node, which names its owner as <ip>:<taskId>. Whoever creates it runs; the other waits on a watch.
`);
  const node = async (): Promise<string> => {
    await zk.sync(path); // In an ensemble, this process's server may not have seen a worker's write yet.
    const found = await zk.exists(path);
    return found ? `the node says ${JSON.stringify(String((await zk.getData(path)).data))}` : 'the node is gone';
  };
  const say = (text: string): void => console.log(`   ${text}`);

  const grant = await first.acquire({ kind: 'own', path, taskId: 'task-A' });
  say(`executor A holds it, token ${grant.token}: ${await node()}`);
  const secondGranted = second.acquire({ kind: 'own', path, taskId: 'task-B' });
  say(`executor B waits on ${posix.basename(path)}`);
  await sleep(HOLD_MS);
  const reentry = await first.acquire({ kind: 'own', path, taskId: 'task-A' });
  say(`executor A enters again without waiting, token ${reentry.token}`);
  await first.letGo('release');
  await sleep(HOLD_MS);
  say(`executor A releases one of its two grants: ${await node()}`);
  const release = await first.letGo('release');
  say('executor A releases the other');
  const next = await secondGranted;
  say(`executor B holds it, token ${next.token}, ${handoff(release, next)}: ${await node()}`);
  await sleep(HOLD_MS);
  await second.letGo('close');
  say(`executor B closes its client without releasing: ${await node()}`);
}
