// One replica's nodes and sessions. Every replica runs the same transactions in the same order, and so gets the same results.
import type { CreateRequest } from '../../../src/protocol/bodies.js';
import { ERROR_TYPE, type MultiEntry, type MultiResult, multi } from '../../../src/protocol/multi.js';
import * as op from '../../../src/protocol/operations.js';
import { type Acl, ANY_VERSION, OPEN_ACL, Permission, type Stat } from '../../../src/protocol/records.js';

export const Err = {
  ROLLED_BACK: -2,
  UNIMPLEMENTED: -6,
  BAD_ARGUMENTS: -8,
  NO_NODE: -101,
  NO_AUTH: -102,
  BAD_VERSION: -103,
  NO_CHILDREN_FOR_EPHEMERALS: -108,
  NODE_EXISTS: -110,
  NOT_EMPTY: -111,
  SESSION_EXPIRED: -112,
  INVALID_ACL: -114,
  SESSION_MOVED: -118,
  NO_WATCHER: -121,
  THROTTLED: -127,
} as const;

export const EventType = { CREATED: 1, DELETED: 2, DATA_CHANGED: 3, CHILDREN_CHANGED: 4 } as const;
export const CREATE_SESSION = -10;
/** The counter of a directory sticks here. */
const LAST_SEQUENCE = 2 ** 31 - 1;

export interface Session {
  readonly id: bigint;
  readonly timeoutMs: number;
  /** Whose it is. */
  readonly name: string;
}

export interface Node {
  data: Buffer | null;
  acl: readonly Acl[];
  /** Replaced on each change, so a reply may keep it. */
  stat: Stat;
  readonly children: Set<string>;
  readonly owner: Session | null;
  readonly isContainer: boolean;
}

export interface Write {
  readonly session: Session;
  readonly opcode: number;
  readonly request: unknown;
  /** Not from a client under test. No ACL stops it. */
  readonly isOutside: boolean;
  /** When the connection that brought it was opened. */
  readonly openedAt?: number;
  /** When its client wrote it to the socket. */
  readonly sentAt?: number | undefined;
  /** The leader ends the session by itself. */
  readonly isExpiry?: boolean;
}

export interface Transaction {
  readonly write: Write;
  readonly zxid: bigint;
  readonly time: number;
  /** The leader's refusal, or 0. A write that fails takes a zxid too. */
  readonly err: number;
}

export interface Change {
  readonly type: number;
  readonly path: string;
  readonly node: Node;
}

export interface Outcome {
  readonly err: number;
  readonly response: unknown;
  readonly changes: readonly Change[];
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/')) || '/';
}

/** Nobody is logged in, so only the entries for everyone count. */
export function allows({ acl }: Node, permission: number): boolean {
  return acl.some(({ perms, scheme }) => scheme === 'world' && (perms & permission) !== 0);
}

export class Tree {
  readonly nodes = new Map<string, Node>([['/', newNode(null, OPEN_ACL, 0n, 0, null, false)]]);
  /** The live sessions, with the paths of their nodes. */
  readonly sessions = new Map<Session, Set<string>>();
  #transaction!: Transaction;
  #changes: Change[] = [];
  #usedUp: string | undefined;
  /** Kept only during a multi. */
  #undo: (() => void)[] | undefined;

  /** `config` is what the server itself puts in /zookeeper/config. No transaction writes it. */
  constructor(config = '', isConfigHidden = false) {
    const readable = isConfigHidden ? [] : [{ perms: Permission.READ, scheme: 'world', id: 'anyone' }];
    const directory = newNode(Buffer.alloc(0), OPEN_ACL, 0n, 0, null, false);
    const node = newNode(Buffer.from(config), readable, 0n, 0, null, false);
    directory.children.add('config');
    this.nodes.get('/')?.children.add('zookeeper');
    this.nodes.set('/zookeeper', directory).set('/zookeeper/config', node);
  }

  apply(transaction: Transaction): Outcome {
    const { write, err } = transaction;
    this.#transaction = transaction;
    this.#changes = [];
    const result = err || this.#run(write.opcode, write.request);
    const hasFailed = typeof result === 'number';
    return { err: hasFailed ? result : 0, response: hasFailed ? null : result, changes: this.#changes };
  }

  /** As if the directory had had all the children that it can number. */
  useUpNumbers(path: string): void {
    this.#usedUp = path;
  }

  /** A number is an error. */
  #run(opcode: number, request: unknown): number | object | null {
    const { session } = this.#transaction.write;
    const fields = request as CreateRequest & { version: number; ops: MultiEntry[] };
    switch (opcode) {
      case CREATE_SESSION:
        this.sessions.set(session, new Set());
        return null;
      case op.closeSession.opcode:
        for (const path of this.sessions.get(session) ?? []) this.#remove(path);
        this.sessions.delete(session);
        return null;
      case op.create.opcode:
      case op.create2.opcode:
      case op.createContainer.opcode:
        return this.#create(fields, opcode === op.createContainer.opcode);
      case multi.opcode:
        return { results: this.#multi(fields.ops) };
      case op.remove.opcode:
        return this.#delete(fields);
      default:
        return this.#update(opcode, fields);
    }
  }

  #multi(entries: readonly MultiEntry[]): MultiResult[] {
    const undo: (() => void)[] = [];
    const results: MultiResult[] = [];
    this.#undo = undo;
    for (const [failedAt, { type, body }] of entries.entries()) {
      const result = this.#run(type, body);
      if (typeof result !== 'number') {
        results.push({ type: type === op.createContainer.opcode ? op.create2.opcode : type, err: 0, body: result });
        continue;
      }
      this.#undo = undefined;
      for (const step of undo.reverse()) step();
      this.#changes = [];
      return entries.map((_, index) => {
        const err = index < failedAt ? 0 : index === failedAt ? result : Err.ROLLED_BACK;
        return { type: ERROR_TYPE, err, body: { err } };
      });
    }
    this.#undo = undefined;
    return results;
  }

  #create({ path: prefix, data, acl, flags }: CreateRequest, isContainer: boolean): number | object {
    const { write, zxid, time } = this.#transaction;
    if (!acl?.length) return Err.INVALID_ACL;
    const parent = this.nodes.get(parentOf(prefix));
    if (!parent) return Err.NO_NODE;
    if (!this.#may(parent, Permission.CREATE)) return Err.NO_AUTH;
    // The number of children ever made here.
    const sequence =
      parentOf(prefix) === this.#usedUp ? LAST_SEQUENCE : (parent.stat.cversion + parent.stat.numChildren) / 2;
    const path = flags & 2 ? prefix + String(sequence).padStart(10, '0') : prefix;
    if (this.nodes.has(path)) return Err.NODE_EXISTS;
    if (parent.owner) return Err.NO_CHILDREN_FOR_EPHEMERALS;
    const node = newNode(data as Buffer | null, acl, zxid, time, flags & 1 ? write.session : null, isContainer);
    this.#link(path, node, parent, true);
    return { path, stat: node.stat };
  }

  #delete({ path, version }: { path: string; version: number }): number | null {
    const [parent, node] = [this.nodes.get(parentOf(path)), this.nodes.get(path)];
    if (path === '/') return Err.BAD_ARGUMENTS;
    if (!parent) return Err.NO_NODE;
    if (!this.#may(parent, Permission.DELETE)) return Err.NO_AUTH;
    if (!node) return Err.NO_NODE;
    if (version !== ANY_VERSION && version !== node.stat.version) return Err.BAD_VERSION;
    if (node.children.size > 0) return Err.NOT_EMPTY;
    this.#remove(path);
    return null;
  }

  /** check, setData and setACL. */
  #update(opcode: number, request: CreateRequest & { version: number }): number | object | null {
    const { path, version } = request;
    const { zxid, time } = this.#transaction;
    const isAcl = opcode === op.setACL.opcode;
    const isCheck = opcode === op.check.opcode;
    if (!isAcl && !isCheck && opcode !== op.setData.opcode) return Err.UNIMPLEMENTED;
    if (isAcl && !request.acl?.length) return Err.INVALID_ACL;
    const node = this.nodes.get(path);
    if (!node) return Err.NO_NODE;
    if (!this.#may(node, isAcl ? Permission.ADMIN : isCheck ? Permission.READ : Permission.WRITE)) return Err.NO_AUTH;
    const { data, acl, stat } = node;
    if (version !== ANY_VERSION && version !== (isAcl ? stat.aversion : stat.version)) return Err.BAD_VERSION;
    if (isCheck) return null;
    this.#undo?.push(() => Object.assign(node, { data, acl, stat }));
    if (isAcl) {
      node.acl = request.acl as Acl[];
      node.stat = { ...stat, aversion: stat.aversion + 1 };
    } else {
      node.data = request.data as Buffer | null;
      node.stat = { ...stat, mzxid: zxid, mtime: time, version: stat.version + 1, dataLength: node.data?.length ?? 0 };
      this.#changes.push({ type: EventType.DATA_CHANGED, path, node });
    }
    return { stat: node.stat };
  }

  #remove(path: string): void {
    this.#link(path, this.nodes.get(path) as Node, this.nodes.get(parentOf(path)) as Node, false);
  }

  /** Puts a node into the tree, or takes it out. */
  #link(path: string, node: Node, parent: Node, isIn: boolean): void {
    const name = path.slice(path.lastIndexOf('/') + 1);
    const owned = node.owner ? this.sessions.get(node.owner) : undefined;
    if (isIn) {
      this.nodes.set(path, node);
      parent.children.add(name);
      owned?.add(path);
    } else {
      this.nodes.delete(path);
      parent.children.delete(name);
      owned?.delete(path);
    }
    const { stat } = parent;
    parent.stat = copyOf(stat);
    parent.stat.pzxid = this.#transaction.zxid;
    parent.stat.cversion++;
    parent.stat.numChildren = parent.children.size;
    this.#changes.push({ type: isIn ? EventType.CREATED : EventType.DELETED, path, node });
    this.#undo?.push(() => {
      this.#link(path, node, parent, !isIn);
      parent.stat = stat;
    });
  }

  #may(node: Node, permission: number): boolean {
    return this.#transaction.write.isOutside || allows(node, permission);
  }
}

/** Much quicker than a spread. */
function copyOf(stat: Stat): Stat {
  const { czxid, mzxid, ctime, mtime, version, cversion, aversion, ephemeralOwner, dataLength, numChildren, pzxid } =
    stat;
  return { czxid, mzxid, ctime, mtime, version, cversion, aversion, ephemeralOwner, dataLength, numChildren, pzxid };
}

function newNode(
  data: Buffer | null,
  acl: readonly Acl[],
  zxid: bigint,
  time: number,
  owner: Session | null,
  isContainer: boolean,
): Node {
  const stat: Stat = {
    czxid: zxid,
    mzxid: zxid,
    ctime: time,
    mtime: time,
    version: 0,
    cversion: 0,
    aversion: 0,
    ephemeralOwner: owner?.id ?? 0n,
    dataLength: data?.length ?? 0,
    numChildren: 0,
    pzxid: zxid,
  };
  return { data, acl, stat, children: new Set(), owner, isContainer };
}
