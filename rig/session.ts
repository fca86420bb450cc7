import { int, long, sized } from './bytes.js';

export interface Session {
  readonly id: bigint;
  readonly password: Buffer;
  readonly timeout: number;
}

/** The session a handshake reply grants, or undefined if it says "expired". */
export function sessionOf(reply: Buffer): Session | undefined {
  if (reply.length < 40 || reply.readInt32BE(8) <= 0) return undefined;
  return { timeout: reply.readInt32BE(8), id: reply.readBigInt64BE(12), password: Buffer.from(reply.subarray(24, 40)) };
}

export function handshake({ id = 0n, password = Buffer.alloc(16), timeout = 30_000 }: Partial<Session> = {}): Buffer {
  return sized(int(0), long(0n), int(timeout), long(id), sized(password), Buffer.of(0));
}
