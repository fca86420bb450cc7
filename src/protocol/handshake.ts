// The first frame in each direction. Neither has a header.
import type { Codec } from './records.js';

export interface ConnectResponse {
  protocolVersion: number;
  /** The session timeout: asked for in the request, settled in the response. Zero there means "expired". */
  timeOut: number;
  /** Zero in a request asks for a new session. */
  sessionId: bigint;
  passwd: Buffer | null;
  /** Old peers leave this byte out. */
  readOnly?: boolean;
}

export interface ConnectRequest extends ConnectResponse {
  /** A server that has not yet seen this transaction hangs up, so a client never goes back in time. */
  lastZxidSeen: bigint;
}

export const connectRequest: Codec<ConnectRequest> = {
  write(w, { protocolVersion, lastZxidSeen, timeOut, sessionId, passwd, readOnly }) {
    w.int(protocolVersion);
    w.long(lastZxidSeen);
    w.int(timeOut);
    w.long(sessionId);
    w.buffer(passwd);
    if (readOnly !== undefined) w.bool(readOnly);
  },
  read: (r) => ({
    protocolVersion: r.int('protocolVersion'),
    lastZxidSeen: r.long('lastZxidSeen'),
    timeOut: r.int('timeOut'),
    sessionId: r.long('sessionId'),
    passwd: r.buffer('passwd'),
    ...(r.remaining > 0 && { readOnly: r.bool('readOnly') }),
  }),
};

export const connectResponse: Codec<ConnectResponse> = {
  write(w, { protocolVersion, timeOut, sessionId, passwd, readOnly }) {
    w.int(protocolVersion);
    w.int(timeOut);
    w.long(sessionId);
    w.buffer(passwd);
    if (readOnly !== undefined) w.bool(readOnly);
  },
  read: (r) => ({
    protocolVersion: r.int('protocolVersion'),
    timeOut: r.int('timeOut'),
    sessionId: r.long('sessionId'),
    passwd: r.buffer('passwd'),
    ...(r.remaining > 0 && { readOnly: r.bool('readOnly') }),
  }),
};
