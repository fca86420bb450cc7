// The bodies of requests and replies, field by field in wire order. operations.ts pairs them up.
import { type Acl, acl, type Codec, type Stat, stat } from './records.js';

export const nothing: Codec<null> = { write() {}, read: () => null };

export const pathOnly: Codec<{ path: string }> = {
  write: (w, { path }) => w.string(path),
  read: (r) => ({ path: r.string('path') }),
};

export interface ReadRequest {
  path: string;
  watch: boolean;
}

export const pathAndWatch: Codec<ReadRequest> = {
  write(w, { path, watch }) {
    w.string(path);
    w.bool(watch);
  },
  read: (r) => ({ path: r.string('path'), watch: r.bool('watch') }),
};

export const pathAndVersion: Codec<{ path: string; version: number }> = {
  write(w, { path, version }) {
    w.string(path);
    w.int(version);
  },
  read: (r) => ({ path: r.string('path'), version: r.int('version') }),
};

export interface CreateRequest {
  path: string;
  data: Uint8Array | null;
  acl: readonly Acl[] | null;
  flags: number;
}

export const createRequest: Codec<CreateRequest> = {
  write(w, request) {
    w.string(request.path);
    w.buffer(request.data);
    w.vector(request.acl, acl.write);
    w.int(request.flags);
  },
  read: (r) => ({
    path: r.string('path'),
    data: r.buffer('data'),
    acl: r.nullableVector('acl', acl.read),
    flags: r.int('flags'),
  }),
};

export const createTtlRequest: Codec<CreateRequest & { ttl: number }> = {
  write(w, request) {
    createRequest.write(w, request);
    w.millis(request.ttl);
  },
  read: (r) => ({ ...createRequest.read(r), ttl: r.millis('ttl') }),
};

export const setDataRequest: Codec<{ path: string; data: Uint8Array | null; version: number }> = {
  write(w, { path, data, version }) {
    w.string(path);
    w.buffer(data);
    w.int(version);
  },
  read: (r) => ({ path: r.string('path'), data: r.buffer('data'), version: r.int('version') }),
};

export const setAclRequest: Codec<{ path: string; acl: readonly Acl[] | null; version: number }> = {
  write(w, request) {
    w.string(request.path);
    w.vector(request.acl, acl.write);
    w.int(request.version);
  },
  read: (r) => ({ path: r.string('path'), acl: r.nullableVector('acl', acl.read), version: r.int('version') }),
};

export interface ReconfigRequest {
  joiningServers: string | null;
  leavingServers: string | null;
  newMembers: string | null;
  curConfigId: bigint;
}

export const reconfigRequest: Codec<ReconfigRequest> = {
  write(w, { joiningServers, leavingServers, newMembers, curConfigId }) {
    w.string(joiningServers);
    w.string(leavingServers);
    w.string(newMembers);
    w.long(curConfigId);
  },
  read: (r) => ({
    joiningServers: r.nullableString('joiningServers'),
    leavingServers: r.nullableString('leavingServers'),
    newMembers: r.nullableString('newMembers'),
    curConfigId: r.long('curConfigId'),
  }),
};

export const pathAndWatcherType: Codec<{ path: string; type: number }> = {
  write(w, { path, type }) {
    w.string(path);
    w.int(type);
  },
  read: (r) => ({ path: r.string('path'), type: r.int('type') }),
};

export const addWatchRequest: Codec<{ path: string; mode: number }> = {
  write(w, { path, mode }) {
    w.string(path);
    w.int(mode);
  },
  read: (r) => ({ path: r.string('path'), mode: r.int('mode') }),
};

export interface SetWatchesRequest {
  /** The server fires at once each watch whose node changed after this transaction. */
  relativeZxid: bigint;
  dataWatches: string[];
  existWatches: string[];
  childWatches: string[];
}

export const setWatchesRequest: Codec<SetWatchesRequest> = {
  write(w, { relativeZxid, dataWatches, existWatches, childWatches }) {
    w.long(relativeZxid);
    w.strings(dataWatches);
    w.strings(existWatches);
    w.strings(childWatches);
  },
  read: (r) => ({
    relativeZxid: r.long('relativeZxid'),
    dataWatches: r.strings('dataWatches'),
    existWatches: r.strings('existWatches'),
    childWatches: r.strings('childWatches'),
  }),
};

export interface SetWatches2Request extends SetWatchesRequest {
  persistentWatches: string[];
  persistentRecursiveWatches: string[];
}

export const setWatches2Request: Codec<SetWatches2Request> = {
  write(w, request) {
    setWatchesRequest.write(w, request);
    w.strings(request.persistentWatches);
    w.strings(request.persistentRecursiveWatches);
  },
  read: (r) => ({
    ...setWatchesRequest.read(r),
    persistentWatches: r.strings('persistentWatches'),
    persistentRecursiveWatches: r.strings('persistentRecursiveWatches'),
  }),
};

export const authRequest: Codec<{ type: number; scheme: string; auth: Uint8Array | null }> = {
  write(w, { type, scheme, auth }) {
    w.int(type);
    w.string(scheme);
    w.buffer(auth);
  },
  read: (r) => ({ type: r.int('type'), scheme: r.string('scheme'), auth: r.buffer('auth') }),
};

export const saslToken: Codec<{ token: Buffer | null }> = {
  write: (w, { token }) => w.buffer(token),
  read: (r) => ({ token: r.buffer('token') }),
};

export const prefixOnly: Codec<{ prefixPath: string }> = {
  write: (w, { prefixPath }) => w.string(prefixPath),
  read: (r) => ({ prefixPath: r.string('prefixPath') }),
};

export const statOnly: Codec<{ stat: Stat }> = {
  write: (w, response) => stat.write(w, response.stat),
  read: (r) => ({ stat: stat.read(r) }),
};

export const pathAndStat: Codec<{ path: string; stat: Stat }> = {
  write(w, response) {
    w.string(response.path);
    stat.write(w, response.stat);
  },
  read: (r) => ({ path: r.string('path'), stat: stat.read(r) }),
};

/** Null data and empty data are different values. */
export interface NodeData {
  data: Buffer | null;
  stat: Stat;
}

export const dataAndStat: Codec<NodeData> = {
  write(w, response) {
    w.buffer(response.data);
    stat.write(w, response.stat);
  },
  read: (r) => ({ data: r.buffer('data'), stat: stat.read(r) }),
};

export const aclAndStat: Codec<{ acl: Acl[]; stat: Stat }> = {
  write(w, response) {
    w.vector(response.acl, acl.write);
    stat.write(w, response.stat);
  },
  read: (r) => ({ acl: r.nullableVector('acl', acl.read) ?? [], stat: stat.read(r) }),
};

/** Bare names, in no order. */
export const childrenOnly: Codec<{ children: string[] }> = {
  write: (w, { children }) => w.strings(children),
  read: (r) => ({ children: r.strings('children') }),
};

export const childrenAndStat: Codec<{ children: string[]; stat: Stat }> = {
  write(w, response) {
    w.strings(response.children);
    stat.write(w, response.stat);
  },
  read: (r) => ({ children: r.strings('children'), stat: stat.read(r) }),
};

export const ephemeralsOnly: Codec<{ ephemerals: string[] }> = {
  write: (w, { ephemerals }) => w.strings(ephemerals),
  read: (r) => ({ ephemerals: r.strings('ephemerals') }),
};

export const totalNumberOnly: Codec<{ totalNumber: number }> = {
  write: (w, { totalNumber }) => w.int(totalNumber),
  read: (r) => ({ totalNumber: r.int('totalNumber') }),
};

export const errOnly: Codec<{ err: number }> = {
  write: (w, { err }) => w.int(err),
  read: (r) => ({ err: r.int('err') }),
};

export interface ClientInfo {
  authScheme: string;
  user: string;
}

const clientInfo: Codec<ClientInfo> = {
  write(w, { authScheme, user }) {
    w.string(authScheme);
    w.string(user);
  },
  read: (r) => ({ authScheme: r.string('authScheme'), user: r.string('user') }),
};

export const whoAmIResponse: Codec<{ clientInfo: ClientInfo[] }> = {
  write: (w, response) => w.vector(response.clientInfo, clientInfo.write),
  read: (r) => ({ clientInfo: r.nullableVector('clientInfo', clientInfo.read) ?? [] }),
};
