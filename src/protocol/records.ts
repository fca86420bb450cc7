// Records that several operations share. A record is its fields back to back: no tags, no padding.
import type { Reader } from './reader.js';
import type { Writer } from './writer.js';

/** One record in both directions. The client writes requests and reads replies; the tracer reads both. */
export interface Codec<Value> {
  write(w: Writer, value: Value): void;
  read(r: Reader): Value;
}

/** A node's metadata. A zxid numbers a transaction; later transactions have higher ones. */
export interface Stat {
  /** The transaction that created the node. */
  czxid: bigint;
  /** The transaction that last set its data. */
  mzxid: bigint;
  /** Unix milliseconds, by the leader's clock. */
  ctime: number;
  mtime: number;
  /** Counts changes to the data. */
  version: number;
  /** Counts changes to the list of children. */
  cversion: number;
  /** Counts changes to the ACL. */
  aversion: number;
  /** The session that the node ends with, or 0n. */
  ephemeralOwner: bigint;
  dataLength: number;
  numChildren: number;
  /** The transaction that last changed the list of children. */
  pzxid: bigint;
}

export const stat: Codec<Stat> = {
  write(w, value) {
    w.long(value.czxid);
    w.long(value.mzxid);
    w.millis(value.ctime);
    w.millis(value.mtime);
    w.int(value.version);
    w.int(value.cversion);
    w.int(value.aversion);
    w.long(value.ephemeralOwner);
    w.int(value.dataLength);
    w.int(value.numChildren);
    w.long(value.pzxid);
  },
  read: (r) => ({
    czxid: r.long('czxid'),
    mzxid: r.long('mzxid'),
    ctime: r.millis('ctime'),
    mtime: r.millis('mtime'),
    version: r.int('version'),
    cversion: r.int('cversion'),
    aversion: r.int('aversion'),
    ephemeralOwner: r.long('ephemeralOwner'),
    dataLength: r.int('dataLength'),
    numChildren: r.int('numChildren'),
    pzxid: r.long('pzxid'),
  }),
};

/** One entry of a node's access list: `perms` are granted to `id`, as `scheme` understands it. */
export interface Acl {
  perms: number;
  scheme: string;
  id: string;
}

export const acl: Codec<Acl> = {
  write(w, { perms, scheme, id }) {
    w.int(perms);
    w.string(scheme);
    w.string(id);
  },
  read: (r) => ({ perms: r.int('perms'), scheme: r.string('scheme'), id: r.string('id') }),
};

/** Bits of `Acl.perms`. CREATE and DELETE are about a node's children. */
export const Permission = Object.freeze({ READ: 1, WRITE: 2, CREATE: 4, DELETE: 8, ADMIN: 16, ALL: 31 } as const);

export const OPEN_ACL: readonly Acl[] = [{ perms: Permission.ALL, scheme: 'world', id: 'anyone' }];

/** The `flags` of a create: an enumeration, not bits. */
export const CreateMode = {
  PERSISTENT: 0,
  EPHEMERAL: 1,
  PERSISTENT_SEQUENTIAL: 2,
  EPHEMERAL_SEQUENTIAL: 3,
  CONTAINER: 4,
  TTL: 5,
  TTL_SEQUENTIAL: 6,
} as const;

export const ANY_VERSION = -1;
