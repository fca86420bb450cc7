// One process of the demo, with a session of its own. It takes and releases locks when main.ts says so.
import { connect, type Grant, Lock, OwnerLock } from 'zk-baton';

export type Order =
  | { kind: 'lock'; path: string; identity: string }
  | { kind: 'own'; path: string; taskId: string }
  | { kind: 'release' }
  | { kind: 'close' };

/** `at` is in nanoseconds on the machine's monotonic clock, which all of its processes share. */
export type Report =
  | { kind: 'ready' }
  | { kind: 'granted'; at: bigint; path: string; token: bigint }
  | { kind: 'released'; at: bigint }
  | { kind: 'failed'; message: string };

function report(message: Report): void {
  // The callback takes the error of a report to a parent that has just hung up.
  process.send?.(message, () => {});
}

// Ctrl-C reaches every process of the demo. This one waits to be dismissed, so that it ends its session.
process.on('SIGINT', () => {});

const zk = await connect(process.argv[2] ?? '', { sessionTimeoutMs: 10_000 });
const grants: Grant[] = [];

function hold(grant: Grant): Report {
  grants.push(grant);
  return { kind: 'granted', at: process.hrtime.bigint(), path: grant.path, token: grant.token };
}

async function carryOut(order: Order): Promise<Report> {
  if (order.kind === 'lock') {
    const lock = new Lock(zk, order.path, { identity: order.identity });
    return hold(await lock.acquire());
  }
  if (order.kind === 'own') {
    const lock = new OwnerLock(zk, order.path, { taskId: order.taskId });
    return hold(await lock.acquire());
  }
  const at = process.hrtime.bigint();
  if (order.kind === 'release') await grants.pop()?.release();
  else await zk.close();
  return { kind: 'released', at };
}

process.on('message', (order: Order) => {
  carryOut(order).then(report, (error: Error) => report({ kind: 'failed', message: error.message }));
});
process.on('disconnect', () => zk.close());
if (process.connected) report({ kind: 'ready' });
else await zk.close();
