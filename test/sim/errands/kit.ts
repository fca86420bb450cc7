// An errand is a short script, run with no faults, for what the documentation says and random callers seldom meet:
// refusals, obstacles, stored names and costs. It throws if anything is not as documented.
import assert from 'node:assert/strict';
import { connectOn } from '../../../src/client/connect.js';
import type { Acl, ConnectOptions, ZooKeeper } from '../../../src/index.js';
import { closeSession, create, ping, remove, setACL, setData } from '../../../src/protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL, Permission } from '../../../src/protocol/records.js';
import { type Node, parentOf, type Session } from '../model/tree.js';
import type { Stage } from '../rules/referee.js';
import { type Client, OPERATOR, type World } from '../world.js';

export type Errand = (kit: Kit) => Promise<void>;

/** One way, between each client and the servers. */
export const LATENCY_MS = 2;
/** Time for anything that is under way to finish. */
const QUIET_MS = 80;

export function aclWithout(permission: number): Acl[] {
  return [{ perms: Permission.ALL - permission, scheme: 'world', id: 'anyone' }];
}

/** Two connected clients, and an operator who acts behind their backs. Paths are the clients'. */
export class Kit {
  readonly stage: Stage;
  readonly world: World;
  readonly zk: ZooKeeper;
  readonly other: ZooKeeper;
  readonly client: Client;

  constructor(stage: Stage, zk: ZooKeeper, other: ZooKeeper) {
    this.stage = stage;
    this.world = stage.world;
    this.zk = zk;
    this.other = other;
    this.client = stage.world.clients[0] as Client;
  }

  /** One more, on the first client's machine. */
  connect(options: ConnectOptions = {}, chroot = this.world.chroot): Promise<ZooKeeper> {
    return connectOn(this.client.machine, `10.0.0.1:1${chroot}`, { ...this.client.options, ...options });
  }

  pause(delayMs = QUIET_MS): Promise<void> {
    return this.world.sleep(delayMs);
  }

  /** Checks that the call has not settled after a pause. */
  async stillWaits(call: Promise<unknown>, delayMs = QUIET_MS): Promise<void> {
    assert.equal(await Promise.race([call, this.pause(delayMs).then(() => 'waiting')]), 'waiting');
  }

  node(path: string): Node | undefined {
    return this.world.ensemble.truth.nodes.get(this.world.chroot + path);
  }

  children(path: string): string[] {
    return [...(this.node(path)?.children ?? [])];
  }

  /** Every connection from now on counts as one of two hops. */
  hideConfig(): void {
    for (const { tree } of this.world.ensemble.servers) (tree.nodes.get('/zookeeper/config') as Node).acl = [];
  }

  /** The opcodes that the first client sends from now on, without pings. */
  recordRequests(): number[] {
    const opcodes: number[] = [];
    this.client.machine.route.onFrame = (direction, opcode): void => {
      if (direction === 'toServer' && opcode !== ping.opcode) opcodes.push(opcode);
    };
    return opcodes;
  }

  /** The first client loses its connection, and gets no other for so long. */
  async cutOff(durationMs: number): Promise<void> {
    const { route } = this.client.machine;
    this.client.mayReconnect = true;
    route.refusesUntil = this.world.clock.now + durationMs;
    route.socket?.cut();
    await this.pause(3 * LATENCY_MS);
  }

  /** With its missing parents. Given an owner, it is ephemeral. */
  async create(path: string, { data = '', acl = OPEN_ACL, owner }: NodeOptions = {}): Promise<void> {
    if (parentOf(path) !== '/' && !this.node(parentOf(path))) await this.create(parentOf(path));
    const flags = owner ? CreateMode.EPHEMERAL : CreateMode.PERSISTENT;
    await this.#write(create.opcode, path, { data: Buffer.from(data), acl, flags }, owner);
  }

  delete(path: string): Promise<void> {
    return this.#write(remove.opcode, path, {});
  }

  setData(path: string, data: string | Buffer): Promise<void> {
    return this.#write(setData.opcode, path, { data: Buffer.from(data) });
  }

  setAcl(path: string, acl: readonly Acl[] = OPEN_ACL): Promise<void> {
    return this.#write(setACL.opcode, path, { acl });
  }

  expire(zk: ZooKeeper): Promise<void> {
    for (const client of this.world.clients) client.mayReconnect = true;
    return this.#write(closeSession.opcode, '', {}, this.world.ensemble.find(zk.sessionId));
  }

  async #write(opcode: number, path: string, fields: object, session = OPERATOR): Promise<void> {
    const { ensemble, chroot } = this.world;
    const request = { path: chroot + path, version: ANY_VERSION, ...fields };
    const err = await new Promise((resolve) =>
      ensemble.submit(session, opcode, request, (outcome) => this.world.later(QUIET_MS, () => resolve(outcome.err))),
    );
    assert.equal(err, 0, `the operator's write to ${path}`);
  }
}

interface NodeOptions {
  readonly data?: string;
  readonly acl?: readonly Acl[];
  readonly owner?: Session;
}

/** The session of another library. */
export const STRANGER: Session = { id: 3000n, timeoutMs: Infinity, name: 'stranger' };

/** A signal that has already aborted, and its reason. */
export const ABORTED = { signal: AbortSignal.abort(new Error('too late')) };
export const TOO_LATE = { message: 'too late' };
