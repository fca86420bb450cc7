// A worker process: one client, its workload, and the commands that the soak sends it.
import { subscribe } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { seededRandom } from '../../rig/random.js';
import { ignore } from '../../src/client/callbacks.js';
import { linkOf } from '../../src/client/link.js';
import { connect, type ZooKeeper } from '../../src/index.js';
import { type Actor, close, plainCall } from './actor.js';
import { awaitCommits } from './journal.js';
import { Ledger } from './ledger.js';
import { block, Load, type LoadOrder } from './load.js';
import { SESSION_MS } from './locks.js';
import { MUTANTS, type Mutant } from './mutants.js';
import { Recorder, type Records } from './recorder.js';
import { Service } from './service.js';
import type { ServiceView } from './service-tree.js';
import { StateWork } from './state-work.js';
import { attemptFreeLocks } from './turn.js';
import { LAST_IDLE_MS, Workload } from './workload.js';

export interface WorkerSettings {
  readonly index: number;
  readonly workers: number;
  readonly seed: number;
  readonly connectString: string;
  readonly periodMs: number;
  readonly mutant?: Mutant | undefined;
}

export type Commands = typeof commands;

export interface Order {
  readonly id: number;
  readonly command: keyof Commands;
  readonly argument: unknown;
}

export interface Report extends Records {
  /** The address that the client is connected to, if any. */
  readonly server: string | undefined;
  readonly answer?: { readonly id: number; readonly result: unknown } | undefined;
}

const REPORT_MS = 50;

const settings: WorkerSettings = JSON.parse(process.argv[2] as string);
const recorder = new Recorder(settings.index);
let server: string | undefined;
/** The latest session that lost a connection before it knew that the ensemble has no observers. */
let waryInSession: bigint | undefined;

function report(answer?: Report['answer']): void {
  process.send?.({ ...recorder.take(), server, answer } satisfies Report);
}

async function open(): Promise<ZooKeeper> {
  const zk = await connect(settings.connectString, { sessionTimeoutMs: SESSION_MS, connectTimeoutMs: 60_000 });
  const link = linkOf(zk);
  const disconnected = (): void => {
    if (link.lease.hasTwoHops) waryInSession = link.sessionId;
  };
  link.observe({ connected: ignore, disconnected, expired: ignore, closed: ignore });
  return zk;
}

process.on('disconnect', () => process.exit());
subscribe('zk-baton:state', (message) => {
  const change = message as { state: string; server?: string };
  server = change.state === 'connected' ? change.server : undefined;
});
if (settings.mutant) MUTANTS[settings.mutant]();
const actor: Actor = {
  zk: await open(),
  reconnects: 0,
  recorder,
  ledger: new Ledger(recorder),
  random: seededRandom(settings.seed),
};
const workload = new Workload(actor, settings.periodMs);
const service = new Service(actor, settings.index, settings.periodMs);
const stateWork = new StateWork(actor, settings);
const load = new Load(actor);
actor.ledger.listen();
subscribe('zk-baton:state', () => server && actor.reconnects++);

const commands = {
  start(): void {
    workload.start();
    stateWork.start();
    service.open();
  },
  drain: (): Promise<void> => workload.drain(),
  cling: (names: string[]): ReturnType<Workload['cling']> => workload.cling(names),
  letGo: (): Promise<void> => workload.letGo(),
  block,
  beginLoad: (order: LoadOrder): void => load.begin(order),
  endLoad: (): Promise<void> => load.end(),
  countReconnects: (): number => actor.reconnects,
  setWriting: (isWriting: boolean): void => service.setWriting(isWriting),
  view: (): ServiceView | undefined => service.view(),
  share: (): string[] => stateWork.share(),
  stopPutting: (): Promise<void> => stateWork.stopPutting(),
  attemptFreeLocks: (): Promise<void> => attemptFreeLocks(actor),
  async fallQuiet(): Promise<void> {
    await Promise.all([workload.finish(), stateWork.stop(), service.stopWriting()]);
    await sleep(2 * LAST_IDLE_MS);
  },
  awaitReplies: (): Promise<void> => plainCall(actor, (zk) => zk.sync()),
  async finish(): Promise<void> {
    await Promise.all([workload.finish(), stateWork.stop(), service.close()]);
    await awaitCommits();
    actor.ledger.audit();
  },
  /** Such a session watches for late creates until it ends. Any other must have no watch left. */
  async endWarySession(): Promise<void> {
    if (actor.zk.sessionId !== waryInSession) return;
    await close(actor.zk);
    actor.zk = await open();
  },
  async reopen(): Promise<void> {
    await close(actor.zk);
    actor.zk = await open();
    service.open();
  },
};

process.on('message', async ({ id, command, argument }: Order) => {
  report({ id, result: await commands[command](argument as never) });
});
setInterval(report, REPORT_MS);
